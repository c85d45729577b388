"""Time and peak memory of ``ultrasync export``, and the cost of its videos (Linux and macOS).

The corpora are links to simulated recordings of a real export's frame size, so they are read from
the page cache. Each copy has its own stored offset, and so its own fingerprint.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measurement import (
    call_in_subprocess,
    measure_command,
    measure_time,
    print_platform,
    print_table,
)
from sklearn_ultrasync.audit import is_settled
from sklearn_ultrasync.datasets import make_utterances, write_utterances
from sklearn_ultrasync.export import export_tokens
from sklearn_ultrasync.export._frames import draw_fan, iter_stored_frames
from sklearn_ultrasync.io import (
    Interval,
    encode_mp4,
    format_parameters,
    read_parameters,
    write_textgrid,
)
from sklearn_ultrasync.report import open_project

DURATION_S = 8.0
FRAME_SHAPE = (63, 412)
PHONE_DURATION_S = 0.16
RECORDINGS_PER_SPEAKER = 100
ORIGINAL_COUNT = 4


def write_originals(directory: Path) -> list[Path]:
    X = make_utterances(
        ORIGINAL_COUNT,
        ORIGINAL_COUNT,
        duration_s=(DURATION_S, DURATION_S),
        offset_range_ms=(100, 500),
        shape=FRAME_SHAPE,
        random_state=0,
    )
    starts_s = np.arange(0, DURATION_S, PHONE_DURATION_S).round(2).tolist()
    ends_s = [*starts_s[1:], DURATION_S]
    phones = list(map(Interval, starts_s, ends_s, cycle("katip"), strict=False))
    paths = write_utterances(X, directory)
    for path in paths:
        write_textgrid(path.with_suffix(".TextGrid"), phones, DURATION_S, tier="phones")
    return paths


def write_project(originals: list[Path], count: int, directory: Path) -> Path:
    """Link `count` recordings under `directory`, and return their report."""
    for index, original in enumerate(islice(cycle(originals), count)):
        path = directory / "study" / f"s{index // RECORDINGS_PER_SPEAKER}" / f"{index}.ult"
        path.parent.mkdir(parents=True, exist_ok=True)
        for suffix in (".ult", ".wav", ".txt", ".TextGrid"):
            path.with_suffix(suffix).symlink_to(original.with_suffix(suffix))
        parameters = read_parameters(original.with_suffix(".param"))
        assert parameters.offset_ms is not None
        parameters = replace(parameters, offset_ms=parameters.offset_ms + 0.01 * index)
        path.with_suffix(".param").write_bytes(format_parameters(parameters))
    report = directory / "report.csv"
    measure_command("sync", directory / "study", "--output", report)
    return report


def measure_table(report: Path) -> dict[str, float]:
    output = report.with_name("table")
    row = measure_command("export", report, "--output", output)
    with (output / "tokens.csv").open("rb") as file:
        return row | {"tokens": sum(1 for _ in file) - 1}


def measure_encoder(report: Path, path: Path, clock: Callable[[], float]) -> float:
    """Return the time that encoding the report's videos takes, given their images in memory."""
    project = open_project(report)
    total_s = 0.0
    for _, utterance, _ in project.iter_recordings(filter(is_settled, project.rows)):
        assert utterance
        source = utterance.ultrasound
        images = [draw_fan(frame, source.sector) for frame in iter_stored_frames(source)]
        samples, sample_rate = utterance.audio.read()
        arguments = (path, images, images[0].shape, source.fps, samples[:, :1], sample_rate)
        total_s += measure_time(
            partial(encode_mp4, *arguments, times_s=source.frame_times), 1, clock
        )
    return total_s


def measure_video(report: Path, scratch: Path) -> dict[str, dict[str, float]]:
    """Compare the time that ``--video`` adds to an export with that of the encoder alone."""
    export_tokens(report, scratch / "warm-up")
    rows = {}
    for name, clock in {"seconds": time.perf_counter, "CPU seconds": time.process_time}.items():
        export = partial(export_tokens, report, scratch / name)
        table_s = measure_time(export, 1, clock)
        video_s = measure_time(partial(export, video=True), 1, clock) - table_s
        encoder_s = measure_encoder(report, scratch / "encoder.mp4", clock)
        rows[name] = {"--video": video_s, "encoder": encoder_s, "ratio": video_s / encoder_s}
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", nargs="*", type=int, default=[100, 1000], help="for the table")
    parser.add_argument("--videos", type=int, default=4, help="the number of videos")
    parser.add_argument("--report", type=Path, help="measure --video on its recordings instead")
    arguments = parser.parse_args()
    print_platform()
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        originals = call_in_subprocess(write_originals, scratch / "originals")
        rows = {
            f"{count} recordings": measure_table(
                write_project(originals, count, scratch / str(count))
            )
            for count in arguments.counts
        }
        print_table("tokens.csv, start-up included", pd.DataFrame(rows).T, 2)
        report = arguments.report or write_project(originals, arguments.videos, scratch / "video")
        print_table("Videos", pd.DataFrame(measure_video(report, scratch)).T, 2)


if __name__ == "__main__":
    main()
