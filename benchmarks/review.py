"""The latency of the review page, with 5,000 rows and with a 10-minute video.

It requires Chromium. The rows link to a few simulated exports of AAA's size, each estimated once.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from fractions import Fraction
from io import StringIO
from pathlib import Path
from unittest import mock

import av
import numpy as np
import pandas as pd
import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.measurement import ULTRASYNC_COMMAND, print_platform, print_table
from sklearn_ultrasync import OffsetPredictor, Utterance, load_model
from sklearn_ultrasync.alignment import Estimate
from sklearn_ultrasync.cli import main as run_ultrasync
from sklearn_ultrasync.datasets import load_utterances, make_utterances, write_utterances
from sklearn_ultrasync.plotting import write_preview

DISTINCT_RECORDING_COUNT = 10
RECORDINGS_PER_SESSION = 50
DECISION_COUNT = 6
VIDEO_DURATION_S = 600
SEEK_TIME_S = 540
MATCH_SELECTOR = "#timeline[data-match=loaded]"
#: Returns the ms from a key press to the first animation frame at which `condition` holds, and
#: video and audio are playing.
KEY_LATENCY_SCRIPT = """([key, condition]) => new Promise((resolve) => {
  const start = performance.now();
  const previousIndex = recordingView.recording.index;
  const isSatisfied = eval(`(recording, player) => ${condition}`);
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const poll = () => {
    const { recording, editor, player } = recordingView;
    const isPlaying = recordingView.isReady && player.isPlaying && isSatisfied(recording, player);
    const time = player.getCurrentTime();
    const position = isPlaying && recording.getFramePosition(editor.timeMap, time);
    const hasFrame = isPlaying && recording.getFrame(position) !== undefined;
    hasFrame ? resolve(performance.now() - start) : requestAnimationFrame(poll);
  };
  requestAnimationFrame(poll);
})"""


def write_report(path: Path, report: Path) -> None:
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        exit_code = run_ultrasync(["sync", str(path), "--output", str(report)])
    if exit_code:
        raise RuntimeError(f"ultrasync sync {path} exited with code {exit_code}.")


def write_study(row_count: int, directory: Path) -> None:
    """Write recordings, half of them with mismatched audio, and their finished report."""
    X = make_utterances(
        DISTINCT_RECORDING_COUNT, 2, duration_s=(4, 6), shape=(63, 412), fps=121, random_state=1
    )
    for index in range(1, len(X), 2):
        X[index] = replace(X[index], audio=X[index - 1].audio)
    paths = write_utterances(X, directory / "originals")
    estimates = load_model().iter_estimates([load_utterances(path)[0] for path in paths])
    estimates_by_path = dict(zip((path.resolve() for path in paths), estimates, strict=True))
    for index in range(row_count):
        session = directory / "study" / f"{index // RECORDINGS_PER_SESSION:03}"
        session.mkdir(parents=True, exist_ok=True)
        original = paths[index % len(paths)]
        for suffix in (".ult", ".param", ".wav", ".txt"):
            (session / f"{index}{suffix}").symlink_to(original.with_suffix(suffix))

    def iter_cached_estimates(self: OffsetPredictor, X: Sequence[Utterance]) -> Iterator[Estimate]:
        for utterance in X:
            assert utterance.path
            yield estimates_by_path[utterance.path.resolve()]

    with mock.patch.object(OffsetPredictor, "iter_estimates", iter_cached_estimates):
        write_report(directory / "study", directory / "study.csv")


def write_long_video(directory: Path) -> Path:
    """Write a long video by repeating the packets of a short one."""
    (utterance,) = make_utterances(
        1, 1, duration_s=(6, 6), offset_range_ms=(0, 0), fps=30, random_state=2
    )
    short_path = directory / "short.mp4"
    long_path = directory / "long.mp4"
    write_preview(utterance, short_path)
    with av.open(short_path) as template, av.open(long_path, "w") as output:
        streams = {
            stream.index: output.add_stream_from_template(stream) for stream in template.streams
        }
        period_s = Fraction(template.duration or 0, av.time_base) + Fraction(1, 10)
        for repetition in range(round(VIDEO_DURATION_S / period_s)):
            with av.open(short_path) as source:
                for packet in source.demux():
                    if not packet.size:
                        continue
                    assert packet.pts is not None
                    assert packet.dts is not None
                    assert packet.time_base is not None
                    shift = round(repetition * period_s / packet.time_base)
                    packet.pts += shift
                    packet.dts += shift
                    packet.stream = streams[packet.stream_index]
                    output.mux(packet)
    return long_path


@contextmanager
def run_server(path: Path, report: Path) -> Iterator[tuple[str, psutil.Process]]:
    """Run ``ultrasync review``, and yield its URL and its process."""
    command = [*ULTRASYNC_COMMAND, "review", str(path), "--output", str(report), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            url = next(line for line in process.stdout if b"http" in line).split()[-1]
            yield url.decode(), psutil.Process(process.pid)
        finally:
            process.kill()


def measure_page_load(page: Page, url: str) -> float:
    """Return the ms until the page is ready."""
    page.goto(url)
    ready_time = page.wait_for_function(
        "getElement('recording').dataset.ready && performance.now()"
    )
    return ready_time.json_value()


def measure_key_press(page: Page, key: str, condition: str) -> float:
    return page.evaluate(KEY_LATENCY_SCRIPT, [key, condition])


def measure_study(page: Page, directory: Path) -> dict[str, float]:
    start = time.perf_counter()
    with run_server(directory / "study", directory / "study.csv") as (url, _):
        results = {"command to URL, ms": 1000 * (time.perf_counter() - start)}
        results["page usable, ms"] = measure_page_load(page, url)
        for pause_ms in (2000, 300):
            latencies_ms = []
            for _index in range(DECISION_COUNT):
                page.wait_for_timeout(pause_ms)
                page.wait_for_selector("#accept:enabled")
                latencies_ms.append(
                    measure_key_press(page, "Enter", "recording.index !== previousIndex")
                )
            title = f"next playing, decided after {pause_ms / 1000:g} s"
            results[f"{title}, median ms"] = float(np.median(latencies_ms))
            results[f"{title}, maximum ms"] = max(latencies_ms)
        page.wait_for_timeout(2000)
        results["other offset playing, ms"] = measure_key_press(
            page, "ArrowRight", "recordingView.editor.hasEdits"
        )
        page.wait_for_selector(MATCH_SELECTOR)
        results["best offset found, ms"] = measure_key_press(
            page, "g", "!recordingView.editor.isSearching"
        )
        results["decision saved, ms"] = measure_key_press(
            page, "Enter", "recording.index !== previousIndex && !recordingList.pendingSaveCount"
        )
    return results


def measure_video(page: Page, directory: Path) -> dict[str, float]:
    video = write_long_video(directory)
    report = directory / "video.csv"
    write_report(video, report)
    with run_server(video, report) as (url, server):
        initial_rss = server.memory_info().rss
        results = {"video usable, ms": measure_page_load(page, f"{url}#0")}
        page.wait_for_timeout(2000)
        chunk_count = page.evaluate(
            "performance.getEntries().filter((entry) => /frames/.test(entry.name)).length"
        )
        chunk_s = page.evaluate(
            "recordingView.recording.framesPerChunk / recordingView.recording.fps"
        )
        results["video, % of its frames fetched"] = 100 * chunk_count * chunk_s / VIDEO_DURATION_S
        page.evaluate(f"void recordingView.seek({SEEK_TIME_S})")
        has_seeked = f"player.audioWindow.end > {SEEK_TIME_S}"
        results["video, minute 9 playing, ms"] = measure_key_press(page, "Shift", has_seeked)
        match_time = page.wait_for_function(
            f"document.querySelector('{MATCH_SELECTOR}') && performance.now()", timeout=0
        )
        results["video, match drawn, ms"] = match_time.json_value()
        results["video, server's RSS growth, MB"] = (server.memory_info().rss - initial_rss) / 1e6
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    row_count = parser.parse_args().rows
    print_platform()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--autoplay-policy=no-user-gesture-required", "--disable-background-networking"],
        )
        page = browser.new_page(viewport={"width": 1366, "height": 768}, bypass_csp=True)
        directory = Path(scratch)
        write_study(row_count, directory)
        results = measure_study(page, directory) | measure_video(page, directory)
    print_table(
        f"The review page, with {row_count} finished rows", pd.DataFrame({"value": results}), 1
    )


if __name__ == "__main__":
    main()
