"""Accuracy, calibration and robustness on trials, with models of held-out speakers."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.corpus import (
    Corpus,
    Distortion,
    SpeakerModels,
    load_fold_models,
    load_trials,
    run_trials,
    summarise_trials,
)
from benchmarks.measurement import print_table
from sklearn_ultrasync import OffsetPredictor, load_model

CONFIDENCE_BIN_EDGES = [0, 0.25, 0.5, 0.75, 0.9, 0.99, 1]


def add_beep(samples: np.ndarray, sample_rate: float) -> np.ndarray:
    """Add 200 ms of 1 kHz at the peak amplitude, starting at a fifth of the duration."""
    sample_indices = np.arange(round(0.2 * sample_rate))
    tone = np.abs(samples).max() * np.sin(2 * np.pi * 1000 * sample_indices / sample_rate)
    start = len(samples) // 5
    result = samples.copy()
    result[start : start + len(tone), 0] += tone
    return result


DISTORTIONS = {
    "none": Distortion(),
    "mirrored": Distortion(lambda x: x[:, ::-1]),
    "3 times darker": Distortion(lambda x: x // 3),
    "far fifth cropped": Distortion(lambda x: x[:, :, : -(x.shape[2] // 5)]),
    "near fifth cropped": Distortion(lambda x: x[:, :, x.shape[2] // 5 :]),
    "a tenth cropped on each side": Distortion(
        lambda x: x[:, x.shape[1] // 10 : -(x.shape[1] // 10)]
    ),
    "root fifth cropped": Distortion(lambda x: x[:, x.shape[1] // 5 :]),
    "tip fifth cropped": Distortion(lambda x: x[:, : -(x.shape[1] // 5)]),
    "30 dB quieter, 16 bits": Distortion(audio=lambda x, _: np.rint(x * 32768 * 10**-1.5) / 32768),
    "beep": Distortion(audio=add_beep),
}


def measure_robustness(
    models: OffsetPredictor | SpeakerModels, trials: pd.DataFrame
) -> dict[str, float]:
    """Return the accuracy in percent on the 2 s trials under each distortion."""
    trials = trials[trials["kind"] == "2s"]
    accuracy = {}
    for name, distortion in DISTORTIONS.items():
        distorted = trials.assign(utterance=trials["utterance"].map(distortion.apply))
        accuracy[name] = 100 * run_trials(models, distorted)["correct"].mean()
    return accuracy


def compute_reliability(results: pd.DataFrame) -> pd.DataFrame:
    bins = pd.cut(results["confidence"], CONFIDENCE_BIN_EDGES, include_lowest=True)
    return results.groupby(bins, observed=True).agg(
        n=("correct", "size"), confidence=("confidence", "mean"), accuracy=("correct", "mean")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("models", help="the directory of fold models, or one model's name or file")
    parser.add_argument("trials", type=Path, nargs="+")
    parser.add_argument("--distortions", action="store_true")
    arguments = parser.parse_args()
    models: OffsetPredictor | SpeakerModels
    if Path(arguments.models).is_dir():
        models = load_fold_models(Corpus.load(arguments.corpus), Path(arguments.models))
    else:
        models = load_model(arguments.models)
    all_results = []
    robustness = {}
    for directory in arguments.trials:
        trials = load_trials(directory)
        results = run_trials(models, trials)
        all_results.append(results)
        print_table(f"{directory.name}: all clips", summarise_trials(results))
        hardware_timed = results[results["truth"] == "hardware"]
        print_table(f"{directory.name}: hardware-timed clips", summarise_trials(hardware_timed))
        if arguments.distortions:
            robustness[directory.name] = measure_robustness(models, trials)
    reliability = compute_reliability(pd.concat(all_results))
    print_table("Confidence against accuracy, mismatched pairs included", reliability, 3)
    if robustness:
        print_table("Accuracy on 2 s trials under distortions, %", robustness)


if __name__ == "__main__":
    main()
