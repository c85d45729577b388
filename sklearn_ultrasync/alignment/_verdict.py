"""The verdict on a stored offset. No other step of the alignment receives the stored offset."""

from dataclasses import replace

import numpy as np

from ..time_map import TimeMap
from ._confidence import (
    PEAK_WIDTH_MS,
    SPEAKER_BIAS_MS,
    compute_recording_posterior,
    compute_tolerance_probability,
    interpolate_peak,
    replace_offset,
)
from ._estimates import Estimate, replace_reason
from ._reasons import Reason, ReasonCode, make_range_reason, make_reason

#: The prior odds of a distant alternative against a match at the stored offset.
_ALTERNATIVE_PRIOR_ODDS = 1 / 100
#: The prior is flat within this distance of the stored offset, so it cannot sharpen a broad peak.
_FLAT_PRIOR_RADIUS_MS = 200.0
#: A stored offset is not corrected if a lag within this range of it has this log Bayes factor,
#: or this z-score beside a louder voice.
_STORED_MATCH_RANGE_MS = (-45, 45)
_STORED_MATCH_LOG_BAYES_FACTOR = 3.0
_STORED_MATCH_Z = 1.8


def check_stored_offset(stored_ms: float, estimate: Estimate) -> tuple[str, Estimate]:
    """Decide whether to keep, correct or check a stored offset.

    Parameters
    ----------
    stored_ms : float
        The stored offset, or NaN if there is none.
    estimate : Estimate
        The recording's estimate.

    Returns
    -------
    action : {"keep", "correct", "check"}
        The verdict.
    estimate : Estimate
        Unchanged, unless the stored offset breaks a tie or cannot be refuted.
    """
    if np.isnan(estimate.offset_ms):
        return "check", estimate
    if estimate.status == "uncertain":
        inferred = _infer_from_stored_offset(stored_ms, estimate) if estimate.weak else None
        return ("check", estimate) if inferred is None else ("keep", inferred)
    if _is_within_tolerance(stored_ms, estimate):
        return "keep", estimate
    reason = _get_unrefuted_reason(stored_ms, estimate)
    if reason is None:
        return "correct", estimate
    return "check", replace_reason(estimate, reason.append_message(estimate.reason))


def _compute_errors_ms(stored_ms: float, estimate: Estimate) -> np.ndarray:
    """Return stored minus estimated audio time at each segment's ends, as (n_segments, 2)."""
    segments = estimate.time_map.get_segments()
    duration_s = estimate.seconds[0]
    ends_s = np.array([[max(s.start_s, 0), min(s.end_s, duration_s)] for s in segments])
    shifts_s = np.array([[segment.shift_s] for segment in segments])
    estimated_s = shifts_s + (1 + estimate.drift) * ends_s
    return 1000 * (TimeMap(stored_ms).audio_times(ends_s) - estimated_s)


def _is_within_tolerance(stored_ms: float, estimate: Estimate) -> bool:
    errors_ms = _compute_errors_ms(stored_ms, estimate)
    low_ms, high_ms = estimate.tolerance_ms
    # The margin allows for the estimate's own error. Inside the credible interval a correction
    # would not be an improvement, so there is none.
    margin_ms = 0 if estimate.low_ms <= stored_ms <= estimate.high_ms else SPEAKER_BIAS_MS
    return bool(((errors_ms > low_ms + margin_ms) & (errors_ms < high_ms - margin_ms)).all())


def _infer_from_stored_offset(stored_ms: float, estimate: Estimate) -> Estimate | None:
    """Lower the prior of distant alternatives, and return the estimate if that confirms it."""
    lags_ms = estimate.lags_ms
    is_near = np.abs(lags_ms - stored_ms) <= _FLAT_PRIOR_RADIUS_MS
    if not is_near.any():
        return None
    posterior = compute_recording_posterior(estimate)
    is_alternative = ~is_near
    mode = int(posterior.argmax())
    if not is_near[mode]:
        # In a drill every offset is near some peak, so only the highest peak is discounted.
        is_alternative &= np.abs(lags_ms - lags_ms[mode]) <= _FLAT_PRIOR_RADIUS_MS
    removed_mass = (1 - _ALTERNATIVE_PRIOR_ODDS) * posterior * is_alternative
    if removed_mass.sum() < (1 - estimate.min_confidence) / 2:
        return None  # The uncertainty has another cause than alternative offsets.

    offset_ms = interpolate_peak(lags_ms, estimate.support, int(np.argmax(posterior * is_near)))
    posterior = (posterior - removed_mass) / (1 - removed_mass.sum())
    inferred = replace_offset(estimate, offset_ms, posterior)
    if inferred.status != "ok" or not _is_within_tolerance(stored_ms, inferred):
        return None
    alternative_ms = lags_ms[removed_mass.argmax()]
    reason = make_reason(ReasonCode.STORED_OFFSET_PREFERRED, offset_ms=alternative_ms)
    return replace_reason(replace(inferred, status="inferred", weak=False), reason)


def _get_unrefuted_reason(stored_ms: float, estimate: Estimate) -> Reason | None:
    """Return why a confident estimate does not refute a different stored offset, or None."""
    lags_ms = estimate.lags_ms
    if np.isnan(stored_ms) or not len(estimate.support):
        return None
    if not lags_ms[0] <= stored_ms <= lags_ms[-1]:
        ultrasound_s, audio_s = estimate.seconds
        if not -ultrasound_s < stored_ms / 1000 < audio_s:
            return None  # The signals would not overlap.
        return make_range_reason(ReasonCode.STORED_OFFSET_NOT_SEARCHED, stored_ms)
    if estimate.time_map.is_constant and estimate.low_ms <= stored_ms <= estimate.high_ms:
        return make_reason(ReasonCode.STORED_OFFSET_IN_INTERVAL)

    is_near = compute_tolerance_probability(stored_ms, lags_ms, _STORED_MATCH_RANGE_MS) > 0.5
    second_voice_z = estimate.second_voice_z
    if len(second_voice_z) and second_voice_z[is_near].max() >= _STORED_MATCH_Z:
        return make_reason(ReasonCode.STORED_OFFSET_MATCHES)

    errors_ms = _compute_errors_ms(stored_ms, estimate)
    radius_ms = 1.5 * PEAK_WIDTH_MS
    if ((errors_ms.min(axis=1) < radius_ms) & (errors_ms.max(axis=1) > -radius_ms)).any():
        return None  # Any evidence at the stored offset comes from the estimate's own peak.
    if estimate.support[is_near].max() >= _STORED_MATCH_LOG_BAYES_FACTOR:
        return make_reason(ReasonCode.STORED_OFFSET_MATCHES)
    return None
