"""Learn a prior over offsets from all recordings of a session, and apply it to each.

The session is a mixture: *inliers* lie near one common offset, *outliers* lie anywhere, and the
rest have mismatched audio. The offset and the mixture weights are unknown. Each recording gets
the leave-one-out posterior of the others as its prior.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from ..time_map import KnownTimeMaps, TimeMap
from ._confidence import (
    PEAK_WIDTH_MS,
    compute_error_probabilities,
    compute_offset_prior,
    compute_posterior,
    compute_recording_posterior,
    compute_tolerance_probability,
    interpolate_peak,
    replace_offset,
)
from ._estimates import Estimate, replace_reason
from ._reasons import ReasonCode, make_reason, select_main_reason

#: The standard deviation of the inliers' offsets, from the hardware and the model together.
_INLIER_STD_MS = 15.0
#: The grid of hypotheses about the mixture weights.
_INLIER_FRACTIONS, _MISMATCH_FRACTIONS = np.transpose(
    list(product((0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.97), (0.03, 0.1, 0.2, 0.4)))
)
#: Half of the prior mass is on sessions without a common offset.
_HYPOTHESIS_PRIOR = np.where(
    _INLIER_FRACTIONS == 0, 1 / np.sum(_INLIER_FRACTIONS == 0), 1 / np.sum(_INLIER_FRACTIONS > 0)
)
#: One room, scanner and speaker bias all recordings alike, which limits the effective sample size.
_MAX_EFFECTIVE_RECORDINGS = 4
_MIN_INLIER_COUNT = 3
#: A session can have several offsets if the hardware was restarted.
_MAX_OFFSET_COUNT = 4
#: The recording's own log Bayes factor that status ``inferred`` needs at the session's offset.
_MIN_INFERRED_LOG_BAYES_FACTOR = 1.0
#: An offset with this probability from the recording alone is never moved to another peak.
_PROTECTED_PROBABILITY = 0.6
#: A pooled offset is used only if the session's offset is within this radius with this probability.
_SESSION_PEAK_RADIUS_MS = 150.0
_MIN_SESSION_PEAK_MASS = 0.2
#: The likelihood of a known offset is as high as a clear recording's, and about one frame wide.
_KNOWN_LOG_BAYES_FACTOR = 18.0
_KNOWN_STD_MS = 15.0


class _SessionPrior(NamedTuple):
    """What the other recordings imply about one. Arrays have shape (n_lags,)."""

    lags_ms: np.ndarray
    offset_prior: np.ndarray  # Of the recording's offset, given that its audio is not mismatched.
    mismatch_prior: float
    session_posterior: np.ndarray  # Of the session's common offset.
    other_inlier_count: int

    def compute_posterior(self, estimate: Estimate) -> np.ndarray:
        """Return the posterior of each of the estimate's lags under this prior."""
        prior = np.interp(estimate.lags_ms, self.lags_ms, self.offset_prior)
        return compute_posterior(estimate.support, prior, self.mismatch_prior)


def pool_session(
    estimates: Sequence[Estimate],
    min_confidence: float = 0.95,
    known_time_maps: KnownTimeMaps | None = None,
) -> list[Estimate]:
    """Update the estimates of one recording session with a prior learned from all of them.

    Parameters
    ----------
    estimates : sequence of Estimate
        From ``iter_estimates``, with one search range.
    min_confidence : float, default=0.95
        The confidence that status ``inferred`` needs.
    known_time_maps : mapping of int to TimeMap or None, optional
        Time maps that a person has decided, by index in `estimates`. A constant one replaces the
        recording's likelihood; any other, or None, excludes the recording. The estimates at
        these indices are returned unchanged.

    Returns
    -------
    list of Estimate
        In the same order. The offset of an ``ok`` estimate never changes, so a true outlier keeps
        it. A weak outlier becomes ``uncertain`` if mismatched audio is more frequent than
        outliers in the session.
    """
    known_time_maps = known_time_maps or {}
    pooled = list(estimates)
    indices = []
    log_bayes_factors = []
    for index, estimate in enumerate(estimates):
        if estimate.audio or not len(estimate.support):
            continue  # Clips in a recorder's audio have no common offset.
        if index in known_time_maps:
            curve = _compute_known_log_bayes_factor(known_time_maps[index], estimate.lags_ms)
        else:
            curve = estimate.support if _is_poolable(estimate) else None
        if curve is not None:
            indices.append(index)
            log_bayes_factors.append(curve)
    if len(indices) < _MIN_INLIER_COUNT:
        return pooled

    mixture = _SessionMixture([estimates[index] for index in indices], log_bayes_factors)
    for iteration in range(_MAX_OFFSET_COUNT):
        inliers = mixture.fit_offset()
        if len(inliers) < _MIN_INLIER_COUNT:
            break
        # The first offset also improves the guess for recordings with almost no evidence.
        rows = range(len(indices)) if iteration == 0 else inliers
        for row in rows:
            index = indices[row]
            estimate = estimates[index]
            if index in known_time_maps or (not estimate.weak and row in inliers):
                pooled[index] = estimate
                continue
            prior = mixture.compute_leave_one_out_prior(row, len(inliers))
            update_estimate = _update_weak_estimate if estimate.weak else _update_outlier
            pooled[index] = update_estimate(estimate, prior, min_confidence)
        mixture.exclude_inliers(inliers)
    return pooled


def _is_poolable(estimate: Estimate) -> bool:
    return (estimate.weak or estimate.status == "ok") and estimate.time_map.is_constant


def _compute_known_log_bayes_factor(
    time_map: TimeMap | None, lags_ms: np.ndarray
) -> np.ndarray | None:
    """Return a Gaussian likelihood around a constant time map, or None for any other."""
    if time_map is None or not time_map.is_constant:
        return None
    z_scores = (lags_ms - time_map.offset_ms) / _KNOWN_STD_MS
    log_bayes_factor = _KNOWN_LOG_BAYES_FACTOR - 0.5 * np.square(z_scores)
    return log_bayes_factor.clip(min=-_KNOWN_LOG_BAYES_FACTOR).astype(np.float32)


class _SessionMixture:
    """The joint posterior of the mixture weights and the session's offset, on a grid.

    `log_bayes_factors` has one curve for each of `estimates`, on that estimate's lags.
    """

    def __init__(self, estimates: list[Estimate], log_bayes_factors: list[np.ndarray]) -> None:
        self.lags_ms = estimates[0].lags_ms
        self.offset_prior = compute_offset_prior(self.lags_ms, estimates[0].range_ms)
        resampled = [
            np.interp(self.lags_ms, estimate.lags_ms, curve)
            for estimate, curve in zip(estimates, log_bayes_factors, strict=True)
        ]
        bayes_factors = np.exp(resampled)  # (n_recordings, n_lags)
        self.normalisers = np.array([estimate.room for estimate in estimates])
        self.outlier_likelihood = (bayes_factors * self.offset_prior).sum(axis=1) / self.normalisers
        self.inlier_likelihood = self._convolve_inlier_spread(bayes_factors)
        self.log_joint = np.zeros((len(_HYPOTHESIS_PRIOR), len(self.lags_ms)))

    def _convolve_inlier_spread(self, curves: np.ndarray) -> np.ndarray:
        sigma = _INLIER_STD_MS / (self.lags_ms[1] - self.lags_ms[0])
        return ndimage.gaussian_filter1d(curves, sigma, mode="constant")

    def _compute_log_likelihood(self, row: int) -> np.ndarray:
        """Return one recording's log-likelihood, as (n_hypotheses, n_lags)."""
        inlier_fractions = _INLIER_FRACTIONS[:, None]
        mismatch_fractions = _MISMATCH_FRACTIONS[:, None]
        as_inlier = inlier_fractions * self.inlier_likelihood[row]
        as_outlier = (1 - inlier_fractions) * self.outlier_likelihood[row]
        return np.log((1 - mismatch_fractions) * (as_inlier + as_outlier) + mismatch_fractions)

    def fit_offset(self) -> np.ndarray:
        """Compute the joint posterior, and return the rows that are inliers at its mode."""
        self.log_joint = np.log(_HYPOTHESIS_PRIOR[:, None] * self.offset_prior)
        for row in range(len(self.inlier_likelihood)):
            self.log_joint += self._compute_log_likelihood(row)
        hypothesis, lag = np.unravel_index(self.log_joint.argmax(), self.log_joint.shape)
        inlier_fraction = _INLIER_FRACTIONS[hypothesis]
        mismatch_fraction = _MISMATCH_FRACTIONS[hypothesis]
        as_inlier = (1 - mismatch_fraction) * inlier_fraction * self.inlier_likelihood[:, lag]
        as_outlier = (1 - mismatch_fraction) * (1 - inlier_fraction) * self.outlier_likelihood
        return np.flatnonzero(as_inlier > as_outlier + mismatch_fraction)

    def exclude_inliers(self, rows: np.ndarray) -> None:
        """Treat `rows` as outliers in later calls of :meth:`fit_offset`."""
        self.inlier_likelihood[rows] = 0

    def compute_leave_one_out_prior(self, row: int, inlier_count: int) -> _SessionPrior:
        """Return the prior for one recording, given all the others."""
        log_joint = self.log_joint - self._compute_log_likelihood(row)
        log_marginal = special.logsumexp(log_joint, axis=0)
        inverse_temperature = min(1, _MAX_EFFECTIVE_RECORDINGS / (inlier_count - 1))
        session_posterior = special.softmax(inverse_temperature * log_marginal)
        joint = np.exp(log_joint - log_marginal) * session_posterior
        hypothesis_posterior = joint.sum(axis=1)

        matched_fractions = 1 - _MISMATCH_FRACTIONS
        inlier_prior = self._convolve_inlier_spread((matched_fractions * _INLIER_FRACTIONS) @ joint)
        outlier_mass = (matched_fractions * (1 - _INLIER_FRACTIONS)) @ hypothesis_posterior
        outlier_prior = outlier_mass * self.offset_prior / self.normalisers[row]
        mismatch_prior = float(_MISMATCH_FRACTIONS @ hypothesis_posterior)
        return _SessionPrior(
            lags_ms=self.lags_ms,
            offset_prior=(inlier_prior + outlier_prior) / (1 - mismatch_prior),
            mismatch_prior=mismatch_prior,
            session_posterior=session_posterior,
            other_inlier_count=inlier_count - 1,
        )


def _update_outlier(estimate: Estimate, prior: _SessionPrior, min_confidence: float) -> Estimate:
    """Test an ``ok`` estimate that is far from the session's offset against mismatched audio."""
    match_probability = prior.compute_posterior(estimate).sum()
    if match_probability >= min_confidence:
        return estimate
    estimate = replace(estimate, confidence=round(float(match_probability), 3), status="uncertain")
    return replace_reason(estimate, make_reason(ReasonCode.SESSION_OUTLIER))


def _update_weak_estimate(
    estimate: Estimate, prior: _SessionPrior, min_confidence: float
) -> Estimate:
    """Recompute the offset and the confidence under the session's prior."""
    lags_ms = estimate.lags_ms
    posterior = prior.compute_posterior(estimate)
    mode = int(posterior.argmax())
    offset_ms = interpolate_peak(lags_ms, np.log(posterior + 1e-300), mode)

    changes_peak = abs(offset_ms - estimate.offset_ms) > PEAK_WIDTH_MS
    within_tolerance = compute_tolerance_probability(estimate.offset_ms, lags_ms)
    unpooled_probability = compute_recording_posterior(estimate) @ within_tolerance
    if changes_peak and unpooled_probability >= _PROTECTED_PROBABILITY:
        return estimate
    in_peak = np.abs(prior.lags_ms - offset_ms) <= _SESSION_PEAK_RADIUS_MS
    if prior.session_posterior[in_peak].sum() < _MIN_SESSION_PEAK_MASS:
        return estimate

    pooled = replace_offset(estimate, offset_ms, posterior)
    concentration = _compute_concentration(prior.lags_ms, prior.session_posterior * in_peak)
    confidence = round(min(pooled.confidence, concentration), 3)
    session_reason = make_reason(
        ReasonCode.SESSION_OFFSET, recording_count=prior.other_inlier_count, offset_ms=offset_ms
    )
    if confidence >= min_confidence and estimate.support[mode] >= _MIN_INFERRED_LOG_BAYES_FACTOR:
        pooled = replace(pooled, confidence=confidence, status="inferred", weak=False)
        return replace_reason(pooled, session_reason)

    error_probabilities = compute_error_probabilities(pooled, posterior) | {
        make_reason(ReasonCode.POSSIBLE_BREAK): 1 - estimate.intact,
        make_reason(ReasonCode.BROAD_SESSION_PEAK): 1 - concentration,
    }
    reason = select_main_reason(error_probabilities).append_message(session_reason.message)
    confidence = min(confidence, round(min_confidence - 0.01, 3))
    pooled = replace(pooled, confidence=confidence, status="uncertain")
    return replace_reason(pooled, reason)


def _compute_concentration(lags_ms: np.ndarray, peak: np.ndarray) -> float:
    """Return the fraction of a peak's mass within tolerance of its mode; low if flat or bimodal."""
    mode_ms = interpolate_peak(lags_ms, peak, int(peak.argmax()))
    return float(peak @ compute_tolerance_probability(mode_ms, lags_ms) / max(peak.sum(), 1e-300))
