import numpy as np
import pytest

from sklearn_ultrasync.exceptions import RecordingError
from sklearn_ultrasync.io import read_spline_recordings, read_timestamp_key
from tests.export.helpers import SPLINE_HEADER, make_spline_rows, write_splines

LEADING_CELLS = ["Doe, Jane", "9/20/2016 4:15:06 PM", 0.5, "po"]


def read_row(tmp_path, spline_header, numbers):
    header = SPLINE_HEADER[:4] + spline_header
    path = write_splines(tmp_path / "splines.csv", [LEADING_CELLS + numbers], header)
    (recording,) = read_spline_recordings(path)
    return recording


@pytest.mark.parametrize(
    ("quantities", "numbers"),
    [
        (["X,Y values"], [3, 4, 0, 2]),
        (["Number of points", "X mm values", "Y mm values"], [2, 3, 0, 4, 2]),
        (["R mm values", "Angle values"], [5, 2, np.arctan2(3, 4), 0, ""]),
    ],
    ids=["interleaved", "cartesian", "polar"],
)
def test_layouts_give_the_same_points(tmp_path, quantities, numbers):
    recording = read_row(tmp_path, [f'{each} of spline "Tongue"' for each in quantities], numbers)
    assert recording.names == ["Tongue 01", "Tongue 02"]
    np.testing.assert_allclose(recording.values, [[[3, 4, np.nan], [0, 2, np.nan]]])


def test_each_spline_has_its_own_point_count(tmp_path):
    header = [
        f'{quantity} of spline "{name}"'
        for name in ("Tongue", "Absent", "Hyoid")
        for quantity in ("Number of points", "X,Y values")
    ]
    recording = read_row(tmp_path, header, [2, 1, 2, 3, 4, 0, 1, 5, 6])
    assert recording.names == ["Tongue 01", "Tongue 02", "Hyoid 01"]
    assert recording.values[0, :, :2].tolist() == [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize("numbers", [[2, 5, 5, 0, 0, 9], [1, 5, 0, 9, 9], [1, 5, "x", 9]])
def test_row_that_contradicts_the_header_is_an_error(tmp_path, numbers):
    with pytest.raises(RecordingError, match="row 1 does not have the numbers"):
        read_row(tmp_path, SPLINE_HEADER[4:], numbers)


@pytest.mark.parametrize(
    ("timestamp", "is_match"),
    [
        ("03/09/2016 16:15:06", True),
        ("3.9.2016 16.15.06", True),
        ("2016-09-03 16:15:06", True),
        ("3 Sep 2016 4:15:06 pm", True),
        ("03/09/2016 04:15:06", False),
        ("04/09/2016 16:15:06", False),
        ("no date", False),
    ],
)
def test_timestamps_match_in_any_spelling(tmp_path, timestamp, is_match):
    path = write_splines(tmp_path / "splines.csv", make_spline_rows([1], "9/3/2016 4:15:06 PM"))
    (recording,) = read_spline_recordings(path)
    (tmp_path / "a.txt").write_text(f"po\n{timestamp}\nP1,", encoding="utf-8")
    assert (read_timestamp_key(tmp_path / "a.txt") == recording.timestamp_key) == is_match


def test_real_export(data):
    (recording,) = read_spline_recordings(data / "points/File003_splines.csv")
    assert recording.values.shape == (30, 42, 3)
    assert np.hypot(*recording.values[0, 0, :2]) == pytest.approx(81.4708)
