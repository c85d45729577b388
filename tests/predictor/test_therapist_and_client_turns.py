"""A recording in which a therapist prompts the client."""

import numpy as np
import pytest

from sklearn_ultrasync import load_model
from sklearn_ultrasync.alignment import TimeMap
from sklearn_ultrasync.datasets import make_utterances
from tests.helpers import replace_signals

SAMPLE_RATE = 22050
FPS = 60
FRAME_SHAPE = (32, 48)


@pytest.fixture(scope="module")
def utterance():
    """The therapist speaks for 3 s while the tongue rests; after 1 s, the client speaks for 4 s."""
    client, therapist = make_utterances(
        2, 2, fps=FPS, shape=FRAME_SHAPE, duration_s=(4, 4), offset_range_ms=(0, 0), random_state=1
    )
    rng = np.random.default_rng(0)
    client_frames = client.read_frames()
    speckle = rng.uniform(0.8, 1.2, (4 * FPS, *FRAME_SHAPE))
    resting_frames = (client_frames[0] * speckle).clip(0, 255).astype(np.uint8)
    therapist_audio = 2 * therapist.read_audio()[: 3 * SAMPLE_RATE]
    silence = rng.normal(0, 0.001, SAMPLE_RATE)
    frames = np.concatenate([resting_frames, client_frames])
    audio = np.concatenate([therapist_audio, silence, client.read_audio()])
    return replace_signals(client, frames, audio)


def sum_label_duration(intervals, label, start_s, end_s):
    """Return the seconds between `start_s` and `end_s` that have `label`."""
    return sum(
        max(0, min(interval_end_s, end_s) - max(interval_start_s, start_s))
        for interval_start_s, interval_end_s, interval_label in intervals
        if interval_label == label
    )


@pytest.mark.parametrize("model_name", ["default", "correlation"])
def test_who_speaks_labels_each_turn(utterance, model_name):
    intervals = load_model(model_name).who_speaks(utterance, TimeMap(0))
    assert sum_label_duration(intervals, "other", 0, 3) > 2
    assert sum_label_duration(intervals, "speaker", 0, 3) < 0.4
    assert sum_label_duration(intervals, "nobody", 3, 4) > 0.8
    assert sum_label_duration(intervals, "speaker", 4, 8) > 2.2
    assert sum_label_duration(intervals, "other", 4, 8) < 0.4


def test_therapist_speech_does_not_affect_estimate(model, utterance):
    row = model.estimate([utterance]).iloc[0]
    assert row["action"] == "keep"
    assert row["breaks"] == ""
    assert abs(row["offset_ms"]) < 15


def test_speech_without_frames_is_unlabelled(model, utterance):
    cropped = replace_signals(utterance, utterance.read_frames()[4 * FPS :])
    intervals = model.who_speaks(cropped, TimeMap(4000))
    assert sum_label_duration(intervals, "speaker", 0, 3) == 0
    assert sum_label_duration(intervals, "other", 0, 3) == 0
