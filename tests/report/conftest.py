"""Fixtures for the tests of the report package."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from sklearn_ultrasync.datasets import make_utterances, write_utterances
from sklearn_ultrasync.io import Interval, write_textgrid
from sklearn_ultrasync.report import read_report
from tests.helpers import run_cli
from tests.report.clinic import ACTIONS, Clinic


@pytest.fixture(scope="module")
def short_utterances():
    return make_utterances(6, 6, shape=(32, 48), fps=60, duration_s=(3, 3), random_state=4)


@pytest.fixture
def study(tmp_path, short_utterances):
    """A report of one correct offset, two wrong ones, and three recordings with unrelated audio."""
    X = [
        short_utterances[0],
        *(replace(each, offset_ms=each.offset_ms + 600) for each in short_utterances[1:3]),
    ]
    X += [
        replace(each, audio=other.audio)
        for each, other in zip(short_utterances[3:], short_utterances, strict=False)
    ]
    X = [replace(each, speaker="Ωmega", name=f"00{index}B") for index, each in enumerate(X)]
    paths = write_utterances(X, tmp_path / "study/in")
    for path, prompt in zip(paths, ["cat", "007", "ʃip; =1", "-a", "b", "c"], strict=True):
        text = f"{prompt}\n01/01/2020 10:00:00\nJane Client\n"
        path.with_suffix(".txt").write_text(text, encoding="utf-8")
        write_textgrid(path.with_suffix(".TextGrid"), [Interval(1, 1.2, "k")], 2, tier="phones")
    study = SimpleNamespace(directory=tmp_path / "study/in", report=tmp_path / "study/report.csv")
    study.paths = paths
    study.sync_arguments = ("sync", study.directory, "--output", study.report)
    assert run_cli(*study.sync_arguments) == 0
    assert list(read_report(study.report)["action"]) == ["keep", *["correct"] * 2, *["check"] * 3]
    return study


@pytest.fixture
def clinic(tmp_path):
    """A synchronised project of four tiny recordings."""
    clinic = Clinic.create(tmp_path / "clinic")
    assert list(clinic.sync().report["action"]) == ACTIONS
    return clinic
