"""Migrate reports of format 2, which kept their state in the directory ``.NAME.csv.kept``.

The CSV file itself is imported like any other. That directory adds a copy of the file as it was
last written, and the options of the last run. Its estimates were keyed by path, and are not used.
"""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ._csv import CsvTable, get_sidecar_path, read_csv_table
from ._merge import import_table
from ._row_format import FILE_COLUMNS, parse_row_id
from ._store import ReportStore

#: A column of format 2 with one of these names was added by a user.
_NEW_COLUMNS = ("model", "version", "conflict")
_UNKNOWN_MODEL_CELLS = {"model": "unknown", "version": "unknown"}


def upgrade_table(table: CsvTable) -> CsvTable:
    """Add the cells that a table of format 2 lacks. Return any other table unchanged."""
    row_ids = (parse_row_id(cells["id"].strip()) for cells in table.rows.values())
    if not table.rows or any(row_id and row_id.key for row_id in row_ids):
        return table
    names = {name: f"my {name}" if name in _NEW_COLUMNS else name for name in table.columns}
    rows = {
        line_number: {names[name]: cell for name, cell in cells.items()} | _UNKNOWN_MODEL_CELLS
        for line_number, cells in table.rows.items()
    }
    return table._replace(rows=rows, columns=list(names.values()))


def import_state_directory(store: ReportStore, report_path: Path) -> None:
    """Fill an empty store from the directory of format 2, if there is one."""
    directory = get_sidecar_path(report_path, "kept")
    if not directory.is_dir():
        return
    with suppress(ValueError):  # the copy is absent or damaged, and the CSV file is enough
        table = read_csv_table(directory / "written", FILE_COLUMNS, ("path", "decision", "id"))
        if table:
            import_table(store, upgrade_table(table), report_path)

    last_run: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        last_run = json.loads((directory / "notes.json").read_bytes())
    options = {name: value for name, value in last_run.get("options", {}).items() if value}
    other_paths = set(last_run.get("others", ()))
    records = store.get_listed_records()
    metadata = store.metadata
    metadata.is_complete = "finished" in last_run
    metadata.directory = last_run.get("home", metadata.directory)
    metadata.root = options.pop("root", "")
    metadata.inactive_keys = [each.key for each in records if each.cells["path"] in other_paths]
    for record in records:
        store.put_record(replace(record, options=record.options | options))


def remove_state_directory(report_path: Path) -> None:
    """Delete the directory of format 2, after its content has been committed to the store."""
    shutil.rmtree(get_sidecar_path(report_path, "kept"), ignore_errors=True)
