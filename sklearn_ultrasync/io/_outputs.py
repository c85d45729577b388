"""Output files: checks before any work, permissions, locks and atomic writes."""

import filecmp
import hashlib
import os
import secrets
import stat
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

import filelock

from ..exceptions import OutputError, UsageError
from ._files import translate_write_errors

#: A function that writes and verifies one file at the path that it is given.
FileWriter = Callable[[Path], object]
#: The writers of a group of files, by file name.
FileWriters = dict[str, FileWriter]
_PROBE_BYTES = 1 << 16


def check_output_file(
    path: Path, suffixes: Sequence[str], is_replaceable: Callable[[Path], bool] | None = None
) -> None:
    """Raise UsageError unless a file may be written to `path`.

    Parameters
    ----------
    path : pathlib.Path
        The output file.
    suffixes : sequence of str
        The permitted suffixes in lower case. The error message names the first.
    is_replaceable : callable, optional
        Returns whether an existing file contains no user data. Without it, only an empty file
        may be replaced.
    """
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"The name {path} must end in {suffixes[0]}.")
    _check_writable(path.parent)
    if not os.path.lexists(path):
        return
    if not path.is_file():
        raise UsageError(f"{path} exists and is not a plain file. Choose another name.")
    if path.stat().st_size and not (is_replaceable and is_replaceable(path)):
        detail = ", and is not as this program left it" if is_replaceable else ""
        raise UsageError(f"{path} already exists{detail}. Move it, or choose another name.")


def check_output_directory(directory: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise UsageError unless files may be written under `directory`.

    Parameters
    ----------
    directory : pathlib.Path
        The output directory, which need not exist.
    inputs : iterable of pathlib.Path
        Paths that must be outside it.
    """
    _check_writable(directory)
    if not directory.exists():
        return
    resolved = {Path(os.path.realpath(path)) for path in inputs}
    ancestors = {ancestor for path in resolved for ancestor in (path, *path.parents)}
    if get_file_id(directory) in map(get_file_id, ancestors):
        raise UsageError(f"{directory} holds the recordings. Choose another folder.")


def get_file_id(path: Path) -> Hashable:
    """Return a key that is equal for all paths of one file, such as those that differ in case.

    Parameters
    ----------
    path : pathlib.Path
        A file or directory, which need not exist.

    Returns
    -------
    hashable
        What :func:`os.path.samefile` compares, or else the resolved path.
    """
    with suppress(OSError):
        status = os.stat(path)
        if status.st_ino:  # some network drives give every file the number 0
            return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))


def find_common_directory[PathT: PurePath](directories: Iterable[PathT]) -> PathT:
    """Find the deepest directory that contains the first of `directories` and all on its drive.

    Parameters
    ----------
    directories : iterable of pathlib.PurePath
        At least one absolute path.

    Returns
    -------
    pathlib.PurePath
        That directory. Paths on other drives have no directory in common with it.

    Examples
    --------
    >>> from pathlib import PureWindowsPath
    >>> find_common_directory(map(PureWindowsPath, ["C:/a/b", "D:/x", "c:/a/c"]))
    PureWindowsPath('C:/a')
    """
    common, *others = dict.fromkeys(directories)
    for directory in others:
        ancestors = (common, *common.parents)
        common = next((each for each in ancestors if directory.is_relative_to(each)), common)
    return common


def restrict_permissions(path: Path, sources: Iterable[Path]) -> None:
    """Remove each permission of the group and of others that any source lacks.

    Parameters
    ----------
    path : pathlib.Path
        An output file or directory.
    sources : iterable of pathlib.Path
        The files or directories that it derives from. Missing ones are ignored.
    """
    mode = stat.S_IMODE(path.stat().st_mode)
    restricted = mode
    for source in sources:
        with suppress(OSError):
            restricted &= source.stat().st_mode | ~(stat.S_IRWXG | stat.S_IRWXO)
    if restricted != mode:
        with suppress(OSError):  # FAT volumes and some network drives have no modes
            path.chmod(restricted)


def _check_writable(directory: Path) -> None:
    """Check `directory`, or its nearest existing ancestor if it does not exist."""
    directory = Path(os.path.abspath(directory))
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not os.path.exists(existing):
        raise UsageError(f"{existing} is a link that leads nowhere, or back to itself.")
    if not existing.is_dir():
        raise UsageError(f"{existing} is a file, and a folder is needed.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"{existing} may not be written to. Choose another folder.")


@contextmanager
def make_temporary_path(target: Path, directory: Path) -> Iterator[Path]:
    """Yield a hidden path in `directory`, and then delete it. Errors name `target`."""
    temporary = directory / f".ultrasync-{secrets.token_hex(8)}.tmp"
    try:
        with translate_write_errors(temporary):
            directory.mkdir(parents=True, exist_ok=True)
            try:
                yield temporary
            except RuntimeError:
                # torch and libsndfile hide the OSError of a full disk. Another write raises it.
                with temporary.open("ab") as file:
                    file.write(bytes(_PROBE_BYTES))
                raise
    except OutputError as error:
        if error.filename == str(temporary):
            error.filename = str(target)
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def _has_conflict(target: Path, temporary: Path) -> bool:
    """Return whether `target` exists and is not a file with the content of `temporary`."""
    is_equal = target.is_file() and filecmp.cmp(temporary, target, shallow=False)
    return os.path.lexists(target) and not is_equal


@contextmanager
def write_atomically(
    path: str | os.PathLike[str], *, overwrite: bool = True, sources: Iterable[Path] = ()
) -> Iterator[Path]:
    """Provide a temporary path, and rename it to `path` if the block succeeds.

    Parameters
    ----------
    path : path-like
        The output file. A link at this path is replaced, never the file that it points to.
    overwrite : bool, default=True
        If False, an existing file is kept, and raises FileExistsError unless it is identical.
    sources : iterable of pathlib.Path, optional
        Files whose permissions the output must not exceed.

    Yields
    ------
    pathlib.Path
        The path to write to.
    """
    target = Path(path)
    with make_temporary_path(target, target.parent) as temporary:
        yield temporary
        restrict_permissions(temporary, sources)
        has_conflict = not overwrite and _has_conflict(target, temporary)
        if overwrite or not os.path.lexists(target):
            temporary.replace(target)
    if has_conflict:  # raised outside the block, which would convert it to OutputError
        raise FileExistsError(f"{target} already exists and was left as it is.")


def compute_file_digest(path: Path) -> str:
    """Compute the SHA-256 digest of a file.

    Parameters
    ----------
    path : pathlib.Path
        The file.

    Returns
    -------
    str
        The digest in hexadecimal.
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def acquire_lock(lock_path: Path, output: Path) -> Iterator[None]:
    """Hold the exclusive right to write an output, or raise UsageError if another run holds it.

    Parameters
    ----------
    lock_path : pathlib.Path
        The lock file, which is deleted afterwards.
    output : pathlib.Path
        The file or directory that error messages name.
    """
    lock = filelock.FileLock(lock_path, blocking=False, thread_local=False)
    with translate_write_errors(output):
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(filelock.Timeout):
            lock.acquire()
    if not lock.is_locked:
        raise UsageError(f"Another run is writing {output}. Wait, or choose another name.")
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot delete an open file
            os.unlink(lock_path)
        lock.release()
