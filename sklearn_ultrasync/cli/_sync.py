"""``ultrasync sync``: estimate offsets, print the verdicts and write the requested outputs."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from .. import report as reports  # lazy: the page's libraries load only for --html
from ..correction import write_corrected, write_frame_times, write_speaking
from ..distributed import dask_cluster
from ..io import check_output_directory, check_output_file
from ..predictor import OffsetPredictor
from ..report import (
    Batch,
    ReportNotSaved,
    format_explanation,
    format_headline,
    get_state,
    should_suggest_adaptation,
    summarise,
    synchronise,
)
from ..utterance import Utterance
from ._arguments import (
    adapt_if_requested,
    find_input_root,
    get_input_directories,
    get_report_options,
    get_separator,
    load_predictor,
    load_recordings,
    locale_uses_decimal_comma,
)
from ._output import MAX_LISTED_RECORDINGS, print_errors, print_message


def run_sync(arguments: Namespace) -> bool:
    """Run the command, and return whether every recording was read and every output written."""
    _check_output_paths(arguments)
    model = load_predictor(arguments).set_params(pool_sessions=not arguments.no_pooling)
    X = load_recordings(arguments)
    if arguments.write_corrected:
        directories = {utterance.path.parent for utterance in X if utterance.path}
        check_output_directory(arguments.write_corrected, directories)
    model = adapt_if_requested(model, X, arguments)

    errors = []
    with dask_cluster(arguments.scheduler) if arguments.scheduler else nullcontext():
        try:
            batch = synchronise(
                model,
                X,
                arguments.output,
                progress=len(X) > 1,
                separator=get_separator(arguments),
                options=get_report_options(arguments, X),
            )
        except ReportNotSaved as error:
            # The results are complete, so the other outputs can still be written.
            batch = error.batch
            errors.append(str(error))
        _print_results(batch, arguments)
        if arguments.output and not errors:
            _print_report_path(arguments)
        if arguments.html:
            n_jobs = model.n_jobs if arguments.scheduler else arguments.jobs
            reports.write_html(
                X, batch.estimates, arguments.html, n_jobs=n_jobs, report=batch.report
            )
            print_message(f"Page: {arguments.html}")

    errors += _write_output_directories(model, X, batch.report, arguments)
    print_errors(errors)
    has_unreadable_recording = (batch.report["status"] == "error").any()
    return not errors and not has_unreadable_recording


def _check_output_paths(arguments: Namespace) -> None:
    if arguments.html:
        check_output_file(arguments.html, (".html", ".htm"), reports.is_report_page)
    if arguments.write_corrected:
        check_output_directory(arguments.write_corrected, get_input_directories(arguments))
    if arguments.frame_times:
        check_output_directory(arguments.frame_times)
    if arguments.speaking:
        check_output_directory(arguments.speaking)


def _write_output_directories(
    model: OffsetPredictor, X: list[Utterance], report: pd.DataFrame, arguments: Namespace
) -> list[str]:
    """Write each requested kind of per-recording file, and return the error messages."""
    outputs: list[tuple[str, Callable[..., pd.DataFrame], Path | None]] = [
        ("Corrected files", write_corrected, arguments.write_corrected),
        ("Frame times", write_frame_times, arguments.frame_times),
        ("Who speaks", partial(write_speaking, model), arguments.speaking),
    ]
    all_errors = []
    for title, write_files, output_directory in outputs:
        if output_directory is None:
            continue
        results = write_files(X, report, output_directory, root=find_input_root(arguments, X))
        errors = [error for error in results["error"] if error]
        print_message(f"{title}: {len(results) - len(errors)} under {output_directory}")
        all_errors += errors
    return all_errors


def _print_results(batch: Batch, arguments: Namespace) -> None:
    rows = batch.report.to_dict("records")
    if batch.n_resumed:
        print_message(f"{batch.n_resumed} results were taken from an earlier run.")
    if arguments.output:  # the report has all rows, so list only the errors
        error_rows = [row for row in rows if row["status"] == "error"]
        listed_rows = error_rows[:MAX_LISTED_RECORDINGS]
    else:
        listed_rows = rows
    for row in listed_rows:
        print_message(_format_row(row))
    print_message(summarise(batch.report))
    if any(get_state(row) == "look" for row in rows):
        print_message(
            "To look, listen and decide, run ultrasync review with the same folder and options."
        )
    if should_suggest_adaptation(rows) and not arguments.adapt:
        print_message(
            "Many need a look. With --adapt the program first learns from your recordings."
        )


def _print_report_path(arguments: Namespace) -> None:
    print_message(f"Report: {arguments.output}")
    if not arguments.separator and locale_uses_decimal_comma():
        print_message("If Excel shows it in one column, run again with --separator semicolon.")


def _format_row(row: dict[str, Any]) -> str:
    if row["status"] == "error":
        return f"Could not be read: {row['reason']}"
    details = []
    if not pd.isna(row["stored_ms"]):
        details.append(f"stored {row['stored_ms']:.0f} ms")
    if not pd.isna(row["offset_ms"]):
        details.append(f"estimate {row['offset_ms']:.0f} ms")
    details.append(f"confidence {row['confidence']:.3f}")
    if row["sound"]:
        details.append(f"against {row['sound']}")
    line = f"{row['path']}: {format_headline(row)} ({', '.join(details)}) {format_explanation(row)}"
    return line.rstrip()
