"""Apply a report's decisions to the recordings that a model is trained on."""

import os
from collections.abc import Sequence
from dataclasses import replace

from ..audit import compute_fingerprint, get_decided_time_map
from ..io import get_recorder
from ..utterance import Utterance
from ._manifest import read_decided_fingerprints
from ._project import open_project


def split_decided(
    X: Sequence[Utterance], report: str | os.PathLike[str] | None = None
) -> tuple[list[Utterance], list[Utterance]]:
    """Separate the recordings that a user has decided on, as trusted examples for training.

    Parameters
    ----------
    X : list of Utterance
        The recordings.
    report : path-like, optional
        A report with decisions. Those in the manifest of a data set count in any case.

    Returns
    -------
    decided, others : list of Utterance
        The first have their decided offsets as trusted, stored ones. Recordings that were
        discarded, whose decision has lapsed, or that one offset in their audio does not describe,
        are in neither.
    """
    rows = open_project(report).find_rows(X) if report else [None] * len(X)
    manifest_fingerprints = read_decided_fingerprints(X)
    decided = []
    others = []
    for utterance, row in zip(X, rows, strict=True):
        if row and row["decision"]:
            time_map = get_decided_time_map(utterance, row)
            if time_map and time_map.is_constant and get_recorder(utterance) is None:
                decided.append(replace(utterance, offset_ms=time_map.offset_ms, trusted=True))
        elif manifest_fingerprints and compute_fingerprint(utterance) in manifest_fingerprints:
            decided.append(replace(utterance, trusted=True))
        elif not (row and row["lapsed"]):
            others.append(utterance)
    return decided, others
