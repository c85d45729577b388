"""Plain-language descriptions of report rows, for the terminal and the HTML pages."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..alignment import format_clock_time
from ..audit import ReadOnlyRow, apply_decision, get_resolved_time_map, has_constant_offset
from ..exceptions import RecordingError
from ..time_map import TimeMap
from ..utterance import Utterance


class StateText(NamedTuple):
    """How a state is shown to the user."""

    label: str
    description: str


SIGN_CONVENTION = (
    "An offset is the time in the audio at which the ultrasound starts. Positive means that the "
    "audio started first; negative means that the ultrasound started first."
)
#: The display states of a row, most urgent first. The keys are also CSS class names.
STATES = {
    "look": StateText("needs a look", "no sure answer: look and listen"),
    "out": StateText("out of step", "the right offset is known"),
    "in": StateText("in step", "the stored offset is close enough"),
    "decided": StateText("decided", "settled by a person"),
    "unreadable": StateText("could not be read", "a file is missing or damaged"),
}
_STATE_BY_ACTION = {"check": "look", "correct": "out", "keep": "in"}
#: The side of the drawn fan that the tongue's tip is on, by the cell ``mirrored``.
_TIP_SIDES = {"yes": "left", "no": "right"}
#: Offsets that differ by no more than this are perceptually identical.
MAX_IMPERCEPTIBLE_MS = 25
#: Adaptation takes minutes, so it is suggested only if both thresholds are reached.
_MIN_UNCERTAIN_COUNT = 10
_MIN_UNCERTAIN_FRACTION = 0.2


def get_state(row: ReadOnlyRow) -> str:
    """Return the key in :data:`STATES` of a report row."""
    if row["status"] == "error":
        return "unreadable"
    if row.get("decision"):
        return "decided"
    return _STATE_BY_ACTION[row["action"]]


def get_tip_side(row: ReadOnlyRow) -> str:
    """Return ``left`` or ``right`` for the tongue's tip in the drawn fan, or "" if unknown."""
    return _TIP_SIDES.get(row["mirrored"], "")


def has_varying_offset(row: ReadOnlyRow) -> bool:
    """Return whether the resolved time map of a report row has drift or breaks."""
    resolved = apply_decision(row)
    return resolved["action"] not in ("keep", "discard") and not has_constant_offset(resolved)


def compute_worst_change_ms(time_map: TimeMap, stored_ms: float, duration_s: float) -> float:
    """Return the change of a frame's audio time that has the largest magnitude.

    Examples
    --------
    >>> from sklearn_ultrasync.time_map import Break
    >>> compute_worst_change_ms(TimeMap(500, breaks=(Break(2, -250),)), 500, duration_s=3)
    -250.0
    """
    changes_ms = [
        1000 * (shift_s + time_map.drift * min(max(time_s, 0), duration_s)) - stored_ms
        for start_s, end_s, shift_s in time_map.get_segments()
        for time_s in (start_s, end_s)
    ]
    return max(changes_ms, key=abs)


def format_headline(row: ReadOnlyRow, utterance: Utterance | None = None) -> str:
    """Return one sentence that gives the state and the timing of a report row.

    A varying offset is described by its worst error. With drift, that needs the `utterance`.
    """
    match get_state(row):
        case "unreadable":
            return "It could not be read."
        case "decided":
            return f"Decided: {_describe_decision(row, utterance)}."
        case "in":
            return "In step."
        case "out":
            return f"Out of step: {_describe_timing(row, utterance)}."
    if np.isnan(row["offset_ms"]):
        return "Needs a look: there is no guess."
    if abs(row["change_ms"]) <= MAX_IMPERCEPTIBLE_MS and has_constant_offset(row):
        return "Needs a look: perhaps it is in step."
    return f"Needs a look: perhaps {_describe_timing(row, utterance)}."


def _describe_decision(row: ReadOnlyRow, utterance: Utterance | None) -> str:
    action = apply_decision(row)["action"]
    if action == "discard":
        return "leave it out"
    if action == "keep":
        return "in step as it is"
    return _describe_timing(row, utterance)


def _describe_timing(row: ReadOnlyRow, utterance: Utterance | None) -> str:
    """Describe playback at the stored offset, assuming that the resolved time map is correct."""
    resolved = apply_decision(row)
    if not has_varying_offset(row):
        return _describe_start(resolved)
    # Only the worst error of a drift depends on the recording, which is slow to read.
    has_drift = not math.isnan(apply_decision(row, fps=1)["corrected_fps"])
    fps, duration_s = _read_rate_and_duration(utterance) if has_drift else (math.nan, 0.0)
    time_map = get_resolved_time_map(row, fps)
    assert time_map is not None
    variation = _describe_variation(time_map)
    if math.isnan(duration_s) or math.isnan(row["stored_ms"]):
        return f"{_describe_start(resolved)}, and then {variation}"
    worst_change_ms = compute_worst_change_ms(time_map, row["stored_ms"], duration_s)
    return f"the picture {variation}, and is up to {_describe_change(worst_change_ms)}"


def _read_rate_and_duration(utterance: Utterance | None) -> tuple[float, float]:
    """Return the frame rate and the ultrasound's duration, or NaN if they are unknown."""
    if utterance is not None:
        with suppress(RecordingError):
            return utterance.fps, utterance.ultrasound.duration
    return math.nan, math.nan


def _describe_start(resolved: ReadOnlyRow) -> str:
    offset_ms = resolved["offset_ms"]
    if not np.isnan(resolved["change_ms"]):
        return f"the picture is {_describe_change(resolved['change_ms'])}"
    if resolved["audio"]:
        file_name = PureWindowsPath(resolved["audio"]).name  # splits at either separator
        return f"the picture starts at {format_clock_time(offset_ms / 1000)} of {file_name}"
    return f"no offset is stored, and the picture starts at {offset_ms:.0f} ms"


def _describe_variation(time_map: TimeMap) -> str:
    break_count = len(time_map.breaks)
    variations = ["drifts"] if time_map.drift else []
    if break_count:
        variations.append("jumps once" if break_count == 1 else f"jumps {break_count} times")
    return " and ".join(variations)


def _describe_change(change_ms: float) -> str:
    """Describe the picture's timing, if its offset has to change by `change_ms`.

    Examples
    --------
    >>> _describe_change(-590.0)
    '590 ms late'
    """
    magnitude_ms = int(abs(change_ms) + 0.5)
    direction = "early" if change_ms > 0 else "late"
    return f"{magnitude_ms} ms {direction}" if magnitude_ms else "on time"


def format_explanation(row: ReadOnlyRow) -> str:
    """Return the reason of a report row, and say if a decision has lapsed or supersedes it."""
    if _has_lapsed_decision(row):
        notice = f"The recording has changed, so its decision ({row['lapsed']}) has lapsed."
        return f"{notice} {row['reason']}".strip()
    if row.get("decision") and row["reason"] and row["status"] != "error":
        return f"Before the decision: {row['reason']}"
    return str(row["reason"])


def _has_lapsed_decision(row: ReadOnlyRow) -> bool:
    return bool(row.get("lapsed")) and not row["decision"]


def should_suggest_adaptation(rows: Iterable[ReadOnlyRow]) -> bool:
    """Return whether enough report rows are uncertain to justify adapting the model."""
    counts = Counter(map(get_state, rows))
    return counts["look"] >= max(_MIN_UNCERTAIN_COUNT, _MIN_UNCERTAIN_FRACTION * counts.total())


def summarise(report: pd.DataFrame) -> str:
    """Count the recordings that are in step, out of step and in need of a look.

    Parameters
    ----------
    report : pandas.DataFrame
        From ``estimate``, :func:`synchronise` or :func:`read_report`.

    Returns
    -------
    str
        A few lines of text, which also explain the sign of an offset.
    """
    rows = report.to_dict("records")
    counts = Counter(map(get_state, rows))
    noun = "recording" if len(rows) == 1 else "recordings"
    lines = [f"{len(rows)} {noun}:"]
    for state in ("in", "out", "look", "decided", "unreadable"):
        if counts[state] or state in _STATE_BY_ACTION.values():
            text = STATES[state]
            lines.append(f"{counts[state]:6d} {text.label:17} {text.description}")
    lapsed_count = sum(map(_has_lapsed_decision, rows))
    if lapsed_count:
        lines.append(f"Decisions that have lapsed because the recording changed: {lapsed_count}.")
    lines.append(SIGN_CONVENTION)
    return "\n".join(lines)
