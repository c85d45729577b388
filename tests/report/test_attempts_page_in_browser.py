from dataclasses import replace

import pytest

from sklearn_ultrasync import load_model
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.report import assess_gestures, write_attempts_page
from tests.gestures.helpers import copy_labelled_recordings
from tests.helpers import SCRIPT_INJECTION


@pytest.fixture(scope="module")
def assessment(corpus, simulated, tmp_path_factory):
    """Three recordings with markup in their prompts. The last has the wrong audio."""
    directory = copy_labelled_recordings(corpus, simulated, tmp_path_factory.mktemp("in") / "sim01")
    X = [replace(utterance, prompt=SCRIPT_INJECTION) for utterance in load_utterances(directory)]
    X[2] = replace(X[2], audio=X[1].audio)
    return assess_gestures(load_model(), load_model("gestures"), X)


@pytest.fixture
def attempts_page(page, assessment, tmp_path):
    write_attempts_page(assessment, tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    return page


def test_each_attempt_has_an_image(attempts_page, assessment):
    script = "images => images.map(image => image.naturalHeight)"
    heights = attempts_page.eval_on_selector_all("figure img", script)
    assert heights == [160] * len(assessment.attempts)


def test_prompt_is_escaped(attempts_page):
    assert attempts_page.locator(".prompt").first.inner_text() == SCRIPT_INJECTION
    assert attempts_page.locator("script").count() == 0


def test_card_shows_the_whole_prompt_and_the_tip_side(attempts_page, assessment):
    card = attempts_page.locator("figure").first
    assert card.locator(".prompt").evaluate("prompt => prompt.scrollWidth <= prompt.clientWidth")
    assert assessment.report["mirrored"][0] == "no"
    assert card.locator(".tip.right").inner_text() == "tip \u2192"


def test_card_shows_the_word(page, assessment, tmp_path):
    findings = [
        finding._replace(attempts=[each._replace(word="cat") for each in finding.attempts])
        for finding in assessment.findings
    ]
    write_attempts_page(replace(assessment, findings=findings), tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    assert page.locator(".word").all_inner_texts() == ["cat"] * len(assessment.attempts)


def test_summary_counts_the_gestures(attempts_page, assessment):
    velars = assessment.attempts.query("target == 'K' and gesture == 'velar'")
    assert f"{len(velars)} velar" in attempts_page.locator("table").inner_text()


def test_skipped_recording_is_listed(attempts_page):
    assert "003B" in attempts_page.locator("li").inner_text()
