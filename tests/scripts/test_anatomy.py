"""Ultrasound rendering of postures."""

import numpy as np
from hypothesis import given

from scripts.anatomy import render_ultrasound
from scripts.articulation import articulate
from tests.scripts.test_articulation import phone_sequences, seeds


@given(phone_sequences, seeds)
def test_each_posture_gives_one_uint8_frame(phones, seed):
    rng = np.random.default_rng(seed)
    postures = articulate(phones, rng)
    frames = render_ultrasound(postures, (12, 16), rng)
    assert frames.shape == (len(postures), 12, 16)
    assert frames.dtype == np.uint8
    assert frames.std() > 0


@given(phone_sequences, seeds)
def test_seed_determines_the_frames(phones, seed):
    postures = articulate(phones, np.random.default_rng(seed))
    expected = render_ultrasound(postures, (12, 16), np.random.default_rng(seed))
    actual = render_ultrasound(postures, (12, 16), np.random.default_rng(seed))
    np.testing.assert_array_equal(actual, expected)
