"""The signals that plots and pages present: tongue motion and the audio on one time axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..audit import with_own_cut
from ..preprocessing import SAMPLE_RATE, UltrasoundDecimator, compute_mel_power, make_htk_mel_bank
from ..time_map import Break, TimeMap
from ..utterance import Utterance, time_to_index

_COLUMN_COUNT = 320
_BAND_COUNT = 32
_DYNAMIC_RANGE_DB = 60
_MOTION_SIGMA_S = 0.024
_LOUDNESS_RATE_HZ = 10
#: Added to each timing error, so that loudness selects the excerpt of a recording without any.
_MIN_ERROR_S = 0.01
_PLAYBACK_PEAK = 0.8


class Traces(NamedTuple):
    """An excerpt of a recording on the audio's clock.

    Attributes
    ----------
    times_s : ndarray of shape (columns,)
        The audio time of each column.
    spectrogram : ndarray of shape (bands, columns)
        Mel bands from low to high, from 0 (60 dB below the maximum) to 1.
    before, after : ndarray of shape (columns,)
        The rate of change of the image, from 0 to 1, at the stored and at the estimated offset.
        NaN where there is no ultrasound or no such offset.
    """

    times_s: np.ndarray
    spectrogram: np.ndarray
    before: np.ndarray
    after: np.ndarray


def trace_alignment(
    utterance: Utterance,
    offset_ms: float,
    *,
    drift: float = 0.0,
    breaks: Sequence[Break] = (),
    max_seconds: float = 5.0,
) -> Traces:
    """Compute the traces of an excerpt, at the stored and at a given offset.

    The excerpt is the loudest. With drift or breaks, it is the one whose speech is furthest out.

    Parameters
    ----------
    utterance : Utterance
        The recording.
    offset_ms : float
    drift : float, default=0.0
    breaks : sequence of alignment.Break, default=()
        The fields of the :class:`~sklearn_ultrasync.alignment.TimeMap` for ``Traces.after``.
    max_seconds : float, default=5.0
        The maximum length of the excerpt.

    Returns
    -------
    Traces
    """
    signal = utterance.read_audio()
    time_map = TimeMap(offset_ms, drift, tuple(breaks))
    stored_ms = np.nan if utterance.offset_ms is None else utterance.offset_ms
    start_s = _select_excerpt(signal, max_seconds, time_map, stored_ms)
    end_s = min(start_s + max_seconds, len(signal) / SAMPLE_RATE)
    times_s = np.linspace(start_s, end_s, _COLUMN_COUNT)

    decimator = UltrasoundDecimator(frame_rate=50, shape=(24, 32), pooling="mean")
    frames, frame_rate = decimator.transform([utterance])[0].ultrasound()
    motion = compute_motion(frames, frame_rate)
    motion_range = max(np.quantile(motion, 0.99) - motion.min(), 1e-6)
    motion = ((motion - motion.min()) / motion_range).clip(0, 1)

    def interpolate_motion(time_map: TimeMap) -> np.ndarray:
        frame_positions = time_map.ultrasound_times(times_s) * frame_rate
        return np.interp(frame_positions, np.arange(len(motion)), motion, left=np.nan, right=np.nan)

    return Traces(
        times_s=times_s,
        spectrogram=compute_spectrogram(signal, times_s),
        before=interpolate_motion(TimeMap(stored_ms)),
        after=interpolate_motion(time_map),
    )


def trace_time_map(
    utterance: Utterance, time_map: TimeMap, *, sound: str = "", fan: str = "", audio: str = ""
) -> Traces:
    """Compute the traces of one channel and one fan along a time map.

    Parameters
    ----------
    utterance : Utterance
        The recording, which can be a clip in a recorder's audio.
    time_map : alignment.TimeMap
        The map for ``Traces.after``.
    sound, fan, audio : str, optional
        As in the report's columns of these names.

    Returns
    -------
    Traces
    """
    excerpt, excerpt_start_ms = with_own_cut(utterance, time_map, audio)
    traces = trace_alignment(
        excerpt.select_streams(sound, fan),
        time_map.offset_ms - excerpt_start_ms,
        drift=time_map.drift,
        breaks=time_map.breaks,
    )
    return traces._replace(times_s=traces.times_s + excerpt_start_ms / 1000)


def _select_excerpt(
    signal: np.ndarray, duration_s: float, time_map: TimeMap, stored_ms: float
) -> float:
    """Return the start in seconds of the window with the largest loudness times timing error."""
    block_starts = np.arange(0, len(signal), SAMPLE_RATE // _LOUDNESS_RATE_HZ)
    # The fourth root of the energy keeps a single loud block from dominating a window.
    loudness = np.add.reduceat(signal**2, block_starts) ** 0.25
    times_s = block_starts / SAMPLE_RATE
    reference_ms = time_map.offset_ms if np.isnan(stored_ms) else stored_ms
    errors_s = np.abs(times_s - reference_ms / 1000 - time_map.ultrasound_times(times_s))
    weights = loudness * (np.nan_to_num(errors_s) + _MIN_ERROR_S)
    window_length = min(len(weights), round(_LOUDNESS_RATE_HZ * duration_s))
    window_sums = np.convolve(weights, np.ones(window_length), mode="valid")
    return float(window_sums.argmax() / _LOUDNESS_RATE_HZ)


def compute_spectrogram(
    signal: np.ndarray, times_s: np.ndarray, band_count: int = _BAND_COUNT
) -> np.ndarray:
    """Compute a pre-emphasised log-mel spectrogram for display.

    Parameters
    ----------
    signal : ndarray of shape (samples,)
        Audio at ``preprocessing.SAMPLE_RATE``.
    times_s : ndarray of shape (columns,)
        The centre of each analysis window.
    band_count : int, default=32
        The number of mel bands.

    Returns
    -------
    ndarray of shape (band_count, columns)
        From 0 (60 dB below the maximum) to 1.
    """
    centre_indices = np.rint(time_to_index(times_s, SAMPLE_RATE)).astype(int)
    emphasised = np.diff(signal, prepend=signal[:1])
    power = compute_mel_power(emphasised, centre_indices, make_htk_mel_bank(band_count)).T
    decibels = 10 * np.log10(power / (power.max() + 1e-20) + 1e-20)
    return (1 + decibels / _DYNAMIC_RANGE_DB).clip(0, 1)


def compute_motion(frames: np.ndarray, fps: float) -> np.ndarray:
    """Compute the Euclidean norm of the smoothed time derivative of each frame.

    Parameters
    ----------
    frames : ndarray of shape (frames, scanlines, samples)
        Downsampled frames. At full resolution, speckle would dominate the result.
    fps : float
        Their frame rate.

    Returns
    -------
    ndarray of shape (frames,)
        In arbitrary units.
    """
    sigma_frames = max(_MOTION_SIGMA_S * fps, 0.5)
    compressed = np.sqrt(frames, dtype=np.float32)
    derivative = ndimage.gaussian_filter1d(compressed, sigma_frames, axis=0, order=1)
    return np.sqrt(np.einsum("ijk,ijk->i", derivative, derivative))


def normalise_peak(signal: np.ndarray) -> np.ndarray:
    """Scale audio for playback, with a limit on the gain for silence.

    Parameters
    ----------
    signal : ndarray of shape (samples,)
        Audio with a full scale of 1.

    Returns
    -------
    ndarray of shape (samples,)
        The audio with a peak amplitude of 0.8.
    """
    return _PLAYBACK_PEAK * signal / max(np.abs(signal).max(), 1e-4)
