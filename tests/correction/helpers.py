"""Recordings with known timing errors, and files that another program holds open."""

import errno
import os
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sklearn_ultrasync.alignment import Break, TimeMap
from tests.helpers import make_video_utterance, replace_signals

#: A clip at 50 fps loses the frames from 2.4 to 3 s, and the audio from 5.4 to 5.9 s.
BREAKS = (Break(2.39, 600), Break(4.4, -500))


def make_lossy_recording(stated_fps=50):
    """Return a recording with lost frames and audio, its true time map, and the original."""
    original = make_video_utterance(400, seconds=8)
    frames = np.delete(original.read_frames(), range(120, 150), axis=0)
    audio = np.delete(original.read_audio(), range(round(5.4 * 22050), round(5.9 * 22050)))
    rate_ratio = stated_fps / 50
    breaks = tuple(Break(at_s / rate_ratio, jump_ms) for at_s, jump_ms in BREAKS)
    utterance = replace(replace_signals(original, frames, audio, stated_fps), offset_ms=0.0)
    return utterance, TimeMap(400, rate_ratio - 1, breaks), original


def store_offset(export, seconds):
    path = export.with_suffix(".param")
    *lines, _ = path.read_text().splitlines()
    path.write_text("\n".join([*lines, f"TimeInSecsOfFirstFrame={seconds}"]))


@contextmanager
def hold_open(path):
    """Keep a file open. Windows then refuses to rename it, which is simulated elsewhere."""
    replace_file = os.replace

    def replace_unless_open(source, destination):
        if path in (Path(source), Path(destination)):
            raise PermissionError(errno.EACCES, "The file is in use", str(path))
        replace_file(source, destination)

    with path.open("rb"), pytest.MonkeyPatch.context() as patch:
        if sys.platform != "win32":
            patch.setattr(os, "replace", replace_unless_open)
        yield
