"""Resolve a clip's report row to a file and a time range of its recorder's audio."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from ..exceptions import RecordingError
from ..io import get_recorder
from ..time_map import TimeMap
from ..utterance import Utterance


def find_recorder_file(utterance: Utterance, audio: str) -> str:
    """Return the current path of a recorder's file, which may have moved.

    Parameters
    ----------
    utterance : Utterance
        The clip.
    audio : str
        The report's ``audio`` cell.

    Returns
    -------
    str
        `audio` if the recorder has that file, else its file of the same name, else its first
        file. Empty if the utterance has no recorder.
    """
    recorder = get_recorder(utterance)
    if recorder is None:
        return ""
    paths = list(recorder.file_start_times)
    if audio in paths:
        return audio
    file_name = PureWindowsPath(audio).name  # splits at the separators of either platform
    return next((path for path in paths if Path(path).name == file_name), paths[0])


def with_own_cut(
    utterance: Utterance, time_map: TimeMap, audio: str = "", *, margin_s: float = 0.5
) -> tuple[Utterance, float]:
    """Crop a recorder's audio to a located clip. Other utterances are returned unchanged.

    Parameters
    ----------
    utterance : Utterance
        The clip.
    time_map : alignment.TimeMap
        On the clock of the file `audio`.
    audio : str
        The report's ``audio``. If that is empty, the recorder's first file.
    margin_s : float, default=0.5
        The audio to keep before the first frame and after the last.

    Returns
    -------
    utterance : Utterance
        With audio that is short enough to read at once.
    start_ms : float
        The start of that audio in the file. Subtract it from an offset to get the offset in the
        cropped audio.
    """
    recorder = get_recorder(utterance)
    if recorder is None:
        return utterance, 0.0
    audio = audio or next(iter(recorder.file_start_times))
    if audio not in recorder.file_start_times or np.isnan(time_map.offset_ms):
        raise RecordingError(f"{utterance.path}: it has no place in the recorder's sound.")
    file_start_s = recorder.file_start_times[audio]
    # Source.duration may come from a file header; the cut must end after the last stored frame.
    duration_s = float(utterance.ultrasound.frame_times[-1]) + 1 / utterance.fps
    clip_start_s = time_map.offset_ms / 1000
    clip_end_s = time_map.get_segments()[-1].shift_s + (1 + time_map.drift) * duration_s
    cut_start_s = np.floor(1000 * (file_start_s + clip_start_s - margin_s)) / 1000
    cut = recorder.cut(float(cut_start_s), file_start_s + clip_end_s + margin_s)
    return replace(utterance, audio=cut), 1000 * (cut.start_s - file_start_s)
