import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.report import NO_FRAME, Timeline
from sklearn_ultrasync.time_map import Break, TimeMap

FPS = 50
FRAME_COUNT = 100
UTTERANCE = Utterance.from_arrays(
    np.zeros((FRAME_COUNT, 8, 8), np.uint8), FPS, np.zeros(8000), 8000
)

breaks = st.builds(Break, st.floats(0.1, 1.9), st.floats(-300, 300))
time_maps = st.builds(
    TimeMap,
    st.floats(-2000, 2000),
    st.floats(-0.3, 0.3),
    st.lists(breaks, max_size=3).map(lambda each: tuple(sorted(each))),
)


@given(time_maps)
def test_each_frame_is_found_at_its_own_time(time_map):
    timeline = Timeline(UTTERANCE, {}, time_map)
    indices = np.flatnonzero(np.isfinite(timeline.frame_times_s))
    assert list(timeline.find_frames(timeline.frame_times_s[indices])) == list(indices)


@given(time_maps, st.floats(-3, 6))
def test_found_frame_is_the_nearest_and_none_is_missed(time_map, time_s):
    timeline = Timeline(UTTERANCE, {}, time_map)
    distances = np.abs(timeline.frame_times_s - time_s) / timeline.period_s
    (frame,) = timeline.find_frames([time_s])
    if frame == NO_FRAME:
        assert np.nanmin(distances) > 0.5
    else:
        assert distances[frame] <= min(np.nanmin(distances) + 1e-9, 2)
