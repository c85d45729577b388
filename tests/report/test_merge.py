"""The three-way merge of a spreadsheet's cells with decisions that were saved elsewhere."""

import shutil
import subprocess

import pytest

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.audit import get_resolved_time_map
from sklearn_ultrasync.report import decide, open_project, read_report
from tests.report import clinic as clinic_module
from tests.report.clinic import Spreadsheet, write_recording

TIME_MAP = TimeMap(412.25, 0.0012345, (Break(0.512, -300.5),))


def decide_on(clinic, prompt, decision):
    decide(clinic.report, {clinic.get_path(prompt): decision})


def test_unchanged_cell_does_not_revert_a_newer_decision(clinic):
    decide_on(clinic, "cat", "estimate")
    sheet = Spreadsheet(clinic.report)
    decide_on(clinic, "cat", "discard")
    sheet.save()
    assert list(clinic.apply()["result"]) == ["kept", "corrected", "left out", "left out"]
    assert Spreadsheet(clinic.report).rows["cat"]["decision"] == "discard"


def test_note_and_decision_on_one_row_both_stay(clinic):
    sheet = Spreadsheet(clinic.report)
    with clinic.make_review() as review:
        review.decide(2, "estimate")
        sheet.set_cell("cat", "notes", "probe slipped").save()
        review.decide(3, "discard")
    row = Spreadsheet(clinic.report).rows["cat"]
    assert (row["decision"], row["notes"], row["conflict"]) == ("estimate", "probe slipped", "")


def test_review_writes_the_decisions_back_into_a_stale_file(clinic):
    sheet = Spreadsheet(clinic.report)
    with clinic.make_review() as review:
        for index in range(4):
            review.decide(index, "stored")
    sheet.save()
    with clinic.make_review():
        assert {row["decision"] for row in Spreadsheet(clinic.report).rows.values()} == {"stored"}


def test_cell_that_was_typed_saved_and_cleared_stays_cleared(clinic):
    sheet = Spreadsheet(clinic.report)
    with clinic.make_review() as review:
        sheet.set_cell("cat", "decision", "discard").save()
        review.decide(3, "estimate")
        sheet.set_cell("cat", "decision", "").save()
    assert clinic.read_cells("decision") == {"in": "", "out": "", "cat": "", "dog": "estimate"}


@pytest.mark.parametrize(
    ("decided", "typed", "expected"),
    [
        ("estimate", "150", "estimate"),
        ("estimate", "discard", "discard"),
        ("discard", "5", "discard"),
    ],
)
def test_conflict_keeps_both_decisions_and_says_so(clinic, decided, typed, expected):
    sheet = Spreadsheet(clinic.report)
    decide_on(clinic, "cat", decided)
    sheet.set_cell("cat", "decision", typed).save()
    with pytest.warns(UserWarning, match="Rows with a conflict: 1"):
        row = open_project(clinic.report).rows[2]
    assert row["decision"] == expected
    assert f"said {typed}, but the decision had become {decided}" in row["conflict"]


@pytest.mark.parametrize(("column", "text"), [("conflict", ""), ("decision", "stored")])
def test_conflict_is_resolved_in_the_spreadsheet(clinic, column, text):
    sheet = Spreadsheet(clinic.report)
    decide_on(clinic, "cat", "estimate")
    sheet.set_cell("cat", "decision", "150").save()
    decide(clinic.report, {})
    Spreadsheet(clinic.report).set_cell("cat", column, text).save()
    assert clinic.read_cells("conflict")["cat"] == ""


def test_conflicting_notes_are_both_kept(clinic):
    Spreadsheet(clinic.report).set_cell("cat", "notes", "first").save()
    decide_on(clinic, "cat", "estimate")
    first_sheet = Spreadsheet(clinic.report)
    decide_on(clinic, "cat", "stored")
    Spreadsheet(clinic.report).set_cell("cat", "notes", "mine").save()
    open_project(clinic.report)
    first_sheet.set_cell("cat", "notes", "yours").save()
    assert clinic.read_cells("notes")["cat"] == "mine | yours"


def test_copy_without_a_newer_column_does_not_erase_its_notes(clinic):
    old_sheet = Spreadsheet(clinic.report)
    Spreadsheet(clinic.report).set_cell("cat", "notes", "hoarse").save()
    open_project(clinic.report)
    old_sheet.save()
    assert clinic.read_cells("notes")["cat"] == "hoarse"


def test_deleted_column_stays_deleted(clinic):
    Spreadsheet(clinic.report).set_cell("cat", "notes", "hoarse").save()
    clinic.sync()
    sheet = Spreadsheet(clinic.report)
    sheet.columns.remove("notes")
    sheet.save()
    assert "notes" not in read_report(clinic.report)


def test_characters_that_an_encoding_lacks_are_restored(clinic):
    Spreadsheet(clinic.report).set_cell("cat", "notes", "said ʃ, très bien").save()
    clinic.sync()
    Spreadsheet(clinic.report).save(encoding="cp1252")
    assert clinic.read_cells("notes")["cat"] == "said ʃ, très bien"


@pytest.mark.parametrize("note", ["- probe slipped", "'- probe slipped", "''- probe slipped"])
def test_note_with_a_leading_minus_has_one_apostrophe_and_only_in_the_file(clinic, note):
    Spreadsheet(clinic.report).set_cell("cat", "notes", note).save()
    for decision in ("estimate", "stored"):
        decide_on(clinic, "cat", decision)
        Spreadsheet(clinic.report).save()
    assert Spreadsheet(clinic.report).rows["cat"]["notes"] == "'- probe slipped"
    assert clinic.read_cells("notes")["cat"] == "- probe slipped"


def test_typed_estimate_means_the_estimate_that_the_spreadsheet_showed(clinic, monkeypatch):
    sheet = Spreadsheet(clinic.report)
    monkeypatch.setattr(clinic_module, "ESTIMATED_MS", 700.0)
    clinic.sync(min_confidence=0.9)
    sheet.set_cell("cat", "decision", "estimate").save()
    clinic.sync(min_confidence=0.9)
    assert clinic.read_cells("offset_ms") == {"in": 700, "out": 700, "cat": 200, "dog": 700}


def test_decision_typed_for_replaced_content_lapses(clinic):
    sheet = Spreadsheet(clinic.report)
    write_recording(clinic.get_path("out"), "out", seed=7)
    clinic.sync()
    sheet.set_cell("out", "decision", "150").save()
    row = read_report(clinic.report).iloc[1]
    assert (row["decision"], row["lapsed"], row["action"]) == ("", "150", "check")


def test_time_map_can_be_typed(clinic):
    text = "412,25 ms | Drift 0,12345 % | jump -300.5ms at 0.512s"
    Spreadsheet(clinic.report).set_cell("cat", "decision", text).save()
    assert get_resolved_time_map(open_project(clinic.report).rows[2], 20) == TIME_MAP


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not on the PATH")
def test_round_trip_through_libreoffice_keeps_decisions_and_notes(clinic, tmp_path):
    notes = {"in": "- très ʃ", "out": "007", "cat": '=1+1; "a", b\nc', "dog": "-5"}
    sheet = Spreadsheet(clinic.report)
    for prompt, note in notes.items():
        sheet.set_cell(prompt, "notes", note)
    sheet.save()
    for prompt, decision in {"in": "estimate", "out": -412.5, "cat": TIME_MAP}.items():
        decide_on(clinic, prompt, decision)
    options = "44,34,76,1,,1033,false,true"  # commas, quotes, UTF-8, English, detect dates
    command = [
        *(shutil.which("soffice"), "--headless", f"--infilter=CSV:{options}"),
        f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}",
        *("--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76,1", "--outdir", tmp_path),
    ]
    subprocess.run([*command, clinic.report], check=True, capture_output=True)
    assert Spreadsheet(tmp_path / "report.csv").rows["out"]["notes"] == "7"
    decide_on(clinic, "in", "discard")
    expected = clinic.read_cells("decision")

    shutil.copy(tmp_path / "report.csv", clinic.report)
    assert clinic.read_cells("decision") == expected
    assert clinic.read_cells("notes") == notes

    clinic.store.unlink()
    assert clinic.read_cells("decision") == expected | {"in": "estimate"}
    assert clinic.read_cells("notes") == notes | {"out": "7"}
