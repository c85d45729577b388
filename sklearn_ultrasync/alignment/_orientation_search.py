"""Estimate a recording that has its own audio: each orientation, then the standard rate errors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from ._confidence import extend_range, get_covariance_calibration, replace_confidence
from ._estimates import Estimate, replace_reason
from ._hmm import MAX_DRIFT
from ._reasons import STANDARD_DRIFTS, ReasonCode, describe_time_map, make_reason
from ._scoring import (
    PairScores,
    SearchSettings,
    get_best_scores,
    is_decisive,
    score_stream_pair,
    select_estimate,
)
from ._similarity import Embeddings, StreamPair, estimate_noise, get_audio_at_times

#: Takes a time scale, and yields the stream pairs of each orientation. They are embedded with the
#: frame rate divided by the time scale.
type StreamEmbedder = Callable[[float], Iterable[Sequence[StreamPair]]]

#: The time scales of the standard rate errors that exceed the drift of the path search.
_TIME_SCALES = np.array([1 + drift for drift in STANDARD_DRIFTS if abs(drift) > MAX_DRIFT])
#: Rates are screened on the excerpt of this length, within the first seconds, that varies most.
_SCREENING_EXCERPT_S = 10.0
_SCREENING_LIMIT_S = 60.0
#: A rate is embedded if screening gives it this log-likelihood ratio, and this gain over 1.
_MIN_SCREENING_LOG_RATIO = 3.0
_MIN_SCREENING_GAIN = 1.5
#: Added to the weight of each lag, which keeps a short overlap from scoring highest by chance.
_PRIOR_WEIGHT_S = 0.5


class _Result(NamedTuple):
    """The outcome of the search at one time scale."""

    estimate: Estimate
    pair_scores: list[PairScores]

    @property
    def log_score(self) -> float:
        return get_best_scores(self.pair_scores).log_score


def estimate_alignment(embed_streams: StreamEmbedder, search: SearchSettings) -> Estimate:
    """Estimate a recording's time map.

    Parameters
    ----------
    embed_streams : callable
        Takes a time scale, and yields a list of :class:`StreamPair` for each orientation, embedded
        as if the frame rate were divided by that scale. It is called with 1, and at most once more.
    search : SearchSettings
        The settings.

    Returns
    -------
    Estimate
        Its time map is relative to the stated frame rate.
    """
    stated = _search_orientations(embed_streams(1.0), search)
    estimate = stated.estimate
    fits_constant_offset = estimate.status == "ok" and estimate.time_map.is_constant
    if fits_constant_offset or not search.allows_time_maps or np.isnan(estimate.offset_ms):
        return estimate
    time_scale = _screen_time_scales(stated.pair_scores, search)
    if time_scale == 1:
        return estimate

    rescaled = _search_orientations(
        embed_streams(time_scale), replace(search, time_scale=time_scale)
    )
    if np.isnan(rescaled.estimate.offset_ms):
        return estimate
    log_odds = rescaled.log_score - stated.log_score
    alternative = _convert_to_stated_clock(rescaled, time_scale)
    if log_odds > 0:
        estimate, alternative = alternative, estimate
    if estimate.time_map.agrees_with(alternative.time_map, estimate.seconds[0]):
        return estimate
    return _discount_estimate(estimate, float(special.expit(abs(log_odds))))


def _search_orientations(
    orientations: Iterable[Sequence[StreamPair]], search: SearchSettings
) -> _Result:
    """Score one orientation after the other, and stop as soon as the result is decisive."""
    pair_scores: list[PairScores] = []
    for stream_pairs in orientations:
        pair_scores += [score_stream_pair(pair, search) for pair in stream_pairs]
        estimate = select_estimate(pair_scores, search)
        if is_decisive(pair_scores, estimate, search):
            break
    return _Result(estimate, pair_scores)


def _screen_time_scales(pair_scores: Sequence[PairScores], search: SearchSettings) -> float:
    """Return the standard time scale at which the existing embeddings match best, or else 1."""
    time_scales = np.array([1, *_TIME_SCALES])
    log_ratios = np.max(
        [_score_time_scales(scores.prepared, time_scales, search) for scores in pair_scores], axis=0
    )
    threshold = max(_MIN_SCREENING_LOG_RATIO, log_ratios[0] + _MIN_SCREENING_GAIN)
    if log_ratios.max() < threshold:
        return 1.0
    return float(time_scales[log_ratios.argmax()])


def _score_time_scales(
    embeddings: Embeddings, time_scales: np.ndarray, search: SearchSettings
) -> np.ndarray:
    """Return for each time scale the maximum log-likelihood ratio of one excerpt."""
    ultrasound = embeddings.ultrasound[0, : round(_SCREENING_LIMIT_S * embeddings.rate)]
    ultrasound_norms = np.linalg.norm(ultrasound, axis=1)
    excerpt_size = min(round(_SCREENING_EXCERPT_S * embeddings.rate), len(ultrasound))
    first_frame = sliding_window_view(ultrasound_norms, excerpt_size).sum(axis=1).argmax()
    frames = first_frame + np.arange(excerpt_size)

    # Row 0 of `audio` is at the lowest lag from frame 0.
    first_lag, last_lag = np.rint(
        np.array(extend_range(search.range_ms)) / 1000 * embeddings.audio_rate
    ).astype(int)
    lag_count = last_lag - first_lag + 1
    first_steps = np.rint(time_scales[:, None] * embeddings.ratio * frames).astype(int)
    audio_times_s = (first_lag + np.arange(first_steps.max() + lag_count)) / embeddings.audio_rate
    audio = get_audio_at_times(embeddings, audio_times_s)
    products = sliding_window_view(ultrasound[frames] @ audio.T, lag_count, axis=1)
    audio_norms = sliding_window_view(np.linalg.norm(audio, axis=1), lag_count)

    calibration = get_covariance_calibration(search.calibration)
    log_ratios = []
    for time_scale, steps in zip(time_scales, first_steps, strict=True):
        frame_s = time_scale / embeddings.rate
        similarity = frame_s * products[np.arange(excerpt_size), steps].sum(axis=0)
        weight = frame_s * ultrasound_norms[frames] @ audio_norms[steps]
        noise = estimate_noise(similarity, weight)
        z_scores = similarity / np.sqrt(
            calibration.compute_variance(noise) * (weight + _PRIOR_WEIGHT_S)
        )
        log_ratios.append(z_scores.max().clip(0) ** 2 / 2)
    return np.array(log_ratios)


def _convert_to_stated_clock(result: _Result, time_scale: float) -> Estimate:
    """Convert the estimate of frames that were embedded at `time_scale`, and describe its map."""
    estimate = result.estimate
    time_map = estimate.time_map.rescale(time_scale)
    ultrasound_s, audio_s = estimate.seconds
    converted = replace(
        estimate,
        drift=time_map.drift,
        breaks=time_map.breaks,
        seconds=(ultrasound_s / time_scale, audio_s),
        weak=False,
    )
    has_dropped_frames = get_best_scores(result.pair_scores).path_result.has_dropped_frames
    description = describe_time_map(time_map, has_dropped_frames)
    if estimate.status == "ok":
        return replace_reason(converted, description)
    previous_description = describe_time_map(estimate.time_map, has_dropped_frames)
    doubt = estimate.reason.removesuffix(previous_description.message).strip()
    return replace(converted, reason=f"{doubt} {description.message}")


def _discount_estimate(estimate: Estimate, probability: float) -> Estimate:
    """Multiply the confidence by the `probability` of the estimate's rate against another."""
    discounted = replace(estimate, intact=estimate.intact * probability)
    discounted = replace_confidence(discounted, estimate.confidence * probability)
    if estimate.status != "ok":
        return replace(discounted, status=estimate.status)
    if discounted.status == "ok":
        return discounted
    reason = make_reason(ReasonCode.ALTERNATIVE_RATE).append_message(estimate.reason)
    return replace_reason(discounted, reason)
