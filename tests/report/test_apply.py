"""Writing a data set and its manifest from a report."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile

from sklearn_ultrasync.correction import OutputWriter
from sklearn_ultrasync.datasets import load_utterances, write_utterances
from sklearn_ultrasync.io import Interval, read_labels, write_textgrid
from sklearn_ultrasync.report import apply_report, decide, read_report, synchronise
from tests.helpers import (
    hash_files,
    list_visible_files,
    make_video_utterance,
    render_screens,
    run_cli,
    write_video,
)
from tests.report.helpers import read_decisions
from tests.scanner import write_dicom, write_pictures


def test_data_set_is_complete_synchronised_and_inherits_decisions(study, tmp_path):
    clip = make_video_utterance()
    paths = study.paths
    output_directory = tmp_path / "set"
    write_video(study.directory / "v.mp4", render_screens(clip), 50, clip.read_audio())
    assert run_cli(*study.sync_arguments) == 0
    decide(study.report, {paths[2]: "stored", paths[3]: -250, paths[4]: "discard"})
    before = hash_files(study.report.parent)
    assert run_cli("apply", study.report, "--output", output_directory) == 0
    assert hash_files(study.report.parent) == before
    suffixes = ("TextGrid", "param", "txt", "ult", "wav")
    exports = [f"Ωmega/00{number}B.{suffix}" for number in range(4) for suffix in suffixes]
    assert list_visible_files(output_directory) == ["manifest.csv", "v.mp4", *exports]
    assert not any(b"Jane" in path.read_bytes() for path in hash_files(output_directory))
    manifest = pd.read_csv(output_directory / "manifest.csv")
    results = [
        "corrected",
        "kept",
        "corrected",
        "kept",
        "corrected",
        "left out",
        "left out",
    ]
    assert list(manifest["result"]) == results
    assert manifest["old_ms"][2] - manifest["new_ms"][2] == pytest.approx(600, abs=25)
    assert load_utterances(output_directory)[4].offset_ms == manifest["new_ms"][4] == -250

    copied = shutil.copytree(output_directory, tmp_path / "elsewhere")
    assert run_cli("sync", copied, "--output", tmp_path / "again.csv") == 0
    assert list(read_report(tmp_path / "again.csv")["action"]) == ["keep"] * 5
    assert read_decisions(tmp_path / "again.csv") == ["", "", "", "stored", "stored"]


def test_apply_checks_free_space_before_writing(study, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(OSError, match="MB are free"):
        apply_report(study.report, tmp_path / "set")
    assert list_visible_files(tmp_path / "set") == []


def test_apply_resumes_after_an_interrupt(study, tmp_path, monkeypatch):
    write_files = OutputWriter.write_files
    written = []

    def interrupt_second_write(self, recording, *arguments, **keywords):
        written.append(recording.stem)
        if len(written) == 2:
            raise KeyboardInterrupt
        write_files(self, recording, *arguments, **keywords)

    monkeypatch.setattr(OutputWriter, "write_files", interrupt_second_write)
    exit_codes = [run_cli("apply", study.report, "--output", tmp_path / "set") for _ in range(3)]
    assert exit_codes == [130, 0, 0]
    assert written == ["000B", "001B", "001B", "002B"]


def test_second_apply_follows_changed_labels_decisions_and_signals(study, tmp_path):
    output_directory = tmp_path / "set"
    apply_report(study.report, output_directory)
    labels = [Interval(0.5, 0.7, "t")]
    write_textgrid(study.paths[0].with_suffix(".TextGrid"), labels, 2, overwrite=True)
    decide(study.report, {study.paths[1]: "discard"})
    soundfile.write(study.paths[2].with_suffix(".wav"), np.ones(9000), 22050)
    manifest = apply_report(study.report, output_directory)
    assert list(manifest["result"][:3]) == ["kept", "left out", "failed"]
    assert "has changed since" in manifest["reason"][2]
    assert read_labels(output_directory / "Ωmega/000B.TextGrid") == labels
    assert [path.name for path in output_directory.glob("*/*.ult")] == ["000B.ult"]


def test_apply_rejects_an_output_directory_with_originals(study, tmp_path):
    for output_directory in (study.directory, study.paths[0].parent, tmp_path):
        assert run_cli("apply", study.report, "--output", output_directory) == 2


def test_one_data_set_accumulates_two_input_directories(study, export, tmp_path):
    decide(study.report, {study.paths[3]: 250})
    output_directory = tmp_path / "set"
    second_report = tmp_path / "again.csv"
    first = apply_report(study.report, output_directory)
    assert run_cli("sync", export.parent, "--output", study.report) == 0
    assert list(apply_report(study.report, output_directory)["output"]) == ["001B.ult"]
    assert set(pd.read_csv(output_directory / "manifest.csv")["output"]) == {
        "001B.ult",
        *first["output"][:4],
    }
    assert "250" in read_decisions(study.report)
    assert run_cli("sync", output_directory, "--output", second_report) == 0
    assert read_decisions(second_report).count("stored") == 1
    assert run_cli("apply", second_report, "--output", output_directory) == 2


def test_apply_writes_clips_located_in_recorder_audio(model, short_utterances, tmp_path):
    clips = [
        replace(utterance, speaker="clips", name=f"{index}")
        for index, utterance in enumerate(short_utterances[:3])
    ]
    signals = [
        utterance.read_audio()
        for utterance in (short_utterances[3], *clips[:2], short_utterances[4], short_utterances[5])
    ]
    paths = write_utterances(clips, tmp_path / "study")
    audio = tmp_path / "study/recorder.flac"
    soundfile.write(audio, np.concatenate(signals), 22050)
    true_ms = len(signals[0]) / 22.05 + clips[0].offset_ms
    report = tmp_path / "study/r.csv"
    input_arguments = (paths[0].parent, "--audio", audio)
    outputs = "--output", report, "--html", tmp_path / "r.html", "--speaking", tmp_path / "who"
    assert run_cli("sync", *input_arguments, *outputs) == 0
    assert (tmp_path / "r.html").read_text(encoding="utf-8").count("data:image/jpeg") >= 2
    activity = list(read_labels(tmp_path / "who/0.speaking.TextGrid"))
    assert all(true_ms / 1000 - 0.6 < each.start < true_ms / 1000 + 4 for each in activity)
    assert "speaker" in {each.label for each in activity}
    assert run_cli("preview", paths[0], "--audio", audio, "--output", tmp_path / "p.mp4") == 0

    decide(report, {paths[0]: "estimate", paths[2]: 12_000})
    assert run_cli("sync", *input_arguments, "--output", report) == 0
    moved = report.parent.rename(tmp_path / "moved")
    manifest = apply_report(moved / "r.csv", tmp_path / "set")
    assert list(manifest["new_ms"][::2]) == pytest.approx([true_ms, 12_000], abs=20)
    new_report = synchronise(model, load_utterances(tmp_path / "set")).report
    assert list(new_report["action"]) == ["keep"] * 3


def test_apply_reuses_load_options_for_dicom_and_image_sequences(model, tmp_path):
    clip = make_video_utterance(0, fps=25)
    directory = tmp_path / "study/in"
    report = tmp_path / "study/r.csv"
    frames = render_screens(clip)
    write_dicom(directory / "IM_1", frames, np.arange(len(frames)) / 25)
    write_pictures(directory / "take.2", frames, "{}.bmp")
    for name in ("IM_1", "take.2"):
        soundfile.write(directory / f"{name}.wav", clip.read_audio(), 22050)
    fan = load_utterances(directory / "IM_1")[0].ultrasound.locate_fan()
    fan_arguments = *fan[:4], np.degrees(fan.half_angle)
    assert run_cli("sync", directory, "--fps", 25, "--fan", *fan_arguments, "--output", report) == 0
    decide(report, {directory / "take.2": 500})
    moved = report.parent.rename(tmp_path / "moved")
    assert run_cli("apply", moved / "r.csv", "--output", tmp_path / "set") == 0
    new_report = synchronise(model, load_utterances(tmp_path / "set")).report
    assert list(new_report["action"]) == ["keep", "keep"]
    assert new_report["stored_ms"][1] == 500
