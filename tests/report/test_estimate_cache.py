"""An estimate is computed again only if something that changes it has changed."""

import shutil

import numpy as np

from tests.correction.helpers import store_offset
from tests.report.clinic import Clinic, rename_recording


def test_copied_project_computes_nothing_again(clinic, tmp_path):
    copy = shutil.copytree(clinic.directory, tmp_path / "copy", copy_function=shutil.copy)
    assert Clinic(copy).sync().n_resumed == 4


def test_renamed_recording_keeps_its_estimate_under_the_new_name(clinic):
    rename_recording(clinic.get_path("in"), clinic.recordings / "s0/00.ult")
    batch = clinic.sync()
    assert (batch.n_resumed, batch.report["sound"][0]) == (4, "00.wav")


def test_tolerance_and_stored_offset_change_only_the_verdict(clinic):
    store_offset(clinic.get_path("in"), 0.9)
    batch = clinic.sync(tolerance_ms=300)
    assert (batch.n_resumed, list(batch.report["action"][:2])) == (4, ["correct", "keep"])


def test_search_range_invalidates_the_estimates(clinic):
    assert clinic.sync(search_range_ms=(-500, 500)).n_resumed == 0


def test_frame_rate_invalidates_the_estimate(clinic):
    path = clinic.get_path("in").with_suffix(".param")
    path.write_bytes(path.read_bytes().replace(b"FramesPerSec=20", b"FramesPerSec=21"))
    assert clinic.sync().n_resumed == 3


def test_one_byte_that_the_fingerprint_skips_invalidates_the_estimate(clinic):
    path = clinic.get_path("in")
    content = np.ones(64 * 20_000, np.uint8)
    path.write_bytes(content.tobytes())
    clinic.sync()
    content[10_000] = 0
    path.write_bytes(content.tobytes())
    assert clinic.sync().n_resumed == 3


def test_run_on_a_subdirectory_keeps_the_other_estimates(clinic):
    clinic.sync(clinic.recordings / "s1")
    assert clinic.sync().n_resumed == 4
