"""Compare the two streams along a given time map, such as one that a person is editing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..speech import fill_short_pauses
from ..time_map import TimeMap
from ._confidence import DEFAULT_CALIBRATIONS, interpolate_peak
from ._similarity import (
    Embeddings,
    StreamPair,
    compute_similarity,
    get_audio_at_times,
    prepare_embeddings,
)

_CURVE_STEP_S = 0.1
_SMOOTHING_STD_S = 0.25
_MIN_PAUSE_S = 0.25
#: The match is undefined where the smoothed product of the vectors' norms is below this.
_MIN_WEIGHT = 0.08


def compute_match_curve(
    stream_pairs: Sequence[StreamPair], time_map: TimeMap, rule: str = "covariance"
) -> tuple[np.ndarray, np.ndarray]:
    """Measure how well the streams match along a time map.

    Parameters
    ----------
    stream_pairs : sequence of StreamPair
        The recording's fans, orientations and channels. The one that matches best is used.
    time_map : TimeMap
        The alignment to evaluate.
    rule : {"covariance", "distance", "canonical"}, default="covariance"
        The rule of the model's calibration.

    Returns
    -------
    times_s : ndarray of shape (n_times,)
        Ultrasound times, about 0.1 s apart.
    match : ndarray of shape (n_times,)
        The local correlation as a fraction of that of aligned speech, clipped to 0 to 1. It is
        NaN where there is nothing to compare: in pauses, frozen frames and lost audio.
    """
    prepared = [_prepare_pair(pair, time_map, rule) for pair in stream_pairs]
    times_s = np.arange(prepared[0].ultrasound.shape[1]) / prepared[0].rate
    audio_times_s = time_map.audio_times(times_s)
    comparisons = [_compare_frames(embeddings, audio_times_s) for embeddings in prepared]
    best_index = int(np.argmax([similarity.sum() for similarity, _ in comparisons]))
    is_speech = _get_speech_at_times(stream_pairs[best_index], audio_times_s)

    sigma = _SMOOTHING_STD_S * prepared[0].rate
    similarity, weight = ndimage.gaussian_filter1d(
        np.array(comparisons[best_index]) * is_speech, sigma
    )
    correlation = similarity / np.maximum(weight, _MIN_WEIGHT)
    match = np.clip(correlation / DEFAULT_CALIBRATIONS["covariance"].match, 0, 1)
    match[(weight < _MIN_WEIGHT) | ~is_speech] = np.nan
    stride = max(1, round(_CURVE_STEP_S * prepared[0].rate))
    return times_s[::stride], match[::stride]


def find_segment_offset(
    stream_pairs: Sequence[StreamPair],
    time_map: TimeMap,
    start_s: float,
    end_s: float,
    reach_s: float,
    rule: str = "covariance",
) -> float:
    """Find the shift of a time map that aligns one interval of the ultrasound best.

    Parameters
    ----------
    stream_pairs : sequence of StreamPair
        The recording's fans, orientations and channels. The one that matches best is used.
    time_map : TimeMap
        The current alignment.
    start_s, end_s : float
        The interval, in ultrasound time.
    reach_s : float
        The largest shift to try, in either direction.
    rule : {"covariance", "distance", "canonical"}, default="covariance"
        The rule of the model's calibration.

    Returns
    -------
    float
        The milliseconds to add to the interval's offset. It is 0 if no shift matches.
    """
    best_similarity = 0.0
    best_shift_ms = 0.0
    for pair in stream_pairs:
        embeddings = _prepare_pair(pair, time_map, rule)
        times_s = np.arange(embeddings.ultrasound.shape[1]) / embeddings.rate
        frames = np.flatnonzero((times_s >= start_s) & (times_s < end_s))
        audio_times_s = time_map.audio_times(times_s[frames])
        has_audio = np.isfinite(audio_times_s)
        if not has_audio.any():
            break
        # Put the frames on the audio's grid, so that each shift is a constant lag.
        steps = np.rint(audio_times_s[has_audio] * embeddings.audio_rate).astype(int)
        warped = np.zeros((np.ptp(steps) + 1, embeddings.audio.shape[1]), np.float32)
        warped[steps - steps.min()] = embeddings.ultrasound[0, frames[has_audio]]
        first_ms = 1000 * steps.min() / embeddings.audio_rate
        matrix = compute_similarity(
            replace(embeddings, ultrasound=warped[None], ratio=1),
            first_ms - 1000 * reach_s,
            first_ms + 1000 * reach_s,
        )
        curve = matrix.similarity.sum(axis=0)
        if curve.max() > best_similarity:
            best_similarity = curve.max()
            best_shift_ms = interpolate_peak(matrix.lags_ms - first_ms, curve, int(curve.argmax()))
    return round(best_shift_ms, 1)


def _prepare_pair(pair: StreamPair, time_map: TimeMap, rule: str) -> Embeddings:
    return prepare_embeddings(pair, rule, (time_map.offset_ms, time_map.offset_ms))


def _get_speech_at_times(pair: StreamPair, audio_times_s: np.ndarray) -> np.ndarray:
    """Return whether the audio has speech, or a short pause in speech, at each time."""
    rate = pair.embeddings.audio_rate
    is_speech = fill_short_pauses(pair.get_speech_mask(), round(_MIN_PAUSE_S * rate) | 1)
    step_times_s = np.arange(len(is_speech)) / rate
    return np.interp(audio_times_s, step_times_s, is_speech, left=0, right=0) > 0.5


def _compare_frames(
    embeddings: Embeddings, audio_times_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's dot product with the audio at its time, and the product of the norms."""
    (ultrasound,) = embeddings.ultrasound
    audio = get_audio_at_times(embeddings, audio_times_s)
    weight = np.linalg.norm(ultrasound, axis=1) * np.linalg.norm(audio, axis=1)
    return np.einsum("ij,ij->i", ultrasound, audio), weight
