"""The state of a review: revisions, conflicts, and a CSV file that cannot be written."""

import pytest

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.audit import get_resolved_time_map
from sklearn_ultrasync.report import DecisionConflict, open_project
from tests.correction.helpers import hold_open
from tests.report.clinic import Clinic, Spreadsheet, write_recording


@pytest.fixture
def clinic(tmp_path):
    return Clinic.create(tmp_path)


@pytest.fixture
def review(clinic):
    with clinic.make_review() as review:
        yield review


def test_time_map_is_saved_exactly(clinic, review):
    time_map = TimeMap(100 / 3, 1e-3 / 7, (Break(1 / 3, -100 / 7),))
    review.decide(2, time_map)
    assert get_resolved_time_map(open_project(clinic.report).rows[2], 20) == time_map


def test_decision_with_a_stale_revision_is_refused(clinic, review):
    revision = review.get_summary(2)["revision"]
    Spreadsheet(clinic.report).set_cell("cat", "decision", "discard").save()
    with pytest.raises(DecisionConflict, match="is now discard"):
        review.decide(2, "estimate", revision=revision)
    review.decide(2, "estimate", revision=review.get_summary(2)["revision"])
    assert clinic.read_cells("decision")["cat"] == "estimate"


def test_note_changes_the_version_but_not_the_revision(clinic, review):
    version = review.version
    revision = review.get_summary(2)["revision"]
    Spreadsheet(clinic.report).set_cell("cat", "notes", "hoarse").save()
    review.refresh()
    assert review.version > version
    assert review.get_summary(2)["revision"] == revision


def test_conflict_is_shown_until_the_next_decision(clinic, review):
    sheet = Spreadsheet(clinic.report)
    review.decide(2, "estimate")
    review.pool_sessions()
    sheet.set_cell("cat", "decision", "stored").save()
    review.refresh()
    assert "The spreadsheet said stored" in review.get_summary(2)["conflict"]
    review.decide(2, "estimate")
    assert review.get_summary(2)["conflict"] == ""


def test_locked_report_is_written_when_it_is_released(clinic, review):
    with hold_open(clinic.report):
        review.decide(2, "discard")
        review.pool_sessions()
        assert "Your decisions are saved" in review.save_warning
        assert clinic.read_cells("decision")["cat"] == "discard"
    review.refresh()
    assert review.save_warning == ""
    assert Spreadsheet(clinic.report).rows["cat"]["decision"] == "discard"


def test_invalid_cell_is_not_overwritten_and_blocks_no_decision(clinic, review):
    sheet = Spreadsheet(clinic.report)
    sheet.set_cell("dog", "decision", "yes").save()
    review.decide(2, "discard")
    review.pool_sessions()
    with pytest.raises(ValueError, match="'yes' is not"):
        review.refresh()
    sheet.set_cell("dog", "decision", "stored").save()
    review.refresh()
    assert [row["decision"] for row in review.rows] == ["", "", "discard", "stored"]


def test_file_that_a_spreadsheet_is_saving_is_not_replaced(clinic, review):
    Spreadsheet(clinic.report).set_cell("dog", "decision", "stored").save()
    content = clinic.report.read_bytes()
    with clinic.report.open("wb") as file:
        review.decide(2, "discard")
        review.pool_sessions()
        file.write(content)
    review.refresh()
    assert [row["decision"] for row in review.rows] == ["", "", "discard", "stored"]


def test_decision_on_a_changed_recording_is_refused(clinic, review):
    write_recording(clinic.get_path("cat"), "cat", seed=7)
    with pytest.raises(ValueError, match="has changed"):
        review.decide(2, "estimate")


def test_offset_outside_the_audio_is_refused(review):
    with pytest.raises(ValueError, match="outside its sound"):
        review.decide(2, 30_000)
    assert review.rows[2]["decision"] == ""
