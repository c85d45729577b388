import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import ReasonCode
from sklearn_ultrasync.alignment._dropped_frames import fit_rising_lag
from sklearn_ultrasync.metrics import within_tolerance
from tests.streams import RATE, combine_streams, estimate_alignment, make_signal, sample_ultrasound

TIMES_S = np.arange(0.05, 8, 0.1)


def estimate_with_dropped_frames(duration_s, fraction, start_s, seed):
    """Return the estimate, and the fraction of frames that it aligns."""
    true_s = 0.3 + np.arange(duration_s * RATE) / RATE
    is_dropped = np.random.default_rng(seed).random(len(true_s)) < fraction
    true_s = true_s[~is_dropped | (true_s < start_s)]
    signal = make_signal(duration_s + 1, seed)
    estimate = estimate_alignment(combine_streams(sample_ultrasound(signal, true_s, seed), signal))
    actual_s = estimate.time_map.audio_times(np.arange(len(true_s)) / RATE)
    return estimate, within_tolerance(1000 * true_s, 1000 * actual_s).mean()


@given(st.integers(0, 999), st.floats(0, 2))
def test_rising_lag_is_approximated_without_negative_breaks(seed, mean_count):
    lags_ms = 100 + 20.0 * np.random.default_rng(seed).poisson(mean_count, len(TIMES_S)).cumsum()
    time_map = fit_rising_lag(TIMES_S, lags_ms, np.ones(len(TIMES_S)))
    errors_ms = 1000 * (time_map.audio_times(TIMES_S) - TIMES_S) - lags_ms
    assert np.sqrt(np.mean(errors_ms**2)) < 15
    assert all(jump_ms > 0 for _, jump_ms in time_map.breaks)


def test_linear_lag_needs_no_break():
    time_map = fit_rising_lag(TIMES_S, 100 + 80 * TIMES_S, np.ones(len(TIMES_S)))
    assert (time_map.offset_ms, time_map.drift) == pytest.approx((100, 0.08))
    assert time_map.breaks == ()


@pytest.mark.parametrize(
    ("duration_s", "fraction", "start_s"), [(9, 0.12, 0), (9, 0.2, 4), (40, 0.08, 0), (40, 0.1, 25)]
)
def test_dropped_frames_are_aligned_and_named(duration_s, fraction, start_s):
    estimate, aligned_fraction = estimate_with_dropped_frames(duration_s, fraction, start_s, seed=0)
    assert estimate.status == "ok"
    assert estimate.reason_code is ReasonCode.DROPPED_FRAMES
    assert aligned_fraction > 0.9
