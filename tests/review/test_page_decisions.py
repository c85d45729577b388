"""One action makes one decision, and no decision silently replaces another."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.review.helpers import (
    get_playing_time_map,
    read_saved_decisions,
    read_saved_time_map,
    type_decisions,
    wait_for_recording,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*no audio")


@pytest.fixture
def url(page, start_server, input_directory):
    """The URL of recording 0, which is open in `page`. Two more need a decision."""
    url = f"{start_server(input_directory).url}#0"
    page.goto(url)
    wait_for_recording(page)
    return url


def count_decisions(page, report_path):
    page.evaluate("recordingList.pendingSaves")
    return sum(map(bool, read_saved_decisions(page, report_path)))


@pytest.mark.parametrize("button", ["#accept", "#discard"])
def test_double_click_decides_once(page, url, report_path, button):
    page.hover(button)
    for click_count in (1, 2):
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        wait_for_recording(page, other_than=0)  # a slow double click
    assert count_decisions(page, report_path) == 1


def test_held_key_decides_once(page, url, report_path):
    for _ in range(3):
        page.keyboard.down("Enter")
        wait_for_recording(page, other_than=0)
    assert count_decisions(page, report_path) == 1


def test_recording_cannot_be_decided_before_it_is_displayed(page, url):
    page.route("**/audio?*", lambda route: None)  # the response never arrives
    page.reload()
    expect(page.locator("#count")).to_have_text("0 of 3 settled")
    for key in ("x", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#save-status") == ""


def test_space_after_a_focused_decision_button_only_plays(page, url, report_path):
    page.focus("#discard")
    page.keyboard.press("Space")
    wait_for_recording(page, other_than=0)
    page.keyboard.press("Space")
    assert count_decisions(page, report_path) == 1


def test_other_tab_shows_a_decision(page, browser, url, report_path):
    with browser.new_page() as other_tab:
        other_tab.goto(url)
        wait_for_recording(other_tab)
        page.keyboard.press("ArrowRight")
        expected = get_playing_time_map(page)
        page.keyboard.press("Enter")
        expect(other_tab.locator("#headline")).to_contain_text("Decided")
        expect(other_tab.locator("#conflict")).to_contain_text("another tab")
        wait_for_recording(other_tab)
        assert get_playing_time_map(other_tab) == expected


def test_stale_tab_cannot_replace_a_decision_unawares(page, browser, url, report_path):
    with browser.new_page() as stale_tab:
        stale_tab.route("**/status", lambda route: route.abort())
        stale_tab.goto(url)
        wait_for_recording(stale_tab)
        page.keyboard.press("x")
        assert read_saved_decisions(page, report_path)[0] == "discard"

        stale_tab.keyboard.press("Enter")
        expect(stale_tab.locator("#save-status")).to_have_text("Not saved")
        assert read_saved_decisions(page, report_path)[0] == "discard"
        stale_tab.unroute("**/status")
        expect(stale_tab.locator("#headline")).to_have_text("Decided: leave it out.")


def test_locked_report_is_announced(page, url, report_path, monkeypatch):
    replace_file = Path.replace

    def replace_unless_report(source, target):
        if Path(target) == report_path:
            raise PermissionError(13, "Permission denied")
        return replace_file(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_report)
        page.keyboard.press("x")
        expect(page.locator("#warning")).to_contain_text("does not show them yet")
    expect(page.locator("#warning")).to_be_hidden()
    assert read_saved_decisions(page, report_path)[0] == "discard"


def test_spreadsheet_save_during_an_edit_keeps_the_edit(page, url, report_path):
    page.keyboard.press("ArrowRight")
    expected = get_playing_time_map(page)
    type_decisions(report_path, {0: "discard", 1: "stored"})
    expect(page.locator("#conflict")).to_contain_text("Your edits are still playing")
    assert page.inner_text("#headline") == "Decided: leave it out."
    wait_for_recording(page)
    assert get_playing_time_map(page) == expected

    page.keyboard.press("Enter")
    assert read_saved_time_map(page, report_path) == expected
    assert read_saved_decisions(page, report_path)[1] == "stored"
