"""Replacement of earlier outputs, and write errors."""

import errno
import os
import shutil
import signal

import pytest

from sklearn_ultrasync.datasets import load_utterances
from tests.correction.helpers import store_offset
from tests.helpers import (
    list_visible_files,
    make_video_utterance,
    render_screens,
    run_cli,
    write_video,
)


def test_stale_correction_is_deleted(export, tmp_path, capsys):
    true_offset_s = load_utterances(export)[0].offset_ms / 1000
    output_directory = tmp_path / "c"
    store_offset(export, true_offset_s + 1)
    assert run_cli("sync", export.parent, "--write-corrected", output_directory) == 0
    store_offset(export, true_offset_s)
    assert run_cli("sync", export.parent, "--write-corrected", output_directory) == 0
    assert list_visible_files(output_directory) == []
    (output_directory / "001B.param").write_text("from an earlier release")
    assert run_cli("sync", export.parent, "--write-corrected", output_directory) == 1
    assert "is not a result of this run" in capsys.readouterr().err


def test_correction_is_replaced_only_for_the_same_recording(export, corpus, tmp_path):
    output_directory = tmp_path / "c"
    other = shutil.copytree(corpus / "sim02", tmp_path / "other")
    store_offset(export, 1.9)
    store_offset(other / "001B.ult", 1.9)
    assert run_cli("sync", export, "--write-corrected", output_directory) == 0
    first = (output_directory / "001B.param").read_bytes()
    assert run_cli("sync", other / "001B.ult", "--write-corrected", output_directory) == 1
    assert (output_directory / "001B.param").read_bytes() == first
    shutil.copytree(other, export.parent, dirs_exist_ok=True)
    assert run_cli("sync", export, "--write-corrected", output_directory) == 0
    assert (output_directory / "001B.param").read_bytes() != first


@pytest.fixture
def run_with_size_limit():
    """Return a function that simulates a full disk with a file size limit."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def run_command(max_bytes, *arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
        try:
            return run_cli(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    yield run_command
    signal.signal(signal.SIGXFSZ, handler)


def test_full_disk_error_names_the_output_and_the_cause(
    corpus, tmp_path, capsys, run_with_size_limit
):
    clip = make_video_utterance()
    cause = f"cannot be written. {os.strerror(errno.EFBIG)}."
    video = write_video(tmp_path / "in/a.mp4", render_screens(clip), 50, clip.read_audio())
    assert run_with_size_limit(20_000, "sync", video, "--write-corrected", tmp_path / "out") == 1
    assert f"{tmp_path / 'out/a.mp4'}: {cause}" in capsys.readouterr().err
    assert run_with_size_limit(20_000, "preview", video, "--output", tmp_path / "p.mp4") == 1
    assert f"{tmp_path / 'p.mp4'}: {cause}" in capsys.readouterr().err
    assert run_with_size_limit(1_000, "sync", corpus, "--output", tmp_path / "r.csv") == 1
    assert "r.csv.sqlite: cannot be written. Disk I/O error." in capsys.readouterr().err
    assert run_cli("sync", corpus, "--output", tmp_path / "r.csv") == 0


def test_full_disk_during_training_is_reported(export, tmp_path, capsys, run_with_size_limit):
    command = "train", export, "--epochs", 1, "--output", tmp_path / "m.npz"
    for size in (20_000, 1_000_000):  # the features do not fit, and then the checkpoint
        assert run_with_size_limit(size, *command) == 1
        assert "cannot be written. " in capsys.readouterr().err
    assert not (tmp_path / "m.npz").exists()
