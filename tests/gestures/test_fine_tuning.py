import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator

from sklearn_ultrasync import save_model
from sklearn_ultrasync.datasets import load_gestures
from sklearn_ultrasync.gestures import GestureClassifier
from tests.helpers import get_spoken_phones

CLASSES = {"k": "back", "t": "front"}


@pytest.fixture(scope="module")
def training_data(simulated):
    """One frame for each phone of two recordings, and its class."""
    return load_gestures(simulated[:2], CLASSES, labels=get_spoken_phones, edge=0.5)[:2]


@pytest.fixture(scope="module")
def held_out_data(simulated):
    return load_gestures(simulated[2:4], CLASSES, labels=get_spoken_phones)[:2]


@pytest.fixture(scope="module")
def fine_tuned(training_data):
    return GestureClassifier(n_estimators=1, random_state=0).fit(*training_data)


def test_few_labels_generalise_to_unseen_speakers(fine_tuned, held_out_data):
    assert fine_tuned.score(*held_out_data) > 0.9


def test_classes_are_matched_to_bundled_gestures(fine_tuned):
    assert fine_tuned.gestures_ == {"back": "velar", "front": "alveolar"}


def test_start_from_file_equals_start_from_frozen_estimator(
    fine_tuned, training_data, held_out_data, tmp_path
):
    frames, _ = held_out_data
    save_model(fine_tuned, tmp_path / "model.npz")
    from_file = GestureClassifier(start=tmp_path / "model.npz", random_state=0)
    from_frozen = GestureClassifier(start=FrozenEstimator(fine_tuned), random_state=0)
    np.testing.assert_array_equal(
        from_file.fit(*training_data).predict_proba(frames),
        from_frozen.fit(*training_data).predict_proba(frames),
    )


def test_start_rejects_an_unfrozen_classifier(fine_tuned, training_data):
    with pytest.raises(ValueError, match="FrozenEstimator"):
        GestureClassifier(start=fine_tuned).fit(*training_data)


def test_start_rejects_an_offset_model(training_data):
    with pytest.raises(ValueError, match="bundled gesture model"):
        GestureClassifier(start="default").fit(*training_data)
