"""Domain adaptation by self-training on recordings whose offsets are unknown."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.callback import CallbackContext, with_callbacks
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .alignment import Estimate
from .audit import with_own_cut
from .exceptions import RecordingWarning, UsageError
from .io import check_output_file
from .metrics import TOLERANCE_MS
from .models import has_weights, load_model, make_ultrasync_pipeline, resolve_predictor, save_model
from .nn import interpolate_weights
from .predictor import OffsetPredictor
from .utterance import Utterance
from .validation import check_number, check_utterances

#: Self-training stops when a round increases the number of labels by no more than this fraction.
_MIN_LABEL_GROWTH = 0.1
_CROSS_FIT_FOLDS = 2
#: The parameters that :func:`adapt_to` copies from the starting model to the adapted one.
_INHERITED_PARAMETERS = (
    "search_range_ms",
    "tolerance_ms",
    "min_confidence",
    "pool_sessions",
    "detect_drift",
    "n_jobs",
)


class NoPseudoLabelsError(ValueError):
    """No estimate of the starting model reaches `label_confidence`."""


class SelfTrainingPredictor(OffsetPredictor):
    """Adapt to a lab's speakers and scanner without any true offset.

    Each round estimates the unlabelled recordings, takes the confident estimates as pseudo-labels,
    and trains on all pseudo-labels so far. Stored offsets are ignored.

    Pseudo-labels cannot inflate the confidence. A recording is labelled only by a model that has
    not trained on it. After the last round, two cross-fit models are trained, each on half of the
    labels, and the lower of their confidences caps that of every estimate, even for a renamed or
    shifted copy of a training recording. The calibration is not fitted to the pseudo-labels
    either: it comes from true offsets, and is that of `start` if that is fine-tuned, or else the
    default one.

    Parameters
    ----------
    start : str, path-like or FrozenEstimator, default="default"
        The model that gives the first labels, as for :func:`load_model`. ``"correlation"`` needs
        no weights at all.
    pipeline : Pipeline, optional
        The pipeline that each round trains. By default `start` is fine-tuned; if it has no
        weights, the fast recipe is trained from scratch.
    n_rounds : int, default=3
        The maximum number of rounds. Training stops earlier when a round adds at most 10% more
        labels.
    label_confidence : float, default=0.8
        The minimum confidence of a pseudo-label.
    retain : float, default=0.5
        The weights of a fine-tuned network are interpolated with the starting weights, which get
        this fraction. At 0 the network overfits a small data set, and does worse than `start` on
        other recordings.
    search_range_ms, tolerance_ms, min_confidence, pool_sessions, detect_drift, n_jobs, random_state
        As in :class:`OffsetPredictor`.

    Attributes
    ----------
    labels_ms_ : ndarray of shape (n_utterances,)
        The pseudo-labels of the last round; NaN for unlabelled recordings.
    n_labels_ : list of int
        The number of labels that each round trained on.

    See Also
    --------
    OffsetPredictor : Learns from true offsets.
    """

    # Parameters of OffsetPredictor that are fixed in this subclass.
    candidates = None
    scoring = "auto"
    calibrate = False

    _DEFAULT_PIPELINE_PARAMETERS = ("random_state", "start")

    def __init__(
        self,
        start: str | os.PathLike[str] | BaseEstimator = "default",
        *,
        pipeline: Pipeline | None = None,
        n_rounds: int = 3,
        label_confidence: float = 0.8,
        retain: float = 0.5,
        search_range_ms: tuple[float, float] = (-2000.0, 2000.0),
        tolerance_ms: float | tuple[float, float] = TOLERANCE_MS,
        min_confidence: float = 0.95,
        pool_sessions: bool = False,
        detect_drift: bool = True,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.start = start
        self.pipeline = pipeline
        self.n_rounds = n_rounds
        self.label_confidence = label_confidence
        self.retain = retain
        self.search_range_ms = search_range_ms
        self.tolerance_ms = tolerance_ms
        self.min_confidence = min_confidence
        self.pool_sessions = pool_sessions
        self.detect_drift = detect_drift
        self.n_jobs = n_jobs
        self.random_state = random_state

    def make_default_pipeline(self) -> Pipeline:
        """Return the pipeline that is used if ``pipeline=None``.

        Returns
        -------
        Pipeline
            An unfitted pipeline that fine-tunes `start`, or the fast recipe if it has no weights.
        """
        start = self.start if has_weights(self.start) else None
        return make_ultrasync_pipeline(start=start, random_state=self.random_state)

    @with_callbacks
    def fit(self, X: Sequence[Utterance], y: ArrayLike | None = None, **params: Any) -> Self:
        """Adapt to the recordings in `X`.

        Parameters
        ----------
        X : list of Utterance
            The recordings. Their stored offsets are ignored.
        y : array-like of shape (n_utterances,), optional
            Ignored. It is accepted so that a parameter search can score with it.
        **params
            Passed to the pipeline's ``fit``.

        Returns
        -------
        self
            The fitted predictor.
        """
        self._check_parameters()
        check_number(self, "n_rounds", integer=True)
        check_number(self, "label_confidence", low=0.5, high=1)
        check_number(self, "retain", low=0, high=1)
        with self._report_fit(X, y, subtask_count=self.n_rounds + _CROSS_FIT_FOLDS) as context:
            self._self_train(check_utterances(X), context, params)
        return self

    def _self_train(
        self, utterances: list[Utterance], context: CallbackContext, params: dict[str, Any]
    ) -> None:
        def fit_model(model: OffsetPredictor, labels_ms: np.ndarray, task_name: str) -> None:
            with (
                self._report_subtask(context, task_name) as subcontext,
                subcontext.propagate_callback_context(model),
            ):
                model.fit(utterances, labels_ms, **params)
            self._interpolate_with_start(model, start)

        start = resolve_predictor(self.start)
        teacher = self._make_teacher(start)

        labels_ms = np.full(len(utterances), np.nan)
        label_count = 0
        label_counts = []
        for _ in range(self.n_rounds):
            estimates = _find_confident_estimates(teacher, utterances, labels_ms)
            if len(estimates) <= _MIN_LABEL_GROWTH * label_count:
                break
            for index, estimate in estimates.items():
                utterances[index], labels_ms[index] = _make_example(utterances[index], estimate)
            label_count += len(estimates)
            label_counts.append(label_count)
            fit_model(teacher, labels_ms, "round")
            teacher.witnesses_ = start.witnesses_
        if not label_counts:
            raise NoPseudoLabelsError(
                "The starting model is sure of none of these recordings, so there is nothing to "
                "learn from. Add longer ones, widen the search range, or start from 'correlation'."
            )

        cross_fit_models = []
        for fold_labels_ms in _split_labels(labels_ms):
            fold_model = clone(teacher)
            fit_model(fold_model, fold_labels_ms, "cross-fit")
            cross_fit_models.append(fold_model)
        self.labels_ms_ = labels_ms
        self.n_labels_ = label_counts
        self._copy_fitted_attributes(teacher)
        # With a single label, `start` is the only model that has not trained on it. Both folds
        # inherit what `start` has memorised, so the cross-fit models of `start` still apply.
        self.witnesses_ = (cross_fit_models or [start]) + start.witnesses_

    def _make_teacher(self, start: OffsetPredictor) -> OffsetPredictor:
        """Return the model that assigns pseudo-labels, with the fitted state of `start`."""
        teacher = OffsetPredictor(
            self._get_pipeline(),
            search_range_ms=self.search_range_ms,
            min_confidence=self.label_confidence,
            pool_sessions=self.pool_sessions,
            calibrate=False,
            n_jobs=self.n_jobs,
        )
        return teacher._copy_fitted_attributes(start)

    def _interpolate_with_start(self, model: OffsetPredictor, start: OffsetPredictor) -> None:
        """Apply `retain` to a fine-tuned `model` in place, and copy the calibration of `start`."""
        embedder = model.embedder_
        if getattr(embedder, "init", None) is None:
            return
        interpolate_weights(embedder.module_, embedder.init.estimator.module_, self.retain)
        if start.calibration_.rule == model.calibration_.rule:
            model.calibration_ = start.calibration_
            model.calibrated_ = start.calibrated_

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"retain": 0.0} | state)
        if "ceilings_" in state:
            # Format 1 has no cross-fit models, but its starting model saw no pseudo-label.
            self.witnesses_ = [self._rebuild_starting_model()]

    def _rebuild_starting_model(self) -> OffsetPredictor:
        *transformer_steps, (embedder_name, embedder) = self.pipeline_.steps
        if getattr(embedder, "init", None) is None:
            return load_model("correlation")
        model = OffsetPredictor()._copy_fitted_attributes(self)
        model.pipeline_ = Pipeline([*transformer_steps, (embedder_name, embedder.init.estimator)])
        return model


def _find_confident_estimates(
    teacher: OffsetPredictor, utterances: list[Utterance], labels_ms: np.ndarray
) -> dict[int, Estimate]:
    """Return the confident, constant-offset estimates of the unlabelled utterances, by index."""
    unlabelled_indices = np.flatnonzero(np.isnan(labels_ms)).tolist()
    if not unlabelled_indices:
        return {}
    unlabelled = [utterances[index] for index in unlabelled_indices]
    estimates = teacher.pool(unlabelled, list(teacher.iter_estimates(unlabelled)))
    return {
        index: estimate
        for index, estimate in zip(unlabelled_indices, estimates, strict=True)
        if estimate.status in ("ok", "inferred") and estimate.time_map.is_constant
    }


def _make_example(utterance: Utterance, estimate: Estimate) -> tuple[Utterance, float]:
    """Return the signals that `estimate` matched, in standard orientation, and their offset."""
    example, audio_start_ms = with_own_cut(utterance, estimate.time_map, estimate.audio)
    example = example.select_streams(estimate.sound, estimate.fan)
    if estimate.mirrored:
        example = example.flip_scanlines()
    return example, estimate.offset_ms - audio_start_ms


def _split_labels(labels_ms: np.ndarray) -> list[np.ndarray]:
    """Return two copies of `labels_ms` with alternate labels set to NaN; none for one label."""
    labelled_indices = np.flatnonzero(~np.isnan(labels_ms))
    if len(labelled_indices) < 2:
        return []
    folds = []
    for held_out_indices in (labelled_indices[0::2], labelled_indices[1::2]):
        fold_labels_ms = labels_ms.copy()
        fold_labels_ms[held_out_indices] = np.nan
        folds.append(fold_labels_ms)
    return folds


def adapt_to(
    model: OffsetPredictor, X: Sequence[Utterance], path: str | os.PathLike[str]
) -> OffsetPredictor:
    """Adapt a model to some recordings, or load the result of an earlier call.

    Parameters
    ----------
    model : OffsetPredictor
        The fitted model to start from. Its parameters, such as the search range, are inherited.
    X : list of Utterance
        The recordings. Their stored offsets are ignored.
    path : path-like
        The ``.npz`` file of the adapted model. If it already holds a model that was adapted from
        `model`, that is returned: delete the file to adapt again.

    Returns
    -------
    OffsetPredictor
        The adapted model. If `model` has no confident estimate for `X`, it is `model` itself, with
        a warning.

    See Also
    --------
    SelfTrainingPredictor : The estimator that this function fits.
    """
    parameters = {name: getattr(model, name) for name in _INHERITED_PARAMETERS}
    if Path(path).exists():
        saved_model = load_model(path)
        if not _is_adapted_from(saved_model, model):
            raise UsageError(
                f"{path} was not adapted from this model, but from another or an earlier one. "
                "To adapt afresh, move it away or delete it."
            )
        return saved_model.set_params(**parameters)
    check_output_file(Path(path), (".npz",))
    adapted_model = SelfTrainingPredictor(FrozenEstimator(model), random_state=0, **parameters)
    try:
        adapted_model.fit(X)
    except NoPseudoLabelsError as error:
        warnings.warn(f"The model was not adapted. {error}", RecordingWarning, stacklevel=2)
        return model
    save_model(adapted_model, path)
    return adapted_model


def _is_adapted_from(model: BaseEstimator, start: OffsetPredictor) -> bool:
    if not (isinstance(model, SelfTrainingPredictor) and isinstance(model.start, FrozenEstimator)):
        return False
    return _hash_weights(model.start.estimator) == _hash_weights(start)


def _hash_weights(model: OffsetPredictor) -> str:
    network = getattr(model.embedder_, "module_", None)
    return joblib.hash(None if network is None else network.get_weights())
