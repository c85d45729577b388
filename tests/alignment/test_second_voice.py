import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import ReasonCode, check_stored_offset
from tests.streams import (
    RATE,
    SIGNAL_RATE,
    combine_streams,
    estimate_alignment,
    make_signal,
    sample_ultrasound,
    simulate_estimate,
)

OFFSET_MS = 500.0
SEEDS = st.integers(0, 999)
DELAYS_MS = st.integers(150, 600) | st.integers(-450, -150)


def estimate_two_voices(delay_ms, gain, seed, duration_s=6):
    """Estimate a speaker who is also heard `delay_ms` later and `gain` times as strongly."""
    signal = make_signal(duration_s + 2, seed)
    times_s = OFFSET_MS / 1000 + np.arange(duration_s * RATE) / RATE
    delayed = np.roll(signal, round(delay_ms / 1000 * SIGNAL_RATE), axis=0)
    mixture = signal + gain * delayed + make_signal(duration_s + 2, seed + 1)
    return estimate_alignment(combine_streams(sample_ultrasound(signal, times_s, seed), mixture))


@given(DELAYS_MS, st.floats(1, 2), SEEDS)
@settings(max_examples=30)
def test_louder_second_voice_does_not_move_correct_recording(delay_ms, gain, seed):
    action, _ = check_stored_offset(OFFSET_MS, estimate_two_voices(delay_ms, gain, seed))
    assert action != "correct"


def test_stored_offset_selects_between_two_voices():
    action, estimate = check_stored_offset(OFFSET_MS, estimate_two_voices(400, 1.4, seed=0))
    assert action == "keep"
    assert estimate.offset_ms == pytest.approx(OFFSET_MS, abs=20)


def test_two_voices_without_stored_offset_give_check_with_delay():
    action, estimate = check_stored_offset(np.nan, estimate_two_voices(400, 1.4, seed=0))
    assert action == "check"
    assert estimate.reason_code is ReasonCode.SECOND_VOICE
    assert "heard twice" in estimate.reason


def test_single_degraded_voice_is_usually_corrected():
    estimates = [simulate_estimate(6, OFFSET_MS, seed=seed, match=0.45) for seed in range(30)]
    actions = [check_stored_offset(OFFSET_MS - 300, estimate)[0] for estimate in estimates]
    assert actions.count("correct") >= 24
