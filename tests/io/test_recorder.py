"""Clips of every format with the audio of a separate recorder."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from praatio import textgrid

from sklearn_ultrasync.datasets import (
    load_utterances,
    make_utterances,
    write_utterances,
)
from tests.helpers import (
    hash_files,
    render_screens,
    run_cli,
    write_video,
)
from tests.io.helpers import write_audio
from tests.scanner import write_dicom, write_pictures


def test_session_is_exported_as_clips_with_cut_audio(tmp_path, model):
    spans = {"offset_range_ms": (0, 0), "duration_s": (3, 3)}
    clips = make_utterances(4, 2, fps=30, random_state=5, **spans)
    directory = tmp_path / "in"
    pause = np.random.default_rng(0).normal(0, 0.001, 22050)
    displayed = [render_screens(clip, clutter=True) for clip in clips]
    write_dicom(directory / "IM_1", displayed[0], np.arange(len(displayed[0])) / 30, "palette")
    write_pictures(directory / "IM_2", displayed[1], "{}.bmp")
    write_video(directory / "IM_3.mp4", displayed[2], 30)
    write_utterances([replace(clips[3], name="IM_4", speaker="", session="")], directory)
    (directory / "IM_4.param").rename(directory / "IM_4US.txt")
    parts = [part for clip in clips for part in (pause, clip.read_audio())]
    starts_s = np.cumsum([len(part) for part in parts])[::2] / 22050
    audio = write_audio(directory / "recorder.flac", np.concatenate([*parts, pause]))
    before = hash_files(directory)
    out = tmp_path / "out"
    options = "--audio", audio, "--fps", 30, "--write-corrected", out, "--frame-times", out
    for _ in range(2):
        assert run_cli("sync", directory, *options, "--output", tmp_path / "report.csv") == 0
    assert hash_files(directory) == before
    assert not any(b"Client" in path.read_bytes() for path in hash_files(out))

    again = model.estimate(copies := load_utterances(out))
    assert [u.path.name for u in copies] == ["IM_1.ult", "IM_2.ult", "IM_3.mp4", "IM_4.ult"]
    assert list(again["action"]) == ["keep"] * 4
    assert again["change_ms"].abs().max() < 10
    grid = textgrid.openTextgrid(str(out / "recorder.clips.TextGrid"), False)
    intervals = grid.getTier("clips").entries
    assert [interval.label for interval in intervals] == ["IM_1", "IM_2", "IM_3.mp4", "IM_4.ult"]
    assert [interval.start for interval in intervals] == pytest.approx(starts_s, abs=0.02)
    assert len(grid.getTier("frames").entries) == sum(map(len, displayed))
    for interval, copy, images in zip(intervals, copies, displayed, strict=True):
        table = pd.read_csv(out / f"{copy.name}.frames.csv")["time_s"]
        assert len(table) == len(images)
        assert table[0] == pytest.approx(interval.start)
        for suffix, start_s in ((".frames.TextGrid", interval.start), (".TextGrid", 0.5)):
            tier = textgrid.openTextgrid(str(out / (copy.name + suffix)), False).getTier("frames")
            times_s = [point.time for point in tier.entries]
            assert times_s == pytest.approx(table - table[0] + start_s, abs=0.002)
