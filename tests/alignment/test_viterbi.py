import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.alignment._viterbi import (
    TransitionCosts,
    decode_viterbi,
)


@given(st.integers(0, 999), st.sampled_from([0.2, np.inf]))
def test_viterbi_equals_exhaustive_search(seed, adjacent_cost):
    emissions = np.random.default_rng(seed).normal(size=(4, 5))
    costs = TransitionCosts(jump=0.7, per_state=0.1, adjacent=adjacent_cost)
    paths = np.array(list(np.ndindex(5, 5, 5, 5)))
    path_scores = emissions[np.arange(4), paths].sum(axis=1)
    path_scores -= costs.compute_costs(np.abs(np.diff(paths))).sum(axis=1)

    states, scores = decode_viterbi(emissions, costs)
    np.testing.assert_array_equal(states, paths[path_scores.argmax()])
    assert scores[-1].max() == pytest.approx(path_scores.max())
