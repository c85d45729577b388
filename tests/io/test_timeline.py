"""Reading and copying agree with the ffmpeg program on when flashes and clicks occur.

For a wide sweep, set ULTRASYNC_TIMELINE_CASES to a number such as 300.
"""

import os

import numpy as np
import pytest

from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.io import TimingCorrection, get_format
from sklearn_ultrasync.time_map import TimeMap
from tests.io.flash_and_click import (
    CLICK_LEVEL,
    DECODED_SAMPLE_RATE,
    FAN,
    FLASH_LEVEL,
    Case,
    compute_click_delays,
    draw_case,
    find_onsets,
    measure_click_delays_with_ffmpeg,
    requires_ffmpeg,
    write_case,
)

pytestmark = requires_ffmpeg

#: These have timestamps on the wrong frames, a join in a program stream, and empty slots in AVI.
REGRESSION_SEEDS = (65, 115, 253)
SEEDS = [*range(int(os.environ.get("ULTRASYNC_TIMELINE_CASES", "10"))), *REGRESSION_SEEDS]
NAMED_CASES = {
    "mkv cut between key frames": Case(".mkv", cut="packets"),
    "mts cut between key frames": Case(".mts", audio_codec="ac3", cut="bytes"),
    "mp4 cut by an edit list": Case(".mp4", b_frame_count=2, cut="seek", click_delay_s=-0.2),
    "avi with B-frames": Case(".avi", audio_codec="pcm_s16le", b_frame_count=3),
    "clock restart": Case(".ts", audio_codec="mp2", second_clock_start_s=0),
    "mono to stereo": Case(
        ".ts", audio_codec="mp2", second_clock_start_s=2.5, second_part_options=("-ac", 2)
    ),
    "size change": Case(".ts", second_clock_start_s=2.5, second_part_options=("-s", "96x72")),
}
CASES = NAMED_CASES | {f"seed {seed}": draw_case(seed) for seed in SEEDS}


def read_flashes(utterance):
    images = list(utterance.ultrasound.iter_images())
    times_s = np.array([image.time_s for image in images])
    np.testing.assert_allclose(utterance.ultrasound.frame_times, times_s, atol=1e-6)
    assert utterance.ultrasound.duration == pytest.approx(times_s[-1] + 1 / utterance.fps, abs=0.1)
    levels = [image.data[: image.layout.width].mean() for image in images]
    return find_onsets(times_s, levels, FLASH_LEVEL)


def find_clicks(samples, sample_rate):
    return find_onsets(np.arange(len(samples)) / sample_rate, np.abs(samples[:, 0]), CLICK_LEVEL)


def check_reading(path, case):
    """Compare each way of reading with ffmpeg. Return the utterance and the clicks' delays."""
    (utterance,) = load_utterances(path, fan=FAN)
    assert utterance.fps == pytest.approx(case.fps, rel=0.07)
    flashes_s = read_flashes(utterance)
    samples, sample_rate = utterance.audio.read()
    assert utterance.audio.duration == pytest.approx(len(samples) / sample_rate, abs=0.06)
    clicks_s = find_clicks(samples, sample_rate)
    expected_s = measure_click_delays_with_ffmpeg(path)
    actual_s = compute_click_delays(flashes_s + utterance.offset_ms / 1000, clicks_s)
    np.testing.assert_allclose(actual_s, expected_s, atol=1 / case.fps + 1 / DECODED_SAMPLE_RATE)

    start = round((flashes_s[-1] - 0.2) * utterance.fps)
    frames = utterance.ultrasound.read_range(start, start + case.fps // 2)
    times_s = (start + np.arange(len(frames))) / utterance.fps
    in_range_s = find_onsets(times_s, frames.mean(axis=(1, 2)), FLASH_LEVEL)
    assert in_range_s == pytest.approx([flashes_s[-1]], abs=1.01 / utterance.fps)
    in_range_s = find_clicks(*utterance.audio.read_range(clicks_s[-1] - 0.2, clicks_s[-1] + 0.2))
    assert in_range_s == pytest.approx([0.2], abs=1 / case.fps)
    return utterance, expected_s


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_offsets_of_original_and_copy_agree_with_ffmpeg(tmp_path, case):
    path = write_case(case, tmp_path)
    utterance, delays_s = check_reading(path, case)
    correction = TimingCorrection(TimeMap(utterance.offset_ms + 1000 * delays_s[0]))
    writers = get_format(utterance).make_full_copy_writers(utterance, correction)
    copy_path = tmp_path / "copy" / path.name
    copy_path.parent.mkdir()
    writers[path.name](copy_path)
    copy, copy_delays_s = check_reading(copy_path, case)
    np.testing.assert_allclose(copy_delays_s, delays_s - delays_s[0], atol=1 / case.fps)
    assert len(copy.ultrasound.frame_times) == len(utterance.ultrasound.frame_times)
