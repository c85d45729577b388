import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

from sklearn_ultrasync.datasets import PHONE_GESTURES, load_gestures, make_gestures
from sklearn_ultrasync.gestures import GestureClassifier
from sklearn_ultrasync.io import read_labels
from tests.gestures.helpers import RAINBOW_PHONES_FILE, assert_predictions_survive_serialisation
from tests.helpers import get_spoken_phones


@parametrize_with_checks(
    [
        GestureClassifier(n_estimators=2, max_epochs=10),
        GestureClassifier(architecture="paper", max_epochs=10),
    ]
)
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_fit_accepts_a_class_with_one_frame(gesture_data):
    frames, y, _ = gesture_data
    classifier = GestureClassifier(n_estimators=1, max_epochs=1).fit(frames[:20], [*y[:19], "z"])
    assert "z" in classifier.classes_


def test_paper_architecture_has_the_published_layer_counts():
    frames, y, _ = make_gestures(12, 1, shape=(16, 16), random_state=0)
    classifier = GestureClassifier(architecture="paper", max_epochs=1).fit(frames, y)
    layer_types = [type(layer) for layer in classifier.modules_[0].modules()]
    assert layer_types.count(nn.Conv2d) == 11
    assert layer_types.count(nn.Linear) == 2


@pytest.mark.parametrize(("speaker_count", "augment"), [(1, "mild"), (5, "strong")])
def test_default_augmentation_depends_on_speaker_count(speaker_count, augment):
    frames, y, _ = make_gestures(60, speaker_count, random_state=0)
    classifier = GestureClassifier(n_estimators=1, max_epochs=1, random_state=0)
    actual = classifier.fit(frames, y).predict_proba(frames)
    expected = classifier.set_params(augment=augment).fit(frames, y).predict_proba(frames)
    np.testing.assert_array_equal(actual, expected)


@pytest.fixture(scope="module")
def grid_search(gesture_data):
    frames, y, speakers = gesture_data
    classifier = GestureClassifier(start=None, n_estimators=1, max_epochs=30, random_state=0)
    grid = {"gestureclassifier__lr": [1e-7, 0.01]}
    search = GridSearchCV(make_pipeline(classifier), grid, cv=GroupKFold(2))
    return search.fit(frames, y, groups=speakers)


def test_training_generalises_to_unseen_speakers(grid_search):
    untrained_score = grid_search.cv_results_["mean_test_score"][0]
    assert untrained_score < 0.4
    assert grid_search.best_score_ > 0.7


def test_pipeline_survives_serialisation(grid_search, gesture_data, tmp_path):
    frames, _, _ = gesture_data
    assert_predictions_survive_serialisation(grid_search.best_estimator_, frames, tmp_path)


@pytest.fixture(scope="module")
def stop_consonant_data(simulated):
    classes = {"K": "velar", "T": "alveolar"}
    return load_gestures(simulated[:4], classes, labels=get_spoken_phones)


def test_bundled_model_has_the_documented_classes(bundled_classifier):
    consonants = {"velar", "alveolar", "postalveolar", "rhotic"}
    assert consonants | {"front vowel", "back vowel", "other"} <= set(bundled_classifier.classes_)


def test_bundled_model_separates_velars_from_alveolars(bundled_classifier, stop_consonant_data):
    frames, y, _ = stop_consonant_data
    predictions = bundled_classifier.predict(frames)
    is_confident = predictions != "unsure"
    assert is_confident.mean() > 0.6
    assert (predictions == y)[is_confident].mean() > 0.85


def test_bundled_model_is_invariant_to_gain(bundled_classifier, stop_consonant_data):
    frames, _, _ = stop_consonant_data
    expected = bundled_classifier.predict_proba(frames)
    np.testing.assert_allclose(bundled_classifier.predict_proba(frames / 255), expected, atol=1e-3)


def test_bundled_model_finds_no_gesture_in_noise(bundled_classifier):
    noise = np.random.default_rng(0).integers(0, 255, (40, 6, 64, 64), np.uint8)
    assert np.isin(bundled_classifier.predict(noise), ["unsure", "other"]).mean() > 0.9


@pytest.fixture(scope="module")
def rainbow_data(rainbow_utterance, data):
    phones = read_labels(data / RAINBOW_PHONES_FILE)
    return load_gestures([rainbow_utterance], PHONE_GESTURES, labels=lambda _: phones, edge=0.5)


def test_bundled_model_classifies_real_speech(bundled_classifier, rainbow_data):
    frames, y, _ = rainbow_data
    class_indices = bundled_classifier.predict_proba(frames).argmax(axis=1)
    assert (bundled_classifier.classes_[class_indices] == y).mean() > 0.6


def test_bundled_model_is_invariant_to_a_mirrored_probe(bundled_classifier, rainbow_data):
    frames, _, _ = rainbow_data
    actual = bundled_classifier.predict_proba(frames[:, :, ::-1])
    np.testing.assert_allclose(actual, bundled_classifier.predict_proba(frames), atol=0.02)
