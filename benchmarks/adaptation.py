"""Self-training: from scratch, and from a pretrained model with and without domain shift."""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

from benchmarks.corpus import (
    MATCHED_KINDS,
    SAMPLE_RATE,
    Corpus,
    Distortion,
    load_trials,
    run_trials,
    summarise_trials,
)
from benchmarks.measurement import print_table
from sklearn_ultrasync import OffsetPredictor, SelfTrainingPredictor, Utterance, load_model

TELEPHONE_FILTER = signal.butter(6, [300, 3400], "bandpass", fs=SAMPLE_RATE, output="sos")


def reverse_depth(frames: np.ndarray) -> np.ndarray:
    return frames[:, :, ::-1]


def apply_telephone_filter(samples: np.ndarray, sample_rate: float) -> np.ndarray:
    return signal.sosfilt(TELEPHONE_FILTER, samples, axis=0)


DOMAINS = {
    "distorted": Distortion(reverse_depth, apply_telephone_filter),
    "as recorded": Distortion(),
}


def summarise_results(results: pd.DataFrame) -> dict[str, float]:
    table = summarise_trials(results)
    return {
        **table["correct %"][MATCHED_KINDS],
        "errors": (~results["correct"] & results["kind"].isin(MATCHED_KINDS)).sum(),
        "ok and wrong": table["ok and wrong"].sum(),
    }


def reset_offsets(X: list[Utterance]) -> list[Utterance]:
    return [replace(utterance, offset_ms=0.0) for utterance in X]


def measure_from_scratch(corpus: Corpus, trials: pd.DataFrame, epoch_count: int) -> None:
    models: dict[str, dict[str, OffsetPredictor]] = defaultdict(dict)
    params = {"random_state": 0, "pipeline__embedder__max_epochs": epoch_count}
    for test_speakers, training in corpus.make_folds():
        supervised = OffsetPredictor(calibrate=False).set_params(**params).fit(training.labelled)
        self_trained = SelfTrainingPredictor("correlation").set_params(**params)
        self_trained.fit(reset_offsets(training.labelled + training.unlabelled))
        clip_count = len(self_trained.labels_ms_)
        print(f"Labels in each round: {self_trained.n_labels_} of {clip_count}", flush=True)
        models["supervised"] |= dict.fromkeys(test_speakers, supervised)
        models["self-trained"] |= dict.fromkeys(test_speakers, self_trained)
    table = {name: summarise_results(run_trials(models[name], trials)) for name in models}
    print_table(f"Folds by speaker, {epoch_count} epochs", table)


def measure_adaptation(
    corpus: Corpus, trials: pd.DataFrame, models_directory: Path, domain: str
) -> None:
    """Adapt each fold's model to its test speakers, as a lab would to its own recordings.

    The trials are excerpts of those recordings, so the distorted domain has a second condition
    without that overlap: adaptation to the other speakers.
    """
    distortion = DOMAINS[domain]
    results = defaultdict(list)
    for index, (test_speakers, training) in enumerate(corpus.make_folds()):
        path = models_directory / f"fold{index}.npz"
        test_clips = [
            clip for clip in corpus.labelled + corpus.unlabelled if clip.speaker in test_speakers
        ]
        adaptation_sets = {"adapted to these speakers": test_clips}
        if domain == "distorted":
            adaptation_sets["adapted to others"] = training.labelled
        models = {"before": load_model(path)}
        for name, clips in adaptation_sets.items():
            X = reset_offsets([distortion.apply(clip) for clip in clips])
            models[name] = SelfTrainingPredictor(path, random_state=0).fit(X)
        fold_trials = trials[trials["speaker"].isin(test_speakers)]
        fold_trials = fold_trials.assign(utterance=fold_trials["utterance"].map(distortion.apply))
        for name, model in models.items():
            results[name].append(run_trials(model, fold_trials))
    print_table(domain, {name: summarise_results(pd.concat(results[name])) for name in results})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("trials", type=Path)
    parser.add_argument("--folds", type=Path, help="adapt these models; else train from scratch")
    parser.add_argument("--epochs", type=int, default=30, help="for training from scratch")
    arguments = parser.parse_args()
    corpus = Corpus.load(arguments.corpus)
    trials = load_trials(arguments.trials)
    if arguments.folds:
        for domain in DOMAINS:
            measure_adaptation(corpus, trials, arguments.folds, domain)
    else:
        measure_from_scratch(corpus, trials, arguments.epochs)


if __name__ == "__main__":
    main()
