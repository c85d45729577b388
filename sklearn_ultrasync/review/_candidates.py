"""The time maps that the review page offers for a recording, and the decision that saves one.

The page's time maps are on the clock of the whole audio source. Those of a report row are on the
clock of the row's ``audio`` file, which pooling can change while the page is open.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..alignment import STANDARD_DRIFTS
from ..audit import Decision, ReadOnlyRow, get_decided_time_map, time_map_of
from ..editing import remove_empty_breaks, shift_time_map
from ..report import MAX_IMPERCEPTIBLE_MS
from ..time_map import TimeMap
from ..utterance import Utterance

#: Enough for an error under 1 ms in an hour, and short enough to read in the report.
_DRIFT_DECIMALS = 7


class Candidate(NamedTuple):
    """A time map, and its origin: ``estimate``, ``stored``, ``rival`` or ``own``."""

    kind: str
    time_map: TimeMap


def list_candidates(
    utterance: Utterance, row: ReadOnlyRow, alternative_offsets_ms: Sequence[float]
) -> tuple[list[Candidate], int]:
    """Return the candidates of a recording, and the index of its resolved time map."""
    candidates = _list_row_candidates(utterance, row)
    file_start_ms = _get_file_start_ms(utterance, row)
    for offset_ms in alternative_offsets_ms:
        if not abs(offset_ms - row["stored_ms"]) <= MAX_IMPERCEPTIBLE_MS:  # true for NaN
            candidates.append(Candidate("rival", TimeMap(offset_ms + file_start_ms)))

    resolved = get_decided_time_map(utterance, row)
    if resolved is None:
        return candidates or [Candidate("own", TimeMap(0.0))], 0
    time_maps = [candidate.time_map for candidate in candidates]
    if resolved in time_maps:
        return candidates, time_maps.index(resolved)
    return [*candidates, Candidate("own", resolved)], len(candidates)


def list_proposed_drifts(utterance: Utterance, row: ReadOnlyRow) -> list[tuple[str, float]]:
    """Return each drift with its origin: ``stated``, ``estimate`` or ``standard``."""
    origins = {0.0: "stated"}
    origins.setdefault(time_map_of(row, utterance.fps).drift, "estimate")
    for drift in sorted(STANDARD_DRIFTS, reverse=True):
        origins.setdefault(round(drift, _DRIFT_DECIMALS), "standard")
    return [(origin, drift) for drift, origin in origins.items()]


def convert_to_decision(utterance: Utterance, row: ReadOnlyRow, candidate: Candidate) -> Decision:
    """Return the decision that resolves to the candidate's time map.

    It is the keyword ``estimate`` or ``stored`` only if the row still has that time map.
    """
    if candidate in _list_row_candidates(utterance, row):
        return candidate.kind
    time_map = remove_empty_breaks(candidate.time_map)
    return shift_time_map(time_map, -_get_file_start_ms(utterance, row))


def _list_row_candidates(utterance: Utterance, row: ReadOnlyRow) -> list[Candidate]:
    file_start_ms = _get_file_start_ms(utterance, row)
    time_maps = {"estimate": time_map_of(row, utterance.fps), "stored": TimeMap(row["stored_ms"])}
    return [
        Candidate(kind, replace(time_map, offset_ms=time_map.offset_ms + file_start_ms))
        for kind, time_map in time_maps.items()
        if not math.isnan(time_map.offset_ms)
    ]


def _get_file_start_ms(utterance: Utterance, row: ReadOnlyRow) -> float:
    return 1000 * utterance.audio.get_file_start(row["audio"])
