"""Bring an output directory up to date: first the videos, then the tables and the other files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from .. import __version__
from ..audit import ReadOnlyRow
from ..correction import OutputWriter, compute_digest, make_origin
from ..io import FileWriters
from ..progress import track_progress
from ..report import Project, Timeline, get_row_fingerprint
from ._images import MAX_MEAN_COUNT, ContactSheet, get_image_name, make_image_files
from ._point_files import PointFileIndex
from ._points import POINT_COLUMNS, PointReader
from ._recordings import LabelledRecording, RecordingReader
from ._tables import TableSpool
from ._tokens import TOKEN_COLUMNS, measure_frames
from ._video import format_textgrid, make_media_files

_TOKEN_TABLE_NAME = "tokens.csv"
_POINT_TABLE_NAME = "points.csv"
_CONTACT_SHEET_NAME = "contact_sheet.png"
#: The kinds of output in the directory's log. Videos have their own, so that they outlive a run.
_TOKEN_KIND = "tokens"
_VIDEO_KIND = "video"


class ExportSummary(NamedTuple):
    """The result of :func:`export_tokens`.

    Attributes
    ----------
    files : list of pathlib.Path
        The tables and the contact sheet that were written.
    recording_count, token_count, point_count, video_count : int
        The numbers of recordings that were read, of rows in each table, and of videos.
    errors : list of str
        A message for each thing that could not be read or written.
    notes : list of str
        Messages about recordings, labels and point files that gave no rows.
    """

    files: list[Path]
    recording_count: int
    token_count: int
    point_count: int
    video_count: int
    errors: list[str]
    notes: list[str]


class Exporter:
    """Writes the outputs of the recordings of `reader` to `directory`."""

    def __init__(
        self, project: Project, reader: RecordingReader, directory: Path, *, progress: bool
    ) -> None:
        self._project = project
        self._reader = reader
        self._directory = directory
        self._progress = progress
        self._origins = {row["path"]: make_origin(None, row) for row in project.rows}
        self._video_recordings: set[Path] = set()

    def check_shared_files(self) -> None:
        """Raise UsageError if a table or the contact sheet would replace a file of the user's."""
        with self._open_writer(_TOKEN_KIND) as writer:
            for name in (_TOKEN_TABLE_NAME, _POINT_TABLE_NAME, _CONTACT_SHEET_NAME):
                writer.check_shared_file(name)

    def update_videos(self, *, encode: bool) -> None:
        """Keep the valid videos, remove the others, and with `encode` write the missing ones."""
        with self._open_writer(_VIDEO_KIND) as writer:
            missing_rows = []
            for row in self._reader.rows:
                if writer.keep_outputs(Path(row["path"]), self._compute_video_inputs(row)):
                    self._video_recordings.add(Path(row["path"]))
                else:
                    missing_rows.append(row)
            writer.remove_stale_outputs()
            if encode and missing_rows:
                timelines = self._reader.iter_timelines(missing_rows)
                for timeline in self._track_progress(timelines, missing_rows, "Encoding"):
                    with self._reader.collect_errors():
                        self._write_video(writer, timeline)

    def write_tables(self, point_files: PointFileIndex, *, images: bool) -> ExportSummary:
        """Write the tables, the videos' TextGrids and with `images` the images."""
        reader = self._reader
        sheet = ContactSheet() if images else None
        point_reader = PointReader()
        recording_count = 0
        with self._open_writer(_TOKEN_KIND) as writer, self._open_tables() as (tokens, points):
            recordings = reader.iter_recordings()
            for recording in self._track_progress(recordings, reader.rows, "Exporting"):
                with reader.collect_errors():
                    measure_frames(recording.timeline, recording.tokens, sheet)
                    self._write_recording_files(writer, recording, images=images)
                tokens.append_rows(map(token.get, TOKEN_COLUMNS) for token in recording.tokens)
                with reader.collect_errors():
                    sources = point_files.get_sources(recording.timeline.path)
                    points.append_rows(point_reader.read_rows(recording, sources))
                recording_count += 1
            files = self._make_shared_files(tokens, points, sheet)
            originals = [self._project.path, *filter(Path.exists, reader.names)]
            writer.write_shared_files(files, sources=originals)
            writer.remove_stale_outputs()
        return ExportSummary(
            files=[self._directory / name for name in files],
            recording_count=recording_count,
            token_count=tokens.row_count,
            point_count=points.row_count,
            video_count=len(self._video_recordings),
            errors=list(dict.fromkeys(reader.errors + point_files.errors)),
            notes=reader.notes + point_files.notes,
        )

    def _open_writer(self, kind: str) -> OutputWriter:
        return OutputWriter(
            self._directory,
            kind,
            self._origins.values(),
            root=self._project.root,
            report_id=self._project.id,
        )

    @contextmanager
    def _open_tables(self) -> Iterator[tuple[TableSpool, TableSpool]]:
        with (
            TemporaryFile(prefix=".", dir=self._directory) as token_file,
            TemporaryFile(prefix=".", dir=self._directory) as point_file,
        ):
            yield TableSpool(token_file, list(TOKEN_COLUMNS)), TableSpool(point_file, POINT_COLUMNS)

    def _track_progress[Item](
        self, items: Iterator[Item | None], rows: Sequence[ReadOnlyRow], description: str
    ) -> Iterator[Item]:
        """Count an item for each of `rows`, and yield those that are not None."""
        return filter(None, track_progress(items, len(rows), description, enabled=self._progress))

    def _get_stem(self, recording: Path) -> str:
        return Path(self._reader.names[recording].stem).name

    def _compute_video_inputs(self, row: ReadOnlyRow) -> str:
        """Return a digest of all that a recording's video and WAV depend on."""
        origin = self._origins[row["path"]]
        fan = self._project.reading_options.get("fan")
        content = (get_row_fingerprint(row), row["sound"], fan, origin.timing)
        return compute_digest((content, self._get_stem(origin.path), __version__))

    def _write_video(self, writer: OutputWriter, timeline: Timeline) -> None:
        writer.write_files(
            timeline.path,
            make_media_files(timeline, self._get_stem(timeline.path)),
            sources=timeline.utterance.audio.paths,
            inputs=self._compute_video_inputs(timeline.row),
        )
        self._video_recordings.add(timeline.path)

    def _write_recording_files(
        self, writer: OutputWriter, recording: LabelledRecording, *, images: bool
    ) -> None:
        """Write the token images and the video's TextGrid, and then set each token's ``image``."""
        timeline = recording.timeline
        stem = self._get_stem(timeline.path)
        tokens = [token for token in recording.tokens if images and token["frame"] is not None]
        files = make_image_files(timeline, stem, {token["frame"] for token in tokens})
        if timeline.path in self._video_recordings:
            content = format_textgrid(timeline, recording.files, recording.transcription)
            files[f"{stem}.TextGrid"] = partial(Path.write_bytes, data=content)
        if files:
            writer.write_files(
                timeline.path, files, sources=[each.path for each in recording.files]
            )
        for token in tokens:
            name = get_image_name(stem, token["frame"])
            token["image"] = writer.get_relative_path(timeline.path, name)

    def _make_shared_files(
        self, tokens: TableSpool, points: TableSpool, sheet: ContactSheet | None
    ) -> FileWriters:
        files: FileWriters = {_TOKEN_TABLE_NAME: tokens.write}
        if points.row_count:
            files[_POINT_TABLE_NAME] = points.write
        if sheet and sheet.is_too_large:
            self._reader.errors.append(
                f"{_CONTACT_SHEET_NAME} holds at most {MAX_MEAN_COUNT} pairs of speaker and label. "
                "Select fewer with --labels."
            )
        elif sheet and not sheet.is_empty:
            files[_CONTACT_SHEET_NAME] = sheet.write
        return files
