import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.metrics import best_constant, breakdown, detectability_score


@pytest.mark.parametrize(
    ("error_ms", "expected"), [(-125, 0), (-124.9, 1), (0, 1), (44.9, 1), (45, 0), (np.nan, 0)]
)
def test_default_tolerance_is_exclusive_and_asymmetric(error_ms, expected):
    assert detectability_score([500], [500 + error_ms]) == expected


def test_score_uses_given_tolerance():
    assert detectability_score([0, 0], [10, 30], tolerance_ms=(-20, 20)) == 0.5


def test_score_uses_sample_weight():
    assert detectability_score([0, 0], [10, 300], sample_weight=[3, 1]) == 0.75


def test_score_ignores_unknown_true_offset():
    assert detectability_score([0, np.nan], [10, 300]) == 1


def test_score_rejects_unequal_shapes():
    with pytest.raises(ValueError, match="shape"):
        detectability_score([0, 0], [0])


@given(st.lists(st.integers(-1000, 1000), min_size=1, max_size=30), st.integers(-1200, 1200))
def test_best_constant_maximises_score(true_ms, other_constant_ms):
    constant_ms, score = best_constant(true_ms)
    assert detectability_score(true_ms, [constant_ms] * len(true_ms)) == score
    assert detectability_score(true_ms, [other_constant_ms] * len(true_ms)) <= score


def test_missing_prediction_is_infinite_error_in_median():
    assert breakdown([0, 0, 0], [5, np.nan, np.nan]).loc["All", "median_error_ms"] == np.inf
