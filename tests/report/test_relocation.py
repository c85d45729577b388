"""A project works after it is moved or copied, with or without its store."""

import shutil

import pytest

from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.report import decide, open_project, synchronise
from tests.report.clinic import (
    Clinic,
    Spreadsheet,
    make_instant_model,
    rename_recording,
    write_recording,
)

RESULTS = ["kept", "corrected", "corrected", "left out"]


@pytest.fixture
def decided(clinic):
    decide(clinic.report, {clinic.get_path("cat"): 150})
    return clinic


def test_copy_uses_its_own_recordings(decided, tmp_path):
    copy = Clinic(shutil.copytree(decided.directory, tmp_path / "copy"))
    project = open_project(copy.report)
    assert (project.root, project.id) == (copy.recordings, open_project(decided.report).id)
    assert Spreadsheet(copy.report).rows["cat"]["path"] == str(copy.get_path("cat"))


@pytest.mark.parametrize("name", ["recordings", "renamed"])
def test_recordings_and_csv_file_alone_can_be_applied(decided, tmp_path, name):
    decided.store.unlink()
    moved = Clinic(decided.directory.rename(tmp_path / "moved"))
    moved.recordings.rename(moved.directory / name)
    assert list(moved.apply()["result"]) == RESULTS


def test_csv_file_from_windows_can_be_applied(decided):
    decided.store.unlink()
    sheet = Spreadsheet(decided.report)
    for prompt in sheet.rows:
        parts = decided.get_path(prompt).parts[-3:]
        sheet.set_cell(prompt, "path", "\\".join([r"Q:\Users\someone", *parts]))
    sheet.save()
    assert list(decided.apply()["output"][:3]) == ["s0/0.ult", "s0/1.ult", "s1/2.ult"]


def test_report_moved_without_its_recordings_still_finds_them(decided, tmp_path):
    other = Clinic(tmp_path / "a/b/c/d")
    write_recording(other.recordings / "s0/0.ult", "in", seed=8)  # same name, other content
    decided.report.rename(other.report)
    decided.store.rename(other.store)
    assert list(other.apply()["result"]) == RESULTS


def test_clips_of_a_moved_recorder_keep_their_estimates_decisions_and_audio_file(tmp_path):
    def sync_clips(clinic):
        audio = sorted((clinic.recordings / "s0").glob("*.wav"))
        X = load_utterances(clinic.recordings / "s1", audio=audio)
        return synchronise(make_instant_model(), X, clinic.report)

    clinic = Clinic.create(tmp_path / "clinic")
    sync_clips(clinic)
    decide(clinic.report, {clinic.get_path("cat"): 150})
    moved = Clinic(clinic.directory.rename(tmp_path / "moved"))
    assert list(moved.apply()["result"]) == ["corrected", "left out"]
    rename_recording(moved.get_path("out"), moved.recordings / "s0/renamed.ult")
    batch = sync_clips(moved)
    assert (batch.n_resumed, list(batch.report["decision"])) == (2, ["150", ""])
    assert set(batch.report["audio"]) == {str(moved.recordings / "s0/renamed.wav")}


def test_data_set_is_never_taken_for_missing_recordings(decided):
    decided.apply()
    shutil.rmtree(decided.recordings)
    project = open_project(decided.report)
    assert all("is no longer there" in error for _, _, error in project.iter_recordings())
