"""The posterior of every block's lag, by the forward-backward algorithm on a normalised HMM.

A state is a *mode* and a lag. The mode sets how the lag moves from one block to the next: not at
all, by a fixed drift, or upwards by a Poisson number of dropped frames. In one more mode the audio
matches no lag, as when another person speaks. From any state the lag can also jump.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, special

from ._priors import PRIORS
from ._similarity import SimilarityMatrix

_CONSTANT, _DRIFTING, _UNMATCHED = range(3)
_DROP_MODES = slice(3, None)
_MODE_COUNT = 3 + len(PRIORS.drop_drifts)


class Clock(NamedTuple):
    """How the ultrasound's stated clock relates to a similarity matrix.

    Attributes
    ----------
    time_scale : float
        The seconds in the matrix for each stated second. It is not 1 if frames were resampled.
    drift : float
        The slope in the matrix of a path whose only fault is a wrong rate.
    """

    time_scale: float = 1.0
    drift: float = 0.0

    @property
    def has_drift(self) -> bool:
        return self.time_scale != 1 or self.drift != 0


class LagPosterior(NamedTuple):
    """The result of :func:`compute_lag_posterior`.

    Attributes
    ----------
    lag_probabilities : ndarray of shape (n_blocks, n_lags)
        Each row sums to 1.
    drop_probabilities : ndarray of shape (n_blocks,)
        The probability that frames are being dropped.
    log_likelihood : float
        The log-likelihood ratio against mismatched audio, summed over all paths.
    """

    lag_probabilities: np.ndarray
    drop_probabilities: np.ndarray
    log_likelihood: float


def compute_lag_posterior(
    matrix: SimilarityMatrix,
    emissions: np.ndarray,
    clock: Clock,
    anchor: tuple[int, int] | None = None,
) -> LagPosterior:
    """Sum over all paths through a similarity matrix.

    Parameters
    ----------
    matrix : SimilarityMatrix
        Supplies the grid.
    emissions : ndarray of shape (n_blocks, n_lags)
        Log-likelihood ratios.
    clock : Clock
        The slopes of the constant and the drifting mode.
    anchor : (int, int), optional
        A block and a column that all paths must pass through.

    Returns
    -------
    LagPosterior
        Every lag has a prior weight of 1 in the first block.
    """
    # forward[t] = likelihoods[t] * (forward[t - 1] @ A), normalised to sum to 1
    # backward[t] = A @ (likelihoods[t + 1] * backward[t + 1]), likewise
    transitions = _Transitions(matrix, clock)
    row_maxima = np.maximum(emissions.max(axis=1), 0)
    likelihoods = np.exp(emissions - row_maxima[:, None], dtype=float)
    unmatched_likelihoods = np.exp(-row_maxima, dtype=float)

    def observe(message: np.ndarray, block: int) -> tuple[np.ndarray, float]:
        product = message * likelihoods[block]
        product[_UNMATCHED] = message[_UNMATCHED] * unmatched_likelihoods[block]
        if anchor is not None and block == anchor[0]:
            product *= np.arange(product.shape[1]) == anchor[1]
        total = product.sum()
        return product / total, total

    block_count, lag_count = emissions.shape
    joint = np.empty((block_count, _MODE_COUNT, lag_count), np.float32)
    log_likelihood = float(row_maxima.sum(dtype=float))
    message = np.repeat(transitions.mode_prior[:, None], lag_count, axis=1)
    for block in range(block_count):
        if block:
            message = transitions.propagate_forward(message, block)
        message, total = observe(message, block)
        joint[block] = message
        log_likelihood += math.log(total)

    message = np.ones_like(message)
    for block in range(block_count - 1, 0, -1):
        message = transitions.propagate_backward(observe(message, block)[0], block)
        joint[block - 1] *= message
    joint /= joint.sum(axis=(1, 2), keepdims=True)
    return LagPosterior(joint.sum(axis=1), joint[:, _DROP_MODES].sum(axis=(1, 2)), log_likelihood)


class _Transitions:
    """The transition matrix A, applied to messages of shape (n_modes, n_lags) without forming it.

    A jump draws a new lag, and a new mode of the same group. Otherwise the mode changes within
    its group, and then moves the lag.
    """

    def __init__(self, matrix: SimilarityMatrix, clock: Clock) -> None:
        lag_count = len(matrix.lags_ms)
        self.mode_prior = _make_mode_prior(clock)
        jump_probability = -math.expm1(-PRIORS.jump_rate * matrix.block_s)
        self._mode_changes = (1 - jump_probability) * _make_mode_changes(matrix.block_s, clock)
        self._groups = _make_mode_groups(clock)
        group_priors = self._groups * self.mode_prior
        self._jump_priors = jump_probability * group_priors / group_priors.sum(axis=1)[:, None]

        radius = min(round(1000 * PRIORS.max_laplace_jump_s / matrix.step_ms), (lag_count - 1) // 2)
        sizes_s = np.arange(-radius, radius + 1) * matrix.step_ms / 1000
        laplace = special.softmax(-np.abs(sizes_s) / PRIORS.jump_scale_s)
        self._jump_kernel = (1 - PRIORS.uniform_jump_fraction) * laplace

        self._move_kernels = _make_move_kernels(matrix, clock)
        radius = self._move_kernels.shape[-1] // 2
        padded = np.zeros((_MODE_COUNT, lag_count + 2 * radius))
        self._buffer = padded[:, radius:-radius]
        self._shifted_buffers = sliding_window_view(padded, lag_count, axis=1)

    def propagate_forward(self, message: np.ndarray, block: int) -> np.ndarray:
        """Return the prediction for `block` from the message of the block before it."""
        moved = self._correlate(self._mode_changes.T @ message, self._move_kernels[block, :, ::-1])
        return moved + self._jump_priors.T @ self._spread_jumps(self._groups @ message)

    def propagate_backward(self, message: np.ndarray, block: int) -> np.ndarray:
        """Return the likelihood of `block` and later ones, for each state before `block`."""
        moved = self._mode_changes @ self._correlate(message, self._move_kernels[block])
        return moved + self._groups.T @ self._spread_jumps(self._jump_priors @ message)

    def _correlate(self, message: np.ndarray, kernels: np.ndarray) -> np.ndarray:
        self._buffer[:] = message
        return np.einsum("mk,mkl->ml", kernels, self._shifted_buffers)

    def _spread_jumps(self, rows: np.ndarray) -> np.ndarray:
        uniform = PRIORS.uniform_jump_fraction / rows.shape[1] * rows.sum(axis=1)[:, None]
        return np.array([np.convolve(row, self._jump_kernel, "same") for row in rows]) + uniform


def _make_mode_groups(clock: Clock) -> np.ndarray:
    """Return an indicator matrix of shape (n_groups, n_modes). No path leaves its group.

    A wrong rate applies to the whole recording, so its modes are a group of their own.
    """
    if not clock.has_drift:
        return np.ones((1, _MODE_COUNT))
    has_wrong_rate = np.isin(np.arange(_MODE_COUNT), [_DRIFTING, _UNMATCHED])
    return np.array([has_wrong_rate, ~has_wrong_rate], float)


def _make_mode_prior(clock: Clock) -> np.ndarray:
    prior = np.zeros(_MODE_COUNT)
    prior[_CONSTANT] = 1
    prior[_UNMATCHED] = PRIORS.unmatched_odds
    prior[_DROP_MODES] = PRIORS.drop_odds / len(PRIORS.drop_drifts)
    if clock.has_drift:
        prior[_DRIFTING] = math.exp(-PRIORS.drift_cost)
        prior[_UNMATCHED] *= prior[_DRIFTING]
    return prior / prior.sum()


def _make_mode_changes(block_s: float, clock: Clock) -> np.ndarray:
    """Return the probability of each change of mode in one block, as (from, to)."""
    rates = np.zeros((_MODE_COUNT, _MODE_COUNT))
    rates[:, _UNMATCHED] = PRIORS.unmatched_start_rate
    rates[_UNMATCHED, _DRIFTING if clock.has_drift else _CONSTANT] = PRIORS.unmatched_end_rate
    rates[_CONSTANT, _DROP_MODES] = PRIORS.drop_start_rate / len(PRIORS.drop_drifts)
    rates[_DROP_MODES, _DROP_MODES] = PRIORS.drop_change_rate / len(PRIORS.drop_drifts)
    rates[_DROP_MODES, _CONSTANT] = PRIORS.drop_change_rate
    groups = _make_mode_groups(clock)
    rates *= groups.T @ groups
    np.fill_diagonal(rates, 0)
    np.fill_diagonal(rates, -rates.sum(axis=1))
    return linalg.expm(rates * block_s)


def _make_move_kernels(matrix: SimilarityMatrix, clock: Clock) -> np.ndarray:
    """Return the probability of each move into each block, as (n_blocks, n_modes, n_moves).

    Moves are in columns, and the central one is 0.
    """
    shifts = np.zeros((len(matrix.similarity), _MODE_COUNT), int)
    constant_shear = matrix.compute_shear(1 / clock.time_scale - 1)
    shifts[1:] = np.diff(constant_shear)[:, None]
    shifts[1:, [_DRIFTING, _UNMATCHED]] = np.diff(matrix.compute_shear(clock.drift))[:, None]
    means = np.zeros((_MODE_COUNT, 1))
    means[_DROP_MODES, 0] = (
        np.array(PRIORS.drop_drifts) * 1000 * matrix.block_s / matrix.step_ms / clock.time_scale
    )
    radius = np.abs(shifts).max() + math.ceil(means.max() + 2 * np.sqrt(means.max()))

    distinct_shifts, inverse = np.unique(shifts, axis=0, return_inverse=True)
    counts = np.arange(-radius, radius + 1) - distinct_shifts[..., None]
    log_poisson = special.xlogy(counts.clip(0), means) - special.gammaln(counts.clip(0) + 1)
    return special.softmax(np.where(counts >= 0, log_poisson, -np.inf), axis=-1)[inverse]
