"""Stored projects open with every decision: those of format 2, and those with an SQLite store."""

import shutil
from pathlib import Path

import pytest

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.audit import get_resolved_time_map
from sklearn_ultrasync.report import open_project, read_report
from tests.helpers import hash_files
from tests.report.clinic import Clinic, Spreadsheet

STORED = Path(__file__).parents[1] / "stored"
DECISIONS = ["estimate", "discard", "", "estimate", "stored", "412.5", ""]
NOTES = ["", "probe slipped", "très bien", "", "", "", ""]


@pytest.fixture
def old(tmp_path):
    return Clinic(shutil.copytree(STORED / "project-v2", tmp_path / "project"))


@pytest.mark.parametrize("has_state_directory", [True, False])
def test_first_run_keeps_every_decision_and_note(old, has_state_directory):
    if not has_state_directory:
        shutil.rmtree(old.directory / ".report.csv.kept")
    old.sync()
    report = read_report(old.report)
    assert list(report["decision"]) == DECISIONS
    assert list(report["notes"]) == NOTES
    assert list(report.iloc[3][["breaks", "model"]]) == ["jump +501.3 ms at 2.870 s", "unknown"]
    assert list(report.iloc[6][["action", "lapsed"]]) == ["check", "estimate"]
    assert not (old.directory / ".report.csv.kept").exists()


def test_reading_changes_no_file(old):
    expected = hash_files(old.directory)
    read_report(old.report)
    assert hash_files(old.directory) == expected


@pytest.mark.parametrize("is_migrated_first", [True, False])
def test_edits_and_a_filter_in_an_old_spreadsheet_are_merged(old, is_migrated_first):
    sheet = Spreadsheet(old.report)
    if is_migrated_first:
        old.sync()
    first, second, third, *_ = sheet.rows
    del sheet.rows[second]
    sheet.set_cell(first, "decision", "").set_cell(third, "decision", "discard").save()
    assert list(read_report(old.report)["decision"]) == ["", "discard", "discard", *DECISIONS[3:]]


def test_column_of_a_user_with_the_name_of_a_new_one_is_kept(old):
    sheet = Spreadsheet(old.report)
    sheet.set_cell(next(iter(sheet.rows)), "Model", "Micro").save()
    assert read_report(old.report)["my model"][0] == "Micro"


def test_stored_sqlite_project_has_the_decisions_that_its_csv_file_lacks(tmp_path):
    clinic = Clinic(shutil.copytree(STORED / "project-v3", tmp_path / "project"))
    shutil.copytree(STORED / "project-v2/recordings", clinic.recordings)
    project = open_project(clinic.report)
    assert [row["decision"] for row in project.rows[:2]] == ["estimate", "discard"]
    assert project.rows[1]["notes"] == "- très bien"
    expected = TimeMap(300.25, 0.001, (Break(2.87, 501.3),))
    assert get_resolved_time_map(project.rows[3], fps=40) == expected
    assert [error for _, _, error in project.iter_recordings()] == [""] * 7
    clinic.sync()
    assert list(read_report(clinic.report)["decision"]) == [row["decision"] for row in project.rows]
