import numpy as np
import pytest

from sklearn_ultrasync.exceptions import RecordingError
from sklearn_ultrasync.io import is_deeplabcut_table, read_deeplabcut_table

TABLE = """scorer,net,net,net,net,net,net
bodyparts,root,root,root,tip,tip,tip
coords,x,y,likelihood,x,y,likelihood
0,1.5,2.5,0.9,3.5,4.5,0.8
1,5.5,6.5,0.7,,,
"""
VALUES = [[[1.5, 2.5, 0.9], [3.5, 4.5, 0.8]], [[5.5, 6.5, 0.7], [np.nan] * 3]]


def read_text_as_table(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    assert is_deeplabcut_table(path)
    return read_deeplabcut_table(path)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE, "utf-8"),
        (TABLE.replace("\n", "\r\n"), "utf-8-sig"),
        (TABLE.replace(",", "\t"), "utf-16"),
        (TABLE.replace(",", ";").replace(".", ","), "cp1252"),
        (f"My study\n\n{TABLE},,,,,,\n", "utf-8"),
        (TABLE.replace("\n", ",note\n"), "utf-8"),
    ],
    ids=["plain", "windows", "tabs", "decimal commas", "title and empty rows", "extra column"],
)
def test_spreadsheet_variants_give_the_same_points(tmp_path, text, encoding):
    table = read_text_as_table(tmp_path, text, encoding)
    assert table.names == ["root", "tip"]
    assert list(table.frames) == [0, 1]
    np.testing.assert_array_equal(table.values, VALUES)


def test_labelled_images_give_the_frame_and_the_video(tmp_path):
    text = "scorer,,,me,me\nbodyparts,,,tip,tip\ncoords,,,x,y\nlabeled-data,take2,img0153.png,1,2"
    table = read_text_as_table(tmp_path, text)
    assert list(table.frames) == [153]
    assert list(table.videos) == ["take2"]
    np.testing.assert_array_equal(table.values, [[[1, 2, np.nan]]])


def test_individuals_are_part_of_the_names(tmp_path):
    text = TABLE.replace("bodyparts", "individuals,a,a,a,b,b,b\nbodyparts")
    assert read_text_as_table(tmp_path, text).names == ["a root", "b tip"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("6.5", "six"), "line 5.*'six' is not a number"),
        (TABLE.replace(",0.7,,,", ""), "line 5.*3 cells"),
        (TABLE.replace(".", ","), "line 4.*13 cells"),
        (TABLE.replace("\n1,", "\nlast,"), "line 5.*neither a frame index"),
        (TABLE.replace("coords,x", "coords,z"), "an x and a y"),
    ],
)
def test_malformed_table_names_the_cause(tmp_path, text, message):
    with pytest.raises(RecordingError, match=message):
        read_text_as_table(tmp_path, text)


def test_real_table(data):
    table = read_deeplabcut_table(data / "points/machinelabels.csv")
    assert table.values.shape == (10, 14, 3)
    assert list(table.frames[:2]) == [1, 7]
    assert set(table.videos) == {"05TD1M001"}
