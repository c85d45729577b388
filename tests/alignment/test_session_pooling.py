from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import Estimate, TimeMap, check_stored_offset, pool_session
from sklearn_ultrasync.datasets import crop_utterance, make_utterances
from tests.streams import simulate_estimate


def simulate_words(offsets_ms, first_seed=0, match=0.52):
    return [
        simulate_estimate(0.7, offset_ms, seed=seed, match=match)
        for seed, offset_ms in enumerate(offsets_ms, first_seed)
    ]


def is_confident(estimates):
    return np.array([estimate.status in ("ok", "inferred") for estimate in estimates])


def test_weak_estimates_are_corrected_after_pooling():
    weak = [estimate for estimate in simulate_words([900] * 45) if estimate.status != "ok"]
    pooled = pool_session(weak)
    assert len(weak) > 15
    assert np.mean([check_stored_offset(0.0, e)[0] == "correct" for e in pooled]) > 0.7
    assert all(abs(e.offset_ms - 900) < 45 for e in pooled if e.status == "inferred")


def test_two_session_offsets_are_found():
    true_ms = np.array([300] * 22 + [1200] * 14)
    pooled = pool_session(simulate_words(true_ms))
    is_inferred = np.array([estimate.status == "inferred" for estimate in pooled])
    assert is_inferred[:22].sum() >= 3
    assert is_inferred[22:].sum() >= 3
    errors_ms = np.abs([estimate.offset_ms for estimate in pooled] - true_ms)
    assert (errors_ms[is_confident(pooled)] < 45).all()


@given(st.integers(0, 999))
@settings(max_examples=5)
def test_outliers_and_mismatches_do_not_take_the_session_offset(seed):
    inliers = simulate_words([900] * 20, seed, 0.8)
    outliers = simulate_words([300, 500, 1300, 1500], seed + 50, 0.65)
    mismatched = [*simulate_words([900] * 4, seed + 70, match=0), Estimate(reason="silent")]
    pooled = pool_session(inliers + outliers + mismatched)
    assert not is_confident(pooled[24:]).any()
    for before, after in zip(inliers + outliers, pooled, strict=False):
        is_downgraded = after.status == "uncertain" and after.offset_ms == before.offset_ms
        assert before.status != "ok" or after is before or is_downgraded
        assert before.confidence < 0.6 or abs(after.offset_ms - before.offset_ms) < 45


def test_weak_outlier_is_downgraded_in_session_with_mismatches():
    session = simulate_words([900] * 24, 0, 0.8) + simulate_words([900] * 6, 70, match=0)
    outliers = [simulate_estimate(2, 200, seed=seed, match=0.45) for seed in range(40)]
    weakest = min((e for e in outliers if e.status == "ok"), key=lambda e: e.confidence)
    downgraded = pool_session([*session, weakest])[-1]
    assert downgraded.status == "uncertain"
    assert downgraded.offset_ms == weakest.offset_ms
    assert "another recording's" in downgraded.reason
    strong = simulate_estimate(4, 200)
    assert pool_session([*session, strong])[-1] is strong


def test_unclustered_offsets_are_unchanged():
    estimates = simulate_words(np.linspace(0, 1900, 12))
    assert [e.offset_ms for e in pool_session(estimates)] == [e.offset_ms for e in estimates]


@pytest.mark.parametrize("peaks_ms", [(-120, 0), (-160, -120, -80, -40, 0)])
def test_large_multimodal_session_is_not_confident(peaks_ms):
    (word,) = simulate_words([0])
    word = replace(word, offset_ms=0.0, status="uncertain", weak=True)
    peaks = np.exp(-(((word.lags_ms[:, None] - peaks_ms) / 35) ** 2))
    all_heights = 8 + np.random.default_rng(0).normal(0, 0.7, (200, len(peaks_ms)))
    all_heights[:, -1] += 0.3  # The same small bias in every recording.
    estimates = [replace(word, support=(peaks * heights).max(1) - 3) for heights in all_heights]
    assert not is_confident(pool_session(estimates)).any()


@pytest.mark.parametrize(
    ("time_map", "expected"),
    [(TimeMap(900), "inferred"), (TimeMap(900, 0.01), "uncertain"), (None, "uncertain")],
)
def test_only_constant_known_time_maps_inform_the_session(time_map, expected):
    weak = next(e for e in simulate_words([900] * 20) if e.weak and e.confidence > 0.7)
    decided = simulate_words([0] * 5, match=0)
    pooled = pool_session([*decided, weak], known_time_maps=dict.fromkeys(range(5), time_map))
    assert pooled[:5] == decided
    assert pooled[5].status == expected


def test_sessions_are_pooled_separately(model):
    X = make_utterances(8, 1, offset_range_ms=(490, 510), random_state=4)
    short = crop_utterance(X[0], (1.2, 1.9), (0.7, 4))
    model.set_params(pool_sessions=True, min_confidence=0.999)
    inside, outside = model.estimate([*X, short, replace(short, session="2")])["reason"][-2:]
    assert "this session agree" in inside
    assert "this session agree" not in outside
