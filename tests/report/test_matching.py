"""Decisions follow the content of their recordings."""

import shutil

import pytest

from sklearn_ultrasync.audit import compute_fingerprints
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.io import Fan
from sklearn_ultrasync.report import decide, read_report, split_decided, synchronise
from tests.correction.helpers import store_offset
from tests.report.clinic import (
    Spreadsheet,
    make_instant_model,
    rename_recording,
    write_image_sequence,
)


def test_decision_and_note_follow_a_renamed_recording(clinic):
    Spreadsheet(clinic.report).set_cell("cat", "notes", "hoarse").save()
    decide(clinic.report, {clinic.get_path("cat"): "estimate"})
    new_path = clinic.recordings / "other/new.ult"
    rename_recording(clinic.get_path("cat"), new_path)
    clinic.sync()
    report = read_report(clinic.report)
    assert len(report) == 4
    expected = [str(new_path), "estimate", "hoarse", "new.wav"]
    assert list(report.iloc[0][["path", "decision", "notes", "sound"]]) == expected


def test_decisions_follow_recordings_that_swap_names(clinic):
    cat_path = clinic.get_path("cat")
    dog_path = clinic.get_path("dog")
    decide(clinic.report, {cat_path: "discard", dog_path: "stored"})
    rename_recording(cat_path, cat_path.with_stem("temporary"))
    rename_recording(dog_path, cat_path)
    rename_recording(cat_path.with_stem("temporary"), dog_path)
    assert list(clinic.sync().report["decision"]) == ["", "", "stored", "discard"]


def test_new_copy_inherits_the_decision_and_can_then_differ(clinic):
    decide(clinic.report, {clinic.get_path("in"): "discard"})
    shutil.copytree(clinic.recordings / "s0", clinic.recordings / "s2")
    assert list(clinic.sync().report["decision"]) == ["discard", "", "", "", "discard", ""]
    decide(clinic.report, {clinic.recordings / "s0/0.ult": ""})
    assert list(clinic.sync().report["decision"]) == ["", "", "", "", "discard", ""]


def test_lapsed_discard_needs_a_look_and_returns_with_the_content(clinic):
    path = clinic.get_path("out")
    parameters = path.with_suffix(".param").read_bytes()
    decide(clinic.report, {path: "discard"})
    store_offset(path, 0.9)
    decided, others = split_decided(load_utterances(clinic.recordings), clinic.report)
    assert [each.prompt for each in (*decided, *others)] == ["in", "cat", "dog"]
    for _ in range(2):
        row = clinic.sync().report.iloc[1]
        assert (row["action"], row["decision"], row["lapsed"]) == ("check", "", "discard")
    assert clinic.apply()["result"][1] == "left out"
    path.with_suffix(".param").write_bytes(parameters)
    assert clinic.sync().report["decision"][1] == "discard"


def test_undo_after_a_lapse_needs_a_look_again(clinic):
    path = clinic.get_path("out")
    decide(clinic.report, {path: "discard"})
    store_offset(path, 0.9)
    clinic.sync()
    decide(clinic.report, {path: "estimate"})
    assert clinic.sync().report["lapsed"][1] == ""
    decide(clinic.report, {path: ""})
    assert list(clinic.sync().report.iloc[1][["action", "lapsed"]]) == ["check", "discard"]


@pytest.fixture
def load_sequence(tmp_path):
    write_image_sequence(tmp_path / "loop")
    return lambda: load_utterances(tmp_path / "loop", fps=20, fan=Fan(16, 30, 2, 20, 0.6))


def test_stray_file_in_an_image_sequence_changes_nothing(load_sequence, tmp_path):
    report = tmp_path / "report.csv"
    synchronise(make_instant_model(), load_sequence(), report)
    decide(report, {tmp_path / "loop": "discard"})
    (tmp_path / "loop/Thumbs.db").write_bytes(b"thumbnails")
    batch = synchronise(make_instant_model(), load_sequence(), report)
    assert (batch.report["decision"][0], batch.n_resumed) == ("discard", 1)


def test_format_2_fingerprint_of_an_image_sequence_is_recognised(tmp_path):
    """The expected value is from release 0.3.0. The images need not decode."""
    for index in range(16):
        (tmp_path / f"{index:02d}.png").write_bytes(bytes([index]))
    (tmp_path / "audio.wav").write_bytes(b"audio")
    (utterance,) = load_utterances(tmp_path, fps=20)
    assert "5071c18fc561" in compute_fingerprints(utterance)
