"""A disk cache of each utterance's features, shared by folds, grid points and processes.

The cache is either a directory that the user names, or a temporary directory that is private,
limited in size, and deleted when the last process that wrote to it exits.
"""

import atexit
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import platformdirs

from ..io import write_atomically

#: True is the temporary directory, False is no cache, and a path is a persistent directory.
type CacheSetting = bool | str | os.PathLike[str]

MAX_TEMPORARY_BYTES = 32 * 2**30
_MIN_FREE_DISK_BYTES = 2 * 2**30
#: A process writes this much before it measures the directory's size again.
_SIZE_CHECK_INTERVAL_BYTES = 2**27
_STALE_DIRECTORY_AGE_S = 3 * 24 * 3600
#: Bounds the file handles and the address space of memory maps.
_MAX_MAPPED_FILES = 128

#: Neither a killed program nor a pool's worker runs its exit handlers, but this script's standard
#: input closes however its parent exits. The last writer's script deletes the directory.
_CLEANUP_SCRIPT = """
import pathlib, shutil, sys
sys.stdin.read()
marker_path = pathlib.Path(sys.argv[1])
marker_path.unlink(missing_ok=True)
if not any(marker_path.parent.glob("*.writer")):
    shutil.rmtree(marker_path.parent, ignore_errors=True)
"""


def create_cache_directory(setting: CacheSetting) -> None:
    """Create the directory that a ``cache`` parameter names, so that an invalid one fails early."""
    if not isinstance(setting, bool):
        Path(setting).mkdir(mode=0o700, parents=True, exist_ok=True)


def load_or_compute(
    setting: CacheSetting,
    get_key: Callable[[], str],
    compute: Callable[[], np.ndarray],
    *,
    training: bool,
) -> np.ndarray:
    """Return a cached array, and compute it if its entry is missing or corrupt.

    Parameters
    ----------
    setting : bool or path-like
        A transformer's ``cache`` parameter.
    get_key : callable
        Returns the entry's key. Hashing is slow, so it is called only if a cache is in use.
    compute : callable
        Returns the array.
    training : bool
        The temporary directory stores only arrays that are read for training, so prediction
        leaves no client's speech on disk. A named directory stores every array.

    Returns
    -------
    ndarray
        A read-only memory map on a cache hit.
    """
    if setting is False:
        return compute()
    if setting is True:
        directory = get_temporary_directory()
        if not training and not directory.is_dir():
            return compute()
    else:
        directory = Path(setting).absolute()

    path = directory / f"{get_key()}.npy"
    with suppress(OSError, ValueError, EOFError):
        return _map_file(path)

    values = compute()
    # A full disk, or another machine's directory in a pickle, costs speed but not the result.
    with suppress(OSError):
        create_cache_directory(setting)
        if setting is not True or (training and _reserve_temporary_space(values.nbytes)):
            with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                np.save(file, values)
    return values


@lru_cache(maxsize=_MAX_MAPPED_FILES)
def _map_file(path: Path) -> np.ndarray:
    """Memory-map an entry, so that a batch reads only its own windows."""
    return np.asarray(np.load(path, mmap_mode="r"))


def _get_temporary_root() -> Path:
    return platformdirs.user_cache_path("sklearn-ultrasync") / "features"


def get_temporary_directory() -> Path:
    """Return the cache directory that this program shares with its worker processes."""
    owner = multiprocessing.parent_process() or multiprocessing.current_process()
    return _get_temporary_root() / f"run-{owner.pid}"


class _TemporaryDirectoryWriter:
    """One process's quota in the temporary directory, and its cleanup process."""

    def __init__(self, directory: Path, pid: int) -> None:
        self._directory = directory
        self._marker_path = directory / f"{pid}.writer"
        self._quota_bytes = 0
        _start_cleanup_process(self._marker_path)
        _remove_stale_directories()

    def reserve_space(self, byte_count: int) -> bool:
        """Create the directory, and return whether `byte_count` more bytes fit in it."""
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._marker_path.touch()
        if byte_count > self._quota_bytes:
            used_bytes = sum(entry.stat().st_size for entry in os.scandir(self._directory))
            self._quota_bytes = min(
                MAX_TEMPORARY_BYTES - used_bytes,
                shutil.disk_usage(self._directory).free - _MIN_FREE_DISK_BYTES,
                byte_count + _SIZE_CHECK_INTERVAL_BYTES,
            )
        self._quota_bytes -= byte_count
        return self._quota_bytes >= 0


#: The process ID is part of the key, so a forked child gets its own writer.
_get_writer = cache(_TemporaryDirectoryWriter)


def _reserve_temporary_space(byte_count: int) -> bool:
    return _get_writer(get_temporary_directory(), os.getpid()).reserve_space(byte_count)


def _start_cleanup_process(marker_path: Path) -> None:
    read_descriptor, _ = os.pipe()  # the write end stays open until this process exits
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _CLEANUP_SCRIPT, marker_path],
        stdin=read_descriptor,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C must not reach it
    )
    os.close(read_descriptor)
    process.returncode = 0  # it outlives this process, so Popen must not wait for it or warn


def _remove_stale_directories() -> None:
    """Remove the directories of runs whose cleanup never ran, such as after a power failure."""
    for directory in _get_temporary_root().glob("run-*"):
        if time.time() - directory.stat().st_mtime > _STALE_DIRECTORY_AGE_S:
            shutil.rmtree(directory, ignore_errors=True)


@atexit.register
def _close_cache() -> None:
    _map_file.cache_clear()  # Windows cannot delete a mapped file
    if multiprocessing.parent_process() is None:
        shutil.rmtree(get_temporary_directory(), ignore_errors=True)
