"""The lazy record of one recording, its in-memory sources, and the time convention.

Ultrasound frame ``i`` is at audio time ``offset + i / fps``. A positive offset means that the
audio started first.

Pickles refer to the source classes of this module, and to their fields, by name.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .exceptions import RecordingError
from .limits import check_audio, check_ultrasound
from .sources import (
    AudioSource,
    DerivedUltrasound,
    Sector,
    UltrasoundSource,
    make_channel_names,
    migrate_audio_source,
)
from .speech import extract_speech_signal, find_speech_channels

_FRAMES_PER_BLOCK = 256
#: The weight of each colour channel in the grey level (ITU-R BT.601), by the number of channels.
_LUMA_WEIGHTS = {1: (1.0,), 3: (0.299, 0.587, 0.114), 4: (0.299, 0.587, 0.114, 0.0)}
#: Floats with a lower maximum are not 8-bit grey levels: rounding would leave too few of them.
_MIN_8_BIT_MAXIMUM = 16
_MAX_CHANNELS = 16


def time_to_index(audio_time_s: ArrayLike, rate: float, offset_ms: float = 0.0) -> np.ndarray:
    """Convert audio times to fractional indices of a signal.

    Parameters
    ----------
    audio_time_s : array-like
        Times on the audio's clock, in seconds.
    rate : float
        The frames or samples per second of the signal.
    offset_ms : float, default=0
        The audio time of index 0.

    Returns
    -------
    ndarray of the shape of `audio_time_s`
        The indices, not rounded.

    Examples
    --------
    >>> float(time_to_index(1.5, rate=100, offset_ms=500))
    100.0
    """
    return (np.asarray(audio_time_s, dtype=float) - offset_ms / 1000) * rate


@dataclass(frozen=True, eq=False)
class _FrameArray(UltrasoundSource):
    """In-memory uint8 frames of shape (frames, scanlines, samples)."""

    frames: np.ndarray
    fps: float
    sector: Sector = field(default_factory=Sector)

    @property
    def frame_times(self) -> np.ndarray:
        return np.arange(len(self.frames)) / self.fps

    @property
    def duration(self) -> float:
        return len(self.frames) / self.fps

    def iter_blocks(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self.frames), _FRAMES_PER_BLOCK):
            yield self.frames[start : start + _FRAMES_PER_BLOCK]

    def get_identity(self) -> object:
        return self.frames, self.fps


@dataclass(frozen=True)
class _Mirrored(DerivedUltrasound):
    """The frames of `source` with the scanlines in reverse order."""

    @property
    def frame_times(self) -> np.ndarray:
        return self.source.frame_times

    def iter_blocks(self) -> Iterator[np.ndarray]:
        return (block[:, ::-1].copy() for block in self.source.iter_blocks())

    def get_identity(self) -> object:
        return self.source.get_identity(), "mirrored"


@dataclass(frozen=True, eq=False)
class _SampleArray(AudioSource):
    """In-memory float32 audio of shape (samples, channels)."""

    samples: np.ndarray
    rate: float

    @property
    def duration(self) -> float:
        return len(self.samples) / self.rate

    @property
    def channel_names(self) -> list[str]:
        return make_channel_names(self.samples.shape[1])

    def read(self) -> tuple[np.ndarray, float]:
        return self.samples, self.rate

    def get_identity(self) -> object:
        return self.samples, self.rate


@dataclass(frozen=True, eq=False)
class _Channel(AudioSource):
    """Channel `index` of `source`."""

    source: AudioSource
    index: int
    #: The cached result of ``source.read()``, so that several channels share one decoding.
    sound: tuple[np.ndarray, float] | None = None

    @property
    def duration(self) -> float:
        return self.source.duration if self.sound is None else super().duration

    @property
    def channel_names(self) -> list[str]:
        return make_channel_names(1)

    def read(self) -> tuple[np.ndarray, float]:
        samples, sample_rate = self.sound or self.source.read()
        return samples[:, self.index, None], sample_rate

    def get_identity(self) -> object:
        if self.sound is not None:
            samples, _ = self.sound
            if samples.shape[1] == 1:  # the same signal as `source`, so it shares cached features
                return self.source.get_identity()
        return self.source.get_identity(), self.index


@dataclass(frozen=True)
class Unreadable(UltrasoundSource, AudioSource):
    """Both sources of a recording that failed to load. Any access raises RecordingError."""

    message: str

    def _raise_error(self, *args: object, **kwargs: object) -> NoReturn:
        raise RecordingError(self.message)

    fps = sector = duration = property(_raise_error)
    iter_blocks = read = read_range = get_identity = _raise_error


@dataclass(frozen=True)
class Utterance:
    """One recording: its ultrasound, its audio and its metadata.

    Signals are read lazily, so a list of utterances is cheap to copy and pickle. Create them with
    :func:`~sklearn_ultrasync.datasets.load_utterances`,
    :func:`~sklearn_ultrasync.datasets.make_utterances` or :meth:`from_arrays`.

    Attributes
    ----------
    ultrasound : UltrasoundSource
        The source of the frames.
    audio : AudioSource
        The source of the audio.
    offset_ms : float or None
        The stored offset: the audio time of ultrasound frame 0.
    path : pathlib.Path or None
        The ``.ult`` or video file.
    name, dataset, speaker, session, type : str
        Derived from the path; empty if unknown.
    prompt : str
        The text that the speaker was asked to say.
    trusted : bool
        False if the stored offset is known to come from failed hardware. Such an offset is never
        used as ground truth.
    """

    ultrasound: UltrasoundSource = field(repr=False)
    audio: AudioSource = field(repr=False)
    offset_ms: float | None = None
    path: Path | None = None
    name: str = ""
    dataset: str = ""
    speaker: str = ""
    session: str = ""
    type: str = ""
    prompt: str = field(default="", repr=False)
    trusted: bool = field(default=True, repr=False)

    @classmethod
    def from_arrays(
        cls,
        frames: ArrayLike,
        fps: float,
        audio: ArrayLike | None = None,
        sample_rate: float | None = None,
        **metadata: Any,
    ) -> Utterance:
        """Create an utterance from signals in memory.

        Parameters
        ----------
        frames : array-like of shape (frames, scanlines, samples)
            Echo intensities; sample 0 is nearest the probe. A last axis may hold grey, RGB or
            RGBA. They are stored from 0 to 255: floats up to 1 and integers of more than 8 bits
            are scaled by their full range, and any other range, such as decibels, by its extremes.
        fps : float
            The frame rate in Hz.
        audio : array-like of shape (samples,) or (samples, channels), optional
            Integers at the full scale of their type, or floats at full scale 1. The shape
            (channels, samples) is also accepted. Without audio, frames can be embedded but not
            synchronised.
        sample_rate : float, optional
            The sample rate of `audio` in Hz.
        **metadata
            Other attributes, such as `offset_ms` and `speaker`.

        Returns
        -------
        Utterance
            An utterance without a `path`, unless `metadata` gives one.

        Examples
        --------
        >>> frames = np.zeros((120, 63, 412), np.uint8)
        >>> Utterance.from_arrays(frames, 120, np.zeros(22050), 22050, offset_ms=480).offset_ms
        480
        """
        ultrasound_source = _FrameArray(_convert_frames(frames, fps), float(fps))
        audio_source: AudioSource
        if audio is None:
            audio_source = Unreadable("The utterance has no audio.")
        elif sample_rate is None:
            raise ValueError("sample_rate is required with audio.")
        else:
            audio_source = _SampleArray(convert_audio(audio, sample_rate), float(sample_rate))
        return cls(ultrasound_source, audio_source, **metadata)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, audio=migrate_audio_source(state["audio"]))

    @property
    def group(self) -> str:
        """The speaker, qualified by the dataset because speaker ids repeat across datasets."""
        return f"{self.dataset}/{self.speaker}" if self.dataset else self.speaker

    @property
    def fps(self) -> float:
        """The frame rate of the ultrasound in Hz."""
        return self.ultrasound.fps

    def split_channels(self) -> dict[str, Utterance]:
        """Return a copy of the utterance for each audio channel that contains speech.

        Returns
        -------
        dict of str to Utterance
            The single-channel copies by channel name. They share one decoding of the audio.
        """
        return {name: replace(self, audio=source) for name, source in self._get_channels().items()}

    def _get_channels(self) -> dict[str, _Channel]:
        samples, sample_rate = self.audio.read()
        channel_names = self.audio.channel_names
        return {
            channel_names[index]: _Channel(self.audio, index, sound=(samples, sample_rate))
            for index in find_speech_channels(self.path or "audio", samples, sample_rate)
        }

    def split_fans(self) -> dict[str, Utterance]:
        """Return a copy of the utterance for each fan of its image.

        Returns
        -------
        dict of str to Utterance
            The single-fan copies by fan name. If there is only one fan, its name is empty.
        """
        sources = self.ultrasound.get_fan_sources() or {"": self.ultrasound}
        return {name: replace(self, ultrasound=source) for name, source in sources.items()}

    def select_streams(self, sound: str, fan: str = "") -> Utterance:
        """Return the utterance with only the channel and the fan that an estimate used.

        Parameters
        ----------
        sound : str
            The channel name, as in the report's column ``sound``. If no speech channel has this
            name, or there is only one, the audio is unchanged.
        fan : str, default=""
            The fan name, as in the report's column ``fan``. If empty, the frames are unchanged.

        Returns
        -------
        Utterance
            A lazy copy, which holds no decoded audio.
        """
        utterance = self.split_fans()[fan] if fan else self
        channels = self._get_channels()
        if len(channels) == 1 or sound not in channels:
            return utterance
        return replace(utterance, audio=_Channel(self.audio, channels[sound].index))

    def flip_scanlines(self) -> Utterance:
        """Mirror the ultrasound.

        Returns
        -------
        Utterance
            A lazy copy with the scanlines in reverse order.
        """
        return replace(self, ultrasound=_Mirrored(self.ultrasound))

    def read_frames(self) -> np.ndarray:
        """Read all ultrasound frames into memory.

        Returns
        -------
        ndarray of uint8 of shape (frames, scanlines, samples)
            The echo intensities.
        """
        return np.concatenate(list(self.ultrasound.iter_blocks()))

    def read_audio(self, sample_rate: int = 22050) -> np.ndarray:
        """Read the loudest speech channel.

        Parameters
        ----------
        sample_rate : int, default=22050
            The rate in Hz to resample to.

        Returns
        -------
        ndarray of float32 of shape (samples,)
            The audio at full scale 1.
        """
        samples, source_rate = self.audio.read()
        return extract_speech_signal(self.path or "audio", samples, source_rate, sample_rate)


def _convert_frames(frames: ArrayLike, fps: float) -> np.ndarray:
    """Validate `frames`, and return uint8 grey levels of shape (frames, scanlines, samples)."""
    values = np.asarray(frames)
    has_colour_axis = values.ndim == 4 and values.shape[3] in _LUMA_WEIGHTS
    if values.ndim != 3 and not has_colour_axis:
        raise ValueError(
            "frames must have shape (frames, scanlines, samples), with an optional last axis of "
            f"1, 3 or 4 colour channels; got {values.shape}."
        )
    check_ultrasound("frames", *values.shape[:3], fps=fps)
    if values.dtype == np.uint8 and not has_colour_axis:
        return values

    black, white = _find_grey_range(values[..., :3] if has_colour_axis else values)
    grey_levels = np.empty(values.shape[:3], np.uint8)
    for start in range(0, len(values), _FRAMES_PER_BLOCK):
        block = values[start : start + _FRAMES_PER_BLOCK].astype(float)
        if has_colour_axis:
            block = block @ _LUMA_WEIGHTS[values.shape[3]]
        grey_levels[start : start + len(block)] = np.rint((block - black) * (255 / (white - black)))
    return grey_levels


def _find_grey_range(values: np.ndarray) -> tuple[float, float]:
    """Return the values that stand for black and for white."""
    min_value = float(values.min())
    max_value = float(values.max())
    if not np.isfinite([min_value, max_value]).all():
        raise ValueError("frames must be finite; got NaN or infinity.")
    if min_value < 0:
        return min_value, max_value if max_value > min_value else 0
    if np.issubdtype(values.dtype, np.integer):
        return 0, 2 ** max(8, int(max_value).bit_length()) - 1
    if _MIN_8_BIT_MAXIMUM <= max_value < 255.5:
        return 0, 255
    return 0, max(max_value, 1)


def convert_audio(audio: ArrayLike, sample_rate: float) -> np.ndarray:
    """Validate `audio`, and return float32 of shape (samples, channels) at full scale 1."""
    samples = np.asarray(audio)
    if samples.ndim not in (1, 2):
        raise ValueError(
            f"audio must have shape (samples,) or (samples, channels); got {samples.shape}."
        )
    if samples.ndim == 1:
        samples = samples[:, None]
    elif len(samples) <= _MAX_CHANNELS < samples.shape[1]:
        samples = samples.T
    check_audio("audio", *samples.shape, rate=sample_rate)
    if np.issubdtype(samples.dtype, np.integer):
        type_info = np.iinfo(samples.dtype)
        level_count = float(type_info.max) - type_info.min + 1
        samples = (samples - float(type_info.min)) / level_count * 2 - 1
    return samples.astype(np.float32, copy=False)
