"""Plan the complete copy of each recording for a data set."""

import errno
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .. import __version__
from ..audit import ReadOnlyRow
from ..exceptions import OutputError, RecordingError
from ..io import FileWriters, is_spline_file, list_directory
from ..utterance import Utterance
from ._contents import list_source_files, make_data_set_files
from ._origins import Origin, compute_digest

#: Copies may be larger than their originals, as when gaps are filled or audio is added.
_COPY_SIZE_FACTOR = 1.1
_RESERVED_BYTES = 10_000_000
_STEM_END = re.compile(r"[._]")


class CopyPlan(NamedTuple):
    """The copy of one recording.

    Attributes
    ----------
    files : dict
        The function that writes each file, by name. The main file is first.
    sources : list of pathlib.Path
        The files that they derive from.
    inputs : str
        A digest of everything that their content and permissions depend on.
    size : int
        The total size in bytes of the sources that are the recording's own.
    """

    files: FileWriters
    sources: list[Path]
    inputs: str
    size: int


def plan_copy(utterance: Utterance, row: ReadOnlyRow, origin: Origin) -> CopyPlan:
    """Prepare the copy of a recording on its resolved time map, without writing anything.

    Parameters
    ----------
    utterance : Utterance
        The recording.
    row : mapping
        Its report row, with the decision applied.
    origin : Origin
        The result of :func:`make_origin`.

    Returns
    -------
    CopyPlan
        The arguments of :meth:`OutputWriter.write_files`.
    """
    files = make_data_set_files(utterance, row)
    sources = list_source_files(utterance, files)
    images = [image for path in sources if path.is_dir() for image in path.iterdir()]
    statuses = {path: path.stat() for path in (*sources, *images)}
    versions = [(each.st_size, each.st_mtime_ns, each.st_mode) for each in statuses.values()]
    signals = (origin.content, origin.timing, row["action"], utterance.prompt)
    inputs = compute_digest((__version__, signals, list(files), sorted(versions)))
    recorder_paths = set() if utterance.audio.paths else set(sources) - {origin.path}
    size = sum(each.st_size for path, each in statuses.items() if path not in recorder_paths)
    return CopyPlan(files, sources, inputs, size)


def check_free_space(directory: Path, plans: Iterable[CopyPlan]) -> None:
    """Raise OutputError if some copies would not fit into an output directory.

    Parameters
    ----------
    directory : pathlib.Path
        An existing directory.
    plans : iterable of CopyPlan
        The copies that remain to be written.
    """
    source_bytes = sum(plan.size for plan in plans)
    required_bytes = _COPY_SIZE_FACTOR * source_bytes + _RESERVED_BYTES
    free_bytes = shutil.disk_usage(directory).free
    if source_bytes and required_bytes > free_bytes:
        cause = (
            f"It needs about {required_bytes / 1e6:,.0f} MB, "
            f"and {free_bytes / 1e6:,.0f} MB are free"
        )
        raise OutputError(errno.ENOSPC, cause, str(directory))


def find_omitted_files(
    recordings: Iterable[Path], plans: dict[Path, CopyPlan]
) -> dict[Path, list[str]]:
    """Find the spline exports and the files named after a recording that are in no copy.

    Parameters
    ----------
    recordings : iterable of pathlib.Path
        All recordings. A file belongs to the one with the longest stem that its name starts with.
    plans : dict
        The copy of each recording that has one.

    Returns
    -------
    dict
        The sorted file names for each key of `plans`.
    """
    recordings = set(recordings)
    by_stem = {(path.parent, path.stem.casefold()): path for path in sorted(recordings)}
    by_stem |= {(path.parent, path.stem.casefold()): path for path in plans}
    used_paths = recordings.union(*(plan.sources for plan in plans.values()))
    omitted: dict[Path, list[str]] = {path: [] for path in plans}
    for directory in {path.parent for path in plans}:
        for name in sorted(list_directory(directory).names):
            stems = [name[: match.start()].casefold() for match in _STEM_END.finditer(name)]
            owners = [by_stem[directory, stem] for stem in stems if (directory, stem) in by_stem]
            if directory / name in used_paths:
                continue
            if owners:
                owners = owners[-1:]
            elif _is_readable_spline_file(directory / name):  # of the whole recording session
                owners = [path for path in plans if path.parent == directory]
            for owner in filter(omitted.__contains__, owners):
                omitted[owner].append(name)
    return omitted


def _is_readable_spline_file(path: Path) -> bool:
    try:
        return is_spline_file(path)
    except RecordingError:
        return False
