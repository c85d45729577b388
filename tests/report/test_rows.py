"""Decisions across reruns, moved files, session pooling and training."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from sklearn_ultrasync import OffsetPredictor, __version__, load_model
from sklearn_ultrasync.alignment import Estimate
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.report import apply_report, decide, read_report, synchronise
from sklearn_ultrasync.review import Review
from tests.helpers import run_cli
from tests.report.clinic import InstantPredictor
from tests.report.helpers import read_decisions


def test_decision_lapses_only_when_the_recording_changes(study, short_utterances, capsys):
    decide(study.report, dict.fromkeys(study.paths[3:], "estimate"))
    decided_offsets = read_report(study.report)["offset_ms"]
    assert run_cli("sync", study.paths[0], "--output", study.report) == 0
    study.paths[3].touch()
    soundfile.write(study.paths[4].with_suffix(".wav"), short_utterances[4].read_audio(), 22050)
    moved_audio = study.paths[5].with_suffix(".wav").rename(study.report.with_name("away"))
    assert run_cli(*study.sync_arguments, "--model", "correlation") == 1
    moved_audio.rename(study.paths[5].with_suffix(".wav"))
    for _ in range(2):
        assert run_cli(*study.sync_arguments, "--html", study.report.with_suffix(".html")) == 0
    report = read_report(study.report)
    assert list(report["decision"][3:]) == ["estimate", "", "estimate"]
    assert list(report["lapsed"][3:]) == ["", "estimate", ""]
    assert list(report["offset_ms"][3::2]) == list(decided_offsets[3::2])
    assert "lapsed because the recording changed: 1" in capsys.readouterr().out
    assert "has lapsed" in study.report.with_suffix(".html").read_text(encoding="utf-8")


def test_decisions_survive_moved_and_renamed_directories(study, tmp_path):
    decide(study.report, {study.paths[3]: 250})
    moved = study.report.parent.rename(tmp_path / "moved")
    manifest = apply_report(moved / "report.csv", tmp_path / "set")
    assert list(manifest["result"]) == ["kept", *["corrected"] * 3, *["left out"] * 2]
    (moved / ".report.csv.sqlite").unlink()
    renamed = (moved / "in").rename(moved / "other")
    assert run_cli("sync", renamed, "--output", moved / "report.csv") == 0
    assert read_decisions(moved / "report.csv") == ["", "", "", "250", "", ""]


def test_decisions_affect_session_pooling_but_not_predict(model, study, monkeypatch):
    """Each recording has two equal peaks, and only a decision selects the one for the session."""
    lags = np.arange(-3000.0, 3001, 10)
    parabolas = [11 - 0.5 * ((lags - peak_ms) / 12) ** 2 for peak_ms in (-800, 900)]
    peaks = np.maximum(*parabolas).clip(-5)
    ambiguous = Estimate(-800, 0.5, lags_ms=lags, z=peaks, support=peaks, weak=True, seconds=(3, 3))
    monkeypatch.setattr(OffsetPredictor, "iter_estimates", lambda self, X: (ambiguous for _ in X))
    X = [replace(utterance, offset_ms=None) for utterance in load_utterances(study.directory)]
    model.set_params(pool_sessions=True)
    report = study.report.with_name("new.csv")
    predicted = model.predict(X)
    with Review(model, X, report) as review:
        assert set(review.report["action"]) == {"check"}
        assert review.get_evidence(0)["rivals"] == [900]
        for index in range(3):
            review.decide(index, 900)
        review.pool_sessions()
        assert list(review.report["offset_ms"][3:]) == pytest.approx([900] * 3, abs=5)
        assert list(review.report["action"][3:]) == ["correct"] * 3
        assert list(model.predict(X)) == list(predicted)
    pooled_content = report.read_bytes()
    synchronise(model, X, report)
    assert report.read_bytes() == pooled_content
    with Review(model, X, report) as review:
        for index in range(3):
            review.decide(index, "")
    assert set(read_report(report)["action"]) == {"check"}


def test_training_uses_decided_offsets(study, tmp_path, monkeypatch):
    trusted_offsets = {}

    def fit(self, X):
        trusted_offsets.update(
            {utterance.name: utterance.offset_ms for utterance in X if utterance.trusted}
        )
        raise KeyboardInterrupt

    paths = study.paths
    stored = read_report(study.report)["stored_ms"]
    decide(study.report, {paths[1]: "stored", paths[3]: 250, paths[4]: "discard"})
    monkeypatch.setattr(OffsetPredictor, "fit", fit)
    monkeypatch.chdir(study.report.parent)
    assert run_cli("train", study.directory) == 130
    assert trusted_offsets == {"000B": stored[0], "001B": stored[1], "003B": 250, "005B": stored[5]}


def test_each_row_names_its_model_and_the_version(clinic):
    decide(clinic.report, {clinic.get_path("cat"): "estimate"})
    other_model = InstantPredictor()._copy_fitted_attributes(load_model("open"))
    synchronise(other_model, load_utterances(clinic.recordings), clinic.report)
    names = [label.split()[0] for label in clinic.read_cells("model").values()]
    assert names == ["open", "open", "correlation", "open"]
    assert set(clinic.read_cells("version").values()) == {__version__}
