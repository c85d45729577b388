from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import Candidate, Estimate, TimeMap, assign_clips
from sklearn_ultrasync.alignment._long_audio import penalise_weak_candidates


def make_candidate(start_s, log_bayes_factor, take_log_ratio=-8.0):
    estimate = Estimate(1000.0 * start_s, seconds=(2, 9))
    return Candidate(estimate, start_s, log_bayes_factor, log_bayes_factor + take_log_ratio, 1.0)


def make_clip(*candidates):
    return Estimate(places=candidates)


def make_ordered_clips(clip_count):
    return [make_clip(make_candidate(60.0 * index, 30)) for index in range(clip_count)]


def test_order_resolves_repeated_word():
    clips = make_ordered_clips(12)
    clips[5] = make_clip(make_candidate(650.0, 12), make_candidate(300.0, 12))
    assert assign_clips(clips, 720)[5].status == "uncertain"
    assigned = assign_clips(clips, 720, [range(12)])[5]
    assert assigned.offset_ms == 300_000
    assert assigned.status == "ok"


def test_clips_cannot_overlap():
    strong = make_clip(make_candidate(100.0, 40))
    ambiguous = make_clip(make_candidate(100.5, 16), make_candidate(400.0, 14))
    assert [e.offset_ms for e in assign_clips([strong, ambiguous], 600)] == [100_000, 400_000]
    assert {e.status for e in assign_clips([strong, strong], 600)} == {"uncertain"}


@pytest.mark.parametrize(
    ("time_map", "expected_ms"), [(TimeMap(100_000), 400_000), (None, 100_500)]
)
def test_known_time_map_replaces_candidates(time_map, expected_ms):
    decided = make_clip(make_candidate(400.0, 40))
    ambiguous = make_clip(make_candidate(100.5, 16), make_candidate(400.0, 14))
    assigned = assign_clips([decided, ambiguous], 600, known_time_maps={0: time_map})
    assert assigned[0] is decided
    assert assigned[1].offset_ms == expected_ms


def test_order_does_not_confirm_weak_candidate_if_other_take_is_strong():
    clips = make_ordered_clips(30)
    weak = make_candidate(300.0, 7)
    other_take = make_candidate(1230.0, 50, take_log_ratio=12.0)
    for candidates, expected in (([weak], "ok"), ([other_take, weak], "uncertain")):
        clips[5] = make_clip(*penalise_weak_candidates(candidates))
        assert assign_clips(clips, 1800, [range(30)])[5].status == expected


def test_order_does_not_confirm_other_take():
    clips = make_ordered_clips(30)
    clips[5] = make_clip(make_candidate(300.0, 30, take_log_ratio=0.0))
    assert assign_clips(clips, 1800, [range(30)])[5].status == "uncertain"


@given(st.permutations(range(9)))
@settings(max_examples=15)
def test_wrong_order_does_not_move_strong_clips(order):
    clips = [
        make_clip(make_candidate(60.0 * index, 30), make_candidate(500 - 60.0 * index, 8))
        for index in range(9)
    ]
    assigned = assign_clips(clips, 600, [order])
    assert all(first.offset_ms + 60_000 == second.offset_ms for first, second in pairwise(assigned))
    assert {estimate.status for estimate in assigned} == {"ok"}
