"""
Audit a folder
==============

Find the wrongly synchronised recordings in a folder, look at the evidence, decide, and write a
corrected data set. This is what ``ultrasync sync`` and ``ultrasync apply`` do.
"""

# %%
# We simulate an export in which every other recording lost its offset.
import tempfile
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt

from sklearn_ultrasync import load_model
from sklearn_ultrasync.correction import write_frame_times
from sklearn_ultrasync.datasets import load_utterances, make_utterances, write_utterances
from sklearn_ultrasync.plotting import AlignmentDisplay, ScoreCurveDisplay
from sklearn_ultrasync.report import apply_report, decide, summarise, synchronise

temporary_directory = tempfile.TemporaryDirectory()
directory = Path(temporary_directory.name)
simulated = make_utterances(
    n_utterances=6, n_speakers=2, offset_range_ms=(400, 700), random_state=3
)
simulated[::2] = [replace(utterance, offset_ms=0) for utterance in simulated[::2]]
write_utterances(simulated, directory / "in")

# %%
# The bundled model needs no training.
X = load_utterances(directory / "in")
model = load_model()
report = synchronise(model, X, directory / "report.csv").report
print(report[["action", "stored_ms", "offset_ms", "confidence", "status"]])
print(summarise(report))

# %%
# One high peak means an unambiguous estimate. There, the tongue moves where the audio changes.
AlignmentDisplay.from_estimator(model, X[0])
ScoreCurveDisplay.from_estimator(model, X[0])
plt.show()

# %%
# A person's decision overrules the model; ``ultrasync review`` takes it in the browser. The data
# set mirrors the tree, and the originals stay as they are.
decide(directory / "report.csv", {X[-1].path: "discard"})
manifest = apply_report(directory / "report.csv", directory / "synchronised")
print(manifest[["path", "result", "old_ms", "new_ms", "decision"]])

# %%
# For measurements, a table gives the time of every frame on the audio's clock.
table_paths = write_frame_times(X, report, directory / "times")["output"]
lines = Path(table_paths[0]).read_text(encoding="utf-8-sig").splitlines()
print(*lines[:4], sep="\n")
temporary_directory.cleanup()
