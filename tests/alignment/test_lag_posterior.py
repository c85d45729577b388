import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_ultrasync.alignment._lag_posterior import Clock, compute_lag_posterior
from sklearn_ultrasync.alignment._similarity import SimilarityMatrix

BLOCK_COUNT = 12
LAG_COUNT = 201
ZEROS = np.zeros((BLOCK_COUNT, LAG_COUNT))
MATRIX = SimilarityMatrix(ZEROS, ZEROS, 20.0 * np.arange(LAG_COUNT), block_s=0.1)
CLOCKS = [Clock(), Clock(1.0, -0.05), Clock(1.2, 0.0)]


@pytest.mark.parametrize("clock", CLOCKS)
def test_transitions_conserve_probability_away_from_the_edges(clock):
    posterior = compute_lag_posterior(MATRIX, ZEROS, clock, anchor=(0, LAG_COUNT // 2))
    assert posterior.log_likelihood == pytest.approx(0, abs=1e-3)


@given(st.integers(0, 999), st.sampled_from(CLOCKS), st.integers(0, BLOCK_COUNT - 1))
@settings(max_examples=20)
def test_marginal_equals_likelihood_ratio_of_anchored_paths(seed, clock, block):
    emissions = np.random.default_rng(seed).normal(size=ZEROS.shape)
    column = int(emissions[block].argmax())
    posterior = compute_lag_posterior(MATRIX, emissions, clock)
    anchored = compute_lag_posterior(MATRIX, emissions, clock, anchor=(block, column))
    expected = np.exp(anchored.log_likelihood - posterior.log_likelihood)
    assert posterior.lag_probabilities[block, column] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("columns_per_block", "has_drops"), [(0, False), (1, True)])
def test_rising_path_is_attributed_to_dropped_frames(columns_per_block, has_drops):
    columns = 50 + columns_per_block * np.arange(BLOCK_COUNT)
    emissions = np.where(np.arange(LAG_COUNT) == columns[:, None], 3.0, -3.0)
    posterior = compute_lag_posterior(MATRIX, emissions, Clock())
    np.testing.assert_array_equal(posterior.lag_probabilities.argmax(axis=1), columns)
    assert (posterior.drop_probabilities.mean() > 0.5) == has_drops
