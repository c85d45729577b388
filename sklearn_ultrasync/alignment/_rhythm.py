"""Distinguish the repetitions of a drill by their timing jitter.

Every repetition in the audio matches every repetition in the ultrasound. Speech is not exactly
periodic, so only at the true offset does each repetition match best at the same lag.
"""

import numpy as np
from scipy import ndimage, special

from ._confidence import PEAK_WIDTH_MS
from ._similarity import SimilarityMatrix

#: A peak is a repetition if its log Bayes factor is this high, and this close to the highest.
_MIN_LOG_BAYES_FACTOR = 1.0
_MAX_LOG_BAYES_FACTOR_GAP = 8.0
#: A window contains whole repetitions if possible, so that their common error cancels.
_MIN_WINDOW_S = 0.4
_MAX_WINDOW_S = 0.8
#: A window's best lag is searched this far from the peak, and needs this similarity.
_SEARCH_RADIUS_MS = 80.0
_MIN_WINDOW_SIMILARITY = 0.17
#: Uniform priors on two standard deviations of that lag: the model's error, which is 6 to 10 ms
#: in running speech, and the speaker's jitter, which may be 0.
_MODEL_ERROR_STDS_MS = np.geomspace(4, 20, 9)
_JITTER_STDS_MS = np.array([0, 5, 10, 20, 40])
#: Errors are correlated between windows, so the effective sample size is limited.
_MAX_EFFECTIVE_WINDOWS = 7


def penalise_jittered_peaks(matrix: SimilarityMatrix, log_bayes_factor: np.ndarray) -> np.ndarray:
    """Lower `log_bayes_factor`, of shape (n_lags,), at peaks whose lag varies more than others'."""
    peaks = _find_repetition_peaks(matrix, log_bayes_factor)
    if len(peaks) < 2:
        return log_bayes_factor
    period_s = np.diff(matrix.lags_ms[peaks]).min() / 1000
    window_s = min(period_s * np.ceil(_MIN_WINDOW_S / period_s), _MAX_WINDOW_S)
    statistics = [_estimate_lag_variance(matrix, peak, window_s) for peak in peaks]
    variances, degrees_of_freedom = np.transpose(statistics)

    def compute_log_likelihood(true_variance: np.ndarray) -> np.ndarray:
        return -degrees_of_freedom / 2 * (np.log(true_variance) + variances / true_variance)

    # The axes are (model error, jitter, peak). One peak is true; all others have jitter.
    model_variance = _MODEL_ERROR_STDS_MS[:, None, None] ** 2
    if_true = compute_log_likelihood(model_variance)
    if_false = compute_log_likelihood(model_variance + _JITTER_STDS_MS[:, None] ** 2)
    if_others_false = if_false.sum(axis=2, keepdims=True) - if_false
    log_likelihoods = special.logsumexp(if_true + if_others_false, axis=(0, 1))
    penalties = log_likelihoods.max() - log_likelihoods

    distances_ms = np.abs(matrix.lags_ms[:, None] - matrix.lags_ms[peaks])
    penalised = log_bayes_factor - penalties[distances_ms.argmin(axis=1)]
    return np.where(distances_ms.min(axis=1) <= PEAK_WIDTH_MS, penalised, log_bayes_factor)


def _find_repetition_peaks(matrix: SimilarityMatrix, log_bayes_factor: np.ndarray) -> np.ndarray:
    """Return the columns of the peaks that could each be the true offset."""
    radius = round(_SEARCH_RADIUS_MS / matrix.step_ms)
    if radius <= 1:  # The grid is too coarse to measure jitter.
        return np.empty(0, int)
    peak_width = round(PEAK_WIDTH_MS / matrix.step_ms)
    is_maximum = log_bayes_factor == ndimage.maximum_filter1d(log_bayes_factor, 2 * peak_width + 1)
    threshold = max(_MIN_LOG_BAYES_FACTOR, log_bayes_factor.max() - _MAX_LOG_BAYES_FACTOR_GAP)
    peaks = np.flatnonzero(is_maximum & (log_bayes_factor > threshold))
    return peaks[(peaks >= radius) & (peaks < len(log_bayes_factor) - radius)]


def _estimate_lag_variance(
    matrix: SimilarityMatrix, peak: int, window_s: float
) -> tuple[float, float]:
    """Return the variance of the windows' best lags near `peak`, and its degrees of freedom."""
    radius = round(_SEARCH_RADIUS_MS / matrix.step_ms)
    window_size = max(1, round(window_s / matrix.block_s))
    band = matrix.similarity[:, peak - radius : peak + radius + 1] / matrix.block_s
    windows = ndimage.uniform_filter1d(band, window_size, axis=0, mode="constant")
    best_columns = 1 + windows[:, 1:-1].argmax(axis=1)
    left, centre, right = np.take_along_axis(windows, best_columns[:, None] + [-1, 0, 1], axis=1).T
    curvature = (2 * centre - left - right) * (centre > _MIN_WINDOW_SIMILARITY)
    is_valid = curvature > 0
    if not is_valid.any():
        return 0.0, 0.0
    weights = curvature[is_valid]
    parabolic_shifts = np.clip((right - left)[is_valid] / weights / 2, -1, 1)
    lags_ms = matrix.step_ms * (best_columns[is_valid] + parabolic_shifts)
    mean_lag_ms = np.average(lags_ms, weights=weights)
    variance = np.average((lags_ms - mean_lag_ms) ** 2, weights=weights)
    effective_count = weights.sum() ** 2 / np.square(weights).sum() / window_size
    return float(variance), float(np.clip(effective_count, 1, _MAX_EFFECTIVE_WINDOWS) - 1)
