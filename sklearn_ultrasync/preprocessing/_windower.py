"""The audio stream: MFCCs or mel power on the ultrasound's time grid.

Each analysis window is positioned by its time, so a fractional hop length cannot accumulate drift.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft, ndimage
from sklearn.callback import with_callbacks
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..speech import extract_speech_signal
from ..utterance import convert_audio, time_to_index
from ..validation import check_number, check_option, check_unused
from ._base import StatelessTransformer
from ._cache import CacheSetting, create_cache_directory
from ._features import SAMPLE_RATE, Features, Stream, convert_to_features

_FFT_SIZE = 512
#: With more bands, the lowest ones are narrower than the spacing of the FFT's bins.
_MAX_MELS = 80
#: Spectra are computed this many steps at a time, which bounds memory.
_BLOCK_STEPS = 4096

_INT16_FULL_SCALE = 32768
_PRE_EMPHASIS = 0.97
_LIFTER = 22
_MIN_POWER = np.finfo(float).eps
#: MFCC 0 of digital silence.
_SILENCE_LOG_ENERGY = float(np.log(_MIN_POWER))

#: Three adjacent mel bands hold at least this fraction of the power throughout a beep.
_MIN_BEEP_POWER_FRACTION = 0.9
#: They hold at least this fraction in its purest step.
_MIN_BEEP_PEAK_POWER_FRACTION = 0.98
_MIN_BEEP_DURATION_S = 0.04
_MAX_BEEP_DURATION_S = 0.6
#: The mask extends over the click before a beep and the reverberation after it.
_BEEP_ONSET_S = 0.03
_BEEP_REVERBERATION_S = 0.1


class MFCCWindower(StatelessTransformer):
    """Compute audio features in step with the decimated ultrasound, and set the window length.

    The defaults are the paper's: a window of 5 ultrasound frames (about 200 ms) goes with
    20 x 13 MFCCs. Audio of any rate is first resampled to 22.05 kHz.

    Parameters
    ----------
    window_frames : int, default=5
        Ultrasound frames in one training window.
    steps_per_frame : int, default=4
        Audio steps for each ultrasound frame. An MFCC analyses two steps of audio.
    features : {"mfcc", "mel"}, default="mfcc"
        ``"mel"`` stops at the power in librosa's mel bands, which the fast recipe takes so
        that training can add noise and other voices to it. It needs :meth:`fit`.
    n_mels : int, default=26
        Bands in the filter bank, at most 80.
    n_mfcc : int, default=13
        Cepstral coefficients.
    cache : bool or path-like, default=True
        As in :class:`UltrasoundDecimator`.

    Attributes
    ----------
    filter_bank_ : ndarray of shape (n_mels, 257)
        The weight of each frequency in each band.

    See Also
    --------
    UltrasoundDecimator, PairSampler : The steps before and after it.
    """

    def __init__(
        self,
        *,
        window_frames: int = 5,
        steps_per_frame: int = 4,
        features: str = "mfcc",
        n_mels: int = 26,
        n_mfcc: int = 13,
        cache: CacheSetting = True,
    ) -> None:
        self.window_frames = window_frames
        self.steps_per_frame = steps_per_frame
        self.features = features
        self.n_mels = n_mels
        self.n_mfcc = n_mfcc
        self.cache = cache

    @with_callbacks
    def fit(self, X: Iterable[Features], y: object = None) -> Self:
        """Build the filter bank.

        Parameters
        ----------
        X : list of preprocessing.Features
            The output of :class:`UltrasoundDecimator`.
        y : ignored
            Present for the scikit-learn API.

        Returns
        -------
        self
        """
        with self._report_fit(X, y):
            self._check_parameters()
            convert_to_features(X)
            create_cache_directory(self.cache)
            if self.features == "mel":
                check_unused(self, "n_mfcc", requires="features='mfcc'")
            self.filter_bank_ = self._make_filter_bank()
        return self

    def transform(self, X: Iterable[Features]) -> list[Features]:
        """Define the audio stream of each utterance. No file is read.

        Parameters
        ----------
        X : list of preprocessing.Features
            The output of :class:`UltrasoundDecimator`.

        Returns
        -------
        list of preprocessing.Features
            One for each utterance, with both streams defined.
        """
        self._check_parameters()
        items = convert_to_features(X)
        if any(item.frame_extractor is None for item in items):
            raise TypeError("Put an UltrasoundDecimator before the MFCCWindower.")
        check_is_fitted(self)
        bank = self._make_filter_bank() if self.features == "mfcc" else self.filter_bank_
        extractor = self._make_extractor(bank)
        return [
            replace(
                item,
                audio_extractor=extractor,
                audio_cache=self.cache,
                window_frames=self.window_frames,
            )
            for item in items
        ]

    def transform_audio(
        self, audio: ArrayLike, sample_rate: float, frame_rate: float = 24.3
    ) -> Stream:
        """Compute the features of one array of samples. It needs no :meth:`fit`.

        Parameters
        ----------
        audio : array-like of shape (samples,) or (samples, channels)
            As for :meth:`Utterance.from_arrays`.
        sample_rate : float
            Its rate in Hz.
        frame_rate : float, default=24.3
            The rate of the decimated ultrasound in Hz.

        Returns
        -------
        preprocessing.Stream
            Values of shape (steps, coefficients), at ``steps_per_frame * frame_rate``.
        """
        self._check_parameters()
        samples = convert_audio(audio, sample_rate)
        signal = extract_speech_signal("audio", samples, sample_rate, SAMPLE_RATE)
        step_rate = self.steps_per_frame * frame_rate
        extractor = self._make_extractor(self._make_filter_bank())
        return Stream(extractor.extract(signal, step_rate), step_rate)

    def _make_filter_bank(self) -> np.ndarray:
        if self.features == "mel":
            return _make_librosa_mel_bank(self.n_mels)
        return make_htk_mel_bank(self.n_mels)

    def _make_extractor(self, filter_bank: np.ndarray) -> AudioExtractor:
        return AudioExtractor(self.features, filter_bank, self.n_mfcc, self.steps_per_frame)

    def _check_parameters(self) -> None:
        check_option(self, "features", ("mfcc", "mel"))
        check_number(self, "window_frames", "steps_per_frame", integer=True)
        check_number(self, "n_mels", low=8, high=_MAX_MELS, integer=True)
        if self.features == "mfcc":
            check_number(self, "n_mfcc", low=4, high=self.n_mels, integer=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.features == "mel"
        return tags


@dataclass(frozen=True, eq=False)
class AudioExtractor:
    """Computes the audio stream from the validated parameters of an MFCCWindower."""

    feature_type: str
    filter_bank: np.ndarray
    n_mfcc: int
    steps_per_frame: int

    @property
    def shape(self) -> tuple[int]:
        """The shape of one step of :meth:`extract`."""
        return (len(self.filter_bank) if self.feature_type == "mel" else self.n_mfcc,)

    def count_steps(self, sample_count: int, step_rate: float) -> int:
        """Return the length of :meth:`extract` for a signal of `sample_count` samples."""
        return max(1, int(sample_count / SAMPLE_RATE * step_rate))

    def extract(self, signal: np.ndarray, step_rate: float) -> np.ndarray:
        """Return (steps, coefficients) features of a mono signal at ``SAMPLE_RATE``."""
        times_s = np.arange(self.count_steps(len(signal), step_rate)) / step_rate
        sample_indices = np.rint(time_to_index(times_s, SAMPLE_RATE)).astype(int)
        if self.feature_type == "mel":
            return compute_mel_power(signal, sample_indices, self.filter_bank)
        return compute_mfcc(signal, sample_indices, 2 / step_rate, self.filter_bank, self.n_mfcc)

    def compute_level_db(self, values: np.ndarray) -> np.ndarray:
        """Return the level of each step of :meth:`extract`. Digital zero is minus infinity."""
        if self.feature_type == "mel":
            with np.errstate(divide="ignore"):
                return 10 * np.log10(values.sum(axis=1))
        log_energy = values[:, 0]
        is_silent = log_energy < _SILENCE_LOG_ENERGY + 1
        return np.where(is_silent, -np.inf, 10 / np.log(10) * log_energy)

    def detect_beeps(self, audio: Stream) -> np.ndarray:
        """Return a mask of the steps that belong to a prompt's beep: a short, pure, high tone.

        In a recording of one syllable, the beep is the sound most easily mistaken for speech.
        """
        power = audio.values
        is_beep = np.zeros(len(power), bool)
        if self.feature_type != "mel":
            return is_beep  # cepstra are too smooth to resolve a pure tone

        three_band_power = power[:, :-2] + power[:, 1:-1] + power[:, 2:]
        peak_band = three_band_power.argmax(axis=1)
        peak_fraction = three_band_power.max(axis=1) / (power.sum(axis=1) + 1e-30)
        is_above_voice_pitch = peak_band >= power.shape[1] // 5
        labels, _ = ndimage.label((peak_fraction > _MIN_BEEP_POWER_FRACTION) & is_above_voice_pitch)

        onset_steps = round(_BEEP_ONSET_S * audio.rate)
        reverberation_steps = round(_BEEP_REVERBERATION_S * audio.rate)
        for (tone,) in ndimage.find_objects(labels):
            duration_s = (tone.stop - tone.start) / audio.rate
            is_short = _MIN_BEEP_DURATION_S <= duration_s <= _MAX_BEEP_DURATION_S
            has_constant_pitch = np.ptp(peak_band[tone]) <= 1
            is_pure = peak_fraction[tone].max() > _MIN_BEEP_PEAK_POWER_FRACTION
            if is_short and has_constant_pitch and is_pure:
                is_beep[max(0, tone.start - onset_steps) : tone.stop + reverberation_steps] = True
        return is_beep


def make_htk_mel_bank(n_mels: int) -> np.ndarray:
    """Return the paper's filter bank: HTK triangles with their corners on integer bins.

    Parameters
    ----------
    n_mels : int
        The number of bands.

    Returns
    -------
    ndarray of shape (n_mels, 257)
    """
    max_mel = 2595 * np.log10(1 + SAMPLE_RATE / 2 / 700)
    corners_hz = 700 * (10 ** (np.linspace(0, max_mel, n_mels + 2) / 2595) - 1)
    corner_bins = np.floor((_FFT_SIZE + 1) * corners_hz / SAMPLE_RATE)
    bins = np.arange(_FFT_SIZE // 2 + 1)
    return np.array(
        [np.interp(bins, corner_bins[band : band + 3], [0, 1, 0]) for band in range(n_mels)]
    )


def _make_librosa_mel_bank(n_mels: int) -> np.ndarray:
    """Return an (n_mels, 257) filter bank over the frequencies that 16 kHz audio contains.

    Importing librosa takes seconds, so only ``fit`` calls this, and models store the result.
    """
    from librosa.filters import mel

    return mel(sr=SAMPLE_RATE, n_fft=_FFT_SIZE, n_mels=n_mels, fmin=60, fmax=7600, htk=True)


def compute_mfcc(
    signal: np.ndarray, starts: np.ndarray, window_s: float, bank: np.ndarray, n_mfcc: int
) -> np.ndarray:
    """Compute the MFCCs that the paper's released weights expect.

    The signal is scaled to int16 and pre-emphasised. Windows are rectangular, the lifter is 22,
    and coefficient 0 is the log energy of the window.

    Parameters
    ----------
    signal : ndarray of shape (samples,)
        Audio at ``SAMPLE_RATE``, full scale 1.
    starts : ndarray of shape (steps,)
        The index of each window's first sample.
    window_s : float
        The window length in seconds.
    bank : ndarray of shape (n_mels, 257)
        The filter bank.
    n_mfcc : int
        The number of coefficients.

    Returns
    -------
    ndarray of shape (steps, n_mfcc)
    """
    emphasised = _INT16_FULL_SCALE * signal.astype(float)
    emphasised[1:] -= _PRE_EMPHASIS * emphasised[:-1]
    window = np.ones(int(window_s * SAMPLE_RATE + 0.5))
    lifter = 1 + _LIFTER / 2 * np.sin(np.pi * np.arange(n_mfcc) / _LIFTER)
    blocks = []
    for power in _iter_power_spectra(emphasised, starts, window):
        mel_power = (power @ torch.tensor(bank, dtype=power.dtype).T).numpy()
        log_mel_power = np.log(np.maximum(mel_power, _MIN_POWER))
        cepstra = fft.dct(log_mel_power, norm="ortho")[:, :n_mfcc] * lifter
        cepstra[:, 0] = np.log(np.maximum(power.sum(dim=1).numpy(), _MIN_POWER))
        blocks.append(cepstra.astype(np.float32))
    return np.concatenate(blocks)


def compute_mel_power(signal: np.ndarray, centres: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """Compute the power in mel bands, in Hann windows.

    Parameters
    ----------
    signal : ndarray of shape (samples,)
        float32 audio at ``SAMPLE_RATE``.
    centres : ndarray of shape (steps,)
        The index of each window's central sample.
    bank : ndarray of shape (n_mels, 257)
        The filter bank.

    Returns
    -------
    ndarray of shape (steps, n_mels)
    """
    window = np.hanning(_FFT_SIZE).astype(np.float32)
    weights = torch.tensor(bank, dtype=torch.float32).T
    blocks = _iter_power_spectra(signal, centres - _FFT_SIZE // 2, window)
    return torch.cat([power @ weights for power in blocks]).numpy()


def _iter_power_spectra(
    signal: np.ndarray, starts: np.ndarray, window: np.ndarray
) -> Iterator[torch.Tensor]:
    """Yield (steps, bins) blocks of power, for windows that begin at the samples `starts`."""
    padding = len(window)
    segments = sliding_window_view(np.pad(signal, padding), len(window))
    indices = np.clip(starts + padding, 0, len(segments) - 1)
    for block_start in range(0, len(indices), _BLOCK_STEPS):
        block = torch.from_numpy(segments[indices[block_start : block_start + _BLOCK_STEPS]])
        block.mul_(torch.tensor(window))
        squares = torch.view_as_real(torch.fft.rfft(block, _FFT_SIZE, norm="ortho")).square_()
        yield squares[..., 0] + squares[..., 1]
