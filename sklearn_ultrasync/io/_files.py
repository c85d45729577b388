"""File access for all readers: error translation, text, directory listings and file sources."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import charset_normalizer

from ..exceptions import OutputError, RecordingError
from ..sources import Source

_TEXT_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_CACHED_LISTING_COUNT = 16


def _describe_error(error: Exception) -> str:
    cause = getattr(error, "strerror", None) or getattr(error, "error_string", None) or error
    return str(cause).rstrip(".")


@contextmanager
def translate_read_errors(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """Convert an OSError in the block into a RecordingError that names the file.

    Parameters
    ----------
    path : pathlib.Path
        The file that is being read.
    *errors : type
        Further exception types to convert, such as a decoding library's.
    """
    translated: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except RecordingError, OutputError:
        raise
    except translated as error:
        raise RecordingError(f"{path}: cannot be read ({_describe_error(error)}).") from error


@contextmanager
def translate_write_errors(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """Convert an OSError in the block into an OutputError that names the file.

    Parameters
    ----------
    path : pathlib.Path
        The file that is being written.
    *errors : type
        Further exception types to convert, such as an encoding library's.
    """
    translated: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except RecordingError, OutputError:
        raise
    except translated as error:
        error_number = getattr(error, "errno", None)
        raise OutputError(error_number, _describe_error(error), str(path)) from error


def read_bytes(path: Path) -> bytes:
    """Return the content of a file, or raise RecordingError."""
    with translate_read_errors(path):
        return path.read_bytes()


def read_text(path: Path, max_bytes: int = 1_000_000) -> tuple[str, str]:
    """Read a text file in UTF-8, UTF-16 with a byte order mark, or a Western Windows encoding.

    Parameters
    ----------
    path : pathlib.Path
        The file.
    max_bytes : int, default=1_000_000
        A larger file raises RecordingError.

    Returns
    -------
    text : str
        The content without any byte order mark.
    encoding : str
        The name of the Python codec.
    """
    with translate_read_errors(path):
        if path.stat().st_size > max_bytes:
            raise RecordingError(f"{path}: it is larger than the limit of {max_bytes:,} bytes.")
    # The library's language statistics misjudge phonetic symbols and tables of numbers. A sample
    # of one character disables them, so that valid UTF-8 is always read as UTF-8.
    match = charset_normalizer.from_bytes(
        read_bytes(path),
        cp_isolation=_TEXT_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        preemptive_behaviour=False,
    )[0]
    return str(match), match.encoding


def get_file_version(path: Path) -> tuple[int, ...]:
    """Return numbers that change with the file, on POSIX even if its mtime is restored."""
    with translate_read_errors(path):
        status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(frozen=True)
class FileSource(Source):
    """A signal that is stored in a file.

    Attributes
    ----------
    path : pathlib.Path
        The file, or the directory of an image sequence.
    loaded : tuple of int
        The file's version when the source was created. ``Pipeline(memory=)`` hashes attributes,
        so this distinguishes versions of the file in its cache.
    """

    path: Path
    loaded: tuple[int, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "loaded", get_file_version(self.path))

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def get_version(self) -> object:
        """Return a hashable value that changes whenever the stored data does."""
        return get_file_version(self.path)

    def get_identity(self) -> object:
        return repr(self), self.get_version()


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class DirectoryListing:
    """The visible entries of a directory, searchable regardless of case and Unicode normal form.

    Parameters
    ----------
    path : pathlib.Path
        The directory.
    names : iterable of str, optional
        The names of its entries. By default they are read from the file system.
    """

    def __init__(self, path: Path, names: Iterable[str] | None = None) -> None:
        self.path = path
        if names is None:
            names = os.listdir(path)
        self.names = {name for name in names if not name.startswith(".")}
        self._by_normalized_name = {_normalize_name(name): name for name in sorted(self.names)}

    def find(self, stem: str, *suffixes: str) -> Path | None:
        """Return the first result of :meth:`find_files`, or None."""
        return next(iter(self.find_files(stem, *suffixes)), None)

    def find_files(self, stem: str, *suffixes: str) -> list[Path]:
        """Find the entries that are named `stem` plus a suffix.

        Parameters
        ----------
        stem : str
            The start of the name.
        *suffixes : str
            The alternatives for the rest of the name, in ASCII.

        Returns
        -------
        list of pathlib.Path
            At most one entry for each suffix, in order. An exact match has priority.
        """
        normalized_stem = _normalize_name(stem)
        paths = []
        for suffix in suffixes:
            name: str | None = stem + suffix
            if name not in self.names:
                name = self._by_normalized_name.get(normalized_stem + suffix.lower())
            if name:
                paths.append(self.path / name)
        return paths


def list_directory(path: Path) -> DirectoryListing:
    """List a directory, reusing the last listing inside :func:`cache_listings`.

    Parameters
    ----------
    path : pathlib.Path
        The directory.

    Returns
    -------
    DirectoryListing
        Its visible entries.
    """
    return _listing_function.get()(path)


@contextmanager
def cache_listings() -> Iterator[None]:
    """List each directory once in this block, and not once for each of its recordings."""
    with _listing_function.set(lru_cache(_CACHED_LISTING_COUNT)(DirectoryListing)):
        yield


_listing_function: ContextVar[Callable[[Path], DirectoryListing]] = ContextVar(
    "listing_function", default=DirectoryListing
)
