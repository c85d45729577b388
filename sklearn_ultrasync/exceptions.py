"""The exceptions and warnings of this package, and the import of optional dependencies."""

import importlib
import re
from types import ModuleType

#: The dynamic loaders of Linux and Windows, and torch's allocator, raise no MemoryError.
_OUT_OF_MEMORY_PATTERN = re.compile(
    "failed to map segment|cannot map zero-fill pages|(cannot|can't) allocate memory"
    "|not enough memory|std::bad_alloc|paging file is too small",
    re.IGNORECASE,
)


class RecordingError(ValueError):
    """A recording cannot be read. The message names the file and the cause."""


class UsageError(ValueError):
    """The arguments are invalid or conflict with existing files. Nothing has been written."""


class OutputError(OSError):
    """An output cannot be written. The arguments are ``errno``, ``strerror`` and ``filename``."""

    def __str__(self) -> str:
        return f"{self.filename}: cannot be written. {self.strerror}."


class RecordingWarning(UserWarning):
    """A recording was read partially or was skipped."""


_INSTALL_EXTRA = 'In the sklearn-ultrasync source directory, run: pip install ".[{}]"'
#: The installation instructions of each optional dependency, by its top-level module.
_INSTALL_INSTRUCTIONS = {
    "distributed": _INSTALL_EXTRA.format("dask"),
    "matplotlib": _INSTALL_EXTRA.format("plot"),
    "xgboost": _INSTALL_EXTRA.format("xgboost"),
    "pocketsphinx": "It aligns prompts, and needs a C compiler to install. Either put a TextGrid "
    "with phone labels beside each recording, or install it. " + _INSTALL_EXTRA.format("align"),
    "h5py": "It reads the weights of ultrasync-2019, and has no wheel for Python 3.15. In the "
    "sklearn-ultrasync source directory, run: uv tool install --python 3.14 .",
}


def import_optional(module: str) -> ModuleType:
    """Import an optional dependency.

    Parameters
    ----------
    module : str
        The absolute name of the module.

    Returns
    -------
    ModuleType
        The imported module.

    Raises
    ------
    ImportError
        With installation instructions, if the module cannot be imported.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs the package {package}. {_INSTALL_INSTRUCTIONS[package]}"
        ) from error


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error`, or an exception that led to it, reports a failed allocation."""
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY_PATTERN.search(str(error)):
        return True
    cause = error.__cause__ or error.__context__
    return cause is not None and is_out_of_memory(cause)
