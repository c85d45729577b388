"""A report on disk: its store, and the CSV file that is exported from it and that users edit."""

import hashlib
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from ..audit import Decision, Row, check_decision, resolve_bare_offset
from ..exceptions import OutputError, UsageError
from ..io import check_output_file
from ._csv import (
    CONCURRENT_EDIT_MESSAGE,
    CsvTable,
    UnparsedCell,
    acquire_write_lock,
    copy_mode,
    format_csv,
    format_csv_line,
    read_csv_table,
    replace_csv_file,
)
from ._format_2 import import_state_directory, remove_state_directory, upgrade_table
from ._merge import import_table
from ._relocation import relocate_recordings
from ._row_format import FILE_COLUMNS, convert_decisions_to_numbers
from ._store import Record, ReportStore

REQUIRED_COLUMNS = ("path", "action", "offset_ms", "decision")
#: A spreadsheet that saves in place has finished if the file is unchanged for this long.
_SAVE_SETTLING_TIME_S = 0.05


class DecisionConflict(UsageError):
    """The decision was changed elsewhere after the caller read it. Nothing has been saved."""


class ReportFile:
    """Keeps a report's CSV file and its store consistent. A ``with`` block holds the write lock.

    Users may enter decisions, add columns, sort, filter, and save with other separators. An edit
    of any other cell raises an error, so that it is never overwritten.

    Parameters
    ----------
    path : path-like
        The CSV file, which need not exist.
    reading_options : mapping, optional
        Arguments of ``load_utterances`` that override the stored ones in a search for recordings.

    Attributes
    ----------
    store : ReportStore
        The state, after :meth:`load` or inside a ``with`` block.
    source_paths : list of str
        A new CSV file gets no permission that one of these files lacks.
    was_deleted : bool
        Whether the store has outlived a CSV file.
    has_unsaved_edits : bool
        Whether the store and the CSV file differed when they were loaded.
    """

    def __init__(
        self, path: str | os.PathLike[str], reading_options: Mapping[str, Any] | None = None
    ) -> None:
        self.path = Path(path)
        self._reading_options = reading_options or {}
        self.source_paths: list[str] = []
        self._header = b""
        self._lines: dict[str, tuple[Record, bytes]] = {}

    def __enter__(self) -> Self:
        check_output_file(self.path, (".csv",), lambda path: True)
        with ExitStack() as stack:
            stack.enter_context(acquire_write_lock(self.path))
            self.load()
            if self.store.records:
                self.store.commit()
                remove_state_directory(self.path)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception_info: object) -> None:
        with self._exit_stack, suppress(OutputError):
            if self.store.metadata.is_exported:  # only the digest of the export is unsaved
                self.store.commit()

    def load(self) -> None:
        """Read the store and merge the CSV file into it, in memory."""
        self.store = ReportStore(self.path)
        if not self.store.records:
            import_state_directory(self.store, self.path)
        relocate_recordings(self.store, self._reading_options)
        content = self._read_content()
        self._has_seen_content = bool(content)
        self.was_deleted = not content and bool(self.store.metadata.csv_digest)
        record_count = len(self.store.records)
        was_imported = self._import_content(content)
        if len(self.store.records) > record_count:
            relocate_recordings(self.store, self._reading_options)
        self.has_unsaved_edits = was_imported or not self.store.metadata.is_exported

    def refresh(self) -> bool:
        """Merge and commit the CSV file if it has been saved since, and return whether it has."""
        content = self._read_content()
        while self._has_unimported_edits(content):
            time.sleep(_SAVE_SETTLING_TIME_S)
            previous_content = content
            content = self._read_content()
            if content == previous_content:
                break
        has_changed = self._import_content(content)
        if has_changed:
            self.store.commit()
        return has_changed

    def _read_content(self) -> bytes:
        """Return the file's bytes. A missing file has none."""
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except PermissionError as error:
            hint = f"{error.strerror}. Close the report and run again"
            raise OutputError(error.errno, hint, str(self.path)) from error

    def _has_unimported_edits(self, content: bytes) -> bool:
        return bool(content) and _compute_digest(content) != self.store.metadata.csv_digest

    def _import_content(self, content: bytes) -> bool:
        if not self._has_unimported_edits(content):
            return False
        import_table(self.store, self._read_table(), self.path)
        self.store.metadata.csv_digest = _compute_digest(content)
        return True

    def _read_table(self) -> CsvTable:
        table = read_csv_table(self.path, FILE_COLUMNS, REQUIRED_COLUMNS)
        if not table:
            raise UsageError(
                f"{self.path} already exists, and is not a report as this program writes them. "
                "Move it, or choose another name."
            )
        if "id" not in table.columns:
            raise UsageError(
                f"{self.path} has no column id, which shows whether a recording has changed. Put "
                "that column back, or move the report or choose another name."
            )
        return upgrade_table(table)

    def get_columns(self) -> list[str]:
        """Return the program's columns, followed by those that users added."""
        columns = dict.fromkeys([*FILE_COLUMNS, *self.store.metadata.user_columns])
        for record in self.store.get_listed_records():
            if len(record.cells) > len(FILE_COLUMNS):
                columns |= record.cells
        return list(columns)

    def get_rows(self, records: Iterable[Record]) -> list[Row]:
        """Return the rows of `records`, each with every column."""
        empty_row = dict.fromkeys(self.get_columns(), "")
        return [empty_row | record.row for record in records]

    def export(self) -> None:
        """Replace the CSV file. Raise OutputError if it is locked, or has unimported edits."""
        metadata = self.store.metadata
        content = self.format_content()
        old_content = self._read_content()
        if content != old_content:
            # A file that has become empty during this run is being saved by another program.
            is_truncated = self._has_seen_content and not old_content and self.path.exists()
            if is_truncated or self._has_unimported_edits(old_content):
                raise OutputError(None, CONCURRENT_EDIT_MESSAGE, str(self.path))
            replace_csv_file(self.path, content, map(Path, self.source_paths))
        copy_mode(self.path, self.store.database.path)
        metadata.csv_digest = _compute_digest(content)
        metadata.is_exported = True
        self._has_seen_content = True

    def format_content(self) -> bytes:
        """Return the bytes of the CSV file. Its lines are cached, so later calls are fast."""
        metadata = self.store.metadata
        records = self.store.get_listed_records()
        columns = self.get_columns()
        header = format_csv([], columns, metadata.separator, metadata.title_lines)
        if header != self._header:
            self._header = header
            self._lines = {}
        for record in records:
            # A record is replaced and never mutated, so only a new one needs formatting.
            cached = self._lines.get(record.key)
            if cached is None or cached[0] is not record:
                self._lines[record.key] = record, _format_line(record, columns, metadata.separator)
        return header + b"".join([self._lines[record.key][1] for record in records])

    def decide(self, decisions: Mapping[str, Decision], source: str) -> None:
        """Validate decisions by record key, and commit all or none. They are not yet exported."""
        records = []
        for key, decision in decisions.items():
            record = self.store.records[key]
            text = check_row_decision(decision, record.cells)
            records.append(replace(record, cells=record.cells | {"decision": text, "conflict": ""}))
        for record in records:
            self.store.save_decision(record, source)
        try:
            self.store.commit()
        except OutputError:
            self.store.load()
            raise


def check_row_decision(decision: Decision, row: Row) -> str:
    """Return the text under which a new decision is saved, or raise UsageError."""
    try:
        return resolve_bare_offset(check_decision(decision, row), row)
    except ValueError as error:
        raise UsageError(f"{row['path']}: {error}.") from None


def _format_line(record: Record, columns: list[str], separator: str) -> bytes:
    row = convert_decisions_to_numbers(record.row)
    notes = [UnparsedCell(row.get(name, "")) for name in columns[len(FILE_COLUMNS) :]]
    return format_csv_line([*(row[name] for name in FILE_COLUMNS), *notes], separator)


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_report(path: Path, required_columns: tuple[str, ...] = REQUIRED_COLUMNS) -> bool:
    """Return whether a file has the columns of a report."""
    return path.is_file() and read_csv_table(path, FILE_COLUMNS, required_columns) is not None


def check_report_exists(path: Path) -> None:
    """Raise UsageError unless `path` is a report."""
    if not path.is_file():
        raise UsageError(f"There is no report {path}. Make one with ultrasync review or sync.")
    if not is_report(path):
        raise UsageError(
            f"{path} is not a report: it needs the columns {', '.join(REQUIRED_COLUMNS)}."
        )
