"""The time map: the audio time of every ultrasound time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

#: Two maps agree if they are this close at all but this fraction of the sampled times.
_AGREEMENT_TOLERANCE_S = 0.07
_MAX_DISAGREEMENT_FRACTION = 0.1
_AGREEMENT_SAMPLE_COUNT = 200


class Break(NamedTuple):
    """A discontinuity at which frames or audio were lost or repeated.

    Attributes
    ----------
    at_s : float
        Its ultrasound time, where frame ``i`` is at ``i / fps``.
    jump_ms : float
        The increase of the offset. Positive means that frames are missing. Negative means that
        the frames from `at_s` on have no audio for that long.
    """

    at_s: float
    jump_ms: float


class Segment(NamedTuple):
    """An interval of ultrasound time that has audio and no break.

    Attributes
    ----------
    start_s, end_s : float
        Its bounds; `end_s` is excluded.
    shift_s : float
        The offset plus all earlier jumps.
    """

    start_s: float
    end_s: float
    shift_s: float


@dataclass(frozen=True)
class TimeMap:
    """The audio time of every frame. A constant offset is a map without drift or breaks.

    Attributes
    ----------
    offset_ms : float
        The audio time of frame 0.
    drift : float
        The audio's clock runs ``1 + drift`` times as fast as the ultrasound's.
    breaks : tuple of Break
        In order of time.

    Examples
    --------
    >>> TimeMap(500, breaks=(Break(2, -250),)).audio_times([0, 2.1, 3])
    array([0.5 ,  nan, 3.25])
    """

    offset_ms: float
    drift: float = 0.0
    breaks: tuple[Break, ...] = ()

    @property
    def is_constant(self) -> bool:
        """Whether one offset describes the whole recording."""
        return not self.drift and not self.breaks

    def agrees_with(self, other: TimeMap, seconds: float) -> bool:
        """Compare two time maps of one recording.

        Parameters
        ----------
        other : TimeMap
            The second map.
        seconds : float
            The duration of the ultrasound.

        Returns
        -------
        bool
            True if they differ by more than 70 ms for at most 10% of the duration.
        """
        times_s = np.linspace(0, seconds, _AGREEMENT_SAMPLE_COUNT)
        differences_s = np.abs(self.audio_times(times_s) - other.audio_times(times_s))
        return bool((differences_s > _AGREEMENT_TOLERANCE_S).mean() <= _MAX_DISAGREEMENT_FRACTION)

    def rescale(self, time_scale: float) -> TimeMap:
        """Convert to another ultrasound clock, as when the frame rate is restated.

        Parameters
        ----------
        time_scale : float
            The length, on this map's ultrasound clock, of one second on the new one.

        Returns
        -------
        TimeMap
            It gives each frame the same audio time.

        Examples
        --------
        >>> TimeMap(100, breaks=(Break(3, 250),)).rescale(1.2)
        TimeMap(offset_ms=100, drift=0.2, breaks=(Break(at_s=2.5, jump_ms=250),))
        """
        drift = round(time_scale * (1 + self.drift) - 1, 7)
        breaks = tuple(Break(round(at_s / time_scale, 3), jump_ms) for at_s, jump_ms in self.breaks)
        return TimeMap(self.offset_ms, drift, breaks)

    def get_segments(self) -> list[Segment]:
        """Split the ultrasound's time axis at the breaks.

        Returns
        -------
        list of Segment
            One more than there are breaks. The first and the last are unbounded.
        """
        segments = []
        start_s = -np.inf
        shift_s = self.offset_ms / 1000
        for at_s, jump_ms in self.breaks:
            end_s = max(at_s, start_s)
            segments.append(Segment(start_s, end_s, shift_s))
            lost_audio_s = max(-jump_ms / 1000, 0)
            start_s = end_s + lost_audio_s / (1 + self.drift)
            shift_s += jump_ms / 1000
        segments.append(Segment(start_s, np.inf, shift_s))
        return segments

    def audio_times(self, ultrasound_s: ArrayLike) -> np.ndarray:
        """Convert ultrasound times to audio times.

        Parameters
        ----------
        ultrasound_s : array-like
            Times in seconds, of any shape.

        Returns
        -------
        ndarray of the same shape
            In seconds; NaN where the audio is lost.
        """
        times_s = np.asarray(ultrasound_s, dtype=float)
        audio_s = np.full(times_s.shape, np.nan)
        for start_s, end_s, shift_s in self.get_segments():
            in_segment = (times_s >= start_s) & (times_s < end_s)
            audio_s[in_segment] = shift_s + (1 + self.drift) * times_s[in_segment]
        return audio_s

    def ultrasound_times(self, audio_s: ArrayLike) -> np.ndarray:
        """Convert audio times to ultrasound times.

        Parameters
        ----------
        audio_s : array-like
            Times in seconds, of any shape.

        Returns
        -------
        ndarray of the same shape
            In seconds; NaN where the frames are lost.
        """
        times_s = np.asarray(audio_s, dtype=float)
        ultrasound_s = np.full(times_s.shape, np.nan)
        for start_s, end_s, shift_s in self.get_segments():
            converted_s = (times_s - shift_s) / (1 + self.drift)
            in_segment = (converted_s >= start_s) & (converted_s < end_s)
            ultrasound_s = np.where(in_segment, converted_s, ultrasound_s)
        return ultrasound_s


#: Time maps that a person has decided, by recording index. None excludes a recording from pooling.
KnownTimeMaps = Mapping[int, TimeMap | None]
