"""The one writer of output directories, which mirror the recordings' tree."""

import filecmp
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Self

from ..exceptions import RecordingWarning, UsageError
from ..io import (
    OUTDATED_SUFFIX,
    FileWriters,
    LogEntry,
    OutputDirectory,
    get_file_id,
    restrict_permissions,
)
from ._origins import Origin, compute_location, find_root, mirror_directories

type PathLike = str | os.PathLike[str]


class OutputWriter:
    """A context manager that keeps one kind of output up to date with a list of recordings.

    It replaces or removes only unmodified files that it wrote for these recordings or for this
    report. A directory has one lock, so its writers must be opened one after the other.

    Parameters
    ----------
    directory : path-like
        The output directory.
    kind : str
        Separates the outputs that share a directory. It is stored in the log.
    recordings : iterable of Origin
        The recordings, including those that are to have no output.
    root : path-like, optional
        The directory that `directory` mirrors. By default the deepest above all recordings.
    report_id : str, optional
        Identifies the report, so that outputs of recordings that it no longer lists are found.
    is_copy : bool, default=False
        Whether the files could be taken for originals. Copies are never written beside originals,
        and a copy whose original cannot be found is renamed to ``NAME.outdated``, not deleted.
    """

    def __init__(
        self,
        directory: PathLike,
        kind: str,
        recordings: Iterable[Origin],
        *,
        root: PathLike | None = None,
        report_id: str = "",
        is_copy: bool = False,
    ) -> None:
        self.directory = Path(directory)
        self._kind = kind
        self._report_id = report_id
        self._is_copy = is_copy
        self._origins = {origin.path: origin for origin in recordings}
        self._contents = {origin.content for origin in self._origins.values()} - {""}
        paths = list(self._origins)
        parents = {path.parent for path in paths}
        self._subdirectories = {}
        if paths:
            root_path = find_root(paths, Path(os.path.abspath(root)) if root else None)
            self._subdirectories = mirror_directories(sorted(parents), root_path)
        self._protected_ids = set(map(get_file_id, parents)) if is_copy else set()
        self._output = OutputDirectory(self.directory)
        self._entry_ids: dict[Path, set[str]] = defaultdict(set)  # by recording
        self._claimed_ids: set[str] = set()  # the entries of these recordings or of this report
        self._current_ids: set[str] = set()  # the entries that this run has written or kept

    def __enter__(self) -> Self:
        self._output.__enter__()
        try:
            self._claim_entries()
        except BaseException:
            self._output.__exit__()
            raise
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._output.__exit__()
        if self._output.outdated_files:
            message = _describe_outdated(self._output.outdated_files)
            warnings.warn(message, RecordingWarning, stacklevel=2)

    def get_directory(self, recording: Path) -> Path:
        """Return the directory for the outputs of `recording`."""
        return self.directory / self._subdirectories[recording.parent]

    def get_relative_path(self, recording: Path, name: str | None = None) -> str:
        """Return the POSIX path that mirrors `recording`, or its output `name`."""
        return (self._subdirectories[recording.parent] / (name or recording.name)).as_posix()

    def is_protected(self, recording: Path) -> bool:
        """Return whether the directory for the copies of `recording` contains originals."""
        return get_file_id(self.get_directory(recording)) in self._protected_ids

    def list_outputs(self, recording: Path) -> list[str]:
        """Return the relative paths of the existing outputs of `recording`, main file first."""
        return self._list_files(self._get_entries(self._entry_ids[recording]))

    def list_other_outputs(self) -> list[str]:
        """Return the relative paths of the existing outputs of any other recordings."""
        own_ids = {entry_id for ids in self._entry_ids.values() for entry_id in ids}
        return self._list_files(self._get_entries(self._output.log.entries.keys() - own_ids))

    def write_files(
        self, recording: Path, files: FileWriters, *, sources: Sequence[Path] = (), inputs: str = ""
    ) -> None:
        """Replace the outputs of a recording with all of `files`, or change nothing.

        Parameters
        ----------
        recording : pathlib.Path
            The path of one of the recordings.
        files : dict
            The function that writes each file, by its path relative to :meth:`get_directory`.
        sources : sequence of pathlib.Path, optional
            Files whose permissions the outputs must not exceed, besides `recording`.
        inputs : str, optional
            A digest of all that the files depend on. See :meth:`keep_outputs`.

        Raises
        ------
        FileExistsError
            If a file of the user's is in the way.
        """
        if self.keep_outputs(recording, inputs):
            return
        directory = self.get_directory(recording)
        if self.is_protected(recording):
            raise FileExistsError(f"{directory} holds recordings and is left alone.")
        writers = {self.get_relative_path(recording, name): files[name] for name in files}
        # After a rename, the earlier output of another recording can have one of the names.
        overlapping_ids = {
            each.id for name in writers for each in self._output.log.find_entries(name)
        }
        stale_ids = overlapping_ids & self._claimed_ids - self._current_ids
        is_new_directory = not directory.exists()
        entry = self._replace_entries(
            self._entry_ids[recording] | stale_ids,
            replace(self._make_entry(recording), inputs=inputs),
            writers,
            [recording, *sources],
        )
        self._entry_ids[recording].add(entry.id)
        if is_new_directory and files:
            restrict_permissions(directory, [recording.parent])

    def keep_outputs(self, recording: Path, inputs: str) -> bool:
        """Keep the outputs of a recording if they are unmodified and up to date.

        Parameters
        ----------
        recording : pathlib.Path
            The path of one of the recordings.
        inputs : str
            The digest that they must have been written with. An empty one never matches.

        Returns
        -------
        bool
            Whether such outputs exist at the paths that mirror `recording`.
        """
        expected = self._make_entry(recording)
        for entry in self._get_entries(self._entry_ids[recording]):
            is_match = inputs and (entry.inputs, entry.recording) == (inputs, expected.recording)
            if is_match and self._output.is_intact(entry):
                files = self._output.log.entries[entry.id].files
                self._output.log.save_entry(
                    replace(expected, files=files, inputs=inputs, id=entry.id)
                )
                self._current_ids.add(entry.id)
                return True
        return False

    def remove_outputs(self, recording: Path) -> None:
        """Remove the unmodified outputs of `recording` that this run has not written or kept."""
        if not self.is_protected(recording):
            self._remove_entries(self._entry_ids[recording] - self._current_ids)

    def check_removed(self, recording: Path) -> None:
        """Raise FileExistsError if an edited or unlogged file could pass for an output of it."""
        if self.is_protected(recording):
            return
        names = [
            self.get_relative_path(recording, each) for each in self._origins[recording].main_names
        ]
        unlogged = [name for name in names if not self._output.log.find_entries(name)]
        for name in (*self.list_outputs(recording), *unlogged):
            path = self.directory / name
            if path.exists():
                raise FileExistsError(f"{path} is not a result of this run. Remove it.")

    def remove_invalid_outputs(self, recording: Path) -> None:
        """After a failure, keep only complete outputs with the recording's signals and timing.

        A missing recording may be on a disconnected drive, so it counts as unchanged.
        """
        origin = self._origins[recording]
        is_missing = not recording.exists()
        valid_ids = {
            entry.id
            for entry in self._get_entries(self._entry_ids[recording])
            if entry.timing
            and entry.timing == origin.timing
            and (is_missing or entry.content == origin.content)
        }
        with suppress(OSError):  # list_outputs shows what remains
            if not self.is_protected(recording):
                self._remove_entries(self._entry_ids[recording] - valid_ids)
            for entry in self._get_entries(valid_ids):
                if len(self._list_files([entry])) == len(entry.files):
                    self._current_ids.add(entry.id)
            self.remove_outputs(recording)

    def remove_stale_outputs(self) -> None:
        """Remove the recordings' and the report's outputs that this run did not write or keep."""
        for recording in self._origins:
            self.remove_outputs(recording)
        self.remove_orphaned_outputs()

    def remove_orphaned_outputs(self) -> None:
        """Remove the report's outputs that belong to none of the recordings and are not current."""
        own_ids = {entry_id for ids in self._entry_ids.values() for entry_id in ids}
        for entry_id in sorted(self._claimed_ids - own_ids - self._current_ids):
            self._remove_entries({entry_id})

    def check_shared_file(self, name: str) -> None:
        """Raise UsageError if :meth:`write_shared_files` could not replace the file `name`."""
        path = self.directory / name
        is_replaceable = any(
            self._output.is_unmodified(name, entry.files[name])
            for entry in self._find_shared_entries(name)
        )
        if os.path.lexists(path) and not is_replaceable:
            raise UsageError(
                f"{path} already exists, and is not as this program left it. "
                "Move it, or choose another folder."
            )

    def write_shared_files(self, files: FileWriters, *, sources: Sequence[Path] = ()) -> None:
        """Write files that belong to no one recording, such as a table of all.

        Parameters
        ----------
        files : dict
            The function that writes each file, by its POSIX path in the output directory. Each
            replaces an unmodified shared file of its name.
        sources : sequence of pathlib.Path, optional
            Files whose permissions the outputs must not exceed.
        """
        for name, write_file in files.items():
            old_ids = {entry.id for entry in self._find_shared_entries(name)}
            entry = LogEntry(self._kind, report=self._report_id)
            self._replace_entries(old_ids, entry, {name: write_file}, sources)

    def _find_shared_entries(self, name: str) -> list[LogEntry]:
        return [entry for entry in self._output.log.find_entries(name) if not entry.location]

    def _make_entry(self, recording: Path) -> LogEntry:
        origin = self._origins[recording]
        return LogEntry(
            self._kind,
            report=self._report_id,
            recording=self.get_relative_path(recording),
            location=compute_location(self._kind, recording),
            content=origin.content,
            fingerprint=origin.fingerprint,
            timing=origin.timing,
        )

    def _claim_entries(self) -> None:
        """Assign each entry of this kind to its recording, by the first key that matches."""
        self._convert_version_1_entries()
        by_key: dict[tuple[str, ...], Path] = {}
        for path in self._origins:
            for key in _get_keys(self._make_entry(path)):
                by_key.setdefault(key, path)
        for entry in list(self._output.log.entries.values()):
            if entry.kind != self._kind:
                continue
            recording = next((by_key[key] for key in _get_keys(entry) if key in by_key), None)
            if recording is not None:
                self._entry_ids[recording].add(entry.id)
                content = entry.content or self._origins[recording].content
                self._output.log.save_entry(replace(entry, content=content))
            if recording is not None or (entry.report and entry.report == self._report_id):
                self._claimed_ids.add(entry.id)

    def _convert_version_1_entries(self) -> None:
        """Complete the entries that match a recording's path, its outputs' name, or its file."""
        log = self._output.log
        entries = [entry for entry in log.entries.values() if not entry.kind and entry.location]
        if not entries:
            return
        by_location = {compute_location(self._kind, path): path for path in self._origins}
        by_name = {
            self.get_relative_path(path, name): path
            for path, origin in self._origins.items()
            for name in origin.main_names
        }
        by_size = defaultdict(list)
        for path in filter(Path.is_file, self._origins):
            by_size[path.stat().st_size].append(path)
        for entry in entries:
            names = [name.removesuffix(OUTDATED_SUFFIX) for name in entry.files]
            main_file = self.directory / next(iter(entry.files))
            can_compare = self._is_copy and main_file.is_file()
            candidates = by_size[main_file.stat().st_size] if can_compare else []
            matches = chain(
                [by_location.get(entry.location)],
                map(by_name.get, names),
                (path for path in candidates if filecmp.cmp(path, main_file, shallow=False)),
            )
            recording = next(filter(None, matches), None)
            if recording is not None:
                converted = replace(self._make_entry(recording), files=entry.files, id=entry.id)
                # The timing is unknown. Assume the current one if it cannot be written again.
                log.save_entry(replace(converted, timing="") if recording.exists() else converted)

    def _get_entries(self, entry_ids: Iterable[str]) -> list[LogEntry]:
        entries = self._output.log.entries
        return [entries[entry_id] for entry_id in sorted(entry_ids) if entry_id in entries]

    def _list_files(self, entries: Iterable[LogEntry]) -> list[str]:
        names = dict.fromkeys(name for entry in entries for name in entry.files)
        visible = [name for name in names if not name.endswith(OUTDATED_SUFFIX)]
        return [name for name in visible if os.path.lexists(self.directory / name)]

    def _remove_entries(self, entry_ids: set[str]) -> None:
        if self._get_entries(entry_ids):
            self._replace_entries(entry_ids, LogEntry(self._kind), {}, ())

    def _replace_entries(
        self, old_ids: set[str], entry: LogEntry, files: FileWriters, sources: Sequence[Path]
    ) -> LogEntry:
        old_entries = self._get_entries(old_ids)
        preserved_ids = [
            old.id
            for old in old_entries
            if self._is_copy and old.location and old.content not in self._contents
        ]
        entry = self._output.replace_files(
            old_entries, entry, files, sources=sources, preserved_ids=preserved_ids
        )
        self._current_ids.add(entry.id)
        return entry


def _get_keys(entry: LogEntry) -> list[tuple[str, ...]]:
    """Return the keys that identify the recording of `entry`, the most specific first."""
    keys = [
        ("location", entry.location),
        ("report", entry.report, entry.recording),
        ("content", entry.content, entry.recording),
        ("content", entry.content),
        ("fingerprint", entry.fingerprint),
    ]
    return [key for key in keys if all(key)]


def _describe_outdated(paths: Sequence[Path]) -> str:
    others = f" and {len(paths) - 1} other files" if len(paths) > 1 else ""
    return (
        f"{paths[0]}{others}: withdrawn but not deleted, because the original has changed, is "
        "missing or is no longer in the report. Delete what you do not need."
    )
