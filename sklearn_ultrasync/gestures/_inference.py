"""Load stored models, and run any classifier on the frames of a recording."""

import os
from functools import cache
from typing import Any

import numpy as np

from ..alignment import TimeMap
from ..datasets import ResizedFrames
from ..utterance import Utterance
from ._base import Classifier

_BLOCK_FRAME_COUNT = 1024


def load_stored_model(model: str | os.PathLike[str]) -> Any:
    """Load a model by name or from a file."""
    from ..models import load_model  # it imports this package to open a classifier

    return load_model(model)


@cache
def get_bundled_model(name: str) -> Any:
    """Return a cached bundled model. The instance is shared, so callers must not modify it."""
    return load_stored_model(name)


def load_classifier(model: str | os.PathLike[str]) -> Classifier:
    """Load a classifier that :func:`find_attempts` can use.

    Parameters
    ----------
    model : str or path-like
        The name of a bundled model, or a model file.

    Returns
    -------
    classifier
        Fitted, with ``predict_proba``.

    Raises
    ------
    ValueError
        If the model has no ``predict_proba``.
    """
    classifier = load_stored_model(model)
    if not hasattr(classifier, "predict_proba"):
        raise ValueError(f"{model} is not a gesture classifier that gives probabilities.")
    return classifier


def get_stored_time_map(utterance: Utterance) -> TimeMap:
    """Return the stored offset as a time map."""
    if utterance.offset_ms is None:
        raise ValueError("The utterance has no offset. Synchronise it first, or pass time_map=.")
    return TimeMap(utterance.offset_ms)


def predict_frame_probabilities(
    classifier: Classifier,
    recording: ResizedFrames,
    indices: np.ndarray,
    context_ms: tuple[float, ...] | None,
) -> np.ndarray:
    """Return probabilities (indices, classes). Samples are built in blocks to bound memory."""
    probabilities = [np.empty((0, len(classifier.classes_)))]
    for start in range(0, len(indices), _BLOCK_FRAME_COUNT):
        samples = recording.samples(indices[start : start + _BLOCK_FRAME_COUNT], context_ms)
        probabilities.append(classifier.predict_proba(samples))
    return np.concatenate(probabilities)
