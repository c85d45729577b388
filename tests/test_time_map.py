import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.time_map import Break, TimeMap

JUMPS_MS = st.integers(150, 900) | st.integers(-900, -150)


@given(st.integers(-900, 1500), st.floats(-0.06, 0.06), st.lists(JUMPS_MS, max_size=3))
def test_ultrasound_times_inverts_audio_times(offset_ms, drift, jumps_ms):
    breaks = tuple(Break(2 + 2 * index, jump_ms) for index, jump_ms in enumerate(jumps_ms))
    time_map = TimeMap(offset_ms, drift, breaks)
    ultrasound_s = np.arange(0.003, 9, 0.01)
    audio_s = time_map.audio_times(ultrasound_s)
    has_audio = np.isfinite(audio_s)
    assert (np.diff(audio_s[has_audio]) > 0).all()
    actual_s = time_map.ultrasound_times(audio_s[has_audio])
    np.testing.assert_allclose(actual_s, ultrasound_s[has_audio])
