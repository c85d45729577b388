"""
Store a model
=============

Pickle a predictor for your own use. Share it as a model file, which runs no code when it is
opened.
"""

# %%
import pickle
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

from sklearn_ultrasync import OffsetPredictor, load_model, make_ultrasync_pipeline, save_model
from sklearn_ultrasync.datasets import make_utterances

pipeline = make_ultrasync_pipeline("fast", random_state=0).set_params(embedder__max_epochs=10)
model = OffsetPredictor(pipeline).fit(
    make_utterances(n_utterances=24, n_speakers=6, random_state=0)
)

unpickled = pickle.loads(pickle.dumps(model))
with tempfile.TemporaryDirectory() as directory:
    path = Path(directory, "lab.npz")
    save_model(model, path)
    print(f"The model file takes {path.stat().st_size / 1000:.0f} kB.")
    loaded = load_model(path)

# %%
# All three give the same offsets for new speakers.
X = make_utterances(n_utterances=16, n_speakers=4, random_state=1)
true_ms = [utterance.offset_ms for utterance in X]
_, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
ax.axhspan(-125, 45, color="C2", alpha=0.12, label="not noticeable")
for name, predictor, style in (
    ("fitted", model, "o"),
    ("pickle", unpickled, "x"),
    ("file", loaded, "+"),
):
    ax.plot(true_ms, predictor.predict(X) - true_ms, style, ms=9, fillstyle="none", label=name)
ax.set(xlabel="True offset (ms)", ylabel="Predicted minus true (ms)")
ax.legend(loc="lower right")
plt.show()
