import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from sklearn_ultrasync.gestures._voice_activity import (
    SAMPLES_PER_STEP,
    detect_active_steps,
    detect_speech_steps,
)


def make_noise_bursts(run_lengths):
    """Return audio whose runs of steps alternate between silence and white noise."""
    is_noise = np.repeat(np.arange(len(run_lengths)) % 2, run_lengths).repeat(SAMPLES_PER_STEP)
    return is_noise * np.random.default_rng(0).normal(size=len(is_noise))


def test_stop_closure_is_speech_and_long_pause_is_not():
    is_speech = detect_speech_steps(make_noise_bursts([30, 20, 10, 20, 40, 20]))
    assert is_speech[26:80].all()
    assert not is_speech[:24].any()
    assert not is_speech[83:114].any()


def test_audio_shorter_than_a_step_has_no_steps():
    assert len(detect_speech_steps(np.ones(SAMPLES_PER_STEP - 1))) == 0


@given(st.lists(st.integers(1, 25), min_size=1, max_size=6))
def test_speech_mask_is_a_closing_with_mirrored_edges(run_lengths):
    audio = make_noise_bursts(run_lengths)
    closed = ndimage.grey_closing(detect_active_steps(audio), 17, mode="reflect")
    expected = closed.copy()
    expected[:-4] |= closed[4:]
    np.testing.assert_array_equal(detect_speech_steps(audio), expected)
