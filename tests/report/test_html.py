"""The HTML report, in a real browser."""

import base64
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.audit import audit, format_time_map
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.plotting import trace_time_map
from sklearn_ultrasync.report import _html, synchronise, write_html
from tests.correction.helpers import store_offset
from tests.helpers import SCRIPT_INJECTION, run_cli


@pytest.fixture
def write_page(model, simulated, tmp_path, monkeypatch):
    """Return a function that writes a page with three kinds of row, repeating the first."""
    shifted = replace(
        simulated[1], offset_ms=simulated[1].offset_ms + 3590, prompt="Zo\u00eb said cat"
    )
    X = [
        replace(simulated[0], prompt="b"),
        shifted,
        replace(
            simulated[2],
            audio=simulated[3].audio,
            prompt=SCRIPT_INJECTION,
            path=Path("<script>.ult"),
        ),
    ]
    estimates = synchronise(model, X).estimates
    report_rows = audit(X, estimates).to_dict("records")
    page_rows = {
        id(utterance): _html._build_page_row(utterance, *arguments)
        for utterance, *arguments in zip(X, estimates, report_rows, strict=True)
    }
    monkeypatch.setattr(_html, "_build_page_row", lambda utterance, *_: page_rows[id(utterance)])

    def write(row_count):
        report = pd.DataFrame(report_rows[:1] * (row_count - 3) + report_rows)
        copies = X[:1] * (row_count - 3) + X, estimates[:1] * (row_count - 3) + estimates
        write_html(*copies, tmp_path / "page.html", report=report)
        return (tmp_path / "page.html").as_uri()

    return write


def test_page_with_5000_rows_paginates_filters_and_escapes_text(page, write_page):
    page.goto(write_page(5000))
    states = page.locator("article .badge").all_inner_texts()
    assert states == ["needs a look", "out of step", *["in step"] * 48]
    assert "in step: 4998" in page.inner_text("#summary")
    first, second = page.locator("article").all()[:2]
    assert "<script>.ult" in first.inner_text()
    assert SCRIPT_INJECTION in first.inner_text()
    assert first.locator("svg").count() == 3
    assert first.locator("svg .curve").bounding_box()["height"] > 20
    assert first.locator("path.rival").count() >= first.locator("path.zero").count() == 1
    assert re.search(r"Out of step: the picture is 3[56]\d\d ms late", second.inner_text())
    assert second.locator("text.stored").text_content().endswith("ms \u2192")
    page.click("#next")
    assert page.inner_text("#position") == "51 to 100 of 5000"
    page.click("text=out of step (1)")
    assert page.inner_text("#position") == "1 to 1 of 1"
    page.click("text=all (5000)")
    page.fill("#search", "ONERROR")
    assert page.inner_text("#position") == "1 to 1 of 1"
    assert page.evaluate("window.ran") is None
    assert {url.partition("#")[0] for url in page.requested} == {page.url.partition("#")[0]}


def test_back_button_restores_sort_order_and_search(page, write_page):
    page.goto(write_page(121))
    page.select_option("#order", "change")
    assert page.inner_text("article .badge") == "out of step"
    page.fill("#search", "  CAT zoe ")
    assert page.inner_text("#position") == "1 to 1 of 1"
    page.go_back()
    expect(page.locator("#position")).to_have_text("1 to 50 of 121")
    assert page.input_value("#search") == ""
    assert page.input_value("#order") == "change"


def test_printing_includes_all_rows_and_the_key(page, write_page):
    page.goto(write_page(121))
    page.evaluate(
        "addEventListener('beforeprint', () => (window.printedText = document.body.innerText))"
    )
    page_count = len(re.findall(rb"/Type /Page\b", page.pdf()))
    printed_text = page.evaluate("printedText")
    assert printed_text.count("with 9") == 120
    assert "One tall peak" in printed_text
    assert 121 / 7 < page_count < 121 / 3
    assert page.locator("article").count() == 50
    assert page.eval_on_selector("article", "each => getComputedStyle(each).breakInside") == "avoid"


def test_printout_states_its_filter(page, write_page):
    page.goto(write_page(4))
    page.click("text=out of step (1)")
    page.fill("#search", "cat")
    page.emulate_media(media="print")
    expect(page.locator("#filter-description")).to_be_visible()
    assert re.search(r"out of step.*cat.*1 of 4", page.inner_text("#filter-description"))


def test_decided_row_is_drawn_and_ranked_by_its_time_map(page, model, simulated, tmp_path):
    X = [replace(simulated[0], offset_ms=simulated[0].offset_ms + 300), simulated[1]]
    batch = synchronise(model, X)
    decided = TimeMap(X[1].offset_ms, breaks=(Break(1.5, 700),))
    batch.report.loc[1, "decision"] = format_time_map(decided)
    write_html(X, batch.estimates, tmp_path / "page.html", report=batch.report)
    page.goto((tmp_path / "page.html").as_uri())
    page.select_option("#order", "change")

    first = page.locator("article").first
    assert "jumps once, and is up to 700 ms early" in first.inner_text()
    assert first.locator("path.break").count() == 1
    codes = np.frombuffer(base64.b64decode(page.evaluate("ROWS[1].after")), np.uint8)
    expected = trace_time_map(X[1], decided).after
    np.testing.assert_allclose(np.where(codes == 255, np.nan, codes / 254), expected, atol=0.01)


def test_recorder_run_advises_audio_and_spells_times_alike(page, export, tmp_path):
    recorder_path = export.with_suffix(".wav").rename(tmp_path / "recorder.wav")
    assert run_cli("sync", export, "--audio", recorder_path, "--html", tmp_path / "r.html") == 0
    page.goto((tmp_path / "r.html").as_uri())
    assert f'--audio "{recorder_path}"' in page.inner_text("body")
    text = page.inner_text("article")
    start = re.search(r"starts at (-?0:0\d\.\d\d) of recorder\.wav", text)[1]
    assert f"Estimate: {start}," in text
    assert " ms" not in text


def test_tolerance_applies_to_the_verdict_and_the_page(export, tmp_path, capsys):
    store_offset(export, load_utterances(export)[0].offset_ms / 1000 - 0.085)
    assert run_cli("sync", export) == 0
    assert "1 in step" in capsys.readouterr().out
    assert run_cli("sync", export, "--tolerance", 25, "--html", tmp_path / "r.html") == 0
    assert "0 in step" in capsys.readouterr().out
    assert "25 ms below" in (tmp_path / "r.html").read_text(encoding="utf-8")
