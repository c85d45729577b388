"""``ultrasync preview``: write a video of one recording with its resolved time map or an offset."""

import os
from argparse import Namespace
from pathlib import Path

from ..audit import Row, find_recorder_file, get_resolved_time_map, make_report_row, with_own_cut
from ..exceptions import RecordingError, UsageError
from ..io import check_output_file
from ..plotting import write_preview
from ..report import Project, format_headline
from ..time_map import TimeMap
from ..utterance import Utterance
from ._arguments import load_predictor, load_recordings, open_requested_project
from ._output import print_message


def run_preview(arguments: Namespace) -> bool:
    """Run the command. It returns True, or raises."""
    # Accept an existing file here: it can be compared with the preview only after encoding.
    check_output_file(arguments.output or Path("preview.mp4"), (".mp4",), lambda path: True)
    project = open_requested_project(arguments)
    options = None if project is None else _get_stored_options(project, arguments.paths[0])
    X = load_recordings(arguments, options)
    if len(X) > 1:
        raise UsageError(f"{arguments.paths[0]} is a folder of recordings. Give one of them.")
    utterance = X[0]

    if arguments.offset is None:
        row, time_map = _resolve_time_map(utterance, project, arguments)
        audio_file = row["audio"]
        excerpt, excerpt_start_ms = with_own_cut(utterance, time_map, audio_file)
        excerpt = excerpt.select_streams(row["sound"], row["fan"])
    else:
        audio_file = find_recorder_file(utterance, "")
        time_map = TimeMap(_parse_offset(arguments.offset, utterance))
        excerpt, excerpt_start_ms = with_own_cut(utterance, time_map, audio_file)

    offset_ms = time_map.offset_ms
    output_path = arguments.output or Path(f"{utterance.name}-preview-{offset_ms:.10g}ms.mp4")
    try:
        write_preview(
            excerpt,
            output_path,
            offset_ms - excerpt_start_ms,
            drift=time_map.drift,
            breaks=time_map.breaks,
        )
    except FileExistsError as error:
        raise UsageError(f"{error} Choose another name with --output.") from error
    audio_name = audio_file or "the audio"
    print_message(
        f"Wrote {output_path}, whose ultrasound starts at {offset_ms:.0f} ms of {audio_name}."
    )
    return True


def _get_stored_options(project: Project, path: Path) -> Row:
    """Return the options, such as ``--audio``, with which the report read a recording."""
    absolute_path = os.path.abspath(path)
    rows = (row for row in project.rows if row["path"] == absolute_path)
    return next(map(project.get_reading_options, rows), {})


def _resolve_time_map(
    utterance: Utterance, project: Project | None, arguments: Namespace
) -> tuple[Row, TimeMap]:
    """Return the report's row and its time map, or else those of a new estimate."""
    row = project.find_rows([utterance])[0] if project else None
    # Without --report, a model or a range is a request for a new estimate of an undecided one.
    is_estimate_requested = not arguments.report and (arguments.model or arguments.range)
    if project and row and (row["decision"] or not is_estimate_requested):
        print_message(f"{project.path} says: {format_headline(row)}")
        time_map = get_resolved_time_map(row, utterance.fps)
        if time_map:
            return row, time_map

    (estimate,) = load_predictor(arguments).iter_estimates([utterance])
    row = make_report_row(utterance, estimate)
    time_map = None if row["status"] == "error" else get_resolved_time_map(row, utterance.fps)
    if time_map is None:
        raise RecordingError(f"There is no estimate. {row['reason']}")
    print_message(f"{format_headline(row)} Confidence {row['confidence']}. {row['reason']}".strip())
    return row, time_map


def _parse_offset(text: str, utterance: Utterance) -> float:
    """Return the value of ``--offset`` in milliseconds."""
    if text == "stored":
        utterance.ultrasound.get_identity()  # raises the cause if the recording is unreadable
        if utterance.offset_ms is None:
            raise UsageError(f"{utterance.path} has no stored offset.")
        return utterance.offset_ms
    try:
        return float(text)
    except ValueError:
        raise UsageError("--offset must be a number of milliseconds, or 'stored'.") from None
