"""Encoding new videos."""

import av
import numpy as np
import pytest

from sklearn_ultrasync.cli import main
from sklearn_ultrasync.io import encode_mp4
from tests.helpers import (
    estimate_one,
)


def test_preview_is_synchronised_and_never_overwritten(export, tmp_path, model):
    output = tmp_path / "preview.mp4"
    assert main(["preview", str(export), "--output", str(output)]) == 0
    assert abs(estimate_one(model, output)["offset_ms"]) < 15
    before = output.read_bytes()
    assert main(["preview", str(export), "--output", str(output), "--offset", "-300"]) == 2
    assert output.read_bytes() == before


@pytest.mark.parametrize("start_s", [0, 0.4321])
def test_each_image_decodes_at_its_given_time(tmp_path, start_s):
    times_s = start_s + np.array([0, 0.0001, 0.03, 0.5, 0.51, 1.5])
    images = np.zeros((len(times_s), 32, 32), np.uint8)
    path = tmp_path / "a.mp4"
    encode_mp4(path, images, (32, 32), 30, np.zeros((8000, 1)), 8000, times_s=times_s)
    with av.open(str(path)) as video:
        assert [frame.time for frame in video.decode(video=0)] == pytest.approx(times_s, abs=0.001)
