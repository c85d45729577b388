"""The base classes of embedders: the transformer interface, and skorch-style parameter routing."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import ceil
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..alignment import Embeddings, score_lags
from ..preprocessing import Features, Pairs, Stream, UtteranceEstimator, check_features
from ._sequences import NoSignalError, embed_recording

_MAX_CALIBRATION_UTTERANCES = 200
#: Training scores offsets after every epoch, so it takes few utterances.
_MAX_SCORED_UTTERANCES = 50
_MIN_SEARCH_REACH_MS = 2000.0
#: The components whose parameters are named as in skorch, such as ``module__width``.
COMPONENTS = ("module", "criterion", "optimizer", "callbacks", "iterator_train", "iterator_valid")


class BaseEmbedder(TransformerMixin, UtteranceEstimator):
    """The last step of a pipeline. It has no ``predict``, because a distance is not an offset."""

    #: How :func:`~sklearn_ultrasync.alignment.score_lags` should compare its sequences.
    lag_rule = "covariance"

    @property
    def tries_mirror(self) -> bool:
        """Whether a recording is also tried mirrored."""
        return False

    def embed_frames(self, frames: Stream) -> Stream:
        """Embed the ultrasound stream.

        Parameters
        ----------
        frames : Stream
            Values of shape (frames, scanlines, samples).

        Returns
        -------
        Stream
            Values of shape (windows, d).
        """
        raise NotImplementedError

    def embed_sound(self, audio: Stream) -> Stream:
        """Embed the audio stream.

        Parameters
        ----------
        audio : Stream
            Values of shape (steps, coefficients).

        Returns
        -------
        Stream
            Values of shape (windows, d).
        """
        raise NotImplementedError

    def embed(self, features: Features) -> Embeddings:
        """Embed both streams of one utterance. No offset is used.

        Parameters
        ----------
        features : preprocessing.Features
            The utterance.

        Returns
        -------
        alignment.Embeddings
        """
        return embed_recording(self, features)

    def transform(self, X: Pairs | Iterable[Features]) -> list[Embeddings]:
        """Embed both streams of each utterance.

        Parameters
        ----------
        X : preprocessing.Pairs or list of preprocessing.Features
            The output of :class:`PairSampler` or of :class:`MFCCWindower`.

        Returns
        -------
        list of alignment.Embeddings
            One for each utterance.
        """
        check_is_fitted(self)
        items = check_features(X.features if isinstance(X, Pairs) else X)
        return [self.embed(features) for features in items]

    def fit_transform(self, X: Pairs, y: object = None, **params: Any) -> list[Embeddings]:
        """Fit, and embed the training utterances.

        Parameters
        ----------
        X : preprocessing.Pairs
            The output of :class:`PairSampler`.
        y : ignored
            The sampler has applied it.
        **params
            Passed to ``fit``.

        Returns
        -------
        list of alignment.Embeddings
            One for each utterance.
        """
        _reject_following_predictor(self)
        return super().fit_transform(X, y, **params)

    def estimate_pair_offsets(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Find the best constant offset of up to 50 of the utterances that `pairs` come from.

        This lets :func:`~sklearn_ultrasync.metrics.detectability_scorer` monitor a fit.

        Parameters
        ----------
        pairs : preprocessing.Pairs
            Such as the validation set.

        Returns
        -------
        true_ms, predicted_ms : ndarray of shape (n_utterances,)
            An utterance without a signal is predicted as NaN.
        """
        indices = _subsample(np.unique(pairs.utterance_index), _MAX_SCORED_UTTERANCES)
        true_ms = pairs.offsets_ms[indices]
        reach_ms = np.abs(true_ms).max(initial=_MIN_SEARCH_REACH_MS)
        predicted_ms = np.full(len(indices), np.nan)
        for position, index in enumerate(indices):
            with suppress(NoSignalError):
                embeddings = self.embed(pairs.features[index])
                curve = score_lags(embeddings, -reach_ms, reach_ms, self.lag_rule)
                predicted_ms[position] = curve.offsets_ms[curve.scores.max(axis=0).argmax()]
        return true_ms, predicted_ms

    def embed_unseen(self, pairs: Pairs) -> Iterator[tuple[Embeddings, float]]:
        """Embed training utterances with a model that did not train on their speakers.

        Confidence is calibrated on the result.

        Parameters
        ----------
        pairs : preprocessing.Pairs
            The training data.

        Yields
        ------
        embeddings : alignment.Embeddings
            One utterance.
        offset_ms : float
            Its true offset.
        """
        yield from self._embed_calibration_set(pairs, np.unique(pairs.utterance_index))

    def _embed_calibration_set(
        self, pairs: Pairs, utterance_indices: np.ndarray
    ) -> Iterator[tuple[Embeddings, float]]:
        for index in _subsample(utterance_indices, _MAX_CALIBRATION_UTTERANCES):
            with suppress(NoSignalError):
                yield self.embed(pairs.features[index]), float(pairs.offsets_ms[index])


def _subsample(indices: np.ndarray, max_count: int) -> np.ndarray:
    return indices[:: max(1, ceil(len(indices) / max_count))]


def _reject_following_predictor(embedder: BaseEmbedder) -> None:
    """Raise TypeError if a Pipeline that is fitting `embedder` ends in an OffsetPredictor.

    That step would fail only after the training. A Pipeline tells a step nothing about the later
    ones, so it is looked up on the call stack.
    """
    frame = inspect.currentframe()
    while frame is not None:
        caller = frame.f_locals.get("self")
        if hasattr(type(caller), "iter_estimates"):
            return  # the embedder is inside a predictor, as it should be
        if isinstance(caller, Pipeline) and hasattr(caller.steps[-1][1], "iter_estimates"):
            raise TypeError(
                f"{type(caller.steps[-1][1]).__name__} cannot follow {type(embedder).__name__} as "
                "a step. Wrap the pipeline instead: OffsetPredictor(pipeline)."
            )
        frame = frame.f_back


def is_routed_parameter(name: str) -> bool:
    """Return whether `name` has the form ``component__parameter``."""
    component, _, parameter = name.partition("__")
    return component in COMPONENTS and bool(parameter)


class RoutingEstimator(BaseEstimator):
    """An estimator that stores its components' parameters as its own, so ``clone`` keeps them."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, including those that have been set for the components.

        Parameters
        ----------
        deep : bool, default=True
            Include the parameters of nested estimators.

        Returns
        -------
        dict
        """
        return super().get_params(deep) | self._get_routed_parameters()

    def set_params(self, **params: Any) -> Self:
        """Set parameters.

        Parameters
        ----------
        **params
            The estimator's own, such as ``lr``, or a component's, such as ``module__width``.

        Returns
        -------
        self
        """
        routed = {name: value for name, value in params.items() if is_routed_parameter(name)}
        own = {name: value for name, value in params.items() if name not in routed}
        super().set_params(**own)
        self.__dict__.update(routed)
        return self

    def _get_routed_parameters(self, component: str = "") -> dict[str, Any]:
        """Return the parameters that are set for one component, or by default for all."""
        return {
            name: getattr(self, name)
            for name in sorted(vars(self))
            if is_routed_parameter(name) and name.startswith(component)
        }

    def _check_routed_parameters(self, component: str) -> None:
        """Raise ValueError for a parameter that the component's constructor does not accept."""
        component_class = getattr(self, component)
        for routed_name in self._get_routed_parameters(component):
            if not isinstance(component_class, type):
                raise ValueError(f"{routed_name} needs {component} to be a class, not an instance.")
            signature = _get_constructor_signature(component_class)
            parameter = routed_name.removeprefix(f"{component}__")
            try:
                signature.bind_partial(**{parameter: None})
            except TypeError:
                raise ValueError(
                    f"{routed_name} is set, but {component_class.__name__} has no such parameter. "
                    f"It takes {list(signature.parameters)}."
                ) from None


def _get_constructor_signature(component_class: type[Any]) -> inspect.Signature:
    # torch.nn.Module.__init__ declares *args and **kwargs, but rejects any argument.
    if component_class.__init__.__qualname__ == "Module.__init__":
        return inspect.Signature()
    return inspect.signature(component_class)
