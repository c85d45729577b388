"""``ultrasync gestures``: classify the tongue gesture of each attempt at a target phone."""

import os
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from ..gestures import check_targets, load_classifier
from ..io import check_output_directory, check_output_file
from ..report import (
    Assessment,
    Project,
    TableFile,
    assess_gestures,
    find_report,
    is_attempts_page,
    open_project,
    write_attempt_textgrids,
    write_attempts_page,
)
from ._arguments import (
    get_input_directories,
    get_reading_options,
    load_predictor,
    load_recordings,
    translate_usage_errors,
)
from ._output import print_errors, print_message


def run_gestures(arguments: Namespace) -> bool:
    """Run the command, and return whether every recording was read and every output written."""
    with translate_usage_errors():
        targets = check_targets(arguments.targets)
        classifier = load_classifier(arguments.classifier or "gestures")
    page_path = _get_page_path(arguments)
    if page_path:
        check_output_file(page_path, (".html", ".htm"), is_attempts_page)
    if arguments.textgrids:
        check_output_directory(arguments.textgrids, get_input_directories(arguments))
    model = load_predictor(arguments)
    project = _open_report(arguments)
    X = load_recordings(arguments)

    with TableFile(arguments.output) if arguments.output else nullcontext() as table_file:
        assessment = assess_gestures(
            model, classifier, X, targets, report=project, progress=len(X) > 1
        )
        for reason in assessment.skipped:
            print_message(f"Skipped {reason}")
        if table_file:
            table_file.write(assessment.attempts)
        elif len(assessment.attempts):
            print_message(assessment.attempts.to_string(index=False))
    print_message(assessment.summary())
    if arguments.output:
        print_message(f"Table: {arguments.output}")
    if page_path:
        write_attempts_page(assessment, page_path)
        print_message(f"Page: {page_path}")
    errors = _write_textgrids(assessment, arguments) if arguments.textgrids else []
    print_errors(errors)
    has_unreadable_recording = (assessment.report["status"] == "error").any()
    return not errors and not has_unreadable_recording


def _open_report(arguments: Namespace) -> Project | None:
    """Open ``--report``, or else a default report that lists the recordings."""
    path = arguments.report or find_report(arguments.paths)
    if path is None:
        return None
    with translate_usage_errors():
        project = open_project(path, layout=arguments.layout, **get_reading_options(arguments))
    print_message(f"Following the offsets and decisions in {path}.")
    return project


def _get_page_path(arguments: Namespace) -> Path | None:
    """Return ``--html``, which defaults to ``--output`` with the suffix ``.html``."""
    if arguments.output and not arguments.html:
        return arguments.output.with_suffix(".html")
    return arguments.html


def _write_textgrids(assessment: Assessment, arguments: Namespace) -> list[str]:
    """Write the files of ``--textgrids``, and return the error messages."""
    root = os.path.commonpath([os.path.abspath(path) for path in get_input_directories(arguments)])
    results = write_attempt_textgrids(assessment, arguments.textgrids, root=root)
    errors = [error for error in results["error"] if error]
    print_message(f"TextGrids: {len(results) - len(errors)} under {arguments.textgrids}")
    return errors
