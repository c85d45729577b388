"""Verdicts on recordings with injected faults ("scenes"), with models of held-out speakers.

A scene directory holds exports, a ``truth.csv`` of ``name``, ``kind`` and ``speaker``, and a
``truth.npz`` with the true audio time of each frame, which is NaN in pauses and where the audio is
mismatched. Scenes without a speaker combine several, which no fold holds out, and are skipped.

A scene is *accepted* if its action is ``keep`` or ``correct``. Of the bundled models, only ``open``
was trained on none of the speakers.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from benchmarks.corpus import (
    FOLD_COUNT,
    Corpus,
    Fold,
    SpeakerModels,
    load_fold_models,
    load_trials,
    run_trials,
)
from benchmarks.measurement import print_table
from sklearn_ultrasync import OffsetPredictor, SelfTrainingPredictor, load_model
from sklearn_ultrasync.alignment import TimeMap
from sklearn_ultrasync.audit import get_verdict
from sklearn_ultrasync.metrics import times_are_right


def is_correct(time_map: TimeMap, true_times_s: np.ndarray, fps: float) -> bool:
    estimated_times_s = time_map.audio_times(np.arange(len(true_times_s)) / fps)
    return times_are_right(1000 * true_times_s, 1000 * estimated_times_s)


def evaluate_scenes(models: SpeakerModels, directory: Path) -> pd.DataFrame:
    """Return for each scene whether its estimate is correct, and the outcome of its action."""
    scenes = load_trials(directory).assign(true_ms=0)
    scenes = run_trials(models, scenes[scenes["speaker"].isin(list(models))])
    X = list(scenes["utterance"])
    # Pooling uses only the predictor's parameters, not its weights.
    estimates = load_model().set_params(pool_sessions=True).pool(X, list(scenes["estimate"]))
    rows = []
    with np.load(directory / "truth.npz") as truth:
        for utterance, kind, pooled in zip(X, scenes["kind"], estimates, strict=True):
            true_times_s = truth[utterance.name]
            action, estimate = get_verdict(utterance, pooled)
            applied = TimeMap(utterance.offset_ms or 0) if action == "keep" else estimate.time_map
            is_accepted = action != "check"
            is_wrong = not is_correct(applied, true_times_s, utterance.fps)
            rows.append(
                {
                    "kind": kind,
                    "correct": is_correct(estimate.time_map, true_times_s, utterance.fps),
                    "accepted and correct": is_accepted and not is_wrong,
                    "accepted and wrong": is_accepted and is_wrong,
                }
            )
    return pd.DataFrame(rows)


def adapt_model(
    model: OffsetPredictor, fold: Fold, scenes: pd.DataFrame, use_test_speakers: bool
) -> OffsetPredictor:
    """Adapt a fold's model to the scenes of its test speakers, or to all other scenes."""
    is_test_speaker = scenes["speaker"].isin(fold.test_speakers)
    X = list(scenes["utterance"][is_test_speaker == use_test_speakers])
    return SelfTrainingPredictor(FrozenEstimator(model), random_state=0).fit(X)


def summarise_results(results: pd.DataFrame) -> dict[str, float]:
    wrong_count = results["accepted and wrong"].sum()
    accepted_count = wrong_count + results["accepted and correct"].sum()
    return {
        "n": len(results),
        "correct %": 100 * results["correct"].mean(),
        "accepted and correct %": 100 * results["accepted and correct"].mean(),
        "accepted and wrong": wrong_count,
        "wrong % of accepted": 100 * wrong_count / max(accepted_count, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folds", help="the fold models' directory, or a bundled model's name")
    parser.add_argument("scenes", type=Path, nargs="+", help="directories to evaluate together")
    parser.add_argument("--adapt", type=Path, help="first adapt to these scenes of other speakers")
    parser.add_argument("--own", action="store_true", help="adapt to the test speakers instead")
    parser.add_argument(
        "--only", type=int, nargs="+", default=range(FOLD_COUNT), help="fold indices"
    )
    arguments = parser.parse_args()
    corpus = Corpus.load(arguments.corpus)
    if Path(arguments.folds).is_dir():
        fold_models = load_fold_models(corpus, Path(arguments.folds))
    else:
        speakers = {clip.speaker for clip in corpus.recorded}
        fold_models = dict.fromkeys(speakers, load_model(arguments.folds))
    models: dict[str, OffsetPredictor] = {}
    for index, fold in enumerate(corpus.make_folds()):
        if index not in arguments.only:
            continue
        model = fold_models[fold.test_speakers[0]]
        if arguments.adapt:
            model = adapt_model(model, fold, load_trials(arguments.adapt), arguments.own)
        models |= dict.fromkeys(fold.test_speakers, model)
    results = pd.concat(evaluate_scenes(models, directory) for directory in arguments.scenes)
    table = {kind: summarise_results(rows) for kind, rows in results.groupby("kind")}
    table["all"] = summarise_results(results)
    print_table("Scenes", pd.DataFrame(table).T)


if __name__ == "__main__":
    main()
