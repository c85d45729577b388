"""Find spline exports and DeepLabCut tables, and the recordings that they belong to."""

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ..exceptions import RecordingError
from ..io import (
    DirectoryListing,
    SplineRecording,
    TimestampKey,
    is_deeplabcut_table,
    is_spline_file,
    read_deeplabcut_table,
    read_prompt,
    read_spline_recordings,
    read_timestamp_key,
)
from ._tokens import RecordingName

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
#: DeepLabCut appends the name of its network, which starts with this, to the name of the video.
_SCORER_PATTERN = re.compile(r"_?(?:DLC|DeepCut|superanimal)")
_SPLINE_SUFFIX_PATTERN = re.compile(r"[_ -]?splines?$", re.IGNORECASE)
_FILTERED_SUFFIX = "_filtered"


class PointSource(NamedTuple):
    """The points of one recording in a file.

    Attributes
    ----------
    path : pathlib.Path
        The file.
    part : int or str
        The recording's index in a spline export, or its video's name in a DeepLabCut table. An
        empty name selects the whole table.
    """

    path: Path
    part: int | str


class PointFileIndex:
    """Assigns the point files beside the recordings, or under `directory`, to recordings.

    Parameters
    ----------
    names : dict of pathlib.Path to RecordingName
        All recordings of the report. It includes those that are not exported, so that their points
        are not assigned to another recording of the same name.
    directory : pathlib.Path or None
        Searched recursively.

    Attributes
    ----------
    errors, notes : list of str
        A message for each file that cannot be used, and for each that matches no recording.
    """

    def __init__(self, names: Mapping[Path, RecordingName], directory: Path | None) -> None:
        self.errors: list[str] = []
        self.notes: list[str] = []
        self._recordings = list(names)
        self._sources: dict[Path, list[PointSource]] = defaultdict(list)
        self._by_name: dict[str, set[Path]] = defaultdict(set)
        for path, name in names.items():
            for stem in (path.stem, Path(name.stem).name):
                self._by_name[stem.casefold()].add(path)
        for path in _find_tables({path.parent for path in names}, directory):
            try:
                if is_spline_file(path):
                    self._add_spline_export(path)
                elif path.suffix.lower() == ".csv" and is_deeplabcut_table(path):
                    self._add_deeplabcut_table(path)
            except RecordingError as error:
                self.errors.append(str(error))
        if directory is not None and not self._sources:
            self.notes.append(f"{directory}: it holds no points of the report's recordings.")

    def get_sources(self, recording: Path) -> list[PointSource]:
        """Return the sources of a recording. Of files with one name, only the closest is used."""
        by_file_name = defaultdict(list)
        for source in self._sources.get(recording, []):
            by_file_name[source.path.name].append(source)
        sources = []
        for homonyms in by_file_name.values():
            scores = [_compute_proximity(recording, source.path) for source in homonyms]
            sources += [homonyms[i] for i, score in enumerate(scores) if score == max(scores)]
        return sources

    def _add_deeplabcut_table(self, path: Path) -> None:
        if path.with_stem(path.stem + _FILTERED_SUFFIX).exists():
            return
        prefixes = [path.stem[: match.start()] for match in _SCORER_PATTERN.finditer(path.stem)]
        for name in [path.stem, *reversed(prefixes)]:
            if name.casefold() in self._by_name:
                self._assign_source(PointSource(path, ""), self._by_name[name.casefold()])
                return
        videos = [] if prefixes else sorted(set(read_deeplabcut_table(path).videos.tolist()))
        matches = [video for video in videos if video.casefold() in self._by_name]
        for video in matches:
            self._assign_source(PointSource(path, video), self._by_name[video.casefold()])
        if not matches:
            self.notes.append(f"{path}: it is not named after a recording of the report.")

    def _add_spline_export(self, path: Path) -> None:
        recordings = read_spline_recordings(path)
        name = _SPLINE_SUFFIX_PATTERN.sub("", path.stem).casefold()
        unmatched_count = 0
        for index, recording in enumerate(recordings):
            if len(recordings) == 1 and name in self._by_name:
                candidates = self._by_name[name]
                candidates = (candidates & self._find_by_timestamp(recording)) or candidates
            else:
                candidates = self._find_by_timestamp(recording)
            if candidates:
                self._assign_source(PointSource(path, index), candidates)
            else:
                unmatched_count += 1
        if unmatched_count:
            self.notes.append(
                f"{path}: {unmatched_count} of its {len(recordings)} recordings match none of the "
                "report, by name or by date and prompt."
            )

    def _find_by_timestamp(self, recording: SplineRecording) -> set[Path]:
        """Return the recordings with the same timestamp, unless their prompt is another."""
        letters = _extract_letters(recording.prompt)
        prompts = self._prompts_by_timestamp.get(recording.timestamp_key, {})
        return {
            path
            for path, prompt in prompts.items()
            if not letters or _extract_letters(prompt) in ("", letters)
        }

    @cached_property
    def _prompts_by_timestamp(self) -> dict[TimestampKey | None, dict[Path, str]]:
        prompts: dict[TimestampKey | None, dict[Path, str]] = defaultdict(dict)
        directories = {path.parent for path in self._recordings if path.parent.is_dir()}
        listings = {directory: DirectoryListing(directory) for directory in directories}
        for path in self._recordings:
            if path.suffix.lower() == ".ult" and path.parent in listings:
                prompt_path = listings[path.parent].find(path.stem, ".txt")
                key = prompt_path and read_timestamp_key(prompt_path)
                if prompt_path and key:
                    prompts[key][path] = read_prompt(prompt_path)
        return prompts

    def _assign_source(self, source: PointSource, candidates: set[Path]) -> None:
        scores = {path: _compute_proximity(path, source.path) for path in sorted(candidates)}
        closest = [path for path, score in scores.items() if score == max(scores.values())]
        if len(closest) == 1:
            self._sources[closest[0]].append(source)
        else:
            self.errors.append(
                f"{source.path}: its points could belong to {closest[0]} or to {closest[1]}. Name "
                "it after its recording, in a directory with the name of the recording's."
            )


def _find_tables(recording_directories: set[Path], directory: Path | None) -> Iterator[Path]:
    """Yield each visible text table once."""
    directories = {Path(os.path.realpath(path)): path for path in sorted(recording_directories)}
    if directory is not None:
        for path, subdirectories, _ in directory.walk():
            subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
            directories.setdefault(Path(os.path.realpath(path)), path)
    for path in directories.values():
        for table in sorted(path.glob("[!.]*")):
            if table.suffix.lower() in _TABLE_SUFFIXES and table.is_file():
                yield table


def _compute_proximity(recording: Path, table: Path) -> tuple[bool, int, int]:
    """Return a score that is highest beside a recording, and then in a copy of its tree."""
    recording_names = [name.casefold() for name in reversed(recording.parent.parts)]
    table_names = [name.casefold() for name in reversed(table.parent.parts)]
    matches = map(operator.eq, recording_names, table_names, strict=False)
    common_suffix = list(takewhile(bool, matches))
    common_names = set(recording_names) & set(table_names)
    return recording.parent == table.parent, len(common_suffix), len(common_names)


def _extract_letters(prompt: str) -> str:
    """Return the ASCII letters and digits, which are the same in every encoding."""
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFC", prompt).lower())
