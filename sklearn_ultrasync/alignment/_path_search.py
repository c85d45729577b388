"""Select the best path through a similarity matrix, and convert it to a time map.

A constant offset, drift, breaks and a second voice are compared by their log Bayes factor minus
a cost for each assumption, so the simplest hypothesis that explains the data is selected.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..time_map import Break, TimeMap
from ._confidence import CONTEXT_MS, Calibration, interpolate_peak
from ._dropped_frames import decode_dropped_frames
from ._hmm import COLUMN_SHIFTS, MAX_COLUMN_SHIFT, MAX_DRIFT, LagHMM, LagPath
from ._lag_posterior import Clock
from ._path_confidence import (
    PathEvidence,
    compute_intact_factors,
    compute_misalignment_log_odds,
    compute_unmatched_end_log_odds,
)
from ._priors import PRIORS
from ._similarity import Embeddings, SimilarityMatrix, compute_similarity, get_audio_at_lag

#: The limit on the sum of all jumps.
_MAX_TOTAL_JUMP_MS = 30_000.0
#: The search is skipped if windows of this length, each at its own best lag, gain less than this
#: log-likelihood over a constant offset, because no path could then offset its cost.
_GAIN_WINDOW_S = 0.8
_MIN_LOG_LIKELIHOOD_GAIN = 3.5
#: The path of a longer recording can leave the matrix, so a coarse pass locates it first.
_COARSE_PASS_MIN_DURATION_S = 15.0
_COARSE_STEP_S = 0.08
_COARSE_BLOCK_S = 1.2
_COARSE_MIN_DRIFT_MS = 750.0
#: Dropped frames are decoded if some block has this probability of them. Their map replaces the
#: Viterbi path unless its log odds of misalignment are higher and above the negligible value.
_MIN_DROP_PROBABILITY = 0.5
_NEGLIGIBLE_LOG_ODDS = -4.0
#: The frame of a break is searched this far from its block.
_BREAK_SEARCH_RADIUS_S = 1.0


class PathSearchResult(NamedTuple):
    """The best time map and its probability against the alternatives.

    Attributes
    ----------
    time_map : TimeMap or None
        None if a constant offset is best.
    log_odds : float
        Of `time_map` against the best constant offset.
    shifts_ms, shift_log_bayes_factors : ndarray of shape (n_shifts,)
        The evidence for the whole time map when it is shifted.
    evidence : PathEvidence
        The statistics against the best path, whether it is constant or not.
    other_take_log_ratio : float
        The log-likelihood ratio of another take to the best path.
    has_dropped_frames : bool
        Whether `time_map` approximates frames that were dropped at random.
    """

    time_map: TimeMap | None = None
    log_odds: float = 0.0
    shifts_ms: np.ndarray = np.empty(0)
    shift_log_bayes_factors: np.ndarray = np.empty(0)
    evidence: PathEvidence = PathEvidence()
    other_take_log_ratio: float = -np.inf
    has_dropped_frames: bool = False

    @property
    def no_break_probability(self) -> float:
        """The probability that no part of the recording belongs at another lag."""
        factors = PathEvidence(*compute_intact_factors(self.evidence))
        return float(factors.misalignment * factors.unmatched_end)

    @property
    def same_take_probability(self) -> float:
        """The probability that the audio is not another take of the same words."""
        return float(PathEvidence(*compute_intact_factors(self.evidence)).other_take)


class _Hypothesis(NamedTuple):
    """A time map on the clock of the similarity matrix, with its path and its evidence."""

    time_map: TimeMap
    columns: np.ndarray
    log_score: float  # The log Bayes factor minus the cost.
    log_likelihood: float  # The same with a known correlation, for comparison with the HMM.
    misalignment_log_odds: float
    has_dropped_frames: bool = False


def search_paths(
    embeddings: Embeddings,
    matrix: SimilarityMatrix,
    speech_mask: np.ndarray,
    range_ms: tuple[float, float],
    calibration: Calibration,
    expect_other_takes: bool = False,
    time_scale: float = 1.0,
) -> PathSearchResult:
    """Compare time maps with drift and breaks with a constant offset.

    Parameters
    ----------
    embeddings : Embeddings
        The output of :func:`prepare_embeddings`.
    matrix : SimilarityMatrix
        Of `embeddings`, over the extended search range.
    speech_mask : ndarray of shape (n_steps,)
        False in pauses, where tongue movement is no evidence of a break.
    range_ms : (float, float)
        The search range.
    calibration : Calibration
        For the covariance rule.
    expect_other_takes : bool, default=False
        Evaluate the hypothesis of another take even if a constant offset explains the matrix.
    time_scale : float, default=1
        The factor by which the stated frame rate was divided before embedding.

    Returns
    -------
    PathSearchResult
        The best hypothesis.
    """
    noise = matrix.estimate_noise()
    constant_log_bayes_factors = calibration.compute_log_bayes_factor(
        matrix.similarity.sum(axis=0), matrix.weight.sum(axis=0), noise
    )
    gain = _compute_gain_bound(matrix, calibration, noise)
    if not expect_other_takes and gain < _MIN_LOG_LIKELIHOOD_GAIN:
        columns = np.full(len(matrix.similarity), constant_log_bayes_factors.argmax())
        log_odds = compute_unmatched_end_log_odds(matrix, columns, speech_mask, calibration, noise)
        return PathSearchResult(evidence=PathEvidence(unmatched_end=log_odds))

    base_drift = 0.0
    if embeddings.seconds > _COARSE_PASS_MIN_DURATION_S:
        base_drift, lag_range_ms = _run_coarse_pass(embeddings, range_ms, calibration)
        embeddings = _remove_drift(embeddings, base_drift)
        matrix = compute_similarity(embeddings, *lag_range_ms)
    hmm = LagHMM(matrix, range_ms, calibration, noise, has_base_drift=bool(base_drift))
    path = max(_decode_paths(hmm), key=lambda path: path.log_score)
    best = _select_hypothesis(hmm, path, embeddings, speech_mask, time_scale * (1 + base_drift))

    take_log_ratio = hmm.compute_other_take_log_likelihood() - best.log_likelihood
    missing_speech_fraction = max(0.0, 1 - hmm.speech_s.sum() / PRIORS.short_take_s)
    take_cost = PRIORS.other_take_cost + PRIORS.short_take_cost * missing_speech_fraction
    evidence = PathEvidence(
        misalignment=best.misalignment_log_odds,
        unmatched_end=compute_unmatched_end_log_odds(
            matrix, best.columns, speech_mask, calibration, noise
        ),
        other_take=take_log_ratio - take_cost,
    )
    result = PathSearchResult(evidence=evidence, other_take_log_ratio=take_log_ratio)
    time_map = best.time_map.rescale(1 + base_drift)
    if time_map.is_constant:
        return result

    shifts = np.arange(-3 * MAX_COLUMN_SHIFT, 3 * MAX_COLUMN_SHIFT + 1)
    similarity, weight = matrix.get_path_values(best.columns + shifts[:, None])
    return result._replace(
        time_map=time_map,
        log_odds=max(0.0, best.log_score - float(constant_log_bayes_factors.max())),
        shifts_ms=shifts * matrix.step_ms,
        shift_log_bayes_factors=calibration.compute_log_bayes_factor(
            similarity.sum(axis=1), weight.sum(axis=1), noise
        ),
        has_dropped_frames=best.has_dropped_frames,
    )


def _select_hypothesis(
    hmm: LagHMM, path: LagPath, embeddings: Embeddings, speech_mask: np.ndarray, time_scale: float
) -> _Hypothesis:
    """Test the Viterbi `path` against the posterior, and replace it if frames were dropped."""
    matrix = hmm.matrix
    time_map = _convert_to_time_map(path, matrix, embeddings)
    clock = Clock(time_scale, path.drift)
    # Other constant offsets are in the posterior over offsets, so an anchor excludes them here.
    is_anchored = time_map.is_constant and not hmm.has_base_drift
    posterior = hmm.compute_posterior(path, clock, is_anchored)
    viterbi = _Hypothesis(
        time_map,
        path.columns,
        path.log_score,
        hmm.compute_path_log_likelihood(path),
        compute_misalignment_log_odds(
            matrix, posterior, path.columns, time_map.breaks, speech_mask
        ),
    )
    if posterior.drop_probabilities.max() < _MIN_DROP_PROBABILITY:
        return viterbi

    if is_anchored:
        posterior = hmm.compute_posterior(path, clock, is_anchored=False)
    time_map = decode_dropped_frames(matrix, posterior, time_scale)
    columns = matrix.get_columns(time_map)
    # The caller charges for `time_scale`, which the HMM has charged for as well.
    log_likelihood = posterior.log_likelihood + PRIORS.drift_cost * (time_scale != 1)
    dropped = _Hypothesis(
        time_map,
        columns,
        path.log_score + log_likelihood - viterbi.log_likelihood,
        log_likelihood,
        compute_misalignment_log_odds(matrix, posterior, columns, time_map.breaks, speech_mask),
        has_dropped_frames=True,
    )
    is_likelier = dropped.log_likelihood > viterbi.log_likelihood
    is_no_worse = dropped.misalignment_log_odds < max(
        viterbi.misalignment_log_odds, _NEGLIGIBLE_LOG_ODDS
    )
    return dropped if is_likelier and is_no_worse else viterbi


def _decode_paths(hmm: LagHMM) -> list[LagPath]:
    """Return the best path under each hypothesis."""
    paths = [hmm.decode_breaks(0.0), hmm.decode_turn_taking()]
    drift = hmm.estimate_drift()
    if not drift:
        return paths
    drift_path = hmm.decode_breaks(drift)
    paths.append(drift_path)
    # The free path absorbs a small jump into its slope, so refit the drift given the breaks.
    break_blocks = [segment.start for segment in drift_path.segments[1:]]
    if break_blocks:
        refitted_drift = hmm.estimate_drift(break_blocks)
        if refitted_drift not in (0.0, drift):
            paths.append(hmm.decode_breaks(refitted_drift))
    return paths


def _compute_gain_bound(matrix: SimilarityMatrix, calibration: Calibration, noise: float) -> float:
    """Return the log-likelihood gained over a constant offset if each window takes its best lag."""
    similarity, weight = matrix.sum_windows(_GAIN_WINDOW_S)
    scores = calibration.compute_log_likelihood_ratio(similarity, weight, noise, calibration.match)
    # A constant offset lies between two lags, and each window may score higher at either.
    adjacent_maxima = np.maximum(scores[:, 1:], scores[:, :-1])
    return float(scores.max(axis=1).sum() - adjacent_maxima.sum(axis=0).max())


def _run_coarse_pass(
    embeddings: Embeddings, range_ms: tuple[float, float], calibration: Calibration
) -> tuple[float, tuple[float, float]]:
    """Return a coarse drift, and the range of lags that the path covers after its removal."""
    margin_ms = 1000 * MAX_DRIFT * embeddings.seconds + _MAX_TOTAL_JUMP_MS
    coarse = _downsample_embeddings(embeddings, max(1, round(_COARSE_STEP_S * embeddings.rate)))
    matrix = compute_similarity(
        coarse, range_ms[0] - margin_ms, range_ms[1] + margin_ms, _COARSE_BLOCK_S
    )
    hmm = LagHMM(matrix, range_ms, calibration, matrix.estimate_noise())
    drift = float(np.clip(hmm.fit_slope(hmm.split_free_path()), -MAX_DRIFT, MAX_DRIFT))
    if abs(drift) * 1000 * embeddings.seconds < _COARSE_MIN_DRIFT_MS:
        drift = 0.0

    if hmm.matched_mask.any():
        path_lags_ms = matrix.lags_ms[hmm.free_path] - 1000 * drift * matrix.times_s
        lags_ms = path_lags_ms[hmm.matched_mask]
    else:
        lags_ms = np.array(range_ms).mean(keepdims=True)
    median_ms = np.median(lags_ms)
    low_ms = max(lags_ms.min(), median_ms - _MAX_TOTAL_JUMP_MS)
    high_ms = min(lags_ms.max(), median_ms + _MAX_TOTAL_JUMP_MS)
    return drift, (float(low_ms - CONTEXT_MS), float(high_ms + CONTEXT_MS))


def _downsample_embeddings(embeddings: Embeddings, factor: int) -> Embeddings:
    """Average every `factor` frames, and the audio down to the same rate."""

    def average_blocks(vectors: np.ndarray, size: int) -> np.ndarray:
        return np.add.reduceat(vectors, np.arange(0, len(vectors), size)) / np.float32(size)

    audio_factor = factor * embeddings.ratio
    return Embeddings(
        ultrasound=average_blocks(embeddings.ultrasound[0], factor)[None],
        audio=average_blocks(embeddings.audio, audio_factor),
        audible=embeddings.audible[::audio_factor],
        audio_rate=embeddings.rate / factor,
    )


def _remove_drift(embeddings: Embeddings, drift: float) -> Embeddings:
    """Resample the ultrasound sequence to the audio's clock, by nearest neighbour."""
    resampled_count = int((embeddings.ultrasound.shape[1] - 1) * (1 + drift)) + 1
    indices = np.rint(np.arange(resampled_count) / (1 + drift)).astype(int)
    return replace(embeddings, ultrasound=embeddings.ultrasound[:, indices])


def _convert_to_time_map(
    path: LagPath, matrix: SimilarityMatrix, embeddings: Embeddings
) -> TimeMap:
    """Interpolate each segment's offset between lags, and locate each break to one frame."""
    starts = [segment.start for segment in path.segments]
    similarity, _ = matrix.get_path_values(path.columns + COLUMN_SHIFTS[:, None])
    segment_curves = np.add.reduceat(similarity, starts, axis=1).T
    offsets_ms = []
    for segment, curve in zip(path.segments, segment_curves, strict=True):
        shift_ms = interpolate_peak(COLUMN_SHIFTS * matrix.step_ms, curve, int(curve.argmax()))
        offsets_ms.append(matrix.lags_ms[segment.column] + shift_ms)

    boundaries_s = np.append(starts, len(matrix.similarity)) * matrix.block_s
    breaks = []
    for index, (before_ms, after_ms) in enumerate(pairwise(offsets_ms)):
        previous_s, boundary_s, next_s = boundaries_s[index : index + 3]
        start_s = max(previous_s, boundary_s - _BREAK_SEARCH_RADIUS_S)
        end_s = min(next_s, boundary_s + _BREAK_SEARCH_RADIUS_S)
        drift_ms = 1000 * path.drift * boundary_s
        at_s = _locate_break(embeddings, start_s, end_s, before_ms + drift_ms, after_ms + drift_ms)
        jump_ms = float(after_ms - before_ms)
        breaks.append(Break(round(at_s, 3), round(jump_ms, 1)))
    return TimeMap(round(float(offsets_ms[0]), 1), round(path.drift, 7), tuple(sorted(breaks)))


def _locate_break(
    embeddings: Embeddings, start_s: float, end_s: float, before_ms: float, after_ms: float
) -> float:
    """Return the change point from lag `before_ms` to `after_ms` that maximises the similarity."""
    # After a negative jump, this many frames have no audio and match at neither lag.
    gap_size = round(max(before_ms - after_ms, 0) / 1000 * embeddings.rate)
    first_frame = max(round(start_s * embeddings.rate) - gap_size, 0)
    last_frame = round(end_s * embeddings.rate) + gap_size
    frames = np.arange(embeddings.ultrasound.shape[1])[first_frame : last_frame + 1]
    ultrasound = embeddings.ultrasound[0, frames]
    gap_size = min(gap_size, len(frames) - 1)

    def accumulate_similarity(lag_ms: float) -> np.ndarray:
        audio = get_audio_at_lag(embeddings, frames, lag_ms)
        return np.cumsum(np.einsum("ij,ij->i", ultrasound, audio))

    before = accumulate_similarity(before_ms)
    after = accumulate_similarity(after_ms)
    scores = before[: len(frames) - gap_size] - after[gap_size:]
    return float((frames[scores.argmax()] + 0.5) / embeddings.rate)
