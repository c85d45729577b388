import shutil
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from praatio import textgrid

from sklearn_ultrasync.datasets import PHONE_GESTURES, load_utterances, write_utterances
from sklearn_ultrasync.report import decide
from tests.gestures.helpers import (
    copy_labelled_recordings,
    load_rainbow_utterance,
    requires_pocketsphinx,
)
from tests.helpers import run_cli


class CompletedRun(NamedTuple):
    arguments: tuple
    exit_code: int
    stdout: str
    table_path: Path
    textgrid_directory: Path


@pytest.fixture
def input_directory(corpus, simulated, tmp_path):
    return copy_labelled_recordings(corpus, simulated, tmp_path / "clinic/sim01")


@pytest.fixture(scope="module")
def completed_run(corpus, simulated, tmp_path_factory):
    """001B has a TextGrid, 002B needs forced alignment, and 003B has the wrong audio."""
    root = tmp_path_factory.mktemp("gestures")
    inputs = copy_labelled_recordings(corpus, simulated, root / "clinic/sim01")
    shutil.copy(inputs / "002B.wav", inputs / "003B.wav")
    (inputs / "002B.TextGrid").unlink()
    table_path = root / "attempts.csv"
    textgrid_directory = root / "grids"
    outputs = ("--output", table_path, "--textgrids", textgrid_directory)
    arguments = ("gestures", inputs, "--targets", "K", "T", *outputs)
    with redirect_stdout(StringIO()) as stdout:
        exit_code = run_cli(*arguments)
    return CompletedRun(arguments, exit_code, stdout.getvalue(), table_path, textgrid_directory)


@requires_pocketsphinx
class TestCompletedRun:
    def test_succeeds_and_can_be_repeated(self, completed_run):
        assert completed_run.exit_code == 0
        assert run_cli(*completed_run.arguments) == 0

    def test_prints_skipped_recordings_and_limitations(self, completed_run):
        assert "003B.ult: its synchronisation is unsure" in completed_run.stdout
        assert "disordered speech has not been measured" in completed_run.stdout

    def test_table_lists_the_attempts_of_synchronised_recordings(self, completed_run):
        table = pd.read_csv(completed_run.table_path)
        assert list(table) == [
            *("path", "target", "start_s", "end_s", "gesture", "probability"),
            *("speaker", "session", "word", "frame", "model", "version"),
        ]
        assert {Path(path).name for path in table["path"]} == {"001B.ult", "002B.ult"}
        confident = table[table["gesture"] != "unsure"]
        assert list(confident["gesture"]) == list(confident["target"].map(PHONE_GESTURES))
        assert len(confident) / len(table) >= 0.7

    def test_aligned_attempts_have_a_word_of_the_prompt(self, completed_run, simulated):
        (utterance,) = (
            each for each in simulated if (each.speaker, each.name) == ("sim01", "002B")
        )
        table = pd.read_csv(completed_run.table_path)
        words = set(table.loc[table["path"].str.endswith("002B.ult"), "word"])
        assert words
        assert words <= set(utterance.prompt.lower().split())

    def test_textgrids_match_the_table(self, completed_run):
        paths = sorted(completed_run.textgrid_directory.glob("*.TextGrid"))
        assert [path.name for path in paths] == ["001B.TextGrid", "002B.TextGrid"]
        grid = textgrid.openTextgrid(str(paths[0]), False)
        assert grid.tierNames == ("phones", "attempts", "gestures")
        table = pd.read_csv(completed_run.table_path)
        rows = table[table["path"].str.endswith("001B.ult")]
        expected = list(rows["target"] + ": " + rows["gesture"])
        assert [interval.label for interval in grid.getTier("attempts")] == expected

    def test_page_has_figures(self, completed_run):
        html = completed_run.table_path.with_suffix(".html").read_text(encoding="utf-8")
        assert "<figure>" in html

    def test_edited_table_is_not_overwritten(self, completed_run):
        original = completed_run.table_path.read_bytes()
        edited = original + b"my note"
        completed_run.table_path.write_bytes(edited)
        try:
            assert run_cli(*completed_run.arguments) == 2
            assert completed_run.table_path.read_bytes() == edited
        finally:
            completed_run.table_path.write_bytes(original)


def test_default_report_is_followed(input_directory, monkeypatch, capsys):
    monkeypatch.chdir(input_directory.parent)
    assert run_cli("sync", input_directory, "--output", "report.csv", "--jobs", 1) == 0
    decisions = {"001B.ult": "discard", "002B.ult": 900, "003B.ult": "stored"}
    decide("report.csv", {input_directory / name: each for name, each in decisions.items()})
    with (input_directory / "003B.ult").open("r+b") as file:
        file.write(bytes(1000))
    capsys.readouterr()

    assert run_cli("gestures", input_directory, "--output", "attempts.csv", "--jobs", 1) == 0
    stdout = capsys.readouterr().out
    assert "001B.ult: it was discarded" in stdout
    assert "003B.ult: its synchronisation is unsure" in stdout
    table = pd.read_csv("attempts.csv")
    assert set(table["path"]) == {str(input_directory / "002B.ult")}
    midpoints_s = (table["start_s"] + table["end_s"]) / 2
    fps = load_utterances(input_directory / "002B.ult")[0].fps
    assert list(table["frame"]) == list(((midpoints_s - 0.9) * fps).round())
    assert set(table["speaker"]) == {"sim01"}


def test_unreadable_recording_gives_exit_code_1(input_directory):
    (input_directory / "002B.ult").write_bytes(b"")
    assert run_cli("gestures", input_directory) == 1


def test_overlapping_labels_fail_only_their_own_textgrid(input_directory, tmp_path, capsys):
    (input_directory / "001B.TextGrid").unlink()
    labels = "10000000 12000000 K\n11000000 13000000 T\n"
    (input_directory / "001B.lab").write_text(labels, encoding="ascii")
    assert run_cli("gestures", input_directory, "--textgrids", tmp_path / "grids") == 1
    assert "overlap" in capsys.readouterr().err
    assert len(list(tmp_path.glob("grids/*.TextGrid"))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--targets", "tS"], "ARPAbet"),
        (["--classifier", "default"], "not a gesture classifier"),
        (["--textgrids", "."], "holds the recordings"),
        (["--output", "mine.csv"], "mine.html already exists"),
    ],
)
def test_usage_error_writes_no_file(input_directory, monkeypatch, capsys, options, message):
    monkeypatch.chdir(input_directory)
    (input_directory / "mine.html").write_text("mine", encoding="utf-8")
    expected_files = set(input_directory.iterdir())
    assert run_cli("gestures", input_directory, *options) == 2
    assert message in capsys.readouterr().err
    assert set(input_directory.iterdir()) == expected_files


@requires_pocketsphinx
def test_real_recording_with_a_wrong_offset_is_synchronised_first(data, tmp_path):
    utterance = load_rainbow_utterance(data, tmp_path)
    write_utterances([replace(utterance, offset_ms=700)], tmp_path / "input")
    table_path = tmp_path / "attempts.csv"
    assert run_cli("gestures", tmp_path / "input", "--targets", "K", "--output", table_path) == 0
    assert list(pd.read_csv(table_path)["gesture"]) == ["velar"]
