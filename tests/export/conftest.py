import pytest

from tests.export.helpers import write_recording, write_report


@pytest.fixture
def recording(tmp_path):
    return write_recording(tmp_path / "study")


@pytest.fixture
def report(tmp_path, recording):
    return write_report(tmp_path / "study")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "analysis"
