"""Edits of a time map that need neither the recording nor a model.

Results are rounded as a report spells them: offsets to 0.1 ms, and times to 1 ms.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from ..time_map import Break, TimeMap

#: The minimum ultrasound time between an added or moved break and its neighbours or frame 0.
MIN_BREAK_DISTANCE_S = 0.05


def add_break(time_map: TimeMap, at_s: float) -> TimeMap:
    """Split a segment in two, without changing the audio time of any frame.

    Parameters
    ----------
    time_map : alignment.TimeMap
        The map to edit.
    at_s : float
        The ultrasound time of the new break.

    Returns
    -------
    alignment.TimeMap
        With a break whose jump is 0 until one of its segments is shifted.

    Examples
    --------
    >>> shift_segment(add_break(TimeMap(100), at_s=2.5), 1, shift_ms=400)
    TimeMap(offset_ms=100.0, drift=0.0, breaks=(Break(at_s=2.5, jump_ms=400.0),))
    """
    times_s = _get_break_times(time_map)
    offsets_ms = _get_segment_offsets(time_map)
    index = sum(time_s <= at_s for time_s in times_s)
    times_s.insert(index, at_s)
    offsets_ms.insert(index, offsets_ms[index])
    _check_break_time(times_s, index)
    return _build_time_map(offsets_ms, times_s, time_map.drift)


def move_break(time_map: TimeMap, break_index: int, at_s: float) -> TimeMap:
    """Move a break between its neighbours. Every segment keeps its offset.

    Parameters
    ----------
    time_map : alignment.TimeMap
        The map to edit.
    break_index : int
        The index in ``time_map.breaks``.
    at_s : float
        Its new ultrasound time.

    Returns
    -------
    alignment.TimeMap
    """
    times_s = _get_break_times(time_map)
    check_index("break_index", break_index, len(times_s))
    times_s[break_index] = at_s
    _check_break_time(times_s, break_index)
    return _build_time_map(_get_segment_offsets(time_map), times_s, time_map.drift)


def remove_break(time_map: TimeMap, break_index: int, *, keep_later: bool = False) -> TimeMap:
    """Join the two segments of a break. The other segments keep their offsets.

    Parameters
    ----------
    time_map : alignment.TimeMap
        The map to edit.
    break_index : int
        The index in ``time_map.breaks``.
    keep_later : bool, default=False
        Give the joined segment the offset of the later segment, instead of the earlier one.

    Returns
    -------
    alignment.TimeMap
    """
    times_s = _get_break_times(time_map)
    offsets_ms = _get_segment_offsets(time_map)
    check_index("break_index", break_index, len(times_s))
    del times_s[break_index]
    del offsets_ms[break_index if keep_later else break_index + 1]
    return _build_time_map(offsets_ms, times_s, time_map.drift)


def remove_empty_breaks(time_map: TimeMap) -> TimeMap:
    """Remove the breaks whose jump is 0, which changes the audio time of no frame.

    Parameters
    ----------
    time_map : alignment.TimeMap
        The map to edit.

    Returns
    -------
    alignment.TimeMap
    """
    breaks = tuple(each for each in time_map.breaks if each.jump_ms)
    return TimeMap(time_map.offset_ms, time_map.drift, breaks)


def shift_segment(time_map: TimeMap, segment_index: int, shift_ms: float) -> TimeMap:
    """Change the offset of one segment. The other segments keep theirs.

    Parameters
    ----------
    time_map : alignment.TimeMap
        The map to edit.
    segment_index : int
        From 0 to the number of breaks.
    shift_ms : float
        Positive shows the segment's frames later.

    Returns
    -------
    alignment.TimeMap
    """
    offsets_ms = _get_segment_offsets(time_map)
    check_index("segment_index", segment_index, len(offsets_ms))
    _check_finite("shift_ms", shift_ms)
    offsets_ms[segment_index] += shift_ms
    return _build_time_map(offsets_ms, _get_break_times(time_map), time_map.drift)


def shift_time_map(time_map: TimeMap, shift_ms: float) -> TimeMap:
    """Change the offset of all segments, as when a clip moves in a recorder's audio.

    Parameters
    ----------
    time_map : alignment.TimeMap
        The map to edit.
    shift_ms : float
        Positive shows the frames later.

    Returns
    -------
    alignment.TimeMap
    """
    _check_finite("shift_ms", shift_ms)
    return TimeMap(round(time_map.offset_ms + shift_ms, 1), time_map.drift, time_map.breaks)


def set_drift(time_map: TimeMap, drift: float, pivot_s: float = 0.0) -> TimeMap:
    """Change the rate. Every break keeps its jump.

    Parameters
    ----------
    time_map : alignment.TimeMap
        The map to edit.
    drift : float
        The stated frame rate divided by the true one, minus 1.
    pivot_s : float, default=0.0
        The ultrasound time that keeps its audio time.

    Returns
    -------
    alignment.TimeMap
    """
    if not -1 < drift < math.inf:
        raise ValueError(f"drift must be finite and greater than -1; got {drift}.")
    _check_finite("pivot_s", pivot_s)
    offset_ms = time_map.offset_ms + 1000 * (time_map.drift - drift) * pivot_s
    return TimeMap(round(offset_ms, 1), drift, time_map.breaks)


def check_index(name: str, index: int, count: int) -> None:
    """Raise ValueError unless the parameter `name` is a valid index for `count` items."""
    if not 0 <= index < count:
        raise ValueError(f"{name} must be at least 0 and less than {count}; got {index}.")


def _check_finite(name: str, value: float) -> None:
    if not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number; got {value}.")


def _check_break_time(times_s: Sequence[float], index: int) -> None:
    """Check ``times_s[index]`` against its neighbours. The review page shows the message."""
    at_s = times_s[index]
    _check_finite("at_s", at_s)
    previous_s, _, next_s = [0.0, *times_s, math.inf][index : index + 3]
    if min(at_s - previous_s, next_s - at_s) < MIN_BREAK_DISTANCE_S - 1e-9:
        raise ValueError(
            f"A break at {at_s:.2f} s would not be at least {MIN_BREAK_DISTANCE_S} s after the "
            "first frame and the previous break, and as long before the next."
        )


def _get_break_times(time_map: TimeMap) -> list[float]:
    return [each.at_s for each in time_map.breaks]


def _get_segment_offsets(time_map: TimeMap) -> list[float]:
    return [1000 * segment.shift_s for segment in time_map.get_segments()]


def _build_time_map(offsets_ms: Sequence[float], times_s: Sequence[float], drift: float) -> TimeMap:
    """Return the map with these segment offsets and break times."""
    # Rounding the offsets before the jumps keeps rounding errors from accumulating.
    rounded_ms = [round(offset_ms, 1) for offset_ms in offsets_ms]
    breaks = tuple(
        Break(round(at_s, 3), round(after_ms - before_ms, 1))
        for at_s, (before_ms, after_ms) in zip(times_s, pairwise(rounded_ms), strict=True)
    )
    return TimeMap(rounded_ms[0], drift, breaks)
