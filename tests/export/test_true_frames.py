"""From simulated files with timing faults to tokens, whose true frames are known."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pandas as pd
import pytest
import soundfile

from sklearn_ultrasync.datasets import make_utterances, write_utterances
from sklearn_ultrasync.export import export_tokens, make_token_table
from sklearn_ultrasync.io import Interval, read_labels, read_tiers, write_textgrid
from sklearn_ultrasync.report import decide
from sklearn_ultrasync.time_map import Break, TimeMap
from tests.gestures.helpers import requires_pocketsphinx
from tests.helpers import get_spoken_phones, render_screens, replace_signals, run_cli, write_video

FPS = 60
SAMPLE_RATE_HZ = 22050
CLIP_START_S = 3.0
SCENES = ("audio_first", "ultrasound_first", "drift", "break", "video", "clip")


class Scene(NamedTuple):
    path: Path
    frame_times_s: np.ndarray  # the true audio time of each stored frame
    time_map: TimeMap


class Study(NamedTuple):
    reports: tuple[Path, Path]  # the second has only the clip
    scenes: dict[str, Scene]  # by speaker
    recorder_path: Path


def simulate(offset_ms, duration_s, seed):
    (utterance,) = make_utterances(
        1,
        1,
        duration_s=(duration_s, duration_s),
        offset_range_ms=(offset_ms, offset_ms),
        fps=FPS,
        shape=(63, 64),
        random_state=seed,
    )
    times_s = offset_ms / 1000 + utterance.ultrasound.frame_times
    return replace_signals(utterance), get_spoken_phones(utterance), times_s


def write_export(directory, name, simulation, time_map, kept=slice(None), stated_fps=FPS):
    utterance, phones, times_s = simulation
    faulty = replace_signals(utterance, frames=utterance.read_frames()[kept], fps=stated_fps)
    (path,) = write_utterances([replace(faulty, name=name, speaker=name, offset_ms=0)], directory)
    write_textgrid(path.with_suffix(".TextGrid"), phones, 1, tier="phones")
    return Scene(path, times_s[kept], time_map)


def write_video_scene(directory):
    utterance, phones, times_s = simulate(350, 4, seed=5)
    kept = np.delete(np.arange(len(times_s)), [30, 31, 70, 120])
    path = directory / "video/video.mp4"
    write_video(path, render_screens(utterance, clutter=True), FPS, utterance.read_audio(), kept)
    write_textgrid(path.with_suffix(".TextGrid"), phones, 1, tier="phones")
    return Scene(path, times_s[kept], TimeMap(350))


def write_clip_scene(directory, recorder_path):
    """Write a silent video, and a recorder's audio in which other speech surrounds its own."""
    utterance, phones, times_s = simulate(0, 5, seed=6)
    other_audio = simulate(0, CLIP_START_S, seed=7)[0].read_audio()
    audio = np.concatenate([other_audio, utterance.read_audio(), other_audio[::-1]])
    soundfile.write(recorder_path, audio, SAMPLE_RATE_HZ)
    start_s = len(other_audio) / SAMPLE_RATE_HZ
    labels = [Interval(start + start_s, end + start_s, label) for start, end, label in phones]
    write_textgrid(recorder_path.with_suffix(".TextGrid"), [Interval(1, 2, "other"), *labels], 1)
    path = write_video(directory / "clip/clip.mp4", render_screens(utterance), FPS)
    return Scene(path, times_s + start_s, TimeMap(1000 * start_s))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("true_frames")
    directory = root / "study"
    long_simulation = simulate(300, 14, seed=3)
    kept = np.delete(np.arange(len(long_simulation[2])), np.arange(7 * FPS, 7 * FPS + FPS // 2))
    with_break = TimeMap(300, breaks=(Break(7 - 0.5 / FPS, 500),))
    scenes = [
        write_export(directory, "audio_first", simulate(640, 4, seed=1), TimeMap(640)),
        write_export(directory, "ultrasound_first", simulate(-420, 4, seed=2), TimeMap(-420)),
        write_export(directory, "drift", long_simulation, TimeMap(300, 0.025), stated_fps=61.5),
        write_export(directory, "break", long_simulation, with_break, kept),
        write_video_scene(directory),
        write_clip_scene(root / "clips", root / "recorder.wav"),
    ]
    reports = (root / "report.csv", root / "clips.csv")
    assert run_cli("sync", directory, "--output", reports[0], "--jobs", 1) == 0
    options = ("--audio", root / "recorder.wav", "--output", reports[1], "--jobs", 1)
    assert run_cli("sync", root / "clips", *options) == 0
    return Study(reports, dict(zip(SCENES, scenes, strict=True)), root / "recorder.wav")


@pytest.fixture(scope="module")
def estimated_tokens(study):
    return pd.concat(map(make_token_table, study.reports), ignore_index=True)


@pytest.fixture(scope="module")
def decided_reports(study, estimated_tokens):
    *scenes, clip = study.scenes.values()
    decide(study.reports[0], {scene.path: scene.time_map for scene in scenes})
    decide(study.reports[1], {clip.path: clip.time_map})
    return study.reports


@pytest.fixture(scope="module")
def decided_tokens(decided_reports):
    return pd.concat(map(make_token_table, decided_reports), ignore_index=True)


@pytest.fixture(scope="module")
def media_directory(study, decided_reports, decided_tokens, tmp_path_factory):
    """Export only the two screen recordings."""
    decide(decided_reports[0], {study.scenes[name].path: "discard" for name in SCENES[:4]})
    directory = tmp_path_factory.mktemp("media")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("sklearn_ultrasync.export._frames.FAN_HEIGHT_PIXELS", 32)
        for report in decided_reports:
            assert export_tokens(report, directory, video=True).errors == []
    return directory


def find_true_frames(scene, tokens):
    """Return the stored frame nearest each token's midpoint, and its distance in frame periods."""
    midpoints_s = ((tokens["start_s"] + tokens["end_s"]) / 2).to_numpy()
    distances = np.abs(scene.frame_times_s - midpoints_s[:, None]) * FPS
    return distances.argmin(axis=1), distances.min(axis=1)


@pytest.mark.parametrize("name", SCENES)
def test_estimated_frame_is_within_one_of_the_true_frame(study, estimated_tokens, name):
    tokens = estimated_tokens[estimated_tokens["speaker"] == name]
    true_frames, distances = find_true_frames(study.scenes[name], tokens)
    # A midpoint before the first frame or after the last is outside the recording.
    times_s = study.scenes[name].frame_times_s
    is_inside = (tokens["start_s"] + tokens["end_s"]).between(2 * times_s[0], 2 * times_s[-1])
    is_recorded = is_inside.to_numpy() & (distances <= 0.5)
    errors = (tokens["frame"] - true_frames).to_numpy(float, na_value=np.inf)[is_recorded]
    assert len(errors) >= 15
    assert np.abs(errors).max() <= 1


def test_interval_contains_the_frame(estimated_tokens):
    tokens = estimated_tokens.dropna(subset="frame")
    assert tokens["frame"].between(tokens["frame_low"], tokens["frame_high"]).all()
    assert (tokens["frame_high"] > tokens["frame_low"]).any()


@pytest.mark.parametrize("name", SCENES)
def test_decided_frame_is_the_true_frame(study, decided_tokens, name):
    tokens = decided_tokens[decided_tokens["speaker"] == name]
    true_frames, distances = find_true_frames(study.scenes[name], tokens)
    assert list(tokens["frame"][distances <= 0.5]) == list(true_frames[distances <= 0.5])
    assert tokens["frame"][distances > 2].isna().all()


def test_clip_gets_only_its_own_labels_of_the_recorder(decided_tokens):
    assert "other" not in set(decided_tokens["label"])


@pytest.mark.parametrize("name", ["video", "clip"])
def test_media_of_a_screen_recording_agree_with_the_table(
    study, media_directory, decided_tokens, name
):
    tokens = decided_tokens[decided_tokens["speaker"] == name]
    (wav_start_s,) = set(tokens["wav_start_s"])
    expected_times_s = study.scenes[name].frame_times_s - wav_start_s
    stem = media_directory / name / name
    with av.open(stem.with_suffix(".mp4")) as container:
        times_s = [frame.time for frame in container.decode(video=0)]
    np.testing.assert_allclose(times_s, expected_times_s, atol=0.002)
    *_, frame_tier = read_tiers(stem.with_suffix(".TextGrid"))
    np.testing.assert_allclose(
        [time for time, _ in frame_tier.entries], expected_times_s, atol=1e-4
    )
    starts_s = [interval.start for interval in read_labels(stem.with_suffix(".TextGrid"))]
    np.testing.assert_allclose(starts_s[: len(tokens)], tokens["start_s"] - wav_start_s, atol=1e-4)


def test_wav_of_a_clip_starts_at_wav_start_s(study, media_directory, decided_tokens):
    (wav_start_s,) = set(decided_tokens["wav_start_s"][decided_tokens["speaker"] == "clip"])
    samples, _ = soundfile.read(media_directory / "clip/clip.wav")
    start = round(wav_start_s * SAMPLE_RATE_HZ)
    expected, _ = soundfile.read(study.recorder_path, len(samples), start)
    np.testing.assert_array_equal(samples, expected)


def test_attempts_of_a_clip_have_the_frames_of_its_tokens(study, decided_tokens, tmp_path):
    options = ("--report", study.reports[1], "--output", tmp_path / "attempts.csv", "--jobs", 1)
    assert (
        run_cli("gestures", study.scenes["clip"].path, *options, "--textgrids", tmp_path / "g") == 0
    )
    attempts = pd.read_csv(tmp_path / "attempts.csv")
    tokens = decided_tokens.query("speaker == 'clip' and label in ('k', 't')")
    assert len(tokens) > 0
    assert list(attempts["frame"]) == list(tokens["frame"])
    gestures = read_labels(tmp_path / "g/clip.TextGrid", "gestures")
    assert min(interval.start for interval in gestures) > CLIP_START_S - 0.1


@requires_pocketsphinx
def test_recording_without_labels_is_model_labelled(export, simulated, tmp_path, monkeypatch):
    monkeypatch.setattr("sklearn_ultrasync.export._frames.FAN_HEIGHT_PIXELS", 32)
    assert run_cli("sync", export, "--output", tmp_path / "report.csv", "--jobs", 1) == 0
    tokens = make_token_table(tmp_path / "report.csv")
    assert set(tokens["label_source"]) == {"model-labelled"}
    assert set(tokens["word"]) <= set(simulated[0].prompt.split())
    export_tokens(tmp_path / "report.csv", tmp_path / "out", video=True)
    tier_names = [tier.name for tier in read_tiers(tmp_path / "out/001B.TextGrid")]
    assert tier_names == ["words (model-labelled)", "phones (model-labelled)", "frames"]
