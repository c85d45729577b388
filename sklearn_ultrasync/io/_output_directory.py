"""Transactions in an output directory: a group of files is replaced completely or not at all.

New files are written to a staging directory and logged before any file moves. Then the old files
move out, and the new ones in. Whenever a process is killed, the log therefore accounts for every
file, and no new file is beside an old one of its group.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Self

from ..exceptions import OutputError
from ._files import translate_write_errors
from ._output_log import (
    OUTDATED_SUFFIX,
    FileState,
    LogEntry,
    OutputLog,
    make_entry_id,
    read_file_state,
)
from ._outputs import (
    FileWriters,
    acquire_lock,
    compute_file_digest,
    make_temporary_path,
    restrict_permissions,
)

_LOCK_NAME = ".ultrasync-lock"
_STAGING_NAME = ".ultrasync-staging"


class OutputDirectory:
    """A context manager that locks an output directory. It changes only unmodified logged files.

    Parameters
    ----------
    path : pathlib.Path
        The directory, which need not exist.

    Attributes
    ----------
    log : OutputLog
        Available inside the ``with`` block.
    outdated_files : list of pathlib.Path
        The files that were renamed to ``NAME.outdated``, by their new paths.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.outdated_files: list[Path] = []
        self._staging_path = path / _STAGING_NAME

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if not self.path.exists():
                stack.callback(self._remove_if_empty, self.path)
            stack.enter_context(acquire_lock(self.path / _LOCK_NAME, self.path))
            self.log = OutputLog(self.path)
            stack.callback(shutil.rmtree, self._staging_path, ignore_errors=True)
            with translate_write_errors(self.path):
                self._prepare()
            stack.callback(self._compact_log)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_stack.close()

    def _prepare(self) -> None:
        """Delete what a killed run left, and convert the log of an earlier release."""
        shutil.rmtree(self._staging_path, ignore_errors=True)
        self._staging_path.mkdir(exist_ok=True)
        # On Windows, mkdir(0o700) would set an access list that the files keep when they move.
        with suppress(OSError):
            self._staging_path.chmod(self._staging_path.stat().st_mode & ~0o077 | stat.S_IRWXU)
        if self.log.has_version_1_files():
            for temporary in self.path.rglob(".ultrasync-*.tmp"):
                temporary.unlink()
            self.log.compact(self._staging_path)

    def _compact_log(self) -> None:
        if self.log.is_changed:
            with suppress(OSError):  # the log is valid as it is
                self.log.compact(self._staging_path)

    def is_intact(self, entry: LogEntry) -> bool:
        """Return whether all files of `entry` are unmodified, trusting their size and time."""
        files = {}
        for name, logged in entry.files.items():
            path = self.path / name
            if not path.is_file():
                return False
            status = path.stat()
            is_touched = (status.st_size, status.st_mtime_ns) != (logged.size, logged.mtime_ns)
            files[name] = read_file_state(path) if is_touched else logged
            if files[name].digest != logged.digest:
                return False
        if files != entry.files:  # the directory was copied
            self.log.save_entry(replace(entry, files=files))
        return True

    def is_unmodified(self, name: str, state: FileState) -> bool:
        """Return whether the file `name` has the content of `state`."""
        path = self.path / name
        with translate_write_errors(path):
            return path.is_file() and compute_file_digest(path) == state.digest

    def replace_files(
        self,
        old_entries: Sequence[LogEntry],
        new_entry: LogEntry,
        files: FileWriters,
        *,
        sources: Sequence[Path] = (),
        preserved_ids: Collection[str] = (),
    ) -> LogEntry:
        """Replace the unmodified files of some entries with new files, or with none.

        Parameters
        ----------
        old_entries : sequence of LogEntry
            The entries to remove.
        new_entry : LogEntry
            The fields to log with `files`.
        files : dict
            The function that writes each file, by its POSIX path relative to this directory.
        sources : sequence of pathlib.Path, optional
            Files whose permissions the new files must not exceed.
        preserved_ids : collection of str, optional
            The old entries whose files are renamed to ``NAME.outdated``, and not deleted.

        Returns
        -------
        LogEntry
            `new_entry` with its files.

        Raises
        ------
        FileExistsError
            If any other file has one of the names and different content.
        """
        owners = self._find_removable_files(old_entries)
        with ExitStack() as stack:
            staged = {}
            states = {}
            for name, write_file in files.items():
                target = self.path / name
                staged[name] = stack.enter_context(make_temporary_path(target, self._staging_path))
                write_file(staged[name])
                states[name] = read_file_state(staged[name])
            changed = [name for name in files if not self.is_unmodified(name, states[name])]
            for name in files.keys() - changed:
                owners.pop(name, None)
                status = (self.path / name).stat()
                states[name] = FileState(states[name].digest, status.st_size, status.st_mtime_ns)
            conflicts = [name for name in changed if name not in owners and self._exists(name)]
            new_entry = replace(new_entry, files=states)
            if not conflicts:
                for name in files:
                    restrict_permissions(
                        staged[name] if name in changed else self.path / name, sources
                    )
                if not changed and _is_only_entry(new_entry, old_entries):
                    return old_entries[0]
                arrivals = {name: staged[name] for name in changed}
                self._commit(old_entries, owners, preserved_ids, new_entry, arrivals)
        if conflicts:  # raised outside the block, which would convert it to OutputError
            raise FileExistsError(
                f"{self.path / conflicts[0]} already exists and was left as it is."
            )
        if files:
            restrict_permissions(self.log.path, sources)
        return new_entry

    def _exists(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def _find_removable_files(self, entries: Sequence[LogEntry]) -> dict[str, LogEntry]:
        """Return the entry of each unmodified file of `entries` that no other entry shares."""
        entry_ids = {entry.id for entry in entries}
        owners = {}
        for entry in entries:
            for name, state in entry.files.items():
                is_shared = any(
                    other.id not in entry_ids and other.files[name].digest == state.digest
                    for other in self.log.find_entries(name)
                )
                if not is_shared and name not in owners and self.is_unmodified(name, state):
                    owners[name] = entry
        return owners

    def _commit(
        self,
        old_entries: Sequence[LogEntry],
        owners: Mapping[str, LogEntry],
        preserved_ids: Collection[str],
        new_entry: LogEntry,
        arrivals: Mapping[str, Path],
    ) -> None:
        """Move the files `owners` out and the files `arrivals` in, and update the log."""
        destinations = {name: self._staging_path / make_entry_id() for name in owners}
        added_entries = [new_entry]
        for entry in old_entries:
            if entry.id in preserved_ids:
                names = [name for name, owner in owners.items() if owner is entry]
                renamed = {name: self._choose_outdated_name(name) for name in names}
                destinations |= {name: self.path / renamed[name] for name in names}
                outdated = {renamed[name]: entry.files[name] for name in names}
                added_entries.append(_make_remainder(replace(entry, id=make_entry_id()), outdated))
        for entry in added_entries:
            self.log.save_entry(entry)

        # The main file leaves first and arrives last, so that no program opens half a recording.
        moves = [(self.path / name, destination) for name, destination in destinations.items()]
        moves += [(staged, self.path / name) for name, staged in reversed([*arrivals.items()])]
        try:
            self._move_files([move for move in moves if move[0] != move[1]])
        except OutputError:
            for entry in added_entries:
                self._forget_missing_files(entry)
            raise
        for entry in old_entries:
            self._forget_missing_files(entry)
        for name, destination in destinations.items():
            if destination.parent == self._staging_path:
                with suppress(OSError):
                    destination.unlink()
                self._remove_empty_parents(name)
            elif destination != self.path / name:
                self.outdated_files.append(destination)

    def _choose_outdated_name(self, name: str) -> str:
        if name.endswith(OUTDATED_SUFFIX):
            return name
        stems = (name if number == 1 else f"{name}.{number}" for number in count(1))
        candidates = (stem + OUTDATED_SUFFIX for stem in stems)
        return next(candidate for candidate in candidates if not self._exists(candidate))

    def _move_files(self, moves: Iterable[tuple[Path, Path]]) -> None:
        """Rename each source to its destination. After an error or an interrupt, undo all."""
        with ExitStack() as rollback:
            for source, destination in moves:
                target = destination if source.parent == self._staging_path else source
                with translate_write_errors(target):
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    try:
                        os.replace(source, destination)
                    except PermissionError as error:
                        cause = f"{error.strerror}. Close any program that has it open"
                        raise OutputError(error.errno, cause, str(target)) from error
                rollback.callback(_undo_move, source, destination)
            rollback.pop_all()

    def _forget_missing_files(self, entry: LogEntry) -> None:
        """Reduce `entry` to the files that still exist and that no other entry lists."""
        remaining = {
            name: state
            for name, state in entry.files.items()
            if self._exists(name) and len(self.log.find_entries(name)) == 1
        }
        self.log.save_entry(_make_remainder(entry, remaining))

    def _remove_empty_parents(self, name: str) -> None:
        for parent in Path(name).parents[:-1]:
            self._remove_if_empty(self.path / parent)

    @staticmethod
    def _remove_if_empty(directory: Path) -> None:
        with suppress(OSError):
            directory.rmdir()


def _is_only_entry(entry: LogEntry, entries: Sequence[LogEntry]) -> bool:
    """Return whether `entries` consists of `entry`, under any id."""
    return [replace(each, id=entry.id) for each in entries] == [entry]


def _make_remainder(entry: LogEntry, files: dict[str, FileState]) -> LogEntry:
    """Return an entry that accounts for `files`, which are no valid output."""
    return replace(entry, files=files, timing="", inputs="")


def _undo_move(source: Path, destination: Path) -> None:
    with suppress(OSError):  # the log has both versions, so the writer can remove what remains
        os.replace(destination, source)
