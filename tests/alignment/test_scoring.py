from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from sklearn_ultrasync import load_model
from sklearn_ultrasync.alignment import Embeddings, ReasonCode
from sklearn_ultrasync.datasets import crop_utterance, make_utterances
from tests.helpers import replace_signals
from tests.streams import estimate_alignment, simulate_estimate


def estimate_utterance(model, utterance):
    return next(model.iter_estimates([utterance]))


def mirror_utterances(utterances):
    return [replace_signals(u, frames=u.read_frames()[:, ::-1]) for u in utterances]


@given(st.integers(-1900, 1900))
def test_offset_is_interpolated_between_lags(offset_ms):
    signal = gaussian_filter1d(np.random.default_rng(0).normal(size=(10_000, 16)), 25, axis=0)
    ultrasound = signal[2000 + offset_ms : 8000 : 20]
    audio = signal[2000::20]
    embeddings = Embeddings(ultrasound[None], audio, np.ones(len(audio), bool), 50.0)
    estimate = estimate_alignment(embeddings)
    assert estimate.offset_ms == pytest.approx(offset_ms, abs=2)
    assert estimate.status == "ok"


@given(st.integers(0, 999), st.floats(0.2, 0.6))
def test_reason_is_consistent_with_confidence(seed, match):
    estimate = simulate_estimate(0.9, 300, seed=seed, match=match)
    assert (estimate.reason_code is ReasonCode.UNSPECIFIED) == (estimate.status == "ok")
    if estimate.status != "ok":
        assert "%" not in estimate.reason
        assert estimate.confidence < 0.5 or "No offset stands out" not in estimate.reason


@pytest.mark.parametrize("name", ["default", "correlation"])
def test_degenerate_recordings_are_uncertain(simulated, name):
    model = load_model(name)
    original = simulated[0]
    frames = original.read_frames()
    audio = original.read_audio()
    start_s = max(original.offset_ms / 1000, 0) + 0.5
    noise = np.random.default_rng(0).normal(0, 0.01, len(audio))
    cases = [
        ("silent", replace_signals(original, audio=0 * audio)),
        ("silent", replace_signals(original, audio=noise)),
        ("frozen", replace_signals(original, frames=frames[[0] * len(frames)])),
        ("frozen", replace_signals(original, frames=0 * frames)),
        ("Too short", replace_signals(original, frames=frames[:1])),
        ("Too short", replace_signals(original, audio=audio[:10])),
        ("short", crop_utterance(original, (start_s, start_s + 0.5), (0, 9))),
    ]
    for expected_reason, utterance in cases:
        estimate = estimate_utterance(model, utterance)
        assert estimate.status == "uncertain"
        assert expected_reason in estimate.reason
        assert estimate.confidence <= 0.5


def test_mismatched_audio_is_uncertain(model, simulated):
    X = [replace(first, audio=second.audio) for first, second in pairwise(simulated)]
    report = model.estimate(X)
    assert (report["status"] == "ok").sum() <= 1
    assert report["offset_ms"].notna().all()


@pytest.mark.parametrize(
    ("gap_ms", "expected_reason"), [(0, "edge"), (30, "edge"), (400, "outside the search range")]
)
def test_offset_at_or_past_range_edge_is_uncertain(model, simulated, gap_ms, expected_reason):
    true_ms = simulated[0].offset_ms
    model.set_params(search_range_ms=(true_ms + gap_ms, true_ms + 1500))
    estimate = estimate_utterance(model, simulated[0])
    assert estimate.status == "uncertain"
    assert expected_reason in estimate.reason


def test_narrow_range_around_offset_is_ok(model, simulated):
    true_ms = simulated[0].offset_ms
    model.set_params(search_range_ms=(true_ms - 99, true_ms + 99))
    assert estimate_utterance(model, simulated[0]).status == "ok"


def test_range_without_overlap_is_reported(model, simulated):
    estimate = estimate_utterance(model.set_params(search_range_ms=(2e4, 3e4)), simulated[0])
    assert estimate.reason_code is ReasonCode.NO_OVERLAP
    assert "too short" in estimate.reason


def test_offsets_far_outside_range_are_uncertain():
    X = make_utterances(4, 4, offset_range_ms=(4000, 6000), random_state=0)
    assert set(load_model().estimate(X)["status"]) == {"uncertain"}


def test_repeated_speech_has_alternative_offsets(model):
    (utterance,) = make_utterances(1, 1, offset_range_ms=(0, 0), fps=100, random_state=1)
    frames = np.tile(utterance.read_frames()[50:130], (2, 1, 1))
    audio = np.tile(utterance.read_audio()[11025 : 11025 + 17640], 5)
    estimate = estimate_utterance(model, replace_signals(utterance, frames, audio))
    assert estimate.status == "uncertain"
    assert "rival" in estimate.reason


def test_offset_is_invariant_to_mirroring(model, simulated):
    actual = model.predict(mirror_utterances(simulated[:4]))
    np.testing.assert_allclose(actual, model.predict(simulated[:4]), atol=1)


def test_report_states_orientation(model, simulated):
    mirrored = mirror_utterances(simulated[:4])
    assert set(model.estimate(mirrored)["mirrored"]) == {"yes"}
    assert set(model.estimate(simulated[:4])["mirrored"]) == {"no"}
    assert set(load_model("correlation").estimate(mirrored)["mirrored"]) == {""}


@pytest.mark.parametrize("channel", [0, 1])
def test_matching_channel_is_selected_over_louder_channel(model, simulated, channel):
    audio = simulated[0].read_audio()
    channels = [np.resize(simulated[1].read_audio(), len(audio))] * 2
    channels[channel] = 0.05 * audio
    row = model.estimate([replace_signals(simulated[0], audio=np.transpose(channels))]).iloc[0]
    assert row["action"] == "keep"
    assert row["sound"] == f"channel {channel + 1}"
