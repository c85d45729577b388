from dataclasses import replace
from typing import NamedTuple

import av
import numpy as np
import pytest
import soundfile

from sklearn_ultrasync import RecordingError, load_model
from sklearn_ultrasync.alignment import Estimate, TimeMap
from sklearn_ultrasync.audit import with_own_cut
from sklearn_ultrasync.datasets import make_utterances
from sklearn_ultrasync.io import Recorder

RATE = 22050
MISSED_INDEX = 3


class Session(NamedTuple):
    clips: list
    audio: np.ndarray
    starts_s: np.ndarray


@pytest.fixture(scope="module")
def session():
    """Eight clips, and audio that contains all but one of them between unrelated speech."""
    X = make_utterances(28, 4, offset_range_ms=(0, 0), shape=(32, 48), fps=60, random_state=3)
    unrelated = iter(X[8:])
    rng = np.random.default_rng(0)
    parts = []
    starts_s = np.full(8, np.nan)
    for index, clip in enumerate(X[:8]):
        parts += [next(unrelated).read_audio() for _ in range(2)]
        parts.append(rng.normal(0, 1e-3, RATE))
        if index != MISSED_INDEX:
            starts_s[index] = sum(map(len, parts)) / RATE
            parts.append(clip.read_audio())
    return Session(X[:8], np.concatenate(parts).astype(np.float32), starts_s)


def write_audio(path, audio):
    if path.suffix != ".m4a":
        soundfile.write(path, audio, RATE)
        return path
    with av.open(str(path), "w") as file:
        stream = file.add_stream("aac", rate=RATE, layout="mono", options={"aac_coder": "fast"})
        frame = av.AudioFrame.from_ndarray(audio[None], format="flt", layout="mono")
        frame.sample_rate = RATE
        frame.pts = 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def attach_recorder(clips, *paths):
    recorder = Recorder.open(paths)
    return [replace(clip, audio=recorder, offset_ms=None) for clip in clips]


def test_clips_are_located_across_files_except_the_missed_one(model, session, tmp_path):
    split_s = session.starts_s[5] + 1  # Inside a clip.
    first, second = np.split(session.audio, [round(split_s * RATE)])
    paths = [write_audio(tmp_path / "a.wav", first), write_audio(tmp_path / "b.flac", second)]
    X = attach_recorder(session.clips, *paths)
    report = model.estimate(X)
    is_present = np.isfinite(session.starts_s)
    assert list(report["action"]) == list(np.where(is_present, "correct", "check"))
    assert list(report["audio"][is_present]) == [str(paths[0])] * 5 + [str(paths[1])] * 2
    expected_ms = 1000 * (session.starts_s - split_s * (session.starts_s > split_s))
    np.testing.assert_allclose(report["offset_ms"][is_present], expected_ms[is_present], atol=15)

    for index in (5, 7):
        row = report.iloc[index]
        cut, start_ms = with_own_cut(X[index], TimeMap(row["offset_ms"]), row["audio"])
        cut_row = model.estimate([replace(cut, offset_ms=row["offset_ms"] - start_ms)]).iloc[0]
        assert cut_row["action"] == "keep"
        assert abs(cut_row["change_ms"]) < 10
    estimate = next(model.iter_estimates(X[:1]))
    assert Estimate.from_json(estimate.to_json()).to_json() == estimate.to_json()


def test_matching_recorder_channel_is_selected(model, session, tmp_path):
    stereo = np.transpose([session.audio[::-1], 0.1 * session.audio])
    X = attach_recorder(session.clips[:1], write_audio(tmp_path / "a.wav", stereo))
    (estimate,) = model.iter_estimates(X)
    assert estimate.status == "ok"
    assert estimate.sound == "channel 2"
    assert estimate.offset_ms == pytest.approx(1000 * session.starts_s[0], abs=15)


def test_training_free_model_rejects_recorder(session, tmp_path):
    X = attach_recorder(session.clips, write_audio(tmp_path / "a.wav", session.audio))
    with pytest.raises(ValueError, match="trained network"):
        load_model("correlation").predict(X)


@pytest.mark.parametrize("suffix", [".flac", ".mp3", ".m4a"])
def test_cut_of_compressed_audio_is_sample_accurate(session, tmp_path, suffix):
    audio = session.audio[: 25 * RATE]
    recorder = Recorder.open([write_audio(tmp_path / f"a{suffix}", audio)])
    assert recorder.duration == pytest.approx(25, abs=0.05)
    for start in (0, 13 * RATE + 77):
        cut = recorder.cut(start / RATE, start / RATE + 11).read()[0][:, 0]
        assert np.corrcoef(cut, audio[start : start + 11 * RATE])[0, 1] > 0.9


@pytest.mark.parametrize(
    ("name", "message"),
    [("corrupt.m4a", "cannot be read"), ("missing.wav", "cannot be read"), ("a.txt", "one of")],
)
def test_invalid_recorder_file_is_rejected(tmp_path, name, message):
    (tmp_path / "corrupt.m4a").write_bytes(b"junk" * 99)
    with pytest.raises(RecordingError, match=message):
        Recorder.open([tmp_path / name])


def test_recorder_over_duration_limit_is_rejected(session, tmp_path, monkeypatch):
    path = write_audio(tmp_path / "a.wav", session.audio)
    monkeypatch.setattr(f"{Recorder.__module__}.MAX_RECORDER_HOURS", 0.01)
    with pytest.raises(RecordingError, match="the limit is"):
        Recorder.open([path])
