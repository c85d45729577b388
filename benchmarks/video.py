"""CPU time to a video's verdict, and to its corrected copy, as multiples of decoding it once.

The long captures are concatenated clips of the corpus, scan-converted onto a screen.
"""

import argparse
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import av
import numpy as np
import pandas as pd

from benchmarks.corpus import SAMPLE_RATE, concatenate_clips
from benchmarks.measurement import measure_command, measure_time, print_platform, print_table
from sklearn_ultrasync import OffsetPredictor, load_model
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.io import encode_mp4, make_scan_conversion_matrix
from sklearn_ultrasync.sources import Sector

VERDICT_SCREEN_SHAPE = (480, 640)
APPLY_SCREEN_SHAPE = (720, 1280)
FAN_HEIGHT_FRACTION = 0.75
FRAME_SHAPE = (64, 276)
CAPTURE_DURATION_S = 60
AUDIO_DELAY_S = 0.4


def decode_video(path: Path) -> None:
    with av.open(str(path)) as container:
        for _ in container.decode(*container.streams.video[:1], *container.streams.audio[:1]):
            pass


def predict_action(model: OffsetPredictor, path: Path) -> str:
    return model.estimate(load_utterances(path)).iloc[0]["action"]


def measure_verdict(model: OffsetPredictor, path: Path) -> float:
    """Return the CPU seconds for a new copy of the video, because the package caches by path."""
    (utterance,) = load_utterances(path)
    with tempfile.TemporaryDirectory() as directory:
        for source_path in {path, *utterance.audio.paths}:
            shutil.copyfile(source_path, Path(directory, source_path.name))
        predict = partial(predict_action, model, Path(directory, path.name))
        return measure_time(predict, clock=time.process_time)


def compare_with_decoding(model: OffsetPredictor, path: Path, round_count: int) -> dict[str, float]:
    """Interleave the two measurements, so that changes in the machine's load affect both."""
    decoding_s = np.inf
    verdict_s = np.inf
    for _ in range(round_count):
        decode = partial(decode_video, path)
        decoding_s = min(decoding_s, measure_time(decode, clock=time.process_time))
        verdict_s = min(verdict_s, measure_verdict(model, path))
    return {"decoding s": decoding_s, "to verdict s": verdict_s, "ratio": verdict_s / decoding_s}


def write_capture(
    corpus_directory: Path, fps: int, shape: tuple[int, int], path: Path, audio_delay_s: float = 0
) -> None:
    recorded = load_utterances(corpus_directory / "recorded")
    clips = [clip for clip in recorded if clip.read_frames().shape[1:] == FRAME_SHAPE]
    frames, samples = concatenate_clips(clips, CAPTURE_DURATION_S, fps)
    samples = np.pad(samples, (round(audio_delay_s * SAMPLE_RATE), 0))
    fan_height = round(FAN_HEIGHT_FRACTION * shape[0])
    matrix, fan_shape = make_scan_conversion_matrix(Sector(), FRAME_SHAPE, fan_height)
    top, left = np.subtract(shape, fan_shape) // 2
    fans = ((matrix @ frame.ravel()).astype(np.uint8).reshape(fan_shape) for frame in frames)
    screens = (np.pad(fan, [(top, top), (left, left)]) for fan in fans)
    encode_mp4(path, screens, shape, fps, samples[:, None], SAMPLE_RATE)


def report_verdicts(video_directory: Path, corpus_directory: Path) -> None:
    model = load_model()
    paths = [
        utterance.path
        for utterance in load_utterances(video_directory)
        if utterance.path and 3 <= utterance.ultrasound.duration <= 10
    ]
    predict_action(model, paths[0])  # warm-up: the first call imports libraries
    clips = pd.DataFrame([compare_with_decoding(model, path, 1) for path in paths])
    print_table(f"{len(paths)} clips of 3 to 10 s", clips.agg(["median", "max"]), 2)
    rows = {}
    with tempfile.TemporaryDirectory() as directory:
        for fps in (30, 60):
            path = Path(directory, f"{fps}.mp4")
            write_capture(corpus_directory, fps, VERDICT_SCREEN_SHAPE, path)
            duration_s = load_utterances(path)[0].ultrasound.duration
            title = f"{duration_s:.0f} s at {fps} fps: {predict_action(model, path)}"
            rows[title] = compare_with_decoding(model, path, 2)
    print_table("Long captures", pd.DataFrame(rows).T, 2)


def report_apply(corpus_directory: Path, round_count: int = 2) -> None:
    """Compare the whole command ``apply``, with its start-up, to decoding in this process."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "recordings", "capture.mp4")
        path.parent.mkdir()
        write_capture(corpus_directory, 60, APPLY_SCREEN_SHAPE, path, AUDIO_DELAY_S)
        report_path = Path(directory, "report.csv")
        measure_command("sync", path.parent, "--output", report_path)
        decoding_s = np.inf
        apply_s = np.inf
        for round_index in range(round_count):
            decode = partial(decode_video, path)
            decoding_s = min(decoding_s, measure_time(decode, clock=time.process_time))
            output_directory = Path(directory, f"data set {round_index}")
            usage = measure_command("apply", report_path, "--output", output_directory)
            apply_s = min(apply_s, usage["CPU seconds"])
            if not (output_directory / path.name).exists():
                raise RuntimeError(f"apply wrote no copy of {path.name}, so it cannot be timed.")
        (result,) = pd.read_csv(output_directory / "manifest.csv")["result"]
    times = {"decoding s": decoding_s, "apply s": apply_s, "ratio": apply_s / decoding_s}
    print_table("A minute of 720p at 60 fps", pd.DataFrame(times, index=[result]), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, help="a directory of real videos")
    parser.add_argument("corpus", type=Path, help="the unpacked recordings")
    parser.add_argument("--only", choices=["verdict", "apply"], help="run one of the measurements")
    arguments = parser.parse_args()
    print_platform()
    if arguments.only != "apply":
        report_verdicts(arguments.videos, arguments.corpus)
    if arguments.only != "verdict":
        report_apply(arguments.corpus)


if __name__ == "__main__":
    main()
