"""A hidden Markov model whose state is the lag of each time block of a similarity matrix.

Emission scores are log-likelihood ratios against mismatched audio. Every cost is in log odds.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ._confidence import Calibration, extend_range, is_in_range
from ._lag_posterior import Clock, LagPosterior, compute_lag_posterior
from ._priors import PRIORS
from ._similarity import SimilarityMatrix
from ._viterbi import (
    TransitionCosts,
    compute_random_walk_log_likelihood,
    decode_speaker_turns,
    decode_viterbi,
)

MAX_DRIFT = 0.06
#: A path is also evaluated when it is shifted by up to this many columns.
MAX_COLUMN_SHIFT = 5
COLUMN_SHIFTS = np.arange(-MAX_COLUMN_SHIFT, MAX_COLUMN_SHIFT + 1)

#: A smaller jump, or drift between two breaks, is within the variation of speakers and phones.
_MIN_LAG_CHANGE_MS = 60.0
#: A path is anchored at the centre of its best window of this length.
_ANCHOR_WINDOW_S = 1.0

#: A segment needs a higher log Bayes factor than the best of all its lags reaches by chance.
_MIN_SEGMENT_LOG_BAYES_FACTOR = 3.5

#: Relative to ``Calibration.match``: the correlation of the free path, and the minimum for others.
_FREE_PATH_CORRELATION = 0.6
_MIN_CORRELATION = 0.1
#: Drifts are tried in steps of half a lag per run, this many on each side of the regression slope.
_DRIFT_STEP_COUNT = 16
_DRIFT_SMOOTHING_STEPS = 1.5


class PathSegment(NamedTuple):
    """A run of blocks without a break: its first block, and its column before drift is added."""

    start: int
    column: int


class LagPath(NamedTuple):
    """One hypothesis about the lag of every block.

    Attributes
    ----------
    drift : float
        The slope that all segments share.
    segments : list of PathSegment
        In order of time.
    columns : ndarray of shape (n_blocks,)
        The column of each block, including the drift.
    cost : float
        The negative log prior odds against a constant offset.
    log_score : float
        The log Bayes factor minus `cost`.
    speaker_mask : ndarray of shape (n_blocks,) or True
        False for the blocks that are attributed to another voice.
    """

    drift: float
    segments: list[PathSegment]
    columns: np.ndarray
    cost: float
    log_score: float
    speaker_mask: np.ndarray | bool = True


class LagHMM:
    """Decodes and compares paths through one similarity matrix.

    Parameters
    ----------
    matrix : SimilarityMatrix
        The observations.
    range_ms : (float, float)
        The search range.
    calibration : Calibration
        The parameters of the likelihood.
    noise : float
        The recording's noise, from :meth:`SimilarityMatrix.estimate_noise`.
    has_base_drift : bool, default=False
        Whether a coarse drift was removed before computing `matrix`. Refining it has no cost.

    Attributes
    ----------
    free_path : ndarray of shape (n_blocks,)
        The Viterbi path when moves to adjacent lags are cheap. It initialises the drift.
    matched_mask : ndarray of shape (n_blocks,)
        Where `free_path` has a positive emission score. Elsewhere it tends to move to lags at
        which the signals do not overlap.
    speech_s : ndarray of shape (n_blocks,)
        The weight of each block on `free_path`.
    correlation : float
        The true correlation that the emission scores of all other paths assume.
    emissions : ndarray of shape (n_blocks, n_lags)
        The emission scores at that correlation.
    """

    def __init__(
        self,
        matrix: SimilarityMatrix,
        range_ms: tuple[float, float],
        calibration: Calibration,
        noise: float,
        has_base_drift: bool = False,
    ) -> None:
        self.matrix = matrix
        self.calibration = calibration
        self.noise = noise
        self.has_base_drift = has_base_drift
        self.costs = TransitionCosts(
            PRIORS.jump_cost, PRIORS.jump_cost_per_s * matrix.step_ms / 1000
        )
        # Starting outside the extended search range costs as much as a jump.
        in_range = is_in_range(matrix.lags_ms, extend_range(range_ms))
        self.log_initial = np.where(in_range, 0, -PRIORS.jump_cost)

        emissions = calibration.compute_log_likelihood_ratio(
            matrix.similarity, matrix.weight, noise, _FREE_PATH_CORRELATION * calibration.match
        )
        free_costs = self.costs._replace(adjacent=PRIORS.adjacent_lag_cost)
        self.free_path, _ = decode_viterbi(emissions, free_costs, self.log_initial)
        self.matched_mask = _take_path(emissions, self.free_path) > 0
        similarity, self.speech_s = matrix.get_path_values(self.free_path)
        self.correlation = self._estimate_correlation(similarity)
        self.emissions = self._compute_emissions(matrix.similarity, matrix.weight)

    def _estimate_correlation(self, similarity: np.ndarray) -> float:
        """Use the better half of the free path, so that a half that does not match is detected."""
        in_first_half = np.cumsum(self.speech_s) <= self.speech_s.sum() / 2
        correlations = [
            similarity[half].sum() / max(self.speech_s[half].sum(), 1e-9)
            for half in (in_first_half, ~in_first_half)
        ]
        typical = self.calibration.match
        return float(np.clip(max(correlations), _MIN_CORRELATION * typical, typical))

    def _compute_emissions(self, similarity: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return self.calibration.compute_log_likelihood_ratio(
            similarity, weight, self.noise, self.correlation
        )

    def _compute_log_bayes_factor(self, columns: np.ndarray, block_mask: np.ndarray) -> float:
        similarity, weight = self.matrix.get_path_values(columns)
        log_bayes_factor = self.calibration.compute_log_bayes_factor(
            (similarity * block_mask).sum(), (weight * block_mask).sum(), self.noise
        )
        return float(log_bayes_factor)

    def split_free_path(self, break_blocks: Sequence[int] = ()) -> list[slice]:
        """Return the runs of blocks between the jumps of the free path and `break_blocks`."""
        jump_blocks = np.flatnonzero(np.abs(np.diff(self.free_path)) > 1) + 1
        boundaries = sorted({0, *jump_blocks, *break_blocks, len(self.free_path)})
        return [slice(start, stop) for start, stop in pairwise(boundaries)]

    def fit_slope(self, runs: list[slice]) -> float:
        """Return the weighted least-squares slope of the free path, with an intercept per run."""
        times_s = self.matrix.times_s
        lags_s = self.matrix.lags_ms[self.free_path] / 1000
        covariance = 1e-9
        variance = 1e-9
        for run in runs:
            weights = self.speech_s[run] + 1e-9
            centred_times_s = times_s[run] - np.average(times_s[run], weights=weights)
            covariance += (weights * centred_times_s * lags_s[run]).sum()
            variance += (weights * centred_times_s**2).sum()
        return covariance / (variance + 1e-6)

    def estimate_drift(self, break_blocks: Sequence[int] = ()) -> float:
        """Return the drift with the highest similarity over all runs, or 0 if it is negligible."""
        matrix = self.matrix
        runs = self.split_free_path(break_blocks)
        longest_run_ms = 1000 * matrix.block_s * max(run.stop - run.start for run in runs)
        step_indices = np.arange(-_DRIFT_STEP_COUNT, _DRIFT_STEP_COUNT + 1)
        deviations = step_indices * matrix.step_ms / 2 / longest_run_ms
        drifts = np.clip(self.fit_slope(runs) + deviations, -MAX_DRIFT, MAX_DRIFT)

        lines = self.matrix.compute_shear(drifts[:, None])  # (n_drifts, n_blocks)
        for run in runs:
            residuals = self.free_path[run] - lines[:, run]
            intercepts = np.average(residuals, axis=1, weights=self.speech_s[run] + 1e-9)
            lines[:, run] += np.rint(intercepts).astype(int)[:, None]
        similarity, _ = matrix.get_path_values(lines + COLUMN_SHIFTS[:, None, None])
        run_similarity = np.add.reduceat(similarity, [run.start for run in runs], axis=2)
        scores = run_similarity.max(axis=0).sum(axis=1)  # Each run takes its best shift.
        scores = ndimage.gaussian_filter1d(scores, _DRIFT_SMOOTHING_STEPS, mode="nearest")

        drift = float(drifts[scores.argmax()])
        if self.has_base_drift or abs(drift) * longest_run_ms > _MIN_LAG_CHANGE_MS:
            return drift
        return 0.0

    def decode_breaks(self, drift: float) -> LagPath:
        """Return the Viterbi path at one `drift`, with any number of breaks."""
        shear = self.matrix.compute_shear(drift)
        emissions = _shear_rows(self.emissions, shear) if drift else self.emissions
        states, _ = decode_viterbi(emissions, self.costs, self.log_initial)
        segments = self._prune_segments(states, emissions, shear)
        states = _expand_segments(segments, len(emissions))
        cost = self.costs.compute_costs(np.abs(_get_jumps(segments))).sum()
        if drift and not self.has_base_drift:
            cost += PRIORS.drift_cost
        has_audio = self._mask_lost_audio(segments, _take_path(emissions, states))
        columns = states + shear
        log_score = self._compute_log_bayes_factor(columns, has_audio) - cost
        return LagPath(drift, segments, columns, cost, log_score)

    def decode_turn_taking(self) -> LagPath:
        """Return the best constant offset, with unmatched blocks attributed to another voice."""
        log_bayes_factors = self.calibration.compute_log_bayes_factor(
            self.matrix.similarity.sum(axis=0), self.matrix.weight.sum(axis=0), self.noise
        )
        column = int((log_bayes_factors + self.log_initial).argmax())
        columns = np.full(len(self.free_path), column)
        similarity, speech_s = self.matrix.get_path_values(columns)
        emissions = self._compute_emissions(similarity, speech_s)
        other_voice_costs = PRIORS.other_voice_cost_per_s * speech_s
        speaker_mask, _ = decode_speaker_turns(
            emissions + other_voice_costs, PRIORS.voice_switch_cost
        )

        cost = float(
            (0.0 if speaker_mask.all() else PRIORS.other_voice_cost)
            + PRIORS.voice_switch_cost * np.diff(speaker_mask).sum()
            + PRIORS.other_voice_cost_per_s * speech_s[~speaker_mask].sum()
        )
        return LagPath(
            drift=0.0,
            segments=[PathSegment(0, column)],
            columns=columns,
            cost=cost,
            log_score=self._compute_log_bayes_factor(columns, speaker_mask) - cost,
            speaker_mask=speaker_mask,
        )

    def _prune_segments(
        self, states: np.ndarray, emissions: np.ndarray, shear: np.ndarray
    ) -> list[PathSegment]:
        """Merge each segment with too low a log Bayes factor into a neighbour, weakest first.

        The Viterbi path creates such segments to avoid audio that matches at no lag, such as
        another voice. The unpruned path still counts in :meth:`compute_posterior`.
        """
        step_ms = self.matrix.step_ms
        segments = _find_segments(states, emissions, step_ms)
        while len(segments) > 1:
            states = _expand_segments(segments, len(states))
            starts = [segment.start for segment in segments]
            has_audio = self._mask_lost_audio(segments, _take_path(emissions, states))
            similarity, weight = self.matrix.get_path_values(states + shear)
            log_bayes_factors = self.calibration.compute_log_bayes_factor(
                np.add.reduceat(similarity * has_audio, starts),
                np.add.reduceat(weight * has_audio, starts),
                self.noise,
            )
            # Two jumps that cancel are much rarer than another voice between them.
            columns = states[starts]
            jumps_cancel = np.abs(columns[2:] - columns[:-2]) * step_ms <= _MIN_LAG_CHANGE_MS
            log_bayes_factors[1:-1] -= PRIORS.jump_cost * jumps_cancel

            weakest = int(log_bayes_factors.argmin())
            if log_bayes_factors[weakest] >= _MIN_SEGMENT_LOG_BAYES_FACTOR:
                break
            stops = [*starts[1:], len(states)]
            neighbour = segments[weakest - 1] if weakest else segments[1]
            states[starts[weakest] : stops[weakest]] = neighbour.column
            segments = _find_segments(states, emissions, step_ms)
        return segments

    def _mask_lost_audio(self, segments: list[PathSegment], emissions: np.ndarray) -> np.ndarray:
        """Return False for the blocks without audio, given the emission scores along a path.

        A negative jump would match some audio twice, so the worst window of that length around
        the jump is excluded.
        """
        has_audio = np.ones(len(emissions), bool)
        for previous, segment in pairwise(segments):
            lost_s = (previous.column - segment.column) * self.matrix.step_ms / 1000
            lost_count = min(int(lost_s / self.matrix.block_s), len(emissions))
            if lost_count > 0:
                first_block = max(segment.start - lost_count, 0)
                nearby = emissions[first_block : segment.start + lost_count]
                window_scores = np.convolve(nearby, np.ones(lost_count), "valid")
                lost_start = first_block + window_scores.argmin()
                has_audio[lost_start : lost_start + lost_count] = False
        return has_audio

    def compute_posterior(self, path: LagPath, clock: Clock, is_anchored: bool) -> LagPosterior:
        """Return the posterior of all lags, given the best block of `path` if `is_anchored`."""
        anchor = None
        if is_anchored:
            window_size = max(1, round(_ANCHOR_WINDOW_S / self.matrix.block_s))
            scores = _take_path(self.emissions, path.columns)
            block = int(ndimage.uniform_filter1d(scores, window_size, mode="constant").argmax())
            anchor = (block, path.columns[block])
        return compute_lag_posterior(self.matrix, self.emissions, clock, anchor)

    def compute_path_log_likelihood(self, path: LagPath) -> float:
        """Return the log-likelihood ratio of `path` minus its cost, summed over small shifts."""
        similarity, weight = self.matrix.get_path_values(path.columns + COLUMN_SHIFTS[:, None])
        emissions = self._compute_emissions(similarity, weight) * path.speaker_mask
        return float(np.logaddexp.reduce(emissions.sum(axis=1))) - path.cost

    def compute_other_take_log_likelihood(self) -> float:
        """Return the log-likelihood ratio of another take, whose lag is a random walk."""
        step_std = PRIORS.take_tempo_std * 1000 * self.matrix.block_s / self.matrix.step_ms
        return compute_random_walk_log_likelihood(self.emissions, step_std, PRIORS.jump_cost)


def _take_path(values: np.ndarray, states: np.ndarray) -> np.ndarray:
    return values[np.arange(len(values)), states]


def _shear_rows(values: np.ndarray, shear: np.ndarray) -> np.ndarray:
    """Shift each row left by its `shear`, so that a path with drift stays in one column."""
    margin = np.abs(shear).max()
    padded = np.pad(values, ((0, 0), (margin, margin)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, values.shape[1], axis=1)
    return _take_path(windows, margin + shear)


def _get_jumps(segments: list[PathSegment]) -> np.ndarray:
    return np.diff([segment.column for segment in segments])


def _expand_segments(segments: list[PathSegment], block_count: int) -> np.ndarray:
    """Return the column of each block."""
    starts, columns = np.transpose(segments)
    return np.repeat(columns, np.diff(starts, append=block_count))


def _find_segments(states: np.ndarray, emissions: np.ndarray, step_ms: float) -> list[PathSegment]:
    """Run-length encode a path. Runs at nearby lags are merged at their best common lag."""
    boundaries = [0, *(np.flatnonzero(np.diff(states)) + 1).tolist(), len(states)]
    segments: list[PathSegment] = []
    for start, stop in pairwise(boundaries):
        column = int(states[start])
        if segments and abs(column - segments[-1].column) * step_ms <= _MIN_LAG_CHANGE_MS:
            previous = segments.pop()
            start = previous.start
            low, high = sorted((previous.column, column))
            column = low + int(emissions[start:stop, low : high + 1].sum(axis=0).argmax())
        segments.append(PathSegment(start, column))
    return segments
