"""Corrected copies and frame times follow the time map."""

import numpy as np
import pandas as pd
import pytest
import soundfile

from sklearn_ultrasync.alignment import Estimate
from sklearn_ultrasync.audit import audit
from sklearn_ultrasync.correction import write_corrected, write_frame_times
from sklearn_ultrasync.datasets import load_utterances, write_utterances
from sklearn_ultrasync.exceptions import RecordingWarning
from sklearn_ultrasync.io import Interval, read_labels, write_textgrid
from tests.correction.helpers import make_lossy_recording
from tests.helpers import (
    estimate_one,
    list_visible_files,
    make_video_utterance,
    render_screens,
    run_cli,
    write_video,
)
from tests.io.test_labels import SHORT_GRID


def make_report(X, time_map):
    fields = {"drift": time_map.drift, "breaks": time_map.breaks}
    estimate = Estimate(time_map.offset_ms, 0.999, "ok", **fields)
    return audit(X, [estimate]).assign(action="correct")


def write_recording(utterance, directory, suffix):
    if suffix == ".ult":
        return write_utterances([utterance], directory)[0]
    frames = render_screens(utterance)
    audio = utterance.read_audio()
    return write_video(directory / f"a{suffix}", frames, round(utterance.fps), audio)


@pytest.mark.parametrize(
    ("suffix", "stated_fps"), [(".ult", 50), (".ult", 52), (".mp4", 52), (".avi", 52), (".mkv", 50)]
)
def test_corrected_copy_is_synchronised_and_lossless(tmp_path, model, suffix, stated_fps):
    utterance, time_map, original = make_lossy_recording(stated_fps)
    path = write_recording(utterance, tmp_path / "in", suffix)
    write_textgrid(path.with_suffix(".TextGrid"), [Interval(1, 2, "a"), Interval(6, 7, "b")], 7)
    X = load_utterances(path)
    (result,) = write_corrected(X, make_report(X, time_map), tmp_path / "out").itertuples()
    assert result.error == ""
    (copy,) = load_utterances(tmp_path / "out")
    first, second = read_labels(copy.path.with_suffix(".TextGrid"))
    assert (first.start, second.start) == pytest.approx((1, 6.5), abs=0.002)
    audio = copy.read_audio()
    gap = slice(round(5.4 * 22050), round(5.9 * 22050))
    assert np.abs(audio[gap][2048:-2048]).max() == 0
    kept = np.delete(audio, gap)[: len(utterance.read_audio())]
    assert np.corrcoef(kept, utterance.read_audio())[0, 1] > 0.98
    if suffix == ".ult":
        frames = original.read_frames()
        frames[120:150] = frames[119]
        assert np.array_equal(copy.read_frames(), frames)
        assert np.array_equal(*(each[each != 0] for each in (audio, X[0].read_audio())))
        assert copy.fps == 50
        assert copy.offset_ms == 400
    else:
        expected = 0.4 + np.delete(np.arange(len(original.read_frames())), range(120, 150)) / 50
        audio_times = copy.offset_ms / 1000 + copy.ultrasound.frame_times
        np.testing.assert_allclose(audio_times[1:], expected[1:], atol=0.003)
    row = estimate_one(model, copy.path)
    assert row["action"] == "keep"
    assert abs(row["change_ms"]) < 20


@pytest.mark.parametrize("subtype", ["PCM_24", "PCM_32", "FLOAT"])
def test_corrected_audio_keeps_its_format_and_samples(tmp_path, subtype):
    utterance, time_map, _ = make_lossy_recording()
    wav = write_recording(utterance, tmp_path / "in", ".ult").with_suffix(".wav")
    soundfile.write(wav, np.random.default_rng(0).uniform(-1, 1, (60_000, 2)), 8000, subtype)
    X = load_utterances(tmp_path / "in")
    for _ in range(2):
        assert list(write_corrected(X, make_report(X, time_map), tmp_path / "out")["error"]) == [""]
    copy = tmp_path / "out" / wav.name
    assert soundfile.info(copy).subtype == subtype
    kept = np.delete(soundfile.read(copy)[0], range(43_200, 47_200), axis=0)
    assert np.array_equal(kept, soundfile.read(wav)[0])


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".lab", "0.5,1.2,a transcript in seconds\n"),
        (".TextGrid", '"Praat chronological TextGrid text file"\n0 7\n1\n"IntervalTier" "a" 0 7'),
        (".TextGrid", SHORT_GRID.replace("\n3\n", "\n2\n")),
        (".eaf", "damaged"),
    ],
    ids=["transcript", "chronological", "miscounted", "not XML"],
)
def test_labels_that_cannot_be_retimed_are_named_and_not_copied(tmp_path, suffix, content):
    utterance, time_map, _ = make_lossy_recording()
    path = write_recording(utterance, tmp_path / "in", ".ult")
    path.with_suffix(suffix).write_text(content, encoding="utf-8")
    X = load_utterances(tmp_path / "in")
    with pytest.warns(RecordingWarning, match=f"Not copied: .*001B{suffix}"):
        results = write_corrected(X, make_report(X, time_map), tmp_path / "out")
    assert list(results["error"]) == [""]
    assert list_visible_files(tmp_path / "out") == ["001B.param", "001B.ult", "001B.wav"]


def test_frame_times_follow_the_time_map(tmp_path):
    utterance, time_map, original = make_lossy_recording(52)
    X = load_utterances(write_recording(utterance, tmp_path / "in", ".ult"))
    (output,) = write_frame_times(X, make_report(X, time_map), tmp_path / "out")["output"]
    table = pd.read_csv(output)
    expected = 0.4 + np.delete(np.arange(len(original.read_frames())), range(120, 150)) / 50
    expected = np.select([expected < 5.4, expected > 5.9], [expected, expected - 0.5], np.nan)
    assert list(table.columns) == ["frame", "time_s"]
    assert list(table["frame"]) == list(range(len(expected)))
    close = np.isclose(table["time_s"], expected, atol=0.001, equal_nan=True)
    assert (~close).sum() <= 2  # the frames at the very edges of the breaks


def test_video_frame_times_use_the_stored_timestamps(tmp_path):
    clip = make_video_utterance()
    frames = render_screens(clip)
    kept_indices = [index for index in range(len(frames)) if index % 7 != 3]
    for name in ("child/a.mp4", "child/a.mkv", "b.mp4"):
        write_video(tmp_path / "in" / name, frames, 50, clip.read_audio(), keep=kept_indices)
    write_video(tmp_path / "in/silent.mp4", frames, 50, np.zeros(50_000))
    assert run_cli("sync", tmp_path / "in", "--frame-times", tmp_path / "t") == 0
    stems = "b", "child/a.mkv", "child/a.mp4"
    names = [f"{stem}.frames.{suffix}" for stem in stems for suffix in ("TextGrid", "csv")]
    assert list_visible_files(tmp_path / "t") == names
    for name in names[1::2]:
        times = pd.read_csv(tmp_path / "t" / name)["time_s"]
        np.testing.assert_allclose(times, 0.4 + np.array(kept_indices) / 50, atol=0.02)


def test_sync_command_corrects_lost_frames_and_audio(tmp_path, model):
    path = write_recording(make_lossy_recording()[0], tmp_path / "in", ".ult")
    assert run_cli("sync", path, "--write-corrected", tmp_path / "out") == 0
    row = estimate_one(model, tmp_path / "out")
    assert row["action"] == "keep"
    assert row["breaks"] == ""


def test_outputs_share_a_directory_and_preserve_user_edits(tmp_path):
    utterance, time_map, _ = make_lossy_recording()
    path = write_recording(utterance, tmp_path / "in", ".ult")
    output_directory = tmp_path / "out"
    write_textgrid(path.with_suffix(".TextGrid"), [Interval(1, 2, "a")], 7)
    X = load_utterances(path)
    report = make_report(X, time_map)
    write_corrected(X, report, output_directory)
    write_frame_times(X, report, output_directory)
    (output_directory / "001B.TextGrid").write_text("mine")
    assert "already exists" in write_corrected(X, report, output_directory)["error"][0]
    suffixes = "TextGrid", "frames.TextGrid", "frames.csv", "param", "ult", "wav"
    assert list_visible_files(output_directory) == [f"001B.{suffix}" for suffix in suffixes]
    assert (output_directory / "001B.TextGrid").read_text() == "mine"
