from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.datasets import crop_utterance, shift_utterances

FPS = 50
SAMPLE_RATE_HZ = 8000
OFFSET_MS = 400


@pytest.fixture(scope="module")
def ramp_utterance():
    """Each frame's value is its index, and each audio sample's is a tenth of its time."""
    frames = np.arange(200, dtype=np.uint8)[:, None, None] * np.ones((16, 16), np.uint8)
    audio = np.arange(4 * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ / 10
    return Utterance.from_arrays(frames, FPS, audio, SAMPLE_RATE_HZ, offset_ms=OFFSET_MS)


def measure_offset_ms(utterance):
    first_frame_s = OFFSET_MS / 1000 + int(utterance.read_frames()[0, 0, 0]) / FPS
    samples, _ = utterance.audio.read()
    return 1000 * (first_frame_s - 10 * float(samples[0, 0]))


@given(st.floats(-1, 2), st.floats(-1, 2))
def test_cropping_keeps_the_offset_correct(ramp_utterance, frames_start_s, audio_start_s):
    cropped = crop_utterance(ramp_utterance, (frames_start_s, 3), (audio_start_s, 3))
    assert cropped.offset_ms == pytest.approx(measure_offset_ms(cropped), abs=0.2)


def test_shifting_gives_varied_correct_offsets(ramp_utterance):
    shifted = shift_utterances([ramp_utterance] * 10, max_shift_ms=500, random_state=0)
    offsets_ms = np.array([utterance.offset_ms for utterance in shifted])
    np.testing.assert_allclose(offsets_ms, list(map(measure_offset_ms, shifted)), atol=0.2)
    assert offsets_ms.std() > 100
    assert np.abs(offsets_ms).max() <= 500 + 1000 / FPS


def test_cropping_requires_an_offset(ramp_utterance):
    with pytest.raises(ValueError, match="offset_ms is None"):
        crop_utterance(replace(ramp_utterance, offset_ms=None), (0, 1), (0, 1))


def test_reversed_span_is_rejected(ramp_utterance):
    with pytest.raises(ValueError, match=r"frames_s=\(2, 1\)"):
        crop_utterance(ramp_utterance, (2, 1), (0, 1))
