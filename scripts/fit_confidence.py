"""Fit the coefficients of ``alignment/_path_confidence.py`` to recordings with random faults.

It prints the coefficients, and the rate of confident and wrong time maps when the scenes' speakers,
or their kind of fault, are left out of the fit. The model must not have been trained on the corpus.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special
from sklearn.model_selection import GroupKFold

from benchmarks.corpus import FOLD_COUNT, TEST_ONLY_NAME, Corpus
from scripts.fault_generator import Scene, generate_scenes
from sklearn_ultrasync import OffsetPredictor, load_model
from sklearn_ultrasync.alignment import (
    SearchSettings,
    StreamPair,
    score_stream_pair,
    select_estimate,
)
from sklearn_ultrasync.alignment._path_confidence import PathEvidence, compute_intact_factors
from sklearn_ultrasync.embedder import NoSignalError, iter_stream_pairs
from sklearn_ultrasync.metrics import times_are_right

STATISTICS = list(PathEvidence._fields)
#: The centre of the normal prior: the raw posterior, with rare unmatched ends.
PRIOR_COEFFICIENTS = np.array([[0.0, 1.0], [-6.0, 1.0], [0.0, 1.0]])
PRIOR_STDS = np.array([2.0, 0.5])
#: Scenes whose offset is less certain than this say little about the path, and are not fitted.
MIN_OFFSET_CONFIDENCE = 0.8
MIN_CONFIDENCE = 0.95
#: The generator oversamples faults. Scenes are weighted so that this fraction has one.
FAULT_PREVALENCE = 0.12
#: Another take of this duration is wrong however it is aligned. A shorter one can be as usable as
#: the recording's own audio.
MIN_WRONG_TAKE_S = 3.5


def embed_scene(model: OffsetPredictor, scene: Scene) -> StreamPair:
    (features,) = model.pipeline_[:-2].transform([scene.make_utterance()])
    (pair,) = next(iter_stream_pairs(model.pipeline_[-1], features))
    return pair


def measure_pair(
    pair: StreamPair, true_times_s: np.ndarray, fps: float, search: SearchSettings
) -> dict[str, float]:
    """Return the path's statistics, the confidence without them, and whether the map is correct."""
    scores = score_stream_pair(pair, search)
    path_result = scores.path_result._replace(evidence=PathEvidence())
    estimate = select_estimate([scores._replace(path_result=path_result)], search)
    times_s = estimate.time_map.audio_times(np.arange(len(true_times_s)) / fps)
    return scores.path_result.evidence._asdict() | {
        "duration_s": len(true_times_s) / fps,
        "offset_confidence": estimate.confidence,
        "is_correct": times_are_right(1000 * true_times_s, 1000 * times_s),
    }


def make_predictor(scenes: pd.DataFrame) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from coefficients to the confidence of each scene."""
    evidence = scenes[STATISTICS].to_numpy()
    offset_confidence = scenes["offset_confidence"].to_numpy()
    return lambda coefficients: (
        offset_confidence * compute_intact_factors(evidence, coefficients).prod(axis=1)
    )


def fit_coefficients(scenes: pd.DataFrame) -> np.ndarray:
    """Return the maximum a posteriori coefficients, of shape (n_statistics, 2)."""
    has_fault = scenes["kind"] != "none"
    log_odds_ratio = special.logit(has_fault.mean()) - special.logit(FAULT_PREVALENCE)
    scenes = scenes.assign(weight=np.where(has_fault, 1, np.exp(log_odds_ratio)))
    scenes = scenes[scenes["offset_confidence"] >= MIN_OFFSET_CONFIDENCE]
    predict_confidence = make_predictor(scenes)
    is_correct = scenes["is_correct"].to_numpy()
    weights = scenes["weight"].to_numpy()

    def compute_loss(parameters: np.ndarray) -> float:
        coefficients = parameters.reshape(PRIOR_COEFFICIENTS.shape)
        confidence = predict_confidence(coefficients)
        likelihoods = np.where(is_correct, confidence, 1 - confidence)
        penalty = np.square((coefficients - PRIOR_COEFFICIENTS) / PRIOR_STDS).sum() / 2
        return penalty - np.log(likelihoods + 1e-12) @ weights

    optimum = optimize.minimize(compute_loss, PRIOR_COEFFICIENTS.ravel())
    return optimum.x.reshape(PRIOR_COEFFICIENTS.shape)


def cross_validate(scenes: pd.DataFrame, leave_out_fault: bool) -> pd.DataFrame:
    """Count the outcomes of each kind of scene, in folds by speaker.

    If `leave_out_fault`, each kind of fault is also left out of the fits that it is tested on.
    """
    is_confident = pd.Series(False, scenes.index)
    for train, test in GroupKFold(FOLD_COUNT).split(scenes, groups=scenes["speaker"]):
        for kind, test_scenes in scenes.iloc[test].groupby("kind"):
            training_scenes = scenes.iloc[train]
            if leave_out_fault and kind != "none":
                training_scenes = training_scenes[training_scenes["kind"] != kind]
            confidence = make_predictor(test_scenes)(fit_coefficients(training_scenes))
            is_confident[test_scenes.index] = confidence >= MIN_CONFIDENCE
    outcomes = pd.DataFrame(
        {
            "n": 1,
            "confident": is_confident,
            "confident and wrong": is_confident & ~scenes["is_correct"],
        }
    )
    return outcomes.groupby(scenes["kind"]).sum()


def print_results(scenes: pd.DataFrame) -> None:
    is_long_take = (scenes["kind"] == "other_take") & (scenes["duration_s"] > MIN_WRONG_TAKE_S)
    scenes = scenes.assign(is_correct=scenes["is_correct"] & ~is_long_take)
    print("COEFFICIENTS =", fit_coefficients(scenes).round(2).tolist())
    print("Unseen speakers", cross_validate(scenes, leave_out_fault=False), sep="\n")
    print("Unseen speakers and faults", cross_validate(scenes, leave_out_fault=True), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="open")
    parser.add_argument("--scenes", type=int, default=2000, help="the number of scenes")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    search = SearchSettings(calibration=model.calibration_)
    clips = [clip for clip in Corpus.load(arguments.corpus).recorded if clip.name != TEST_ONLY_NAME]
    rows = []
    for scene in generate_scenes(clips, arguments.scenes, np.random.default_rng(0)):
        try:
            pair = embed_scene(model, scene)
        except NoSignalError:
            continue
        measurements = measure_pair(pair, scene.times_s, scene.fps, search)
        rows.append({"kind": scene.kind, "speaker": scene.speaker, **measurements})
    print_results(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
