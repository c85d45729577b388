"""Directories of numbered images."""

import pytest

from tests.helpers import (
    estimate_one,
    list_visible_files,
    run_cli,
)
from tests.io.helpers import make_loop, write_audio
from tests.scanner import write_pictures

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_ultrasync.exceptions.RecordingWarning")


@pytest.mark.parametrize(
    ("pattern", "suffix"), [("{}.BMP", ".mp3"), ("s2_f{:04d}.png", ".m4a"), ("a ({}).jpg", ".flac")]
)
def test_image_sequence_with_compressed_audio_matches_video_estimate(
    tmp_path, model, video_offset_ms, pattern, suffix
):
    directory = write_pictures(tmp_path / "in/clip", make_loop()[0], pattern)
    write_audio(directory.with_suffix(suffix), make_loop()[2])
    assert "--fps" in estimate_one(model, directory)["reason"]
    assert estimate_one(model, directory, fps=25)["offset_ms"] == pytest.approx(
        video_offset_ms, abs=10
    )
    assert run_cli("sync", directory, "--fps", 25, "--frame-times", tmp_path / "out") == 0
    assert list_visible_files(tmp_path / "out") == ["clip.frames.TextGrid", "clip.frames.csv"]
