"""Train the bundled models, or the same recipe in speaker folds for the benchmarks.

It requires the extra ``train``, and starts from the bundled model ``open``.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import parselmouth
from joblib import Parallel, delayed
from parselmouth import praat
from scipy import stats

from benchmarks.corpus import Corpus
from scripts import MODELS_DIRECTORY
from sklearn_ultrasync import (
    OffsetPredictor,
    Utterance,
    load_model,
    make_ultrasync_pipeline,
    save_model,
)
from sklearn_ultrasync.alignment import Calibration
from sklearn_ultrasync.datasets import make_utterances
from sklearn_ultrasync.nn import interpolate_weights
from sklearn_ultrasync.preprocessing import SAMPLE_RATE

#: Trained on the uncorrected model-labelled offsets, the network had a bias of -10 ms on the
#: hardware-timed clips. Those are few, so half of the bias is corrected.
LABEL_BIAS_MS = 5.0
#: Robustness to poor recording conditions takes more epochs than a user's default fit.
FINAL_TRAINING = {"max_epochs": 200, "hardship": 0.3, "lr": 1e-2}
PILOT_TRAINING = {"max_epochs": 10}
PILOT_MIN_CONFIDENCE = 0.8
#: The weight of ``open`` in the final interpolation, which helps on speakers unlike the corpus's.
OPEN_MODEL_WEIGHT = 0.25
# The copies of each clip in the training set. A clip with recorded audio has twice as many.
ORIGINAL_VOICE_COPIES = 2
CONVERTED_VOICE_COPIES = 6
SIMULATED_SPEAKER_COUNT = 48
#: Measured on the test speakers of this recipe's folds. The short pilot runs with which a fit
#: calibrates itself would underestimate the final network.
CALIBRATION = Calibration(match=0.63, noise=0.125, caution=0.9)

# Voice conversion, from a man's voice to a child's.
PITCH_SEARCH_RANGE_HZ = (70, 500)
TARGET_PITCH_RANGE_HZ = (90, 340)
PITCH_RANGE_FACTORS = (0.6, 1.5)
#: Formants scale with this power of the pitch ratio, times a random factor.
FORMANT_EXPONENT = 0.2
FORMANT_FACTORS = (0.95, 1.05)


def convert_voice(
    utterance: Utterance, copy_count: int, rng: np.random.Generator
) -> Iterator[Utterance]:
    """Yield copies with the same timing, whose pitch and formants Praat has changed."""
    original = parselmouth.Sound(utterance.read_audio(SAMPLE_RATE).astype(float), SAMPLE_RATE)
    pitch = original.to_pitch(None, *PITCH_SEARCH_RANGE_HZ)
    median_hz = praat.call(pitch, "Get quantile", 0, 0, 0.5, "Hertz")
    praat.run(f"random_initializeWithSeedUnsafelyButPredictably ({rng.integers(2**31)})")
    placeholder_frames = np.zeros((1, 8, 8), np.uint8)
    for target_hz in stats.loguniform(*TARGET_PITCH_RANGE_HZ).rvs(copy_count, rng).tolist():
        formant_ratio = (target_hz / median_hz) ** FORMANT_EXPONENT * rng.uniform(*FORMANT_FACTORS)
        range_factor = rng.uniform(*PITCH_RANGE_FACTORS)
        converted = praat.call(
            [original, pitch], "Change gender", formant_ratio, target_hz, range_factor, 1.0
        )
        samples = converted.values[0]
        audio = Utterance.from_arrays(placeholder_frames, utterance.fps, samples, SAMPLE_RATE).audio
        yield replace(utterance, audio=audio)


def fine_tune_open_model(X: list[Utterance], **embedder_params: float) -> OffsetPredictor:
    pipeline = make_ultrasync_pipeline(start="open", random_state=0)
    pipeline[-1].set_params(**embedder_params)
    pipeline.set_params(sampler__tempo=make_ultrasync_pipeline()["sampler"].tempo)
    model = OffsetPredictor(pipeline, calibrate=False, random_state=0).fit(X)
    # Otherwise the saved file would contain two copies of `open`.
    model.set_params(pipeline__embedder__init=None)
    model.pipeline_[-1].set_params(init=None)
    return model


def label_clips(corpus: Corpus) -> list[Utterance]:
    """Return the labelled clips with their bias corrected, and a pilot model's pseudo-labels."""
    clips = []
    for utterance in corpus.labelled:
        bias_ms = 0.0 if utterance.name in corpus.hardware_timed_names else LABEL_BIAS_MS
        clips.append(replace(utterance, offset_ms=(utterance.offset_ms or 0) + bias_ms))
    pilot = fine_tune_open_model(clips, **PILOT_TRAINING)
    pilot.set_params(min_confidence=PILOT_MIN_CONFIDENCE, detect_drift=False)
    estimates = pilot.iter_estimates(corpus.unlabelled)
    return clips + [
        replace(utterance, offset_ms=estimate.offset_ms)
        for utterance, estimate in zip(corpus.unlabelled, estimates, strict=True)
        if estimate.status == "ok"
    ]


def train_default_model(corpus: Corpus) -> OffsetPredictor:
    """Train on the real clips in converted voices, and on the simulated speech of the examples."""
    start_time = time.perf_counter()
    rng = np.random.default_rng(0)
    clips = label_clips(corpus)
    recorded_names = {utterance.name for utterance in corpus.recorded}
    X = make_utterances(
        SIMULATED_SPEAKER_COUNT, SIMULATED_SPEAKER_COUNT, duration_s=(2.0, 3.0), random_state=0
    )
    for clip in clips:
        weight = 2 if clip.name in recorded_names else 1
        X += [clip] * (weight * ORIGINAL_VOICE_COPIES)
        X += convert_voice(clip, weight * CONVERTED_VOICE_COPIES, rng)
    model = fine_tune_open_model(X, **FINAL_TRAINING)
    open_network = load_model("open").pipeline_[-1].module_
    interpolate_weights(model.pipeline_[-1].module_, open_network, OPEN_MODEL_WEIGHT)
    model.calibration_ = CALIBRATION
    model.calibrated_ = True
    print(f"{len(clips)} real clips: fit in {time.perf_counter() - start_time:.0f} s", flush=True)
    return model.set_params(calibrate=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--folds", type=Path, help="write fold models to this directory instead")
    arguments = parser.parse_args()
    corpus = Corpus.load(arguments.corpus)
    if arguments.folds:
        tasks = (delayed(train_default_model)(fold.training) for fold in corpus.make_folds())
        for index, model in enumerate(Parallel(n_jobs=-1)(tasks)):
            save_model(model, arguments.folds / f"fold{index}.npz")
        return
    correlation = OffsetPredictor(make_ultrasync_pipeline("correlation")).fit(corpus.labelled)
    save_model(correlation, MODELS_DIRECTORY / "correlation.npz")
    save_model(train_default_model(corpus), MODELS_DIRECTORY / "default.npz")


if __name__ == "__main__":
    main()
