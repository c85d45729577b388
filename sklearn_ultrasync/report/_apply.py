"""Make a data set and its manifest equal to a report with its decisions."""

import errno
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..audit import ReadOnlyRow, Row, apply_decision, get_resolved_time_map, is_settled
from ..correction import (
    CopyPlan,
    Origin,
    OutputWriter,
    check_free_space,
    find_omitted_files,
    make_origin,
    plan_copy,
    write_clip_textgrids,
)
from ..editing import check_time_map
from ..exceptions import RecordingWarning
from ..io import FileWriters, cache_listings, check_output_directory, list_output_files
from ..utterance import Utterance
from ._csv import format_csv
from ._loading import load_recordings
from ._manifest import (
    MANIFEST,
    MANIFEST_COLUMNS,
    make_copy_entry,
    make_entry,
    read_manifest,
    remove_directories,
)
from ._project import Project, open_project
from ._row_format import get_row_fingerprint

_OUTPUT_KIND = "data set"
_PENDING_REASON = "The run was stopped before this recording. Run ultrasync apply again."


def apply_report(
    report: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    progress: Callable[[int, int], object] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Write every kept, corrected and decided recording of a report, with its labels.

    The output directory mirrors the recordings' tree. Exports are in the layout that AAA imports,
    without client lines. Free space is checked first, a later call resumes where this one stopped,
    and no file of the user's is ever replaced. The files that an earlier call wrote for a recording
    that is now excluded are deleted, or renamed to ``NAME.outdated`` if the original is gone.

    Parameters
    ----------
    report : path-like
        A file that :func:`synchronise` wrote, with any decisions.
    folder : path-like
        The output directory for the recordings and ``manifest.csv``.
    progress : callable, optional
        Called with the number of recordings written and their total.
    **options
        ``fan``, ``fps`` or ``audio`` for :func:`~sklearn_ultrasync.datasets.load_utterances`, if
        the report has been separated from the hidden file that stores them.

    Returns
    -------
    pandas.DataFrame
        The manifest. For each ``path`` its ``result`` (``kept``, ``corrected``, ``left out``
        or ``failed``), its ``old_ms`` and ``new_ms`` in the original audio, any ``decision``, the
        ``reason`` why it is missing, its ``output``, and the files ``left_behind``.

    See Also
    --------
    decide : Saves a decision for a recording that needs a look.
    sklearn_ultrasync.correction.write_corrected : Writes only the files that change.
    """
    project = open_project(report, **options)
    directory = Path(os.path.abspath(folder))
    copies = list_output_files(directory)  # an earlier release took them for recordings
    rows = [row for row in project.rows if Path(row["path"]) not in copies] or project.rows
    check_output_directory(directory, {Path(row["path"]).parent for row in rows})

    with cache_listings():
        old_entries = read_manifest(directory)
        recordings = [_plan_recording(*loaded) for loaded in project.iter_recordings(rows)]
        origins = _add_main_names(recordings, old_entries, project.root)
        inactive_origins = _find_discarded_inactive_recordings(project)
        with OutputWriter(
            directory,
            _OUTPUT_KIND,
            origins + inactive_origins,
            root=project.root,
            report_id=project.id,
            is_copy=True,
        ) as writer:
            update = _DataSetUpdate(project, writer, recordings, old_entries)
            entries = update.run([origin.path for origin in inactive_origins], progress)
    manifest = pd.DataFrame(entries, columns=list(MANIFEST_COLUMNS))
    manifest.attrs["is_complete"] = project.is_complete
    return manifest


@dataclass
class _Recording:
    """A row with its decision applied. Without a `plan`, it is excluded or has an `error`."""

    row: Row
    origin: Origin
    utterance: Utterance | None
    error: str
    plan: CopyPlan | None = None
    warning_messages: list[str] = field(default_factory=list)

    @property
    def path(self) -> Path:
        return self.origin.path


def _plan_recording(row: Row, utterance: Utterance | None, error: str) -> _Recording:
    resolved = apply_decision(row, utterance.fps) if utterance else apply_decision(row)
    recording = _Recording(resolved, _make_row_origin(utterance, row), utterance, error)
    if utterance and not _get_exclusion_reason(row):
        try:
            _check_decided_time_map(utterance, row)
            with _collect_warnings(recording.warning_messages):
                recording.plan = plan_copy(utterance, resolved, recording.origin)
        except (OSError, ValueError) as planning_error:
            recording.error = str(planning_error)
    return recording


def _make_row_origin(utterance: Utterance | None, row: ReadOnlyRow) -> Origin:
    return make_origin(utterance, row)._replace(fingerprint=get_row_fingerprint(row))


def _check_decided_time_map(utterance: Utterance, row: ReadOnlyRow) -> None:
    """Raise ValueError if a time map that was typed into the report is outside the audio."""
    if row["decision"] not in ("", "estimate", "stored"):
        time_map = get_resolved_time_map(row, utterance.fps)
        assert time_map
        check_time_map(time_map, 0, [utterance], [row])


def _find_discarded_inactive_recordings(project: Project) -> list[Origin]:
    """Return the discarded recordings that were gone or elsewhere in the last run."""
    active_paths = {row["path"] for row in project.rows}
    rows = [
        row | {"path": os.path.abspath(row["path"])}
        for row in project.inactive_rows
        if row["decision"] == "discard" and os.path.abspath(row["path"]) not in active_paths
    ]
    utterances = load_recordings([row["path"] for row in rows], project.reading_options)
    return list(map(_make_row_origin, utterances, rows, strict=True))


def _get_exclusion_reason(row: ReadOnlyRow) -> str:
    if row["decision"] == "discard":
        return "Discarded by a person."
    if row["status"] == "error":
        return f"Unreadable. {row['reason']}"
    return "" if is_settled(row) else "Not yet decided."


def _add_main_names(
    recordings: Sequence[_Recording], old_entries: Sequence[Row], root: Path
) -> list[Origin]:
    """Return the origins, with the copy's name if the old manifest has their path and offset."""
    old_offsets = {root / entry["path"]: entry["old_ms"].replace(",", ".") for entry in old_entries}
    origins = []
    for recording in recordings:
        origin = recording.origin
        if old_offsets.get(origin.path) == str(recording.row["stored_ms"]).replace("nan", ""):
            origin = origin._replace(main_names=(origin.path.name, f"{origin.path.stem}.ult"))
        origins.append(origin)
    return origins


@contextmanager
def _collect_warnings(messages: list[str]) -> Iterator[None]:
    """Append the text of each RecordingWarning in the block to `messages`, and then issue it."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(
            record=True, action="always", category=RecordingWarning
        ) as caught:
            yield
    finally:
        for warning in caught:
            if issubclass(warning.category, RecordingWarning):
                messages.append(str(warning.message))
            warnings.warn(warning.message, stacklevel=2)


class _DataSetUpdate:
    """One run of :func:`apply_report` in a locked output directory."""

    def __init__(
        self,
        project: Project,
        writer: OutputWriter,
        recordings: Sequence[_Recording],
        old_entries: Sequence[Row],
    ) -> None:
        self._project = project
        self._writer = writer
        self._recordings = recordings
        self._old_entries = {entry["output"]: entry for entry in old_entries}
        self._plans = {each.path: each.plan for each in recordings if each.plan}
        self._omitted_names = find_omitted_files([each.path for each in recordings], self._plans)
        self._entries: dict[Path, Row] = {}

    def run(
        self, inactive_paths: Sequence[Path], progress: Callable[[int, int], object] | None
    ) -> list[Row]:
        """Update the files and the manifest, and return its lines for the report's rows.

        The copies of the recordings `inactive_paths` are removed, and get no line.
        """
        self._writer.check_shared_file(MANIFEST)
        pending = [each for each in self._recordings if not self._keep_current_state(each)]
        check_free_space(self._writer.directory, [each.plan for each in pending if each.plan])
        # This fails before any other change if a spreadsheet holds the manifest, and it is true
        # if the process is killed.
        self._write_manifest()
        try:
            for recording in pending:
                if not recording.plan:
                    self._remove_copy(recording)
            unwritten = [(each, each.plan) for each in pending if each.plan]
            kept_count = len(self._plans) - len(unwritten)
            for count, (recording, plan) in enumerate(unwritten, kept_count + 1):
                self._write_copy(recording, plan)
                if progress:
                    progress(count, len(self._plans))
            self._write_clip_textgrids()
            for path in inactive_paths:
                self._writer.remove_outputs(path)
            if self._project.is_complete:
                self._writer.remove_orphaned_outputs()
        finally:
            self._write_manifest()
        return list(self._entries.values())

    def _keep_current_state(self, recording: _Recording) -> bool:
        """Make the first manifest line of `recording`, and return whether no work remains."""
        plan = recording.plan
        if plan and self._writer.keep_outputs(recording.path, plan.inputs):
            old_entry = self._old_entries.get(self._get_main_output(recording, plan), {})
            recording.warning_messages += filter(None, old_entry.get("warnings", "").split(" | "))
            self._finish_copy(recording, plan)
            return True
        self._set_entry(recording, "failed", _PENDING_REASON)
        return False

    def _remove_copy(self, recording: _Recording) -> None:
        exclusion_reason = _get_exclusion_reason(recording.row)
        if not exclusion_reason:
            self._fail(recording, recording.error)
            return
        try:
            self._writer.remove_outputs(recording.path)
            self._writer.check_removed(recording.path)
        except OSError as error:
            self._set_entry(recording, "failed", f"{exclusion_reason} {error}")
        else:
            self._set_entry(recording, "left out", exclusion_reason)

    def _write_copy(self, recording: _Recording, plan: CopyPlan) -> None:
        try:
            with _collect_warnings(recording.warning_messages):
                self._writer.write_files(
                    recording.path, plan.files, sources=plan.sources, inputs=plan.inputs
                )
        except (OSError, ValueError) as error:
            self._fail(recording, str(error))
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                raise
        else:
            self._finish_copy(recording, plan)

    def _finish_copy(self, recording: _Recording, plan: CopyPlan) -> None:
        with suppress(OSError):  # further earlier copies, which the next run tries again
            self._writer.remove_outputs(recording.path)
        relative_path = self._writer.get_relative_path(recording.path)
        output = self._get_main_output(recording, plan)
        entry = make_copy_entry(recording.row, relative_path, self._writer.directory, output)
        messages = [remove_directories(each, recording.row) for each in recording.warning_messages]
        entry["warnings"] = " | ".join(dict.fromkeys(messages))
        entry["left_behind"] = " | ".join(self._omitted_names[recording.path])
        self._entries[recording.path] = entry

    def _fail(self, recording: _Recording, error: str) -> None:
        self._writer.remove_invalid_outputs(recording.path)
        if self._writer.list_outputs(recording.path):
            error += " Files of an earlier run are still in the data set."
        self._set_entry(recording, "failed", error)

    def _set_entry(self, recording: _Recording, result: str, reason: str) -> None:
        relative_path = self._writer.get_relative_path(recording.path)
        entry = make_entry(recording.row, relative_path, result, reason)
        entry["output"] = next(iter(self._writer.list_outputs(recording.path)), "")
        self._entries[recording.path] = entry

    def _get_main_output(self, recording: _Recording, plan: CopyPlan) -> str:
        return self._writer.get_relative_path(recording.path, next(iter(plan.files)))

    def _write_clip_textgrids(self) -> None:
        clips = [
            (each.utterance, each.row) for each in self._recordings if each.plan and each.utterance
        ]
        for failure in write_clip_textgrids(self._writer, clips):
            warnings.warn(failure.error, RecordingWarning, stacklevel=4)

    def _write_manifest(self) -> None:
        """Write this report's lines, followed by those of other reports' copies."""
        other_outputs = set(self._writer.list_other_outputs())
        other_entries = [
            entry for name, entry in self._old_entries.items() if name in other_outputs
        ]
        entries = [*self._entries.values(), *other_entries]
        content = format_csv(entries, MANIFEST_COLUMNS, self._project.separator)
        sources = [self._project.path, *self._plans]
        files: FileWriters = {MANIFEST: partial(Path.write_bytes, data=content)}
        self._writer.write_shared_files(files, sources=sources)
