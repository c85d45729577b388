"""Editing a time map in a real browser, at 1280 x 720."""

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.datasets import load_utterances, write_utterances
from tests.helpers import make_video_utterance, replace_signals, wait_until
from tests.review.helpers import (
    get_playing_time_map,
    get_timeline_point,
    read_saved_time_map,
    wait_for_match,
    wait_for_recording,
)

SAMPLE_RATE = 22050
#: The recording at 50 fps has lost the frames from 3 to 3.4 s.
TRUE_TIME_MAP = TimeMap(400, breaks=(Break(3.0, 400),))


@pytest.fixture
def page(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    return page


@pytest.fixture
def review(page, start_server, model, tmp_path):
    """The review of a recording with a break that the estimate has missed, open in `page`."""
    original = make_video_utterance(400, seconds=6)
    frames = np.delete(original.read_frames(), range(150, 170), axis=0)
    (path,) = write_utterances([replace_signals(original, frames)], tmp_path / "input")
    model.set_params(detect_drift=False)
    server = start_server(path)
    page.goto(server.url)
    wait_for_recording(page)
    return server.review


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def pause_at(page, audio_time_s):
    page.mouse.click(*get_timeline_point(page, audio_time_s))
    wait_until(lambda: page.evaluate("recordingView.player.isPlaying"))
    page.keyboard.press("Space")
    page.mouse.click(*get_timeline_point(page, audio_time_s))
    get_playing_time_map(page)


def get_verdicts_of_copies(review, output_directory):
    review.apply(output_directory)
    return list(review.model.estimate(load_utterances(output_directory))["action"])


def test_missed_break_is_mended_in_three_actions(page, review, model, report_path, tmp_path):
    wait_for_match(page)
    page.mouse.dblclick(*get_timeline_point(page, 3.9))
    expect(page.locator("#segment-name")).to_contain_text("of 2")
    page.click("#fit-segment")
    playing = get_playing_time_map(page)
    page.click("#accept")

    assert read_saved_time_map(page, report_path) == playing
    assert playing.breaks[0].at_s == pytest.approx(3.0, abs=0.2)
    expected_s = TRUE_TIME_MAP.audio_times([1, 4])
    np.testing.assert_allclose(playing.audio_times([1, 4]), expected_s, atol=0.03)
    model.set_params(detect_drift=True)
    assert get_verdicts_of_copies(review, tmp_path / "output") == ["keep"]


def test_each_edit_changes_one_thing_and_can_be_undone(page, review):
    history = []

    def record_time_map():
        history.append(get_playing_time_map(page))
        return history[-1]

    page.click("#candidates .stored")
    assert record_time_map() == TimeMap(400)

    pause_at(page, 2.4)
    page.keyboard.press("b")
    ((at_s, jump_ms),) = record_time_map().breaks
    assert at_s == pytest.approx(2.0, abs=0.02)
    assert jump_ms == 0

    press_keys(page, "k", "Shift+ArrowRight")
    assert record_time_map() == TimeMap(400, breaks=(Break(at_s, 200),))
    press_keys(page, "j", "ArrowLeft")
    assert record_time_map() == TimeMap(380, breaks=(Break(at_s, 220),))

    page.mouse.move(*get_timeline_point(page, 0.38 + at_s))
    page.mouse.down()
    page.mouse.move(*get_timeline_point(page, 1.38 + at_s))
    page.mouse.up()
    assert record_time_map().breaks[0].at_s == pytest.approx(at_s + 1, abs=0.02)

    page.mouse.click(*get_timeline_point(page, 4.6))
    get_playing_time_map(page)
    page.keyboard.press("m")
    assert record_time_map().breaks[0] == pytest.approx((4.0, 220), abs=0.02)

    press_keys(page, "c", "End", "Enter")
    expect(page.locator("#drift")).not_to_be_focused()
    assert record_time_map().drift == -0.5

    page.keyboard.press("r")
    assert get_playing_time_map(page).breaks == ()
    for expected in reversed(history):
        page.keyboard.press("z")
        wait_until(lambda expected=expected: get_playing_time_map(page) == expected)
    expect(page.locator("#undo")).to_be_disabled()


def test_large_nudge_and_typed_offset_keep_the_break(page, review, report_path):
    review.decide(0, TRUE_TIME_MAP)
    expect(page.locator("#timeline .break")).to_have_count(1)
    wait_for_recording(page)
    assert "jumps once, and is up to 400 ms early" in page.inner_text("#headline")
    press_keys(page, "Shift+ArrowRight", "Shift+ArrowRight", "k")
    expect(page.locator("#segment-name")).to_have_text("Stretch 2 of 2")
    page.fill("#offset", "1500,5")
    press_keys(page, "Enter", "Enter")
    assert read_saved_time_map(page, report_path) == TimeMap(800, breaks=(Break(3.0, 700.5),))


def test_clip_is_moved_in_a_recorder_file(page, start_server, utterances, report_path, tmp_path):
    first, second, *others = (utterance.read_audio() for utterance in utterances)
    audio = np.concatenate([first, second, *(4 * others), first, others[0]])
    soundfile.write(tmp_path / "recorder.wav", audio, SAMPLE_RATE)
    write_utterances(utterances[:2], tmp_path / "input")
    server = start_server(tmp_path / "input", audio=[tmp_path / "recorder.wav"])
    server.review.decide(1, "estimate")
    page.goto(f"{server.url}#0")
    wait_for_recording(page)
    duration_s = len(audio) / SAMPLE_RATE

    def move_clip(start_s):
        box = page.locator("#clip-position").bounding_box()
        page.mouse.click(box["x"] + box["width"] * start_s / duration_s, box["y"] + 5)
        assert get_playing_time_map(page).offset_ms == pytest.approx(1000 * start_s, abs=150)

    move_clip(len(first) / SAMPLE_RATE + 0.5)
    page.keyboard.press("Enter")
    expect(page.locator("#error")).to_contain_text("would share")
    assert server.review.rows[0]["decision"] == ""

    wait_for_recording(page)
    move_clip(18)
    press_keys(page, "l", "ArrowRight", "p")
    playing = get_playing_time_map(page)
    copy_start_ms = 1000 * (len(audio) - len(first) - len(others[0])) / SAMPLE_RATE
    assert playing.offset_ms == pytest.approx(copy_start_ms + utterances[0].offset_ms, abs=25)
    wait_until(lambda: page.evaluate("recordingView.player.audioWindow.start") > 30)
    page.keyboard.press("Enter")
    assert read_saved_time_map(page, report_path) == playing
    assert get_verdicts_of_copies(server.review, tmp_path / "output") == ["keep", "keep"]
