"""The view of a report that the commands which write outputs use."""

import pytest

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.cli import _preview
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.report import decide, find_report, open_project, split_decided
from tests.correction.helpers import store_offset
from tests.helpers import hash_files, run_cli
from tests.report.clinic import Spreadsheet, rename_recording, write_recording


def test_missing_and_changed_recordings_are_named(clinic):
    write_recording(clinic.get_path("out"), "out", seed=7)
    clinic.get_path("cat").unlink()
    _, utterances, errors = zip(*open_project(clinic.report).iter_recordings(), strict=True)
    assert [each and each.prompt for each in utterances] == ["in", None, None, "dog"]
    assert "1.ult has changed" in errors[1]
    assert "2.ult is no longer there" in errors[2]


def test_opening_an_unedited_project_changes_no_file(clinic):
    expected = hash_files(clinic.directory)
    open_project(clinic.report)
    assert hash_files(clinic.directory) == expected


def test_project_opens_during_a_review(clinic):
    with clinic.make_review():
        Spreadsheet(clinic.report).set_cell("cat", "decision", "discard").save()
        assert open_project(clinic.report).rows[2]["decision"] == "discard"


def test_rows_are_found_for_renamed_recordings(clinic):
    decide(clinic.report, {clinic.get_path("dog"): "discard"})
    rename_recording(clinic.get_path("dog"), clinic.recordings / "a.ult")
    write_recording(clinic.recordings / "b.ult", "cat", seed=7)
    rows = open_project(clinic.report).find_rows(load_utterances(clinic.recordings)[:2])
    assert [row and row["decision"] for row in rows] == ["discard", None]


def test_default_report_must_list_the_recordings(clinic):
    write_recording(clinic.directory / "other/a.ult", "cat", seed=7)
    assert find_report([clinic.recordings / "s1"]) == clinic.report
    assert find_report([clinic.get_path("cat")]) == clinic.report
    assert find_report([clinic.directory / "other"]) is None


def test_training_takes_a_constant_time_map_and_excludes_one_with_breaks(clinic):
    time_maps = {"cat": TimeMap(150.25), "dog": TimeMap(150, breaks=(Break(0.5, 100),))}
    decide(clinic.report, {clinic.get_path(prompt): each for prompt, each in time_maps.items()})
    decided, others = split_decided(load_utterances(clinic.recordings), clinic.report)
    assert [(each.prompt, each.offset_ms) for each in decided] == [("cat", 150.25)]
    assert [each.prompt for each in others] == ["in", "out"]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [("in", TimeMap(190)), ("out", TimeMap(200)), ("cat", TimeMap(150, 0.01, (Break(0.5, 100),)))],
)
def test_preview_plays_the_resolved_time_map(clinic, monkeypatch, prompt, expected):
    played = []

    def write_preview(utterance, path, offset_ms, drift, breaks):
        played.append(TimeMap(offset_ms, drift, breaks))

    monkeypatch.setattr(_preview, "write_preview", write_preview)
    store_offset(clinic.get_path("in"), 0.19)
    clinic.sync()
    decide(clinic.report, {clinic.get_path("cat"): expected})
    assert run_cli("preview", clinic.get_path(prompt), "--output", clinic.directory / "p.mp4") == 0
    assert played == [expected]
