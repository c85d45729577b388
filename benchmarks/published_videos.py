"""Offsets of videos as they were published, and of their corrected copies, by speaker folds."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.corpus import Corpus, load_fold_models
from benchmarks.measurement import print_table
from sklearn_ultrasync import OffsetPredictor
from sklearn_ultrasync.correction import write_corrected
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.metrics import within_tolerance


def evaluate_video(model: OffsetPredictor, video: Path, audio: Path | None) -> dict[str, object]:
    """Estimate the offset, write a corrected copy, and estimate the copy's residual offset."""
    with tempfile.TemporaryDirectory() as directory:
        for path in filter(None, (video, audio)):
            Path(directory, path.name).symlink_to(path.resolve())
        X = load_utterances(Path(directory, video.name))
        report = model.estimate(X)
        row = dict(report.loc[0, ["offset_ms", "status", "action"]])
        for output in write_corrected(X, report, Path(directory, "corrected"))["output"]:
            (corrected,) = load_utterances(output)
            row["copy_ms"] = model.predict([replace(corrected, offset_ms=None)])[0]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folds", type=Path)
    parser.add_argument("data", type=Path, help="the directory of videos and recordings.csv")
    arguments = parser.parse_args()
    models = load_fold_models(Corpus.load(arguments.corpus), arguments.folds)
    metadata = pd.read_csv(arguments.data / "recordings.csv").fillna({"audio": ""})
    clips = metadata[(metadata["group"] == "recorded") & metadata["fan"].notna()]
    rows = {}
    for clip in clips.itertuples():
        audio = arguments.data / clip.audio if clip.audio else None
        row = evaluate_video(models[clip.speaker], arguments.data / clip.file, audio)
        rows[clip.name] = {"true_ms": clip.offset_ms, **row}
    results = pd.DataFrame(rows).T
    correct_count = within_tolerance(results["true_ms"], results["offset_ms"]).sum()
    print_table(f"Videos with no geometry given: {correct_count} of {len(rows)} correct", results)


if __name__ == "__main__":
    main()
