"""Train the bundled model ``open`` on simulated speakers alone.

It requires the extra ``train`` and the program ``flite``, and downloads three voices of Piper.
"""

import argparse
from pathlib import Path

from joblib import Memory

from benchmarks.corpus import TEST_ONLY_NAME, Corpus
from scripts import MODELS_DIRECTORY
from scripts.simulated_recordings import FPS, FRAME_SHAPE, simulate_recordings
from scripts.speech_synthesis import VOICE_DURATIONS_S, synthesise_prompts
from sklearn_ultrasync import OffsetPredictor, Utterance, load_model, save_model
from sklearn_ultrasync.alignment import Calibration, fit_calibration
from sklearn_ultrasync.datasets import make_utterances
from sklearn_ultrasync.validation import get_true_offsets

SPEAKER_COUNT = 1800
#: Speakers from the package's simpler simulator, which the examples use.
DEMO_SPEAKER_COUNT = 48
#: The differences from the fast recipe. The synthetic voices are slower than real speech.
PARAMETERS = {
    "pipeline__embedder__max_epochs": 420,
    "pipeline__embedder__hardship": 0.2,
    "pipeline__sampler__tempo": (0.75, 1.45),
}
#: Fitted to real speakers by ``--calibrate``. Simulated speakers score higher, so a calibration on
#: them would be wrong for real recordings.
CALIBRATION = Calibration(0.515, 0.1159, 1.35)


def train_open_model(cache_directory: Path | None) -> OffsetPredictor:
    synthesise = Memory(cache_directory, verbose=0).cache(synthesise_prompts)
    speech = {voice: synthesise(voice, seconds) for voice, seconds in VOICE_DURATIONS_S.items()}
    X = simulate_recordings(speech, SPEAKER_COUNT, seed=0)
    X += make_utterances(
        DEMO_SPEAKER_COUNT, DEMO_SPEAKER_COUNT, fps=FPS, shape=FRAME_SHAPE, random_state=0
    )
    model = OffsetPredictor(calibrate=False, random_state=0)
    model.set_params(**PARAMETERS, pipeline__embedder__verbose=True).fit(X)
    model.pipeline_[-1].set_params(verbose=False)  # fine-tuning would inherit verbose=True
    model.calibration_ = CALIBRATION
    model.calibrated_ = True
    return model.set_params(calibrate=True, pipeline__embedder__verbose=False)


def calibrate_model(model: OffsetPredictor, X: list[Utterance]) -> Calibration | None:
    """Fit the calibration to correctly synchronised real recordings."""
    embeddings = model.pipeline_.transform(X)
    return fit_calibration(zip(embeddings, get_true_offsets(X), strict=True), "covariance")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=MODELS_DIRECTORY / "open.npz")
    parser.add_argument("--speech", type=Path, help="a cache directory for the synthetic speech")
    parser.add_argument(
        "--calibrate", type=Path, metavar="CORPUS", help="only print CALIBRATION for the output"
    )
    arguments = parser.parse_args()
    if arguments.calibrate:
        corpus = Corpus.load(arguments.calibrate)
        X = [utterance for utterance in corpus.recorded if utterance.name != TEST_ONLY_NAME]
        print(calibrate_model(load_model(arguments.output), X))
    else:
        save_model(train_open_model(arguments.speech), arguments.output)


if __name__ == "__main__":
    main()
