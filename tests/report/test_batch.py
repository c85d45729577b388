"""Batch runs: separators, the estimate cache and adapted models."""

import _thread
import signal
from pathlib import Path

import pandas as pd

from sklearn_ultrasync import adaptation
from sklearn_ultrasync.report import decide, synchronise
from tests.helpers import replace_signals, run_cli
from tests.report.helpers import read_decisions


def test_separator_option_writes_semicolons_and_decimal_commas(study):
    assert run_cli(*study.sync_arguments, "--separator", "semicolon") == 0
    assert pd.read_csv(study.report, sep=";", decimal=",")["confidence"].dtype == float


def test_new_review_uses_semicolons_in_a_decimal_comma_locale(export, tmp_path, monkeypatch):
    monkeypatch.setattr("locale.localeconv", lambda: {"decimal_point": ","})
    # The user presses Ctrl+C as soon as the browser opens.
    monkeypatch.setattr("webbrowser.open", lambda url: _thread.interrupt_main())
    report = tmp_path / "new.csv"
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert run_cli("review", export, "--output", report) == 0
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert report.read_text(encoding="utf-8-sig").startswith("path;action;")


def test_cache_detects_one_changed_sample_in_memory(model, short_utterances, tmp_path):
    original = replace_signals(short_utterances[0])
    audio = original.read_audio().copy()
    audio[len(audio) // 2] += 0.1
    changed = replace_signals(original, original.read_frames(), audio, original.fps)
    report = tmp_path / "report.csv"
    assert synchronise(model, [original], report).n_resumed == 0
    assert synchronise(model, [original], report).n_resumed == 1
    assert synchronise(model, [changed], report).n_resumed == 0


def test_adapted_model_is_saved_beside_the_report_and_reused(study, monkeypatch, capsys):
    pipeline = adaptation.make_ultrasync_pipeline

    def make_one_epoch_pipeline(*arguments, **keywords):
        return pipeline(*arguments, **keywords).set_params(embedder__max_epochs=1)

    monkeypatch.setattr(adaptation, "make_ultrasync_pipeline", make_one_epoch_pipeline)
    decide(study.report, {study.paths[3]: "discard"})
    assert [run_cli(*study.sync_arguments, "--adapt") for _ in range(2)] == [0, 0]
    printed = capsys.readouterr().out
    assert printed.count("Adapting") == 1
    assert printed.count("6 results were taken") == 1
    assert Path(study.report.parent, "report.adapted.npz").exists()
    assert read_decisions(study.report)[3] == "discard"
