"""The rows of ``tokens.csv`` for one recording."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..audit import Row
from ..io import Interval
from ..report import NO_FRAME, Timeline, Transcription
from ._frames import iter_stored_frames
from ._images import ContactSheet

#: The dtype of each column.
TOKEN_COLUMNS = {
    "token_id": "str",
    "path": "str",
    "speaker": "str",
    "session": "str",
    "prompt": "str",
    "word": "str",
    "label": "str",
    "previous_label": "str",
    "next_label": "str",
    "start_s": "float64",
    "end_s": "float64",
    "frame": "Int64",
    "frame_low": "Int64",
    "frame_high": "Int64",
    "pixel_difference": "float64",
    "image": "str",
    "label_source": "str",
    "wav_start_s": "float64",
    "model": "str",
    "version": "str",
}
#: Two labels are each other's context unless a longer pause separates them.
_MAX_CONTEXT_GAP_S = 0.02
#: Two stored frames are consecutive if they are at most this many frame periods apart.
_MAX_CONSECUTIVE_PERIODS = 1.5


class RecordingName(NamedTuple):
    """The names of a recording in the outputs, relative to the root and with forward slashes."""

    path: str
    stem: str  # without a suffix, and unique


def make_tokens(
    timeline: Timeline,
    transcription: Transcription,
    name: RecordingName,
    labels: Collection[str] | None,
) -> list[Row]:
    """Return a row for each interval with one of `labels`, without the cells that need pixels."""
    intervals = transcription.intervals
    midpoints_s = np.array([(each.start + each.end) / 2 for each in intervals])
    frame_cells = _find_frame_cells(timeline, midpoints_s)
    previous_labels, next_labels = _get_context_labels(intervals)
    utterance = timeline.utterance
    recording_cells = {
        "path": name.path,
        "speaker": utterance.speaker,
        "session": utterance.session,
        "prompt": utterance.prompt,
        "pixel_difference": None,
        "image": "",
        "label_source": "model-labelled" if transcription.is_model_labelled else "label file",
        "wav_start_s": round(timeline.audio_start_s, 6),
        "model": timeline.row["model"],
        "version": timeline.row["version"],
    }
    return [
        recording_cells
        | frame_cells[index]
        | {
            "token_id": f"{name.stem}_{index + 1:03d}",
            "word": transcription.find_word(midpoints_s[index]),
            "label": interval.label,
            "previous_label": previous_labels[index],
            "next_label": next_labels[index],
            "start_s": interval.start,
            "end_s": interval.end,
        }
        for index, interval in enumerate(intervals)
        if labels is None or interval.label in labels
    ]


def _get_context_labels(intervals: Sequence[Interval]) -> tuple[list[str], list[str]]:
    """Return the label before and the label after each interval. A pause has an empty one."""
    previous_labels = [""]
    next_labels = []
    for first, second in pairwise(intervals):
        is_adjacent = second.start - first.end <= _MAX_CONTEXT_GAP_S
        previous_labels.append(first.label if is_adjacent else "")
        next_labels.append(second.label if is_adjacent else "")
    return previous_labels, [*next_labels, ""]


def _find_frame_cells(timeline: Timeline, times_s: np.ndarray) -> list[Row]:
    """Return the frame at each time, and the frames there at the ends of the offset's interval."""
    min_error_s, max_error_s = _get_offset_errors(timeline)
    frames = timeline.find_frames(times_s)
    # A larger offset puts an earlier frame at the same audio time.
    low_frames = timeline.find_nearest_frames(times_s - max_error_s)
    high_frames = timeline.find_nearest_frames(times_s - min_error_s)
    columns = ("frame", "frame_low", "frame_high")
    return [
        dict.fromkeys(columns) if cells[0] == NO_FRAME else dict(zip(columns, cells, strict=True))
        for cells in np.column_stack([frames, low_frames, high_frames]).tolist()
    ]


def _get_offset_errors(timeline: Timeline) -> tuple[float, float]:
    """Return the offset's interval in seconds from the resolved offset, widened to contain it.

    The interval is that of the estimate, so it does not apply to timing that a person has set.
    """
    row = timeline.row
    if row["decision"] not in ("", "estimate"):
        return 0.0, 0.0
    errors_ms = np.array([row["low_ms"], row["high_ms"]]) - timeline.time_map.offset_ms
    errors_s = np.append(errors_ms / 1000, 0)
    return np.nanmin(errors_s), np.nanmax(errors_s)


def measure_frames(
    timeline: Timeline, tokens: Sequence[Row], sheet: ContactSheet | None = None
) -> None:
    """Set each token's ``pixel_difference``, and add its frame to `sheet`.

    That is the Euclidean distance from the previous frame. It stays None after a gap.
    """
    tokens_by_frame: dict[int, list[Row]] = {}
    for token in tokens:
        if token["frame"] is not None:
            tokens_by_frame.setdefault(token["frame"], []).append(token)
    periods = np.diff(timeline.frame_times_s, prepend=np.nan) / timeline.period_s
    has_previous = periods <= _MAX_CONSECUTIVE_PERIODS
    previous_indices = {index - 1 for index in tokens_by_frame if has_previous[index]}
    indices = previous_indices | tokens_by_frame.keys()

    previous_frame = np.empty(0)
    frames = iter_stored_frames(timeline.utterance.ultrasound, indices)
    # zip stops at the last index, so that the rest of a video is not decoded.
    for index, frame in zip(sorted(indices), frames, strict=False):
        for token in tokens_by_frame.get(index, []):
            if has_previous[index]:
                difference = np.subtract(frame, previous_frame, dtype=np.float32)
                token["pixel_difference"] = round(float(np.linalg.norm(difference)), 1)
            if sheet is not None:
                sheet.add_frame(timeline, token["label"], frame)
        previous_frame = frame
