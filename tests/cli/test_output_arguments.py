"""Validation of output arguments, and the exit codes of invalid usage."""

from pathlib import Path

from sklearn_ultrasync import OffsetPredictor
from sklearn_ultrasync.datasets import write_utterances
from tests.correction.helpers import store_offset
from tests.helpers import hash_files, list_visible_files, make_video_utterance, run_cli


def test_arguments_are_checked_before_anything_is_written(export, tmp_path):
    assert run_cli("sync", export, "--output", tmp_path / "report.csv") == 0
    before = hash_files(tmp_path)
    assert run_cli("sync", export, "--output", tmp_path / "report.csv", "--range", 5000, -5000) == 2
    assert hash_files(tmp_path) == before


def test_demo_does_not_overwrite_a_users_page(tmp_path):
    (tmp_path / "demo.html").write_text("mine")
    assert run_cli("demo", tmp_path) == 2
    assert list(hash_files(tmp_path)) == [tmp_path / "demo.html"]
    assert (tmp_path / "demo.html").read_text() == "mine"


def test_tilde_expands_to_the_home_directory(export, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.chdir(export.parent)
    store_offset(export, 1.9)
    assert run_cli("sync", "~/clinic", "--write-corrected", "~/c", "--output", "~/r.csv") == 0
    assert {"r.csv", "c/speaker/001B.param"} < set(list_visible_files(tmp_path))


def test_symlink_loop_is_rejected_before_estimation(export, tmp_path, capsys):
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    outputs = "--output", tmp_path / "r.csv", "--write-corrected", tmp_path / "loop"
    assert run_cli("sync", export, *outputs) == 2
    assert "back to itself" in capsys.readouterr().err
    assert not (tmp_path / "r.csv").exists()


def test_exit_code_2_is_only_for_usage_errors(export, tmp_path, monkeypatch):
    def diverge(*arguments):
        raise ValueError("Training diverged.")

    monkeypatch.setattr(OffsetPredictor, "fit", diverge)
    assert run_cli("train", export, "--output", tmp_path / "m.npz") == 1
    assert run_cli("train", export, "--output", tmp_path / "m.npz", "--model", "best") == 2


def test_previews_are_named_by_offset_and_require_overlap(tmp_path, monkeypatch):
    (export,) = write_utterances([make_video_utterance(0, fps=10, seconds=1.5)], tmp_path)
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    exit_codes = [
        run_cli("preview", export, "--offset", offset_ms)
        for offset_ms in (300, -300, 300, 50_000, -50_000)
    ]
    assert exit_codes == [0, 0, 0, 2, 2]
    assert list_visible_files(Path()) == ["001B-preview--300ms.mp4", "001B-preview-300ms.mp4"]
