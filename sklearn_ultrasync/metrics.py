"""Metrics that compare predicted offsets with true offsets. All times are in milliseconds."""

from collections.abc import Sequence
from functools import partial, update_wrapper
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from .utterance import Utterance
from .validation import get_true_offsets

__all__ = [
    "TOLERANCE_MS",
    "best_constant",
    "breakdown",
    "detectability_score",
    "detectability_scorer",
    "discrepancy",
    "times_are_right",
    "within_tolerance",
]

#: Viewers do not notice a discrepancy strictly between these bounds (ITU-R BT.1359).
TOLERANCE_MS = (-125.0, 45.0)
_MIN_CORRECT_FRAME_FRACTION = 0.85


def discrepancy(y_true: ArrayLike, y_pred: ArrayLike) -> np.ndarray:
    """Return predicted minus true offsets.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_utterances,)
        True and predicted offsets.

    Returns
    -------
    ndarray of shape (n_utterances,)
        The signed error of each prediction.

    Examples
    --------
    >>> discrepancy([500, 500], [450, 540])
    array([-50.,  40.])
    """
    true_ms = np.asarray(y_true, dtype=float)
    predicted_ms = np.asarray(y_pred, dtype=float)
    if true_ms.shape != predicted_ms.shape:
        raise ValueError(f"y_true has shape {true_ms.shape} but y_pred has {predicted_ms.shape}.")
    return predicted_ms - true_ms


def within_tolerance(
    y_true: ArrayLike, y_pred: ArrayLike, *, tolerance_ms: tuple[float, float] = TOLERANCE_MS
) -> np.ndarray:
    """Return whether each prediction is within the tolerance.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_utterances,)
        True and predicted offsets.
    tolerance_ms : (float, float), default=(-125, 45)
        The exclusive bounds of predicted minus true.

    Returns
    -------
    ndarray of bool of shape (n_utterances,)
        False where either offset is NaN.
    """
    low_ms, high_ms = tolerance_ms
    if not low_ms < high_ms:
        raise ValueError(f"tolerance_ms must be (low, high) with low < high; got {tolerance_ms}.")
    errors_ms = discrepancy(y_true, y_pred)
    return (errors_ms > low_ms) & (errors_ms < high_ms)


def times_are_right(true_ms: ArrayLike, found_ms: ArrayLike) -> bool:
    """Return whether at least 85% of the frame times of a recording are within the tolerance.

    Parameters
    ----------
    true_ms : array-like of shape (n_frames,)
        The true audio time of each frame. Frames with NaN, as in a pause, are ignored.
    found_ms : array-like of shape (n_frames,)
        The estimated audio time of each frame.

    Returns
    -------
    bool
        False if no frame has a true time.
    """
    is_known = ~np.isnan(true_ms)
    is_correct = within_tolerance(true_ms, found_ms)[is_known]
    if len(is_correct) == 0:
        return False
    return bool(is_correct.mean() >= _MIN_CORRECT_FRAME_FRACTION)


def detectability_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    tolerance_ms: tuple[float, float] = TOLERANCE_MS,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the fraction of predictions whose discrepancy a viewer would not notice.

    Parameters
    ----------
    y_true : array-like of shape (n_utterances,)
        True offsets. Utterances with NaN are ignored.
    y_pred : array-like of shape (n_utterances,)
        Predicted offsets. NaN counts as incorrect.
    tolerance_ms : (float, float), default=(-125, 45)
        A prediction is correct if predicted minus true is strictly between these bounds.
    sample_weight : array-like of shape (n_utterances,), optional
        The weight of each utterance.

    Returns
    -------
    float
        The accuracy, from 0 to 1.

    Examples
    --------
    >>> detectability_score([500, 500, 500, 500], [380, 375, 544, 545])
    0.5
    """
    is_correct = within_tolerance(y_true, y_pred, tolerance_ms=tolerance_ms)
    is_known = ~np.isnan(np.asarray(y_true, dtype=float))
    if not is_known.any():
        raise ValueError("y_true holds no known offset.")
    weights = None if sample_weight is None else np.asarray(sample_weight, dtype=float)[is_known]
    return float(np.average(is_correct[is_known], weights=weights))


def _add_metadata_routing[Scorer](
    scorer: Scorer, sample_weight: bool | str | None = True
) -> Scorer:
    """Give a scoring function the methods by which scikit-learn routes `sample_weight` to it.

    ``make_scorer`` has them, but its scorers require `y`.
    """
    vars(scorer).update(
        get_metadata_routing=partial(_make_score_request, sample_weight),
        set_score_request=partial(_copy_scorer, scorer),
        _accept_sample_weight=partial(bool, True),  # asked for if routing is off
    )
    return scorer


def _make_score_request(sample_weight: bool | str | None) -> MetadataRequest:
    request = MetadataRequest(owner="detectability_scorer")
    request.score.add_request(param="sample_weight", alias=sample_weight)
    return request


def _copy_scorer(scorer: Any, *, sample_weight: bool | str | None) -> Any:
    return _add_metadata_routing(update_wrapper(partial(scorer), scorer), sample_weight)


@_add_metadata_routing
def detectability_scorer(
    estimator: BaseEstimator,
    X: Sequence[Utterance],
    y: ArrayLike | None = None,
    *,
    tolerance_ms: tuple[float, float] = TOLERANCE_MS,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Score an estimator with :func:`detectability_score`; pass this function as ``scoring=``.

    It requests routed `sample_weight`; ``set_score_request`` returns a copy with another request.
    It also serves skorch's ``EpochScoring`` and scikit-learn's ``ScoringMonitor`` on an embedder.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator whose ``predict`` returns offsets, or an embedder or its skorch net.
    X : list of Utterance, or preprocessing.Pairs
        The test utterances. An embedder takes pairs, whose own offsets replace `y`.
    y : array-like of shape (n_utterances,), optional
        True offsets. By default the trusted stored offsets.
    tolerance_ms : (float, float), default=(-125, 45)
        To score with another tolerance, use
        ``functools.partial(detectability_scorer, tolerance_ms=(-20, 20))``.
    sample_weight : array-like of shape (n_utterances,), optional
        The weight of each utterance.

    Returns
    -------
    float
        The accuracy, from 0 to 1.
    """
    if hasattr(estimator, "estimate_pair_offsets"):
        true_ms, predicted_ms = estimator.estimate_pair_offsets(X)
    else:
        true_ms = get_true_offsets(X, y)
        predicted_ms = estimator.predict(X)
    return detectability_score(
        true_ms, predicted_ms, tolerance_ms=tolerance_ms, sample_weight=sample_weight
    )


def best_constant(
    y_true: ArrayLike, *, tolerance_ms: tuple[float, float] = TOLERANCE_MS
) -> tuple[float, float]:
    """Return the constant prediction with the highest accuracy: the baseline for any model.

    Parameters
    ----------
    y_true : array-like of shape (n_utterances,)
        True offsets. NaN is ignored.
    tolerance_ms : (float, float), default=(-125, 45)
        See :func:`detectability_score`.

    Returns
    -------
    offset_ms : float
        The constant.
    score : float
        Its :func:`detectability_score`.

    Examples
    --------
    >>> best_constant([480, 490, 500, 1000])
    (450.0, 0.75)
    """
    true_ms = np.asarray(y_true, dtype=float)
    sorted_ms = np.sort(true_ms[~np.isnan(true_ms)])
    low_ms, high_ms = tolerance_ms
    # Start a window as wide as the tolerance at each offset, and take the one with most offsets.
    window_stops = np.searchsorted(sorted_ms, sorted_ms + (high_ms - low_ms))
    window_counts = window_stops - np.arange(len(sorted_ms))
    first_index = int(np.argmax(window_counts))
    last_index = window_stops[first_index] - 1
    # The midpoint of the predictions that are correct for every offset in that window.
    constant_ms = (sorted_ms[first_index] + high_ms + sorted_ms[last_index] + low_ms) / 2
    return float(constant_ms), float(window_counts[first_index] / len(sorted_ms))


def breakdown(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    by: ArrayLike | None = None,
    *,
    tolerance_ms: tuple[float, float] = TOLERANCE_MS,
) -> pd.DataFrame:
    """Tabulate accuracy and discrepancy by group, as in Tables 2-4 of Eshky et al. (2019).

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_utterances,)
        True and predicted offsets.
    by : array-like of shape (n_utterances,) or (n_utterances, n_keys), optional
        The group of each utterance, such as its type or its test set.
    tolerance_ms : (float, float), default=(-125, 45)
        See :func:`detectability_score`.

    Returns
    -------
    pandas.DataFrame
        A row for each group, then ``All``. The columns are ``n``, ``accuracy``,
        ``best_constant`` (the accuracy of the best constant prediction), ``mean_ms`` and
        ``std_ms`` (of the discrepancy) and ``median_error_ms``.

    Examples
    --------
    >>> breakdown([0, 0, 900], [10, 400, 890], by=["A", "A", "D"])[["n", "accuracy"]]
         n  accuracy
    A    2  0.500000
    D    1  1.000000
    All  3  0.666667
    """
    errors_ms = pd.Series(discrepancy(y_true, y_pred))
    true_ms = np.asarray(y_true, dtype=float)
    is_correct = within_tolerance(true_ms, y_pred, tolerance_ms=tolerance_ms)
    is_known = ~np.isnan(true_ms)

    def summarise_group(mask: np.ndarray) -> dict[str, float]:
        _, constant_accuracy = best_constant(true_ms[mask], tolerance_ms=tolerance_ms)
        return {
            "n": int(mask.sum()),
            "accuracy": is_correct[mask].mean(),
            "best_constant": constant_accuracy,
            "mean_ms": errors_ms[mask].mean(),
            "std_ms": errors_ms[mask].std(),
            "median_error_ms": errors_ms[mask].abs().fillna(np.inf).median(),
        }

    group_names = []
    rows = []
    if by is not None:
        keys = np.asarray(by, dtype=str).reshape(len(true_ms), -1)
        labels = np.array([", ".join(key) for key in keys])
        group_names = sorted(set(labels[is_known]))
        rows = [summarise_group(is_known & (labels == name)) for name in group_names]
    return pd.DataFrame([*rows, summarise_group(is_known)], index=[*group_names, "All"])
