"""Speech channel selection and voice activity detection.

Channels are never averaged, because one of them often carries frame pulses.
"""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from .exceptions import RecordingError

#: Syllables change the level by at least this much in 40 ms. Pulses, hum and hiss do not.
_MIN_SPEECH_MODULATION_DB = 0.8
_LEVEL_RATE_HZ = 200
_SMOOTHING_STEPS = 25
_MODULATION_LAG_STEPS = 8
#: Modulation is measured where the level is within this range of its maximum.
_ACTIVE_RANGE_DB = 20


def find_speech_channels(name: object, samples: np.ndarray, rate: float) -> list[int]:
    """Find the channels whose level is modulated like speech.

    Parameters
    ----------
    name : object
        The recording's name or path, for the error message.
    samples : ndarray of shape (n_samples, n_channels)
        The audio.
    rate : float
        The sample rate in Hz.

    Returns
    -------
    list of int
        At least one channel index, by descending power. Duplicate channels are omitted.

    Raises
    ------
    RecordingError
        If a sample is NaN or infinite.
    """
    if not np.isfinite(samples.sum()):
        raise RecordingError(f"{name}: the audio holds values that are not finite numbers.")
    if samples.shape[1] == 1:
        return [0]
    modulation_db, power = np.transpose([_measure_channel(signal, rate) for signal in samples.T])
    is_speech = modulation_db >= min(_MIN_SPEECH_MODULATION_DB, modulation_db.max() / 2)
    channels: list[int] = []
    for index in np.argsort(-power, kind="stable").tolist():
        signal = samples[:, index]
        is_duplicate = any(np.array_equal(signal, samples[:, other]) for other in channels)
        if is_speech[index] and not is_duplicate:
            channels.append(index)
    return channels


def extract_speech_signal(
    name: object, samples: np.ndarray, rate: float, target_rate: int
) -> np.ndarray:
    """Resample the speech channel of highest power; the others may contain only crosstalk.

    Parameters
    ----------
    name : object
        The recording's name or path, for the error message.
    samples : ndarray of shape (n_samples, n_channels)
        The audio.
    rate : float
        Its sample rate in Hz.
    target_rate : int
        The sample rate of the result in Hz.

    Returns
    -------
    ndarray of shape (n_resampled,)
        The mono signal.
    """
    channel = find_speech_channels(name, samples, rate)[0]
    signal = np.ascontiguousarray(samples[:, channel])
    return signal if rate == target_rate else soxr.resample(signal, rate, target_rate)


def _measure_channel(signal: np.ndarray, rate: float) -> tuple[float, float]:
    """Return the median change of level over 40 ms in dB while active, and the mean power."""
    hop_size = round(rate / _LEVEL_RATE_HZ)
    window = np.hanning(_SMOOTHING_STEPS)
    blocks = signal[: len(signal) // hop_size * hop_size].reshape(-1, hop_size)
    if len(blocks) < 2 * len(window):
        return 0.0, float(signal.var())
    power = np.einsum("ij,ij->i", blocks, blocks) / hop_size
    level_db = 10 * np.log10(sliding_window_view(power, len(window)) @ window + 1e-20)
    earlier_db = level_db[:-_MODULATION_LAG_STEPS]
    later_db = level_db[_MODULATION_LAG_STEPS:]
    is_active = np.maximum(earlier_db, later_db) > level_db.max() - _ACTIVE_RANGE_DB
    return float(np.median(np.abs(later_db - earlier_db)[is_active])), float(power.mean())


def detect_voice_activity(
    level_db: np.ndarray,
    *,
    peak_quantile: float,
    range_db: float,
    min_level_db: float = -np.inf,
    valid: np.ndarray | None = None,
) -> np.ndarray:
    """Return a mask of the steps whose level is that of speech.

    Parameters
    ----------
    level_db : ndarray of shape (n_steps,)
        The level of each step.
    peak_quantile : float
        The quantile of the levels that counts as the peak.
    range_db : float
        Speech lies within this many decibels of the peak.
    min_level_db : float, optional
        Speech also lies above this level, such as the noise floor.
    valid : ndarray of shape (n_steps,), optional
        The steps from which the peak is measured. By default all.

    Returns
    -------
    ndarray of shape (n_steps,)
        True for speech.
    """
    peak_db = np.quantile(level_db if valid is None else level_db[valid], peak_quantile)
    return level_db >= max(peak_db - range_db, min_level_db)


def fill_short_pauses(is_speech: np.ndarray, window_size: int) -> np.ndarray:
    """Apply a morphological closing to a voice activity mask.

    Parameters
    ----------
    is_speech : ndarray of shape (n_steps,)
        The mask.
    window_size : int
        Pauses of fewer steps than this become speech.

    Returns
    -------
    ndarray of shape (n_steps,)
        The new mask.
    """
    padded = np.pad(is_speech, window_size)
    return ndimage.binary_closing(padded, np.ones(window_size))[window_size:-window_size]
