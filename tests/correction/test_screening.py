"""Exclusion of wrong stored offsets from training."""

from dataclasses import replace

from sklearn_ultrasync import OffsetPredictor
from sklearn_ultrasync.datasets import write_utterances
from tests.helpers import run_cli


def test_training_excludes_wrong_offsets(simulated, tmp_path, monkeypatch, capsys):
    X = [*simulated[:2], replace(simulated[2], offset_ms=simulated[2].offset_ms + 700)]
    paths = write_utterances(X, tmp_path / "in")
    fitted_paths = []

    def fit(self, X):
        fitted_paths.extend(utterance.path for utterance in X)
        raise KeyboardInterrupt

    monkeypatch.setattr(OffsetPredictor, "fit", fit)
    assert run_cli("train", tmp_path / "in", "--output", tmp_path / "m.npz") == 130
    assert fitted_paths == paths[:2]
    assert f"surely wrong:\n  {paths[2]}" in capsys.readouterr().out
