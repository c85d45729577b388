"""Reading videos."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import soundfile

from sklearn_ultrasync.datasets import (
    load_utterances,
)
from tests.helpers import (
    estimate_one,
    write_video,
)
from tests.io.helpers import make_capture


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_default_audio_track_is_used(tmp_path, model, suffix):
    images, audio = make_capture(0)
    tracks = [audio, np.pad(audio, (round(0.6 * 22050), 0))]
    path = write_video(tmp_path / f"a{suffix}", images, 50, tracks, default_track=1)
    row = estimate_one(model, path)
    assert row["action"] == "correct"
    assert row["change_ms"] == pytest.approx(600, abs=20)
    assert row["sound"] == "sound track 2"


def test_sidecar_wav_overrides_audio_track(tmp_path, model):
    images, audio = make_capture(0)
    late = np.pad(audio, (round(0.6 * 22050), 0))
    path = write_video(tmp_path / "a.mp4", images, 50, late)
    soundfile.write(tmp_path / "a.wav", audio, 22050)
    assert list(estimate_one(model, path)[["action", "sound"]]) == ["keep", "a.wav"]


@pytest.mark.parametrize("displayed", [90, 180, 270, Fraction(4, 3)], ids=str)
def test_rotation_and_aspect_ratio_are_applied(tmp_path, displayed):
    images, audio = make_capture()
    images = images[:, :, :224]
    if displayed < 2:
        stored = images[:, :, np.arange(168) * 4 // 3]
        options = {"aspect": displayed}
    else:
        stored = np.rot90(images, -displayed // 90, axes=(1, 2))
        options = {"rotation": displayed}
    plain = write_video(tmp_path / "plain.mp4", images, 50, audio)
    other = write_video(tmp_path / "other.mp4", stored, 50, audio, **options)
    actual = load_utterances(other)[0].ultrasound.locate_fan()
    assert actual.x == pytest.approx(111, abs=8)
    assert actual.direction == 0
    fan = 111, 157, 18, 123, 0.9
    frames = [load_utterances(path, fan=fan)[0].read_frames().ravel() for path in (plain, other)]
    assert np.corrcoef(*frames)[0, 1] > 0.95


@pytest.mark.parametrize(("fps", "suffix"), [(24, ".mp4"), (60, ".mkv"), (60, ".avi")])
def test_dropped_frames_keep_timestamps_with_sidecar_audio(tmp_path, model, fps, suffix):
    images, audio = make_capture(fps=fps)
    keep = [i for i in range(len(images)) if i % 7 != 3 and not fps <= i < 1.3 * fps]
    path = write_video(tmp_path / f"a{suffix}", images, fps, keep=keep)
    with pytest.warns(UserWarning, match="no audio"):
        assert estimate_one(model, path)["status"] == "error"
    soundfile.write(tmp_path / "a.wav", audio, 22050)
    assert estimate_one(model, path)["offset_ms"] == pytest.approx(400, abs=15)


@pytest.mark.filterwarnings("ignore::sklearn_ultrasync.exceptions.RecordingWarning")
def test_empty_damaged_and_frozen_videos_are_reported(tmp_path, model):
    images, audio = make_capture()
    frozen = write_video(tmp_path / "frozen.mp4", images[[0] * 99], 50, audio)
    (tmp_path / "empty.avi").touch()
    (tmp_path / "junk.mkv").write_bytes(b"junk" * 99)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile frozen.mp4\n")
    (tmp_path / "truncated.mp4").write_bytes(frozen.read_bytes()[:3000])
    report = model.estimate(load_utterances(tmp_path))
    assert list(report["status"]) == ["error", "uncertain", "error", "error", "error"]
    assert "frozen" in report["reason"][1]


@pytest.mark.filterwarnings("ignore::sklearn_ultrasync.exceptions.RecordingWarning")
@pytest.mark.parametrize("codec", [b"V_MPEG4/ISO/AVC", b"A_PCM/INT/LIT"])
def test_unknown_codec_is_reported(tmp_path, model, codec):
    images, audio = make_capture()
    path = write_video(tmp_path / "a.mkv", images, 50, audio)
    path.write_bytes(path.read_bytes().replace(codec, codec[:2] + b"X" * (len(codec) - 2)))
    assert "unknown codec" in estimate_one(model, path)["reason"]


@pytest.mark.parametrize("suffix", [".avi", ".mp4", ".mkv"])
def test_cp1252_tags_are_tolerated(tmp_path, model, suffix):
    images, audio = make_capture()
    path = write_video(tmp_path / f"a{suffix}", images, 50, audio)
    path.write_bytes(path.read_bytes().replace(b"Jane", "Zoë ".encode("cp1252")))
    assert estimate_one(model, path)["offset_ms"] == pytest.approx(400, abs=15)


@pytest.mark.parametrize("mono", [True, False])
def test_pickle_with_mono_flag_keeps_channel_names(tmp_path, mono):
    path = write_video(tmp_path / "a.mkv", np.zeros((5, 32, 32), np.uint8), 25, np.zeros(9999))
    audio = load_utterances(path)[0].audio
    vars(audio)["mono"] = mono
    assert pickle.loads(pickle.dumps(audio)).channel_names == ["sound track 1"]


def test_silence_in_ac3_audio_is_digital_zero(tmp_path):
    audio = np.pad(np.random.default_rng(0).normal(0, 0.1, 11025), (11025, 0))
    path = write_video(tmp_path / "a.mts", np.zeros((25, 32, 32), np.uint8), 25, audio)
    samples, sample_rate = load_utterances(path)[0].audio.read()
    assert not samples[: round(0.4 * sample_rate)].any()
    assert samples[round(0.6 * sample_rate) : round(0.9 * sample_rate)].std() > 0.05
