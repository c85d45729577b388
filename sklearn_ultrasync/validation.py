"""Validation of the input and the parameters of estimators."""

import inspect
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from .utterance import Utterance


def check_utterances(X: Iterable[object]) -> list[Utterance]:
    """Validate the input of an estimator.

    Parameters
    ----------
    X : iterable of Utterance
        The input. It must not be empty.

    Returns
    -------
    list of Utterance
        A new list of the items of `X`.
    """
    items = list(X) if isinstance(X, Iterable) else [X]
    utterances = [item for item in items if isinstance(item, Utterance)]
    if isinstance(X, Utterance) or len(utterances) < len(items):
        raise TypeError(
            "X must be a list of Utterance. Make one with datasets.load_utterances(path), "
            "or wrap a single utterance as [utterance]. An OffsetPredictor is not a step after the "
            "transformers: wrap their pipeline, as OffsetPredictor(pipeline)."
        )
    if not utterances:
        raise ValueError("X holds no utterances.")
    return utterances


def get_true_offsets(
    X: Iterable[Utterance], y: ArrayLike | None = None, *, required: bool = True
) -> np.ndarray:
    """Return the ground-truth offsets: `y`, or else the trusted stored offsets.

    Parameters
    ----------
    X : iterable of Utterance
        The utterances.
    y : array-like of shape (n_utterances,), optional
        Offsets in ms that override the stored ones.
    required : bool, default=True
        Raise ValueError if no offset is known.

    Returns
    -------
    ndarray of shape (n_utterances,)
        Offsets in ms; NaN where unknown.
    """
    stored_offsets = np.array(
        [utterance.offset_ms if utterance.trusted else None for utterance in X], dtype=float
    )
    offsets = stored_offsets if y is None else np.asarray(y, dtype=float)
    if offsets.shape != stored_offsets.shape:
        raise ValueError(
            f"y must hold one offset in ms for each of the {len(stored_offsets)} utterances; "
            f"got shape {offsets.shape}."
        )
    if np.isinf(offsets).any():
        raise ValueError("y must be finite; use NaN for an unknown offset.")
    if required and np.isnan(offsets).all():
        raise ValueError(
            "No utterance has a trusted offset. Pass y, or learn without offsets through "
            "SelfTrainingPredictor (ultrasync train --adapt)."
        )
    return offsets


def check_option(estimator: object, name: str, options: Collection[object]) -> None:
    """Raise ValueError unless a parameter is one of `options`.

    Parameters
    ----------
    estimator : object
        The owner of the parameter.
    name : str
        The name of the parameter.
    options : collection
        The valid values. Only strings are compared by equality, so 1 does not pass for True.
    """
    value = getattr(estimator, name)
    if isinstance(value, np.bool_):
        value = bool(value)
    if isinstance(value, str):
        is_valid = value in options
    else:
        is_valid = any(value is option for option in options)
    if not is_valid:
        raise ValueError(f"{name} must be one of {list(options)}; got {value!r}.")


def check_number(
    estimator: object,
    *names: str,
    low: float | None = None,
    high: float = np.inf,
    integer: bool = False,
    optional: bool = False,
) -> None:
    """Raise ValueError unless each parameter is a finite number in a range.

    Parameters
    ----------
    estimator : object
        The owner of the parameters.
    *names : str
        The names of the parameters.
    low : float, optional
        The inclusive lower bound. By default the value must be strictly positive.
    high : float, default=inf
        The inclusive upper bound.
    integer : bool, default=False
        Accept only integers.
    optional : bool, default=False
        Also accept None.
    """
    for name in names:
        value = getattr(estimator, name)
        if value is None and optional:
            continue
        if not _is_number_in_range(value, Integral if integer else Real, low, high):
            type_name = "an integer" if integer else "a number"
            bounds = "above 0" if low is None else f"of at least {low:g}"
            if high < np.inf:
                bounds += f" and at most {high:g}"
            raise ValueError(f"{name} must be {type_name} {bounds}; got {value!r}.")


def check_pair(estimator: object, name: str, *, low: float, high: float = np.inf) -> None:
    """Raise ValueError unless a parameter is a pair of finite numbers in a range.

    Parameters
    ----------
    estimator : object
        The owner of the parameter.
    name : str
        The name of the parameter.
    low, high : float
        The inclusive bounds of both numbers.
    """
    pair = getattr(estimator, name)
    is_pair = np.shape(pair) == (2,)
    if not (is_pair and all(_is_number_in_range(value, Real, low, high) for value in pair)):
        raise ValueError(f"{name} must be two numbers from {low:g} to {high:g}; got {pair!r}.")


def check_unused(estimator: object, *names: str, requires: str) -> None:
    """Raise ValueError if a parameter that would have no effect differs from its default.

    Parameters
    ----------
    estimator : object
        The owner of the parameters.
    *names : str
        The names of the parameters. Those that the constructor does not take are skipped.
    requires : str
        The setting under which they would have an effect, for the error message.
    """
    parameters = inspect.signature(type(estimator)).parameters
    for name in names:
        if name not in parameters:
            continue
        if not np.array_equal(getattr(estimator, name), parameters[name].default):
            raise ValueError(f"{name} does nothing without {requires}.")


def _is_number_in_range(value: float, number_type: type, low: float | None, high: float) -> bool:
    """Return whether ``low <= value <= high``, or ``0 < value <= high`` if `low` is None."""
    try:
        check_scalar(
            value,
            "value",
            number_type,
            min_val=0 if low is None else low,
            max_val=high,
            include_boundaries="right" if low is None else "both",
        )
    except TypeError, ValueError:
        return False
    return math.isfinite(value)  # check_scalar accepts NaN
