"""The rows of ``points.csv`` for one recording."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..audit import Row
from ..exceptions import RecordingError
from ..io import read_deeplabcut_table, read_spline_recordings
from ..report import Timeline
from ..utterance import time_to_index
from ._point_files import PointSource
from ._recordings import LabelledRecording

POINT_COLUMNS = ("path", "frame", "time_s", "token_id", "point", "x", "y", "unit", "confidence")
#: Video decoders differ by this many frames at the end of a file.
_MAX_FRAME_COUNT_DIFFERENCE = 2
_DECIMALS = {"time_s": 5, "x": 4, "y": 4, "confidence": 4}


class _Points(NamedTuple):
    frames: np.ndarray  # (rows,)
    names: list[str]
    values: np.ndarray  # (rows, points, 3)
    unit: str


class PointReader:
    """Reads the points of consecutive recordings, parsing a file that they share only once."""

    def __init__(self) -> None:
        self._read_splines = lru_cache(maxsize=1)(read_spline_recordings)
        self._read_deeplabcut = lru_cache(maxsize=1)(read_deeplabcut_table)

    def read_rows(
        self, recording: LabelledRecording, sources: Sequence[PointSource]
    ) -> Iterable[tuple]:
        """Return the cells of `POINT_COLUMNS` for each point of each frame."""
        if not sources:
            return []
        timeline = recording.timeline
        tables = {
            source: _make_long_table(self._read_points(timeline, source)) for source in sources
        }
        table = _merge_tables(tables)
        frames = table["frame"].to_numpy()
        table["path"] = recording.name.path
        table["time_s"] = timeline.frame_times_s[frames]
        table["token_id"] = _find_token_ids(timeline.frame_times_s, recording.tokens)[frames]
        table = table.round(_DECIMALS)
        return zip(*(table[column].tolist() for column in POINT_COLUMNS), strict=True)

    def _read_points(self, timeline: Timeline, source: PointSource) -> _Points:
        if isinstance(source.part, int):
            points = self._read_spline_points(timeline, source, source.part)
        else:
            points = self._read_deeplabcut_points(timeline, source, source.part)
        frame_count = len(timeline.frame_times_s)
        is_outside = (points.frames < 0) | (points.frames >= frame_count)
        if is_outside.sum() > _MAX_FRAME_COUNT_DIFFERENCE or is_outside.all():
            raise RecordingError(
                f"{source.path}: {is_outside.sum()} of its {len(is_outside)} rows are outside the "
                f"{frame_count} frames of {timeline.path}. It was made from another recording, or "
                "under another stored offset."
            )
        return points._replace(frames=points.frames[~is_outside], values=points.values[~is_outside])

    def _read_spline_points(self, timeline: Timeline, source: PointSource, index: int) -> _Points:
        """Convert the times to frames with the stored offset, under which AAA computed them."""
        splines = self._read_splines(source.path)[index]
        utterance = timeline.utterance
        if utterance.offset_ms is None:
            raise RecordingError(
                f"{source.path}: its times need the stored offset, and {timeline.path} has none."
            )
        frames = np.rint(time_to_index(splines.times_s, utterance.fps, utterance.offset_ms))
        if len(np.unique(frames)) < len(np.unique(splines.times_s)):
            raise RecordingError(
                f"{source.path}: its times are closer together than the frames of {timeline.path}, "
                f"at {utterance.fps:g} fps. It was made from another recording."
            )
        return _Points(frames.astype(int), splines.names, splines.values, "mm")

    def _read_deeplabcut_points(
        self, timeline: Timeline, source: PointSource, video: str
    ) -> _Points:
        table = self._read_deeplabcut(source.path)
        row_count = len(table.frames)
        frame_count = len(timeline.frame_times_s)
        is_whole_video = np.array_equal(table.frames, np.arange(row_count)) and not any(
            table.videos
        )
        if is_whole_video and abs(row_count - frame_count) > _MAX_FRAME_COUNT_DIFFERENCE:
            raise RecordingError(
                f"{source.path}: it has {row_count} frames, and {timeline.path} has {frame_count}. "
                "Track the video that export --video writes, which has each stored frame once."
            )
        is_selected = table.videos == video if video else np.ones(row_count, bool)
        return _Points(table.frames[is_selected], table.names, table.values[is_selected], "px")


def _make_long_table(points: _Points) -> pd.DataFrame:
    """Return a row for each frame and point that has a position."""
    x, y, confidence = points.values.reshape(-1, 3).T
    table = pd.DataFrame(
        {
            "frame": np.repeat(points.frames, len(points.names)),
            "point": np.tile(np.array(points.names, object), len(points.frames)),
            "x": x,
            "y": y,
            "unit": points.unit,
            "confidence": confidence,
        }
    )
    return table[np.isfinite(x) & np.isfinite(y)]


def _merge_tables(tables: Mapping[PointSource, pd.DataFrame]) -> pd.DataFrame:
    """Join the tables of one recording by frame. Raise RecordingError if two contradict."""
    for first, second in combinations(tables, 2):
        keys = ["frame", "point", "unit"]
        common = tables[first].merge(tables[second], on=keys, suffixes=("", "_other"))
        if not np.array_equal(common[["x", "y"]], common[["x_other", "y_other"]]):
            raise RecordingError(
                f"{first.path} and {second.path} give different positions for the same points of "
                "one recording. Keep one of them."
            )
    merged = pd.concat(tables.values(), ignore_index=True)
    return merged.drop_duplicates().sort_values("frame", kind="stable")


def _find_token_ids(times_s: np.ndarray, tokens: Sequence[Row]) -> np.ndarray:
    """Return the id of the token that contains each frame's time, or whose midpoint frame it is."""
    token_ids = np.full(len(times_s), "", object)
    for token in tokens:
        if token["frame"] is not None:
            token_ids[token["frame"]] = token["token_id"]
    for token in tokens:
        token_ids[(times_s >= token["start_s"]) & (times_s < token["end_s"])] = token["token_id"]
    return token_ids
