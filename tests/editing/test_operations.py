import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.editing import (
    add_break,
    move_break,
    remove_break,
    remove_empty_breaks,
    set_drift,
    shift_segment,
    shift_time_map,
)

TIME_MAP = TimeMap(100, breaks=(Break(2, 400), Break(4, -150)))
TIMES_S = np.linspace(0, 10, 101)

milliseconds = st.integers(-9000, 9000).map(lambda tenths: tenths / 10)
#: Breaks are at whole seconds.
time_maps = st.builds(
    TimeMap,
    milliseconds,
    st.sampled_from([0.0, 0.01, -0.2]),
    st.dictionaries(st.integers(1, 9), milliseconds.filter(bool), max_size=4).map(
        lambda jumps_ms: tuple(Break(*item) for item in sorted(jumps_ms.items()))
    ),
)
times_between_breaks = st.integers(0, 9).map(lambda second: second + 0.5)


def get_offsets_ms(time_map):
    return np.array([1000 * segment.shift_s for segment in time_map.get_segments()])


@given(time_maps, times_between_breaks)
def test_added_break_moves_no_frame(time_map, at_s):
    edited = add_break(time_map, at_s)
    assert Break(at_s, 0) in edited.breaks
    np.testing.assert_allclose(
        edited.audio_times(TIMES_S), time_map.audio_times(TIMES_S), atol=1e-9
    )
    assert remove_empty_breaks(edited) == time_map


@given(time_maps, milliseconds, st.data())
def test_shift_changes_one_segment_and_is_reversible(time_map, shift_ms, data):
    index = data.draw(st.integers(0, len(time_map.breaks)))
    edited = shift_segment(time_map, index, shift_ms)
    expected_ms = get_offsets_ms(time_map)
    expected_ms[index] += shift_ms
    np.testing.assert_allclose(get_offsets_ms(edited), expected_ms, atol=1e-6)
    assert shift_segment(edited, index, -shift_ms) == time_map


@given(time_maps, st.floats(-0.5, 1), st.floats(0, 0.9))
def test_pivot_of_a_rate_change_keeps_its_audio_time(time_map, drift, pivot_s):
    edited = set_drift(time_map, drift, pivot_s)
    assert edited.drift == drift
    assert edited.audio_times(pivot_s) == pytest.approx(time_map.audio_times(pivot_s), abs=1e-4)


def test_moved_break_keeps_all_offsets():
    assert move_break(TIME_MAP, 0, 3.5) == TimeMap(100, breaks=(Break(3.5, 400), Break(4, -150)))


def test_removed_break_leaves_the_other_segments():
    assert remove_break(TIME_MAP, 0) == TimeMap(100, breaks=(Break(4, 250),))
    assert remove_break(TIME_MAP, 0, keep_later=True) == TimeMap(500, breaks=(Break(4, -150),))


def test_shifted_time_map_keeps_its_breaks():
    assert shift_time_map(TIME_MAP, 60_000) == TimeMap(60_100, breaks=TIME_MAP.breaks)


@pytest.mark.parametrize(
    ("operation", "arguments", "message"),
    [
        (add_break, (2.01,), "previous break"),
        (add_break, (-1,), "first frame"),
        (add_break, (math.nan,), "at_s must be a finite"),
        (move_break, (0, 4.5), "before the next"),
        (remove_break, (2,), "break_index"),
        (shift_segment, (-1, 10), "segment_index"),
        (shift_segment, (0, math.inf), "shift_ms"),
        (set_drift, (-1,), "drift"),
    ],
)
def test_invalid_edit_is_refused(operation, arguments, message):
    with pytest.raises(ValueError, match=message):
        operation(TIME_MAP, *arguments)
