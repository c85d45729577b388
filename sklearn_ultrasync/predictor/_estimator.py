"""The estimator that finds offsets."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import clone
from sklearn.callback import with_callbacks
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..alignment import (
    DEFAULT_CALIBRATIONS,
    SCORING_RULES,
    Estimate,
    KnownTimeMaps,
    SearchSettings,
    StreamPair,
    TimeMap,
    fit_calibration,
    label_speaker_activity,
)
from ..audit import audit, get_model_label
from ..embedder import (
    Embedder,
    get_timed_embeddings,
    iter_stream_pairs,
)
from ..exceptions import RecordingWarning
from ..io import Interval, get_recorder
from ..limits import MAX_OFFSET_MS
from ..metrics import TOLERANCE_MS, detectability_scorer
from ..preprocessing import Features, Pairs
from ..utterance import Utterance
from ..validation import check_number, check_option, check_pair, check_utterances, get_true_offsets
from ._crops import group_crops
from ._orientation import is_mirrored
from ._parallel import estimate_recordings
from ._parameters import DefaultPipelineEstimator
from ._pooling import assign_recorder_clips, pool_sessions
from ._steps import check_pipeline, get_embedder, make_features, make_pairs
from ._tasks import ClipLocator, EstimationTask

_MIN_SEARCH_RANGE_MS = 50
_MAX_TOLERANCE_MS = 1000


class OffsetPredictor(DefaultPipelineEstimator):
    """Estimate the audio time of each recording's first ultrasound frame, and of all the others.

    Each stream is embedded once. The hypotheses of a constant offset, a wrong rate, dropped frames
    or audio, another take and unrelated audio are then compared, and the simplest that fits wins.
    For the paper's rule, pass ``candidates="training", scoring="distance"``.

    Parameters
    ----------
    pipeline : Pipeline, optional
        It has a :class:`PairSampler`, ends in an :class:`~sklearn_ultrasync.embedder.Embedder`, and
        is cloned at fit. Other steps and nested pipelines may be anywhere before the embedder. The
        default is ``make_ultrasync_pipeline("fast")``.
    search_range_ms : (float, float), default=(-2000, 2000)
        The offsets to consider, within a minute of 0.
    candidates : "training" or array-like, optional
        Consider only these offsets, in place of the range. ``"training"`` takes the 45 ms bins
        that hold a training offset. That inflates a benchmark, but failed hardware follows no
        such prior.
    scoring : {"auto", "covariance", "distance", "canonical"}, default="auto"
        See :func:`~sklearn_ultrasync.alignment.score_lags`. ``"auto"`` is covariance for networks.
    tolerance_ms : float or (float, float), default=(-125, 45)
        How far a stored offset may lie below and above the estimate and still be kept; one number
        stands for both ways. It changes only the report's ``action``.
    min_confidence : float, default=0.95
        The confidence that status ``ok`` needs.
    pool_sessions : bool, default=False
        Learn the offsets of each recording session from all of its recordings, and let them inform
        the weak ones. An estimate then depends on the others in X. The command line turns this on.
    detect_drift : bool, default=True
        Consider a wrong rate, breaks and another take. False considers only constant offsets.
    calibrate : bool, default=True
        Calibrate confidence on speakers unseen in training. False keeps default coefficients,
        which saves a quarter of the fast recipe's fit in a search that looks only at offsets.
    n_jobs : int, optional
        Parallel workers for prediction, through joblib.
    random_state : int or RandomState, optional
        Seeds the default pipeline. A pipeline that you pass has its own seed.

    Attributes
    ----------
    pipeline_ : Pipeline
        The fitted pipeline.
    embedder_ : embedder.Embedder
        Its last step.
    resampler_indices_ : tuple of int
        The steps, counted without nesting, that changed the number of training utterances or their
        offsets. They are data augmentation, and prediction skips them.
    calibration_ : alignment.Calibration
        How well the streams match on unseen speakers, which turns a match into a confidence.
    calibrated_ : bool
        Whether that was fitted. If there was nothing to fit on, it is the default one.
    training_bins_ms_ : ndarray
        The candidates of ``candidates="training"``.
    witnesses_ : list of OffsetPredictor
        After self-training, cross-fitted estimators: for any recording, at least one of them has
        not trained on it. The lowest of their confidences caps that of each estimate.

    See Also
    --------
    SelfTrainingPredictor : Learns without true offsets.
    load_model : Gives a fitted one.

    References
    ----------
    Eshky, Ribeiro, Richmond and Renals (2019). Synchronising audio and ultrasound by learning
    cross-modal embeddings. Interspeech.

    Examples
    --------
    >>> from sklearn_ultrasync import load_model
    >>> from sklearn_ultrasync.datasets import make_utterances
    >>> X = make_utterances(n_utterances=3, n_speakers=3, random_state=1)
    >>> load_model().score(X)
    1.0
    """

    resampler_indices_: tuple[int, ...] = ()  # earlier releases lack it

    def __init__(
        self,
        pipeline: Pipeline | None = None,
        *,
        search_range_ms: tuple[float, float] = (-2000.0, 2000.0),
        candidates: str | ArrayLike | None = None,
        scoring: str = "auto",
        tolerance_ms: float | tuple[float, float] = TOLERANCE_MS,
        min_confidence: float = 0.95,
        pool_sessions: bool = False,
        detect_drift: bool = True,
        calibrate: bool = True,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.pipeline = pipeline
        self.search_range_ms = search_range_ms
        self.candidates = candidates
        self.scoring = scoring
        self.tolerance_ms = tolerance_ms
        self.min_confidence = min_confidence
        self.pool_sessions = pool_sessions
        self.detect_drift = detect_drift
        self.calibrate = calibrate
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def embedder_(self) -> Any:
        """The last step of the fitted pipeline, even if that is nested."""
        return get_embedder(self.pipeline_)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"tolerance_ms": TOLERANCE_MS} | state
        if state.pop("ceilings_", None) is not None:  # format 1
            state |= {"calibrated_": False, "witnesses_": []}
        super().__setstate__(state)

    @with_callbacks
    def fit(self, X: Sequence[Utterance], y: ArrayLike | None = None, **params: Any) -> Self:
        """Train the pipeline and calibrate confidence.

        Parameters
        ----------
        X : list of Utterance
            Correctly synchronised recordings.
        y : array-like of shape (n_utterances,), optional
            Their offsets in ms, NaN where unknown. By default the stored ones. The steps receive
            them as each utterance's ``offset_ms``, so that a step can shift or add utterances.
        **params
            Passed to the pipeline's ``fit``, such as ``embedder__validation``.

        Returns
        -------
        self
        """
        self._check_parameters()
        utterances = _set_true_offsets(check_utterances(X), y)
        pipeline = self._make_training_pipeline()
        if get_config()["enable_metadata_routing"]:  # routed names have no step prefix
            params = {name.rpartition("__")[2]: value for name, value in params.items()}
        with self._report_fit(X, y, subtask_count=2) as context:
            with (
                self._report_subtask(context, "fit-pipeline") as subcontext,
                subcontext.propagate_callback_context(pipeline),
            ):
                pipeline.fit(utterances, **params)
            with self._report_subtask(context, "calibrate"):
                pairs, resampler_indices = make_pairs(pipeline, utterances)
                self._calibrate(get_embedder(pipeline), pairs)
            self.pipeline_ = pipeline
            self.resampler_indices_ = resampler_indices
            self.witnesses_: list[OffsetPredictor] = []
            self.training_bins_ms_ = bin_offsets(pairs.offsets_ms)
        return self

    def _make_training_pipeline(self) -> Pipeline:
        """Clone the pipeline. An embedder with ``warm_start`` keeps its fitted attributes."""
        pipeline = clone(self._get_pipeline())
        check_pipeline(pipeline)
        embedder = get_embedder(pipeline)
        if getattr(embedder, "warm_start", False) and hasattr(self, "pipeline_"):
            previous = vars(self.embedder_)
            fitted = {name: value for name, value in previous.items() if name.endswith("_")}
            vars(embedder).update(fitted)
        return pipeline

    def _calibrate(self, embedder: Embedder, pairs: Pairs) -> None:
        rule = self._get_scoring_rule(embedder)
        calibration = None
        if self.calibrate and hasattr(embedder, "embed_unseen"):
            calibration = fit_calibration(embedder.embed_unseen(pairs), rule)
        self.calibrated_ = calibration is not None
        self.calibration_ = calibration or DEFAULT_CALIBRATIONS[rule]

    def predict(self, X: Sequence[Utterance]) -> np.ndarray:
        """Return the estimated offsets. :meth:`estimate` also gives their confidence.

        Parameters
        ----------
        X : list of Utterance
            The recordings. Their stored offsets are not used.

        Returns
        -------
        ndarray of shape (n_utterances,)
            Offsets in ms. A recording without an estimate gives NaN, with a warning.
        """
        X = check_utterances(X)
        estimates = self.pool(X, list(self.iter_estimates(X)))
        reasons = [estimate.reason for estimate in estimates if np.isnan(estimate.offset_ms)]
        if reasons:
            warnings.warn(
                f"No offset for {len(reasons)} of {len(X)} utterances. The first: {reasons[0]}",
                RecordingWarning,
                stacklevel=2,
            )
        return np.array([estimate.offset_ms for estimate in estimates])

    def estimate(self, X: Sequence[Utterance]) -> pd.DataFrame:
        """Return the report, with the offset, confidence and status of each utterance.

        Parameters
        ----------
        X : list of Utterance
            The recordings.

        Returns
        -------
        DataFrame
            One row for each utterance. See :func:`~sklearn_ultrasync.audit.audit` for the columns.
        """
        X = check_utterances(X)
        estimates = self.pool(X, list(self.iter_estimates(X)))
        return audit(X, estimates, model_label=get_model_label(self))

    def score(
        self,
        X: Sequence[Utterance],
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Return the fraction of offsets within -125 to +45 ms of the true ones.

        Parameters
        ----------
        X : list of Utterance
            The recordings.
        y : array-like of shape (n_utterances,), optional
            Their offsets in ms, NaN where unknown. By default the stored ones.
        sample_weight : array-like of shape (n_utterances,), optional
            The weight of each utterance.

        Returns
        -------
        float
        """
        return detectability_scorer(self, check_utterances(X), y, sample_weight=sample_weight)

    def iter_estimates(self, X: Sequence[Utterance]) -> Iterator[Estimate]:
        """Estimate each utterance independently of the others.

        Parameters
        ----------
        X : list of Utterance
            The recordings. Their stored offsets are not used.

        Yields
        ------
        alignment.Estimate
            One for each utterance, in order.
        """
        check_is_fitted(self)
        utterances = check_utterances(X)
        tasks_by_model = [self._make_tasks(model, utterances) for model in [self, *self.witnesses_]]
        recordings = list(zip(*tasks_by_model, strict=True))

        # Clips of a recorder run in this thread, because they share its audio embeddings.
        clip_flags = [get_recorder(tasks[0].features.utterance) is not None for tasks in recordings]
        own_audio_recordings = [
            tasks for tasks, is_clip in zip(recordings, clip_flags, strict=True) if not is_clip
        ]
        own_audio_estimates = estimate_recordings(own_audio_recordings, self.n_jobs)
        locator = ClipLocator()
        for tasks, is_clip in zip(recordings, clip_flags, strict=True):
            yield locator.estimate_clip(tasks) if is_clip else next(own_audio_estimates)
        next(own_audio_estimates, None)  # exhaust the iterator, so that its workers shut down

    def pool(
        self,
        X: Sequence[Utterance],
        estimates: Sequence[Estimate],
        known_time_maps: KnownTimeMaps | None = None,
    ) -> list[Estimate]:
        """Combine the estimates of related recordings.

        Clips of one recorder are always combined, and recording sessions if ``pool_sessions``.

        Parameters
        ----------
        X : list of Utterance
            The recordings.
        estimates : list of alignment.Estimate
            The output of :meth:`iter_estimates`.
        known_time_maps : mapping, optional
            Confirmed time maps by index into X. They inform the other recordings, and the
            estimates at these indices stay unchanged.

        Returns
        -------
        list of alignment.Estimate
            One for each utterance.
        """
        known_time_maps = known_time_maps or {}
        pooled = assign_recorder_clips(X, estimates, known_time_maps)
        if self.pool_sessions:
            pooled = pool_sessions(X, pooled, self.min_confidence, known_time_maps)
        return [
            estimates[index] if index in known_time_maps else estimate
            for index, estimate in enumerate(pooled)
        ]

    def embed_ultrasound(
        self, X: Sequence[Utterance], *, orientation: str = "standard"
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Embed the frames of each utterance.

        Parameters
        ----------
        X : list of Utterance
            The recordings. They need no audio.
        orientation : {"standard", "recorded"}, default="standard"
            ``"standard"`` first undoes a mirrored probe, as :meth:`orient` does, so that vectors
            are comparable between recordings. ``"recorded"`` is faster, and reads no audio.

        Returns
        -------
        list of (times_s, vectors)
            Of shapes (n,) and (n, d). Time 0 is frame 0.
        """
        results = []
        for features in self._make_features(self.orient(X, orientation)):
            frames = features.ultrasound()
            results.append(get_timed_embeddings(self.embedder_.embed_frames(frames), frames))
        return results

    def orient(self, X: Sequence[Utterance], orientation: str = "standard") -> list[Utterance]:
        """Flip the recordings whose probe was mirrored.

        The orientation in which the frames match the audio is the standard one. Without a
        confident match, the bundled gesture model judges the images, and puts the tongue's root
        first. A cropped utterance is judged by its whole recording.

        Parameters
        ----------
        X : list of Utterance
            The recordings. Their stored offsets are not used.
        orientation : {"standard", "recorded"}, default="standard"
            ``"recorded"`` flips none.

        Returns
        -------
        list of Utterance
            One for each utterance.
        """
        check_is_fitted(self)
        utterances = check_utterances(X)
        if orientation == "recorded":
            return utterances
        if orientation != "standard":
            raise ValueError(f"orientation must be 'standard' or 'recorded'; got {orientation!r}.")
        groups = group_crops(utterances)
        estimates = self._estimate_both_orientations([group.recording for group in groups])
        for group, estimate in zip(groups, estimates, strict=True):
            if is_mirrored(group.recording, estimate):
                for index in group.spans_s:
                    utterances[index] = utterances[index].flip_scanlines()
        return utterances

    def _estimate_both_orientations(self, X: list[Utterance]) -> Iterable[Estimate]:
        """Estimate with ``mirror=True``. An embedder that cannot tell gives empty estimates."""
        model = copy.copy(self)
        model.witnesses_ = []
        if not getattr(self.embedder_, "mirror", True):
            model.pipeline_ = copy.deepcopy(self.pipeline_)
            model.embedder_.mirror = True
        if not getattr(model.embedder_, "tries_mirror", False):
            return [Estimate()] * len(X)
        return model.iter_estimates(X)

    def embed_audio(self, X: Sequence[Utterance]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Embed the loudest speech channel of each utterance.

        Parameters
        ----------
        X : list of Utterance
            The recordings. Their frames are not read.

        Returns
        -------
        list of (times_s, vectors)
            Of shapes (n,) and (n, d), on the audio's clock.
        """
        check_is_fitted(self)
        results = []
        for features in self._make_features(X):
            audio = features.audio()
            results.append(get_timed_embeddings(self.embedder_.embed_sound(audio), audio))
        return results

    def who_speaks(self, utterance: Utterance, time_map: TimeMap) -> list[Interval]:
        """Label the audio as the imaged speaker's speech, another person's, or nobody's.

        Parameters
        ----------
        utterance : Utterance
            The recording. Of several channels or fans, the one that matches best is labelled.
        time_map : alignment.TimeMap
            Its alignment, such as an estimate's ``time_map``.

        Returns
        -------
        list of io.Interval
            On the audio's clock, labelled ``speaker``, ``other`` or ``nobody``. Speech without
            live ultrasound has no interval.
        """
        stream_pairs = self.make_stream_pairs(utterance)
        return label_speaker_activity(stream_pairs, time_map, self.calibration_)

    def make_stream_pairs(self, utterance: Utterance) -> list[StreamPair]:
        """Embed a recording, and pair each fan and orientation with each speech channel.

        Parameters
        ----------
        utterance : Utterance
            A recording with its own audio. Its stored offset is not used.

        Returns
        -------
        list of alignment.StreamPair
            Those in the recorded orientation come first.

        Raises
        ------
        RecordingError
            If a signal is unreadable, silent, frozen or too short.
        """
        check_is_fitted(self)
        (features,) = self._make_features([utterance])
        return list(chain.from_iterable(iter_stream_pairs(self.embedder_, features)))

    def _copy_fitted_attributes(self, fitted: OffsetPredictor) -> Self:
        """Copy the fitted attributes of another predictor, and keep this one's parameters."""
        self.pipeline_ = fitted.pipeline_
        self.calibration_ = fitted.calibration_
        self.calibrated_ = fitted.calibrated_
        self.training_bins_ms_ = fitted.training_bins_ms_
        self.witnesses_ = fitted.witnesses_
        self.resampler_indices_ = fitted.resampler_indices_
        return self

    def _make_features(self, X: Sequence[Utterance]) -> list[Features]:
        """Define the streams of each utterance. No step sees a stored offset."""
        utterances = [replace(utterance, offset_ms=None) for utterance in check_utterances(X)]
        return make_features(self.pipeline_, utterances, self.resampler_indices_)

    def _make_tasks(self, model: OffsetPredictor, X: list[Utterance]) -> list[EstimationTask]:
        """Return a task for each utterance. `model` is this predictor or a cross-fitted one."""
        embedder = model.embedder_
        settings = self._make_search_settings(model)
        return [
            EstimationTask(embedder, features, settings) for features in model._make_features(X)
        ]

    def _make_search_settings(self, model: OffsetPredictor) -> SearchSettings:
        """Combine this predictor's parameters with the calibration of `model`."""
        self._check_parameters()
        candidates_ms = self._get_candidates_ms()
        if candidates_ms is None:
            min_offset_ms, max_offset_ms = self.search_range_ms
        else:
            min_offset_ms = candidates_ms.min()
            max_offset_ms = candidates_ms.max()
        rule = self._get_scoring_rule(model.embedder_)
        calibration = model.calibration_
        if calibration.rule != rule:
            calibration = DEFAULT_CALIBRATIONS[rule]
        return SearchSettings(
            range_ms=(float(min_offset_ms), float(max_offset_ms)),
            candidates_ms=candidates_ms,
            calibration=calibration,
            min_confidence=self.min_confidence,
            detect_drift=self.detect_drift,
            tolerance_ms=self._check_tolerance(),
        )

    def _get_scoring_rule(self, embedder: Embedder) -> str:
        if self.scoring == "auto":
            return getattr(embedder, "lag_rule", "covariance")
        return self.scoring

    def _get_candidates_ms(self) -> np.ndarray | None:
        if self.candidates is None:
            return None
        values = self.training_bins_ms_ if isinstance(self.candidates, str) else self.candidates
        candidates_ms = np.asarray(values, float)
        is_nonempty_vector = candidates_ms.ndim == 1 and len(candidates_ms) > 0
        if not (is_nonempty_vector and np.abs(candidates_ms).max() <= MAX_OFFSET_MS):
            raise ValueError(
                f"candidates must be offsets within {MAX_OFFSET_MS} ms of 0; got {candidates_ms}."
            )
        return candidates_ms

    def _check_tolerance(self) -> tuple[float, float]:
        """Validate `tolerance_ms`, and return it as a lower and an upper bound."""
        tolerance: Any = self.tolerance_ms  # a scalar or a pair, of Python or NumPy types
        if np.ndim(tolerance) == 0:
            check_number(self, "tolerance_ms", high=_MAX_TOLERANCE_MS)
            return -float(tolerance), float(tolerance)
        check_pair(self, "tolerance_ms", low=-_MAX_TOLERANCE_MS, high=_MAX_TOLERANCE_MS)
        if not tolerance[0] < 0 < tolerance[1]:
            raise ValueError(f"tolerance_ms must go from under 0 to over 0; got {tolerance}.")
        return float(tolerance[0]), float(tolerance[1])

    def _check_parameters(self) -> None:
        self._check_tolerance()
        check_option(self, "scoring", ("auto", *SCORING_RULES))
        check_number(self, "min_confidence", low=0, high=1)
        check_pair(self, "search_range_ms", low=-MAX_OFFSET_MS, high=MAX_OFFSET_MS)
        if self.search_range_ms[1] - self.search_range_ms[0] < _MIN_SEARCH_RANGE_MS:
            raise ValueError(
                f"search_range_ms must go from low to high and span at least "
                f"{_MIN_SEARCH_RANGE_MS} milliseconds; got {self.search_range_ms}."
            )
        if isinstance(self.candidates, str):
            check_option(self, "candidates", ("training",))


def _set_true_offsets(X: list[Utterance], y: ArrayLike | None) -> list[Utterance]:
    """Store `y` in the utterances. Beside them, it would not follow a step that changes them."""
    offsets_ms = get_true_offsets(X, y)
    if y is None:
        return X
    return [
        replace(utterance, offset_ms=None if np.isnan(offset_ms) else offset_ms, trusted=True)
        for utterance, offset_ms in zip(X, offsets_ms.tolist(), strict=True)
    ]


def bin_offsets(offsets_ms: np.ndarray) -> np.ndarray:
    """Return the paper's candidates: the lower edges of the 45 ms bins that hold an offset.

    Parameters
    ----------
    offsets_ms : ndarray of shape (n_utterances,)
        NaN is ignored.

    Returns
    -------
    ndarray of shape (n_bins,)
        In ascending order.
    """
    bin_width_ms = TOLERANCE_MS[1]
    known_offsets_ms = offsets_ms[~np.isnan(offsets_ms)]
    return np.unique(known_offsets_ms // bin_width_ms) * bin_width_ms
