"""Voice activity masks in steps of 10 ms, for the aligner and for gesture labelling."""

import numpy as np
from scipy import ndimage

from ..speech import detect_voice_activity, fill_short_pauses

SAMPLE_RATE_HZ = 16000
STEPS_PER_S = 100
SAMPLES_PER_STEP = SAMPLE_RATE_HZ // STEPS_PER_S

_SMOOTHING_STEPS = 3
_POWER_FLOOR = 1e-20
_PEAK_QUANTILE = 0.99
_NOISE_QUANTILE = 0.05
_SPEECH_RANGE_DB = 30
_MIN_SNR_DB = 6
#: A shorter silence is the closure of a stop consonant.
_CLOSURE_STEPS = 17
#: A closure can also precede the onset of speech.
_ONSET_LEAD_STEPS = 4


def split_steps(audio: np.ndarray) -> np.ndarray:
    """Reshape audio at `SAMPLE_RATE_HZ` to (steps, samples), dropping an incomplete last step."""
    step_count = len(audio) // SAMPLES_PER_STEP
    return audio[: step_count * SAMPLES_PER_STEP].reshape(step_count, SAMPLES_PER_STEP)


def detect_active_steps(audio: np.ndarray) -> np.ndarray:
    """Return a mask (steps,) of the steps whose level is near the peak and above the noise."""
    steps = split_steps(audio)
    if not len(steps):
        return np.zeros(0, bool)
    power = ndimage.uniform_filter1d(steps.var(axis=1), _SMOOTHING_STEPS).clip(min=0)
    level_db = 10 * np.log10(power + _POWER_FLOOR)
    noise_db = float(np.quantile(level_db, _NOISE_QUANTILE))
    return detect_voice_activity(
        level_db,
        peak_quantile=_PEAK_QUANTILE,
        range_db=_SPEECH_RANGE_DB,
        min_level_db=noise_db + _MIN_SNR_DB,
    )


def detect_speech_steps(audio: np.ndarray) -> np.ndarray:
    """Return a mask (steps,) of the active steps and the closures of stop consonants."""
    is_active = detect_active_steps(audio)
    if not len(is_active):
        return is_active
    # Mirror the mask, so that a short closure at either end of the audio is filled too.
    mirrored = np.pad(is_active, _CLOSURE_STEPS, "symmetric")
    is_speech = fill_short_pauses(mirrored, _CLOSURE_STEPS)[_CLOSURE_STEPS:-_CLOSURE_STEPS]
    precedes_speech = np.pad(is_speech, (0, _ONSET_LEAD_STEPS))[_ONSET_LEAD_STEPS:]
    return is_speech | precedes_speech
