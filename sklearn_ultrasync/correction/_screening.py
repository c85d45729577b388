"""Exclude recordings with a wrong stored offset from training data."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..utterance import Utterance

if TYPE_CHECKING:
    from ..predictor import OffsetPredictor


def split_wrong_offsets(
    X: Sequence[Utterance], judge: OffsetPredictor
) -> tuple[list[Utterance], list[Utterance]]:
    """Separate the recordings whose stored offset a fitted model would correct.

    Parameters
    ----------
    X : list of Utterance
        The recordings. Those without a trusted offset are not checked.
    judge : OffsetPredictor
        Such as ``load_model()``. It pools over recording sessions here, as ``ultrasync sync`` does.

    Returns
    -------
    others, wrong : list of Utterance
        Each in the order of X.
    """
    trusted_indices = [
        index
        for index, utterance in enumerate(X)
        if utterance.trusted and utterance.offset_ms is not None
    ]
    if not trusted_indices:
        return list(X), []
    pooling_model = copy.copy(judge).set_params(pool_sessions=True)
    report = pooling_model.estimate([X[index] for index in trusted_indices])
    actions = dict(zip(trusted_indices, report["action"], strict=True))
    others = [X[index] for index in range(len(X)) if actions.get(index) != "correct"]
    wrong = [X[index] for index in trusted_indices if actions[index] == "correct"]
    return others, wrong
