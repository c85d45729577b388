"""Detect a second voice that says the same words: choral speech, or delayed auditory feedback.

The louder voice matches best, and need not be the imaged speaker's. The quieter one is found by
subtracting the best match from the audio embeddings, which also removes that match's side lobes.
"""

from dataclasses import replace

import numpy as np

from ..time_map import TimeMap
from ._confidence import PEAK_WIDTH_MS, Calibration
from ._estimates import Estimate, replace_reason
from ._reasons import ReasonCode, make_reason
from ._similarity import Embeddings, compute_similarity, estimate_noise

#: Voices that are further apart take turns, and each has a peak of its own.
_MAX_DELAY_MS = 700.0
#: Overlapping voices lower the correlation below this fraction of ``Calibration.match``.
_MAX_RELATIVE_CORRELATION = 0.95
#: A single voice rarely reaches this z-score at any delay.
_MIN_DETECTION_Z = 3.5


def compute_second_voice_z(
    embeddings: Embeddings, time_map: TimeMap, lags_ms: np.ndarray, calibration: Calibration
) -> np.ndarray:
    """Return ``Estimate.second_voice_z``, for the output of :func:`prepare_embeddings`."""
    z_scores = np.zeros(len(lags_ms), np.float32)
    (ultrasound,) = embeddings.ultrasound
    times_s = np.arange(len(ultrasound)) / embeddings.rate
    map_lags_ms = 1000 * (time_map.audio_times(times_s) - times_s)
    low_ms, high_ms = np.nanmin(map_lags_ms), np.nanmax(map_lags_ms)
    distances_ms = np.maximum(low_ms - lags_ms, lags_ms - high_ms)
    is_tested = (distances_ms > PEAK_WIDTH_MS) & (distances_ms <= _MAX_DELAY_MS)
    if high_ms - low_ms > _MAX_DELAY_MS or not is_tested.any():
        return z_scores

    audio = embeddings.audio
    frame_times_s = time_map.ultrasound_times(np.arange(len(audio)) / embeddings.audio_rate)
    frames = np.rint(np.nan_to_num(frame_times_s * embeddings.rate, nan=-1)).astype(int)
    has_frame = (frames >= 0) & (frames < len(ultrasound)) & embeddings.audible
    aligned = ultrasound[frames * has_frame] * has_frame[:, None]
    similarity = np.vdot(aligned, audio)
    aligned_power = np.einsum("ij,ij->i", aligned, aligned)
    weight = np.sqrt(aligned_power * np.einsum("ij,ij->i", audio, audio)).sum()
    if not 0 < similarity < _MAX_RELATIVE_CORRELATION * calibration.match * weight:
        return z_scores

    residual = replace(embeddings, audio=audio - similarity / aligned_power.sum() * aligned)
    inset_ms = (lags_ms[1] - lags_ms[0]) / 4  # Keeps rounding from widening the grid.
    matrix = compute_similarity(residual, lags_ms[0] + inset_ms, lags_ms[-1] - inset_ms)
    similarities, weights = matrix.similarity.sum(axis=0), matrix.weight.sum(axis=0)
    variance = (calibration.noise**2 + estimate_noise(similarities, weights) ** 2) / 2
    z_scores[is_tested] = (similarities / np.sqrt(variance * np.maximum(weights, 0.1)))[is_tested]
    return z_scores


def add_second_voice(estimate: Estimate, time_map: TimeMap, z_scores: np.ndarray) -> Estimate:
    """Store `z_scores`. If they show a second voice, make it as probable as that of `time_map`."""
    estimate = replace(estimate, second_voice_z=z_scores)
    if z_scores.max() < _MIN_DETECTION_Z:
        return estimate
    lags_ms = estimate.lags_ms
    delay_ms = lags_ms[z_scores.argmax()] - time_map.offset_ms
    if time_map.is_constant:
        shifted = np.interp(lags_ms - delay_ms, lags_ms, estimate.support).astype(np.float32)
        in_peak = np.abs(lags_ms - time_map.offset_ms - delay_ms) <= PEAK_WIDTH_MS
        support = np.maximum(estimate.support, shifted, where=in_peak, out=estimate.support.copy())
        estimate = replace(estimate, support=support)
    else:
        estimate = replace(estimate, intact=estimate.intact / 2)
    return replace_reason(estimate, make_reason(ReasonCode.SECOND_VOICE, delay_ms=abs(delay_ms)))
