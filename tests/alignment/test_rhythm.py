from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from sklearn_ultrasync.alignment import Embeddings
from tests.streams import RATE, estimate_alignment

FEATURE_COUNT = 32
PERIOD_S = 0.5


def make_smooth_noise(rng, length, sigma):
    noise = rng.standard_normal((length, FEATURE_COUNT))
    noise = ndimage.gaussian_filter1d(noise, sigma, axis=0, mode="wrap")
    return noise / np.sqrt(np.square(noise).sum(axis=1).mean())


def make_drill(seed, jitter, duration_s=3.0):
    """Return a repeated syllable at an offset of 1 s, with periodic and independent noise."""
    rng = np.random.default_rng(seed)
    length = round((duration_s + 2) * RATE)
    onsets_s = np.cumsum([0, *PERIOD_S * (1 + jitter * rng.standard_normal(length // 10))])
    cycles = np.interp(np.arange(length) / RATE, onsets_s, range(len(onsets_s)))
    phase = (1000 * cycles).astype(int) % 1000
    syllable = make_smooth_noise(rng, 1000, 60)

    def make_stream():
        periodic = syllable + 0.6 * make_smooth_noise(rng, 1000, 60)
        return (periodic[phase] + 0.4 * make_smooth_noise(rng, length, 2)).astype(np.float32)

    ultrasound = make_stream()
    audio = make_stream()
    return Embeddings(ultrasound[None, RATE:-RATE], audio, np.ones(length, bool), RATE)


def count_ok(estimates):
    return sum(estimate.status == "ok" for estimate in estimates)


def test_jitter_identifies_the_true_repetition(monkeypatch):
    drills = [make_drill(seed, 0.05) for seed in range(30)]
    estimates = [estimate_alignment(drill) for drill in drills]
    assert all(abs(estimate.offset_ms - 1000) < 30 for estimate in estimates)
    monkeypatch.setattr(
        "sklearn_ultrasync.alignment._scoring.penalise_jittered_peaks", lambda matrix, curve: curve
    )
    assert count_ok(estimates) >= count_ok(map(estimate_alignment, drills)) + 5


@pytest.mark.parametrize("duration_s", [2, 5, 20])
@given(st.integers(0, 999))
@settings(max_examples=15)
def test_exactly_periodic_drill_is_uncertain(duration_s, seed):
    assert estimate_alignment(make_drill(seed, 0, duration_s)).status == "uncertain"


def test_drill_with_audio_of_another_take_is_rarely_ok():
    takes = (replace(make_drill(s, 0), audio=make_drill(s, 0.05).audio) for s in range(100))
    assert count_ok(map(estimate_alignment, takes)) <= 1
