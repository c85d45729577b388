"""The base classes of the two signal sources of an utterance.

A subclass implements the abstract methods. The other members derive from those by reading the whole
signal, so a subclass overrides each one that it can answer faster.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np


@dataclass(frozen=True)
class Sector:
    """The geometry of the scanlines. Only drawing uses it; estimates do not."""

    half_angle: float = 0.9  # radians from the middle scanline to the outermost
    near: float = 0.15  # radius of the first sample, as a fraction of the radius of the last


class Source(ABC):
    """What ultrasound and audio sources have in common."""

    @abstractmethod
    def get_identity(self) -> object:
        """Return a picklable value that changes whenever the signal does."""

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files or directories that hold exactly this signal; empty if it is computed."""
        return ()


class UltrasoundSource(Source):
    """Ultrasound frames at a constant rate of `fps` per second, with the geometry `sector`."""

    #: The POSIX time of the recording, if the scanner stored it. It serves only to order clips.
    recorded_at: float | None = None

    if TYPE_CHECKING:  # subclasses define these as dataclass fields or as properties

        @property
        def fps(self) -> float: ...

        @property
        def sector(self) -> Sector: ...

    @abstractmethod
    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield consecutive uint8 blocks of shape (frames, scanlines, samples)."""

    @property
    def frame_times(self) -> np.ndarray:
        """The time of each stored frame in seconds from the first. A video's can be uneven."""
        frame_count = sum(len(block) for block in self.iter_blocks())
        return np.arange(frame_count) / self.fps

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return float(self.frame_times[-1]) + 1 / self.fps

    def read_range(self, start: int, stop: int) -> np.ndarray:
        """Return frames `start` to `stop` of :meth:`iter_blocks`, or fewer at the end."""
        parts = []
        block_start = 0
        for block in self.iter_blocks():
            parts.append(np.array(block[max(0, start - block_start) : stop - block_start]))
            block_start += len(block)
            if block_start >= stop:
                break
        return np.concatenate(parts)

    def get_fan_sources(self) -> dict[str, UltrasoundSource]:
        """Return a source for each fan by its name if the image has several, and else nothing."""
        return {}


@dataclass(frozen=True)
class DerivedUltrasound(UltrasoundSource):
    """Frames computed from those of `source`, with its rate and geometry."""

    source: UltrasoundSource

    @property
    def fps(self) -> float:
        return self.source.fps

    @property
    def sector(self) -> Sector:
        return self.source.sector

    @property
    def duration(self) -> float:
        return self.source.duration


class AudioSource(Source):
    """Audio of one or more channels."""

    @abstractmethod
    def read(self) -> tuple[np.ndarray, float]:
        """Return float32 samples of shape (samples, channels), full scale 1, and their rate."""

    @property
    def duration(self) -> float:
        """The length in seconds."""
        samples, sample_rate = self.read()
        return len(samples) / sample_rate

    @property
    def channel_names(self) -> list[str]:
        """The name of each column of :meth:`read`, as in the report's column ``sound``."""
        samples, _ = self.read()
        return make_channel_names(samples.shape[1])

    def read_range(self, start_s: float, end_s: float) -> tuple[np.ndarray, float]:
        """Return :meth:`read` between two times, with zeros past the end of the audio."""
        samples, sample_rate = self.read()
        sample_count = round((end_s - start_s) * sample_rate)
        return fit_length(samples[round(start_s * sample_rate) :], sample_count), sample_rate

    def get_file_start(self, path: str) -> float:
        """Return the time in seconds at which the file `path` starts, if several are joined."""
        return 0.0


def make_channel_names(channel_count: int, prefix: str = "") -> list[str]:
    """Return the names of the channels of one file or track. A single channel has no number.

    Examples
    --------
    >>> make_channel_names(1, "a.wav"), make_channel_names(2, "a.wav")
    (['a.wav'], ['a.wav, channel 1', 'a.wav, channel 2'])
    """
    if channel_count == 1:
        return [prefix]
    separator = ", " if prefix else ""
    return [f"{prefix}{separator}channel {index + 1}" for index in range(channel_count)]


def fit_length(samples: np.ndarray, sample_count: int) -> np.ndarray:
    """Truncate or zero-pad (samples, channels) to `sample_count` samples."""
    missing_count = max(0, sample_count - len(samples))
    return np.pad(samples[:sample_count], ((0, missing_count), (0, 0)))


def migrate_audio_source(stored: Any) -> AudioSource:
    """Return the audio source of a pickle. Format 2 has one object for both simulated signals."""
    return stored if isinstance(stored, AudioSource) else stored.get_audio_source()
