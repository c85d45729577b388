"""Validation of decisions, and their effect on a row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.audit import (
    apply_decision,
    check_decision,
    get_resolved_time_map,
    is_settled,
    resolve_bare_offset,
)

ROW = {
    "action": "check",
    "stored_ms": 0.0,
    "offset_ms": 400.0,
    "corrected_fps": 119.0,
    "breaks": "",
    "audio": "",
}


@pytest.mark.parametrize(
    ("decision", "action", "offset_ms", "has_drift"),
    [
        ("", "check", 400, True),
        ("estimate", "correct", 400, True),
        ("stored", "keep", 0, False),
        ("408.3", "correct", 408.3, True),
        ("-700", "correct", -700, False),
        ("0", "keep", 0, False),
        ("discard", "discard", np.nan, False),
    ],
)
def test_apply_decision_sets_action_and_time_map(decision, action, offset_ms, has_drift):
    row = apply_decision(ROW | {"decision": decision})
    assert row["action"] == action
    assert (row["corrected_fps"] == 119) == has_drift
    assert row["offset_ms"] == pytest.approx(offset_ms, nan_ok=True)
    assert repr(apply_decision(row)) == repr(row)


@given(st.integers(-599_999, 599_999), st.sampled_from(".,"), st.sampled_from(["", " ms", "ms "]))
def test_check_decision_accepts_decimal_marks_and_units(tenths, decimal_mark, unit):
    assert (
        float(check_decision(f" {tenths / 10}{unit}".replace(".", decimal_mark), ROW))
        == tenths / 10
    )


@given(
    offset_ms=st.floats(-60_000, 60_000),
    drift=st.floats(-0.5, 0.5),
    breaks=st.lists(st.builds(Break, st.floats(0, 3600), st.floats(-9000, 9000)), max_size=3),
)
def test_decided_time_map_round_trips_exactly(offset_ms, drift, breaks):
    time_map = TimeMap(offset_ms, drift, tuple(sorted(breaks)))
    text = check_decision(time_map, ROW)
    assert check_decision(text, ROW) == text
    assert get_resolved_time_map(ROW | {"decision": text}, fps=120) == time_map


@pytest.mark.parametrize(
    "decision",
    [
        "offset",
        "5 | jump 3 ms",
        "5 | drift 1% | drift 2%",
        "5 | drift -100%",
        "5 | jump 1 ms at -1 s",
        "offset 99999 ms",
        TimeMap(np.nan),
        TimeMap(0, np.inf),
    ],
)
def test_invalid_time_map_is_refused(decision):
    with pytest.raises(ValueError, match="the decision"):
        check_decision(decision, ROW)


@pytest.mark.parametrize(
    ("cells", "expected", "settled"),
    [
        ({}, TimeMap(400, 1 / 119), False),
        ({"action": "correct"}, TimeMap(400, 1 / 119), True),
        ({"action": "keep"}, TimeMap(0), True),
        ({"action": "keep", "decision": "estimate"}, TimeMap(400, 1 / 119), True),
        ({"decision": "offset 410 ms"}, TimeMap(410), True),
        ({"action": "keep", "decision": "discard"}, None, False),
        ({"offset_ms": np.nan}, None, False),
    ],
)
def test_resolved_time_map_is_the_decision_the_stored_timing_or_the_estimate(
    cells, expected, settled
):
    time_map = get_resolved_time_map(ROW | cells, fps=120)
    assert (time_map is None) == (expected is None)
    if expected:
        assert time_map.audio_times([0, 10]) == pytest.approx(expected.audio_times([0, 10]))
    assert is_settled(ROW | cells) == settled


@pytest.mark.parametrize(("status", "expected"), [("ok", "410"), ("uncertain", "offset 410 ms")])
def test_bare_offset_adopts_only_confident_drift(status, expected):
    assert resolve_bare_offset("410", ROW | {"status": status}) == expected
