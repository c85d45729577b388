"""The time to start a review of a large report, and to save one decision in it.

The recordings are hard links to one simulated export. Its estimate is computed once and replayed,
so that the report is built in seconds. The targets with 10,000 rows are 5 s and 0.2 s.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measurement import print_platform, print_table
from sklearn_ultrasync import OffsetPredictor, Utterance, load_model
from sklearn_ultrasync.alignment import Estimate
from sklearn_ultrasync.datasets import load_utterances, make_utterances, write_utterances
from sklearn_ultrasync.report import synchronise
from sklearn_ultrasync.review import Review

DECISION_COUNT = 10
#: The time between two decisions of a fast reviewer, in which the background pooling runs.
DECISION_INTERVAL_S = 1.0


def make_recording() -> Utterance:
    return make_utterances(1, 1, fps=40, shape=(16, 24), duration_s=(2, 2), random_state=3)[0]


class ReplayPredictor(OffsetPredictor):
    """Gives every recording the estimate of the first."""

    def iter_estimates(self, X: Sequence[Utterance]) -> Iterator[Estimate]:
        (estimate,) = super().iter_estimates(X[:1])
        return (estimate for _ in X)


def load_replay_model() -> OffsetPredictor:
    model = load_model().set_params(pool_sessions=True)
    model.__class__ = ReplayPredictor
    return model


def link_recordings(directory: Path, row_count: int, session_size: int) -> Path:
    (original,) = write_utterances([make_recording()], directory / "original")
    for index in range(row_count):
        session_directory = directory / "recordings" / f"{index // session_size:04d}"
        session_directory.mkdir(parents=True, exist_ok=True)
        for file in original.parent.iterdir():
            (session_directory / f"{index:05d}{file.suffix}").hardlink_to(file)
    return directory / "recordings"


def start_review(stack: ExitStack, recordings: Path, report: Path) -> Review:
    """Do the work of ``ultrasync review`` between its imports and the page's first list."""
    review = stack.enter_context(Review(load_replay_model(), load_utterances(recordings), report))
    for index in review.get_queue():
        review.get_summary(index)
    return review


def measure_call[T](function: Callable[[], T]) -> tuple[T, np.ndarray]:
    """Return the result of a call, and its seconds on the wall clock and on this thread."""
    start = np.array([time.perf_counter(), time.thread_time()])
    result = function()
    return result, np.array([time.perf_counter(), time.thread_time()]) - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--session-size", type=int, default=100)
    arguments = parser.parse_args()
    print_platform()
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        recordings = link_recordings(Path(directory), arguments.rows, arguments.session_size)
        report = Path(directory, "report.csv")
        _, first_run_s = measure_call(
            lambda: synchronise(load_replay_model(), load_utterances(recordings), report)
        )
        review, start_s = measure_call(partial(start_review, stack, recordings, report))
        decision_times_s = []
        for index in np.linspace(0, arguments.rows - 1, DECISION_COUNT, dtype=int).tolist():
            decision_times_s.append(measure_call(partial(review.decide, index, "estimate"))[1])
            time.sleep(DECISION_INTERVAL_S)
    times_s = {
        "first run, without estimation": first_run_s,
        "start of a review": start_s,
        "decision, median": np.median(decision_times_s, axis=0),
        "decision, slowest": np.max(decision_times_s, axis=0),
    }
    table = {
        title: {name: each[column] for name, each in times_s.items()}
        for column, title in enumerate(("seconds", "CPU seconds"))
    }
    print_table(f"A report of {arguments.rows} rows", table, digits=3)


if __name__ == "__main__":
    main()
