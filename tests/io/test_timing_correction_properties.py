"""Properties of a timing correction that is built from a time map."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.io import TimingCorrection


@given(
    st.floats(-2000, 2000),
    st.floats(-0.06, 0.06),
    st.lists(st.tuples(st.floats(3, 20), st.floats(-900, 900)), max_size=4),
)
def test_correction_maps_each_frame_and_its_audio_to_the_same_time(offset_ms, drift, breaks):
    time_map = TimeMap(offset_ms, drift, tuple(Break(*each) for each in sorted(breaks)))
    times = np.arange(0.00123, 25, 0.1)
    correction = TimingCorrection.from_time_map(time_map).with_delay(2)
    audio_times = time_map.audio_times(times)
    frame_times = correction.map_frame_times(times)
    has_audio = ~np.isnan(audio_times)
    np.testing.assert_allclose(
        correction.map_audio_times(audio_times[has_audio]), frame_times[has_audio], atol=1e-9
    )
    assert (np.diff(frame_times) > 0).all()
