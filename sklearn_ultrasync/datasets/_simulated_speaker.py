"""A minimal articulatory synthesiser: one trajectory drives both ultrasound frames and audio.

The data flow is phone sequence -> control trajectory -> frames and audio. The order of the random
draws and of the arithmetic determines the recording for a seed, and pickles store only the seed.
"""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

SAMPLE_RATE_HZ = 22050
_CONTROL_RATE_HZ = 200

#: The control targets of each phone. The first three move the tongue: height, frontness and tip
#: raising (-1 to 1). The others set the source: voicing, frication and its centre frequency (kHz).
PHONE_TARGETS = {
    "": (0.0, 0.0, 0.0, 0.0, 0.0, 4.0),
    "i": (0.8, 0.9, 0.0, 1.0, 0.0, 4.0),
    "e": (0.1, 0.6, -0.1, 1.0, 0.0, 4.0),
    "a": (-0.9, -0.3, -0.3, 1.0, 0.0, 4.0),
    "o": (-0.1, -0.9, -0.5, 1.0, 0.0, 4.0),
    "u": (0.7, -0.5, -0.4, 0.8, 0.0, 4.0),
    "p": (-0.2, 0.0, -0.1, 0.0, 0.02, 1.0),
    "t": (0.1, 0.4, 1.0, 0.0, 0.08, 4.5),
    "k": (1.2, -0.2, -0.5, 0.0, 0.06, 2.0),
    "s": (0.1, 0.3, 0.7, 0.0, 0.25, 6.5),
    "l": (-0.4, -0.2, 1.0, 0.45, 0.0, 4.0),
    "r": (0.3, -0.6, 0.6, 0.55, 0.0, 4.0),
}
_PAUSE = ""
_VOWELS = list("ieaou")
_CONSONANTS = list("ptkslr")
_TONGUE_CONTROL_COUNT = 3
_TARGET_NOISE_STD = 0.1
_TONGUE_SMOOTHING_S = 0.03
_SOURCE_SMOOTHING_S = 0.007

_DEPTH_OVERSAMPLING = 4  # surface positions for each sample of a scanline
_SPECKLE_PATTERN_COUNT = 24

_FFT_SIZE = 512
_HOP_LENGTH = 128
_HOPS_PER_WINDOW = _FFT_SIZE // _HOP_LENGTH
_FORMANT_WIDTHS_HZ = (70, 90, 130, 180)
_FORMANT_GAINS = (1, 0.5, 0.2, 0.08)
_OUTPUT_GAIN = 0.25
_BACKGROUND_NOISE_STD = 0.001


class TimedPhone(NamedTuple):
    """A phone and its duration. An empty `phone` is a pause."""

    phone: str
    duration_s: float


@dataclass(frozen=True)
class SimulatedSpeaker:
    """The anatomy, voice and probe placement of a simulated speaker.

    Attributes
    ----------
    depth : float
        The depth of the resting tongue, as a fraction of the scanline.
    tilt, spread : float
        The shift and scale from scanline position to position along the tongue.
    reach : float
        The scale of the tongue's displacement.
    gain : float
        The scale of the grey levels.
    pitch_hz : float
        The mean fundamental frequency.
    formant_scale : float
        The scale of the formant frequencies.
    tempo : float
        The scale of the phone durations.
    seed : int
        The seed of the tissue texture.
    """

    depth: float
    tilt: float
    spread: float
    reach: float
    gain: float
    pitch_hz: float
    formant_scale: float
    tempo: float
    seed: int


@dataclass(frozen=True)
class EchoSettings:
    """The echo intensity profile along a scanline.

    Attributes
    ----------
    surface : float, default=150
        The peak grey level of the tongue surface.
    thickness : float, default=0.022
        The width of that peak, as a fraction of the scanline.
    air : float, default=18
        The grey level at all depths.
    muscle : float, default=30
        The additional grey level between the probe and the surface.
    fat : float, default=25
        The additional grey level of a layer within the muscle.
    looks : float, default=12
        The number of looks: the shape parameter of the gamma speckle. Larger is smoother.
    """

    surface: float = 150.0
    thickness: float = 0.022
    air: float = 18.0
    muscle: float = 30.0
    fat: float = 25.0
    looks: float = 12.0

    def _compute_intensity(self, distance: np.ndarray) -> np.ndarray:
        """Return the grey level at each signed `distance` past the surface, in scanlines."""
        surface_echo = self.surface * np.exp(-((distance / self.thickness) ** 2))
        muscle_echo = self.muscle / (1 + np.exp(distance / 0.03))
        fat_echo = self.fat * np.exp(-(((distance + 0.2) / 0.06) ** 2))
        return surface_echo + self.air + muscle_echo + fat_echo


def sample_speaker(rng: np.random.Generator) -> SimulatedSpeaker:
    """Draw a random speaker."""
    size = rng.uniform(-1, 1)  # from a child to a tall adult
    return SimulatedSpeaker(
        depth=0.5 + 0.07 * size + rng.uniform(-0.05, 0.05),
        tilt=rng.uniform(-0.15, 0.15),
        spread=rng.uniform(0.9, 1.25),
        reach=rng.uniform(0.85, 1.15),
        gain=rng.uniform(0.6, 1.2),
        pitch_hz=175 * 1.55**-size,
        formant_scale=1.08 * 1.15**-size,
        tempo=rng.uniform(0.8, 1.3),
        seed=int(rng.integers(2**32)),
    )


def sample_phones(
    speaker: SimulatedSpeaker, min_duration_s: float, rng: np.random.Generator
) -> list[TimedPhone]:
    """Draw words of one to three consonant-vowel syllables. Half are followed by a pause."""
    phones = [TimedPhone(_PAUSE, rng.uniform(0.1, 0.4))]
    while sum(phone.duration_s for phone in phones) < min_duration_s:
        syllable_count = rng.integers(1, 4)
        for _ in range(syllable_count):
            consonant = str(rng.choice(_CONSONANTS))
            phones.append(TimedPhone(consonant, rng.uniform(0.06, 0.13) * speaker.tempo))
            vowel = str(rng.choice(_VOWELS))
            phones.append(TimedPhone(vowel, rng.uniform(0.08, 0.2) * speaker.tempo))
        has_pause = rng.random() < 0.5
        phones.append(TimedPhone(_PAUSE, rng.uniform(0.1, 0.5) if has_pause else 0.0))
    return phones


def compute_trajectory(phones: list[TimedPhone], rng: np.random.Generator) -> np.ndarray:
    """Return controls (steps, 6) at `_CONTROL_RATE_HZ`: noisy targets, smoothed for inertia."""
    targets = np.array([PHONE_TARGETS[item.phone] for item in phones])
    target_noise = rng.normal(0, _TARGET_NOISE_STD, (len(phones), _TONGUE_CONTROL_COUNT))
    targets[:, :_TONGUE_CONTROL_COUNT] += target_noise

    end_times_s = np.cumsum([item.duration_s for item in phones])
    end_steps = np.rint(end_times_s * _CONTROL_RATE_HZ).astype(int)
    step_targets = np.repeat(targets, np.diff(end_steps, prepend=0), axis=0)
    tongue, source = np.hsplit(step_targets, [_TONGUE_CONTROL_COUNT])
    tongue = ndimage.gaussian_filter1d(tongue, _TONGUE_SMOOTHING_S * _CONTROL_RATE_HZ, axis=0)
    source = ndimage.gaussian_filter1d(source, _SOURCE_SMOOTHING_S * _CONTROL_RATE_HZ, axis=0)
    return np.hstack([tongue, source])


def interpolate_controls(trajectory: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """Return the controls (times, 6) of a trajectory at `times_s`."""
    step_times_s = (np.arange(len(trajectory)) + 0.5) / _CONTROL_RATE_HZ
    return np.stack([np.interp(times_s, step_times_s, column) for column in trajectory.T], axis=1)


def render_tongue(
    speaker: SimulatedSpeaker,
    controls: np.ndarray,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """Return uint8 frames (frames, scanlines, samples) for controls (frames, 6)."""
    height, frontness, tip = controls.T[:_TONGUE_CONTROL_COUNT, :, None]
    # The position of each scanline along the tongue, from the root (-1) to the tip (1).
    position = (np.linspace(-1, 1, shape[0]) + speaker.tilt) * speaker.spread
    body_profile = np.exp(-(((position - 0.3 * frontness) / 0.45) ** 2))
    tip_profile = np.exp(-(((position - 0.6) / 0.25) ** 2))
    displacement = 0.09 * height * body_profile + 0.06 * frontness * np.tanh(2.5 * position)
    displacement += 0.08 * tip * tip_profile
    surface = speaker.depth * (1 - 0.15 * position**2 + 2 * speaker.reach * displacement)

    texture = ndimage.gaussian_filter(np.random.default_rng(speaker.seed).normal(size=shape), 2)
    # The hyoid and the jaw cast acoustic shadows on the outer scanlines.
    transmission = 1 / (1 + np.exp((np.abs(position) - 0.85) / 0.07))
    gain = speaker.gain * np.exp(1.5 * texture) * (0.15 + transmission[:, None])
    return render_frames(surface, gain, EchoSettings(), rng)


def render_frames(
    surface: np.ndarray,
    gain: np.ndarray,
    echo: EchoSettings,
    rng: np.random.Generator,
    surroundings: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Render ultrasound frames of a tongue surface, with multiplicative speckle.

    Parameters
    ----------
    surface : ndarray of shape (n_frames, n_rays)
        The depth of the surface as a fraction of the scanline. `n_rays` is a multiple of the
        number of scanlines, and the rays of each scanline are averaged.
    gain : ndarray of shape (scanlines, samples) or (n_frames, scanlines, samples)
        The scale of the tongue's echo.
    echo : EchoSettings
        The intensity profile.
    rng : numpy.random.Generator
        Draws the speckle.
    surroundings : ndarray or float, default=0
        The grey levels of all other structures, broadcast to the frames.

    Returns
    -------
    ndarray of shape (n_frames, scanlines, samples)
        The uint8 frames.
    """
    scanline_count, sample_count = gain.shape[-2:]
    # The echo depends only on the distance from the surface, so use a lookup table of profiles.
    position_count = _DEPTH_OVERSAMPLING * sample_count
    distances = np.arange(-position_count, position_count) / position_count
    intensities = echo._compute_intensity(distances).astype(np.float32)
    profiles = sliding_window_view(intensities, position_count)[:, ::_DEPTH_OVERSAMPLING]
    profile_indices = np.rint((1 - surface) * position_count).astype(int)
    rays = profiles[np.clip(profile_indices, 0, position_count)]

    frames = rays.reshape(len(rays), scanline_count, -1, sample_count).mean(axis=2)
    frames *= gain.astype(np.float32)
    frames += surroundings
    speckle_shape = (_SPECKLE_PATTERN_COUNT, scanline_count, sample_count)
    speckle = rng.gamma(echo.looks, 1 / echo.looks, speckle_shape).astype(np.float32)
    frames *= speckle[rng.integers(len(speckle), size=len(frames))]
    return np.minimum(frames, 255).astype(np.uint8)


def synthesise_speech(
    speaker: SimulatedSpeaker,
    trajectory: np.ndarray,
    start_s: float,
    end_s: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return float32 samples from `start_s` to `end_s`, by source-filter synthesis in the STFT."""
    sample_count = round((end_s - start_s) * SAMPLE_RATE_HZ)
    window_count = ceil(sample_count / _HOP_LENGTH) + _HOPS_PER_WINDOW
    window_centres = np.arange(window_count) * _HOP_LENGTH - _FFT_SIZE // 2
    controls = interpolate_controls(trajectory, start_s + window_centres / SAMPLE_RATE_HZ)
    height, frontness, tip, voicing, frication, centre_khz = controls.T[:, :, None]

    frequencies_hz = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE_HZ) / speaker.formant_scale
    formant_filter = _compute_formant_filter(frequencies_hz, height, frontness, tip)
    frication_filter = np.exp(-(((frequencies_hz / 1000 - centre_khz) / (0.35 * centre_khz)) ** 2))

    glottal_spectra, noise_spectra = _compute_source_spectra(speaker, window_count, rng)
    voiced_spectra = glottal_spectra * formant_filter * voicing
    fricative_spectra = noise_spectra * frication_filter * frication
    speech = _overlap_add(voiced_spectra + fricative_spectra)[_FFT_SIZE : _FFT_SIZE + sample_count]
    samples = _OUTPUT_GAIN * speech + rng.normal(0, _BACKGROUND_NOISE_STD, sample_count)
    return np.clip(samples, -1, 1).astype(np.float32)


def _compute_formant_filter(
    frequencies_hz: np.ndarray, height: np.ndarray, frontness: np.ndarray, tip: np.ndarray
) -> np.ndarray:
    """Return gains (windows, frequencies): the sum of one Lorentzian peak for each formant."""
    formants_hz = (
        520 - 230 * height - 60 * tip,
        1500 + 720 * frontness,
        2600 + 250 * (frontness - tip),
        3600,
    )
    response = np.zeros((len(height), len(frequencies_hz)))
    for formant_hz, width_hz, gain in zip(
        formants_hz, _FORMANT_WIDTHS_HZ, _FORMANT_GAINS, strict=True
    ):
        response += gain / (1 + ((frequencies_hz - formant_hz) / width_hz) ** 2)
    return response


def _compute_source_spectra(
    speaker: SimulatedSpeaker, window_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the STFTs (2, windows, frequencies) of a glottal pulse train and of white noise."""
    times_s = np.arange((window_count - 1) * _HOP_LENGTH + _FFT_SIZE) / SAMPLE_RATE_HZ
    intonation = np.sin(rng.uniform(2, 5) * times_s + rng.uniform(0, 6))
    pitch_hz = speaker.pitch_hz * (1 + 0.1 * intonation)
    completed_cycles = np.floor(np.cumsum(pitch_hz) / SAMPLE_RATE_HZ)
    pulses = 10 * np.diff(completed_cycles, prepend=0)
    sources = np.stack([pulses, rng.normal(size=len(times_s))])
    windows = sliding_window_view(sources, _FFT_SIZE, axis=1)[:, ::_HOP_LENGTH]
    return np.fft.rfft(windows * np.hanning(_FFT_SIZE))


def _overlap_add(spectra: np.ndarray) -> np.ndarray:
    """Return the signal of an STFT (windows, frequencies)."""
    windows = np.fft.irfft(spectra) * np.hanning(_FFT_SIZE)
    hops = np.zeros((len(windows) + _HOPS_PER_WINDOW, _HOP_LENGTH))
    for index, segments in enumerate(np.hsplit(windows, _HOPS_PER_WINDOW)):
        hops[index : index + len(windows)] += segments
    return hops.ravel()
