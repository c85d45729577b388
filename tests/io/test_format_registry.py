"""Discovery of recordings of every format in a directory tree."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sklearn_ultrasync.datasets import (
    load_utterances,
    parse_path_metadata,
)
from tests.helpers import (
    make_video_utterance,
    render_screens,
    run_cli,
    write_video,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_ultrasync.exceptions.RecordingWarning")


def test_every_video_suffix_yields_a_report_row(tmp_path, model):
    clip = make_video_utterance(fps=30)
    for suffix in (".m4v", ".mpg", ".mts", ".webm", ".wmv"):
        write_video(tmp_path / f"a{suffix}", render_screens(clip), 30, clip.read_audio())
    for name in ("b.mxf", "b.ogv", "b.qt", "notes.pdf"):
        (tmp_path / name).write_bytes(b"something" * 99)
    report = model.estimate(load_utterances(tmp_path))
    assert list(report["status"]) == ["ok"] * 5 + ["error"] * 3
    np.testing.assert_allclose(report["change_ms"][:5], 400, atol=25)
    assert "Export it as MP4" in report["reason"][5]


def test_unreadable_directory_yields_an_error_row(export, tmp_path, monkeypatch):
    locked = tmp_path / "clinic/locked"
    locked.mkdir()

    def deny_access(function):
        def call(path="."):
            if path in (locked, str(locked)):
                raise PermissionError(13, "Permission denied", str(path))
            return function(path)

        return call

    for name in ("listdir", "scandir"):
        monkeypatch.setattr(os, name, deny_access(getattr(os, name)))
    assert run_cli("sync", locked.parent, "--output", tmp_path / "r.csv") == 1
    report = pd.read_csv(tmp_path / "r.csv")
    assert list(report["status"]) == ["error", "ok"]
    assert report["reason"][0] == f"{locked}: cannot be read (Permission denied)."


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("core-uxtd/core/01M/001B.ult", ("uxtd", "01M", "", "B")),
        ("core-upx/core/01F/BL1/003A.ult", ("upx", "01F", "BL1", "A")),
        ("core-uxssd/core/07F/Therapy_01/012E.ULT", ("uxssd", "07F", "Therapy_01", "E")),
        ("TaL80/core/01fi/002_cal.ult", ("tal80", "01fi", "", "cal")),
        ("TaL1/core/day2/010_xsil.ult", ("tal1", "TaL1", "day2", "xsil")),
        ("lab/anna/APPLE.ult", ("", "anna", "", "")),
        ("lab/anna/take1E.ult", ("", "anna", "", "")),
    ],
)
def test_path_metadata_is_parsed(path, fields):
    assert tuple(parse_path_metadata(Path("/data", path)).values()) == fields


@pytest.mark.parametrize(
    ("sample", "full"),
    [
        ("TaL80/samples/core/01fi/002_cal.ult", "TaL80/core/01fi/002_cal.ult"),
        ("samples/core/01fi/002_cal.ult", "TaL80/core/01fi/002_cal.ult"),
        ("TaL80/samples/video/01fi/002_cal.mp4", "TaL80/core/01fi/002_cal.ult"),
        ("TaL80/samples/video/01fi_002_cal.mp4", "TaL80/core/01fi/002_cal.ult"),
        ("TaL1/samples/core/day2/010_xsil.ult", "TaL1/core/day2/010_xsil.ult"),
    ],
)
def test_tal_sample_paths_match_full_corpus_metadata(sample, full):
    assert parse_path_metadata(Path("/data", sample)) == parse_path_metadata(Path("/data", full))


def test_groups_trust_and_custom_layout(export, tmp_path):
    for subdirectory in ("core-uxtd/core/01M", "core-cleft/core/01M/Single"):
        shutil.copytree(export.parent, tmp_path / "suite" / subdirectory)
    X = load_utterances(tmp_path / "suite")
    assert [(u.group, u.trusted) for u in X] == [("cleft/01M", False), ("uxtd/01M", True)]
    (custom,) = load_utterances(export, layout="speaker/session")
    assert custom.speaker == "clinic"
    assert custom.session == "speaker"
    with pytest.raises(ValueError, match="layout must"):
        load_utterances(export, layout="child")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        load_utterances(tmp_path / "nothing")
