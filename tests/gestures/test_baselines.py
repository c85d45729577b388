import numpy as np
import pytest
from scipy.fft import dctn
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_ultrasync.datasets import make_gestures
from sklearn_ultrasync.gestures import (
    AugmentedClassifier,
    DCTFeatures,
    EigenTongues,
    GaborFeatures,
    GestureClassifier,
    augment_frames,
    compare_methods,
    make_baseline,
)
from tests.gestures.helpers import assert_predictions_survive_serialisation


@parametrize_with_checks(
    [
        EigenTongues(),
        DCTFeatures(),
        GaborFeatures(),
        AugmentedClassifier(make_pipeline(DCTFeatures(), LogisticRegression())),
    ]
)
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_dct_features_are_the_lowest_coefficients():
    image = np.random.default_rng(0).random((9, 14))
    actual = DCTFeatures(n_components=25).fit_transform(image[None])[0]
    expected = dctn(image, norm="ortho")[:5, :5].ravel()
    np.testing.assert_allclose(sorted(actual), sorted(expected))


def test_gabor_features_match_scikit_image(gesture_data):
    gabor = pytest.importorskip("skimage.filters").gabor
    frames, _, _ = gesture_data
    image = frames[0, 0].astype(float)
    transformer = GaborFeatures(grid=8)
    energies = [
        np.hypot(*gabor(image, frequency, np.pi * orientation / 4))
        for frequency in transformer.frequencies
        for orientation in range(4)
    ]
    expected = np.reshape(energies, (16, 8, 8, 8, 8)).mean(axis=(2, 4)).ravel()
    actual = transformer.fit_transform(image[None])[0]
    assert np.corrcoef(actual, expected)[0, 1] > 0.99


def test_gabor_defaults_give_1600_features(gesture_data):
    frames, _, _ = gesture_data
    assert GaborFeatures().fit_transform(frames[:1, 0]).shape == (1, 1600)


def test_augmentation_geometry_is_within_table_1():
    frames = np.zeros((200, 101, 101))
    frames[:, 48:53, 78:83] = 100  # a square 30 pixels to the right of the centre
    augmented = augment_frames(frames, random_state=0)
    weights = augmented / augmented.sum(axis=(1, 2), keepdims=True)
    rows, columns = np.indices((101, 101)) - 50
    centroid_rows = (weights * rows).sum(axis=(1, 2))
    centroid_columns = (weights * columns).sum(axis=(1, 2))
    assert 2 < np.abs(centroid_rows).max() < 33 * np.sin(np.radians(5)) + 1.3
    assert 30 / 1.1 - 1.3 < centroid_columns.min() < 28.5
    assert 32 < centroid_columns.max() < 33 + 1.3


def test_augmentation_speckle_is_within_table_1():
    speckle_std = augment_frames(np.ones((200, 50, 50)), random_state=0).std(axis=(1, 2))
    assert 0.009 < speckle_std.min() < 0.012
    assert 0.047 < speckle_std.max() < 0.053


@pytest.mark.parametrize("extractor", [EigenTongues, DCTFeatures, GaborFeatures])
def test_baseline_survives_serialisation(extractor, gesture_data, tmp_path):
    frames, y, _ = gesture_data
    model = AugmentedClassifier(make_pipeline(extractor(), RidgeClassifier()), n_copies=1)
    model.fit(frames[:60], y[:60])
    assert_predictions_survive_serialisation(model, frames[:120], tmp_path)


def test_compared_methods_exceed_chance():
    frames, y, _ = make_gestures(120, 1, shape=(16, 16), random_state=0)
    methods = {
        "trees": make_baseline("DCT", n_copies=1),
        "cnn": GestureClassifier(architecture="paper", random_state=0),
    }
    scores = compare_methods(methods, frames, y, [(np.arange(90), np.arange(90, 120))])
    assert list(scores.index) == ["trees", "cnn"]
    assert (scores > 0.5).all()
