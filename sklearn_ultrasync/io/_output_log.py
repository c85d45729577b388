"""The log of an output directory: which files this package wrote there, and from what.

The hidden file ``.ultrasync-log`` has one JSON object in each line. The first states the format's
version. Each other is a :class:`LogEntry`, which replaces any earlier one with its ``id``; one
without files is a deletion. Paths are relative to the directory, so that it can move.
"""

import json
import os
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..exceptions import UsageError
from ._files import translate_write_errors
from ._outputs import compute_file_digest, make_temporary_path, restrict_permissions

LOG_NAME = ".ultrasync-log"
#: Marks a withdrawn copy that is not deleted, because its original cannot be found.
OUTDATED_SUFFIX = ".outdated"
_VERSION = 2
_VERSION_1_LOG_NAME = ".ultrasync-written"
_VERSION_1_MANIFEST_DIGEST_NAME = ".manifest.csv.sha256"
_VERSION_1_NAMES = (_VERSION_1_LOG_NAME, _VERSION_1_MANIFEST_DIGEST_NAME, ".ultrasync-finished")


class FileState(NamedTuple):
    """The SHA-256 digest, size and modification time of a file when it was written."""

    digest: str
    size: int = -1
    mtime_ns: int = -1


def read_file_state(path: Path) -> FileState:
    """Return the current state of a file."""
    status = path.stat()
    return FileState(compute_file_digest(path), status.st_size, status.st_mtime_ns)


def make_entry_id() -> str:
    """Return a random identifier."""
    return secrets.token_hex(8)


@dataclass(frozen=True)
class LogEntry:
    """Files that are written and removed together.

    Attributes
    ----------
    kind : str
        The kind of output, so that several can share a directory. Empty in version 1.
    files : dict of str to FileState
        By POSIX path relative to the output directory.
    report : str
        The id of the report that the files derive from, if any.
    recording : str
        The recording's path relative to the mirrored root.
    location : str
        A digest of the recording's absolute path, which can contain a client's name. Empty for
        files that belong to no one recording.
    content : str
        A digest of the recording's signals.
    fingerprint : str
        The recording's fingerprint in the report, which is known even if the recording is missing.
    timing : str
        A digest of the timing that the files have.
    inputs : str
        A digest of everything that the files depend on.
    id : str
        Unique in the log.
    """

    kind: str
    files: dict[str, FileState] = field(default_factory=dict)
    report: str = ""
    recording: str = ""
    location: str = ""
    content: str = ""
    fingerprint: str = ""
    timing: str = ""
    inputs: str = ""
    id: str = field(default_factory=make_entry_id)


class OutputLog:
    """The entries of an output directory's log. A log of version 1 is converted as it is read.

    Parameters
    ----------
    directory : pathlib.Path
        The output directory, which need not exist.

    Attributes
    ----------
    entries : dict of str to LogEntry
        By id.
    is_changed : bool
        Whether lines have been appended since the log was read or compacted.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = directory / LOG_NAME
        self.entries: dict[str, LogEntry] = {}
        self.is_changed = False
        self._ids_by_name: dict[str, set[str]] = defaultdict(set)
        for entry in (*_read_version_1(directory), *_read_entries(self.path)):
            self._index_entry(entry)

    def find_entries(self, name: str) -> list[LogEntry]:
        """Return the entries that list the file `name`."""
        return [self.entries[entry_id] for entry_id in sorted(self._ids_by_name.get(name, ()))]

    def save_entry(self, entry: LogEntry) -> None:
        """Add or replace `entry`, or delete it if it has no files."""
        if self.entries.get(entry.id) == (entry if entry.files else None):
            return
        self.is_changed = True
        with translate_write_errors(self.path), self.path.open("a", encoding="utf-8") as file:
            if not file.tell():
                file.write(json.dumps({"version": _VERSION}))
            # The leading line break ends any line that a killed process left incomplete.
            file.write("\n" + json.dumps(asdict(entry)))
        self._index_entry(entry)

    def has_version_1_files(self) -> bool:
        """Return whether the directory still has the state files of version 1."""
        return any((self.directory / name).exists() for name in _VERSION_1_NAMES)

    def compact(self, staging_directory: Path) -> None:
        """Rewrite the log with only its current entries, and delete the files of version 1."""
        lines = [{"version": _VERSION}, *map(asdict, self.entries.values())]
        with make_temporary_path(self.path, staging_directory) as temporary:
            temporary.write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")
            restrict_permissions(temporary, [self.path])
            os.replace(temporary, self.path)
        self.is_changed = False
        for name in _VERSION_1_NAMES:
            with translate_write_errors(self.directory / name):
                (self.directory / name).unlink(missing_ok=True)

    def _index_entry(self, entry: LogEntry) -> None:
        previous = self.entries.pop(entry.id, None)
        for name in previous.files if previous else ():
            self._ids_by_name[name].discard(entry.id)
        if entry.files and all(map(_is_inside, entry.files)):
            self.entries[entry.id] = entry
            for name in entry.files:
                self._ids_by_name[name].add(entry.id)


def _is_inside(name: str) -> bool:
    return ".." not in Path(name).parts and not Path(name).anchor


def _read_json_lines(path: Path) -> Iterator[Any]:
    with suppress(FileNotFoundError, NotADirectoryError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):  # a killed process leaves an incomplete line
                yield json.loads(line)


def _read_entries(path: Path) -> Iterator[LogEntry]:
    for fields in _read_json_lines(path):
        if isinstance(fields, dict) and fields.get("version", _VERSION) != _VERSION:
            raise UsageError(f"{path.parent} was written by a later release. Upgrade this program.")
        with suppress(TypeError, KeyError, AttributeError):
            files = {name: FileState(*state) for name, state in fields["files"].items()}
            yield LogEntry(**fields | {"files": files})


def _read_version_1(directory: Path) -> Iterator[LogEntry]:
    """Convert the lines ``[location, {name: digest}]``, and the manifest's digest file."""
    files_by_location: dict[str, dict[str, FileState]] = {}
    for line in _read_json_lines(directory / _VERSION_1_LOG_NAME):
        with suppress(ValueError, TypeError):
            location, digests = line
            earlier = files_by_location.get(location, {})
            outdated = {
                name.removesuffix(OUTDATED_SUFFIX) + OUTDATED_SUFFIX: state
                for name, state in earlier.items()
            }
            files = {name: state for name, state in outdated.items() if (directory / name).exists()}
            files |= {name: FileState(digest) for name, digest in dict(digests).items()}
            files_by_location[location] = files
    for location, files in files_by_location.items():
        is_shared = any(name.endswith(".clips.TextGrid") for name in files)
        yield LogEntry("", files, location="" if is_shared else location, id=location)
    with suppress(FileNotFoundError, NotADirectoryError):
        text = (directory / _VERSION_1_MANIFEST_DIGEST_NAME).read_text("utf-8", "replace")
        for digest in text.split():
            yield LogEntry("", {"manifest.csv": FileState(digest)}, id=digest)


def list_output_files(directory: Path, report_id: str | None = None) -> set[Path]:
    """List the files that this package wrote under an output directory.

    Parameters
    ----------
    directory : pathlib.Path
        Any directory.
    report_id : str, optional
        List only the outputs of this report.

    Returns
    -------
    set of pathlib.Path
        The files in the directory's log, modified or not. Empty if it has no readable log.
    """
    try:
        entries = OutputLog(directory).entries.values()
    except OSError, UsageError:
        return set()
    return {
        directory / name
        for entry in entries
        if report_id in (None, entry.report)
        for name in entry.files
    }


def find_report_outputs(paths: Iterable[Path], report_id: str) -> set[Path]:
    """Find the files among `paths` that were written from a report.

    Parameters
    ----------
    paths : iterable of pathlib.Path
        Absolute paths of recordings.
    report_id : str
        The id of the report.

    Returns
    -------
    set of pathlib.Path
        The paths that the log of a directory above them attributes to that report.
    """
    candidates = set(paths)
    parents = {path.parent for path in candidates}
    ancestors = {ancestor for parent in parents for ancestor in (parent, *parent.parents)}
    logged = [ancestor for ancestor in ancestors if os.path.exists(ancestor / LOG_NAME)]
    return candidates & {path for each in logged for path in list_output_files(each, report_id)}
