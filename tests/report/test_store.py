"""The SQLite file: its log, its paths, its mode and its damage."""

import sqlite3
import stat
import sys
from contextlib import closing

import pytest

from sklearn_ultrasync.report import decide, open_project
from tests.report.clinic import Spreadsheet

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")


def execute(clinic, statement):
    with closing(sqlite3.connect(clinic.store)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_log_keeps_every_decision_and_refuses_changes(clinic):
    for decision in ("estimate", "discard", ""):
        decide(clinic.report, {clinic.get_path("cat"): decision})
    logged = execute(clinic, "SELECT json_extract(cells, '$.decision') FROM decisions")
    assert logged == [("estimate",), ("discard",), ("",)]
    for statement in ("DELETE FROM decisions", "UPDATE decisions SET source = ''"):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            execute(clinic, statement)


def test_stored_paths_are_relative(clinic):
    paths = execute(clinic, "SELECT json_extract(record, '$.cells.path') FROM recordings")
    assert min(paths) == ("./recordings/s0/0.ult",)


def test_deleted_report_is_restored_by_the_next_run(clinic):
    Spreadsheet(clinic.report).set_cell("cat", "notes", "hoarse").save()
    decide(clinic.report, {clinic.get_path("cat"): "discard"})
    expected = clinic.report.read_bytes()
    clinic.report.unlink()
    with pytest.warns(UserWarning, match=r"Its decisions \(1\) are restored"):
        clinic.sync()
    assert clinic.report.read_bytes() == expected


def test_csv_file_alone_restores_decisions_notes_and_the_id(clinic):
    Spreadsheet(clinic.report).set_cell("cat", "notes", "hoarse").save()
    decide(clinic.report, {clinic.get_path("cat"): 150, clinic.get_path("in"): "discard"})
    report_id = open_project(clinic.report).id
    clinic.store.unlink()
    clinic.sync()
    assert clinic.read_cells("decision") == {"in": "discard", "out": "", "cat": "150", "dog": ""}
    assert clinic.read_cells("notes")["cat"] == "hoarse"
    assert open_project(clinic.report).id == report_id


def test_damaged_store_is_named_with_the_remedy(clinic):
    clinic.store.write_bytes(b"not a database" * 100)
    with pytest.raises(ValueError, match=r"sqlite is damaged.*Delete it"):
        clinic.sync()


def test_store_of_a_newer_release_is_refused(clinic):
    execute(clinic, "PRAGMA user_version = 99")
    with pytest.raises(ValueError, match="needs a newer ultrasync"):
        clinic.sync()


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_report_and_store_keep_the_mode_of_the_report(clinic, mode):
    clinic.report.chmod(mode)
    decide(clinic.report, {clinic.get_path("cat"): "discard"})
    assert {stat.S_IMODE(path.stat().st_mode) for path in (clinic.report, clinic.store)} == {mode}


@posix_only
def test_new_report_is_no_wider_than_its_recordings(clinic):
    clinic.report.unlink()
    clinic.store.unlink()
    clinic.get_path("dog").chmod(0o600)
    clinic.sync()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (clinic.report, clinic.store)} == {0o600}
