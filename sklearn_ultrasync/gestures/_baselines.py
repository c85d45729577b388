"""The baselines of Xu et al. (2017): three feature extractors, augmentation, and the comparison.

They use only channel 0, the frame itself.
"""

from collections.abc import Hashable, Iterable, Mapping
from math import ceil
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from scipy import fft
from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    MetaEstimatorMixin,
    TransformerMixin,
    clone,
)
from sklearn.decomposition import PCA
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from torch.nn import functional

from ..exceptions import import_optional
from ..nn import jitter_frames, use_seed
from ..validation import check_number
from ._base import Classifier, FrameEstimator, RandomStateLike, reshape_to_channels
from ._classifier import GestureClassifier

_TRANSFORM_BLOCK_PIXELS = 2**20
_AUGMENT_BLOCK_FRAMES = 256
_GABOR_BLOCK_FRAMES = 8  # small enough for the spectra to stay in the CPU cache
#: The Gaussian's standard deviation in wavelengths, for a bandwidth of one octave.
_GABOR_SIGMA_WAVELENGTHS = 3 / np.pi * np.sqrt(np.log(2) / 2)
_XGBOOST_MAX_DEPTH = 6


class _FrameFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, FrameEstimator):
    """A transformer from channel 0 of each sample to a feature vector."""

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit the feature extractor.

        Parameters
        ----------
        X : array-like of shape (n_frames, channels, scanlines, samples)
            Frames, as from :func:`~sklearn_ultrasync.datasets.load_gestures`. The channel axis is
            optional.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        images = self._validate_fit_frames(X)[:, 0]
        self._n_features_out = self._fit_images(images)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Extract the features of each frame.

        Parameters
        ----------
        X : array-like of shape (n_frames, channels, scanlines, samples)
            Frames of the shape that ``fit`` was given.

        Returns
        -------
        ndarray of shape (n_frames, n_features)
            The features.
        """
        images = self._validate_frames(X)[:, 0]
        block_count = min(ceil(images.size / _TRANSFORM_BLOCK_PIXELS), len(images))
        blocks = np.array_split(images, block_count)
        return np.concatenate([self._transform_images(block.astype(float)) for block in blocks])

    def _fit_images(self, images: np.ndarray) -> int:
        """Fit to (n_frames, scanlines, samples), and return the number of features."""
        raise NotImplementedError

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        """Return (n_frames, n_features) for (n_frames, scanlines, samples)."""
        raise NotImplementedError


class EigenTongues(_FrameFeatures):
    """Project frames on their principal components.

    Parameters
    ----------
    n_components : int, default=1600
        Fewer are kept if there are not as many frames or pixels.

    Attributes
    ----------
    pca_ : sklearn.decomposition.PCA
        Its ``components_`` are the flattened eigentongues.
    """

    def __init__(self, *, n_components: int = 1600) -> None:
        self.n_components = n_components

    def _fit_images(self, images: np.ndarray) -> int:
        check_number(self, "n_components", integer=True)
        pixels = images.reshape(len(images), -1).astype(np.result_type(images, np.float32))
        frame_count, pixel_count = pixels.shape
        # Centring reduces the rank to at most frame_count - 1.
        component_count = max(1, min(self.n_components, frame_count - 1, pixel_count))
        solver = "covariance_eigh" if frame_count > pixel_count else "full"
        self.pca_ = PCA(component_count, svd_solver=solver).fit(pixels)
        return component_count

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        centred = images.reshape(len(images), -1) - self.pca_.mean_
        return centred @ self.pca_.components_.T


class DCTFeatures(_FrameFeatures):
    """Keep the lowest coefficients of each frame's two-dimensional cosine transform.

    Parameters
    ----------
    n_components : int, default=1600
        They fill a growing square of frequencies, so 1,600 are the lowest 40 x 40.

    Attributes
    ----------
    indices_ : ndarray of shape (n_features,)
        The indices of the kept coefficients in the flattened transform.

    Examples
    --------
    >>> DCTFeatures().fit_transform(np.ones((2, 64, 64))).shape
    (2, 1600)
    """

    def __init__(self, *, n_components: int = 1600) -> None:
        self.n_components = n_components

    def _fit_images(self, images: np.ndarray) -> int:
        check_number(self, "n_components", integer=True)
        max_frequencies = np.indices(images.shape[1:]).max(axis=0).ravel()
        self.indices_ = np.argsort(max_frequencies, kind="stable")[: self.n_components]
        return len(self.indices_)

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        height, width = images.shape[1:]
        rows, columns = np.unravel_index(self.indices_, (height, width))
        # Truncated bases compute only the coefficients that are kept.
        row_basis = fft.dct(np.eye(height), norm="ortho")[:, : rows.max() + 1]
        column_basis = fft.dct(np.eye(width), norm="ortho")[:, : columns.max() + 1]
        coefficients = row_basis.T @ (images @ column_basis)
        return coefficients[:, rows, columns]


class GaborFeatures(_FrameFeatures):
    """Filter each frame with a Gabor bank and average each energy image over a grid.

    The filters have a bandwidth of one octave and reflect at the borders, as scikit-image's do,
    but run through the FFT. The defaults give 4 x 4 x 10 x 10 = 1,600 features.

    Parameters
    ----------
    frequencies : tuple of float, default=(0.4, 0.25, 0.16, 0.1)
        In cycles per pixel.
    n_orientations : int, default=4
        Evenly spaced over 180 degrees.
    grid : int, default=10
        The number of cells along each side, at most one for each pixel.
    """

    def __init__(
        self,
        *,
        frequencies: tuple[float, ...] = (0.4, 0.25, 0.16, 0.1),
        n_orientations: int = 4,
        grid: int = 10,
    ) -> None:
        self.frequencies = frequencies
        self.n_orientations = n_orientations
        self.grid = grid

    def _fit_images(self, images: np.ndarray) -> int:
        check_number(self, "n_orientations", "grid", integer=True)
        is_sequence = np.ndim(self.frequencies) == 1
        if not is_sequence or not all(0.01 <= frequency <= 0.5 for frequency in self.frequencies):
            raise ValueError(f"frequencies must be from 0.01 to 0.5; got {self.frequencies!r}.")
        return self._transform_images(images[:1]).shape[1]

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        images = images.astype(np.float32)
        energies = [self._compute_energies(images, frequency) for frequency in self.frequencies]
        return torch.cat(energies, dim=1).double().numpy()

    def _compute_energies(self, images: np.ndarray, frequency: float) -> torch.Tensor:
        """Return the pooled response magnitudes (n_frames, orientations x cells) at `frequency`."""
        height, width = images.shape[1:]
        sigma = _GABOR_SIGMA_WAVELENGTHS / frequency
        margin = ceil(3 * sigma)
        fft_height = fft.next_fast_len(height + 2 * margin, real=True)
        fft_width = fft.next_fast_len(width + 2 * margin, real=True)
        row_padding = (margin, fft_height - height - margin)
        column_padding = (margin, fft_width - width - margin)
        padded = np.pad(images, ((0, 0), row_padding, column_padding), "symmetric")
        filters = self._make_filters(frequency, sigma, fft_height, fft_width)

        grid_shape = (min(self.grid, height), min(self.grid, width))
        energies = []
        for block in torch.from_numpy(padded).split(_GABOR_BLOCK_FRAMES):
            response = torch.fft.ifft2(torch.fft.fft2(block)[:, None] * filters)
            response = response[..., margin : margin + height, margin : margin + width]
            magnitude = (response.real.square() + response.imag.square()).sqrt_()
            energies.append(functional.adaptive_avg_pool2d(magnitude, grid_shape).flatten(1))
        return torch.cat(energies)

    def _make_filters(
        self, frequency: float, sigma: float, height: int, width: int
    ) -> torch.Tensor:
        """Return the frequency responses (orientations, height, width)."""
        angles = np.pi * np.arange(self.n_orientations)[:, None] / self.n_orientations
        row_gains = _compute_gaussian_response(height, frequency * np.sin(angles), sigma)
        column_gains = _compute_gaussian_response(width, frequency * np.cos(angles), sigma)
        return torch.tensor(row_gains[:, :, None] * column_gains[:, None], dtype=torch.complex64)


def _compute_gaussian_response(length: int, centres: np.ndarray, sigma: float) -> np.ndarray:
    """Return a Gaussian around each centre frequency, wrapped at the Nyquist frequency."""
    distances = (fft.fftfreq(length) - centres + 0.5) % 1 - 0.5
    return np.exp(-2 * (np.pi * sigma * distances) ** 2)


def augment_frames(frames: ArrayLike, *, random_state: RandomStateLike = None) -> np.ndarray:
    """Return one random copy of each frame, augmented as in Table 1 of Xu et al. (2017).

    Each is rotated by up to 5 degrees, scaled by up to 1.1 either way, translated by up to 1% of
    its side (the paper's 5 pixels of 500), and given 1-5% of multiplicative speckle.

    Parameters
    ----------
    frames : array-like of shape (n_frames, channels, scanlines, samples)
        The channel axis is optional.
    random_state : int or RandomState, optional
        Equal seeds give equal copies.

    Returns
    -------
    ndarray
        The float32 copies, in the shape of `frames`.
    """
    images = np.asarray(frames)
    block_count = ceil(len(images) / _AUGMENT_BLOCK_FRAMES)
    blocks = np.array_split(reshape_to_channels(images), block_count)
    with use_seed(check_random_state(random_state).randint(2**31)):
        copies = [jitter_frames(torch.from_numpy(block.astype(np.float32))) for block in blocks]
    return torch.cat(copies).numpy().reshape(images.shape)


class AugmentedClassifier(MetaEstimatorMixin, ClassifierMixin, FrameEstimator):
    """Fit a classifier to single frames and to their copies from :func:`augment_frames`.

    The copies are made inside ``fit``, so none can reach a test fold. Classes are encoded as
    integers from 0, which XGBoost requires.

    Parameters
    ----------
    estimator : classifier
        For example a pipeline of :class:`GaborFeatures` and ``XGBClassifier``.
    n_copies : int, default=4
        Copies of each frame; 0 turns augmentation off.
    random_state : int or RandomState, optional
        Equal seeds give equal copies.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone.
    classes_ : ndarray of shape (n_classes,)
        The classes.
    """

    def __init__(
        self, estimator: Classifier, *, n_copies: int = 4, random_state: RandomStateLike = None
    ) -> None:
        self.estimator = estimator
        self.n_copies = n_copies
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Augment the frames and fit a clone of `estimator`.

        Parameters
        ----------
        X : array-like of shape (n_frames, channels, scanlines, samples)
            Frames, as from :func:`~sklearn_ultrasync.datasets.load_gestures`. The channel axis is
            optional.
        y : array-like of shape (n_frames,)
            The classes.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_number(self, "n_copies", low=0, integer=True)
        frames, class_indices = self._validate_fit_data(X, y)
        images = frames[:, 0]
        rng = check_random_state(self.random_state)
        copies = [augment_frames(images, random_state=rng) for _ in range(self.n_copies)]
        labels = np.tile(class_indices, 1 + self.n_copies)
        self.estimator_ = clone(self.estimator).fit(np.concatenate([images, *copies]), labels)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the class of each frame.

        Parameters
        ----------
        X : array-like of shape (n_frames, channels, scanlines, samples)
            Frames of the shape that ``fit`` was given.

        Returns
        -------
        ndarray of shape (n_frames,)
            Values of ``classes_``.
        """
        images = self._validate_frames(X)[:, 0]
        return self.classes_[self.estimator_.predict(images)]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Estimate the class probabilities of each frame.

        Parameters
        ----------
        X : array-like of shape (n_frames, channels, scanlines, samples)
            Frames of the shape that ``fit`` was given.

        Returns
        -------
        ndarray of shape (n_frames, n_classes)
            The columns are in the order of ``classes_``.
        """
        images = self._validate_frames(X)[:, 0]
        return self.estimator_.predict_proba(images)


_EXTRACTORS = {"EigenTongues": EigenTongues, "DCT": DCTFeatures, "Gabor": GaborFeatures}


def make_baseline(
    features: str, *, n_copies: int = 4, random_state: RandomStateLike = None
) -> AugmentedClassifier:
    """Return one of the paper's baselines: a feature extractor, then XGBoost at depth 6.

    It needs the ``xgboost`` extra.

    Parameters
    ----------
    features : {"EigenTongues", "DCT", "Gabor"}
        The feature extractor.
    n_copies, random_state
        See :class:`AugmentedClassifier`.

    Returns
    -------
    AugmentedClassifier
        Not fitted.
    """
    if features not in _EXTRACTORS:
        raise ValueError(f"features must be one of {list(_EXTRACTORS)}; got {features!r}.")
    classifier = import_optional("xgboost").XGBClassifier(max_depth=_XGBOOST_MAX_DEPTH)
    pipeline = make_pipeline(_EXTRACTORS[features](), classifier)
    return AugmentedClassifier(pipeline, n_copies=n_copies, random_state=random_state)


def paper_methods(
    *, n_copies: int = 4, random_state: RandomStateLike = None
) -> dict[tuple[str, str], Classifier]:
    """Return the paper's four methods and the default classifier, without and with augmentation.

    Parameters
    ----------
    n_copies : int, default=4
        The augmented copies of each frame, for the three baselines.
    random_state : int or RandomState, optional
        Passed to each method.

    Returns
    -------
    dict
        From (method name, ``"without"`` or ``"with"``) to an unfitted classifier.
    """
    methods: dict[tuple[str, str], Classifier] = {}
    for column, augment in (("without", False), ("with", True)):
        for name in _EXTRACTORS:
            methods[f"{name} + XGBoost", column] = make_baseline(
                name, n_copies=n_copies if augment else 0, random_state=random_state
            )
        for name, architecture in (("Paper's CNN", "paper"), ("Default", "compact")):
            methods[name, column] = GestureClassifier(
                architecture=architecture, augment=augment, random_state=random_state
            )
    return methods


def compare_methods(
    methods: Mapping[Any, Classifier],
    frames: np.ndarray,
    y: np.ndarray,
    splits: Iterable[tuple[np.ndarray, np.ndarray]],
) -> pd.Series:
    """Compute each method's balanced accuracy, as in Tables 2 and 3 of Xu et al. (2017).

    The frames are split first and augmented second. The paper did the reverse, which leaks copies
    of training frames into the test set.

    Parameters
    ----------
    methods : dict
        From name to classifier, such as :func:`paper_methods`. Each is cloned for each split.
    frames : ndarray of shape (n_frames, channels, scanlines, samples)
        The channel axis is optional.
    y : ndarray of shape (n_frames,)
        The classes.
    splits : iterable of (ndarray, ndarray)
        The training and test indices of each fold.

    Returns
    -------
    pandas.Series
        The balanced accuracy over the pooled test frames of all folds, indexed by name.
    """
    folds = list(splits)
    y_true = np.concatenate([y[test] for _, test in folds])
    scores: dict[Hashable, float] = {}
    for name, method in methods.items():
        predictions = []
        for train, test in folds:
            fitted = clone(method).fit(frames[train], y[train])
            predictions.append(fitted.predict(frames[test]))
        y_pred = np.concatenate(predictions)
        scores[name] = recall_score(y_true, y_pred, labels=np.unique(y_true), average="macro")
    return pd.Series(scores)
