"""The file names and contents of each kind of output.

Each ``make_*_files`` function returns a mapping from file name to a function that writes the file.
The writer decides where the files go and whether they may be written.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ..audit import ReadOnlyRow, Row, get_resolved_time_map, with_own_cut
from ..exceptions import RecordingError
from ..io import (
    INTERVAL_TIER,
    FileWriters,
    Interval,
    Recorder,
    SidecarWriter,
    Tier,
    TimingCorrection,
    find_common_directory,
    format_frame_textgrid,
    get_format,
    write_textgrid,
)
from ..time_map import TimeMap
from ..utterance import Utterance
from ._origins import mirror_directories

if TYPE_CHECKING:
    from ..predictor import OffsetPredictor

FRAME_TABLE_SUFFIX = ".frames.csv"
SPEAKING_SUFFIX = ".speaking.TextGrid"


class OutputItem(NamedTuple):
    """One recording to write outputs for."""

    utterance: Utterance
    row: Row  # with its decision applied
    stem: str  # for output file names; unique in the recording's directory


class StemOptions(NamedTuple):
    """The stem that an output in `directory` should have, and one to use after a collision."""

    directory: Path
    preferred: str
    fallback: str


def choose_unique_stems(options: Sequence[StemOptions]) -> list[str]:
    """Return each preferred stem, or its fallback if it is empty or not unique in its directory.

    Case is ignored, as the file systems of Windows and macOS ignore it.
    """
    keys = [str(option.directory / option.preferred).casefold() for option in options]
    counts = Counter(keys)
    return [
        option.preferred if option.preferred and counts[key] == 1 else option.fallback
        for option, key in zip(options, keys, strict=True)
    ]


def frame_times(utterance: Utterance, time_map: TimeMap) -> np.ndarray:
    """Return the audio time of each stored frame of a recording.

    Parameters
    ----------
    utterance : Utterance
        The recording. The frames of a video keep their own timestamps.
    time_map : alignment.TimeMap
        Such as that of its estimate.

    Returns
    -------
    ndarray of shape (frames,)
        Seconds, or NaN where a frame's audio was lost.

    Examples
    --------
    >>> utterance = Utterance.from_arrays(np.zeros((3, 8, 8), np.uint8), 10, np.zeros(8000), 8000)
    >>> frame_times(utterance, TimeMap(500))
    array([0.5, 0.6, 0.7])
    """
    return time_map.audio_times(utterance.ultrasound.frame_times)


def _require_time_map(utterance: Utterance, row: ReadOnlyRow) -> TimeMap:
    time_map = get_resolved_time_map(row, utterance.fps)
    if time_map is None:
        raise RecordingError(f"{utterance.path}: it has neither an estimate nor a decided offset.")
    return time_map


def list_source_files(utterance: Utterance, files: FileWriters) -> list[Path]:
    """Return the files that the outputs `files` of a recording derive from."""
    sidecars = [writer.source for writer in files.values() if isinstance(writer, SidecarWriter)]
    try:
        signals = get_format(utterance).list_source_files(utterance)
    except RecordingError:  # an excerpt
        signals = []
    return list(dict.fromkeys([*signals, *sidecars]))


def make_corrected_files(item: OutputItem) -> FileWriters:
    """Return only the files that the correction changes."""
    utterance, correction = _prepare_copy(item.utterance, item.row)
    return get_format(utterance).make_correction_writers(utterance, correction)


def make_data_set_files(utterance: Utterance, row: ReadOnlyRow) -> FileWriters:
    """Return all files of a recording, whose `row` has its decision applied."""
    utterance, correction = _prepare_copy(utterance, row)
    is_corrected = row["action"] == "correct"
    return get_format(utterance).make_full_copy_writers(
        utterance, correction if is_corrected else None
    )


def _prepare_copy(utterance: Utterance, row: ReadOnlyRow) -> tuple[Utterance, TimingCorrection]:
    """Select the fan and the audio range that `row` names, and return their correction."""
    time_map = _require_time_map(utterance, row)
    if row["fan"]:
        utterance = utterance.split_fans().get(row["fan"], utterance)
    utterance, start_ms = with_own_cut(utterance, time_map, row["audio"])
    return utterance, TimingCorrection(_move_origin(time_map, start_ms))


def _move_origin(time_map: TimeMap, start_ms: float) -> TimeMap:
    """Return the time map for audio that is cropped to begin at `start_ms`."""
    return replace(time_map, offset_ms=time_map.offset_ms - start_ms)


def make_frame_time_files(item: OutputItem) -> FileWriters:
    """Return the frame times as a CSV table and as a TextGrid."""
    fps = item.utterance.fps
    times_s = frame_times(item.utterance, _require_time_map(item.utterance, item.row))

    def write_table(path: Path) -> None:
        pd.Series(times_s, name="time_s").to_csv(path, index_label="frame", float_format="%.5f")

    def write_point_tier(path: Path) -> None:
        end_s = np.nanmax(times_s, initial=0) + 1 / fps
        path.write_bytes(format_frame_textgrid([times_s], end_s))

    return {
        item.stem + FRAME_TABLE_SUFFIX: write_table,
        item.stem + ".frames.TextGrid": write_point_tier,
    }


def make_speaking_files(model: OffsetPredictor, item: OutputItem) -> FileWriters:
    """Return the TextGrid of speaker activity."""
    return {item.stem + SPEAKING_SUFFIX: partial(_write_speaking_textgrid, model, item)}


def _write_speaking_textgrid(model: OffsetPredictor, item: OutputItem, path: Path) -> None:
    time_map = _require_time_map(item.utterance, item.row)
    cropped, start_ms = with_own_cut(item.utterance, time_map, item.row["audio"])
    selected = cropped.select_streams(item.row["sound"], item.row["fan"])
    activity = model.who_speaks(selected, _move_origin(time_map, start_ms))

    audio_start_s = start_ms / 1000
    audio_end_s = audio_start_s + cropped.audio.duration
    intervals = []
    for interval in activity:
        start_s = max(interval.start + audio_start_s, 0)
        end_s = min(interval.end + audio_start_s, audio_end_s)
        if start_s < end_s:
            intervals.append(Interval(start_s, end_s, interval.label))
    write_textgrid(path, intervals, audio_end_s, tier="speaking", overwrite=True)


class _LocatedClip(NamedTuple):
    path: Path
    times_s: np.ndarray  # of each frame, on the clock of the recorder's concatenated files
    fps: float
    is_confident: bool


def make_clip_textgrid_files(
    recorder: Recorder, clips: Sequence[tuple[Utterance, Row]]
) -> Iterator[tuple[Path, FileWriters]]:
    """Yield the path of each file of `recorder` with its ``STEM.clips.TextGrid``.

    The tier ``clips`` marks the clips whose action is ``correct``, ``frames`` their frames, and
    ``unsure`` the estimates of those whose action is ``check``.
    """
    candidates = [_locate_clip(recorder, utterance, row) for utterance, row in clips]
    located = [clip for clip in candidates if clip is not None]
    stem_options = [
        StemOptions(Path(), file.path.stem, f"{file.path.stem}-{number}")
        for number, file in enumerate(recorder.files, 1)
    ]
    for file, stem in zip(recorder.files, choose_unique_stems(stem_options), strict=True):
        file_start_s = recorder.get_file_start(str(file.path))
        content = _format_clip_textgrid(located, file_start_s, file.extent.seconds)
        yield file.path, {f"{stem}.clips.TextGrid": partial(Path.write_bytes, data=content)}


def _locate_clip(recorder: Recorder, clip: Utterance, row: Row) -> _LocatedClip | None:
    """Return None if the clip has no estimate in the recorder's audio, or cannot be read."""
    if not clip.path or row["action"] not in ("correct", "check"):
        return None
    if row["audio"] not in recorder.file_start_times:
        return None
    try:
        times_in_file_s = frame_times(clip, _require_time_map(clip, row))
    except RecordingError:
        return None
    if not np.isfinite(times_in_file_s).any():
        return None
    times_s = times_in_file_s + recorder.get_file_start(row["audio"])
    return _LocatedClip(clip.path, times_s, clip.fps, row["action"] == "correct")


def _format_clip_textgrid(
    clips: Sequence[_LocatedClip], file_start_s: float, duration_s: float
) -> bytes:
    parents = [clip.path.parent for clip in clips]
    directories = mirror_directories(parents, find_common_directory(parents)) if clips else {}
    tiers: dict[str, list[tuple]] = {"clips": [], "unsure": []}
    confident_times_s = []
    for clip in clips:
        times_s = clip.times_s - file_start_s
        start_s = float(np.nanmin(times_s))
        end_s = float(np.nanmax(times_s)) + 1 / clip.fps
        label = (directories[clip.path.parent] / clip.path.name).as_posix()
        interval = Interval(start_s, end_s, label)
        if clip.is_confident:
            tiers["clips"].append(interval)
            confident_times_s.append(times_s)
        else:
            tiers["unsure"].append(interval)
    interval_tiers = [
        Tier(INTERVAL_TIER, name, 0, duration_s, each) for name, each in tiers.items()
    ]
    return format_frame_textgrid(confident_times_s, duration_s, interval_tiers)
