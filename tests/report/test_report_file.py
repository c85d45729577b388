"""The report file under edits by users, spreadsheets and concurrent runs."""

import errno
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

from sklearn_ultrasync import OffsetPredictor
from sklearn_ultrasync.report import ReportNotSaved, decide, open_project, read_report
from tests.correction.helpers import hold_open, store_offset
from tests.helpers import hash_files, list_visible_files, run_cli
from tests.report.clinic import ACTIONS, Clinic, InstantPredictor, Spreadsheet
from tests.report.helpers import read_decisions, save_in_excel


@pytest.mark.parametrize(
    ("separator", "encoding"), [(";", "cp1252"), (",", "utf-8-sig"), ("\t", "utf-16")]
)
def test_report_survives_sorting_filtering_and_saving_in_excel(study, separator, encoding, capsys):
    decide(study.report, {study.paths[1]: "stored"})
    before = read_report(study.report)

    def edit(rows):
        typed = {3: " Estimate", 4: "-412.5", 5: "discard"}
        rows = [
            row | {"decision": typed.get(index, ""), "notes": ""} for index, row in enumerate(rows)
        ]
        return [rows[0] | {"notes": "-5"}, *rows[2:]]

    save_in_excel(study.report, edit, separator, encoding)
    expected = before.assign(decision=["", "stored", "", "estimate", "-412.5", "discard"])
    columns = list(before.columns.drop("id"))
    pd.testing.assert_frame_equal(read_report(study.report)[columns], expected[columns])
    assert run_cli(*study.sync_arguments) == 0
    assert "6 results were taken from an earlier run" in capsys.readouterr().out
    decimal = "," if separator == ";" else "."
    rewritten = pd.read_csv(study.report, sep=separator.replace("\t", ","), decimal=decimal)
    assert rewritten["notes"][0] == -5
    assert rewritten["decision"][4] == f"-412{decimal}5"
    assert list(rewritten["offset_ms"][3:]) == list(before["offset_ms"][3:])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"decision": "yes"}, "line 7: the decision 'yes' is not"),
        ({"decision": "1,234 ms"}, "could mean thousands"),
        ({"decision": "99999"}, "from 0"),
        ({"offset_ms": "12"}, "outside the decision column"),
        ({"prompt": "dog"}, "outside the decision column"),
        ({"prompt": "c\u00e4at"}, "outside the decision column"),
        ({"status": "OK"}, "outside the decision column"),
        ({"action": ""}, "no recording's row"),
    ],
)
def test_invalid_cell_stops_the_run(study, cells, message, capsys, tmp_path):
    save_in_excel(study.report, lambda rows: [rows[0] | cells, *rows[1:]])
    before = hash_files(tmp_path)
    assert (
        run_cli(*study.sync_arguments)
        == run_cli("apply", study.report, "--output", tmp_path / "set")
        == 2
    )
    assert capsys.readouterr().err.count(message) == 2
    assert hash_files(tmp_path) == before


def test_stale_spreadsheet_erases_no_decision(study):
    stale_content = study.report.read_bytes()
    decide(study.report, {study.paths[3]: "discard"})
    study.report.write_bytes(stale_content)
    assert read_decisions(study.report)[3] == "discard"
    decide(study.report, {})
    save_in_excel(study.report, lambda rows: [row | {"decision": ""} for row in rows])
    assert read_decisions(study.report) == [""] * 6


@pytest.mark.parametrize("edit", [(b"keep", b"mine"), (b",ok,", b",ok,mine")])
def test_edited_report_stops_the_run(export, tmp_path, capsys, edit):
    report = tmp_path / "report.csv"
    assert run_cli("sync", export, "--output", report) == 0
    assert run_cli("sync", export, "--output", report, "--range", -1900, 1900) == 0
    edited = report.read_bytes().replace(*edit)
    report.write_bytes(edited)
    assert run_cli("sync", export, "--output", report) == 2
    assert "choose another name" in capsys.readouterr().err
    assert report.read_bytes() == edited


def test_edit_during_the_run_is_not_overwritten(export, tmp_path, monkeypatch):
    report = tmp_path / "report.csv"
    pool = OffsetPredictor.pool

    def edit_then_pool(*arguments):
        report.write_text("mine")
        return pool(*arguments)

    monkeypatch.setattr(OffsetPredictor, "pool", edit_then_pool)
    assert run_cli("sync", export, "--output", report) == 1
    assert report.read_text() == "mine"


@pytest.mark.parametrize(
    "text",
    [
        "\nmy,notes\n",
        "\ufeffpath,action,stored_ms,offset_ms,change_ms,confidence,status,reason,corrected_fps,"
        "prompt\r\na.ult,mine,0.0,400.0,400.0,0.999,ok,,,\r\n",
    ],
)
def test_unrecognised_csv_is_not_overwritten(export, tmp_path, text):
    (tmp_path / "notes.csv").write_bytes(text.encode())
    before = hash_files(tmp_path)
    assert run_cli("sync", export, "--output", tmp_path / "notes.csv") == 2
    assert hash_files(tmp_path) == before


def test_locked_report_does_not_stop_other_outputs(export, tmp_path, monkeypatch, capsys):
    report = tmp_path / "r.csv"
    original_replace = Path.replace

    def replace_unless_report(source, target):
        if Path(target) == report:
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_report)
    store_offset(export, 1.9)
    outputs = "--output", report, "--html", tmp_path / "r.html", "--write-corrected", tmp_path / "c"
    assert run_cli("sync", export, *outputs) == 1
    assert "r.csv: cannot be written. Access is denied. Close the report" in capsys.readouterr().err
    assert {"r.html", "c/001B.param"} < set(list_visible_files(tmp_path))
    monkeypatch.undo()
    assert run_cli("sync", export, *outputs) == 0


def test_second_concurrent_run_is_rejected(export, tmp_path, monkeypatch, capsys):
    command = ("sync", export, "--output", tmp_path / "r.csv")
    pool = OffsetPredictor.pool
    second_exit_codes = []

    def run_again_then_pool(*arguments):
        monkeypatch.undo()
        second_exit_codes.append(run_cli(*command))
        return pool(*arguments)

    monkeypatch.setattr(OffsetPredictor, "pool", run_again_then_pool)
    assert run_cli(*command) == 0
    assert second_exit_codes == [2]
    assert "Another run is writing" in capsys.readouterr().err


def test_missing_id_column_is_refused_by_name(clinic):
    sheet = Spreadsheet(clinic.report)
    sheet.columns.remove("id")
    sheet.save()
    with pytest.raises(ValueError, match="has no column id"):
        clinic.apply()
    assert not clinic.data_set.exists()


def test_first_run_finishes_although_a_spreadsheet_locks_the_report(tmp_path, monkeypatch):
    clinic = Clinic.create(tmp_path)
    with ExitStack() as stack:

        def lock_report():
            if clinic.report.exists():
                stack.enter_context(hold_open(clinic.report))

        monkeypatch.setattr(InstantPredictor, "before_estimate", lock_report)
        with pytest.raises(ReportNotSaved, match="Close the report") as raised:
            clinic.sync()
        assert list(raised.value.batch.report["action"]) == ACTIONS
        assert len(Spreadsheet(clinic.report).rows) == 1
        assert len(clinic.apply()) == 4
    assert open_project(clinic.report).is_complete
    assert len(Spreadsheet(clinic.report).rows) == 4


def test_decision_is_saved_while_a_spreadsheet_locks_the_report(clinic):
    with hold_open(clinic.report), pytest.warns(UserWarning, match="The decisions are saved"):
        decide(clinic.report, {clinic.get_path("cat"): "discard"})
    assert Spreadsheet(clinic.report).rows["cat"]["decision"] == ""
    clinic.sync()
    assert Spreadsheet(clinic.report).rows["cat"]["decision"] == "discard"


def test_invalid_decision_saves_none_of_the_others(clinic):
    with pytest.raises(ValueError, match="'yes' is not"):
        decide(clinic.report, {clinic.get_path("cat"): "discard", clinic.get_path("dog"): "yes"})
    assert set(clinic.read_cells("decision").values()) == {""}
