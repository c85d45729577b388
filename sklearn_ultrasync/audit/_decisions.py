"""The effect of a decision on a report row, and the resolved time map of a recording."""

import math
from dataclasses import replace

from ..exceptions import RecordingError
from ..time_map import TimeMap
from ..utterance import Utterance
from ._decision_text import KEYWORDS, format_time_map, is_time_map_text, parse_time_map
from ._rows import ReadOnlyRow, Row, compute_corrected_fps, format_breaks, time_map_of

#: A bare offset within this distance of the estimate keeps the estimate's drift and breaks.
_MAX_ADJUSTMENT_MS = 200.0
_CONSTANT_OFFSET_CELLS = {"corrected_fps": math.nan, "breaks": ""}


def get_resolved_time_map(row: ReadOnlyRow, fps: float) -> TimeMap | None:
    """Return the time map that every output uses for a recording.

    It is the decision if there is one, the stored timing for ``keep``, and else the estimate.

    Parameters
    ----------
    row : mapping
        The recording's report row.
    fps : float
        The nominal frame rate of the recording.

    Returns
    -------
    alignment.TimeMap or None
        None if the recording is discarded or has no estimate. For a clip in a recorder's audio,
        it is on the clock of the file ``row["audio"]``.

    See Also
    --------
    is_settled : Whether the map is confirmed, or only a guess.

    Examples
    --------
    >>> row = {"action": "keep", "stored_ms": 480.0, "offset_ms": 492.5, "decision": ""}
    >>> get_resolved_time_map(row, fps=120).offset_ms
    480.0
    """
    decision = _get_decision(row)
    if is_time_map_text(decision):
        return parse_time_map(decision)
    resolved = apply_decision(row)
    if resolved["action"] == "keep":
        return TimeMap(float(row["stored_ms"]))
    return None if math.isnan(resolved["offset_ms"]) else time_map_of(resolved, fps)


def is_settled(row: ReadOnlyRow) -> bool:
    """Return whether a recording's time map is confirmed, by a person or a confident estimate.

    Parameters
    ----------
    row : mapping
        The recording's report row.

    Returns
    -------
    bool
        True for a decision other than ``discard``, and without one for ``keep`` and ``correct``.
    """
    decision = _get_decision(row)
    return decision != "discard" if decision else row["action"] in ("keep", "correct")


def _get_decision(row: ReadOnlyRow) -> str:
    """Return the decision's text. A table from ``pandas.read_csv`` has numbers and NaN."""
    decision = row.get("decision", "")
    return "" if isinstance(decision, float) and math.isnan(decision) else str(decision)


def apply_decision(row: ReadOnlyRow, fps: float = math.nan) -> Row:
    """Return a copy of a report row with the action and the cells that its decision implies.

    The cells are rounded for display. Use :func:`get_resolved_time_map` to compute times.

    Parameters
    ----------
    row : mapping
        A report row, with or without a decision.
    fps : float, optional
        The nominal frame rate. Without it, ``corrected_fps`` is empty for a decided time map.

    Returns
    -------
    dict
        The resolved row. A discarded recording has the action ``discard`` and no offset.
    """
    decision = _get_decision(row)
    if not decision:
        return dict(row)
    resolved = {**row, **_get_decided_cells(decision, row, fps)}
    resolved["change_ms"] = round(resolved["offset_ms"] - row["stored_ms"], 1)
    if decision == "discard":
        resolved["action"] = "discard"
    elif resolved["change_ms"] == 0 and has_constant_offset(resolved):
        resolved["action"] = "keep"
    else:
        resolved["action"] = "correct"
    return resolved


def _get_decided_cells(decision: str, row: ReadOnlyRow, fps: float) -> Row:
    """Return the cells of the time map in which a decision differs from the estimate."""
    if decision == "estimate":
        return {}
    if decision == "discard":
        return _CONSTANT_OFFSET_CELLS | {"offset_ms": math.nan}
    if decision == "stored":
        return _CONSTANT_OFFSET_CELLS | {"offset_ms": row["stored_ms"]}
    if is_time_map_text(decision):
        time_map = parse_time_map(decision)
        return {
            "offset_ms": time_map.offset_ms,
            "corrected_fps": compute_corrected_fps(time_map.drift, fps),
            "breaks": format_breaks(time_map.breaks),
        }
    offset_ms = float(decision)
    is_near_estimate = abs(offset_ms - row["offset_ms"]) <= _MAX_ADJUSTMENT_MS
    return {"offset_ms": offset_ms} | ({} if is_near_estimate else _CONSTANT_OFFSET_CELLS)


def resolve_bare_offset(decision: str, row: ReadOnlyRow) -> str:
    """Return a new decision in a form that cannot adopt the drift or breaks of a mere guess.

    Examples
    --------
    >>> row = {"status": "uncertain", "stored_ms": 0.0, "offset_ms": 400.0}
    >>> resolve_bare_offset("412.5", row | {"corrected_fps": 119.0, "breaks": ""})
    'offset 412.5 ms'
    """
    if decision in KEYWORDS or is_time_map_text(decision) or row["status"] != "uncertain":
        return decision
    is_constant = has_constant_offset(apply_decision({**row, "decision": decision}))
    return decision if is_constant else format_time_map(TimeMap(float(decision)))


def has_constant_offset(row: ReadOnlyRow) -> bool:
    """Return whether a row from :func:`apply_decision` has neither drift nor breaks."""
    decision = _get_decision(row)
    if is_time_map_text(decision):
        return parse_time_map(decision).is_constant
    return math.isnan(row["corrected_fps"]) and not row["breaks"]


def get_decided_time_map(utterance: Utterance, row: ReadOnlyRow) -> TimeMap | None:
    """Return :func:`get_resolved_time_map` on the clock of the whole audio source.

    Parameters
    ----------
    utterance : Utterance
        The recording.
    row : mapping
        Its report row.

    Returns
    -------
    alignment.TimeMap or None
        None if the recording is discarded, or if the map needs a frame rate that cannot be read.
    """
    needs_fps = not math.isnan(row["corrected_fps"])
    try:
        time_map = get_resolved_time_map(row, utterance.fps if needs_fps else math.nan)
    except RecordingError:
        return None
    if time_map is None:
        return None
    file_start_ms = 1000 * utterance.audio.get_file_start(row["audio"])
    return replace(time_map, offset_ms=time_map.offset_ms + file_start_ms)
