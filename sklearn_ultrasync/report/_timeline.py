"""A recording on its resolved time map: the stored frame at each audio time."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..audit import ReadOnlyRow, get_resolved_time_map, with_own_cut
from ..time_map import TimeMap
from ..utterance import Utterance

NO_FRAME = -1
#: Where a video dropped frames, the nearest stored one serves up to this many frame periods away.
_MAX_DISTANCE_PERIODS = 2.0
#: Absorbs rounding errors in a time that is exactly half a period from a frame.
_HALF_PERIOD = 0.5 + 1e-6


@dataclass(frozen=True)
class Timeline:
    """A settled or decided recording, with its frames on the audio's clock.

    For a clip in a recorder's audio, that is the clock of the file ``row["audio"]``.

    Attributes
    ----------
    utterance : Utterance
        The recording, with only the fan that the row names.
    row : mapping
        Its report row.
    time_map : alignment.TimeMap
        The row's resolved time map.
    """

    utterance: Utterance
    row: ReadOnlyRow
    time_map: TimeMap

    @classmethod
    def from_row(cls, utterance: Utterance, row: ReadOnlyRow) -> Timeline:
        """Return the timeline of a recording whose `row` is settled or decided."""
        time_map = get_resolved_time_map(row, utterance.fps)
        assert time_map is not None
        if row["fan"]:
            utterance = utterance.split_fans().get(row["fan"], utterance)
        return cls(utterance, row, time_map)

    @property
    def path(self) -> Path:
        """The path of the recording."""
        return Path(self.row["path"])

    @cached_property
    def ultrasound_times_s(self) -> np.ndarray:
        """The time of each stored frame on the ultrasound's clock."""
        return self.utterance.ultrasound.frame_times

    @cached_property
    def frame_times_s(self) -> np.ndarray:
        """The audio time of each stored frame; NaN where its audio was lost."""
        return self.time_map.audio_times(self.ultrasound_times_s)

    @property
    def period_s(self) -> float:
        """The audio time between two consecutive frames."""
        return (1 + self.time_map.drift) / self.utterance.fps

    def find_nearest_frames(self, times_s: ArrayLike) -> np.ndarray:
        """Return the index of the stored frame nearest each audio time, however distant."""
        indices = np.flatnonzero(np.isfinite(self.frame_times_s))
        if not len(indices):
            return np.full(np.shape(times_s), NO_FRAME)
        frame_times_s = self.frame_times_s[indices]
        boundaries_s = (frame_times_s[:-1] + frame_times_s[1:]) / 2
        return indices[np.searchsorted(boundaries_s, np.asarray(times_s, float))]

    def find_frames(self, times_s: ArrayLike) -> np.ndarray:
        """Return the stored frame at each audio time, or `NO_FRAME` where none was recorded."""
        frames = self.find_nearest_frames(times_s)
        distances = np.abs(self.frame_times_s[frames] - times_s) / self.period_s
        ultrasound_s = self.time_map.ultrasound_times(times_s)
        is_recorded = (ultrasound_s >= 0) & (ultrasound_s <= self.ultrasound_times_s[-1])
        max_distances = np.where(is_recorded, _MAX_DISTANCE_PERIODS, _HALF_PERIOD)
        return np.where(distances <= max_distances, frames, NO_FRAME)

    @cached_property
    def _cut(self) -> tuple[Utterance, float]:
        return with_own_cut(self.utterance, self.time_map, self.row["audio"])

    @property
    def audio_start_s(self) -> float:
        """The start of the recording's own audio. It is 0 except in a recorder's audio."""
        _, start_ms = self._cut
        return start_ms / 1000

    @property
    def audio_duration_s(self) -> float:
        """The duration of the recording's own audio."""
        cropped, _ = self._cut
        return cropped.audio.duration

    def crop_audio(self) -> tuple[Utterance, TimeMap]:
        """Return the recording with only its own audio and channel, and its time map on that."""
        cropped, start_ms = self._cut
        time_map = replace(self.time_map, offset_ms=self.time_map.offset_ms - start_ms)
        return cropped.select_streams(self.row["sound"]), time_map
