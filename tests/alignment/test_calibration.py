import numpy as np
import pytest

from sklearn_ultrasync.alignment import fit_calibration
from tests.streams import make_embeddings, simulate_estimate


@pytest.fixture(scope="module", params=[0.35, 0.7])
def match(request):
    return request.param


@pytest.fixture(scope="module")
def calibration(match):
    examples = [(make_embeddings(8, seed=seed, match=match), 0.0) for seed in range(12)]
    return fit_calibration(examples, "covariance")


def simulate_outcomes(correlations, duration_s, calibration):
    """Return the confidence and correctness of an estimate for each correlation; 0 is mismatch."""
    confidences = []
    is_correct = []
    for seed, correlation in enumerate(correlations, 100):
        estimate = simulate_estimate(
            duration_s, 400, seed=seed, match=correlation, calibration=calibration
        )
        confidences.append(estimate.confidence)
        is_correct.append(correlation > 0 and -125 < estimate.offset_ms - 400 < 45)
    return np.array(confidences), np.array(is_correct)


def test_fit_recovers_true_correlation(calibration, match):
    assert calibration.match == pytest.approx(match, abs=0.08)


def test_short_recordings_are_not_overconfident(calibration, match):
    confidences, is_correct = simulate_outcomes([match] * 90 + [0] * 10, 0.7, calibration)
    assert confidences.mean() < is_correct.mean() + 0.03
    assert is_correct[confidences >= 0.95].all()


def test_calibration_error_is_bounded_under_the_prior(calibration, match):
    # As in the prior, a tenth are mismatched, and a quarter of the rest have half the correlation.
    correlations = [match] * 135 + [match / 2] * 45 + [0] * 20
    confidences, is_correct = simulate_outcomes(correlations, 1.0, calibration)
    # Accuracy exceeds the mean confidence by 0.13 at match=0.35, and by 0.06 at match=0.7.
    assert -0.03 < is_correct.mean() - confidences.mean() < 0.15


def test_fit_returns_none_if_all_recordings_are_too_short():
    assert fit_calibration([(make_embeddings(0.5), 0.0)], "covariance") is None
