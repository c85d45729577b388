"""Split training pairs into a training set and a validation set."""

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupShuffleSplit

from ..preprocessing import Pairs


def hash_speaker_layout(pairs: Pairs) -> str:
    """Hash which utterances share a speaker. Indices carry over between data with equal hashes."""
    return joblib.hash(_get_speaker_indices(pairs).tolist())


def _get_speaker_indices(pairs: Pairs) -> np.ndarray:
    speakers = [features.utterance.group for features in pairs.features]
    return np.unique_inverse(np.array(speakers)).inverse_indices


def hold_out_speakers(pairs: Pairs, fraction: float, seed: int) -> np.ndarray:
    """Return a mask of the pairs of a `fraction` of the speakers: at least one, and never all.

    With a single speaker, utterances are held out instead. A `fraction` of 0 holds out nothing.
    """
    groups = _get_speaker_indices(pairs)[pairs.utterance_index]
    if len(set(groups)) <= 1:
        groups = pairs.utterance_index
    group_count = len(set(groups))

    is_validation = np.zeros(len(groups), bool)
    if fraction and group_count > 1:
        test_size = min(max(1, round(fraction * group_count)), group_count - 1)
        splitter = GroupShuffleSplit(1, test_size=test_size, random_state=seed)
        _, validation_rows = next(splitter.split(groups, groups=groups))
        is_validation[validation_rows] = True
    return is_validation


def hold_out_utterances(pairs: Pairs, validation: ArrayLike) -> np.ndarray:
    """Return a mask of the pairs of the utterances that indices or a boolean mask select."""
    utterance_count = len(pairs.features)
    selector = np.asarray(validation)
    try:
        selected_indices = np.arange(utterance_count)[selector] if selector.size else []
    except IndexError as error:
        raise ValueError(
            f"validation must be indices into the {utterance_count} utterances, or a boolean mask "
            f"of that length: {error}."
        ) from None

    is_validation = np.isin(pairs.utterance_index, selected_indices)
    if len(selected_indices) and len(pairs):
        if is_validation.all():
            raise ValueError("validation leaves no usable utterance for training.")
        if not is_validation.any():
            raise ValueError("validation leaves no usable utterance for validation.")
    return is_validation
