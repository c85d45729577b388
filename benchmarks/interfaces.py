"""The time of each public method and command against a baseline, on a small and a large input.

A baseline is a lower bound or another library. Inputs are simulated at UltraSuite's geometry. Fits
run 5 epochs, from which longer fits can be extrapolated.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import fft
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.gestures import apply_skimage_gabor
from benchmarks.measurement import measure_time, print_platform, print_table
from sklearn_ultrasync import (
    OffsetPredictor,
    SelfTrainingPredictor,
    datasets,
    gestures,
    load_model,
    save_model,
)

EPOCH_COUNT = 5
#: A faster call is repeated, and its median is reported.
MIN_SINGLE_RUN_S = 0.5
MATRIX_SIZE = 1024
IMPORT_CODE = "import gc; gc.disable(); import torch, sklearn.pipeline, pandas; gc.freeze()"


class Case(NamedTuple):
    """A function to time, and its baseline."""

    name: str
    function: Callable[[], object]
    baseline_name: str
    baseline_s: float


class InputSize(NamedTuple):
    name: str
    utterance_count: int
    duration_range_s: tuple[float, float]
    gesture_frame_count: int


INPUT_SIZES = (InputSize("small", 2, (2.0, 4.0), 60), InputSize("large", 60, (8.0, 10.0), 3000))


def measure_read_time(directory: Path) -> float:
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return measure_time(lambda: sum(len(path.read_bytes()) for path in paths), 3)


def make_flop_case(name: str, function: Callable[[], object]) -> Case:
    """Use as the baseline the time of the function's products and convolutions at peak FLOPS."""
    matrix = torch.rand(MATRIX_SIZE, MATRIX_SIZE)
    seconds_per_flop = measure_time(lambda: matrix @ matrix, 9) / (2 * MATRIX_SIZE**3)
    with FlopCounterMode(display=False) as counter:
        function()
    return Case(name, function, "matrix products", counter.get_total_flops() * seconds_per_flop)


def iter_synchronisation_cases(directory: Path, scratch: Path) -> Iterator[Case]:
    X = datasets.load_utterances(directory)
    read_s = measure_read_time(directory)
    model = load_model()
    correlation = load_model("correlation")
    decimator, windower, sampler, embedder = model.pipeline_
    features = windower.transform(decimator.transform(X))
    functions: dict[str, Callable[[], object]] = {
        "load_utterances": lambda: datasets.load_utterances(directory),
        "UltrasoundDecimator.transform, read": lambda: [item.ultrasound() for item in features],
        "MFCCWindower.transform, read": lambda: [item.audio() for item in features],
        "PairSampler.transform, indexed": lambda: len(sampler.transform(features)),
        "UltraSyncEmbedder.transform": lambda: embedder.transform(features),
        "UltraSyncEmbedder.score": lambda: embedder.score(sampler.transform(features)),
        "OffsetPredictor.predict": lambda: model.predict(X),
        "OffsetPredictor.estimate": lambda: model.estimate(X),
        "OffsetPredictor.score": lambda: model.score(X),
        "OffsetPredictor.embed_ultrasound": lambda: model.embed_ultrasound(X),
        "OffsetPredictor.embed_audio": lambda: model.embed_audio(X),
        "predict with CorrelationEmbedder": lambda: correlation.predict(X),
    }
    for name, function in functions.items():
        yield Case(name, function, "reading the bytes", read_s)

    weights = embedder.module_.get_weights()
    weights_path = scratch / "weights.npz"
    savez_s = measure_time(lambda: np.savez_compressed(weights_path, **weights), 3)
    yield Case("save_model", partial(save_model, model, scratch / "m.npz"), "numpy.savez", savez_s)
    load_s = measure_time(lambda: dict(np.load(weights_path)), 3)
    yield Case("load_model", load_model, "numpy.load", load_s)

    for predictor in (OffsetPredictor(), SelfTrainingPredictor()):
        predictor.set_params(
            random_state=0,
            pipeline__embedder__max_epochs=EPOCH_COUNT,
            pipeline__decimator__cache=scratch / "cache",
            pipeline__windower__cache=scratch / "cache",
        )
        yield make_flop_case(f"{type(predictor).__name__}.fit", partial(predictor.fit, X))


def iter_gesture_cases(frame_count: int) -> Iterator[Case]:
    frames, y, _ = datasets.make_gestures(frame_count, 3, random_state=21)
    images = frames[:, 0].astype(np.float32)

    pca = PCA(min(1600, frame_count - 1))
    pca_s = measure_time(partial(pca.fit_transform, images.reshape(frame_count, -1)))
    fit_eigentongues = partial(gestures.EigenTongues().fit_transform, frames)
    yield Case("EigenTongues.fit_transform", fit_eigentongues, "sklearn PCA", pca_s)

    dct_s = measure_time(partial(fft.dctn, images, axes=(1, 2)), 3)
    fit_dct = partial(gestures.DCTFeatures().fit_transform, frames)
    yield Case("DCTFeatures.fit_transform", fit_dct, "scipy dctn", dct_s)

    bank = gestures.GaborFeatures()
    gabor_s = frame_count * measure_time(partial(apply_skimage_gabor, images[:1], bank), 3)
    fit_gabor = partial(bank.fit_transform, frames)
    yield Case("GaborFeatures.fit_transform", fit_gabor, "scikit-image", gabor_s)

    ridge = make_pipeline(gestures.DCTFeatures(), RidgeClassifier())
    ridge_s = measure_time(lambda: clone(ridge).fit(np.tile(images, (5, 1, 1)), np.tile(y, 5)))
    fit_augmented = partial(gestures.AugmentedClassifier(ridge).fit, frames, y)
    yield Case("AugmentedClassifier.fit", fit_augmented, "its classifier", ridge_s)

    classifier = gestures.GestureClassifier(max_epochs=EPOCH_COUNT, random_state=0)
    yield make_flop_case("GestureClassifier.fit", partial(classifier.fit, frames, y))
    yield make_flop_case("GestureClassifier.predict", partial(classifier.predict, frames))
    yield make_flop_case("GestureClassifier.score", partial(classifier.score, frames, y))


def iter_command_cases(directory: Path, scratch: Path) -> Iterator[Case]:
    serial_numbers = count()

    def run_python(*arguments: object) -> None:
        """Replace ``#`` with a serial number, so that no run finds an earlier run's output."""
        number = str(next(serial_numbers))
        command = [sys.executable, *(str(argument).replace("#", number) for argument in arguments)]
        subprocess.run(command, check=True, capture_output=True, cwd=scratch)

    run_ultrasync = partial(run_python, "-m", "sklearn_ultrasync")
    startup_s = measure_time(partial(run_python, "-c", "0"), 3)
    yield Case("ultrasync --help", partial(run_ultrasync, "--help"), "python", startup_s)

    import_s = measure_time(partial(run_python, "-c", IMPORT_CODE), 3)
    arguments_by_command: dict[str, list[object]] = {
        "demo": [],
        "sync": [directory, "--output", "r#.csv"],
        "sync --html": ["r#.html", directory, "--write-corrected", "c#"],
        "preview": [max(directory.rglob("*.ult")), "--output", "p#.mp4"],
        "evaluate --model": ["default", directory],
        "train": [directory, "--epochs", EPOCH_COUNT, "--output", "m#.npz"],
    }
    for name, arguments in arguments_by_command.items():
        read_s = measure_read_time(directory) if directory in arguments else 0.0
        run = partial(run_ultrasync, *name.split(), *arguments)
        yield Case(f"ultrasync {name}", run, "imports and bytes", import_s + read_s)


def iter_cases(size: InputSize, scratch: Path) -> Iterator[Case]:
    X = datasets.make_utterances(
        size.utterance_count, 2, duration_s=size.duration_range_s, shape=(63, 412), random_state=20
    )
    directory = scratch / "recordings"
    datasets.write_utterances(X, directory)
    return chain(
        iter_synchronisation_cases(directory, scratch),
        iter_gesture_cases(size.gesture_frame_count),
        iter_command_cases(directory, scratch),
    )


def main() -> None:
    print_platform()
    rows: dict[str, dict[str, str | float]] = {}
    for size in INPUT_SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            for case in iter_cases(size, Path(scratch)):
                duration_s = measure_time(case.function)
                if duration_s < MIN_SINGLE_RUN_S:
                    duration_s = measure_time(case.function, 3)
                row = rows.setdefault(case.name, {"baseline": case.baseline_name})
                row[f"{size.name} ms"] = 1000 * duration_s
                row[f"{size.name} ratio"] = duration_s / case.baseline_s
    table = pd.DataFrame.from_dict(rows, orient="index")
    print_table("Time, and its ratio to the baseline", table, 2)


if __name__ == "__main__":
    main()
