import shutil

import av
import numpy as np
import pytest
import soundfile
from PIL import Image

from sklearn_ultrasync.exceptions import UsageError
from sklearn_ultrasync.export import export_tokens
from sklearn_ultrasync.io import read_tiers
from sklearn_ultrasync.report import decide
from sklearn_ultrasync.time_map import Break, TimeMap
from tests.export.helpers import (
    CLICK_TIME_S,
    FPS,
    FRAME_COUNT,
    PHONES,
    get_grey_level,
    read_table,
    write_recording,
    write_report,
)
from tests.helpers import hash_files, list_visible_files, run_cli

MEDIA_FILES = ["s1/a.TextGrid", "s1/a.mp4", "s1/a.wav"]


@pytest.fixture(autouse=True)
def small_fan(monkeypatch):
    monkeypatch.setattr("sklearn_ultrasync.export._frames.FAN_HEIGHT_PIXELS", 64)


def get_centre_level(image):
    height, width = np.shape(image)
    return np.asarray(image)[height // 2, width // 2]


def decode_video(path):
    """Return the time and the central grey level of each picture."""
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    levels = [get_centre_level(frame.to_ndarray(format="gray")) for frame in frames]
    return np.array([frame.time for frame in frames]), np.array(levels, float)


def test_image_shows_the_midpoint_frame(report, output):
    export_tokens(report, output, images=True)
    tokens = read_table(output / "tokens.csv")
    assert tokens["image"][0] == ""
    for token in tokens[1:].itertuples():
        with Image.open(output / token.image) as image:
            assert get_centre_level(image) == get_grey_level(token.frame)


def test_contact_sheet_has_the_mean_of_each_speaker_and_label(tmp_path, output):
    for seed, speaker in enumerate(["s1", "s2"]):
        write_recording(tmp_path / "study", speaker, seed=seed)
    export_tokens(write_report(tmp_path / "study"), output, images=True)
    with Image.open(output / "contact_sheet.png") as sheet:
        rows = np.split(np.asarray(sheet), 2)
    expected_ratio = get_grey_level(35) / np.mean([get_grey_level(25), get_grey_level(70)])
    for row in rows:
        schwa_level, k_level = map(get_centre_level, np.split(row, 2, axis=1))
        assert schwa_level / k_level == pytest.approx(expected_ratio, abs=0.01)


@pytest.mark.parametrize(
    "time_map",
    [
        TimeMap(400),
        TimeMap(-300),
        TimeMap(200, 0.02, (Break(0.51, 250), Break(1.21, -200))),
    ],
    ids=["audio first", "ultrasound first", "drift and breaks"],
)
def test_video_wav_and_textgrid_share_the_clock_of_the_labels(report, recording, output, time_map):
    decide(report, {recording: time_map})
    assert export_tokens(report, output, video=True).errors == []
    true_times_s = time_map.audio_times(np.arange(FRAME_COUNT) / FPS)
    has_audio = true_times_s >= 0

    times_s, levels = decode_video(output / "s1/a.mp4")
    np.testing.assert_allclose(levels, get_grey_level(np.arange(FRAME_COUNT)), atol=1)
    np.testing.assert_allclose(times_s[has_audio], true_times_s[has_audio], atol=0.002)

    samples, sample_rate = soundfile.read(output / "s1/a.wav")
    assert samples.argmax() / sample_rate == CLICK_TIME_S
    assert len(samples) / sample_rate > times_s[-1]

    words, phones, frames = read_tiers(output / "s1/a.TextGrid")
    assert [words.name, phones.name, frames.name] == ["words", "phones", "frames"]
    assert [entry for entry in phones.entries if entry[2]] == PHONES
    assert [int(label) for _, label in frames.entries] == list(np.flatnonzero(has_audio))
    np.testing.assert_allclose(
        [time for time, _ in frames.entries], true_times_s[has_audio], atol=1e-5
    )


def test_recording_without_labels_gets_a_video(tmp_path, output):
    write_recording(tmp_path / "study", prompt="").with_suffix(".TextGrid").unlink()
    summary = export_tokens(write_report(tmp_path / "study"), output, video=True)
    assert "no label file" in summary.notes[0]
    assert list_visible_files(output) == [*MEDIA_FILES, "tokens.csv"]


def test_video_stays_until_its_timing_changes(report, recording, output):
    export_tokens(report, output, video=True, images=True)
    export_tokens(report, output)
    assert list_visible_files(output) == [*MEDIA_FILES, "tokens.csv"]
    decide(report, {recording: "stored"})
    export_tokens(report, output)
    assert list_visible_files(output) == ["tokens.csv"]


def test_discarded_recording_is_removed(report, recording, output):
    export_tokens(report, output, video=True, images=True)
    decide(report, {recording: "discard"})
    export_tokens(report, output, video=True, images=True)
    assert list_visible_files(output) == ["tokens.csv"]
    assert read_table(output / "tokens.csv").empty


def test_edited_table_is_not_replaced(report, output):
    export_tokens(report, output)
    (output / "tokens.csv").write_text("my notes", encoding="utf-8")
    with pytest.raises(UsageError, match=r"tokens\.csv"):
        export_tokens(report, output, video=True)
    assert list_visible_files(output) == ["tokens.csv"]
    assert (output / "tokens.csv").read_text(encoding="utf-8") == "my notes"


def test_moved_project_gives_the_same_table(tmp_path):
    write_recording(tmp_path / "old/study")
    export_tokens(write_report(tmp_path / "old/study"), tmp_path / "first")
    shutil.move(tmp_path / "old", tmp_path / "new")
    export_tokens(tmp_path / "new/report.csv", tmp_path / "second")
    first, second = (tmp_path / name / "tokens.csv" for name in ("first", "second"))
    assert len(read_table(second)) == len(PHONES)
    assert first.read_bytes() == second.read_bytes()


def test_command_leaves_the_recordings_unchanged(report, recording, output, capsys):
    digests = hash_files(recording.parent)
    assert run_cli("export", report, "--output", output, "--labels", "k", "--video") == 0
    assert "Recordings: 1. Tokens: 2. Points: 0. Videos: 1." in capsys.readouterr().out
    assert hash_files(recording.parent) == digests


@pytest.mark.parametrize(
    ("options", "exit_code", "message"),
    [
        (["--output", "study"], 2, "holds the recordings"),
        (["--output", "out", "--points", "absent"], 2, "must be a directory"),
        (["--output", "out", "--tier", "absent"], 1, "no interval tier named 'absent'"),
    ],
)
def test_command_names_the_cause(report, monkeypatch, capsys, options, exit_code, message):
    monkeypatch.chdir(report.parent)
    assert run_cli("export", report, *options) == exit_code
    assert message in capsys.readouterr().err
