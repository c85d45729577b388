"""Recordings and assertions for the tests that involve gestures, in any package."""

import pickle
import shutil
from importlib.util import find_spec

import numpy as np
import pytest

from sklearn_ultrasync import Utterance, load_model, save_model
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.io import write_textgrid
from tests.helpers import get_spoken_phones

requires_pocketsphinx = pytest.mark.skipif(
    find_spec("pocketsphinx") is None, reason="The align extra is not installed"
)
RAINBOW_PROMPT = (
    "These take the shape of a long round arch, with its path high above, and its two ends "
    "apparently beyond the horizon."
)
RAINBOW_PHONES_FILE = "phones/20fs-006.TextGrid"
SAMPLE_RATE_HZ = 22050


def copy_labelled_recordings(corpus, simulated, directory):
    """Copy the first speaker's three recordings, and add TextGrids of their true phones."""
    shutil.copytree(corpus / "sim01", directory)
    for utterance in simulated:
        if utterance.speaker == "sim01":
            path = directory / f"{utterance.name}.TextGrid"
            write_textgrid(path, get_spoken_phones(utterance), 1, tier="phones")
    return directory


def load_rainbow_utterance(data, directory):
    """Return a real recording of `RAINBOW_PROMPT` in memory. `directory` receives its files."""
    for file in ("video/20fs-006.mp4", "audio/20fs-006.wav"):
        shutil.copy(data / file, directory)
    (video,) = load_utterances(directory, fan=(313, 413, 72, 345, 0.775))
    return Utterance.from_arrays(
        video.read_frames(),
        video.fps,
        video.read_audio(),
        SAMPLE_RATE_HZ,
        offset_ms=0,
        prompt=RAINBOW_PROMPT,
        name="a",
        speaker="s",
    )


def assert_predictions_survive_serialisation(model, frames, directory):
    expected = model.predict(frames)
    save_model(model, directory / "model.npz")
    np.testing.assert_array_equal(load_model(directory / "model.npz").predict(frames), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(frames), expected)
