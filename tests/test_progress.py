"""Progress is a bar on a terminal, and a few lines in a redirected log."""

import sys

import pytest

from sklearn_ultrasync.progress import track_progress


def test_redirected_log_gets_four_lines(capsys):
    assert list(track_progress(range(1000), 1000, "Testing")) == list(range(1000))
    expected = [f"Testing: {count} of 1000 recordings." for count in (250, 500, 750, 1000)]
    assert capsys.readouterr().err.splitlines() == expected


def test_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    list(track_progress(range(8), 8, "Testing"))
    output = capsys.readouterr().err
    assert "\rTesting" in output
    assert "of 8 recordings." not in output


@pytest.mark.parametrize("is_terminal", [False, True])
def test_disabled_progress_prints_nothing(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    list(track_progress(range(8), 8, "Testing", enabled=False))
    assert capsys.readouterr().err == ""
