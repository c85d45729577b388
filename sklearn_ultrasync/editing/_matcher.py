"""Edits of a time map in which a person gives the rough position and a model the exact one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..alignment import StreamPair, compute_match_curve, find_break_time, find_segment_offset
from ..io import get_recorder
from ..predictor import OffsetPredictor
from ..time_map import TimeMap
from ..utterance import Utterance
from ._operations import (
    MIN_BREAK_DISTANCE_S,
    check_index,
    move_break,
    set_drift,
    shift_segment,
    shift_time_map,
)

_BREAK_SEARCH_RADIUS_S = 1.5
#: An excerpt of a recorder's audio has this margin, so that small edits need no new embeddings.
_EXCERPT_MARGIN_S = 5.0


class _EmbeddedExcerpt(NamedTuple):
    """The stream pairs of all frames and of the audio from `start_s` to `end_s`."""

    stream_pairs: list[StreamPair]
    start_s: float
    end_s: float

    def convert_time_map(self, time_map: TimeMap) -> TimeMap:
        """Return `time_map` on the excerpt's clock."""
        return replace(time_map, offset_ms=time_map.offset_ms - 1000 * self.start_s)


class StreamMatcher:
    """Measures and improves time maps of one recording. It embeds the streams on first use.

    For a clip in a recorder's audio, times are relative to the start of the first file.

    Parameters
    ----------
    model : OffsetPredictor
        A fitted predictor.
    utterance : Utterance
        The recording.

    Examples
    --------
    >>> from sklearn_ultrasync import load_model
    >>> from sklearn_ultrasync.datasets import make_utterances
    >>> (utterance,) = make_utterances(1, 1, offset_range_ms=(300, 300), random_state=1)
    >>> time_map = StreamMatcher(load_model(), utterance).fit_segment(TimeMap(0), 0)
    >>> round(time_map.offset_ms, -2)
    300.0
    """

    def __init__(self, model: OffsetPredictor, utterance: Utterance) -> None:
        self.model = model
        self.utterance = utterance
        self._excerpt: _EmbeddedExcerpt | None = None

    def compute_match_curve(self, time_map: TimeMap) -> tuple[np.ndarray, np.ndarray]:
        """Measure how well the streams match along a time map.

        Parameters
        ----------
        time_map : alignment.TimeMap
            The map to evaluate.

        Returns
        -------
        times_s, match : ndarray of shape (n_times,)
            As in :func:`~sklearn_ultrasync.alignment.compute_match_curve`.
        """
        excerpt = self._embed_excerpt(time_map, reach_s=0)
        return compute_match_curve(
            excerpt.stream_pairs, excerpt.convert_time_map(time_map), self.model.calibration_.rule
        )

    def fit_segment(self, time_map: TimeMap, segment_index: int, reach_s: float = 2.0) -> TimeMap:
        """Give one segment its best offset.

        An adjacent break that has no jump yet is taken as a rough position, and moves by up to
        1.5 s to where the match changes. Other breaks and segments do not move.

        Parameters
        ----------
        time_map : alignment.TimeMap
            The map to edit.
        segment_index : int
            From 0 to the number of breaks.
        reach_s : float, default=2.0
            The largest shift to try, in either direction.

        Returns
        -------
        alignment.TimeMap
        """
        check_index("segment_index", segment_index, len(time_map.breaks) + 1)
        new_break_indices = [
            index
            for index, each in enumerate(time_map.breaks)
            if index in (segment_index - 1, segment_index) and not each.jump_ms
        ]
        fitted = self._shift_to_best_offset(time_map, segment_index, reach_s)
        for break_index in new_break_indices:
            fitted = self._locate_break(fitted, break_index)
        return fitted

    def fit_drift(self, time_map: TimeMap, drift: float, reach_s: float = 2.0) -> TimeMap:
        """Change the rate, and then find the best offset at that rate.

        Parameters
        ----------
        time_map : alignment.TimeMap
            The map to edit. Its breaks keep their jumps.
        drift : float
            The stated frame rate divided by the true one, minus 1.
        reach_s : float, default=2.0
            The largest shift to try, in addition to what the change of rate explains.

        Returns
        -------
        alignment.TimeMap
        """
        # The old map is right at some unknown frame, at most half the duration from the pivot.
        pivot_s = self.utterance.ultrasound.duration / 2
        reach_s += abs(drift - time_map.drift) * pivot_s
        return self._shift_all_segments(set_drift(time_map, drift, pivot_s), reach_s)

    def place_clip(self, time_map: TimeMap, near_s: float, reach_s: float = 30.0) -> TimeMap:
        """Move a whole recording to its best position near a time in long audio.

        Parameters
        ----------
        time_map : alignment.TimeMap
            The map to edit. It keeps its drift and breaks.
        near_s : float
            The approximate audio time of frame 0.
        reach_s : float, default=30.0
            The largest distance from `near_s` to try.

        Returns
        -------
        alignment.TimeMap
        """
        return self._shift_all_segments(replace(time_map, offset_ms=1000 * near_s), reach_s)

    def _shift_to_best_offset(self, time_map: TimeMap, index: int, reach_s: float) -> TimeMap:
        segment = time_map.get_segments()[index]
        shift_ms = self._find_shift_ms(time_map, segment.start_s, segment.end_s, reach_s)
        return shift_segment(time_map, index, shift_ms)

    def _shift_all_segments(self, time_map: TimeMap, reach_s: float) -> TimeMap:
        return shift_time_map(time_map, self._find_shift_ms(time_map, 0, np.inf, reach_s))

    def _find_shift_ms(
        self, time_map: TimeMap, start_s: float, end_s: float, reach_s: float
    ) -> float:
        excerpt = self._embed_excerpt(time_map, reach_s)
        return find_segment_offset(
            excerpt.stream_pairs,
            excerpt.convert_time_map(time_map),
            start_s,
            end_s,
            reach_s,
            self.model.calibration_.rule,
        )

    def _locate_break(self, time_map: TimeMap, break_index: int) -> TimeMap:
        """Move a break to its best time nearby, without emptying either of its segments."""
        before, after = time_map.get_segments()[break_index : break_index + 2]
        at_s = time_map.breaks[break_index].at_s
        lost_audio_s = after.start_s - before.end_s
        first_s = max(before.start_s, 0)
        last_s = min(after.end_s, self.utterance.ultrasound.duration) - lost_audio_s
        start_s = max(at_s - _BREAK_SEARCH_RADIUS_S, first_s + MIN_BREAK_DISTANCE_S)
        end_s = min(at_s + _BREAK_SEARCH_RADIUS_S, last_s - MIN_BREAK_DISTANCE_S)
        if start_s >= end_s or before.shift_s == after.shift_s:
            return time_map
        excerpt = self._embed_excerpt(time_map, reach_s=0)
        best_s = find_break_time(
            excerpt.stream_pairs,
            excerpt.convert_time_map(time_map),
            break_index,
            start_s,
            end_s,
            self.model.calibration_.rule,
        )
        return move_break(time_map, break_index, best_s)

    def _embed_excerpt(self, time_map: TimeMap, reach_s: float) -> _EmbeddedExcerpt:
        """Return embeddings that cover the audio within `reach_s` of the map, from the cache."""
        recorder = get_recorder(self.utterance)
        if recorder is None:
            if self._excerpt is None:
                stream_pairs = self.model.make_stream_pairs(self.utterance)
                self._excerpt = _EmbeddedExcerpt(stream_pairs, 0.0, np.inf)
            return self._excerpt

        shifts_s = [segment.shift_s for segment in time_map.get_segments()]
        duration_s = (1 + time_map.drift) * self.utterance.ultrasound.duration
        start_s = min(shifts_s) - reach_s
        end_s = max(shifts_s) + duration_s + reach_s
        if end_s <= 0 or start_s >= recorder.duration:
            raise ValueError(f"The clip is outside the recorder's sound, at {shifts_s[0]:.1f} s.")
        excerpt = self._excerpt
        if excerpt is None or excerpt.start_s > max(start_s, 0) or excerpt.end_s < end_s:
            end_s += _EXCERPT_MARGIN_S
            cut = recorder.cut(start_s - _EXCERPT_MARGIN_S, end_s)
            stream_pairs = self.model.make_stream_pairs(replace(self.utterance, audio=cut))
            excerpt = self._excerpt = _EmbeddedExcerpt(stream_pairs, cut.start_s, end_s)
        return excerpt
