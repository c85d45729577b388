"""The review page in a real browser."""

import re
import threading

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from sklearn_ultrasync import OffsetPredictor
from sklearn_ultrasync.audit import get_decided_time_map
from sklearn_ultrasync.datasets import load_utterances, write_utterances
from sklearn_ultrasync.io import VideoAudio
from sklearn_ultrasync.report import read_report
from sklearn_ultrasync.review import Review
from tests.helpers import (
    SCRIPT_INJECTION,
    hash_files,
    list_visible_files,
    start_command,
    wait_until,
    write_video,
)
from tests.review.helpers import (
    get_timeline_point,
    read_saved_decisions,
    read_saved_time_map,
    type_decisions,
    wait_for_recording,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*no audio")

SAMPLE_RATE = 22050


def test_undecided_recording_with_the_least_effort_opens_first(
    page, start_server, input_directory, report_path, utterances
):
    page.goto(start_server(input_directory).url)
    durations_s = [utterance.ultrasound.duration for utterance in utterances[:3]]
    efforts = durations_s / read_report(report_path)["confidence"][:3]
    assert wait_for_recording(page) == efforts.argmin()
    assert page.inner_text("#prompt") == SCRIPT_INJECTION
    assert page.inner_text("#count") == "0 of 3 settled"


def test_keyboard_workflow_from_decisions_to_export(
    page, start_server, input_directory, report_path, tmp_path
):
    expected_hashes = hash_files(input_directory)
    url = start_server(input_directory).url
    page.goto(url)
    stored_ms = read_report(report_path)["stored_ms"]

    # Accept the estimate, and then an adjusted stored offset.
    first_index = wait_for_recording(page)
    page.keyboard.press("Enter")
    second_index = wait_for_recording(page, other_than=first_index)
    assert read_saved_decisions(page, report_path)[first_index] == "estimate"
    for key in ("2", "ArrowRight", "ArrowRight", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    third_index = wait_for_recording(page, other_than=second_index)
    adjusted_ms = read_saved_time_map(page, report_path, second_index).offset_ms
    assert adjusted_ms == pytest.approx(stored_ms[second_index] + 20, abs=0.1)

    # The open recording and the undo stack survive a reload.
    page.reload()
    assert wait_for_recording(page) == third_index
    assert page.inner_text("#count") == "2 of 3 settled"
    page.keyboard.press("z")
    assert wait_for_recording(page, other_than=third_index) == second_index
    assert read_saved_decisions(page, report_path)[second_index] == ""

    page.click("#candidates .stored")
    page.keyboard.press("Enter")
    assert wait_for_recording(page, other_than=second_index) == third_index
    page.keyboard.press("x")
    expect(page.locator("#finished")).to_contain_text("will hold 3 of 5")
    decisions = read_saved_decisions(page, report_path)
    assert decisions[second_index] == "stored"
    assert decisions[third_index] == "discard"

    page.keyboard.press("w")
    page.keyboard.press("Enter")
    expect(page.locator("#export-result")).to_contain_text("holds 3 of 5")
    assert len(list_visible_files(tmp_path / "input-synchronised")) == 3 * 4 + 1
    assert hash_files(input_directory) == expected_hashes

    # A later change of a decision makes the data set out of date.
    for key in ("Escape", "z"):
        page.keyboard.press(key)
    assert wait_for_recording(page) == third_index
    page.keyboard.press("w")
    expect(page.locator("#export-result")).to_contain_text("Out of date")
    assert page.evaluate("window.ran") is None
    assert all(requested_url.startswith(url) for requested_url in page.requested)


def test_search_without_a_match_says_so(page, start_server, input_directory):
    page.goto(start_server(input_directory).url)
    wait_for_recording(page)
    page.fill("#search", "no such prompt")
    expect(page.locator("#finished-title")).to_contain_text("Nothing here matches")
    assert page.is_hidden("#finished-export")


def test_print_view_lists_every_verdict(page, start_server, input_directory):
    page.goto(start_server(input_directory).url)
    wait_for_recording(page)
    assert page.pdf().startswith(b"%PDF")
    page.emulate_media(media="print")
    assert page.locator("#print-view tbody tr").count() == 5
    assert not page.is_visible("nav")
    text = page.inner_text("#print-view")
    assert re.search(r"picture is [56]\d\d ms late", text)
    assert "no sure answer" in text
    assert page.evaluate("window.ran") is None


def test_failed_save_is_rolled_back_and_external_edits_are_loaded(
    page, start_server, input_directory, report_path, monkeypatch
):
    def raise_permission_error(*arguments, **options):
        raise PermissionError("Close the report")

    page.goto(start_server(input_directory).url)
    first_index = wait_for_recording(page)
    with monkeypatch.context() as patch:
        patch.setattr(Review, "decide", raise_permission_error)
        page.keyboard.press("Enter")
        expect(page.locator("#error")).to_contain_text("was not saved. Close the report")
        assert wait_for_recording(page) == first_index
        assert page.inner_text("#count") == "0 of 3 settled"

    type_decisions(report_path, {0: "stored", 1: "stored"})
    expect(page.locator("#count")).to_have_text("2 of 3 settled")


def test_unreadable_recording_cannot_be_accepted(page, start_server, input_directory):
    page.goto(start_server(input_directory).url)
    wait_for_recording(page)
    page.click("text=1 could not be read")
    expect(page.locator("#notice")).to_contain_text("no audio")
    assert page.is_disabled("#accept")


def test_saved_decisions_survive_a_killed_server(page, start_server, input_directory, report_path):
    arguments = ("review", input_directory, "--output", report_path, "--no-browser")
    with start_command(*arguments) as process:
        try:
            url_line = next(line for line in process.stdout if "http" in line)
            page.goto(url_line.split()[-1])
            first_index = wait_for_recording(page)
            page.keyboard.press("Enter")
            second_index = wait_for_recording(page, other_than=first_index)
            assert read_saved_decisions(page, report_path)[first_index] == "estimate"
        finally:
            process.kill()
    expect(page.locator("#error")).to_contain_text("The program has stopped")
    page.keyboard.press("x")
    expect(page.locator("#save-status")).to_have_text("Not saved")
    assert page.inner_text("#count") == "1 of 3 settled"

    with pytest.warns(UserWarning, match="no audio"):
        page.goto(start_server(input_directory).url)
    assert wait_for_recording(page) == second_index
    assert page.inner_text("#count") == "1 of 3 settled"


def test_long_video_is_loaded_one_window_at_a_time(page, start_server, tmp_path, monkeypatch):
    duration_s = 60
    fps = 10
    brightness = np.linspace(30, 60, fps * duration_s).astype(np.uint8)
    frames = np.tile(brightness[:, None, None], (1, 64, 64))
    audio = np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE * duration_s)
    video_path = write_video(tmp_path / "input/long.mp4", frames, fps, audio)
    server = start_server(video_path, fan=(32, 64, 5, 60, 0.5))
    # Only the match needs the whole file, and playback must not wait for it.
    test_finished = threading.Event()

    def block_until_finished(*arguments):
        test_finished.wait(timeout=120)
        raise ValueError("The test has finished.")

    monkeypatch.setattr(OffsetPredictor, "make_stream_pairs", block_until_finished)
    monkeypatch.setattr(VideoAudio, "read", None)
    monkeypatch.setattr(type(server.review.X[0].ultrasound), "iter_blocks", None)

    page.goto(server.url)
    wait_for_recording(page)
    assert not any("/frames/2" in requested_url for requested_url in page.requested)
    window_end = "recordingView.player.audioWindow.end"
    first_window_end = page.evaluate(window_end)
    page.keyboard.press("PageDown")
    wait_until(lambda: page.evaluate(window_end) == pytest.approx(first_window_end + 7))
    page.mouse.click(*get_timeline_point(page, duration_s - 1))
    wait_until(lambda: page.evaluate(window_end) == pytest.approx(duration_s, abs=0.1))
    wait_until(lambda: page.evaluate("recordingView.recording.getFrame(595)?.index") == 595)
    assert page.inner_text("#match-status").startswith("Measuring")
    assert page.is_hidden("#error")
    test_finished.set()


def test_each_candidate_in_long_audio_is_playable(
    page, start_server, utterances, report_path, tmp_path
):
    target, *distractors = (utterance.read_audio() for utterance in utterances)
    audio_paths = [tmp_path / "1.wav", tmp_path / "2.wav"]
    soundfile.write(audio_paths[0], np.concatenate([*distractors, target]), SAMPLE_RATE)
    soundfile.write(audio_paths[1], np.concatenate([*(2 * distractors), target]), SAMPLE_RATE)
    (path,) = write_utterances(utterances[:1], tmp_path / "input")
    server = start_server(path, audio=audio_paths)
    page.goto(server.url)
    wait_for_recording(page)

    def select_candidate(key):
        """Wait until the candidate's audio window is loaded, and return its offset in seconds."""
        page.keyboard.press(key)
        expect(page.locator("#candidates [aria-pressed=true] kbd")).to_have_text(key)
        offset_s = page.evaluate("recordingView.editor.timeMap.offsetMs") / 1000
        window_start = "recordingView.player.audioWindow.start"
        wait_until(lambda: abs(page.evaluate(window_start) - offset_s) < 6)
        expect(page.locator("#spectrogram")).to_have_attribute(
            "data-speaking", re.compile("speaker")
        )
        return offset_s

    first_offset_s = select_candidate("1")
    second_offset_s = select_candidate("2")
    expected_distance_s = (len(target) + 2 * sum(map(len, distractors))) / SAMPLE_RATE
    assert abs(second_offset_s - first_offset_s) == pytest.approx(expected_distance_s, abs=0.02)

    page.keyboard.press("Enter")
    read_saved_decisions(page, report_path)
    saved = get_decided_time_map(server.review.X[0], server.review.rows[0])
    assert saved.offset_ms == pytest.approx(1000 * second_offset_s, abs=0.1)
    output_directory = tmp_path / "output"
    assert list(server.review.apply(output_directory)["result"]) == ["corrected"]
    assert server.review.model.estimate(load_utterances(output_directory))["action"][0] == "keep"
