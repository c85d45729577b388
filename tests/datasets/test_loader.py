"""Failures, stray files and this package's own outputs in a directory of recordings."""

import shutil

import numpy as np
import pytest

from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.exceptions import RecordingError, RecordingWarning
from sklearn_ultrasync.io import FORMATS
from tests.helpers import run_cli
from tests.io.helpers import write_audio
from tests.scanner import write_pictures


@pytest.fixture
def pictures(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(16, 32, 32), dtype=np.uint8)
    write_audio(tmp_path / "take.wav", np.zeros(22050))
    return write_pictures(tmp_path / "take", images)


@pytest.mark.parametrize("method_name", ["matches_path", "read"])
@pytest.mark.parametrize(
    ("error", "cause"), [(KeyError("x"), "KeyError: 'x'"), (MemoryError(), "MemoryError")]
)
def test_any_exception_makes_one_recording_unreadable(
    export, monkeypatch, method_name, error, cause
):
    failing_path = shutil.copy(export, export.with_name("failing.ult"))
    original_method = getattr(FORMATS[0], method_name)

    def fail_for_one_path(path, *arguments):
        if path == failing_path:
            raise error
        return original_method(path, *arguments)

    monkeypatch.setattr(FORMATS[0], method_name, fail_for_one_path)
    with pytest.warns(RecordingWarning, match="failing.ult"):
        readable, unreadable = load_utterances(export.parent)
    assert len(readable.read_frames())
    with pytest.raises(RecordingError) as caught:
        unreadable.read_frames()
    assert str(caught.value) == f"{failing_path}: cannot be read ({cause})."


def test_stray_files_do_not_change_an_image_sequence(pictures):
    (before,) = load_utterances(pictures, fps=25)
    expected_identity = before.ultrasound.get_identity()
    for name in ("Thumbs.db", "desktop.ini", ".DS_Store", "._frame1.png", "Folder.jpg", "notes"):
        (pictures / name).write_bytes(b"stray")
    (after,) = load_utterances(pictures, fps=25)
    assert after.ultrasound.names == before.ultrasound.names
    assert after.ultrasound.get_identity() == expected_identity


def test_damaged_picture_is_a_dropped_frame(pictures):
    (pictures / "frame3.png").write_bytes(b"")
    (utterance,) = load_utterances(pictures, fps=25)
    with pytest.warns(RecordingWarning, match=r"damaged pictures \(1 of 16\)"):
        indices = [round(25 * image.time_s) for image in utterance.ultrasound.iter_images()]
    assert indices == [0, 1, 2, *range(4, 16)]


def test_outputs_are_input_only_if_named_or_alone(export, tmp_path):
    root = export.parent.parent
    report_path = tmp_path / "report.csv"
    assert run_cli("sync", root, "--output", report_path) == 0
    assert run_cli("apply", report_path, "--output", root / "copies") == 0
    (copy_path,) = (root / "copies").rglob("*.ult")
    assert [utterance.path for utterance in load_utterances(root)] == [export]
    assert [utterance.path for utterance in load_utterances(root / "copies")] == [copy_path]
    shutil.rmtree(export.parent)
    assert [utterance.path for utterance in load_utterances(root)] == [copy_path]
