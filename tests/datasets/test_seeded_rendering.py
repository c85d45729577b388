"""Simulated frames depend only on their seed, and show the surface at the requested depth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.datasets import EchoSettings, make_gestures, make_utterances, render_frames


def make_utterance_frames(seed):
    (utterance,) = make_utterances(1, 1, shape=(16, 32), random_state=seed)
    return utterance.read_frames()[:100]


def make_gesture_frames(seed):
    frames, _, _ = make_gestures(4, 1, random_state=seed)
    return frames


@pytest.mark.parametrize("make_frames", [make_utterance_frames, make_gesture_frames])
def test_seed_determines_every_pixel(make_frames):
    expected = make_frames(0)
    assert not np.array_equal(make_frames(1), expected)
    np.testing.assert_array_equal(make_frames(0), expected)


@given(st.floats(0.1, 0.9), st.integers(1, 3))
def test_brightest_sample_is_at_the_surface_depth(depth, rays_per_scanline):
    surface = np.full((2, 4 * rays_per_scanline), depth)
    echo = EchoSettings(looks=1e6)
    frames = render_frames(surface, np.ones((4, 100)), echo, np.random.default_rng(0))
    assert np.abs(frames.argmax(axis=2) - 100 * depth).max() <= 1
