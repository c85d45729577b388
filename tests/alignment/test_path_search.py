from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from sklearn_ultrasync import load_model
from sklearn_ultrasync.alignment import Break, TimeMap, check_stored_offset
from sklearn_ultrasync.audit import time_map_of
from sklearn_ultrasync.datasets import make_utterances
from sklearn_ultrasync.metrics import within_tolerance
from tests.helpers import replace_signals
from tests.streams import (
    RATE,
    combine_streams,
    estimate_alignment,
    make_embeddings,
    make_signal,
    sample_ultrasound,
    simulate_estimate,
)

SEEDS = st.integers(0, 999)
OFFSETS_MS = st.integers(-900, 1500)
JUMPS_MS = st.integers(150, 900) | st.integers(-900, -150)


def compute_aligned_fraction(actual_map, true_map, duration_s):
    times_s = np.arange(0, duration_s, 0.02)
    expected_ms = 1000 * true_map.audio_times(times_s)
    is_aligned = within_tolerance(expected_ms, 1000 * actual_map.audio_times(times_s))
    return is_aligned[expected_ms > 0].mean()


def get_action_with_unmatched_frames(duration_s, frames, seed):
    embeddings = make_embeddings(duration_s, 300, seed=seed)
    unrelated = make_embeddings(duration_s, seed=seed + 1)
    embeddings.ultrasound[:, frames] = unrelated.ultrasound[:, frames]
    return check_stored_offset(300.0, estimate_alignment(embeddings))[0]


@given(st.sampled_from([2, 5, 12, 40]), OFFSETS_MS, SEEDS)
def test_intact_recording_has_constant_offset(duration_s, offset_ms, seed):
    estimate = simulate_estimate(duration_s + 1, offset_ms, seed=seed)
    assert estimate.status == "ok"
    assert estimate.time_map.is_constant
    assert estimate.low_ms < offset_ms < estimate.high_ms < estimate.low_ms + 60


@given(OFFSETS_MS, JUMPS_MS, st.floats(3.5, 6), SEEDS)
def test_break_time_and_size_are_recovered(offset_ms, jump_ms, at_s, seed):
    estimate = simulate_estimate(10, TimeMap(offset_ms, 0, (Break(at_s, jump_ms),)), seed=seed)
    (actual,) = estimate.breaks
    assert actual.at_s == pytest.approx(at_s, abs=0.35)
    assert actual.jump_ms == pytest.approx(jump_ms, abs=20)
    assert check_stored_offset(offset_ms, estimate)[0] == "correct"
    assert ("frames were lost" in estimate.reason) == (jump_ms > 0)


@given(st.sampled_from([6, 20, 70]), st.floats(0.025, 0.06), st.booleans(), OFFSETS_MS, SEEDS)
@settings(max_examples=20)
def test_drift_is_recovered_at_any_duration(duration_s, magnitude, is_positive, offset_ms, seed):
    true_map = TimeMap(offset_ms, magnitude if is_positive else -magnitude)
    estimate = simulate_estimate(duration_s, true_map, seed=seed)
    assert estimate.status == "ok"
    assert estimate.breaks == ()
    assert compute_aligned_fraction(estimate.time_map, true_map, duration_s) == 1


@pytest.mark.parametrize("drift", [0, 0.0007, -0.03])
def test_many_breaks_in_long_recording_are_recovered(drift):
    jumps_ms = [700, 400, -300, 2500, 800, 120, 650, -900, 600, 4000]
    breaks = tuple(Break(25 + 25 * index, jump_ms) for index, jump_ms in enumerate(jumps_ms))
    true_map = TimeMap(-400, drift, breaks)
    estimate = simulate_estimate(280, true_map)
    assert estimate.status == "ok"
    np.testing.assert_allclose([jump_ms for _, jump_ms in estimate.breaks], jumps_ms, atol=25)
    assert compute_aligned_fraction(estimate.time_map, true_map, 280) > 0.99


def is_other_take_ok_and_misaligned(duration_s, seed):
    tempo = gaussian_filter1d(np.random.default_rng(seed).normal(size=duration_s * RATE), 8)
    true_s = np.cumsum(np.exp(0.25 * tempo / tempo.std())) / RATE
    signal = make_signal(true_s[-1], seed)
    estimate = estimate_alignment(combine_streams(sample_ultrasound(signal, true_s, seed), signal))
    actual_s = estimate.time_map.audio_times(np.arange(len(true_s)) / RATE)
    aligned_fraction = within_tolerance(1000 * true_s, 1000 * actual_s).mean()
    return estimate.status == "ok" and aligned_fraction < 0.85


def test_other_take_is_rarely_ok_and_misaligned():
    cases = [(duration_s, seed) for duration_s in (5, 9) for seed in range(50)]
    assert sum(is_other_take_ok_and_misaligned(*case) for case in cases) <= 1


@given(st.sampled_from([12, 40]), st.integers(150, 300), st.booleans(), SEEDS)
@settings(max_examples=20)
def test_unmatched_start_or_end_gives_check(duration_s, frame_count, at_start, seed):
    frames = np.s_[:frame_count] if at_start else np.s_[-frame_count:]
    assert get_action_with_unmatched_frames(duration_s, frames, seed) == "check"


@given(st.sampled_from([150, 300]), SEEDS)
@settings(max_examples=5)
def test_unmatched_minutes_are_not_attributed_to_another_voice(duration_s, seed):
    frames = np.s_[RATE * duration_s // 3 :]
    assert get_action_with_unmatched_frames(duration_s, frames, seed) == "check"


def test_other_voice_during_tongue_movement_is_not_a_break():
    estimates = []
    for seed in range(40):
        embeddings = make_embeddings(10, 300, seed=seed)
        other = make_embeddings(10, 300, seed=seed + 100)
        for turn in (np.s_[100:200], np.s_[300:400]):
            embeddings.audio[turn] = other.audio[turn]
        estimates.append(estimate_alignment(embeddings))
    assert all(estimate.time_map.is_constant for estimate in estimates)
    assert all(abs(estimate.offset_ms - 300) < 20 for estimate in estimates)
    assert sum(estimate.status == "ok" for estimate in estimates) >= 30


def test_other_voice_during_tongue_rest_is_not_a_break():
    embeddings = make_embeddings(12, 300)
    embeddings.ultrasound[:, :200] = embeddings.ultrasound[:, 200]
    assert check_stored_offset(300.0, estimate_alignment(embeddings))[0] == "keep"


def test_only_one_copy_of_duplicated_frames_has_audio():
    embeddings = make_embeddings(6, 300)
    frames = np.r_[:200, 130:300]
    estimate = estimate_alignment(replace(embeddings, ultrasound=embeddings.ultrasound[:, frames]))
    true_s = 0.3 + frames / RATE
    actual_s = estimate.time_map.audio_times(np.arange(len(frames)) / RATE)
    has_audio = np.isfinite(actual_s)
    assert has_audio.sum() == pytest.approx(300, abs=5)
    assert within_tolerance(1000 * true_s, 1000 * actual_s)[has_audio].mean() > 0.97


@given(SEEDS)
@settings(max_examples=20)
def test_repetition_after_end_of_audio_is_aligned_without_confident_break(seed):
    phrase = make_signal(0.8, seed)
    ultrasound = sample_ultrasound(phrase, np.arange(5 * 40) / RATE % 0.8, seed)
    estimate = estimate_alignment(combine_streams(ultrasound, np.tile(phrase, (4, 1))))
    # Five repetitions against four fit equally at offsets of 0 and -800 ms.
    assert min(abs(estimate.offset_ms), abs(estimate.offset_ms + 800)) < 30
    assert estimate.status != "ok" or not estimate.breaks


def test_detect_drift_false_gives_constant_offset():
    estimate = simulate_estimate(10, TimeMap(0, 0, (Break(7, 500),)), detect_drift=False)
    assert estimate.time_map.is_constant


@pytest.fixture(scope="module")
def long_utterance():
    X = make_utterances(1, 1, duration_s=(30, 30), fps=60, shape=(32, 48), random_state=2)
    return replace_signals(X[0])


@pytest.mark.parametrize("name", ["default", "correlation"])
@pytest.mark.parametrize(
    ("drift", "lost_count"), [(0, 0), (-0.015, 0), (0.005, 0), (0, 30), (0.01, 20)]
)
def test_report_row_contains_complete_time_map(long_utterance, name, drift, lost_count):
    frames = np.delete(long_utterance.read_frames(), np.s_[900 : 900 + lost_count], 0)
    fps = 60 * (1 + drift)
    row = load_model(name).estimate([replace_signals(long_utterance, frames, fps=fps)]).iloc[0]
    true_map = TimeMap(long_utterance.offset_ms, drift, (Break(900 / fps, lost_count / 0.06),))
    assert compute_aligned_fraction(time_map_of(row, fps), true_map, 29) > 0.97
    assert row["action"] == ("correct" if drift or lost_count else "keep")
    assert bool(row["breaks"]) == (lost_count > 0)
    assert np.isfinite(row["corrected_fps"]) == (drift != 0)
