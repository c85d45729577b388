"""Tables 2 and 3 of Xu et al. (2017) for any labelled corpus, and the classifier's speed."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from skimage.filters import gabor
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, LeaveOneGroupOut

from benchmarks.corpus import SAMPLE_RATE, Corpus
from benchmarks.measurement import measure_time, print_platform, print_table
from sklearn_ultrasync.datasets import (
    CONTEXT_MS,
    FRAME_SHAPE,
    ResizedFrames,
    load_gestures,
    load_utterances,
)
from sklearn_ultrasync.gestures import (
    GaborFeatures,
    GestureClassifier,
    compare_methods,
    paper_methods,
)

DEFAULT_CLASSES = "P=p,B=p,M=p,R=r,L=l,K=k,G=k,NG=k,IY=i,AO=o,OW=o"
PAPER_SPEAKER_COUNT = 3
#: A clip's frames are taken at these quantiles of its cumulative audio energy.
ENERGY_QUANTILES = np.linspace(0.2, 0.8, 8)
GABOR_FRAME_COUNT = 32

#: Training and test indices.
type Split = tuple[np.ndarray, np.ndarray]


def split_within_speakers(
    y: np.ndarray, speakers: np.ndarray, tokens: np.ndarray
) -> Iterator[Split]:
    """Split the tokens of each of the speakers with the most frames 80:20."""
    for speaker in pd.Series(speakers).value_counts().index[:PAPER_SPEAKER_COUNT]:
        rows = np.flatnonzero(speakers == speaker)
        splitter = GroupShuffleSplit(1, test_size=0.2, random_state=0)
        train, test = next(splitter.split(rows, y[rows], tokens[rows]))
        yield rows[train], rows[test]


def load_repetitions(directory: Path) -> tuple[np.ndarray, np.ndarray, list[Split]]:
    """Load frames, classes and splits from clips named by class and repetition, such as ``a1``."""
    frames = []
    names = []
    for utterance in load_utterances(directory):
        recording = ResizedFrames.read(utterance, FRAME_SHAPE)
        power = utterance.read_audio(SAMPLE_RATE) ** 2
        times_s = np.searchsorted(np.cumsum(power) / power.sum(), ENERGY_QUANTILES) / SAMPLE_RATE
        frames.append(recording.samples((times_s * recording.fps).astype(int), CONTEXT_MS))
        names += [utterance.name] * len(times_s)
    y = np.array([name[:-1] for name in names])
    is_first = np.array([name.endswith("1") for name in names])
    first = np.flatnonzero(is_first)
    second = np.flatnonzero(~is_first)
    return np.concatenate(frames), y, [(first, second), (second, first)]


@dataclass
class PerSplitStart:
    """Each clone of `estimator`, one per split, starts from the next of the pretrained models."""

    estimator: BaseEstimator
    start_paths: Iterator[Path]

    def __sklearn_clone__(self) -> BaseEstimator:
        return clone(self.estimator).set_params(start=next(self.start_paths))


def score_methods(
    frames: np.ndarray,
    y: np.ndarray,
    splits: list[Split],
    arguments: argparse.Namespace,
    start_paths: list[Path] | None = None,
) -> pd.DataFrame:
    """Return the balanced accuracy of each selected method in percent, averaged over seeds."""
    scores = []
    for seed in range(arguments.seeds):
        all_methods = paper_methods(n_copies=arguments.copies, random_state=seed)
        all_methods["From scratch", "with"] = GestureClassifier(start=None, random_state=seed)
        methods = {}
        for (name, augmentation), estimator in all_methods.items():
            is_selected = any(text in f"{name} {augmentation}." for text in arguments.only)
            is_deterministic = "XGBoost" in name and augmentation == "without"
            if not is_selected or (is_deterministic and seed > 0):
                continue
            if start_paths and name == "Default":
                estimator = PerSplitStart(estimator, iter(start_paths))
            methods[name, augmentation] = estimator
        scores.append(100 * compare_methods(methods, frames, y, splits))
        print(f"seed {seed}: {scores[-1].round(1).to_dict()}", flush=True)
    return pd.concat(scores, axis=1).mean(axis=1).unstack().add_suffix(" augmentation")


def apply_skimage_gabor(images: np.ndarray, bank: GaborFeatures) -> None:
    """Apply the filters of `bank` one at a time, as the baseline for its speed."""
    angles = np.pi * np.arange(bank.n_orientations) / bank.n_orientations
    for image, frequency, angle in product(images, bank.frequencies, angles):
        gabor(image, frequency, angle)


def measure_speed(frames: np.ndarray, y: np.ndarray) -> None:
    print_platform()
    classifier = GestureClassifier(random_state=0)
    fit_s = measure_time(partial(classifier.fit, frames, y))
    print(f"Fit on {len(frames)} frames: {fit_s:.0f} s")
    predict_s = measure_time(partial(classifier.predict, frames), 3)
    print(f"Predict: {len(frames) / predict_s:.0f} frames/s")

    bank = GaborFeatures().fit(frames)
    subset = frames[:GABOR_FRAME_COUNT]
    images = subset.reshape(len(subset), -1, *subset.shape[-2:])[:, 0].astype(float)
    baseline_s = measure_time(partial(apply_skimage_gabor, images, bank))
    speedup = baseline_s / measure_time(partial(bank.transform, subset), 5)
    print(f"Gabor features: {speedup:.0f} times faster than a loop over scikit-image's filters")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="recordings with phone labels")
    parser.add_argument(
        "--folds",
        type=Path,
        help="from scripts.train_gestures; the bundled model was trained on CORPUS/recorded",
    )
    parser.add_argument("--images", action="store_true", help="corpus holds speaker/class/*.png")
    parser.add_argument("--repetitions", action="store_true", help="corpus holds clips a1, a2, ...")
    parser.add_argument("--classes", default=DEFAULT_CLASSES, help="LABEL=CLASS,... for recordings")
    parser.add_argument("--edge", type=float, default=0.25, help="0.5 keeps middle frames only")
    parser.add_argument("--tables", nargs="*", type=int, default=[2, 3])
    parser.add_argument("--only", nargs="+", default=[""], help="substrings of the methods' names")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--copies", type=int, default=2, help="augmented copies for the baselines")
    parser.add_argument("--speed", action="store_true")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if arguments.repetitions:
        scores = score_methods(*load_repetitions(arguments.corpus), arguments)
        print_table("Balanced accuracy (%) on the other repetition", scores)
        return
    if arguments.images:
        X = arguments.corpus
        classes = None
    else:
        X = load_utterances(arguments.corpus)
        classes = dict(pair.split("=") for pair in arguments.classes.split(","))
    frames, y, speakers, tokens = load_gestures(X, classes, edge=arguments.edge, return_tokens=True)
    print(f"{len(y)} frames of {len(set(tokens))} tokens, {len(set(speakers))} speakers")

    start_by_speaker: dict[str, Path] = {}
    if arguments.folds:
        for index, fold in enumerate(Corpus.load(arguments.corpus.parent).make_folds()):
            path = arguments.folds / f"gestures{index}.npz"
            start_by_speaker |= dict.fromkeys(fold.test_speakers, path)
        groups = [start_by_speaker[speaker].name for speaker in speakers]
        speaker_splits = LeaveOneGroupOut().split(y, y, groups)
    else:
        speaker_splits = GroupKFold(min(4, len(set(speakers)))).split(y, y, speakers)

    for number, title, split_iterator in (
        (2, "speaker-dependent", split_within_speakers(y, speakers, tokens)),
        (3, "speaker-independent", speaker_splits),
    ):
        if number not in arguments.tables:
            continue
        splits = list(split_iterator)
        start_paths = None
        if arguments.folds:
            start_paths = [start_by_speaker[speakers[test[0]]] for _, test in splits]
        scores = score_methods(frames, y, splits, arguments, start_paths)
        print_table(f"Table {number}: {title}, balanced accuracy (%)", scores)
    if arguments.speed:
        measure_speed(frames, y)


if __name__ == "__main__":
    main()
