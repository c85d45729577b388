"""Conversion between estimates and report rows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import Break, Estimate
from sklearn_ultrasync.audit import make_report_row, time_map_of


@given(
    drift=st.floats(-0.05, 0.05),
    breaks_ms=st.lists(st.tuples(st.integers(0, 60_000), st.integers(-900, 900)), max_size=3),
)
def test_time_map_round_trips_through_a_row(simulated, drift, breaks_ms):
    breaks = tuple(Break(time_ms / 1000, jump_ms) for time_ms, jump_ms in sorted(breaks_ms))
    estimate = Estimate(5000.0, 0.999, "ok", drift=drift, breaks=breaks)
    time_map = time_map_of(make_report_row(simulated[0], estimate), simulated[0].fps)
    assert time_map.offset_ms == 5000
    assert time_map.drift == pytest.approx(drift, abs=1e-6)
    assert time_map.breaks == breaks
