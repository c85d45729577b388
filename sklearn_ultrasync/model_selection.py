"""The split of UltraSuite that Eshky et al. (2019) give in their footnote 3."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .utterance import Utterance

__all__ = ["PaperSplit", "paper_split", "paper_subset"]

_DATASETS = ("uxtd", "uxssd", "upx")
_NON_SPEECH_TYPE = "E"
#: By partition and dataset, the numbers of the speakers that are held out entirely.
_HELD_OUT_SPEAKERS = {
    "validation": {"uxtd": {7, 8, 12, 13, 26}, "uxssd": {1}, "upx": {1}},
    "test": {"uxtd": {30, 38, 43, 45, 47, 52, 53, 55}, "uxssd": {7}, "upx": {15}},
}
#: By partition and (dataset, session), the numbers of the speakers whose session is held out.
_HELD_OUT_SESSIONS = {
    "validation": {("uxssd", "Mid"): range(2, 5), ("upx", "BL3"): range(2, 11)},
    "test": {("uxssd", "Mid"): range(5, 9), ("upx", "BL3"): range(11, 21)},
}


class PaperSplit(NamedTuple):
    """Indices of the training, validation and test utterances."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def paper_subset(dataset: str, speaker: str, session: str) -> tuple[str, str]:
    """Return the partition and the subset of a recording session in the paper's split.

    Parameters
    ----------
    dataset, speaker, session : str
        The attributes of an :class:`~sklearn_ultrasync.Utterance` of UltraSuite.

    Returns
    -------
    partition : str
        ``"train"``, ``"validation"`` or ``"test"``; empty outside the paper's three datasets.
    subset : str
        The name of the subset. Held-out subsets are named as in the paper's Table 4.

    Examples
    --------
    >>> paper_subset("upx", "12M", "BL3")
    ('test', 'UPX, new sessions')
    """
    digits = re.match(r"\d+", speaker)
    if dataset not in _DATASETS or digits is None:
        return "", ""
    speaker_number = int(digits[0])
    for partition, speakers in _HELD_OUT_SPEAKERS.items():
        if speaker_number in speakers[dataset]:
            return partition, f"{dataset.upper()}, new speakers"
    for partition, sessions in _HELD_OUT_SESSIONS.items():
        if speaker_number in sessions.get((dataset, session), ()):
            return partition, f"{dataset.upper()}, new sessions"
    return "train", dataset.upper()


def paper_split(X: Sequence[Utterance]) -> PaperSplit:
    """Split UltraSuite as the paper does, excluding non-speech (type E) and other datasets.

    Parameters
    ----------
    X : list of Utterance
        The recordings of UltraSuite.

    Returns
    -------
    PaperSplit
        The index arrays ``train``, ``validation`` and ``test``. For a parameter search, pass
        ``cv=[(split.train, split.validation)]``.
    """
    partitions = np.array([_get_partition(utterance) for utterance in X])
    return PaperSplit(
        train=np.flatnonzero(partitions == "train"),
        validation=np.flatnonzero(partitions == "validation"),
        test=np.flatnonzero(partitions == "test"),
    )


def _get_partition(utterance: Utterance) -> str:
    if utterance.type == _NON_SPEECH_TYPE:
        return ""
    partition, _ = paper_subset(utterance.dataset, utterance.speaker, utterance.session)
    return partition
