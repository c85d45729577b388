"""Import a saved CSV file into the store, with a three-way merge of each cell that users write.

The base of the merge is the revision that a row's ``id`` names. After an import the base of that id
becomes the imported cells, because a spreadsheet that stays open saves the same id again.
"""

import os
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..audit import ReadOnlyRow, Row, resolve_bare_offset
from ..exceptions import UsageError
from ._csv import CsvTable
from ._row_format import (
    ESTIMATE_COLUMNS,
    FILE_COLUMNS,
    PROTECTED_CELL_MESSAGE,
    RowId,
    compute_checksum,
    compute_report_id,
    compute_short_digest,
    get_report_id,
    is_same_prompt,
    is_same_text,
    parse_row,
)
from ._store import (
    Record,
    ReportStore,
    UserCells,
    flag_lapsed_decision,
    get_user_cells,
    replace_user_cells,
)

_SOURCE = "csv"
_NOTE_SEPARATOR = " | "


class SavedRow(NamedTuple):
    """A valid line of the CSV file."""

    cells: Row
    id: RowId


def import_table(store: ReportStore, table: CsvTable, path: Path) -> None:
    """Merge the user's edits into `store`. If a line is invalid, raise before any change."""
    saved_rows = _parse_rows(table, path)
    metadata = store.metadata
    if saved_rows and not metadata.id:
        fingerprints = [saved.id.fingerprint for saved in saved_rows]
        metadata.id = get_report_id(saved_rows[0].id.key) or compute_report_id(fingerprints)
    keys = _find_keys(store, saved_rows)
    for key, saved in zip(keys, saved_rows, strict=True):
        _check_prompt(store.records.get(key), saved, path)

    if keys and store.records.keys().isdisjoint(keys):  # the file is another report
        store.clear_listing()
        metadata.id = get_report_id(keys[0])
    new_keys = _add_records(store, keys, saved_rows)
    for key, saved in zip(keys, saved_rows, strict=True):
        _merge_row(store, store.records[key], saved, table.columns, is_restored=key in new_keys)

    # Rows that a filter dropped come back, after the others.
    store.set_listing([*keys, *metadata.listed_keys], metadata.inactive_keys)
    shown_ids = [saved.cells["id"] for saved in saved_rows]
    current_ids = [record.row["id"] for record in store.get_listed_records()]
    has_current_paths = all(
        saved.cells["path"] == store.records[key].cells["path"]
        for key, saved in zip(keys, saved_rows, strict=True)
    )
    metadata.is_exported = shown_ids == current_ids and has_current_paths
    metadata.separator = table.separator
    metadata.title_lines = table.title_lines
    metadata.user_columns = [name for name in table.columns if name not in FILE_COLUMNS]


def warn_of_conflicts(rows: Iterable[ReadOnlyRow]) -> None:
    """Issue one warning if any row has an unresolved merge conflict."""
    conflicts = [row for row in rows if row["conflict"]]
    if conflicts:
        first = conflicts[0]
        warnings.warn(
            f"Rows with a conflict: {len(conflicts)}. {first['path']}: {first['conflict']} Decide "
            "again, or clear the cell in the column conflict.",
            stacklevel=3,
        )


def _parse_rows(table: CsvTable, path: Path) -> list[SavedRow]:
    saved_rows: dict[tuple[str, str], SavedRow] = {}
    for line_number, cells in table.rows.items():
        try:
            saved = SavedRow(*parse_row(cells))
            first = saved_rows.setdefault((saved.cells["path"], saved.cells["id"]), saved)
            if get_user_cells(first.cells) != get_user_cells(saved.cells):
                raise ValueError("an earlier line has another decision or note for this recording")
        except ValueError as error:
            raise UsageError(f"{path}, line {line_number}: {error}.") from None
    return list(saved_rows.values())


def _find_keys(store: ReportStore, saved_rows: Sequence[SavedRow]) -> list[str]:
    """Return the key of each row: its own if the store has that, or else that of its path."""
    keys_by_path = {record.cells["path"]: record.key for record in store.get_active_records()}
    keys = []
    for cells, row_id in saved_rows:
        key = row_id.key or _make_format_2_key(store, cells["path"], row_id.fingerprint)
        keys.append(key if key in store.records else keys_by_path.get(cells["path"], key))
    return keys


def _make_format_2_key(store: ReportStore, path: str, fingerprint: str) -> str:
    """Return the key of a row of format 2, whose id has none."""
    # Excel's plain CSV replaces the non-ASCII characters of a path.
    ascii_path = unicodedata.normalize("NFC", path).encode("ascii", "replace")
    return store.metadata.id + compute_short_digest(fingerprint, ascii_path)


def _check_prompt(record: Record | None, saved: SavedRow, path: Path) -> None:
    """Refuse an edited prompt, which the checksum covers only in part."""
    if record is None or compute_checksum(record.cells) != saved.id.checksum:
        return
    if not is_same_prompt(saved.cells["prompt"], record.cells["prompt"]):
        raise UsageError(f"{path}, the row of {record.cells['path']}: {PROTECTED_CELL_MESSAGE}.")


def _add_records(store: ReportStore, keys: list[str], saved_rows: list[SavedRow]) -> set[str]:
    """Add a record without user cells for each unknown key, and return those keys."""
    audio_paths = sorted({saved.cells["audio"] for saved in saved_rows} - {""})
    clip_directories = {
        os.path.dirname(saved.cells["path"]) for saved in saved_rows if saved.cells["audio"]
    }
    new_keys = set(keys) - store.records.keys()
    for key, saved in zip(keys, saved_rows, strict=True):
        if key not in store.records:
            cells = replace_user_cells(saved.cells, {})
            is_clip = os.path.dirname(cells["path"]) in clip_directories
            options = {"audio": audio_paths} if is_clip else {}
            store.put_record(Record(key, saved.id.fingerprint, cells, options))
    return new_keys


def _merge_row(
    store: ReportStore, record: Record, saved: SavedRow, columns: Sequence[str], is_restored: bool
) -> None:
    """Merge one row. `is_restored` means that the store had no record of it."""
    record = _adopt_edited_path(store, record, saved.cells["path"])
    revision_name = f"{record.key}:{saved.cells['id']}"
    exported_cells = store.revisions.get(f"{record.key}:{saved.id.edit_id}", {})
    base = store.revisions.get(revision_name, exported_cells)
    # A column that an outdated copy lacks was added after that copy was made.
    edits = _find_edits(
        base, saved.cells, None if saved.cells["id"] == record.row["id"] else columns
    )
    if not edits:
        return
    store.put_revision(revision_name, get_user_cells(base | edits))

    cells = record.cells
    typed_decision = edits.pop("decision", None)
    if "conflict" in edits:  # clearing the cell dismisses the notice
        notice = edits.pop("conflict")
        if cells["conflict"] == base.get("conflict", ""):
            cells = cells | {"conflict": notice}
    for name, typed_note in edits.items():
        cells = _merge_note(cells, name, base.get(name, ""), typed_note)
    record = replace(record, cells=replace_user_cells(cells, get_user_cells(cells)))
    store.put_record(record)
    if typed_decision is None:
        return
    if not is_restored:
        saved = saved._replace(
            cells=saved.cells | {"decision": resolve_bare_offset(typed_decision, saved.cells)}
        )
    if saved.id.fingerprint == record.fingerprint:
        _merge_decision(store, record, saved, base)
    else:
        _merge_lapsed_decision(store, record, saved)


def _adopt_edited_path(store: ReportStore, record: Record, path: str) -> Record:
    """Accept a path that a user has corrected after a move."""
    known_path = record.cells["path"]
    if path == known_path or os.path.exists(known_path) or not os.path.exists(path):
        return record
    record = replace(record, cells=record.cells | {"path": os.path.abspath(path)})
    store.put_record(record)
    return record


def _find_edits(base: UserCells, row: ReadOnlyRow, columns: Sequence[str] | None) -> UserCells:
    """Return the cells of `row`, also empty ones, that differ from `base`; only in `columns`."""
    saved = get_user_cells(row)
    return {
        name: saved.get(name, "")
        for name in base | saved
        if (columns is None or name in columns)
        and not is_same_text(saved.get(name, ""), base.get(name, ""))
    }


def _merge_note(cells: Row, name: str, base: str, typed: str) -> Row:
    current = cells.get(name, "")
    if is_same_text(base, current) or not current:
        return cells | {name: typed}
    if is_same_text(typed, current) or typed in current.split(_NOTE_SEPARATOR):
        return cells
    both = _NOTE_SEPARATOR.join(filter(None, (current, typed)))
    notice = f"The cell in the column {name} was changed in two places. It now holds both texts."
    return _add_conflict(cells | {name: both}, notice)


def _merge_decision(store: ReportStore, record: Record, saved: SavedRow, base: UserCells) -> None:
    current = record.cells["decision"]
    typed = saved.cells["decision"]
    if typed == current:
        return
    cells = record.cells | {"decision": typed}
    if typed and saved.id.checksum != compute_checksum(record.cells):
        # The decision refers to the estimate that the spreadsheet showed.
        cells |= {name: saved.cells[name] for name in ESTIMATE_COLUMNS}
    base_decision = base.get("decision", "")
    if current in ("", base_decision, resolve_bare_offset(base_decision, saved.cells)):
        if base_decision and cells["conflict"] == base.get("conflict"):
            cells["conflict"] = ""  # the user saw the notice, and decided again
        store.save_decision(replace(record, cells=cells), _SOURCE)
        return

    # Both are logged, and the one that holds is last. Doubt must not put a discard in the outputs.
    holding_cells = cells if typed == "discard" else record.cells
    notice = (
        f"The spreadsheet said {typed or 'undecided'}, but the decision had become {current}. "
        f"For now it is {holding_cells['decision']}."
    )
    store.log_decision(record.key, record.fingerprint, cells, _SOURCE)
    store.save_decision(replace(record, cells=_add_conflict(holding_cells, notice)), "conflict")


def _merge_lapsed_decision(store: ReportStore, record: Record, saved: SavedRow) -> None:
    """Log a decision that was typed for content which has changed since."""
    typed = saved.cells["decision"]
    store.log_decision(record.key, saved.id.fingerprint, saved.cells, _SOURCE)
    if not typed:
        return
    cells = flag_lapsed_decision(record.cells | {"lapsed": typed})
    if cells["decision"] not in ("", typed):
        notice = f"The spreadsheet said {typed} about an earlier version of the recording."
        cells = _add_conflict(cells, notice)
    store.put_record(replace(record, cells=cells))


def _add_conflict(cells: Row, notice: str) -> Row:
    return cells | {"conflict": f"{cells['conflict']} {notice}".strip()}
