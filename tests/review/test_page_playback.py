"""The frame on screen belongs to the audio that the page outputs, according to the saved map.

The value of each audio sample encodes its time, and the grey level of each frame its index. Both
are recorded against the audio clock, so a busy machine only yields fewer observations.
"""

import numpy as np
import pytest

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.datasets import write_utterances
from tests.helpers import wait_until
from tests.review.helpers import get_playing_time_map, read_saved_time_map, wait_for_recording

FPS = 25
FRAME_COUNT = 36
GREY_STEP = 6
SAMPLE_RATE = 22050
AUDIO_DURATION_S = 2.0
#: The page scales audio to this peak.
AUDIO_PEAK = 0.8
MIN_OBSERVATION_COUNT = 12
#: Taps every node that is connected to the audio output, and reads the canvas at every refresh.
RECORDER_SCRIPT = """async () => {
  const { context } = recordingView.player;
  window.observations = { audio: [], frames: [] };
  await context.audioWorklet.addModule(URL.createObjectURL(new Blob([`
    registerProcessor("tap", class extends AudioWorkletProcessor {
      process([[samples = [0]]]) {
        this.port.postMessage([currentTime, samples[0]]);
        return true;
      }
    })`], { type: "text/javascript" })));
  const tap = new AudioWorkletNode(context, "tap");
  tap.connect(context.destination);
  tap.port.onmessage = ({ data }) => observations.audio.push(data);
  const originalConnect = AudioNode.prototype.connect;
  AudioNode.prototype.connect = function (destination) {
    if (destination === context.destination) originalConnect.call(this, tap);
    return originalConnect.call(this, destination);
  };
  const fan = document.getElementById("fan");
  const recordFrame = (now) => {
    const { contextTime, performanceTime } = context.getOutputTimestamp();
    const displayTime = contextTime + (now - performanceTime) / 1000 + 1 / 60;
    const [grey] = fan.getContext("2d").getImageData(fan.width / 2, fan.height / 2, 1, 1).data;
    observations.frames.push([displayTime, grey]);
    requestAnimationFrame(recordFrame);
  };
  requestAnimationFrame(recordFrame);
}"""


@pytest.fixture
def recording_path(tmp_path):
    frames = np.empty((FRAME_COUNT, 32, 48), np.uint8)
    frames[:] = GREY_STEP * np.arange(1, FRAME_COUNT + 1)[:, None, None]
    frames[:, :4] = 255  # keeps the display's gain at 1
    audio = np.linspace(0, AUDIO_PEAK, round(AUDIO_DURATION_S * SAMPLE_RATE))
    utterance = Utterance.from_arrays(frames, FPS, audio, SAMPLE_RATE, offset_ms=0)
    return write_utterances([utterance], tmp_path / "input")[0]


def compute_frame_errors(page, time_map):
    """Return the displayed minus the expected frame index, as an array for each segment."""
    observations = page.evaluate("observations")
    context_times_s, samples = np.reshape(observations["audio"], (-1, 2)).T
    display_times_s, grey_levels = np.reshape(observations["frames"], (-1, 2)).T
    if len(samples) == 0:
        return [np.empty(0)]
    output_samples = np.interp(display_times_s, context_times_s, samples, np.nan, np.nan)
    expected_s = time_map.ultrasound_times(AUDIO_DURATION_S * output_samples / AUDIO_PEAK)
    errors = grey_levels / GREY_STEP - 1 - FPS * expected_s
    return [
        errors[(expected_s >= max(start_s, 0)) & (expected_s < min(end_s, FRAME_COUNT / FPS))]
        for start_s, end_s, _ in time_map.get_segments()
    ]


def assert_within_one_frame(page, time_map):
    page.evaluate("observations = { audio: [], frames: [] }")
    while min(map(len, compute_frame_errors(page, time_map))) < MIN_OBSERVATION_COUNT:
        page.wait_for_timeout(400)
    for errors in compute_frame_errors(page, time_map):
        # An observation at the very end of a segment or of the loop can fall on either side.
        assert np.quantile(np.abs(errors), 0.85) <= 1


def test_frames_follow_the_audio_across_breaks(browser, start_server, recording_path, report_path):
    server = start_server(recording_path)
    unedited = TimeMap(100, breaks=(Break(0.4, 300), Break(0.8, -160)))
    server.review.decide(0, unedited)
    with browser.new_page(bypass_csp=True) as page:  # the tap is loaded from a blob
        page.goto(f"{server.url}#0")
        wait_for_recording(page)
        page.evaluate(RECORDER_SCRIPT)
        for key in ("k", "ArrowLeft", "ArrowLeft", "ArrowLeft"):
            page.keyboard.press(key)
        expected = TimeMap(100, breaks=(Break(0.4, 180), Break(0.8, -40)))
        assert get_playing_time_map(page) == expected
        page.keyboard.press("a")
        wait_until(lambda: page.evaluate("recordingView.player.isPlaying"))
        assert_within_one_frame(page, expected)
        assert np.median(compute_frame_errors(page, unedited)[1]) == pytest.approx(3, abs=1)

        page.keyboard.press("s")
        assert_within_one_frame(page, expected)

        page.keyboard.press("Enter")
        assert read_saved_time_map(page, report_path, fps=FPS) == expected
