import math

import numpy as np
import pytest

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.report import format_headline

ROW = {
    "status": "ok",
    "action": "correct",
    "decision": "",
    "stored_ms": 100.0,
    "offset_ms": 100.0,
    "change_ms": 0.0,
    "corrected_fps": math.nan,
    "breaks": "",
    "audio": "",
}
CLIP_CELLS = {"stored_ms": math.nan, "change_ms": math.nan, "audio": "C:\\day\\b.wav"}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            {"breaks": "jump +400.0 ms at 3.000 s | jump -300.0 ms at 5.000 s"},
            "Out of step: the picture jumps 2 times, and is up to 400 ms early.",
        ),
        ({"corrected_fps": 12.5}, "Out of step: the picture drifts, and is up to 2000 ms late."),
        (
            {"decision": "offset 100 ms | jump -250 ms at 2 s"},
            "Decided: the picture jumps once, and is up to 250 ms late.",
        ),
        (
            CLIP_CELLS | {"offset_ms": 723_450.0},
            "Out of step: the picture starts at 12:03.45 of b.wav.",
        ),
    ],
)
def test_headline_gives_the_worst_error(cells, expected):
    utterance = Utterance.from_arrays(np.zeros((100, 8, 8), np.uint8), 10, np.zeros(8000), 8000)
    assert format_headline(ROW | cells, utterance) == expected


def test_drift_of_an_unknown_duration_is_only_named():
    headline = format_headline(ROW | {"corrected_fps": 12.5})
    assert headline == "Out of step: the picture is on time, and then drifts."
