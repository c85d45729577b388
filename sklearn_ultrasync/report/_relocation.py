"""Find the recordings of a report after a project was moved, renamed or copied."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from ..audit import compute_fingerprints
from ..io import list_output_files
from ._loading import load_recordings
from ._store import Record, ReportStore

_SAMPLE_COUNT = 5
_MAX_LEVELS_ABOVE_REPORT = 2


class _Move(NamedTuple):
    """A directory that has moved, together with everything around it."""

    old_directory: str
    new_directory: str

    def convert_path(self, path: str) -> str:
        # PureWindowsPath splits the paths of either platform.
        try:
            relative = PureWindowsPath(path).relative_to(self.old_directory, walk_up=True)
        except ValueError:  # it is on another drive, or is the name of a recording in memory
            return path
        return os.path.normpath(os.path.join(self.new_directory, *relative.parts))

    def convert_unless_left_behind(self, path: str) -> str:
        new_path = self.convert_path(path)
        return path if os.path.exists(path) and not os.path.exists(new_path) else new_path


def relocate_recordings(store: ReportStore, reading_options: Mapping[str, Any]) -> None:
    """Update the paths in `store` if the report has moved, or its recordings are not found.

    The same position relative to the report has priority. Directories near the report are accepted
    only if a recording in them has the expected content.
    """
    records = [
        record
        for record in store.get_active_records()
        if record.fingerprint and PureWindowsPath(record.cells["path"]).root
    ]
    samples = records[:: len(records) // _SAMPLE_COUNT + 1]
    report_move = _Move(store.metadata.directory, store.directory)
    has_report_moved = report_move.old_directory != report_move.new_directory
    if not has_report_moved and (not samples or _has_existing_path(samples)):
        return
    no_move = _Move(store.directory, store.directory)
    moves = chain([report_move, no_move], _iter_nearby_moves(samples, Path(store.directory)))
    move = next((each for each in moves if _finds_recording(each, samples, reading_options)), None)
    if move == no_move:
        store.move_paths(lambda path: path)
    elif move or has_report_moved:
        store.move_paths((move or report_move).convert_unless_left_behind)


def _has_existing_path(records: Sequence[Record]) -> bool:
    return any(os.path.exists(record.cells["path"]) for record in records)


def _iter_nearby_moves(samples: Sequence[Record], report_directory: Path) -> Iterator[_Move]:
    """Pair each ancestor of the recordings with each directory around the report."""
    ancestors = dict.fromkeys(
        ancestor
        for record in samples
        for ancestor in reversed(PureWindowsPath(record.cells["path"]).parents)
    )
    directories = [report_directory, *report_directory.parents[:_MAX_LEVELS_ABOVE_REPORT]]
    with suppress(OSError):
        directories += sorted(path for path in report_directory.iterdir() if path.is_dir())
    for directory in directories:
        if not list_output_files(directory):  # a data set has copies with the same content
            yield from (_Move(str(ancestor), str(directory)) for ancestor in ancestors)


def _finds_recording(
    move: _Move, samples: Sequence[Record], reading_options: Mapping[str, Any]
) -> bool:
    for record in samples:
        if os.path.exists(move.convert_path(record.cells["path"])):
            moved = record.convert_paths(move.convert_unless_left_behind)
            options = {**moved.options, **reading_options}
            (utterance,) = load_recordings([moved.cells["path"]], options)
            if record.fingerprint in compute_fingerprints(utterance):
                return True
    return False
