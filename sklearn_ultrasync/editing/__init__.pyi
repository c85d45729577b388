from ._matcher import StreamMatcher
from ._operations import (
    add_break,
    move_break,
    remove_break,
    remove_empty_breaks,
    set_drift,
    shift_segment,
    shift_time_map,
)
from ._validation import check_time_map, find_clip_intervals

__all__ = [
    "StreamMatcher",
    "add_break",
    "check_time_map",
    "find_clip_intervals",
    "move_break",
    "remove_break",
    "remove_empty_breaks",
    "set_drift",
    "shift_segment",
    "shift_time_map",
]
