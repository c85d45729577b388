import math

import numpy as np
import pandas as pd
import pytest
import soundfile

from sklearn_ultrasync import __version__
from sklearn_ultrasync.exceptions import RecordingWarning
from sklearn_ultrasync.export import export_tokens, make_token_table
from sklearn_ultrasync.io import Interval, write_tiers
from sklearn_ultrasync.report import decide
from tests.export.helpers import (
    FRAME_SHAPE,
    SAMPLE_RATE_HZ,
    read_table,
    write_recording,
    write_report,
)

ELAN_DOCUMENT = """<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds"/>
<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="t1" TIME_VALUE="800"/>
<TIME_SLOT TIME_SLOT_ID="t2" TIME_VALUE="1000"/></TIME_ORDER>
<TIER TIER_ID="phones"><ANNOTATION>
<ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="t1" TIME_SLOT_REF2="t2">
<ANNOTATION_VALUE>k</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
</ANNOTATION_DOCUMENT>"""


def replace_labels(recording, labels):
    intervals = [Interval(0.5 + 0.1 * i, 0.6 + 0.1 * i, label) for i, label in enumerate(labels)]
    write_tiers(recording.with_suffix(".TextGrid"), {"phones": intervals}, 2, overwrite=True)


def test_row_has_names_context_and_frame(report):
    token = make_token_table(report).iloc[1].to_dict()
    assert token.pop("model").startswith("default")
    assert token == {
        "token_id": "s1/a_002",
        "path": "s1/a.ult",
        "speaker": "s1",
        "session": "",
        "prompt": "say car again",
        "word": "car",
        "label": "k",
        "previous_label": "",
        "next_label": "@",
        "start_s": 0.8,
        "end_s": 1.0,
        "frame": 25,
        "frame_low": 25,
        "frame_high": 25,
        "pixel_difference": round(2 * math.sqrt(math.prod(FRAME_SHAPE)), 1),
        "image": "",
        "label_source": "label file",
        "wav_start_s": 0,
        "version": __version__,
    }


def test_token_without_a_frame_keeps_its_row(report):
    token = make_token_table(report).iloc[0]
    assert token["label"] == "s"
    assert token[["frame", "frame_low", "frame_high", "pixel_difference"]].isna().all()


def test_label_selection_keeps_ids_and_context(report):
    table = make_token_table(report)
    expected = table[table["label"] == "@"].reset_index(drop=True)
    pd.testing.assert_frame_equal(make_token_table(report, labels=["@"]), expected)


def test_absent_label_is_named_with_those_that_exist(report):
    with pytest.warns(RecordingWarning, match="Nothing is labelled K. Labels: @ k s"):
        assert make_token_table(report, labels=["K"]).empty


def test_tier_is_selected_by_name(report):
    assert list(make_token_table(report, tier="words")["label"]) == ["car"]


def test_absent_tier_is_an_error_that_lists_the_tiers(report, output):
    (error,) = export_tokens(report, output, tier="syllables").errors
    assert "['words', 'phones']" in error


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.lab", "8000000 10000000 k\n"), ("a.eaf", ELAN_DOCUMENT)],
    ids=["lab", "eaf"],
)
def test_other_label_formats_are_read(report, recording, name, content):
    recording.with_suffix(".TextGrid").unlink()
    recording.with_name(name).write_text(content, encoding="utf-8")
    table = make_token_table(report, tier="phones")
    assert table[["label", "frame"]].to_numpy().tolist() == [["k", 25]]


def test_prompt_of_one_word_is_the_word(tmp_path):
    replace_labels(write_recording(tmp_path / "study", prompt="po ."), ["p", "o"])
    assert list(make_token_table(write_report(tmp_path / "study"))["word"]) == ["po", "po"]


def test_only_decided_recordings_are_exported(tmp_path):
    paths = [write_recording(tmp_path / "study", name=name, seed=ord(name)) for name in "abc"]
    report = write_report(tmp_path / "study", {paths[0]: "stored", paths[1]: "discard"})
    with pytest.warns(RecordingWarning, match="need a look: 1"):
        table = make_token_table(report)
    assert set(table["path"]) == {"s1/a.ult"}
    assert list(table["frame"]) == [5, 40, 50, 85]


def test_token_among_lost_frames_has_no_frame(report, recording):
    decide(report, {recording: "offset 400 ms | jump +200 ms at 0.6 s"})
    assert make_token_table(report)["frame"].tolist() == [pd.NA, 25, pd.NA, 60]


def test_frame_after_a_gap_has_no_pixel_difference(report, recording):
    decide(report, {recording: "offset 400 ms | jump +100 ms at 0.59 s"})
    token = make_token_table(report).iloc[2]
    assert token["frame"] == 30
    assert math.isnan(token["pixel_difference"])


def test_clip_labels_on_another_clock_are_an_error(tmp_path, recording, output):
    audio = np.random.default_rng(0).normal(0, 0.01, 20 * SAMPLE_RATE_HZ)
    soundfile.write(tmp_path / "recorder.wav", audio, SAMPLE_RATE_HZ)
    options = {"audio": [str(tmp_path / "recorder.wav")]}
    report = write_report(tmp_path / "study", {recording: "offset 10000 ms"}, **options)
    summary = export_tokens(report, output)
    assert "clock of the recorder's audio, within 9.5 to 12.5 s" in summary.errors[0]
    assert summary.token_count == 0


def test_changed_recording_is_an_error(report, recording, output):
    recording.write_bytes(recording.read_bytes()[::-1])
    summary = export_tokens(report, output)
    assert "has changed" in summary.errors[0]
    assert summary.token_count == 0


def test_file_equals_the_data_frame(report, output):
    export_tokens(report, output)
    expected = make_token_table(report)
    table = pd.read_csv(output / "tokens.csv", dtype=expected.dtypes.to_dict())
    text_columns = expected.select_dtypes("str").columns
    pd.testing.assert_frame_equal(table.fillna(dict.fromkeys(text_columns, "")), expected)


def test_phone_symbols_are_unchanged_and_formulas_are_escaped(report, recording, output):
    replace_labels(recording, ["@U", "ʃ", 'a,"b"', "=1+1", "@SUM(A1)"])
    export_tokens(report, output)
    labels = list(read_table(output / "tokens.csv")["label"])
    assert labels == ["@U", "ʃ", 'a,"b"', "'=1+1", "'@SUM(A1)"]
