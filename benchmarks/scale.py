"""Time and peak memory of whole commands against corpus size and duration (Linux and macOS).

The corpora are symbolic links to the given recordings, so they are read from the page cache.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.corpus import SAMPLE_RATE
from benchmarks.measurement import (
    call_in_subprocess,
    measure_command,
    measure_time,
    print_platform,
    print_table,
)
from sklearn_ultrasync import Utterance
from sklearn_ultrasync.datasets import load_utterances, make_utterances, write_utterances

CASES = ("1", "1000", "10000", "train", "long", "breaks")
LONG_RECORDING_FPS = 60

#: A title and its measurements.
type Row = tuple[str, dict[str, float]]


def link_corpus(X: list[Utterance], count: int, directory: Path) -> float:
    """Link `count` recordings under `directory`, and return their seconds of audio."""
    durations_s = {utterance.path: utterance.audio.duration for utterance in X}
    total_s = 0.0
    for index, utterance in enumerate(islice(cycle(X), count)):
        assert utterance.path
        speaker_directory = directory / utterance.speaker
        speaker_directory.mkdir(parents=True, exist_ok=True)
        for suffix in (".ult", ".param", ".wav"):
            (speaker_directory / f"{index}{suffix}").symlink_to(utterance.path.with_suffix(suffix))
        total_s += durations_s[utterance.path]
    return total_s


def write_long_recording(duration_s: float, break_count: int, directory: Path) -> Path:
    """Write 64 x 256 frames at 60 fps, with half a second of frames dropped at each break."""
    (original,) = make_utterances(
        1,
        1,
        duration_s=(duration_s, duration_s),
        offset_range_ms=(500, 500),
        shape=(32, 64),
        fps=LONG_RECORDING_FPS,
        random_state=3,
    )
    first_segment, *segments = np.array_split(original.read_frames(), break_count + 1)
    dropped_count = LONG_RECORDING_FPS // 2
    frames = np.concatenate([first_segment, *(segment[dropped_count:] for segment in segments)])
    frames = frames.repeat(2, axis=1).repeat(4, axis=2)
    samples = original.read_audio(SAMPLE_RATE)
    recording = Utterance.from_arrays(
        frames, LONG_RECORDING_FPS, samples, SAMPLE_RATE, offset_ms=500
    )
    return write_utterances([recording], directory)[0]


def measure_start_up(utterance: Utterance) -> Iterator[Row]:
    """Alternate ``sync`` of one export with a bare import of torch, and take the medians."""
    rounds = []
    for _ in range(5):
        import_s = measure_time(
            lambda: subprocess.check_call([sys.executable, "-c", "import torch"])
        )
        row = measure_command("sync", utterance.path)
        rounds.append(row | {"times import torch": row["seconds"] / import_s})
    yield "sync 1 utterance", pd.DataFrame(rounds).median().to_dict()


def measure_sync(X: list[Utterance], count: int, scratch: Path) -> Iterator[Row]:
    directory = scratch / f"corpus{count}"
    audio_s = link_corpus(X, count, directory)
    for index, (title_suffix, options) in enumerate([("", []), (", --jobs 1", ["--jobs", "1"])]):
        report = scratch / f"report{count}-{index}.csv"  # an existing report would be resumed
        row = measure_command("sync", directory, "--output", report, *options)
        row["times real time"] = audio_s / row["seconds"]
        yield f"sync {count} utterances{title_suffix}", row


def measure_train(X: list[Utterance], count: int, scratch: Path) -> Iterator[Row]:
    directory = scratch / f"training{count}"
    link_corpus(X, count, directory)
    yield f"train on {count}", measure_command("train", directory, "--output", f"{directory}.npz")


def measure_long_sync(minutes: int, break_count: int, scratch: Path) -> Iterator[Row]:
    directory = scratch / f"long{minutes}-{break_count}"
    path = call_in_subprocess(write_long_recording, 60.0 * minutes, break_count, directory)
    row = measure_command("sync", path, "--output", f"{directory}.csv")
    result = pd.read_csv(f"{directory}.csv").iloc[0]
    row["times real time"] = 60 * minutes / row["seconds"]
    row["error ms"] = result["change_ms"]
    row["breaks found"] = str(result["breaks"]).count("jump")
    yield f"sync {minutes} minutes, {break_count} breaks: {result['action']}", row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="a directory of synchronised exports")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    arguments = parser.parse_args()
    X = load_utterances(arguments.recordings)
    print_platform()
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        # These are generators, so only the selected cases run.
        cases = {
            "1": measure_start_up(X[0]),
            "1000": measure_sync(X, 1000, scratch),
            "10000": measure_sync(X, 10_000, scratch),
            "train": chain(measure_train(X, 1000, scratch), measure_train(X, 10_000, scratch)),
            "long": chain(measure_long_sync(3, 0, scratch), measure_long_sync(30, 0, scratch)),
            "breaks": measure_long_sync(30, 10, scratch),
        }
        rows = dict(row for name in arguments.only for row in cases[name])
    print_table("Whole commands, start-up included", pd.DataFrame(rows).T, 2)


if __name__ == "__main__":
    main()
