"""A candidate is saved as a decision that resolves to its time map."""

import math

import pytest

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.review._candidates import Candidate, convert_to_decision, list_candidates

ESTIMATE = TimeMap(400, breaks=(Break(2, 300),))


@pytest.fixture
def row():
    return {
        "action": "check",
        "decision": "",
        "stored_ms": 0.0,
        "offset_ms": 400.0,
        "corrected_fps": math.nan,
        "breaks": "jump +300.0 ms at 2.000 s",
        "audio": "",
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({}, Candidate("estimate", ESTIMATE)),
        ({"action": "keep"}, Candidate("stored", TimeMap(0))),
        ({"decision": "discard"}, Candidate("estimate", ESTIMATE)),
        ({"decision": "offset 410 ms"}, Candidate("own", TimeMap(410))),
    ],
)
def test_initial_candidate_is_the_resolved_time_map(utterances, row, cells, expected):
    candidates, index = list_candidates(utterances[0], row | cells, [900.0])
    assert candidates[index] == expected


def test_unchanged_estimate_is_saved_as_its_keyword(utterances, row):
    assert convert_to_decision(utterances[0], row, Candidate("estimate", ESTIMATE)) == "estimate"


def test_estimate_that_pooling_has_replaced_is_saved_as_it_played(utterances, row):
    pooled_row = row | {"offset_ms": 420.0}
    assert (
        convert_to_decision(utterances[0], pooled_row, Candidate("estimate", ESTIMATE)) == ESTIMATE
    )


def test_break_without_a_jump_is_not_saved(utterances, row):
    candidate = Candidate("own", TimeMap(10, breaks=(Break(1, 0),)))
    assert convert_to_decision(utterances[0], row, candidate) == TimeMap(10)
