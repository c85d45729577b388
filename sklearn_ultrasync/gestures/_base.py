"""The base class of the estimators on frames, which validates and reshapes their input."""

from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

RandomStateLike = int | np.random.RandomState | None
#: Any object with scikit-learn's classifier interface. There is no common base class.
Classifier = Any

_DTYPES = [np.float64, np.float32, np.uint8]
#: A longer row that is not a square image is assumed to be a frame flattened by mistake.
_MAX_ROW_PIXELS = 1000


class FrameEstimator(BaseEstimator):
    """An estimator whose samples are ultrasound frames.

    X has the shape (n_frames, channels, scanlines, samples), as from ``load_gestures``, or
    (n_frames, scanlines, samples), or (n_frames, pixels). In the last form, a square number of
    pixels is a square image, and any other small number is an image of one row.
    """

    frame_shape_: tuple[int, ...]

    def _validate_fit_frames(self, X: ArrayLike) -> np.ndarray:
        """Set ``frame_shape_``, and return X with four axes."""
        frames = reshape_to_channels(self._validate_arrays(X, reset=True))
        self.frame_shape_ = frames.shape[1:]
        return frames

    def _validate_fit_data(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Set ``frame_shape_`` and ``classes_``. Return X with four axes, and class indices."""
        array, targets = self._validate_arrays(X, y=y, reset=True)
        check_classification_targets(targets)
        self.classes_, class_indices = np.unique(targets, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("Training needs at least two classes, but y holds one class.")
        frames = reshape_to_channels(array)
        self.frame_shape_ = frames.shape[1:]
        return frames, class_indices

    def _validate_frames(self, X: ArrayLike) -> np.ndarray:
        """Return X with four axes, after checking it against ``frame_shape_``."""
        check_is_fitted(self)
        frames = reshape_to_channels(self._validate_arrays(X, reset=False))
        if frames.shape[1:] != self.frame_shape_:
            raise ValueError(
                f"X has frames of (channels, scanlines, samples) = {frames.shape[1:]}, but "
                f"{type(self).__name__} was fitted on {self.frame_shape_}. Load both with the "
                "same shape= and context_ms= in load_gestures."
            )
        return frames

    def _validate_arrays(self, X: ArrayLike, **options: Any) -> Any:
        if isinstance(X, list | tuple) and len({np.shape(frame) for frame in X}) > 1:
            raise ValueError(
                "The frames of X differ in size. Load them with load_gestures, which resizes them "
                "to one shape, or resize them first."
            )
        return validate_data(self, X, allow_nd=True, dtype=_DTYPES, **options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def reshape_to_channels(X: np.ndarray) -> np.ndarray:
    """Return any input of a `FrameEstimator` as (n_frames, channels, scanlines, samples)."""
    if X.ndim > 4:
        raise ValueError(f"X must have at most 4 axes; got shape {X.shape}.")
    if X.ndim == 3:
        return X[:, None]
    if X.ndim != 2:
        return X
    frame_count, pixel_count = X.shape
    side = isqrt(pixel_count)
    if side**2 == pixel_count:
        return X.reshape(frame_count, 1, side, side)
    if pixel_count > _MAX_ROW_PIXELS:
        raise ValueError(
            f"X has rows of {pixel_count} pixels, which is not a square image. Do not flatten the "
            "frames: pass them as (n_frames, scanlines, samples)."
        )
    return X.reshape(frame_count, 1, 1, pixel_count)
