"""The probability that a time map holds along the whole recording, as one fitted function.

A posterior trusts its model, so it is overconfident about faults that the model lacks. Each
statistic of the path search therefore passes through a logistic function with fitted
coefficients, and one of the statistics only asks whether the speech matches along the path.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ..time_map import Break
from ._confidence import Calibration
from ._lag_posterior import LagPosterior
from ._similarity import SimilarityMatrix

#: Statistics are clipped to this magnitude, beyond which they say nothing more.
MAX_LOG_ODDS = 15.0
#: A lag is misaligned if it is further than this from the time map.
_MISALIGNMENT_MS = 70.0
#: The speech that a correct map may misalign: the lower of a fraction, and a duration plus one for
#: each break.
_ALLOWED_FRACTION = 0.15
_ALLOWED_S = 0.5
_ALLOWED_PER_BREAK_S = 0.6
#: An end has at least the lower of this fraction and this duration of the speech.
_MIN_END_FRACTION = 0.12
_MIN_END_S = 0.95


class PathEvidence(NamedTuple):
    """The statistics against a time map. Each is a log odds; higher is worse.

    Attributes
    ----------
    misalignment : float
        That the lag differs from the map for more speech than is allowed, under the HMM.
    unmatched_end : float
        That the speech at the start or the end does not match, at even prior odds.
    other_take : float
        That the audio is another take of the same words.
    """

    misalignment: float = -np.inf
    unmatched_end: float = -np.inf
    other_take: float = -np.inf


#: The intercept and the slope for each field of PathEvidence, from ``scripts/fit_confidence.py``.
COEFFICIENTS = np.array([[-0.4, 0.92], [-6.37, 1.04], [0.04, 1.26]])


def compute_misalignment_log_odds(
    matrix: SimilarityMatrix,
    posterior: LagPosterior,
    columns: np.ndarray,
    breaks: Sequence[Break],
    speech_mask: np.ndarray,
) -> float:
    """Return ``PathEvidence.misalignment`` for the path `columns`, which has `breaks`."""
    all_columns = np.arange(len(matrix.lags_ms))[:, None]
    speech_s = matrix.weight * matrix.get_audio_values(speech_mask, all_columns).T
    is_distant = np.abs(all_columns - columns).T * matrix.step_ms > _MISALIGNMENT_MS
    distant = posterior.lag_probabilities * is_distant
    probabilities = distant.sum(axis=1, dtype=float)

    # A block counts if either the path or the alternatives align it with speech.
    alternative_speech_s = (distant * speech_s).sum(axis=1) / np.maximum(probabilities, 1e-30)
    _, path_speech_s = _get_speech_values(matrix, columns, speech_mask)
    block_speech_s = np.maximum(alternative_speech_s, path_speech_s)

    # Skip the most doubtful blocks, up to the allowance. No lag is correct where audio is lost.
    allowed_s = min(
        _ALLOWED_FRACTION * path_speech_s.sum(), _ALLOWED_S + _ALLOWED_PER_BREAK_S * len(breaks)
    )
    allowed_s += sum(max(-jump_ms, 0) for _, jump_ms in breaks) / 1000
    order = np.argsort(-probabilities)
    exceeds_allowance = np.cumsum(block_speech_s[order]) > allowed_s
    probability = probabilities[order][exceeds_allowance].max(initial=0)
    return float(special.logit(min(probability, 1)))


def compute_unmatched_end_log_odds(
    matrix: SimilarityMatrix,
    columns: np.ndarray,
    speech_mask: np.ndarray,
    calibration: Calibration,
    noise: float,
) -> float:
    """Return ``PathEvidence.unmatched_end``, for the start or end that matches worst.

    A loss near an end leaves too little speech to find its lag, but enough to see that it does not
    match as well as the rest.
    """
    similarity, speech_s = _get_speech_values(matrix, columns, speech_mask)
    total_s = speech_s.sum()
    correlation = np.clip(similarity.sum() / max(total_s, 1e-9), 0, calibration.match)
    scores = calibration.compute_log_likelihood_ratio(similarity, speech_s, noise, correlation)
    end_scores = np.cumsum([scores, scores[::-1]], axis=1)
    end_speech_s = np.cumsum([speech_s, speech_s[::-1]], axis=1)
    is_long_enough = end_speech_s > min(_MIN_END_FRACTION * total_s, _MIN_END_S)
    return -float(end_scores.min(where=is_long_enough, initial=np.inf))


def _get_speech_values(
    matrix: SimilarityMatrix, columns: np.ndarray, speech_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return similarity and weight on a path, with 0 where the audio has a pause."""
    similarity, weight = matrix.get_path_values(columns)
    is_speech = matrix.get_audio_values(speech_mask, columns)
    return similarity * is_speech, weight * is_speech


def compute_intact_factors(
    evidence: PathEvidence | np.ndarray, coefficients: np.ndarray = COEFFICIENTS
) -> np.ndarray:
    """Return for each statistic the probability that it does not invalidate the time map.

    `evidence` has shape (..., n_statistics). The product over the last axis is ``Estimate.intact``.
    """
    intercepts, slopes = coefficients.T
    return special.expit(-intercepts - slopes * np.clip(evidence, -MAX_LOG_ODDS, MAX_LOG_ODDS))
