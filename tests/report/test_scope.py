"""Runs on part of a report, on other recordings, and runs that are interrupted."""

import ntpath
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest

from sklearn_ultrasync.report import _scope, apply_report, decide, open_project, read_report
from tests.report.clinic import Clinic, write_recording


def test_run_on_a_subdirectory_keeps_the_root_and_the_other_rows(clinic):
    expected = clinic.report.read_bytes()
    assert len(clinic.sync(clinic.recordings / "s1").report) == 2
    assert clinic.report.read_bytes() == expected
    assert list(clinic.apply()["output"][:2]) == ["s0/0.ult", "s0/1.ult"]


def test_interrupted_run_is_named_until_it_is_finished(tmp_path):
    clinic = Clinic.create(tmp_path)
    assert clinic.sync_until_interrupt(1)
    project = open_project(clinic.report)
    assert (project.is_complete, project.pending_count) == (False, 3)
    assert project.root == clinic.recordings
    assert clinic.sync(clinic.recordings / "s0").n_resumed == 1
    assert not open_project(clinic.report).is_complete
    clinic.sync()
    assert open_project(clinic.report).is_complete


def test_removed_recording_is_listed_only_for_its_decision(clinic):
    decide(clinic.report, {clinic.get_path("cat"): "stored"})
    for file in (clinic.recordings / "s1").iterdir():
        file.unlink()
    clinic.sync()
    assert clinic.read_cells("decision") == {"in": "", "out": "", "cat": "stored"}
    assert [row["prompt"] for row in open_project(clinic.report).rows] == ["in", "out"]


def test_other_directory_has_another_id_and_the_first_one_returns(clinic, tmp_path):
    first_id = open_project(clinic.report).id
    write_recording(tmp_path / "other/a.ult", "dog", seed=8)
    clinic.sync(tmp_path / "other")
    assert open_project(clinic.report).id != first_id
    clinic.sync()
    assert open_project(clinic.report).id == first_id


def test_data_set_inside_the_recordings_is_not_input(clinic):
    apply_report(clinic.report, clinic.recordings / "set")
    assert len(clinic.sync().report) == 4
    with pytest.raises(ValueError, match="cannot be one of its recordings"):
        clinic.sync(clinic.recordings / "set")
    assert len(read_report(clinic.report)) == 4


def test_recordings_on_two_drives_have_a_root(monkeypatch):
    monkeypatch.setattr(_scope, "os", SimpleNamespace(path=ntpath))
    monkeypatch.setattr(_scope, "Path", PureWindowsPath)
    root = _scope.find_root([r"C:\a\b\1.ult", r"D:\x\2.ult", r"C:\a\c\3.ult"])
    assert root == PureWindowsPath("C:/a")
