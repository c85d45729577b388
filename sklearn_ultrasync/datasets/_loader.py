"""Find the recordings under a directory, and parse their metadata from their paths."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..exceptions import RecordingError, RecordingWarning
from ..io import (
    DirectoryListing,
    Fan,
    ReadOptions,
    Recorder,
    detect_format,
    list_directory,
    list_output_files,
    translate_read_errors,
)
from ..limits import check_range
from ..utterance import Unreadable, Utterance

PathLike = str | os.PathLike[str]

#: Directories at the root of a drive that the operating system does not let users read.
_SYSTEM_DIRECTORIES = ("$RECYCLE.BIN", "System Volume Information", "lost+found")
_FORMAT_NAMES = ".ult, video, DICOM loop or folder of numbered pictures"
_MAX_HALF_ANGLE_RAD = 1.58
_METADATA_FIELDS = ("dataset", "speaker", "session", "type")
#: Datasets whose stored offsets come from failed hardware synchronisation.
_UNTRUSTED_DATASETS = ("cleft", "ux2020")

_ULTRASUITE = "(?P<dataset>uxtd|uxssd|upx|cleft|ux2020)"
_SPEAKER = r"(?P<speaker>(?!core/)[^/]+)/"
_SESSION = r"(?:(?P<session>[^/]+)/)?"
_FILE = r"[^/]*?(?:(?<=\d)(?P<type>[A-F]))?\.[^./]+$"
_TAL_FILE = r"[^/]*?(?:_(?P<type>[a-z]+))?\.[^./]+$"
_TAL_PART = r"(?:samples/)?(?:core/|video/)?"
_TAL_SPEAKER = r"(?P<speaker>\d\d[fm][a-z])[-_/](?=\d{3})"
_TAL80 = {"dataset": "tal80"}
_TAL1 = {"dataset": "tal1", "speaker": "TaL1"}
#: Each path pattern, with the fields that it implies. The first match is used.
_KNOWN_LAYOUTS = [
    (re.compile(f"(?:^|/){pattern}", re.IGNORECASE), implied)
    for pattern, implied in (
        (f"core-{_ULTRASUITE}/(?:core/)?{_SPEAKER}{_SESSION}{_FILE}", {}),
        (f"{_ULTRASUITE}/core/{_SPEAKER}{_SESSION}{_FILE}", {}),
        # A clinic's directory may be named Cleft, so require UltraSuite's speaker and file names.
        (rf"{_ULTRASUITE}/(?P<speaker>\d\d[FM])/{_SESSION}(?=\d{{3}}[A-F]?\.){_FILE}", {}),
        (f"(?:tal80/{_TAL_PART}|samples/(?:core|video)/){_TAL_SPEAKER}{_TAL_FILE}", _TAL80),
        (f"tal80/{_TAL_PART}{_SPEAKER}{_TAL_FILE}", _TAL80),
        (rf"(?:tal1/{_TAL_PART}|samples/(?:core|video)/)(?P<session>day\d)[-_/]{_TAL_FILE}", _TAL1),
        (f"tal1/{_TAL_PART}(?P<session>[^/]+)/{_TAL_FILE}", _TAL1),
        (r"(?P<speaker>[^/]+)/(?:\d{3}(?P<type>[A-F])|[^/]*)\.[^./]+$", {}),
    )
]


def load_utterances(
    path: PathLike | Iterable[PathLike],
    *,
    layout: str | None = None,
    fan: Fan | Sequence[float] | None = None,
    audio: PathLike | Iterable[PathLike] | None = None,
    fps: float | None = None,
) -> list[Utterance]:
    """List the recordings under a directory, without reading their signals.

    Parameters
    ----------
    path : path-like or list of path-like
        Directories, which are searched recursively, or single ``.ult``, video or DICOM files.
        Copies that this package wrote into a subdirectory are skipped, if there are others.
    layout : str, optional
        The fields that the directories above each file name, such as ``"speaker/session"``, with
        ``*`` for a level to ignore. By default the layouts of UltraSuite and TaL are recognised,
        and elsewhere a file's directory is its speaker.
    fan : io.Fan or sequence of float, optional
        The geometry of the fan in screen captures. By default it is detected in each recording.
    audio : path-like or list of path-like, optional
        The files, in order, of a recorder that ran through the whole session. Each recording is
        then a clip to be located in that audio; its own audio and stored offset are ignored.
    fps : float, optional
        The frame rate of directories of numbered images, and of DICOM loops that state none.

    Returns
    -------
    list of Utterance
        Sorted by path. A recording with a missing or invalid file stays in the list with a
        warning, as does a directory that cannot be listed: reading it raises
        :class:`~sklearn_ultrasync.RecordingError`, ``estimate`` gives it an ``error`` row, and
        ``fit`` skips it.
    """
    roots = _to_path_list(path)
    layout_pattern = _compile_layout(layout) if layout else None
    checked_fan = None if fan is None else _check_fan(Fan(*fan))
    if fps is not None:
        check_range("fps", "frames a second", fps)
    recorder = None if audio is None else Recorder.open(_to_path_list(audio))
    recorder_paths = {file.path for file in recorder.files} if recorder else set()

    listings = {}
    for root in roots:
        absolute_root = Path(os.path.abspath(os.path.expanduser(root)))
        found = dict(_iter_recordings(absolute_root, skip_outputs=True))
        # A directory that holds only this package's outputs is a collection of data sets.
        found = found or dict(_iter_recordings(absolute_root, skip_outputs=False))
        for recording_path, listing in found.items():
            if recording_path not in recorder_paths:
                listings[recording_path] = listing
    if not listings:
        root_names = ", ".join(map(str, roots))
        raise FileNotFoundError(f"No recording ({_FORMAT_NAMES}) is in {root_names}.")

    options = ReadOptions(checked_fan, fps, recorder)
    return [
        _load_utterance(recording_path, listings[recording_path], layout_pattern, options)
        for recording_path in sorted(listings)
    ]


def _to_path_list(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _check_fan(fan: Fan) -> Fan:
    if not (0 <= fan.near < fan.far and 0 < fan.half_angle < _MAX_HALF_ANGLE_RAD):
        raise ValueError(
            f"The fan needs 0 <= near < far, and a half angle in radians up to 1.57; got {fan}."
        )
    return fan


def _iter_recordings(
    root: Path, *, skip_outputs: bool
) -> Iterator[tuple[Path, DirectoryListing | RecordingError]]:
    """Yield each recording with its listing, and each unreadable directory with its error.

    With `skip_outputs`, the files that output directories below `root` have logged are ignored.
    """
    if not root.exists():
        raise FileNotFoundError(f"{root} does not exist.")
    if root.is_file():
        # An explicitly named file is a recording, whatever other files its directory contains.
        if not _is_recording(root, _make_empty_listing(root.parent)):
            raise ValueError(f"{root} is not a recording; give the {_FORMAT_NAMES}.")
        yield root, list_directory(root.parent)
        return

    stack = [root]
    visited = set()  # resolved paths, because links can form cycles
    output_files: set[Path] = set()
    while stack:
        directory = stack.pop()
        resolved_path = os.path.realpath(directory)
        if resolved_path in visited:
            continue
        visited.add(resolved_path)
        if skip_outputs and directory != root:
            output_files |= list_output_files(directory)
        try:
            with translate_read_errors(directory):
                paths = set(directory.iterdir()) - output_files
                listing = DirectoryListing(directory, (path.name for path in paths))
                entries = {path for path in paths if path.name in listing.names}
                subdirectories = {entry for entry in entries if entry.info.is_dir()}
        except RecordingError as error:
            yield directory, error
            continue

        recordings = [file for file in entries - subdirectories if _is_recording(file, listing)]
        # Images next to other recordings are snapshots, not an image sequence.
        if not recordings and _is_recording(directory, listing):
            recordings = [directory]
        for recording_path in recordings:
            yield recording_path, listing
        for subdirectory in sorted(subdirectories, key=lambda path: path.name, reverse=True):
            if subdirectory.name not in _SYSTEM_DIRECTORIES:
                stack.append(subdirectory)


def _is_recording(path: Path, listing: DirectoryListing) -> bool:
    try:
        return detect_format(path, listing) is not None
    except Exception:  # _load_utterance repeats the detection, and reports the cause
        return True


def _make_empty_listing(directory: Path) -> DirectoryListing:
    """Return a listing with which format detection ignores the other files in `directory`."""
    return DirectoryListing(directory, names=())


def _load_utterance(
    path: Path,
    listing: DirectoryListing | RecordingError,
    layout: re.Pattern[str] | None,
    options: ReadOptions,
) -> Utterance:
    metadata = parse_path_metadata(path, layout)
    is_trusted = metadata["dataset"] not in _UNTRUSTED_DATASETS
    fields: dict[str, Any] = {**metadata, "path": path, "name": path.stem, "trusted": is_trusted}
    try:
        if isinstance(listing, RecordingError):
            raise listing
        recording_format = detect_format(path, listing)
        if recording_format is None:  # an explicitly named file
            recording_format = detect_format(path, _make_empty_listing(path.parent))
        assert recording_format
        return recording_format.read(path, listing, options, fields)
    except RecordingError as error:
        reason = str(error)
    except Exception as error:  # libraries raise arbitrary types, and none may end a batch
        cause = f"{type(error).__name__}: {error}".rstrip(":. ")
        reason = f"{path}: cannot be read ({cause})."
    warnings.warn(reason, RecordingWarning, stacklevel=4)
    return Utterance(Unreadable(reason), Unreadable(reason), **fields)


def parse_path_metadata(path: Path, layout: re.Pattern[str] | None = None) -> dict[str, str]:
    """Parse the dataset, speaker, session and type of a recording from its path.

    Parameters
    ----------
    path : pathlib.Path
        An absolute path.
    layout : re.Pattern, optional
        A pattern whose named groups override the fields from the known layouts.

    Returns
    -------
    dict
        ``dataset``, ``speaker``, ``session`` and ``type``. An unknown field is empty.
    """
    text = path.as_posix()
    if not path.suffix:  # the patterns require one, which DICOM files and directories can lack
        text += ".none"
    metadata = dict.fromkeys(_METADATA_FIELDS, "")
    for pattern, implied_fields in _KNOWN_LAYOUTS:
        match = pattern.search(text)
        if match:
            metadata |= match.groupdict("") | implied_fields
            break
    metadata["dataset"] = metadata["dataset"].lower()
    # UltraSuite's types are one capital letter, and TaL's are lower-case words.
    prompt_type = metadata["type"]
    metadata["type"] = prompt_type.upper() if len(prompt_type) == 1 else prompt_type.lower()

    layout_match = layout.search(text) if layout else None
    if layout_match:
        metadata |= layout_match.groupdict()
    return metadata


def _compile_layout(layout: str) -> re.Pattern[str]:
    """Compile a description of the directories above a file, such as ``"speaker/session"``."""
    levels = layout.strip("/").split("/")
    fields = [level for level in levels if level != "*"]
    has_duplicates = len(set(fields)) < len(fields)
    if has_duplicates or not set(fields) <= set(_METADATA_FIELDS):
        raise ValueError(
            f"layout must name the folders above a recording with {', '.join(_METADATA_FIELDS)} "
            f"or *, as in 'speaker/session'; got {layout!r}."
        )
    level_patterns = ["[^/]+" if level == "*" else f"(?P<{level}>[^/]+)" for level in levels]
    return re.compile("(?:^|/)" + "/".join(level_patterns) + "/[^/]+$")
