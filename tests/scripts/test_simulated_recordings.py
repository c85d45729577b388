"""Recordings assembled from synthetic speech."""

import numpy as np
import pytest

from scripts.simulated_recordings import CHILD, FPS, SAMPLE_RATE, Speech, Voice, simulate_recordings


@pytest.fixture(scope="module")
def recordings():
    samples = np.random.default_rng(0).standard_normal(SAMPLE_RATE).astype(np.float32)
    prompts = [Speech(samples, [("K", 0.2), ("AA", 0.6)])]
    return simulate_recordings({Voice("adult"): prompts, Voice("child", CHILD): prompts}, 3, seed=0)


def test_speakers_cycle_through_the_voices(recordings):
    assert [recording.speaker for recording in recordings] == ["adult", "child", "adult"]


def test_audio_and_ultrasound_have_the_same_duration(recordings):
    for recording in recordings:
        assert recording.ultrasound.duration == pytest.approx(recording.audio.duration, abs=2 / FPS)
