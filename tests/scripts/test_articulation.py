"""The rule-based articulatory model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scripts.articulation import (
    BLADE,
    CONTACT_MM,
    JAW,
    PALATE,
    PAUSE,
    PHONES,
    POSTURE_RATE_HZ,
    TIP,
    VELUM,
    articulate,
)

seeds = st.integers(0, 2**32 - 1)
phone_sequences = st.lists(
    st.tuples(st.sampled_from(sorted(PHONES)), st.floats(0.01, 0.4)), min_size=1, max_size=8
)


def compute_mean_posture(phones, time_s):
    """Return the mean over 12 speakers."""
    trajectories = [articulate(phones, np.random.default_rng(seed)) for seed in range(12)]
    return np.mean(trajectories, axis=0)[round(time_s * POSTURE_RATE_HZ)]


@given(phone_sequences, seeds)
def test_postures_cover_the_total_duration(phones, seed):
    postures = articulate(phones, np.random.default_rng(seed))
    total_s = sum(duration_s for _, duration_s in phones)
    assert len(postures) == pytest.approx(total_s * POSTURE_RATE_HZ, abs=1.51)


@given(phone_sequences, seeds)
def test_postures_stay_within_anatomical_bounds(phones, seed):
    postures = articulate(phones, np.random.default_rng(seed))
    assert np.abs(postures).max() < 30
    assert (postures[:, :JAW] <= CONTACT_MM).all()


@pytest.mark.parametrize(("phone", "expected_index"), [("K", VELUM), ("T", TIP), ("IY", PALATE)])
def test_displacement_peaks_at_the_place_of_articulation(phone, expected_index):
    posture = compute_mean_posture([("AX", 0.2), (phone, 0.12), ("AX", 0.2)], 0.25)
    assert posture[:JAW].argmax() == expected_index


def test_bilabial_is_coarticulated_with_adjacent_vowels():
    front = compute_mean_posture([("IY", 0.2), ("B", 0.08), ("IY", 0.2)], 0.24)
    back = compute_mean_posture([("AA", 0.2), ("B", 0.08), ("AA", 0.2)], 0.24)
    assert front[PALATE] - back[PALATE] > 8


def test_tongue_anticipates_the_phone_after_a_pause():
    phones = [(PAUSE, 1.0), ("AO", 0.3)]
    assert compute_mean_posture(phones, 0.92)[BLADE] < compute_mean_posture(phones, 0.4)[BLADE] - 5
