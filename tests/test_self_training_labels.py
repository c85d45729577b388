"""Self-training makes its own labels, and they do not inflate its confidence."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone

from sklearn_ultrasync import SelfTrainingPredictor
from tests.helpers import replace_signals


@pytest.fixture(scope="module")
def wrongly_timed(simulated):
    return [replace(utterance, offset_ms=0.0) for utterance in simulated[:9]]


@pytest.fixture(scope="module")
def adapted(wrongly_timed):
    model = SelfTrainingPredictor("correlation", n_rounds=1, random_state=0)
    return clone(model.set_params(pipeline__embedder__max_epochs=10)).fit(wrongly_timed)


def test_self_training_generalises_without_true_offsets(adapted, simulated):
    assert adapted.score(simulated[9:]) == 1
    assert np.count_nonzero(~np.isnan(adapted.labels_ms_)) >= 5


def test_cross_fitted_estimators_cap_the_confidence(adapted, wrongly_timed):
    confidence = adapted.estimate(wrongly_timed)["confidence"]
    assert len(adapted.witnesses_) == 2
    for estimator in adapted.witnesses_:
        assert (confidence <= estimator.estimate(wrongly_timed)["confidence"] + 0.02).all()


def test_labels_are_independent_of_stored_offsets(adapted, simulated):
    np.testing.assert_array_equal(clone(adapted).fit(simulated[:9]).labels_ms_, adapted.labels_ms_)


def test_fit_without_a_confident_estimate_raises_value_error(adapted, simulated):
    silent = replace_signals(simulated[0], audio=np.zeros(99999))
    with pytest.raises(ValueError, match="sure of none"):
        clone(adapted).fit([silent])
