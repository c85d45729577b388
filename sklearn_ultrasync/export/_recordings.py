"""Read the settled and decided recordings of a report, with their labels and tokens."""

import errno
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..audit import Row, is_settled
from ..correction import StemOptions, choose_unique_stems, find_root, mirror_directories
from ..exceptions import RecordingError
from ..report import (
    WORD_TIER_NAMES,
    LabelFile,
    LabelFileReader,
    Project,
    Timeline,
    Transcription,
    align_transcription,
    select_transcription,
)
from ._tokens import RecordingName, make_tokens

_ALIGNED_TIER_NAMES = (None, "phones", "phone", *WORD_TIER_NAMES)
_MAX_LISTED_LABELS = 60


class LabelledRecording(NamedTuple):
    """A recording with its label files, its transcription, and a row for each selected token."""

    name: RecordingName
    timeline: Timeline
    files: list[LabelFile]
    transcription: Transcription
    tokens: list[Row]


class RecordingReader:
    """Reads the recordings that a report allows to export. One's failure does not stop the rest.

    Parameters
    ----------
    project : report.Project
        The report.
    tier, labels
        See :func:`make_token_table`.

    Attributes
    ----------
    names : dict of pathlib.Path to RecordingName
        For all recordings of the report.
    rows : list of dict
        The settled and decided rows.
    errors, notes : list of str
        Messages about failures, and about recordings or labels that give no tokens.
    """

    def __init__(self, project: Project, tier: str | None, labels: Collection[str] | None) -> None:
        self.names = _make_names(project)
        self.rows = [row for row in project.rows if is_settled(row)]
        self.errors: list[str] = []
        self.notes = _describe_exclusions(project)
        self._project = project
        self._tier = tier
        if isinstance(labels, str):
            labels = [labels]
        self._labels = None if labels is None else set(labels)
        self._found_labels: set[str] = set()
        self._label_reader = LabelFileReader()

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Append the message of a failure in the block to `errors`. Only a full disk is raised."""
        try:
            yield
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                raise
            self.errors.append(str(error))

    def iter_timelines(self, rows: Sequence[Row]) -> Iterator[Timeline | None]:
        """Yield the timeline of each row, or None if its recording is missing or has changed."""
        for row, utterance, error in self._project.iter_recordings(rows):
            timeline = None
            with self.collect_errors():
                if utterance is None:
                    raise RecordingError(error)
                timeline = Timeline.from_row(utterance, row)
            yield timeline

    def iter_recordings(self) -> Iterator[LabelledRecording | None]:
        """Yield the recording of each of `rows`, or None if it cannot be read."""
        for timeline in self.iter_timelines(self.rows):
            recording = None
            with self.collect_errors():
                recording = self._read_recording(timeline) if timeline else None
            yield recording
        absent_labels = sorted((self._labels or set()) - self._found_labels)
        if absent_labels:
            found = " ".join(sorted(self._found_labels)[:_MAX_LISTED_LABELS])
            self.notes.append(f"Nothing is labelled {' '.join(absent_labels)}. Labels: {found}")

    def _read_recording(self, timeline: Timeline) -> LabelledRecording:
        files = []
        transcription = Transcription()
        with self.collect_errors():  # the video and the points need no labels
            files = self._label_reader.read_files(timeline)
            if files:
                transcription = select_transcription(timeline, files, self._tier)
            else:
                transcription = self._align_prompt(timeline)
        selected = transcription
        if transcription.is_model_labelled and self._tier in WORD_TIER_NAMES:
            selected = transcription._replace(intervals=transcription.words)
        self._found_labels.update(interval.label for interval in selected.intervals)
        name = self.names[timeline.path]
        tokens = make_tokens(timeline, selected, name, self._labels)
        return LabelledRecording(name, timeline, files, transcription, tokens)

    def _align_prompt(self, timeline: Timeline) -> Transcription:
        if timeline.utterance.prompt and self._tier in _ALIGNED_TIER_NAMES:
            try:
                return align_transcription(timeline)
            except RecordingError as error:
                self.notes.append(str(error))
            except ImportError as error:
                self.notes.append(f"{timeline.path}: it has no label file. {error}")
        else:
            self.notes.append(f"{timeline.path}: it has no label file, and so no tokens.")
        return Transcription()


def _make_names(project: Project) -> dict[Path, RecordingName]:
    paths = [Path(row["path"]) for row in project.rows]
    root = find_root(paths, project.root)
    directories = mirror_directories(sorted({path.parent for path in paths}), root)
    options = [
        StemOptions(path.parent, path.name if path.is_dir() else path.stem, path.name)
        for path in paths
    ]
    return {
        path: RecordingName(
            path=(directories[path.parent] / path.name).as_posix(),
            stem=(directories[path.parent] / stem).as_posix(),
        )
        for path, stem in zip(paths, choose_unique_stems(options), strict=True)
    }


def _describe_exclusions(project: Project) -> list[str]:
    notes = []
    if not project.is_complete:
        notes.append(
            f"The run that wrote {project.path} did not finish. Run it again for the rest."
        )
    unsettled = [row for row in project.rows if not is_settled(row) and not row["decision"]]
    unreadable_count = sum(row["status"] == "error" for row in unsettled)
    undecided_count = len(unsettled) - unreadable_count
    if unreadable_count:
        notes.append(f"Unreadable recordings left out: {unreadable_count}. The report says why.")
    if undecided_count:
        notes.append(
            f"Recordings left out because they need a look: {undecided_count}. Decide them with "
            "ultrasync review."
        )
    return notes
