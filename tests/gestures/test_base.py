import numpy as np
import pytest

from sklearn_ultrasync.gestures import DCTFeatures, GestureClassifier


def test_predict_rejects_a_different_frame_shape(gesture_data):
    frames, y, _ = gesture_data
    classifier = GestureClassifier(n_estimators=1, max_epochs=1).fit(frames[:12], y[:12])
    with pytest.raises(ValueError, match="same shape="):
        classifier.predict(frames[..., :40])


def test_fit_rejects_frames_of_mixed_sizes():
    with pytest.raises(ValueError, match="differ in size"):
        GestureClassifier().fit([np.zeros((9, 9)), np.zeros((8, 8))], [0, 1])


def test_fit_rejects_flattened_channels(gesture_data):
    frames, y, _ = gesture_data
    with pytest.raises(ValueError, match="Do not flatten"):
        GestureClassifier().fit(frames.reshape(len(y), -1), y)


def test_square_rows_are_treated_as_images():
    images = np.random.default_rng(0).random((3, 8, 8))
    transformer = DCTFeatures(n_components=9)
    expected = transformer.fit_transform(images)
    np.testing.assert_array_equal(transformer.fit_transform(images.reshape(3, 64)), expected)
