"""Check that a decided time map can be written. The messages are for the person who decided."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..audit import ReadOnlyRow, get_resolved_time_map, is_settled
from ..exceptions import RecordingError, UsageError
from ..io import get_recorder
from ..time_map import TimeMap
from ..utterance import Utterance

#: Adjacent clips may overlap by this much, because their ends seldom contain speech.
_ALLOWED_OVERLAP_S = 0.5


def check_time_map(
    time_map: TimeMap, index: int, X: Sequence[Utterance], rows: Sequence[ReadOnlyRow]
) -> None:
    """Refuse a time map that is outside the audio, or that puts two clips at one position.

    Parameters
    ----------
    time_map : alignment.TimeMap
        The map of ``X[index]``. For a clip, on the clock of the file ``rows[index]["audio"]``.
    index : int
        The index of the recording.
    X : list of Utterance
        All recordings.
    rows : list of mapping
        Their report rows.

    Raises
    ------
    ValueError
        If no frame has audio, or if the clip overlaps a settled clip of the same recorder.
    """
    utterance = X[index]
    name = Path(rows[index]["path"]).name
    start_s, end_s = _get_audio_interval(utterance, rows[index], time_map)
    audio_duration_s = utterance.audio.duration
    if end_s <= 0 or start_s >= audio_duration_s:
        raise UsageError(
            f"The picture of {name} would run from {start_s:.1f} to {end_s:.1f} s, outside its "
            f"sound, which lasts {audio_duration_s:.1f} s."
        )
    for other_index, (other_start_s, other_end_s) in find_clip_intervals(index, X, rows).items():
        overlap_s = min(end_s, other_end_s) - max(start_s, other_start_s)
        shorter_s = min(end_s - start_s, other_end_s - other_start_s)
        if overlap_s > min(_ALLOWED_OVERLAP_S, shorter_s / 2):
            other_name = Path(rows[other_index]["path"]).name
            raise UsageError(
                f"{name} would share {overlap_s:.1f} s of the recorder's sound with {other_name}. "
                f"If {other_name} is the one in the wrong place, move it or leave it out first."
            )


def find_clip_intervals(
    index: int, X: Sequence[Utterance], rows: Sequence[ReadOnlyRow]
) -> dict[int, tuple[float, float]]:
    """Find the audio that the other settled clips of a clip's recorder occupy.

    Parameters
    ----------
    index : int
        The index of the clip.
    X : list of Utterance
        All recordings.
    rows : list of mapping
        Their report rows.

    Returns
    -------
    dict of int to (float, float)
        The start and the end of each clip by its index, in seconds from the start of the
        recorder's first file. Empty if ``X[index]`` has audio of its own.
    """
    recorder = get_recorder(X[index])
    if recorder is None:
        return {}
    intervals = {}
    for other_index, (other, row) in enumerate(zip(X, rows, strict=True)):
        if other_index == index or not is_settled(row) or get_recorder(other) != recorder:
            continue
        try:
            time_map = get_resolved_time_map(row, other.fps)
            if time_map is not None:
                intervals[other_index] = _get_audio_interval(other, row, time_map)
        except RecordingError:  # a clip that cannot be read is not written
            continue
    return intervals


def _get_audio_interval(
    utterance: Utterance, row: ReadOnlyRow, time_map: TimeMap
) -> tuple[float, float]:
    """Return the first and the last audio time of the frames, on the audio source's clock."""
    duration_s = utterance.ultrasound.duration
    file_start_s = utterance.audio.get_file_start(row["audio"])
    audio_times_s = [
        file_start_s + shift_s + (1 + time_map.drift) * np.clip([start_s, end_s], 0, duration_s)
        for start_s, end_s, shift_s in time_map.get_segments()
        if start_s < duration_s
    ]
    return float(np.min(audio_times_s)), float(np.max(audio_times_s))
