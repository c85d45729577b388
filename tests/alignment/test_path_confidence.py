import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import Break, TimeMap, check_stored_offset
from sklearn_ultrasync.alignment._path_confidence import PathEvidence, compute_intact_factors
from sklearn_ultrasync.metrics import times_are_right
from tests.streams import RATE, simulate_estimate

LOG_ODDS = st.floats(-20, 20)


def test_absent_evidence_leaves_confidence_unchanged():
    assert compute_intact_factors(PathEvidence()).prod() > 0.9999


@given(LOG_ODDS, LOG_ODDS, LOG_ODDS, st.floats(0, 5))
def test_more_evidence_never_raises_confidence(misalignment, unmatched_end, other_take, increase):
    evidence = np.array([misalignment, unmatched_end, other_take])
    assert (compute_intact_factors(evidence + increase) <= compute_intact_factors(evidence)).all()


def is_harmed_by_loss(at_s, seed):
    true_map = TimeMap(300, 0, (Break(at_s, 400),))
    action, estimate = check_stored_offset(300.0, simulate_estimate(5, true_map, seed=seed))
    applied_map = TimeMap(300) if action == "keep" else estimate.time_map
    times_s = np.arange(5 * RATE) / RATE
    expected_ms = 1000 * true_map.audio_times(times_s)
    is_correct = times_are_right(expected_ms, 1000 * applied_map.audio_times(times_s))
    return action != "check" and not is_correct


def test_loss_near_either_end_is_corrected_or_checked():
    assert not any(is_harmed_by_loss(at_s, seed) for at_s in (1, 4) for seed in range(20))
