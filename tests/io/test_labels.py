"""TextGrids and HTK label files."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync import RecordingError
from sklearn_ultrasync.io import (
    INTERVAL_TIER,
    Interval,
    Tier,
    format_frame_textgrid,
    read_labels,
    write_textgrid,
)
from sklearn_ultrasync.io._textgrid import parse_textgrid
from tests.io.helpers import ENCODERS

SHORT_GRID = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n\n-0\n1\n<exists>\n1\n"IntervalTier"\n'
    '"x"\n-0\n1\n3\n-0\n0.25\n"ŋ"\n0.25\n0.5\n""\n0.5\n1\n"k"'
)


@pytest.mark.parametrize("variant", ["clean", "crlf", "bom", "utf-16", "blank lines"])
@pytest.mark.parametrize("form", ["short", "long"])
def test_textgrid_forms_and_encodings_parse_equally(tmp_path, variant, form):
    intervals = [Interval(0, 0.25, "ŋ"), Interval(0.5, 1, "k")]
    path = tmp_path / "a.TextGrid"
    write_textgrid(path, intervals, 1)
    long = path.read_text(encoding="utf-8").replace("xmin = 0 ", "xmin = -0 ")
    path.write_bytes(ENCODERS[variant](SHORT_GRID if form == "short" else long))
    assert read_labels(path) == intervals
    with pytest.raises(RecordingError, match="Pass tier= one of"):
        read_labels(path, "words")


def test_htk_labels_parse_and_invalid_line_is_reported(tmp_path):
    path = tmp_path / "a.lab"
    path.write_text("0 2500000 sil\n\n2500000\t5000000 k\n")
    assert read_labels(path) == [(0, 0.25, "sil"), (0.25, 0.5, "k")]
    path.write_text("0.5,1.2,some words here\n")
    with pytest.raises(RecordingError, match="line 1"):
        read_labels(path)


def test_textgrid_times_keep_signs_and_exponents(tmp_path):
    path = tmp_path / "a.TextGrid"
    write_textgrid(path, [Interval(0, 0.25, 'a "b"'), Interval(0.25, 1, "k\n[2] ! x")], 1)
    text = (
        path.read_text(encoding="utf-8")
        .replace("0.25", "6.25e-05")
        .replace("xmin = 0 ", "xmin = -1.63 ")
    )
    path.write_text(text)
    assert read_labels(path) == [(-1.63, 6.25e-05, 'a "b"'), (6.25e-05, 1, "k\n[2] ! x")]


def test_truncated_textgrid_raises(tmp_path):
    path = tmp_path / "a.TextGrid"
    write_textgrid(path, [Interval(i, i + 1, "k") for i in range(11)], 11)
    text = path.read_text(encoding="utf-8").rstrip()
    for length in range(0, len(text), 7):
        path.write_text(text[:length])
        with pytest.raises(RecordingError, match=r"a\.TextGrid: .* Save it from Praat again"):
            read_labels(path)


@given(st.lists(st.tuples(st.floats(-2, 11), st.floats(0.01, 3)), max_size=6))
def test_frame_textgrid_tiers_cover_audio_without_gaps(spans):
    intervals = [
        Interval(start, start + length, f'"{i}') for i, (start, length) in enumerate(spans)
    ]
    text = format_frame_textgrid(
        [np.array([-1, 2, np.nan, 3, 12])], 10, [Tier(INTERVAL_TIER, "clips", 0, 10, intervals)]
    ).decode()
    *tiers, frames = parse_textgrid(Path("a"), text)
    assert frames.entries == [(2, "1"), (3, "3")]
    for tier in tiers:
        starts, ends, _ = zip(*tier.entries, strict=True)
        assert (0, *ends) == (*starts, 10)
    labels = {label for tier in tiers for *_, label in tier.entries}
    assert labels >= {
        interval.label for interval in intervals if interval.end > 0.001 and interval.start < 9.999
    }


def test_decomposed_label_equals_the_composed_one(tmp_path):
    path = tmp_path / "a.lab"
    path.write_text("0 2500000 a\N{COMBINING DIAERESIS}\n", encoding="utf-8")
    assert read_labels(path) == [(0, 0.25, "\N{LATIN SMALL LETTER A WITH DIAERESIS}")]
