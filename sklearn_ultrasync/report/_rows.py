"""Combine new estimates with earlier decisions into the rows and records of a report."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..alignment import Estimate
from ..audit import Row, compute_fingerprint, get_decided_time_map, make_report_row
from ..exceptions import RecordingError
from ..predictor import OffsetPredictor
from ..utterance import Utterance
from ._matching import Match
from ._store import (
    LoggedDecision,
    Record,
    ReportStore,
    flag_lapsed_decision,
    get_user_cells,
    replace_user_cells,
)

#: The row of a copy in a data set whose manifest says that a person decided on its offset.
MANIFEST_DECISION_CELLS = {
    "action": "keep",
    "decision": "stored",
    "reason": "A person decided on this offset before the data set was written.",
}


def pool_rows(
    model: OffsetPredictor,
    model_label: str,
    X: Sequence[Utterance],
    unpooled: Sequence[Estimate],
    decided_rows: Mapping[int, Row],
) -> tuple[list[Row], list[Estimate]]:
    """Pool estimates with the decided rows, by index, and return all rows and pooled estimates."""
    time_maps = {index: get_decided_time_map(X[index], row) for index, row in decided_rows.items()}
    pooled = model.pool(X, unpooled, time_maps)
    rows = [
        decided_rows.get(index) or make_report_row(X[index], estimate, model_label)
        for index, estimate in enumerate(pooled)
    ]
    return rows, pooled


def find_decided_row(
    store: ReportStore,
    match: Match,
    utterance: Utterance,
    new_row: Row,
    manifest_fingerprints: Collection[str] = (),
) -> Row | None:
    """Return the row of a recording whose content has a decision.

    It keeps the estimate that the user saw, so that ``estimate`` keeps its meaning. `new_row`, from
    the unpooled estimate, supplies the cells that depend on the files' names and state.
    """
    logged = _find_logged_decision(store, match)
    if logged is None:
        is_in_manifest = any(each in manifest_fingerprints for each in match.fingerprints)
        return new_row | MANIFEST_DECISION_CELLS if is_in_manifest else None
    if not logged.cells["decision"]:
        return None
    row = new_row | logged.cells
    if match.fingerprints:
        row["audio"] = match.fingerprints[logged.fingerprint]
    else:
        row |= {name: store.records[match.key].cells[name] for name in ("audio", "prompt")}
    if "error" in (new_row["status"], row["status"]):
        row |= {"status": new_row["status"], "reason": new_row["reason"]}
    elif row["sound"] != new_row["sound"]:
        with suppress(RecordingError):
            if row["sound"] not in utterance.audio.channel_names:  # its file has been renamed
                row["sound"] = new_row["sound"]
    return row


def _find_logged_decision(store: ReportStore, match: Match) -> LoggedDecision | None:
    """Return the recording's last decision on its content. New content inherits that of a copy."""
    record = store.records.get(match.key)
    if record and match.is_unchanged(record):
        return store.find_decision(match.fingerprints or [record.fingerprint], match.key)
    own_decision = store.find_decision(match.fingerprints, match.key)
    return own_decision or store.find_decision(match.fingerprints)


def put_row(
    store: ReportStore,
    match: Match,
    utterance: Utterance,
    row: Row,
    duration_s: float,
    options: dict[str, Any],
) -> bool:
    """Store a row with the user's notes and any lapsed decision; return whether it changed."""
    previous = store.records.get(match.key)
    user_cells = get_user_cells(previous.cells) if previous else {}
    lapsed = previous.cells["lapsed"] if previous else ""
    if not row["decision"]:
        lapsed = user_cells.get("decision", lapsed)
    cells = replace_user_cells(row | {"lapsed": lapsed}, user_cells | {"decision": row["decision"]})

    fingerprint = _select_fingerprint(match, utterance, row["audio"])
    if previous and not match.fingerprints:
        fingerprint = previous.fingerprint
    logged = store.find_decision([fingerprint], match.key)
    if row["decision"] and not (logged and logged.cells["decision"] == row["decision"]):
        store.log_decision(match.key, fingerprint, row, source="content")
    record = Record(match.key, fingerprint, flag_lapsed_decision(cells), options, duration_s)
    return store.put_record(record)


def _select_fingerprint(match: Match, utterance: Utterance, audio: str) -> str:
    """Return the fingerprint that includes the recorder's file `audio`, if that is given."""
    for fingerprint, audio_path in match.fingerprints.items():
        if audio in ("", audio_path):
            return fingerprint
    return compute_fingerprint(utterance, audio)
