"""Reference estimates that other forms of the same recording must reproduce."""

import pytest

from sklearn_ultrasync import load_model
from tests.helpers import (
    estimate_one,
    write_video,
)
from tests.io.helpers import make_loop


@pytest.fixture(scope="module")
def reference_row(corpus):
    return estimate_one(load_model(), corpus / "sim01/001B.ult")


@pytest.fixture(scope="module")
def video_offset_ms(tmp_path_factory):
    path = write_video(
        tmp_path_factory.mktemp("video") / "a.mkv", make_loop()[0], 25, make_loop()[2]
    )
    return estimate_one(load_model(), path)["offset_ms"]
