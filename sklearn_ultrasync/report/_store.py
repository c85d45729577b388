"""The state of a report: a record for each recording, and the log of decisions.

The state is held in memory, and :meth:`ReportStore.commit` saves the changes in one transaction.
"""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..audit import ReadOnlyRow, Row
from ._csv import get_sidecar_path
from ._database import Database
from ._row_format import (
    ESTIMATE_COLUMNS,
    FILE_COLUMNS,
    RowId,
    compute_checksum,
    compute_short_digest,
)

#: The non-empty cells that a user may write: ``decision``, ``conflict`` and added columns.
type UserCells = dict[str, str]

_PROGRAM_COLUMNS = frozenset(FILE_COLUMNS) - {"decision", "conflict"}
_RELATIVE_PATH_PREFIX = "./"


def get_user_cells(row: ReadOnlyRow) -> UserCells:
    """Return the non-empty cells of a row that a user may write."""
    return {name: cell for name, cell in row.items() if name not in _PROGRAM_COLUMNS and cell}


def replace_user_cells(row: ReadOnlyRow, user_cells: UserCells) -> Row:
    """Return the program's cells of `row`, without its id, joined with `user_cells`."""
    cells = {name: row.get(name, "") if name in _PROGRAM_COLUMNS else "" for name in FILE_COLUMNS}
    return cells | {"id": ""} | {name: cell for name, cell in user_cells.items() if cell}


@dataclass(frozen=True, eq=False)
class Record:
    """The current state of one recording.

    Attributes
    ----------
    key : str
        Identifies the recording through moves and changes. Identical copies have different keys.
    fingerprint : str
        Of the content that `cells` describe.
    cells : dict
        The cells of its row, without the id.
    options : dict
        The arguments of ``load_utterances`` with which it was read.
    duration_s : float
        The duration of its ultrasound; 0 if unknown.
    edit_id : str
        Names the revision of the user's cells. It never returns to an earlier value.
    """

    key: str
    fingerprint: str
    cells: Row
    options: dict[str, Any] = field(default_factory=dict)
    duration_s: float = 0.0
    edit_id: str = "0"

    @cached_property
    def row(self) -> Row:
        """The row as the report shows it. A decision hides a lapsed one."""
        row_id = RowId(self.fingerprint, compute_checksum(self.cells), self.key, self.edit_id)
        lapsed = "" if self.cells["decision"] else self.cells["lapsed"]
        return self.cells | {"lapsed": lapsed, "id": str(row_id)}

    def convert_paths(self, convert: Callable[[str], str]) -> Record:
        """Return a copy in which `convert` has been applied to every path."""
        paths = {name: convert(self.cells[name]) for name in ("path", "audio") if self.cells[name]}
        options = self.options
        if "audio" in options:
            options = options | {"audio": list(map(convert, options["audio"]))}
        return replace(self, cells=self.cells | paths, options=options)


class LoggedDecision(NamedTuple):
    """An entry of the append-only log. Its `cells` determine the whole time map."""

    sequence: int
    key: str
    fingerprint: str
    cells: Row  # the decision, which is empty for an undo, and the estimate that it refers to
    source: str


@dataclass
class Metadata:
    """The values that apply to the whole report. Lists are replaced, and never mutated."""

    id: str = ""
    directory: str = ""  # where the report was when the relative paths were saved
    root: str = ""  # the directory whose tree the outputs mirror
    separator: str = ","
    title_lines: list[list[str]] = field(default_factory=list)
    user_columns: list[str] = field(default_factory=list)
    listed_keys: list[str] = field(default_factory=list)  # the rows of the CSV file, in order
    inactive_keys: list[str] = field(default_factory=list)  # listed only for their user cells
    csv_digest: str = ""  # of the file as it was last imported or exported
    is_exported: bool = False
    is_complete: bool = True
    pending_count: int = 0  # the recordings that an interrupted run did not reach
    is_pooled: bool = False  # whether the rows reflect every decision
    run_digest: str = ""  # of the inputs of the last complete run
    run_keys: list[str] = field(default_factory=list)  # the recordings of that run, in order


class ReportStore:
    """The SQLite file ``.NAME.csv.sqlite`` beside a report, loaded into memory.

    Attributes
    ----------
    records : dict of str to Record
        By key, with absolute paths. Recordings that the report no longer lists are kept.
    metadata : Metadata
        Assignments to it are saved by :meth:`commit`.
    revisions : dict
        The user's cells in each revision of a row, which are the bases of the three-way merge.
    """

    def __init__(self, report_path: Path) -> None:
        self.database = Database(get_sidecar_path(report_path, "sqlite"))
        self.directory = os.path.abspath(report_path.parent)
        self.load()

    def load(self) -> None:
        """Read the saved state, and drop any uncommitted change."""
        metadata, records, revisions, decisions = self.database.read(
            "SELECT name, value FROM metadata",
            "SELECT record FROM recordings",
            "SELECT name, cells FROM revisions",
            "SELECT sequence, key, fingerprint, cells, source FROM decisions ORDER BY sequence",
        )
        self._saved_metadata = {name: json.loads(value) for name, value in metadata}
        self.metadata = Metadata(**self._saved_metadata)
        self.metadata.directory = self.metadata.directory or self.directory
        self.metadata.root = self._make_absolute(self.metadata.root)
        loaded = (Record(**json.loads(text)) for (text,) in records)
        self.records = {each.key: each.convert_paths(self._make_absolute) for each in loaded}
        self.revisions: dict[str, UserCells] = {name: json.loads(text) for name, text in revisions}
        self._decisions: dict[str, dict[str, LoggedDecision]] = defaultdict(dict)
        self._last_sequences: dict[str, int] = {}
        self._decision_count = 0
        for sequence, key, fingerprint, cells, source in decisions:
            self._index_decision(
                LoggedDecision(sequence, key, fingerprint, json.loads(cells), source)
            )
        self._changed_keys: set[str] = set()
        self._changed_revisions: set[str] = set()
        self._new_decisions: list[LoggedDecision] = []

    def commit(self) -> None:
        """Save all changes since the last commit, or none."""
        metadata = vars(self.metadata) | {"root": self._make_relative(self.metadata.root)}
        changed_metadata = [
            (name, json.dumps(value))
            for name, value in metadata.items()
            if value != self._saved_metadata.get(name)
        ]
        records = [(key, self._encode_record(key)) for key in self._changed_keys]
        revisions = [(name, json.dumps(self.revisions[name])) for name in self._changed_revisions]
        decisions = [
            (*each[:3], json.dumps(each.cells), each.source) for each in self._new_decisions
        ]
        if not (changed_metadata or records or revisions or decisions):
            return
        with self.database.write() as connection:
            connection.executemany("REPLACE INTO metadata VALUES (?, ?)", changed_metadata)
            connection.executemany("REPLACE INTO recordings VALUES (?, ?)", records)
            connection.executemany("REPLACE INTO revisions VALUES (?, ?)", revisions)
            # The log can already have an entry if an interrupt followed the last transaction.
            connection.executemany(
                "INSERT OR IGNORE INTO decisions (sequence, key, fingerprint, cells, source) "
                "VALUES (?, ?, ?, ?, ?)",
                decisions,
            )
        self._saved_metadata = metadata
        self._changed_keys = set()
        self._changed_revisions = set()
        self._new_decisions = []

    def _encode_record(self, key: str) -> str:
        return _format_record(self.records[key].convert_paths(self._make_relative))

    def _make_relative(self, path: str) -> str:
        """Leave a path on another drive, or the name of a recording in memory, unchanged."""
        if not os.path.isabs(path):
            return path
        try:
            relative_path = os.path.relpath(path, self.metadata.directory)
        except ValueError:
            return path
        return _RELATIVE_PATH_PREFIX + relative_path.replace(os.sep, "/")

    def _make_absolute(self, path: str) -> str:
        if not path.startswith(_RELATIVE_PATH_PREFIX):
            return path
        # Only forward slashes separate directories on every platform.
        directory = self.metadata.directory
        if not os.path.isabs(directory):
            directory = directory.replace("\\", "/")
        return os.path.normpath(f"{directory.rstrip('/')}/{path}")

    def get_listed_records(self) -> list[Record]:
        """Return the records that the CSV file lists, in its order."""
        return [self.records[key] for key in self.metadata.listed_keys]

    def get_active_records(self) -> list[Record]:
        """Return the listed records that belong in the data set and the other outputs."""
        inactive_keys = set(self.metadata.inactive_keys)
        return [each for each in self.get_listed_records() if each.key not in inactive_keys]

    def set_listing(self, listed_keys: Iterable[str], inactive_keys: Iterable[str] = ()) -> None:
        """Set the rows of the CSV file, and which of them are inactive."""
        keys = list(dict.fromkeys(listed_keys))
        if keys != self.metadata.listed_keys:
            self.metadata.listed_keys = keys
            self.metadata.is_exported = False
        self.metadata.inactive_keys = list(inactive_keys)

    def clear_listing(self) -> None:
        """Start a new report. The records and decisions stay, for recordings that return."""
        self.set_listing([])
        self.metadata.root = ""
        self.metadata.run_digest = ""

    def put_record(self, record: Record) -> bool:
        """Add or replace a record, and return whether it changed.

        A change of the user's cells starts a new revision.
        """
        previous = self.records.get(record.key)
        if previous:
            record = replace(record, edit_id=previous.edit_id)
            if _format_record(record) == _format_record(previous):
                return False
        user_cells = get_user_cells(record.cells)
        if user_cells != (get_user_cells(previous.cells) if previous else {}):
            edit_id = compute_short_digest(record.edit_id, sorted(user_cells.items()))
            record = replace(record, edit_id=edit_id)
            self.put_revision(f"{record.key}:{edit_id}", user_cells)
        self.records[record.key] = record
        self._changed_keys.add(record.key)
        self.metadata.is_exported = False
        return True

    def put_revision(self, name: str, user_cells: UserCells) -> None:
        """Set the user's cells of a revision."""
        self.revisions[name] = user_cells
        self._changed_revisions.add(name)

    def move_paths(self, convert: Callable[[str], str]) -> None:
        """Apply `convert` to every path, and save them relative to the report's directory."""
        for record in list(self.records.values()):
            self.put_record(record.convert_paths(convert))
        self.metadata.root = self.metadata.root and convert(self.metadata.root)
        self.metadata.directory = self.directory
        self._changed_keys.update(self.records)

    def log_decision(self, key: str, fingerprint: str, row: ReadOnlyRow, source: str) -> None:
        """Append the decision of `row` to the log, with the estimate that it refers to."""
        cells = {name: row[name] for name in ("decision", *ESTIMATE_COLUMNS)}
        entry = LoggedDecision(self._decision_count + 1, key, fingerprint, cells, source)
        self._index_decision(entry)
        self._new_decisions.append(entry)
        self.metadata.is_pooled = False

    def _index_decision(self, entry: LoggedDecision) -> None:
        self._decisions[entry.fingerprint][entry.key] = entry
        self._last_sequences[entry.key] = entry.sequence
        self._decision_count = entry.sequence

    def get_decision_revision(self, key: str) -> str:
        """Return a name that changes with every decision on a recording."""
        return str(self._last_sequences.get(key, 0))

    def find_decision(
        self, fingerprints: Collection[str], key: str | None = None
    ) -> LoggedDecision | None:
        """Return the last entry for any of `fingerprints`; with `key`, only of that recording."""
        entries_by_key = [self._decisions[each] for each in fingerprints if each in self._decisions]
        if key is None:
            entries = [entry for by_key in entries_by_key for entry in by_key.values()]
        else:
            entries = [by_key[key] for by_key in entries_by_key if key in by_key]
        return max(entries, key=lambda entry: entry.sequence, default=None)

    def save_decision(self, record: Record, source: str) -> None:
        """Put a record whose decision has changed, and log that decision."""
        self.put_record(replace(record, cells=flag_lapsed_decision(record.cells)))
        self.log_decision(record.key, record.fingerprint, record.cells, source)


def flag_lapsed_decision(cells: Row) -> Row:
    """Set the action to ``check`` if a lapsed decision has not been replaced by a new one."""
    return cells | {"action": "check"} if cells["lapsed"] and not cells["decision"] else cells


def _format_record(record: Record) -> str:
    return json.dumps({each.name: getattr(record, each.name) for each in fields(record)})
