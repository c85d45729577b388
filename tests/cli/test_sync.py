import csv
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO
from types import SimpleNamespace

import pandas as pd
import pytest

from sklearn_ultrasync import load_model
from sklearn_ultrasync.datasets import load_utterances, write_utterances
from tests.helpers import (
    hash_files,
    link_recordings,
    list_visible_files,
    run_cli,
    start_command,
    wait_until,
)

OFFSET_ERRORS_MS = [0, -100, 80, 700, 0]


def write_recordings(simulated, directory):
    """Write two recordings within tolerance, two outside it, and one without audio."""
    X = [
        replace(utterance, offset_ms=utterance.offset_ms + error_ms)
        for utterance, error_ms in zip(simulated, OFFSET_ERRORS_MS, strict=False)
    ]
    paths = write_utterances(X, directory)
    for path in paths:
        prompt_file = "=SUM(A1);@x\n01/01/2020 10:00:00\nJane Client\n"
        path.with_suffix(".txt").write_text(prompt_file, encoding="utf-8")
    paths[-1].with_suffix(".wav").unlink()
    return directory


@pytest.fixture
def input_directory(tmp_path, simulated):
    return write_recordings(simulated, tmp_path / "clinic")


@pytest.fixture(scope="module")
def full_run(tmp_path_factory, simulated):
    """The result of one run that writes a report, a page and corrected files."""
    root = tmp_path_factory.mktemp("sync")
    input_directory = write_recordings(simulated, root / "clinic")
    input_hashes = hash_files(input_directory)
    output_directory = root / "output"
    with redirect_stdout(StringIO()) as stdout, redirect_stderr(StringIO()) as stderr:
        exit_code = run_cli(
            *("sync", input_directory),
            *("--output", output_directory / "report.csv"),
            *("--html", output_directory / "report.html"),
            *("--write-corrected", output_directory / "corrected"),
        )
    return SimpleNamespace(
        input_directory=input_directory,
        input_hashes=input_hashes,
        output_directory=output_directory,
        report=pd.read_csv(output_directory / "report.csv"),
        exit_code=exit_code,
        stdout=stdout.getvalue(),
        stderr=stderr.getvalue(),
    )


def test_unreadable_recording_is_listed_and_sets_exit_code_1(full_run):
    assert full_run.exit_code == 1
    assert "no audio" in full_run.stdout


def test_report_has_an_action_for_each_recording(full_run):
    assert list(full_run.report["action"]) == ["keep", "check", "keep", "correct", "correct"]


def test_report_escapes_spreadsheet_formulas(full_run):
    assert full_run.report["prompt"][0] == "'=SUM(A1);'@x"


def test_offsets_equal_those_of_the_library(full_run):
    with pytest.warns(UserWarning, match="no audio"):
        expected = load_model().estimate(load_utterances(full_run.input_directory))
    pd.testing.assert_series_equal(full_run.report["offset_ms"], expected["offset_ms"])


def test_corrected_files_restore_the_true_offset(full_run, simulated, tmp_path):
    corrected_directory = full_run.output_directory / "corrected"
    assert list_visible_files(corrected_directory) == ["sim03/001B.param", "sim04/001B.param"]
    merged_directory = shutil.copytree(full_run.input_directory, tmp_path / "merged")
    shutil.copytree(corrected_directory, merged_directory, dirs_exist_ok=True)
    (utterance,) = load_utterances(merged_directory / "sim04")
    assert utterance.offset_ms == pytest.approx(simulated[3].offset_ms, abs=15)


def test_summary_states_the_sign_convention(full_run):
    assert "audio started first" in full_run.stdout


def test_no_output_contains_the_client_name(full_run):
    assert "Jane" not in full_run.stdout
    assert "Jane" not in full_run.stderr
    for path in hash_files(full_run.output_directory):
        assert b"Jane" not in path.read_bytes(), path


def test_input_files_are_unchanged(full_run):
    assert hash_files(full_run.input_directory) == full_run.input_hashes


def test_existing_file_in_the_output_directory_is_not_replaced(input_directory, tmp_path, capsys):
    output_directory = tmp_path / "corrected"
    output_directory.mkdir()
    (output_directory / "001B.param").write_text("user data", encoding="utf-8")
    expected_hashes = hash_files(tmp_path)
    assert run_cli("sync", input_directory / "sim04", "--write-corrected", output_directory) == 1
    assert "already exists" in capsys.readouterr().err
    assert hash_files(tmp_path) == expected_hashes


@pytest.mark.parametrize(
    ("option", "relative_path"),
    [
        ("--write-corrected", "clinic"),
        ("--write-corrected", "clinic/sim04"),
        ("--output", "notes.csv"),
        ("--output", "clinic/sim04/001B.txt"),
    ],
)
def test_output_path_with_user_files_is_rejected(input_directory, tmp_path, option, relative_path):
    (tmp_path / "notes.csv").write_text("my,notes", encoding="utf-8")
    expected_hashes = hash_files(tmp_path)
    assert run_cli("sync", input_directory, option, tmp_path / relative_path) == 2
    assert hash_files(tmp_path) == expected_hashes


@pytest.mark.skipif(sys.platform == "win32", reason="Symbolic links need a privilege")
def test_output_symlink_to_a_recording_is_rejected(input_directory, tmp_path):
    link_path = tmp_path / "link.html"
    link_path.symlink_to(input_directory / "sim04/001B.wav")
    expected_hashes = hash_files(tmp_path)
    assert run_cli("sync", input_directory, "--html", link_path) == 2
    assert hash_files(tmp_path) == expected_hashes


def test_interrupted_write_leaves_no_partial_file(input_directory, tmp_path, monkeypatch):
    def write_partially(path, content):
        path.write_text("partial", encoding="utf-8")
        raise KeyboardInterrupt

    monkeypatch.setattr("pathlib.Path.write_bytes", write_partially)
    assert run_cli("sync", input_directory, "--write-corrected", tmp_path / "corrected") == 130
    assert hash_files(tmp_path / "corrected") == {}


def test_files_are_written_after_stdout_is_closed(input_directory, tmp_path):
    output_directory = tmp_path / "corrected"
    arguments = ("sync", input_directory / "sim04", "--write-corrected", output_directory)
    with start_command(*arguments) as process:
        process.stdout.close()
        assert process.stderr.read() == ""
        assert process.wait() == 0
    assert list_visible_files(output_directory) == ["001B.param"]


def test_missing_dask_extra_prints_the_install_command(export, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert run_cli("sync", export, "--scheduler", "tcp://127.0.0.1:1") == 2
    assert 'pip install ".[dask]"' in capsys.readouterr().err


@pytest.mark.parametrize(("method", "posix_exit_code"), [("kill", -9), ("terminate", 130)])
def test_stopped_run_resumes_to_the_same_report(corpus, tmp_path, capsys, method, posix_exit_code):
    input_directory = link_recordings(corpus, tmp_path / "many", 6)
    expected_hashes = hash_files(input_directory)
    report_path = tmp_path / "report.csv"

    process = start_command("sync", input_directory, "--output", report_path)
    wait_until(lambda: report_path.exists() and report_path.read_bytes().count(b"\n") > 5, process)
    getattr(process, method)()
    process.communicate()
    assert process.returncode == (1 if sys.platform == "win32" else posix_exit_code)
    with report_path.open(encoding="utf-8-sig") as file:
        assert 5 <= len(list(csv.DictReader(file))) < 72

    with closing(sqlite3.connect(tmp_path / ".report.csv.sqlite")) as database, database:
        database.execute("UPDATE estimates SET estimate = substr(estimate, 1, 100) WHERE rowid = 1")
    assert run_cli("sync", input_directory, "--output", report_path) == 0
    assert "taken from an earlier run" in capsys.readouterr().out

    uninterrupted_path = tmp_path / "uninterrupted.csv"
    assert run_cli("sync", input_directory, "--output", uninterrupted_path) == 0
    assert report_path.read_bytes() == uninterrupted_path.read_bytes()
    assert hash_files(input_directory) == expected_hashes


def test_plain_run_imports_no_library_of_another_command(export, tmp_path):
    script = (
        "import sys; from sklearn_ultrasync.cli import main; main(sys.argv[1:]); "
        "print(*sys.modules, file=sys.stderr)"
    )
    command = [sys.executable, "-c", script, "sync", export, "--output", tmp_path / "report.csv"]
    modules = set(subprocess.run(command, capture_output=True, text=True).stderr.split())
    assert "sklearn_ultrasync.report._batch" in modules
    subpackages = {f"sklearn_ultrasync.{name}" for name in ("export", "gestures", "plotting")}
    assert modules.isdisjoint({"flask", "jinja2", "matplotlib", *subpackages})
