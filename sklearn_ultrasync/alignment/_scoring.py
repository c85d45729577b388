"""Score each stream pair of a recording, and select the recording's estimate from the scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ..metrics import TOLERANCE_MS
from ..time_map import TimeMap
from ._confidence import (
    DEFAULT_CALIBRATIONS,
    MISMATCH_PRIOR,
    PEAK_WIDTH_MS,
    Calibration,
    compute_error_probabilities,
    compute_log_overlap_prior,
    compute_offset_prior,
    compute_overlap_normaliser,
    compute_recording_posterior,
    extend_range,
    find_most_probable_peak,
    get_covariance_calibration,
    interpolate_peak,
    is_in_range,
    replace_offset,
    saturate_log_bayes_factor,
)
from ._estimates import Estimate, replace_reason
from ._path_search import PathSearchResult, search_paths
from ._priors import PRIORS
from ._reasons import (
    Reason,
    ReasonCode,
    describe_time_map,
    make_range_reason,
    make_reason,
    select_main_reason,
)
from ._rhythm import penalise_jittered_peaks
from ._second_voice import add_second_voice, compute_second_voice_z
from ._similarity import (
    Embeddings,
    SimilarityMatrix,
    StreamPair,
    compute_similarity,
    estimate_noise,
    prepare_embeddings,
    score_lags,
)

_MIN_OVERLAP_S = 0.6
_MAX_REJECTED_CONFIDENCE = 0.5
#: If no lag exceeds this log Bayes factor, the offset is that of the highest similarity.
_MIN_PEAK_LOG_BAYES_FACTOR = 3.0
_MIRRORED_PRIOR_ODDS = 0.25
#: Frames in the wrong orientation reach less than this fraction of ``Calibration.match``.
_MAX_WRONG_ORIENTATION_MATCH = 0.65
#: The canonical score of pure noise grows with this power of the overlap, on real recordings.
_CANONICAL_BASELINE_EXPONENT = 0.25


@dataclass(frozen=True, eq=False)
class SearchSettings:
    """The settings of :func:`score_stream_pair` and :func:`select_estimate`.

    Attributes
    ----------
    range_ms : (float, float)
        The search range.
    candidates_ms : ndarray of shape (n_candidates,) or None
        If given, the offset is the best of these, as in the paper.
    calibration : Calibration
        The parameters of the likelihood, and the scoring rule.
    min_confidence, detect_drift, tolerance_ms
        See :class:`~sklearn_ultrasync.OffsetPredictor`.
    expect_other_takes : bool
        Whether the audio is likely to contain other takes, as a recorder's does.
    time_scale : float
        The factor by which the stated frame rate was divided before embedding.
    """

    range_ms: tuple[float, float] = (-2000.0, 2000.0)
    candidates_ms: np.ndarray | None = None
    calibration: Calibration = DEFAULT_CALIBRATIONS["covariance"]
    min_confidence: float = 0.95
    detect_drift: bool = True
    tolerance_ms: tuple[float, float] = TOLERANCE_MS
    expect_other_takes: bool = False
    time_scale: float = 1.0

    @property
    def allows_time_maps(self) -> bool:
        """Whether the estimate may have drift and breaks."""
        return self.detect_drift and self.candidates_ms is None


class LagStatistics(NamedTuple):
    """The sufficient statistics of the constant offsets. Arrays have shape (n_lags,)."""

    similarity: np.ndarray
    weight: np.ndarray
    overlap_s: np.ndarray
    noise: float  # The standard deviation of one second's similarity at a wrong offset.


class PairScores(NamedTuple):
    """The evidence from one stream pair.

    Attributes
    ----------
    pair : StreamPair
        The streams.
    prepared : Embeddings
        The pair's embeddings after :func:`prepare_embeddings`.
    lags_ms : ndarray of shape (n_lags,)
        The extended search range.
    statistics : LagStatistics
        For each constant offset.
    log_bayes_factor : ndarray of shape (n_lags,)
        For each constant offset, plus the log prior odds of the pair's orientation and rate.
    path_result : PathSearchResult
        The best time map with drift or breaks, if there is one.
    """

    pair: StreamPair
    prepared: Embeddings
    lags_ms: np.ndarray
    statistics: LagStatistics
    log_bayes_factor: np.ndarray
    path_result: PathSearchResult

    @property
    def log_score(self) -> float:
        """The evidence for the pair, summed over lags.

        Without the overlap prior, lags with little overlap would outweigh a weak match.
        """
        log_weights = self.log_bayes_factor + compute_log_overlap_prior(self.statistics.overlap_s)
        return float(np.logaddexp.reduce(log_weights)) + self.path_result.log_odds


def score_stream_pair(pair: StreamPair, search: SearchSettings) -> PairScores:
    """Compute the evidence for each constant offset, and search for drift and breaks.

    Parameters
    ----------
    pair : StreamPair
        One fan and one channel.
    search : SearchSettings
        The settings.

    Returns
    -------
    PairScores
        The input of :func:`select_estimate`.
    """
    calibration = search.calibration
    extended_range_ms = extend_range(search.range_ms)
    embeddings = prepare_embeddings(pair, calibration.rule, extended_range_ms)
    matrix = compute_similarity(embeddings, *extended_range_ms)
    statistics = _compute_lag_statistics(pair.embeddings, matrix, calibration.rule)
    log_bayes_factor = calibration.compute_log_bayes_factor(
        statistics.similarity, statistics.weight, statistics.noise
    )
    path_result = PathSearchResult()
    if search.allows_time_maps and statistics.weight.any():
        path_result = search_paths(
            embeddings,
            matrix,
            pair.get_speech_mask(),
            search.range_ms,
            get_covariance_calibration(calibration),
            search.expect_other_takes,
            search.time_scale,
        )
    if path_result.time_map is None:
        log_bayes_factor = penalise_jittered_peaks(matrix, log_bayes_factor)
    if pair.mirrored:
        log_bayes_factor += np.log(_MIRRORED_PRIOR_ODDS)
    if search.time_scale != 1:
        log_bayes_factor -= PRIORS.rate_mix_up_cost
    return PairScores(pair, embeddings, matrix.lags_ms, statistics, log_bayes_factor, path_result)


def _compute_lag_statistics(
    embeddings: Embeddings, matrix: SimilarityMatrix, rule: str
) -> LagStatistics:
    """Score each lag of `matrix` by a `rule` of :func:`score_lags`."""
    weight = matrix.weight.sum(axis=0, dtype=float)
    first_steps = np.rint(matrix.lags_ms / matrix.step_ms).astype(int)
    end_steps = first_steps + embeddings.ultrasound.shape[1] * embeddings.ratio
    cumulative_s = np.concatenate([[0], np.cumsum(embeddings.audible)]) / embeddings.audio_rate
    overlap_s = cumulative_s.take(end_steps, mode="clip") - cumulative_s.take(
        first_steps, mode="clip"
    )
    if rule == "covariance":
        similarity = matrix.similarity.sum(axis=0, dtype=float)
        return LagStatistics(similarity, weight, overlap_s, estimate_noise(similarity, weight))

    inset_ms = matrix.step_ms / 4  # Keeps rounding from widening the grid.
    curve = score_lags(
        embeddings, matrix.lags_ms[0] + inset_ms, matrix.lags_ms[-1] - inset_ms, rule
    )
    has_overlap = curve.overlap_s > 0
    if not has_overlap.any():
        return LagStatistics(np.zeros_like(weight), np.zeros_like(weight), overlap_s, 0.0)
    # Under these rules unrelated streams do not score 0, so a baseline is subtracted.
    scores = np.where(has_overlap, curve.scores[0], 0)
    max_overlap_s = curve.overlap_s.max()
    if rule == "canonical":
        baseline_shape = (curve.overlap_s / max_overlap_s) ** _CANONICAL_BASELINE_EXPONENT
        duration_s = max_overlap_s
    else:
        baseline_shape = has_overlap
        duration_s = curve.overlap_s
    is_typical = curve.overlap_s >= max_overlap_s / 2
    baseline = baseline_shape * np.median(scores[is_typical] / baseline_shape[is_typical])
    similarity = (scores - baseline) * duration_s
    noise = estimate_noise(similarity[is_typical], weight[is_typical])
    return LagStatistics(similarity, weight, overlap_s, noise)


def get_best_scores(pair_scores: Sequence[PairScores]) -> PairScores:
    """Return the element with the highest ``log_score``."""
    return max(pair_scores, key=lambda scores: scores.log_score)


def is_decisive(
    pair_scores: Sequence[PairScores], estimate: Estimate, search: SearchSettings
) -> bool:
    """Check whether scoring the mirrored frames is unnecessary.

    Parameters
    ----------
    pair_scores : sequence of PairScores
        The pairs scored so far.
    estimate : Estimate
        Their :func:`select_estimate`.
    search : SearchSettings
        The settings.

    Returns
    -------
    bool
        True if the estimate is ``ok`` and the correlation is too high for a wrong orientation.
    """
    statistics = get_best_scores(pair_scores).statistics
    peak = statistics.similarity.argmax()
    threshold = _MAX_WRONG_ORIENTATION_MATCH * search.calibration.match * statistics.weight[peak]
    return bool(statistics.similarity[peak] > threshold and estimate.status == "ok")


def select_estimate(pair_scores: Sequence[PairScores], search: SearchSettings) -> Estimate:
    """Combine the scores of all stream pairs of one recording.

    Parameters
    ----------
    pair_scores : sequence of PairScores
        From :func:`score_stream_pair`, on one grid of lags.
    search : SearchSettings
        The settings that they were computed with.

    Returns
    -------
    Estimate
        The best pair's time map, with its confidence and reason.
    """
    best = get_best_scores(pair_scores)
    statistics = best.statistics
    range_mask = is_in_range(best.lags_ms, search.range_ms)
    valid_mask = range_mask & (statistics.weight > 0)
    if not valid_mask.any():
        return replace_reason(Estimate(), make_reason(ReasonCode.NO_OVERLAP))

    # Channels and fans have a uniform prior; that of the orientation is in the scores.
    stream_count = len({(scores.pair.channel, scores.pair.fan) for scores in pair_scores})
    summed = np.logaddexp.reduce([scores.log_bayes_factor for scores in pair_scores], axis=0)
    log_bayes_factor = saturate_log_bayes_factor(summed - np.log(stream_count))
    log_bayes_factor += compute_log_overlap_prior(statistics.overlap_s)
    background_std = max(statistics.noise * np.sqrt(statistics.weight.max()), 1e-9)
    embeddings = best.pair.embeddings
    estimate = Estimate(
        lags_ms=best.lags_ms,
        z=(statistics.similarity / background_std).astype(np.float32),
        sound=best.pair.channel,
        fan=best.pair.fan,
        mirrored=best.pair.mirrored,
        support=log_bayes_factor.astype(np.float32),
        room=compute_overlap_normaliser(statistics.overlap_s, range_mask),
        intact=best.path_result.no_break_probability * best.path_result.same_take_probability,
        seconds=(embeddings.seconds, len(embeddings.audio) / embeddings.audio_rate),
        range_ms=search.range_ms,
        tolerance_ms=search.tolerance_ms,
        min_confidence=search.min_confidence,
    )
    if best.path_result.time_map is not None:
        time_map = best.path_result.time_map
    elif search.candidates_ms is None:
        offset_ms = _find_best_offset(best, log_bayes_factor, valid_mask)
        time_map = TimeMap(float(np.clip(offset_ms, *search.range_ms)))
    else:
        time_map = TimeMap(_find_best_listed_offset(embeddings, search.candidates_ms, search))

    calibration = get_covariance_calibration(search.calibration)
    second_voice_z = compute_second_voice_z(best.prepared, time_map, best.lags_ms, calibration)
    estimate = add_second_voice(estimate, time_map, second_voice_z)
    if best.path_result.time_map is not None:
        return _apply_time_map(estimate, best, pair_scores)
    return _apply_constant_offset(estimate, time_map.offset_ms, best, search)


def _find_best_offset(
    best: PairScores, log_bayes_factor: np.ndarray, valid_mask: np.ndarray
) -> float:
    if log_bayes_factor[valid_mask].max() > _MIN_PEAK_LOG_BAYES_FACTOR:
        curve = log_bayes_factor
        index = find_most_probable_peak(best.lags_ms, np.where(valid_mask, curve, -np.inf))
    else:  # Without a match, the Bayes factor is highest at lags with almost no overlap.
        curve = best.statistics.similarity
        index = int(np.where(valid_mask, curve, -np.inf).argmax())
    return interpolate_peak(best.lags_ms, curve, index)


def _find_best_listed_offset(
    embeddings: Embeddings, offsets_ms: np.ndarray, search: SearchSettings
) -> float:
    """Apply the paper's rule: the highest score among `offsets_ms`, with no prior."""
    curve = score_lags(embeddings, *search.range_ms, search.calibration.rule)
    nearest_lags = np.abs(curve.offsets_ms[:, None] - offsets_ms).argmin(axis=0)
    return float(offsets_ms[curve.scores[0, nearest_lags].argmax()])


def _apply_constant_offset(
    estimate: Estimate, offset_ms: float, best: PairScores, search: SearchSettings
) -> Estimate:
    """Set a constant offset, with its confidence, status and reason."""
    posterior = compute_recording_posterior(estimate)
    estimate = replace_offset(estimate, offset_ms, posterior)
    rejection_reason = _get_rejection_reason(estimate, posterior, best.statistics, search)
    if rejection_reason is not None:
        return _reject_estimate(estimate, rejection_reason)
    if estimate.status == "ok":
        return estimate
    reason = _explain_uncertainty(estimate, posterior, best.path_result)
    return replace_reason(replace(estimate, weak=True), reason)


def _apply_time_map(
    estimate: Estimate, best: PairScores, pair_scores: Sequence[PairScores]
) -> Estimate:
    """Set the best pair's time map, which has drift or breaks, with its confidence and reason."""
    result = best.path_result
    time_map = result.time_map
    assert time_map is not None

    # The time map competes with mismatched audio and with the pairs that contradict it.
    contradicting_log_scores = [-np.inf]
    for scores in pair_scores:
        other_map = scores.path_result.time_map
        if other_map is None or not time_map.agrees_with(other_map, estimate.seconds[0]):
            contradicting_log_scores.append(scores.log_score)
    lag_prior = compute_offset_prior(best.lags_ms, estimate.range_ms).max()
    mismatch_log_score = np.log(MISMATCH_PRIOR / (1 - MISMATCH_PRIOR) / lag_prior)
    other_log_score = np.logaddexp(
        mismatch_log_score, np.logaddexp.reduce(contradicting_log_scores)
    )
    match_probability = special.expit(best.log_score - other_log_score)

    # The posterior is over shifts of the whole map. Its offset is already interpolated between
    # lags, so the grid is recentred to put the peak at a shift of 0.
    log_bayes_factors = saturate_log_bayes_factor(result.shift_log_bayes_factors)
    peak_ms = interpolate_peak(result.shifts_ms, log_bayes_factors, int(log_bayes_factors.argmax()))
    posterior = match_probability * special.softmax(log_bayes_factors)
    on_shift_grid = replace(estimate, lags_ms=time_map.offset_ms + result.shifts_ms - peak_ms)
    on_shift_grid = replace_offset(on_shift_grid, time_map.offset_ms, posterior)
    estimate = replace(
        on_shift_grid, lags_ms=estimate.lags_ms, drift=time_map.drift, breaks=time_map.breaks
    )

    if not estimate.range_ms[0] <= time_map.offset_ms <= estimate.range_ms[1]:
        reason = make_range_reason(ReasonCode.OUTSIDE_RANGE, time_map.offset_ms)
        return _reject_estimate(estimate, reason)
    description = describe_time_map(time_map, result.has_dropped_frames)
    if estimate.status == "ok":
        return replace_reason(estimate, description)
    reason = _explain_uncertainty(on_shift_grid, posterior, result)
    reason = reason.append_message(description.message)
    return replace_reason(estimate, reason)


def _explain_uncertainty(
    estimate: Estimate, posterior: np.ndarray, path_result: PathSearchResult
) -> Reason:
    """Return the most probable way in which the estimate can be wrong."""
    if estimate.reason_code is ReasonCode.SECOND_VOICE:
        return Reason(estimate.reason_code, estimate.reason)
    error_probabilities = compute_error_probabilities(estimate, posterior) | {
        make_reason(ReasonCode.POSSIBLE_BREAK): 1 - path_result.no_break_probability,
        make_reason(ReasonCode.OTHER_TAKE): 1 - path_result.same_take_probability,
    }
    return select_main_reason(error_probabilities)


def _get_rejection_reason(
    estimate: Estimate, posterior: np.ndarray, statistics: LagStatistics, search: SearchSettings
) -> Reason | None:
    """Return what rules out a constant offset regardless of its score, or None."""
    lags_ms = estimate.lags_ms
    distances_ms = np.abs(lags_ms - estimate.offset_ms)
    range_mask = is_in_range(lags_ms, search.range_ms)
    is_outside = ~range_mask & (distances_ms > PEAK_WIDTH_MS)
    if posterior[is_outside].sum() > 0.5:
        outside_ms = lags_ms[np.argmax(posterior * is_outside)]
        return make_range_reason(ReasonCode.OUTSIDE_RANGE, outside_ms)
    index = distances_ms.argmin()
    if statistics.overlap_s[index] < _MIN_OVERLAP_S:
        return make_reason(ReasonCode.SHORT_OVERLAP, overlap_s=statistics.overlap_s[index])
    is_at_edge = not (range_mask[index - 1] and range_mask[index + 1])
    if is_at_edge and search.candidates_ms is None:
        return make_range_reason(ReasonCode.AT_RANGE_EDGE, estimate.offset_ms)
    return None


def _reject_estimate(estimate: Estimate, reason: Reason) -> Estimate:
    confidence = min(estimate.confidence, _MAX_REJECTED_CONFIDENCE)
    return replace_reason(replace(estimate, confidence=confidence, status="uncertain"), reason)
