"""Apply a scikit-learn transformer to one of the two feature streams."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil, prod
from pickle import PicklingError
from typing import Any, Self

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin, clone
from sklearn.callback import with_callbacks
from sklearn.utils.validation import check_is_fitted

from ..exceptions import RecordingError
from ..validation import check_option
from ._base import UtteranceEstimator
from ._features import Features, convert_to_features
from ._pairs import Pairs

#: The transformer is fitted on at most this many values, so memory is independent of the corpus.
_MAX_SAMPLE_VALUES = 2**23
_MAX_SAMPLE_UTTERANCES = 256


class StreamTransformer(TransformerMixin, UtteranceEstimator):
    """Apply any scikit-learn transformer to one stream, equally in training and in prediction.

    It follows the step that defines its stream. The transformer receives the float32 stream of one
    recording at a time, with a row for each time step, and returns as many rows. They may be
    negative or of another width. Silence and frozen images are detected before it is applied.

    Parameters
    ----------
    transformer : transformer
        Such as ``StandardScaler()``, ``PCA()``, a ``FunctionTransformer`` or a Pipeline of them.
        A clone is fitted, without `y`, on consecutive rows of up to 256 utterances: 32 MB in all.
    stream : {"ultrasound", "audio"}, default="ultrasound"
        The stream to transform.
    flatten : bool, default=True
        Pass frames as (frames, scanlines * samples). An output of the same width is an image
        again, and any other is one scanline. False passes (frames, scanlines, samples).

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone.
    output_shape_ : tuple of int
        The shape of one transformed time step.
    signed_ : bool
        Whether the output has negative values. The built-in networks then apply no logarithm or
        square root to it, and training skips the augmentations that need power or grey levels.
    digest_ : str
        A hash of the transformer and its output, which is part of the cache and checkpoint keys.

    See Also
    --------
    UltrasoundDecimator, MFCCWindower : Define the streams.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from sklearn_ultrasync import make_ultrasync_pipeline
    >>> from sklearn_ultrasync.datasets import make_utterances
    >>> pipeline = make_ultrasync_pipeline("paper")
    >>> pipeline.steps.insert(2, ("pca", StreamTransformer(PCA(8), stream="audio")))
    >>> features = pipeline[:3].fit_transform(make_utterances(2, 1, random_state=0))
    >>> features[0].audio().values.shape[1:]
    (8,)
    """

    def __init__(
        self, transformer: Any, stream: str = "ultrasound", *, flatten: bool = True
    ) -> None:
        self.transformer = transformer
        self.stream = stream
        self.flatten = flatten

    @with_callbacks
    def fit(self, X: Iterable[Features] | Pairs, y: object = None) -> Self:
        """Fit the transformer on a bounded sample of the stream.

        Parameters
        ----------
        X : list of preprocessing.Features, or preprocessing.Pairs
            The output of an earlier step.
        y : ignored
            Present for the scikit-learn API.

        Returns
        -------
        self
        """
        with self._report_fit(X, y):
            self._check_parameters()
            excerpts = list(self._iter_excerpts(self._check_input(X)))
            if not excerpts:
                raise ValueError(f"No utterance in X has a readable {self.stream} stream.")
            sample = np.concatenate(excerpts)
            del excerpts
            with np.errstate(divide="ignore"):
                transformer = clone(self.transformer)
                transformer.fit(_convert_input(sample, self.flatten), None)
            output = _apply_transformer(transformer, sample, self.flatten)
            self.transformer_ = transformer
            self.output_shape_ = output.shape[1:]
            self.signed_ = bool(output.min() < 0)
            self.digest_ = _compute_digest(transformer, output)
        return self

    def transform(self, X: Iterable[Features] | Pairs) -> list[Features] | Pairs:
        """Append the transformer to the stream of each utterance. No file is read.

        Parameters
        ----------
        X : list of preprocessing.Features, or preprocessing.Pairs
            The output of an earlier step.

        Returns
        -------
        list of preprocessing.Features, or preprocessing.Pairs
            Of the same type and length as `X`.
        """
        check_is_fitted(self)
        step = _FittedStep(
            self.transformer_, self.flatten, self.output_shape_, self.signed_, self.digest_
        )
        if self.stream == "audio":
            items = [
                replace(item, audio_transforms=(*item.audio_transforms, step))
                for item in self._check_input(X)
            ]
        else:
            items = [
                replace(item, frame_transforms=(*item.frame_transforms, step))
                for item in self._check_input(X)
            ]
        return X.replace_features(items) if isinstance(X, Pairs) else items

    def _check_parameters(self) -> None:
        check_option(self, "stream", ("ultrasound", "audio"))
        check_option(self, "flatten", (True, False))
        if not (hasattr(self.transformer, "fit") and hasattr(self.transformer, "transform")):
            raise TypeError(
                f"transformer must have the methods fit and transform; got {self.transformer!r}. "
                "Wrap a function in sklearn.preprocessing.FunctionTransformer."
            )

    def _check_input(self, X: Iterable[Features] | Pairs) -> list[Features]:
        items = convert_to_features(X.features if isinstance(X, Pairs) else X)
        if self.stream == "audio" and items[0].audio_extractor is None:
            raise TypeError("Put an MFCCWindower before StreamTransformer(stream='audio').")
        if items[0].frame_extractor is None:
            raise TypeError("Put an UltrasoundDecimator before the StreamTransformer.")
        return items

    def _iter_excerpts(self, items: list[Features]) -> Iterator[np.ndarray]:
        """Yield consecutive rows of evenly spaced utterances, which a filter over time needs."""
        items = items[:: ceil(len(items) / _MAX_SAMPLE_UTTERANCES)]
        rng = np.random.default_rng(0)
        for features in items:
            with suppress(RecordingError):  # PairSampler warns of an unreadable recording
                values = self._load_usable_rows(features)
                row_size = prod(values.shape[1:])
                row_count = min(len(values), max(1, _MAX_SAMPLE_VALUES // len(items) // row_size))
                if row_count:
                    start = rng.integers(len(values) - row_count + 1)
                    yield values[start : start + row_count].copy()

    def _load_usable_rows(self, features: Features) -> np.ndarray:
        if self.stream == "ultrasound":
            return features.ultrasound(training=True).values
        is_audible = features.detect_audible_steps(features.extract_audio(training=True))
        return features.audio(training=True).values[is_audible]


@dataclass(frozen=True, eq=False)
class _FittedStep:
    """Implements ``StreamTransform`` with the fitted state of a StreamTransformer."""

    transformer: Any
    flatten: bool
    output_shape: tuple[int, ...]
    is_signed: bool
    digest: str

    def apply(self, values: np.ndarray) -> np.ndarray:
        return _apply_transformer(self.transformer, values, self.flatten)


def _convert_input(values: np.ndarray, flatten: bool) -> np.ndarray:
    """Return a float32 copy: differences of uint8 overflow, and cached arrays are read-only."""
    rows = values.astype(np.float32)
    return rows.reshape(len(rows), -1) if flatten else rows


def _apply_transformer(transformer: Any, values: np.ndarray, flatten: bool) -> np.ndarray:
    """Transform (steps, ...) `values`, and return float32 with the same number of axes."""
    with np.errstate(divide="ignore"):
        result = transformer.transform(_convert_input(values, flatten))
    output = np.ascontiguousarray(
        result.toarray() if sparse.issparse(result) else result, dtype=np.float32
    )
    if len(output) != len(values):
        raise ValueError(
            f"{transformer!r} returned {len(output)} rows for {len(values)} time steps, which "
            "would change the stream's timing. Keep the number of rows, as "
            "np.diff(x, axis=0, prepend=x[:1]) does."
        )
    is_finite = np.isfinite(output)
    if not is_finite.all():
        if not (is_finite.any() and np.isneginf(output[~is_finite]).all()):
            raise RecordingError(f"{transformer!r} returned values that are not finite numbers.")
        output = np.maximum(output, output[is_finite].min())  # the logarithm of digital zero
    if output.ndim == values.ndim:
        return output
    if output.size == values.size:
        return output.reshape(values.shape)
    return output.reshape((len(values), 1, -1) if values.ndim == 3 else (len(values), -1))


def _compute_digest(transformer: Any, output: np.ndarray) -> str:
    """Hash a fitted transformer. Its `output` stands for code, which a pickle only names."""
    try:
        return joblib.hash((transformer, output), "sha1")
    except PicklingError:  # a lambda or a local function
        return joblib.hash((repr(transformer), output), "sha1")
