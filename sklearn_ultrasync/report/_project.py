"""A report with its decisions and recordings, as the commands that write outputs read it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import batched, groupby
from pathlib import Path
from typing import Any

from ..audit import ReadOnlyRow, Row, compute_fingerprints, find_recorder_file, get_recording_path
from ..exceptions import OutputError, RecordingError, UsageError
from ..utterance import Utterance
from ._loading import RERUN_HINT, load_recordings
from ._matching import match_recordings
from ._merge import warn_of_conflicts
from ._report_file import REQUIRED_COLUMNS, ReportFile, check_report_exists, is_report
from ._row_format import get_row_fingerprint
from ._scope import get_report_root
from ._store import flag_lapsed_decision

DEFAULT_REPORT_NAME = "report.csv"
_LOAD_BATCH_SIZE = 256


class Project:
    """A snapshot of a report, from :func:`open_project`.

    Attributes
    ----------
    path : pathlib.Path
        The CSV file.
    id : str
        Identifies the report, wherever it is moved or copied.
    rows : list of dict
        In order of their absolute ``path``, with all decisions merged.
    inactive_rows : list of dict
        The rows that are listed only for their decision or notes, because their recordings were
        gone or elsewhere in the last run.
    root : pathlib.Path
        The directory whose tree the outputs mirror. A run on a subdirectory does not change it.
    separator : str
        The separator of the CSV file.
    is_complete : bool
        False if the last run was interrupted.
    pending_count : int
        The number of recordings that it did not reach, or 0 if that is unknown.
    reading_options : dict
        The arguments of :func:`~sklearn_ultrasync.datasets.load_utterances` in the last run.
    """

    def __init__(self, file: ReportFile, option_overrides: Mapping[str, Any]) -> None:
        self._file = file
        self._option_overrides = option_overrides
        store = file.store
        records = store.get_active_records()
        rows = [row | {"path": os.path.abspath(row["path"])} for row in file.get_rows(records)]
        self.path = file.path
        self.id = store.metadata.id
        self.rows = sorted(rows, key=lambda row: Path(row["path"]))
        inactive_records = (store.records[key] for key in store.metadata.inactive_keys)
        self.inactive_rows = file.get_rows(inactive_records)
        self.root = get_report_root(store)
        self.separator = store.metadata.separator
        self.is_complete = store.metadata.is_complete
        self.pending_count = store.metadata.pending_count
        self._options_by_id = {record.row["id"]: record.options for record in records}
        last_run = [*(store.records[key] for key in store.metadata.run_keys[:1]), *records[:1]]
        self.reading_options = (last_run[0].options if last_run else {}) | dict(option_overrides)

    def get_reading_options(self, row: ReadOnlyRow) -> dict[str, Any]:
        """Return the arguments of ``load_utterances`` for one row.

        Parameters
        ----------
        row : mapping
            One of `rows`.

        Returns
        -------
        dict
            The options of the run that made the row, unless the caller overrode them.
        """
        return self._options_by_id[row["id"]] | dict(self._option_overrides)

    def iter_recordings(
        self, rows: Iterable[Row] | None = None
    ) -> Iterator[tuple[Row, Utterance | None, str]]:
        """Load the recordings lazily, and check that they are those that the report describes.

        Parameters
        ----------
        rows : iterable of dict, optional
            Some of `rows`. By default all.

        Yields
        ------
        row : dict
            The row.
        utterance : Utterance or None
            None if the recording is missing, unreadable or changed.
        error : str
            Which of these it is, with the path; else empty.
        """
        selected_rows = self.rows if rows is None else rows
        for options, group in groupby(selected_rows, self.get_reading_options):
            for batch in batched(group, _LOAD_BATCH_SIZE, strict=False):
                utterances = load_recordings([row["path"] for row in batch], options)
                for row, utterance in zip(batch, utterances, strict=True):
                    error = _check_recording(row, utterance)
                    if not error and row["audio"]:  # the recorder's file may be somewhere else now
                        row["audio"] = find_recorder_file(utterance, row["audio"])
                    yield row, None if error else utterance, error

    def find_rows(self, X: Sequence[Utterance]) -> list[Row | None]:
        """Find the rows of loaded recordings, by their content if they have moved.

        Parameters
        ----------
        X : list of Utterance
            The recordings.

        Returns
        -------
        list of dict or None
            None for a recording that is not listed, or has changed and had no decision. If it had
            one, the row has that decision as ``lapsed``, the action ``check`` and no estimate.
        """
        store = self._file.store
        records = dict.fromkeys([*store.get_active_records(), *store.get_listed_records()])
        rows: list[Row | None] = []
        for utterance, match in zip(X, match_recordings(X, records), strict=True):
            record = store.records.get(match.key)
            if record is None:
                rows.append(None)
            elif match.is_unchanged(record):
                row = record.row | {"path": get_recording_path(utterance)}
                if row["audio"] and match.fingerprints:
                    row["audio"] = match.fingerprints[record.fingerprint]
                rows.append(row)
            else:
                rows.append(_make_lapsed_row(record.row))
        return rows


def _make_lapsed_row(row: Row) -> Row | None:
    lapsed = row["decision"] or row["lapsed"]
    if not lapsed:
        return None
    no_estimate = dict.fromkeys(("offset_ms", "change_ms", "corrected_fps"), float("nan"))
    return flag_lapsed_decision(
        row | no_estimate | {"decision": "", "lapsed": lapsed, "breaks": ""}
    )


def _check_recording(row: ReadOnlyRow, utterance: Utterance) -> str:
    """Return why `utterance` cannot be used with `row`, or an empty string."""
    try:
        utterance.ultrasound.get_identity()
    except RecordingError as error:
        return str(error)
    fingerprints = compute_fingerprints(utterance)
    if not fingerprints:
        return f"{row['path']} cannot be read."
    if get_row_fingerprint(row) not in fingerprints:
        return f"{row['path']} has changed since the report was made. {RERUN_HINT}"
    return ""


def open_project(report_path: str | os.PathLike[str], **reading_options: Any) -> Project:
    """Open a report for a command that writes outputs from it.

    Edits of the CSV file are merged, and are also saved in the store unless another run has it.

    Parameters
    ----------
    report_path : path-like
        A file that :func:`synchronise` wrote. It may have been moved or copied with the recordings.
    **reading_options
        ``fan``, ``fps``, ``audio`` or ``layout`` for
        :func:`~sklearn_ultrasync.datasets.load_utterances`, in place of the stored ones. Empty
        values are ignored.

    Returns
    -------
    Project
        The rows and their recordings.
    """
    overrides = {name: value for name, value in reading_options.items() if value}
    file = ReportFile(report_path, overrides)
    check_report_exists(file.path)
    file.load()
    if file.has_unsaved_edits:
        # The state in memory is complete, so a running review or a read-only drive is no obstacle.
        with suppress(OutputError, UsageError), ReportFile(report_path, overrides) as writable_file:
            writable_file.export()
    project = Project(file, overrides)
    warn_of_conflicts(project.rows)
    return project


def find_report(paths: Iterable[str | os.PathLike[str]]) -> Path | None:
    """Find the ``report.csv`` that lists recordings, for a command that was given no report.

    Parameters
    ----------
    paths : iterable of path-like
        Recordings, or directories of them.

    Returns
    -------
    pathlib.Path or None
        The first such file in the working directory, or in or above one of `paths`.
    """
    absolute_paths = [Path(os.path.abspath(os.path.expanduser(path))) for path in paths]
    directories = dict.fromkeys(path if path.is_dir() else path.parent for path in absolute_paths)
    ancestors = [ancestor for path in directories for ancestor in (path, *path.parents)]
    for directory in dict.fromkeys([Path.cwd(), *ancestors]):
        file = ReportFile(directory / DEFAULT_REPORT_NAME)
        if not (os.access(file.path, os.R_OK) and is_report(file.path, (*REQUIRED_COLUMNS, "id"))):
            continue
        file.load()
        listed_paths = (Path(record.cells["path"]) for record in file.store.get_listed_records())
        if any(path.is_relative_to(each) for path in listed_paths for each in directories):
            return file.path
    return None
