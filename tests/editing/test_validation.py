import math
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.editing import check_time_map
from sklearn_ultrasync.io import Recorder

SAMPLE_RATE = 8000


def make_row(name, offset_ms=0.0, action="correct", **cells):
    timing = {
        "offset_ms": offset_ms,
        "stored_ms": math.nan,
        "corrected_fps": math.nan,
        "breaks": "",
    }
    return {"path": name, "action": action, "audio": "", "decision": ""} | timing | cells


@pytest.fixture
def utterance():
    """Two seconds of frames, and three of audio."""
    frames = np.zeros((50, 8, 8), np.uint8)
    return Utterance.from_arrays(frames, 25, np.zeros(3 * SAMPLE_RATE), SAMPLE_RATE)


@pytest.fixture
def clips(utterance, tmp_path):
    """Two clips of a recorder with two files of 10 s."""
    paths = [tmp_path / "1.wav", tmp_path / "2.wav"]
    for path in paths:
        soundfile.write(path, np.zeros(10 * SAMPLE_RATE), SAMPLE_RATE)
    return 2 * [replace(utterance, audio=Recorder.open(paths))]


@pytest.mark.parametrize("offset_ms", [-2000, 3000])
def test_time_map_outside_the_audio_is_refused(utterance, offset_ms):
    with pytest.raises(ValueError, match=r"a\.ult would run from .* outside its sound"):
        check_time_map(TimeMap(offset_ms), 0, [utterance], [make_row("a.ult")])


def test_time_map_that_a_break_brings_into_the_audio_is_accepted(utterance):
    time_map = TimeMap(-3000, breaks=(Break(1, 3000),))
    assert check_time_map(time_map, 0, [utterance], [make_row("a.ult")]) is None


def test_overlap_with_a_settled_clip_names_it(clips, tmp_path):
    rows = [make_row("a.ult"), make_row("b.ult", 2000.0, audio=str(tmp_path / "2.wav"))]
    with pytest.raises(ValueError, match=r"a\.ult would share 1\.0 s .* with b\.ult"):
        check_time_map(TimeMap(11_000), 0, clips, rows)


@pytest.mark.parametrize(
    "cells", [{"action": "check"}, {"decision": "discard"}, {"offset_ms": 6800.0}]
)
def test_unsettled_or_adjacent_clip_is_no_obstacle(clips, cells):
    rows = [make_row("a.ult"), make_row("b.ult", 5000.0) | cells]
    assert check_time_map(TimeMap(5000), 0, clips, rows) is None
