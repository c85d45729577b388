"""The bundled models on real recordings."""

import pytest

from sklearn_ultrasync import load_model
from sklearn_ultrasync.metrics import within_tolerance
from tests.helpers import estimate_one

VIDEO_OFFSETS_MS = [("Ultrax_TD_001.avi", 0), ("70ms-003.mp4", 0), ("48ms-024.mp4", -1010)]


@pytest.mark.parametrize(("file_name", "true_ms"), VIDEO_OFFSETS_MS)
def test_default_model_synchronises_videos_of_training_speakers(data, model, file_name, true_ms):
    """This checks the video reader. It is no measure of accuracy on unseen speakers."""
    row = estimate_one(model, data / "video" / file_name)
    assert within_tolerance(true_ms, row["offset_ms"])


@pytest.mark.parametrize(("file_name", "true_ms"), VIDEO_OFFSETS_MS[:2])
def test_correlation_model_synchronises_videos(data, file_name, true_ms):
    row = estimate_one(load_model("correlation"), data / "video" / file_name)
    assert within_tolerance(true_ms, row["offset_ms"])


def test_default_model_synchronises_unseen_speaker_and_scanner(data, model):
    assert within_tolerance(1016, estimate_one(model, data / "raw")["offset_ms"])
