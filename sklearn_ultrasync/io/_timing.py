"""Apply a time map to both signals without dropping a frame or a sample."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..time_map import TimeMap


class Gap(NamedTuple):
    """Padding of `length_s` seconds that is inserted at `at_s` on a signal's own clock."""

    at_s: float
    length_s: float


def _sum_preceding_gaps(gaps: Iterable[Gap], times_s: np.ndarray) -> np.ndarray:
    """Return the total length of the gaps at or before each time."""
    total_s = np.zeros(times_s.shape)
    for gap in gaps:
        total_s = total_s + gap.length_s * (times_s >= gap.at_s)
    return total_s


def insert_gaps(samples: np.ndarray, sample_rate: float, gaps: Iterable[Gap]) -> np.ndarray:
    """Return audio of shape (samples, channels) with zeros inserted at each gap."""
    parts = []
    start = 0
    for gap in sorted(gaps):
        stop = max(start, round(gap.at_s * sample_rate))
        shape = (round(gap.length_s * sample_rate), samples.shape[1])
        parts += [samples[start:stop], np.zeros(shape, samples.dtype)]
        start = stop
    if not parts:
        return samples
    return np.concatenate([*parts, samples[start:]])


@dataclass(frozen=True)
class TimingCorrection:
    """The timing of a synchronised copy of a recording.

    A frame is repeated where frames were lost, and silence is inserted where audio was lost.

    Attributes
    ----------
    time_map : TimeMap
        The audio time of each frame in the original.
    delay_s : float, default=0.0
        A delay of both signals, for formats that cannot store a time before 0.

    Examples
    --------
    >>> from sklearn_ultrasync.time_map import Break
    >>> correction = TimingCorrection(TimeMap(-500, breaks=(Break(2, 250),)), delay_s=0.5)
    >>> correction.map_frame_times([0, 3]), correction.map_audio_times([0, 3])
    (array([0.  , 3.25]), array([0.5, 3.5]))
    """

    time_map: TimeMap
    delay_s: float = 0.0

    @classmethod
    def from_time_map(cls, time_map: TimeMap) -> Self:
        """Return the correction of `time_map` without a delay."""
        return cls(time_map)

    def with_delay(self, delay_s: float) -> Self:
        """Return this correction with `delay_s` more seconds of delay."""
        return replace(self, delay_s=self.delay_s + delay_s)

    @property
    def start_s(self) -> float:
        """The time of frame 0 in the copy."""
        return self.time_map.offset_ms / 1000 + self.delay_s

    @property
    def time_scale(self) -> float:
        """The duration in the copy of one second on the ultrasound clock."""
        return 1 + self.time_map.drift

    @cached_property
    def frame_gaps(self) -> tuple[Gap, ...]:
        """Where a frame is repeated, on the ultrasound clock."""
        pairs = zip(self.time_map.get_segments(), self.time_map.breaks, strict=False)
        return tuple(
            Gap(segment.end_s, jump_ms / 1000) for segment, (_, jump_ms) in pairs if jump_ms > 0
        )

    @cached_property
    def audio_gaps(self) -> tuple[Gap, ...]:
        """Where silence is inserted, on the audio clock. The delay is the first."""
        gaps = [Gap(0.0, self.delay_s)] if self.delay_s else []
        pairs = zip(self.time_map.get_segments(), self.time_map.breaks, strict=False)
        for segment, (_, jump_ms) in pairs:
            if jump_ms <= 0:
                audio_end_s = segment.shift_s + self.time_scale * segment.end_s
                gaps.append(Gap(audio_end_s, -jump_ms / 1000))
        return tuple(gaps)

    def map_frame_times(self, ultrasound_s: ArrayLike) -> np.ndarray:
        """Convert ultrasound times to times in the copy.

        Parameters
        ----------
        ultrasound_s : array-like
            Seconds from frame 0 of the original.

        Returns
        -------
        ndarray
            Seconds in the copy, of the same shape.
        """
        times_s = np.asarray(ultrasound_s, dtype=float)
        padding_s = _sum_preceding_gaps(self.frame_gaps, times_s)
        return self.start_s + self.time_scale * times_s + padding_s

    def map_audio_times(self, audio_s: ArrayLike) -> np.ndarray:
        """Convert audio times to times in the copy.

        Parameters
        ----------
        audio_s : array-like
            Seconds from sample 0 of the original.

        Returns
        -------
        ndarray
            Seconds in the copy, of the same shape.
        """
        times_s = np.asarray(audio_s, dtype=float)
        return times_s + _sum_preceding_gaps(self.audio_gaps, np.maximum(times_s, 0))

    def repeat_frames(self, blocks: Iterable[np.ndarray], fps: float) -> Iterator[np.ndarray]:
        """Yield every frame, and repeat the last one before each gap for the gap's length.

        Parameters
        ----------
        blocks : iterable of ndarray of shape (frames, scanlines, samples)
            The consecutive frames of the original.
        fps : float
            Their frame rate.

        Yields
        ------
        ndarray of shape (scanlines, samples)
            The frames of the copy.
        """
        start = 0
        for block in blocks:
            boundaries_s = np.arange(start, start + len(block) + 1) / fps
            padding_s = _sum_preceding_gaps(self.frame_gaps, boundaries_s)
            padding_frames = np.rint(padding_s * fps / self.time_scale)
            counts = 1 + np.diff(padding_frames).astype(int)
            for frame, count in zip(block, counts, strict=True):
                yield from repeat(frame, count)
            start += len(block)

    def insert_silences(self, samples: np.ndarray, sample_rate: float) -> np.ndarray:
        """Insert zeros at each of :attr:`audio_gaps`.

        Parameters
        ----------
        samples : ndarray of shape (samples, channels)
            The audio of the original.
        sample_rate : float
            Its sample rate in Hz.

        Returns
        -------
        ndarray of shape (padded samples, channels)
            The audio of the copy.
        """
        return insert_gaps(samples, sample_rate, self.audio_gaps)


#: The correction that changes no time.
NO_CORRECTION = TimingCorrection(TimeMap(0))
