"""Convert estimates to report rows, and report rows back to time maps."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import __version__
from ..io import get_recorder
from ..time_map import Break, TimeMap
from ..utterance import Utterance

if TYPE_CHECKING:
    from ..alignment import Estimate

#: The cells of one recording by column name. Each is a str or a float, depending on the column.
type Row = dict[str, Any]
type ReadOnlyRow = Mapping[str, Any]

REPORT_COLUMNS = (
    "path",
    "action",
    "stored_ms",
    "offset_ms",
    "change_ms",
    "confidence",
    "status",
    "reason",
    "corrected_fps",
    "prompt",
    "low_ms",
    "high_ms",
    "breaks",
    "sound",
    "fan",
    "mirrored",
    "audio",
    "decision",
    "model",
    "version",
)
_MIRRORED_CELLS = {True: "yes", False: "no", None: ""}
_BREAK_PATTERN = re.compile(r"([+-]\d+(?:\.\d+)?) ms at (\d+(?:\.\d+)?) s")


def audit(
    X: Sequence[Utterance], estimates: Sequence[Estimate], *, model_label: str = ""
) -> pd.DataFrame:
    """Check each stored offset against its estimate, and return a row for each utterance.

    Parameters
    ----------
    X : list of Utterance
        The recordings.
    estimates : list of alignment.Estimate
        One for each recording.
    model_label : str, optional
        The value of the column ``model``.

    Returns
    -------
    pandas.DataFrame
        ``path``
            The recording's file, or the name of an utterance in memory.
        ``action``
            ``keep`` if the stored offset is within tolerance of a confident estimate for the whole
            recording; ``correct`` if a confident estimate rejects it; else ``check``.
        ``stored_ms``, ``offset_ms``, ``change_ms``
            The stored offset, the estimate, and the second minus the first. If several offsets
            score about equally and the stored one is among them, the estimate is that one.
        ``confidence``, ``status``, ``reason``, ``low_ms``, ``high_ms``, ``sound``, ``fan``
            See :class:`~sklearn_ultrasync.alignment.Estimate`.
        ``corrected_fps``
            The frame rate on the audio's clock, if drift was found.
        ``prompt``
            What the speaker was asked to say.
        ``breaks``
            The size of each jump of the offset, and its time on the ultrasound's clock.
        ``mirrored``
            ``yes`` if the first scanline is at the tongue's tip, ``no``, or empty if unknown.
        ``audio``
            For a clip in a recorder's audio, the file that ``offset_ms`` refers to.
        ``decision``
            Empty. A user enters ``estimate``, ``stored``, ``discard``, an offset in ms or a
            whole time map.
        ``model``, ``version``
            The name of the model with a digest of its weights, and the version of this package.

    See Also
    --------
    get_resolved_time_map : The audio time of every frame, from a row.
    """
    rows = [
        make_report_row(utterance, estimate, model_label)
        for utterance, estimate in zip(X, estimates, strict=True)
    ]
    return pd.DataFrame(rows, columns=list(REPORT_COLUMNS))


def get_verdict(utterance: Utterance, estimate: Estimate) -> tuple[str, Estimate]:
    """Check the stored offset of one recording.

    Parameters
    ----------
    utterance : Utterance
        The recording.
    estimate : alignment.Estimate
        Its estimate.

    Returns
    -------
    action : {"keep", "correct", "check"}
        See :func:`audit`.
    estimate : alignment.Estimate
        The estimate that the report shows.
    """
    from ..alignment import check_stored_offset  # slow to import, and apply needs no verdict

    return check_stored_offset(_get_stored_offset_ms(utterance), estimate)


def _get_stored_offset_ms(utterance: Utterance) -> float:
    return np.nan if utterance.offset_ms is None else float(utterance.offset_ms)


def make_report_row(utterance: Utterance, estimate: Estimate, model_label: str = "") -> Row:
    """Return the row of :func:`audit` for one recording and its estimate."""
    action, estimate = get_verdict(utterance, estimate)
    stored_ms = _get_stored_offset_ms(utterance)
    fan_note = f"Of several fans, {estimate.fan} matches best." if estimate.fan else ""
    corrected_fps = (
        compute_corrected_fps(estimate.drift, utterance.fps) if estimate.drift else np.nan
    )
    return {
        "path": get_recording_path(utterance),
        "action": action,
        "stored_ms": stored_ms,
        "offset_ms": estimate.offset_ms,
        "change_ms": round(estimate.offset_ms - stored_ms, 1),
        "confidence": estimate.confidence,
        "status": estimate.status,
        "reason": f"{estimate.reason} {fan_note}".strip(),
        "corrected_fps": corrected_fps,
        "prompt": utterance.prompt,
        "low_ms": estimate.low_ms,
        "high_ms": estimate.high_ms,
        "breaks": format_breaks(estimate.breaks),
        "sound": estimate.sound,
        "fan": estimate.fan,
        "mirrored": _MIRRORED_CELLS[estimate.mirrored],
        "audio": estimate.audio,
        "decision": "",
        "model": model_label,
        "version": __version__,
    }


def get_recording_path(utterance: Utterance) -> str:
    """Return the ``path`` cell: the recording's file, or its name if it is in memory."""
    return str(utterance.path or f"{utterance.speaker}/{utterance.name}")


def get_session_key(utterance: Utterance) -> Hashable:
    """Return a key that is equal for the recordings whose estimates are pooled."""
    recorder = get_recorder(utterance)
    if recorder is not None:
        return recorder
    directory = utterance.path.parent if utterance.path else None
    return utterance.group, utterance.session, directory


def compute_corrected_fps(drift: float, fps: float) -> float:
    """Return the ``corrected_fps`` cell, which is NaN without drift."""
    return round(fps / (1 + drift), 5) if drift else np.nan


def format_breaks(breaks: Iterable[Break]) -> str:
    """Return the ``breaks`` cell.

    Examples
    --------
    >>> format_breaks([Break(3.2, 450), Break(7.12, -300.5)])
    'jump +450.0 ms at 3.200 s | jump -300.5 ms at 7.120 s'
    """
    return " | ".join(f"jump {jump_ms:+.1f} ms at {at_s:.3f} s" for at_s, jump_ms in breaks)


def time_map_of(row: ReadOnlyRow, fps: float) -> TimeMap:
    """Return the estimated time map of a report row.

    Parameters
    ----------
    row : mapping
        A row of :func:`audit`, with ``offset_ms``, ``corrected_fps`` and ``breaks``.
    fps : float
        The nominal frame rate of the recording.

    Returns
    -------
    alignment.TimeMap
        The offset, drift and breaks.
    """
    drift = 0.0 if pd.isna(row["corrected_fps"]) else fps / row["corrected_fps"] - 1
    matches = _BREAK_PATTERN.findall(str(row["breaks"]))
    breaks = tuple(Break(float(at_s), float(jump_ms)) for jump_ms, at_s in matches)
    return TimeMap(float(row["offset_ms"]), drift, breaks)
