"""Assign each clip of one recorder to a candidate position.

Clips cannot overlap, and may have been recorded in a known order. Unless stated otherwise, arrays
have one element for each candidate of every clip.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ..time_map import KnownTimeMaps
from ._confidence import replace_confidence
from ._estimates import Estimate, get_reason, replace_reason
from ._reasons import (
    PROBABLE_CONFIDENCE,
    ReasonCode,
    describe_time_map,
    format_clock_time,
    make_reason,
    select_main_reason,
)

#: The prior probability that the recorder missed a clip.
_MISSED_PRIOR = 0.15
#: The expected number of other takes of a clip's words. Half of them are near the clip itself.
_EXPECTED_TAKE_COUNT = 2.5
#: The fraction of clips that violate an otherwise correct order.
_OUT_OF_ORDER_PRIOR = 0.05
#: Adjacent clips may overlap by this much, because their ends seldom contain speech.
_ALLOWED_OVERLAP_S = 0.3
#: The largest step in rank between consecutive clips of a chain.
_MAX_RANK_STEP = 30
_MESSAGE_PASSING_ITERATIONS = 8
#: The log Bayes factor of a position that a person has decided, which no estimate outweighs.
_KNOWN_LOG_BAYES_FACTOR = 180.0


class _CandidateTable(NamedTuple):
    """The candidates of all clips, as columns of shape (n_candidates,)."""

    clip_index: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray
    log_bayes_factor: np.ndarray
    other_take_log_bayes_factor: np.ndarray


def assign_clips(
    estimates: Sequence[Estimate],
    total_s: float,
    orders: Sequence[Sequence[int]] = (),
    known_time_maps: KnownTimeMaps | None = None,
) -> list[Estimate]:
    """Select each clip's most probable candidate, given all the other clips.

    Parameters
    ----------
    estimates : sequence of Estimate
        Each with its candidates in ``places``. Those without any are returned unchanged.
    total_s : float
        The duration of the recorder's audio.
    orders : sequence of sequence of int, default=()
        Orders in which the clips may have been recorded, as indices into `estimates`. The
        hypothesis that none is correct is included.
    known_time_maps : mapping of int to TimeMap or None, optional
        Time maps that a person has decided, by index in `estimates`, on the clock of all the
        recorder's files. Each fixes its clip's position; None excludes the clip. The estimates
        at these indices are returned unchanged.

    Returns
    -------
    list of Estimate
        In the same order.
    """
    known_time_maps = known_time_maps or {}
    assigned = list(estimates)
    table = _tabulate_candidates(estimates, known_time_maps)
    if table is None:
        return assigned
    unordered_log_odds = _compute_log_odds(table, total_s, np.ones(len(table.start_s)))
    prior_factors = _compute_order_factors(table, unordered_log_odds, total_s, orders)
    log_odds = _compute_log_odds(table, total_s, prior_factors)
    posterior = _compute_exclusive_posterior(table, log_odds)
    for index, estimate in enumerate(estimates):
        if estimate.places and index not in known_time_maps:
            assigned[index] = _select_candidate(estimate, posterior[table.clip_index == index])
    return assigned


def _tabulate_candidates(
    estimates: Sequence[Estimate], known_time_maps: KnownTimeMaps
) -> _CandidateTable | None:
    """Return None if there are no candidates. A known time map is its clip's only candidate."""
    rows = []
    for index, estimate in enumerate(estimates):
        if index not in known_time_maps:
            for candidate in estimate.places:
                end_s = candidate.start_s + candidate.estimate.seconds[0] - _ALLOWED_OVERLAP_S
                evidence = (candidate.log_bayes_factor, candidate.other_take_log_bayes_factor)
                rows.append((index, candidate.start_s, end_s, *evidence))
            continue
        time_map = known_time_maps[index]
        if time_map is not None and estimate.places:
            start_s = time_map.offset_ms / 1000
            end_s = start_s + estimate.places[0].estimate.seconds[0] - _ALLOWED_OVERLAP_S
            rows.append((index, start_s, end_s, _KNOWN_LOG_BAYES_FACTOR, -_KNOWN_LOG_BAYES_FACTOR))
    if not rows:
        return None
    return _CandidateTable(*(np.array(column) for column in zip(*rows, strict=True)))


def _compute_log_odds(
    table: _CandidateTable, total_s: float, prior_factors: np.ndarray
) -> np.ndarray:
    """Return the log odds of each candidate against a missed clip.

    The prior density of a position is ``prior_factors / total_s``.
    """
    log_likelihood = table.log_bayes_factor - np.log(total_s)
    take_log_likelihood = table.other_take_log_bayes_factor - np.log(total_s)
    take_log_odds = np.log(_EXPECTED_TAKE_COUNT * (1 + prior_factors) / 2) + take_log_likelihood
    log_prior_odds = np.log((1 - _MISSED_PRIOR) / _MISSED_PRIOR * prior_factors)
    return log_prior_odds + log_likelihood - np.logaddexp(0, take_log_odds)


def _compute_order_factors(
    table: _CandidateTable, log_odds: np.ndarray, total_s: float, orders: Sequence[Sequence[int]]
) -> np.ndarray:
    """Return the factor on each candidate's prior, averaged over the posterior of the orders."""
    all_factors = [np.ones(len(log_odds))]
    order_log_odds = [0.0]
    clip_indices, dense_indices = np.unique(table.clip_index, return_inverse=True)
    if len(clip_indices) > 2:
        for order in orders:
            clip_ranks = np.argsort([index for index in order if index in clip_indices])
            factors, log_bayes_factor = _run_forward_backward(
                table, log_odds, clip_ranks[dense_indices], total_s
            )
            all_factors.append(factors)
            order_log_odds.append(log_bayes_factor - np.log(len(orders)))
    return special.softmax(order_log_odds) @ np.array(all_factors)


def _run_forward_backward(
    table: _CandidateTable, log_odds: np.ndarray, ranks: np.ndarray, total_s: float
) -> tuple[np.ndarray, float]:
    """Sum over all chains of candidates whose positions increase with their clips' `ranks`.

    Return the factor on each candidate's prior, and the log Bayes factor of the order against
    no order.
    """
    clip_count = ranks.max() + 1
    candidates_by_rank = [np.flatnonzero(ranks == rank) for rank in range(clip_count)]
    found_log_odds = np.array([special.logsumexp(log_odds[rows]) for rows in candidates_by_rank])
    # Weights are relative to each clip's unordered total, so a skipped clip is a constant factor.
    log_normalisers = np.logaddexp(0, found_log_odds)
    log_skip = np.logaddexp(0, np.log(_OUT_OF_ORDER_PRIOR) + found_log_odds) - log_normalisers
    cumulative_skip = np.concatenate([[0], np.cumsum(log_skip)])
    log_emissions = np.log(1 - _OUT_OF_ORDER_PRIOR) + log_odds - log_normalisers[ranks]

    def compute_log_transitions(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Return (n_earlier, n_later). The pause between clips has a heavy-tailed Lomax density."""
        rank_steps = ranks[later] - ranks[earlier][:, None]
        pause_s = table.start_s[later] - table.end_s[earlier][:, None]
        scale_s = rank_steps * total_s / clip_count
        log_density = np.log(2 * total_s / scale_s) - 3 * np.log1p(pause_s.clip(0) / scale_s)
        skipped = cumulative_skip[ranks[later]] - cumulative_skip[ranks[earlier] + 1][:, None]
        return np.where(pause_s >= 0, log_density + skipped, -np.inf)

    # Both messages exclude the candidate's own emission. Initially all other clips are skipped.
    forward = cumulative_skip[ranks]
    for rank in range(1, clip_count):
        rows = candidates_by_rank[rank]
        earlier = np.concatenate(candidates_by_rank[max(0, rank - _MAX_RANK_STEP) : rank])
        incoming = (forward + log_emissions)[earlier, None] + compute_log_transitions(earlier, rows)
        forward[rows] = np.logaddexp(forward[rows], special.logsumexp(incoming, axis=0))
    backward = cumulative_skip[-1] - cumulative_skip[ranks + 1]
    for rank in reversed(range(clip_count - 1)):
        rows = candidates_by_rank[rank]
        later = np.concatenate(candidates_by_rank[rank + 1 : rank + 1 + _MAX_RANK_STEP])
        outgoing = compute_log_transitions(rows, later) + (backward + log_emissions)[later]
        backward[rows] = np.logaddexp(backward[rows], special.logsumexp(outgoing, axis=1))
    chain_ends = forward + log_emissions + cumulative_skip[-1] - cumulative_skip[ranks + 1]
    log_total = float(np.logaddexp(cumulative_skip[-1], special.logsumexp(chain_ends)))

    # The factor is the sum over chains through a candidate, divided by those that skip its clip.
    on_chain_probability = np.exp(forward + log_emissions + backward - log_total)
    skip_probability = np.maximum(1 - np.bincount(ranks, on_chain_probability), 1e-12)
    log_ratio = forward + backward - log_total - np.log(skip_probability[ranks]) + log_skip[ranks]
    factors = _OUT_OF_ORDER_PRIOR + (1 - _OUT_OF_ORDER_PRIOR) * np.exp(log_ratio.clip(max=20))
    return factors, log_total


def _compute_exclusive_posterior(table: _CandidateTable, log_odds: np.ndarray) -> np.ndarray:
    """Return each candidate's posterior when clips cannot overlap, by loopy belief propagation."""
    clip_index = table.clip_index
    overlaps = (table.start_s[:, None] < table.end_s) & (table.end_s[:, None] > table.start_s)
    targets, sources = np.nonzero(overlaps & (clip_index[:, None] != clip_index))
    odds = np.exp(log_odds.clip(max=30))
    weights = odds
    for _ in range(_MESSAGE_PASSING_ITERATIONS):
        # A candidate's message is its odds against all other options of its clip.
        sibling_weights = (np.bincount(clip_index, weights)[clip_index] - weights).clip(0)
        messages = odds / (1 + sibling_weights)
        vacancy_probability = 1 / (1 + np.bincount(targets, messages[sources], len(odds)))
        weights = odds * vacancy_probability
    return weights / (1 + np.bincount(clip_index, weights)[clip_index])


def _select_candidate(estimate: Estimate, posterior: np.ndarray) -> Estimate:
    """Return the estimate of the candidate with the highest `posterior`, with a new confidence."""
    best_index, *other_indices = np.argsort(-posterior)
    best = estimate.places[best_index]
    selected = replace(best.estimate, places=estimate.places, weak=False)
    selected = replace_confidence(selected, posterior[best_index] * best.timing_confidence)
    if selected.status == "ok":
        return replace_reason(selected, describe_time_map(selected.time_map))

    if best.other_take_log_bayes_factor > 0:
        missed_code = ReasonCode.CLIP_OTHER_TAKE
    elif selected.confidence >= PROBABLE_CONFIDENCE:
        missed_code = ReasonCode.CLIP_WEAK_MATCH
    else:
        missed_code = ReasonCode.CLIP_NOT_FOUND
    timing_reason = get_reason(best.estimate, default=make_reason(ReasonCode.CLIP_NOT_FOUND))
    error_probabilities = {
        timing_reason: posterior[best_index] * (1 - best.timing_confidence),
        make_reason(missed_code): 1 - posterior.sum(),
    }
    if other_indices:
        offset_s = estimate.places[other_indices[0]].estimate.offset_ms / 1000
        reason = make_reason(ReasonCode.CLIP_ALTERNATIVE_POSITION, time=format_clock_time(offset_s))
        error_probabilities[reason] = posterior[other_indices].sum()
    return replace_reason(selected, select_main_reason(error_probabilities))
