"""``ultrasync demo``: simulate recordings with wrong offsets and synchronise them."""

import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ..datasets import load_utterances, make_utterances, write_utterances
from ..io import check_output_directory, check_output_file
from ..metrics import within_tolerance
from ..models import load_model
from ..report import is_report_page, summarise, synchronise, write_html
from ._output import print_message

_COLUMNS = ["path", "stored_ms", "true_ms", "offset_ms", "confidence", "status", "action"]
#: These recordings keep their stored offset. The others lose it, as after a hardware failure.
_INTACT_INDICES = (1, 5)


def run_demo(arguments: Namespace) -> bool:
    """Run the command, and return whether every estimate is within tolerance."""
    if arguments.directory is None:
        with tempfile.TemporaryDirectory() as temporary_directory:
            return _run_in_directory(Path(temporary_directory), write_page=False)
    check_output_file(arguments.directory / "demo.html", (".html",), is_report_page)
    check_output_directory(arguments.directory / "recordings")
    return _run_in_directory(arguments.directory, write_page=True)


def _run_in_directory(directory: Path, *, write_page: bool) -> bool:
    recordings_directory = directory / "recordings"
    simulated = make_utterances(n_utterances=8, n_speakers=4, random_state=2019)
    corrupted = [
        utterance if index in _INTACT_INDICES else replace(utterance, offset_ms=0.0)
        for index, utterance in enumerate(simulated)
    ]
    paths = write_utterances(corrupted, recordings_directory)
    X = [load_utterances(path)[0] for path in paths]

    batch = synchronise(load_model(), X)
    report = batch.report
    report.insert(3, "true_ms", [utterance.offset_ms for utterance in simulated])
    report["path"] = [path.relative_to(directory).as_posix() for path in paths]
    is_correct = within_tolerance(report["true_ms"], report["offset_ms"])

    table = report[_COLUMNS].round({"stored_ms": 1, "true_ms": 1})
    print_message("Simulated recordings, synchronised by the bundled model:\n")
    print_message(table.to_string(index=False))
    print_message(f"\n{is_correct.sum()} of {len(X)} estimates are within tolerance of the truth.")
    print_message(summarise(report))
    if write_page:
        page_path = directory / "demo.html"
        write_html(X, batch.estimates, page_path)
        print_message(f"Open {page_path} to see the evidence.")
        print_message(f"To watch and hear them, run ultrasync review on {recordings_directory}.")
    return bool(is_correct.all())
