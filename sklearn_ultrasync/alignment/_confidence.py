"""The Bayesian model of one recording: likelihood, prior over offsets, posterior and confidence.

The null hypothesis is *mismatched audio*: the audio belongs to another recording. Log Bayes
factors are relative to it, and a posterior over offsets sums to 1 minus its probability.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, special

from ..metrics import TOLERANCE_MS
from ._estimates import Candidate, Estimate, get_reason, replace_reason
from ._reasons import PROBABLE_CONFIDENCE, Reason, ReasonCode, make_reason, select_main_reason

MAX_CONFIDENCE = 0.999
#: The prior probability of mismatched audio.
MISMATCH_PRIOR = 0.1
#: Lags are scored at least this far on both sides, so that a narrow range cannot inflate a peak.
CONTEXT_MS = 3000.0
#: A lag this close to a peak belongs to that peak.
PEAK_WIDTH_MS = 110.0
#: The standard deviation between speakers of a model's systematic timing error.
SPEAKER_BIAS_MS = 15.0

#: The fraction of recordings with a poor room or scanner, and their relative correlation.
_DEGRADED_FRACTION = 0.25
_DEGRADED_MATCH_FACTOR = 0.5
#: The standard deviation of the correlation between speakers, relative to its typical value.
_RELATIVE_MATCH_STD = 0.12

_RANGE_MARGIN_MS = 1000
#: The prior density is at most that of a uniform distribution of this width.
_MIN_PRIOR_WIDTH_MS = 4000.0
_OUT_OF_RANGE_PRIOR_FACTOR = 0.1
#: Signals that were recorded together mostly overlap: the prior has this power of the overlap.
_OVERLAP_EXPONENT = 2
_MIN_OVERLAP_NORMALISER = 0.3
#: Past this log Bayes factor the words are the same, and more does not identify the repetition.
_SATURATION_SCALE = 18.0
_INTERVAL_MASS = 0.9
_MAX_CDF_POINTS = 500
#: If the offsets hold this posterior mass, each peak of this relative height is an alternative.
_MATCHED_AUDIO_MASS = 0.7
_MIN_ALTERNATIVE_HEIGHT = 0.05


@dataclass(frozen=True)
class Calibration:
    """The parameters of the likelihood, measured on speakers that the embedder was not trained on.

    Attributes
    ----------
    match : float
        The typical correlation at the true offset, in good conditions.
    noise : float
        The typical standard deviation of one second's correlation at a wrong offset.
    caution : float
        A variance inflation factor, for what the Gaussian model omits.
    rule : str
        The rule of :func:`score_lags` that these values apply to.
    """

    match: float
    noise: float
    caution: float
    rule: str = "covariance"

    def compute_variance(self, recording_noise: float | np.ndarray) -> float | np.ndarray:
        """Return the variance of one second's similarity.

        Parameters
        ----------
        recording_noise : float or ndarray
            The standard deviation that was measured in the recording itself.

        Returns
        -------
        float or ndarray
            The mean of the typical and the measured variance, times `caution`.
        """
        return self.caution * (self.noise**2 + recording_noise**2) / 2

    def compute_log_likelihood_ratio(
        self, similarity: np.ndarray, weight: np.ndarray, recording_noise: float, correlation: float
    ) -> np.ndarray:
        """Compare a known correlation with mismatched audio.

        Parameters
        ----------
        similarity, weight : ndarray
            The summed dot products, and the seconds that they were summed over.
        recording_noise : float
            The standard deviation that was measured in the recording itself.
        correlation : float
            The true correlation of aligned streams.

        Returns
        -------
        ndarray of the shape of `similarity`
            The log-likelihood ratio, which is additive over time blocks.
        """
        variance = self.compute_variance(recording_noise)
        return (similarity - correlation / 2 * weight) * (correlation / variance)

    def compute_log_bayes_factor(
        self, similarity: ArrayLike, weight: ArrayLike, recording_noise: float | np.ndarray
    ) -> np.ndarray:
        """Compare aligned streams of unknown correlation with mismatched audio.

        The correlation is integrated out over a mixture of two normal priors, for good and for
        degraded recordings.

        Parameters
        ----------
        similarity, weight : array-like
            The summed dot products, and the seconds that they were summed over.
        recording_noise : float or ndarray
            The standard deviation that was measured in the recording itself.

        Returns
        -------
        ndarray of the broadcast shape
            The log Bayes factor.
        """
        variance = self.compute_variance(recording_noise)
        prior_precision = (_RELATIVE_MATCH_STD * self.match) ** -2
        precision = prior_precision + np.asarray(weight) / variance

        def marginalise_correlation(prior_mean: float) -> np.ndarray:
            weighted_mean = prior_mean * prior_precision + np.asarray(similarity) / variance
            exponent = weighted_mean**2 / precision - prior_mean**2 * prior_precision
            return (exponent - np.log(precision / prior_precision)) / 2

        good = marginalise_correlation(self.match)
        degraded = marginalise_correlation(_DEGRADED_MATCH_FACTOR * self.match)
        return np.logaddexp(
            np.log(1 - _DEGRADED_FRACTION) + good, np.log(_DEGRADED_FRACTION) + degraded
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "intercept" in state:  # Format 1 stored a logistic model, which cannot be converted.
            state = vars(DEFAULT_CALIBRATIONS[state["rule"]])
        vars(self).update(state)


#: For each scoring rule, a rounded fit to real speakers unseen in training. It is the prior of
#: :func:`fit_calibration`, so a small corpus changes it only a little.
DEFAULT_CALIBRATIONS = {
    "covariance": Calibration(0.64, 0.135, 1.15),
    "distance": Calibration(0.19, 0.08, 1.3, "distance"),
    "canonical": Calibration(0.17, 0.07, 0.9, "canonical"),
}


def get_covariance_calibration(calibration: Calibration) -> Calibration:
    """Return the calibration for a similarity matrix, which holds dot products under any rule."""
    return calibration if calibration.rule == "covariance" else DEFAULT_CALIBRATIONS["covariance"]


def saturate_log_bayes_factor(log_bayes_factor: np.ndarray) -> np.ndarray:
    """Compress large positive values, so that a second repetition keeps posterior mass."""
    compressed = _SATURATION_SCALE * np.arcsinh(log_bayes_factor / _SATURATION_SCALE)
    return np.where(log_bayes_factor > 0, compressed, log_bayes_factor)


def extend_range(range_ms: tuple[float, float]) -> tuple[float, float]:
    """Return the range of lags to score for a search range."""
    low_ms = min(range_ms[0] - _RANGE_MARGIN_MS, -CONTEXT_MS)
    high_ms = max(range_ms[1] + _RANGE_MARGIN_MS, CONTEXT_MS)
    return low_ms, high_ms


def is_in_range(lags_ms: np.ndarray, range_ms: tuple[float, float]) -> np.ndarray:
    """Return a mask of the lags that are within half a grid step of `range_ms`."""
    half_step_ms = (lags_ms[1] - lags_ms[0]) / 2
    return (lags_ms >= range_ms[0] - half_step_ms) & (lags_ms <= range_ms[1] + half_step_ms)


def compute_offset_prior(lags_ms: np.ndarray, range_ms: tuple[float, float]) -> np.ndarray:
    """Return the prior probability of each lag, given that the audio is not mismatched."""
    width_ms = max(range_ms[1] - range_ms[0], _MIN_PRIOR_WIDTH_MS)
    probability = (lags_ms[1] - lags_ms[0]) / width_ms
    return probability * np.where(is_in_range(lags_ms, range_ms), 1, _OUT_OF_RANGE_PRIOR_FACTOR)


def compute_log_overlap_prior(overlap_s: np.ndarray) -> np.ndarray:
    """Return the log of the factor that lowers the prior of lags with little overlap."""
    relative_overlap = overlap_s / max(overlap_s.max(), 1e-9)
    return _OVERLAP_EXPONENT * np.log(np.maximum(relative_overlap, 1e-3))


def compute_overlap_normaliser(overlap_s: np.ndarray, range_mask: np.ndarray) -> float:
    """Return the mean overlap factor in the search range, which is ``Estimate.room``."""
    factors = np.exp(compute_log_overlap_prior(overlap_s))
    return max(float(factors[range_mask].mean()), _MIN_OVERLAP_NORMALISER)


def compute_posterior(
    log_bayes_factor: np.ndarray, prior: np.ndarray, mismatch_prior: float = MISMATCH_PRIOR
) -> np.ndarray:
    """Return the posterior of each lag. The remainder to 1 is that of mismatched audio."""
    log_joint = log_bayes_factor + np.log((1 - mismatch_prior) * prior)
    return special.softmax(np.append(log_joint, np.log(mismatch_prior)))[:-1]


def compute_recording_posterior(estimate: Estimate) -> np.ndarray:
    """Return the posterior of each of the estimate's lags, from the recording alone."""
    prior = compute_offset_prior(estimate.lags_ms, estimate.range_ms)
    return compute_posterior(estimate.support, prior / estimate.room)


def compute_tolerance_probability(
    offset_ms: float, lags_ms: np.ndarray, tolerance_ms: tuple[float, float] = TOLERANCE_MS
) -> np.ndarray:
    """Return for each lag the probability that `offset_ms` is within tolerance, given that lag."""
    low_z = (tolerance_ms[0] - offset_ms + lags_ms) / SPEAKER_BIAS_MS
    high_z = (tolerance_ms[1] - offset_ms + lags_ms) / SPEAKER_BIAS_MS
    return special.ndtr(high_z) - special.ndtr(low_z)


def find_most_probable_peak(lags_ms: np.ndarray, log_bayes_factor: np.ndarray) -> int:
    """Return the index of the maximum of the peak with the most mass.

    Unlike the highest value, the mass does not depend on where the grid samples a peak.
    """
    radius = int(PEAK_WIDTH_MS / 2 / (lags_ms[1] - lags_ms[0]))
    probabilities = special.softmax(log_bayes_factor)
    masses = ndimage.uniform_filter1d(probabilities, 2 * radius + 1, mode="constant")
    in_peak = np.abs(np.arange(len(lags_ms)) - masses.argmax()) <= radius
    return int(np.where(in_peak, log_bayes_factor, -np.inf).argmax())


def interpolate_peak(lags_ms: np.ndarray, curve: np.ndarray, index: int) -> float:
    """Return the lag of the vertex of the parabola through `curve[index]` and its neighbours."""
    values = curve[max(index - 1, 0) : index + 2]
    if len(values) < 3 or values.argmax() != 1:
        return float(lags_ms[index])
    left, centre, right = values
    shift = 0.5 * (left - right) / (left - 2 * centre + right)
    return float(lags_ms[index] + shift * (lags_ms[1] - lags_ms[0]))


def _compute_credible_interval(
    offset_ms: float, lags_ms: np.ndarray, posterior: np.ndarray
) -> tuple[float, float]:
    """Return the central 90% interval, given matched audio, extended to contain `offset_ms`."""
    significant = posterior > 1e-4 * posterior.max()
    weights = posterior[significant] / posterior[significant].sum()
    means_ms = lags_ms[significant]
    points_ms = np.unique(means_ms[:, None] + SPEAKER_BIAS_MS * np.linspace(-4, 4, 9))
    points_ms = points_ms[:: 1 + len(points_ms) // _MAX_CDF_POINTS]
    cdf = (special.ndtr((points_ms[:, None] - means_ms) / SPEAKER_BIAS_MS) * weights).sum(axis=1)
    quantiles = [(1 - _INTERVAL_MASS) / 2, (1 + _INTERVAL_MASS) / 2]
    low_ms, high_ms = np.interp(quantiles, cdf, points_ms)
    return round(min(float(low_ms), offset_ms), 1), round(max(float(high_ms), offset_ms), 1)


def replace_offset(estimate: Estimate, offset_ms: float, posterior: np.ndarray) -> Estimate:
    """Return a copy with `offset_ms`, and the interval and confidence that `posterior` gives it."""
    offset_ms = round(offset_ms, 1)
    probability = posterior @ compute_tolerance_probability(offset_ms, estimate.lags_ms)
    low_ms, high_ms = _compute_credible_interval(offset_ms, estimate.lags_ms, posterior)
    estimate = replace(estimate, offset_ms=offset_ms, low_ms=low_ms, high_ms=high_ms)
    return replace_confidence(estimate, probability * estimate.intact)


def replace_confidence(estimate: Estimate, confidence: float) -> Estimate:
    """Return a copy with `confidence`, capped and rounded, and the status that follows from it."""
    confidence = round(min(float(confidence), MAX_CONFIDENCE), 3)
    status = "ok" if confidence >= estimate.min_confidence else "uncertain"
    return replace(estimate, confidence=confidence, status=status)


def compute_error_probabilities(estimate: Estimate, posterior: np.ndarray) -> dict[Reason, float]:
    """Return the posterior probability of each way in which the offset can be wrong."""
    lags_ms = estimate.lags_ms
    in_main_peak = np.abs(lags_ms - estimate.offset_ms) <= 1.5 * PEAK_WIDTH_MS
    out_of_tolerance = posterior * (1 - compute_tolerance_probability(estimate.offset_ms, lags_ms))

    alternative = int(np.argmax(posterior * ~in_main_peak))
    in_alternative = np.abs(lags_ms - lags_ms[alternative]) <= PEAK_WIDTH_MS
    if posterior.sum() > _MATCHED_AUDIO_MASS:
        in_alternative |= posterior > _MIN_ALTERNATIVE_HEIGHT * posterior.max()
    in_alternative &= ~in_main_peak
    if is_in_range(lags_ms, estimate.range_ms)[alternative]:
        alternative_code = ReasonCode.ALTERNATIVE_OFFSET
    else:
        alternative_code = ReasonCode.ALTERNATIVE_OFFSET_OUTSIDE_RANGE
    alternative_reason = make_reason(alternative_code, offset_ms=lags_ms[alternative])

    is_probable = estimate.confidence >= PROBABLE_CONFIDENCE
    remainder_code = ReasonCode.WEAK_MATCH if is_probable else ReasonCode.NO_MATCH
    return {
        make_reason(ReasonCode.BROAD_PEAK): float(out_of_tolerance[in_main_peak].sum()),
        alternative_reason: float(posterior[in_alternative].sum()),
        make_reason(remainder_code): float(1 - posterior[in_main_peak | in_alternative].sum()),
    }


def cap_confidence(estimate: Estimate, cross_fit: Estimate) -> Estimate:
    """Limit the evidence for every time map to what a second model finds.

    A model matches a recording that it was trained on even at a wrong label. A cross-fitted
    model, which was not trained on it, does not.

    Parameters
    ----------
    estimate : Estimate
        The main model's estimate.
    cross_fit : Estimate
        The second model's estimate of the same recording.

    Returns
    -------
    Estimate
        The time map of `estimate`, with the same or a lower confidence.
    """
    if np.isnan(estimate.offset_ms) or np.isnan(cross_fit.offset_ms):
        return estimate
    if estimate.places:
        candidates = tuple(_cap_candidate(candidate, cross_fit) for candidate in estimate.places)
        return replace(estimate, places=candidates)

    limit = np.interp(estimate.lags_ms, cross_fit.lags_ms, cross_fit.support).astype(np.float32)
    capped = replace(estimate, support=np.minimum(estimate.support, limit))
    if estimate.time_map.is_constant and cross_fit.time_map.is_constant:
        capped = replace(capped, intact=min(estimate.intact, cross_fit.intact))
        capped = replace_offset(capped, estimate.offset_ms, compute_recording_posterior(capped))
        # The cap also lowers alternative offsets, which the second model may find probable.
        cross_fit_posterior = compute_recording_posterior(cross_fit)
        cross_fit = replace_offset(cross_fit, estimate.offset_ms, cross_fit_posterior)
        confidence = min(capped.confidence, cross_fit.confidence)
    elif estimate.time_map.agrees_with(cross_fit.time_map, estimate.seconds[0]):
        confidence = cross_fit.confidence
    else:
        capped = replace(capped, intact=0.0)
        confidence = 0.0
    capped = replace_confidence(capped, min(confidence, estimate.confidence))

    was_rejected = estimate.status != "ok" and not estimate.weak
    if capped.status == "ok" or was_rejected:
        return replace(capped, status=estimate.status)
    cap_reason = make_reason(ReasonCode.CROSS_FIT_CAP)
    error_probabilities = {
        cap_reason: estimate.confidence - capped.confidence,
        get_reason(estimate, default=cap_reason): 1 - estimate.confidence,
    }
    capped = replace(capped, weak=estimate.time_map.is_constant)
    return replace_reason(capped, select_main_reason(error_probabilities))


def _cap_candidate(candidate: Candidate, cross_fit: Estimate) -> Candidate:
    """Limit a candidate to the second model's evidence at its position, which may be none."""
    limit = 0.0
    cross_fit_take_ratio = -np.inf
    for other in cross_fit.places:
        if 1000 * abs(other.start_s - candidate.start_s) < PEAK_WIDTH_MS:
            limit = other.log_bayes_factor
            cross_fit_take_ratio = other.other_take_log_bayes_factor - other.log_bayes_factor
            break
    log_bayes_factor = min(candidate.log_bayes_factor, limit)
    take_ratio = candidate.other_take_log_bayes_factor - candidate.log_bayes_factor
    return candidate._replace(
        log_bayes_factor=log_bayes_factor,
        other_take_log_bayes_factor=log_bayes_factor + max(take_ratio, cross_fit_take_ratio),
    )
