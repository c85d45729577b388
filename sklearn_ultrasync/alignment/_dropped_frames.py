"""Express a lag that rises irregularly, as when frames are dropped at random, as a time map."""

import numpy as np
from scipy import optimize

from ..time_map import Break, TimeMap
from ._lag_posterior import LagPosterior
from ._similarity import SimilarityMatrix

#: The drift is the largest of these fractions of the mean slope that fits within `_MAX_RMS_MS`.
_SLOPE_FRACTIONS = np.linspace(1, 0, 11)
_MAX_RMS_MS = 8.0
#: The rest of the rise is rounded to multiples of this.
_JUMP_MS = 25.0
#: A block's lag is the posterior mean within this distance of the median.
_MEAN_RADIUS_MS = 100.0
#: Keeps the weight of a pause positive, as a fraction of a block.
_MIN_RELATIVE_WEIGHT = 1e-3


def decode_dropped_frames(
    matrix: SimilarityMatrix, posterior: LagPosterior, time_scale: float
) -> TimeMap:
    """Return the time map that follows `posterior`, on the clock of `matrix`.

    `time_scale` is that of :class:`Clock`: the lag is non-decreasing on the stated clock.
    """
    probabilities = posterior.lag_probabilities
    medians = (probabilities.cumsum(axis=1) < 0.5).sum(axis=1)
    distances_ms = np.abs(matrix.lags_ms - matrix.lags_ms[medians, None])
    probabilities = probabilities * (distances_ms <= _MEAN_RADIUS_MS)
    lags_ms = probabilities @ matrix.lags_ms / probabilities.sum(axis=1)
    _, weights = matrix.get_path_values(medians)
    stated_times_s = matrix.times_s / time_scale
    time_map = fit_rising_lag(
        stated_times_s,
        lags_ms + 1000 * (matrix.times_s - stated_times_s),
        weights + _MIN_RELATIVE_WEIGHT * matrix.block_s,
    )
    return time_map.rescale(1 / time_scale)


def fit_rising_lag(times_s: np.ndarray, lags_ms: np.ndarray, weights: np.ndarray) -> TimeMap:
    """Approximate a non-decreasing lag by a drift and small positive breaks.

    No break is negative, because that would mark frames as having no audio.

    Parameters
    ----------
    times_s, lags_ms, weights : ndarray of shape (n_blocks,)
        The ultrasound time of each block, its lag, and the positive weight of its error.

    Returns
    -------
    TimeMap
        With as much of the rise in the drift as the fit allows.
    """
    mean_drift = max(np.polyfit(1000 * times_s, lags_ms, 1, w=np.sqrt(weights))[0], 0)
    for drift in mean_drift * _SLOPE_FRACTIONS:
        residuals_ms = lags_ms - 1000 * drift * times_s
        monotonic_ms = optimize.isotonic_regression(residuals_ms, weights=weights).x
        if np.average((residuals_ms - monotonic_ms) ** 2, weights=weights) <= _MAX_RMS_MS**2:
            break

    centre_ms = np.average(monotonic_ms, weights=weights)
    levels_ms = _JUMP_MS * np.rint((monotonic_ms - centre_ms) / _JUMP_MS)
    offset_ms = levels_ms[0] + np.average(residuals_ms - levels_ms, weights=weights)
    jumps_ms = np.diff(levels_ms)
    boundaries_s = (times_s[:-1] + times_s[1:]) / 2
    breaks = tuple(
        Break(round(float(boundaries_s[index]), 3), float(jumps_ms[index]))
        for index in np.flatnonzero(jumps_ms)
    )
    return TimeMap(round(float(offset_ms), 1), round(float(drift), 7), breaks)
