"""Viterbi and forward recursions over emission scores of shape (n_blocks, n_states).

Scores are log-likelihood ratios, and transition costs are negative log prior odds. The cost of a
jump is linear in its size, so a running maximum replaces the dense transition matrix, and each
block takes O(n_states) time.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_MAX_RANDOM_WALK_STEP = 3


class TransitionCosts(NamedTuple):
    """The cost of changing state between two blocks. Staying costs 0.

    Attributes
    ----------
    jump : float
        The fixed cost of any change.
    per_state : float
        The additional cost for each state that a jump crosses.
    adjacent : float
        The cost of moving to an adjacent state, if that is cheaper than a jump.
    """

    jump: float
    per_state: float
    adjacent: float = np.inf

    def compute_costs(self, distances: np.ndarray) -> np.ndarray:
        """Return the cost of moving by each non-negative number of states."""
        jump_costs = self.jump + self.per_state * distances
        adjacent_cost = min(self.adjacent, self.jump + self.per_state)
        return np.where(distances > 1, jump_costs, distances * adjacent_cost)


def compute_viterbi_scores(
    emissions: np.ndarray, costs: TransitionCosts, log_initial: np.ndarray | float = 0.0
) -> np.ndarray:
    """Return the score of the best path that ends in each (block, state)."""
    # scores[0, j] = emissions[0, j] + log_initial[j]
    # scores[t, j] = emissions[t, j] + max over i of (scores[t - 1, i] - cost(|i - j|))
    #
    # For a jump from i < j, cost = jump + ramp[j] - ramp[i], so the maximum over i is a running
    # maximum of scores[t - 1] + ramp. Jumps from i > j are symmetric.
    scores = emissions.astype(float)
    scores[0] += log_initial
    ramp = costs.per_state * np.arange(emissions.shape[1])
    upward_bias = -ramp - costs.jump
    downward_bias = ramp - costs.jump
    has_adjacent_moves = np.isfinite(costs.adjacent)
    running_max = np.maximum.accumulate
    for previous, current in pairwise(scores):
        from_below = running_max(previous + ramp) + upward_bias
        from_above = running_max((previous - ramp)[::-1])[::-1] + downward_bias
        best = np.maximum(previous, from_below)
        np.maximum(best, from_above, out=best)
        if has_adjacent_moves:
            from_adjacent = previous - costs.adjacent
            np.maximum(best[1:], from_adjacent[:-1], out=best[1:])
            np.maximum(best[:-1], from_adjacent[1:], out=best[:-1])
        current += best
    return scores


def decode_viterbi(
    emissions: np.ndarray, costs: TransitionCosts, log_initial: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best state of each block, and the output of :func:`compute_viterbi_scores`."""
    # states[T] = argmax over j of scores[T, j]
    # states[t] = argmax over i of (scores[t, i] - cost(|i - states[t + 1]|))
    scores = compute_viterbi_scores(emissions, costs, log_initial)
    state_count = scores.shape[1]
    cost_by_difference = costs.compute_costs(np.abs(np.arange(1 - state_count, state_count)))
    states = [int(scores[-1].argmax())]
    for row in scores[-2::-1]:
        start = state_count - 1 - states[-1]
        states.append(int((row - cost_by_difference[start : start + state_count]).argmax()))
    return np.array(states[::-1]), scores


def decode_speaker_turns(emissions: np.ndarray, switch_cost: float) -> tuple[np.ndarray, float]:
    """Decode two states: the speaker, with `emissions` of shape (n_blocks,), or another voice.

    The other voice has emission scores of 0. Return the speaker's mask and the path's score.
    """
    both_emissions = np.column_stack([np.zeros(len(emissions)), emissions])
    states, scores = decode_viterbi(both_emissions, TransitionCosts(switch_cost, per_state=0.0))
    return states.astype(bool), float(scores[-1].max())


def compute_random_walk_log_likelihood(
    emissions: np.ndarray, step_std: float, jump_cost: float
) -> float:
    """Sum over all paths of a Gaussian random walk, by the scaled forward algorithm.

    `step_std` is in states per block. A jump to a uniformly drawn state costs `jump_cost`.
    """
    steps = np.arange(-_MAX_RANDOM_WALK_STEP, _MAX_RANDOM_WALK_STEP + 1)
    kernel = np.exp(-0.5 * (steps / step_std) ** 2)
    kernel /= kernel.sum()
    jump_probability = np.exp(-jump_cost) / emissions.shape[1]
    row_maxima = emissions.max(axis=1, keepdims=True)
    log_likelihood = float(row_maxima.sum(dtype=float))
    forward = np.ones(emissions.shape[1])
    for likelihoods in np.exp(emissions - row_maxima, dtype=float):
        forward = (np.convolve(forward, kernel, "same") + jump_probability) * likelihoods
        scale = forward.sum()
        forward /= scale
        log_likelihood += math.log(scale)
    return log_likelihood
