from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import TimeMap, check_stored_offset
from sklearn_ultrasync.alignment._confidence import compute_recording_posterior, replace_offset
from tests.streams import (
    RATE,
    SIGNAL_RATE,
    combine_streams,
    estimate_alignment,
    make_signal,
    sample_ultrasound,
    simulate_estimate,
)

SEEDS = st.integers(0, 999)


def get_action(stored_ms, estimate):
    return check_stored_offset(stored_ms, estimate)[0]


def estimate_repeated_phrase(seed, second_correlation=1.0):
    """Estimate a phrase that occurs in the audio at 0.2 s, and with added noise at 1.8 s."""
    phrase = make_signal(1.2, seed)
    signal = make_signal(3.6, seed + 1)
    for start_s, correlation in ((0.2, 1.0), (1.8, second_correlation)):
        span = signal[round(SIGNAL_RATE * start_s) :][: len(phrase)]
        span[:] = correlation * phrase + np.sqrt(1 - correlation**2) * span
    ultrasound = sample_ultrasound(phrase, np.arange(60) / RATE, seed, 0.75)
    return estimate_alignment(combine_streams(ultrasound, signal))


@given(SEEDS, st.floats(0.75, 1))
def test_matching_stored_offset_is_not_corrected_to_better_repetition(seed, correlation):
    action, estimate = check_stored_offset(1800.0, estimate_repeated_phrase(seed, correlation))
    assert action != "correct"
    assert action == "check" or estimate.offset_ms == pytest.approx(1800, abs=30)


@pytest.mark.parametrize(
    ("stored_ms", "expected"),
    [(200.0, "keep"), (1800.0, "keep"), (900.0, "check"), (np.nan, "check")],
)
def test_stored_offset_breaks_tie_only_at_a_peak(stored_ms, expected):
    tied = estimate_repeated_phrase(0)
    assert tied.status == "uncertain"
    assert "rival" in tied.reason
    assert tied.high_ms - tied.low_ms > 1600
    assert get_action(stored_ms, tied) == expected


@given(SEEDS, st.integers(-1500, 1500))
def test_mismatched_audio_gives_check(seed, stored_ms):
    assert get_action(stored_ms, simulate_estimate(3, seed=seed, match=0)) == "check"


@pytest.mark.parametrize(
    ("tolerance_ms", "expected"),
    [
        ((-125, 45), ["correct", "keep", "keep", "keep", "correct", "correct"]),
        ((-30, 30), ["correct", "correct", "keep", "keep", "correct", "correct"]),
        ((-5, 5), ["correct", "correct", "keep", "check", "correct", "correct"]),
    ],
)
def test_tolerance_separates_keep_from_correct(tolerance_ms, expected):
    estimate = simulate_estimate(6, 500, tolerance_ms=tolerance_ms)
    stored_offsets_ms = estimate.offset_ms + np.array([-200, -80, 0, 12, 41, 80])
    assert [get_action(stored_ms, estimate) for stored_ms in stored_offsets_ms] == expected


def test_predictor_passes_tolerance_to_verdict(model, simulated):
    X = [replace(simulated[0], offset_ms=simulated[0].offset_ms - 80)]
    assert model.estimate(X)["action"][0] == "keep"
    assert model.set_params(tolerance_ms=30).estimate(X)["action"][0] == "correct"
    with pytest.raises(ValueError, match="tolerance_ms"):
        model.set_params(tolerance_ms=0).estimate(X)


def test_drift_within_tolerance_is_kept():
    estimate = simulate_estimate(20, TimeMap(0, 0.004))
    assert estimate.drift == pytest.approx(0.004, abs=0.001)
    assert get_action(0.0, estimate) == "keep"
    assert get_action(0.0, replace(estimate, tolerance_ms=(-30, 30))) == "correct"


def test_stored_offset_does_not_strengthen_weak_match():
    estimate = simulate_estimate(2, 200)
    peak = -(((estimate.lags_ms - 200) / 15) ** 2)
    for height in np.arange(4, 8, 0.02):
        weak = replace(estimate, support=np.maximum(height + peak, -4), weak=True)
        weak = replace_offset(weak, 200.0, compute_recording_posterior(weak))
        assert (get_action(200.0, weak) == "keep") == (weak.status == "ok")


@pytest.mark.parametrize(
    ("stored_ms", "expected"), [(2500.0, "correct"), (5000.0, "check"), (50_000.0, "correct")]
)
def test_stored_offset_is_corrected_only_if_searched_or_impossible(stored_ms, expected):
    assert get_action(stored_ms, simulate_estimate(8, 500)) == expected


@pytest.mark.parametrize(("stored_ms", "can_widen"), [(30_000.0, True), (70_000.0, False)])
def test_wider_range_is_advised_only_within_limit(stored_ms, can_widen):
    estimate = replace(simulate_estimate(8, 500), seconds=(8.0, 100.0))
    action, estimate = check_stored_offset(stored_ms, estimate)
    assert action == "check"
    assert ("Widen the range" in estimate.reason) == can_widen
    assert ("--audio" in estimate.reason) != can_widen
