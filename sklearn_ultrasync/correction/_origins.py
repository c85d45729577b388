"""Identify the recording that an output derives from, wherever either has moved."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

from ..audit import ReadOnlyRow, compute_fingerprint, get_resolved_time_map
from ..io import find_common_directory
from ..utterance import Utterance

#: A digest of a time map needs no true frame rate, and a missing recording has none.
_DIGEST_FPS = 100.0


class Origin(NamedTuple):
    """A recording that may have outputs.

    Attributes
    ----------
    path : pathlib.Path
        Its main file, which need not exist.
    content : str
        A digest of its signals, or empty if they cannot be read.
    timing : str
        A digest of its resolved time map.
    fingerprint : str
        Its fingerprint in the report, if it has one.
    main_names : tuple of str
        The names that its main output can have. They identify its outputs after a move in a log
        of version 1, which has no other key than the absolute path.
    """

    path: Path
    content: str = ""
    timing: str = ""
    fingerprint: str = ""
    main_names: tuple[str, ...] = ()


def make_origin(utterance: Utterance | None, row: ReadOnlyRow) -> Origin:
    """Describe a recording for :class:`OutputWriter`.

    Parameters
    ----------
    utterance : Utterance or None
        The recording, or None if it is missing or has changed.
    row : mapping
        Its report row.

    Returns
    -------
    Origin
        With a `content` that does not depend on the stored offset.
    """
    audio = row.get("audio", "")
    content = compute_fingerprint(replace(utterance, offset_ms=None), audio) if utterance else ""
    time_map = get_resolved_time_map(row, _DIGEST_FPS)
    timing = compute_digest((time_map, row.get("fan", ""), Path(audio).name))
    return Origin(Path(row["path"]), content, timing)


def compute_digest(value: object) -> str:
    """Return a short digest of the ``repr`` of `value`."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def compute_location(kind: str, recording: Path) -> str:
    """Return the digest of the path of `recording` that both versions of the log store."""
    return hashlib.sha256(os.fsencode(kind + os.path.realpath(recording))).hexdigest()


def find_root[PathT: PurePath](paths: Sequence[PathT], root: PathT | None = None) -> PathT:
    """Return the directory that outputs mirror: `root`, or the deepest above all `paths`."""
    directory = root or find_common_directory(path.parent for path in paths)
    is_image_sequence = directory in paths  # such a directory is itself a recording
    return directory.parent if is_image_sequence else directory


def mirror_directories[PathT: PurePath](
    directories: Iterable[PathT], root: PathT
) -> dict[PathT, PurePath]:
    """Return the relative path in an output directory that mirrors each of `directories`.

    Directories outside `root` go under one that is named for their drive.

    Examples
    --------
    >>> from pathlib import PureWindowsPath
    >>> directories = map(PureWindowsPath, ["C:/study/a", "D:/old/b", "D:/old/c"])
    >>> mirrored = mirror_directories(directories, PureWindowsPath("C:/study"))
    >>> [path.as_posix() for path in mirrored.values()]
    ['a', 'drive-D/b', 'drive-D/c']
    """
    mirrored = {}
    outside_by_drive = defaultdict(list)
    for directory in dict.fromkeys(directories):
        if directory.is_relative_to(root):
            mirrored[directory] = PurePath(*directory.relative_to(root).parts)
        else:
            outside_by_drive[directory.drive.upper()].append(directory)
    for drive, outside in outside_by_drive.items():
        prefix = "-".join(["drive", *re.findall(r"\w+", drive)])
        common = find_common_directory(outside)
        for directory in outside:
            mirrored[directory] = PurePath(prefix, *directory.relative_to(common).parts)
    return mirrored
