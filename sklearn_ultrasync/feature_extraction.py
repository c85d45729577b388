"""Pooled ultrasound embeddings as the features of any scikit-learn estimator."""

import copy
import os
from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.callback import with_callbacks
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .models import resolve_predictor
from .predictor import group_crops
from .preprocessing import UtteranceEstimator
from .utterance import Utterance
from .validation import check_number, check_option, check_utterances


class EmbeddingTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, UtteranceEstimator):
    """Turn each utterance, or cropped interval, into one row of mean ultrasound embeddings.

    An interval from :func:`~sklearn_ultrasync.datasets.crop_utterance` is embedded within its whole
    recording, so a phone keeps its context. Each recording is embedded once for all its intervals.

    Parameters
    ----------
    model : OffsetPredictor, fitted search, model name or path, optional
        The trained model, by default the bundled one. It is never refitted, and survives ``clone``.
    n_segments : int, default=1
        Divide each interval into this many equal parts, and concatenate their means.
    orientation : {"standard", "recorded"}, default="standard"
        See :meth:`OffsetPredictor.embed_ultrasound`.

    Attributes
    ----------
    model_ : OffsetPredictor
        The loaded model.
    embedding_size_ : int
        The features of one segment.

    See Also
    --------
    OffsetPredictor.embed_ultrasound : A vector for each frame.

    Examples
    --------
    >>> from sklearn_ultrasync.datasets import make_utterances
    >>> EmbeddingTransformer().fit_transform(make_utterances(2, 1, random_state=0)).shape
    (2, 64)
    """

    def __init__(
        self,
        model: BaseEstimator | str | os.PathLike[str] | None = None,
        *,
        n_segments: int = 1,
        orientation: str = "standard",
    ) -> None:
        self.model = model
        self.n_segments = n_segments
        self.orientation = orientation

    def __sklearn_clone__(self) -> Self:
        cloned = super().__sklearn_clone__()
        cloned.model = copy.deepcopy(self.model)  # clone would drop its weights
        return cloned

    @with_callbacks
    def fit(self, X: Sequence[Utterance], y: object = None) -> Self:
        """Load the model. Nothing is learned.

        Parameters
        ----------
        X : list of Utterance
            The recordings or intervals. The first is embedded, to find the number of features.
        y : ignored
            Present for the scikit-learn API.

        Returns
        -------
        self
        """
        with self._report_fit(X, y):
            check_number(self, "n_segments", integer=True)
            check_option(self, "orientation", ("standard", "recorded"))
            model = resolve_predictor(self.model)
            if not get_tags(model.embedder_).requires_fit:
                raise ValueError(
                    "model must be trained: the training-free method embeds each recording in a "
                    "space of its own."
                )
            (group,) = group_crops(check_utterances(X)[:1])
            ((_, vectors),) = model.embed_ultrasound([group.recording], orientation="recorded")
            self.model_ = model
            self.embedding_size_ = vectors.shape[1]
        return self

    def transform(self, X: Sequence[Utterance]) -> np.ndarray:
        """Embed and pool the frames.

        Parameters
        ----------
        X : list of Utterance
            The recordings or intervals.

        Returns
        -------
        ndarray of shape (n_utterances, n_segments * embedding_size)
        """
        check_is_fitted(self)
        utterances = check_utterances(X)
        groups = group_crops(utterances)
        recordings = self.model_.orient([group.recording for group in groups], self.orientation)
        rows = np.empty((len(utterances), self._n_features_out), np.float32)
        for group, recording in zip(groups, recordings, strict=True):
            ((times_s, vectors),) = self.model_.embed_ultrasound(
                [recording], orientation="recorded"
            )
            for index, span_s in group.spans_s.items():
                rows[index] = _pool_segments(times_s, vectors, span_s, self.n_segments)
        return rows

    @property
    def _n_features_out(self) -> int:
        return self.n_segments * self.embedding_size_


def _pool_segments(
    times_s: np.ndarray, vectors: np.ndarray, span_s: tuple[float, float], segment_count: int
) -> np.ndarray:
    """Concatenate the mean vector of each segment. An empty segment takes the nearest vector."""
    edges_s = np.linspace(*span_s, segment_count + 1)
    edge_indices = np.searchsorted(times_s, edges_s)
    means = []
    for index in range(segment_count):
        segment = vectors[edge_indices[index] : edge_indices[index + 1]]
        if len(segment):
            means.append(segment.mean(axis=0))
        else:
            midpoint_s = edges_s[index : index + 2].mean()
            means.append(vectors[np.abs(times_s - midpoint_s).argmin()])
    return np.concatenate(means)
