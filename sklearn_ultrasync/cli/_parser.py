"""The argument parser of each command. This module imports no numerical library."""

import argparse
import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .. import __version__

type _Group = argparse._ActionsContainer

_EXIT_CODES_HELP = (
    "Exit codes: 0 all done, 1 something could not be read, written or done, 2 wrong usage, "
    "130 interrupted."
)
_MODEL_HELP = (
    "default, open (free for commercial use), correlation, ultrasync-2019, or a model file"
)


def _parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _parse_path(text: str) -> Path:
    """Expand ``~``, which Windows shells never do and POSIX shells do only outside quotes."""
    return Path(os.path.expanduser(text))


def _parse_positive_float(text: str) -> float:
    with suppress(ValueError):
        value = float(text)
        if 0 < value < math.inf:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _parse_job_count(text: str) -> int:
    """Parse joblib's ``n_jobs``: any integer but 0."""
    if text.startswith("-"):
        return -_parse_positive_int(text[1:])
    return _parse_positive_int(text)


def _add_input_group(parser: argparse.ArgumentParser, nargs: int | str = "+") -> _Group:
    """Add the PATH arguments, and return the group of the options that say how to read them."""
    parser.add_argument(
        "paths", nargs=nargs, type=_parse_path, metavar="PATH", help="recordings to read"
    )
    group = parser.add_argument_group("reading the recordings")
    group.add_argument(
        "--layout", help="what the folders above each file stand for, such as speaker/session"
    )
    _add_reading_options(group)
    return group


def _add_reading_options(group: _Group) -> None:
    group.add_argument(
        "--fan",
        nargs=5,
        type=float,
        metavar=("X", "Y", "NEAR", "FAR", "HALF_ANGLE"),
        help="where the fan is in video pictures, if it is not found: its apex and its two radii "
        "in pixels, and half its width in degrees (negative if the probe is at the top)",
    )
    group.add_argument(
        "--fps",
        type=_parse_positive_float,
        metavar="N",
        help="frames a second of recordings that do not say, such as folders of pictures",
    )


def _add_audio_option(group: _Group) -> None:
    group.add_argument(
        "--audio",
        nargs="+",
        type=_parse_path,
        metavar="FILE",
        help="the sound of a separate recorder, in which to find clips that have none",
    )


def _add_search_group(parser: argparse.ArgumentParser, model_help: str | None) -> _Group:
    """Add and return the group of estimation options. It has ``--model`` if `model_help` is set."""
    group = parser.add_argument_group("finding the offsets")
    if model_help:
        group.add_argument(
            "--model", type=os.path.expanduser, metavar="NAME_OR_FILE", help=model_help
        )
    group.add_argument(
        "--range",
        nargs=2,
        type=float,
        metavar=("MIN_MS", "MAX_MS"),
        help="the offsets to consider (default: -2000 2000)",
    )
    group.add_argument(
        "--jobs", type=_parse_job_count, metavar="N", help="cores to use (default: all)"
    )
    return group


def _add_tolerance_option(group: _Group) -> None:
    group.add_argument(
        "--tolerance",
        type=_parse_positive_float,
        metavar="MS",
        help="how far either way an offset is still close enough (default: 125 below, 45 above)",
    )


def _add_estimation_arguments(parser: argparse.ArgumentParser) -> _Group:
    """Add the arguments that ``sync`` and ``review`` share, and return the search group."""
    _add_audio_option(_add_input_group(parser))
    group = _add_search_group(parser, _MODEL_HELP)
    _add_tolerance_option(group)
    group.add_argument(
        "--adapt",
        action="store_true",
        help="first learn from these recordings; the model is kept beside the report and reused",
    )
    group.add_argument("--no-pooling", action="store_true", help="judge each recording by itself")
    return group


def _add_separator_option(group: _Group) -> None:
    group.add_argument(
        "--separator",
        choices=("comma", "semicolon"),
        help="of the report; a German or French Excel needs semicolons (with decimal commas)",
    )


def _add_report_option(group: _Group) -> None:
    group.add_argument(
        "--report",
        type=_parse_path,
        metavar="REPORT.csv",
        help="follow its decisions (default: a report.csv that lists these recordings)",
    )


def _add_report_arguments(parser: argparse.ArgumentParser, output_help: str) -> None:
    """Add the report and the output directory, which ``apply`` and ``export`` share."""
    parser.add_argument(
        "report", type=_parse_path, metavar="REPORT.csv", help="from review or sync"
    )
    parser.add_argument(
        "--output", type=_parse_path, required=True, metavar="DIR", help=output_help
    )


def _add_stored_options_group(parser: argparse.ArgumentParser) -> None:
    """Add the reading options that a report normally stores."""
    group = parser.add_argument_group("only if the report was moved without its hidden files")
    _add_reading_options(group)
    _add_audio_option(group)


def _add_training_group(parser: argparse.ArgumentParser, *recipes: str) -> _Group:
    """Add and return the group of training options. The first of `recipes` is the default."""
    group = parser.add_argument_group("training")
    group.add_argument("--recipe", choices=recipes, help=f"what to train (default: {recipes[0]})")
    group.add_argument(
        "--epochs", type=_parse_positive_int, metavar="N", help="default: the recipe's"
    )
    group.add_argument("--seed", type=int, default=0, help="default: 0")
    group.add_argument("--device", default="auto", help="cpu or cuda (default: a GPU if any)")
    group.add_argument(
        "--cache", type=_parse_path, metavar="DIR", help="keep features here between runs"
    )
    return group


def _configure_sync(parser: argparse.ArgumentParser) -> None:
    outputs = parser.add_argument_group("the report")
    outputs.add_argument(
        "--output", type=_parse_path, metavar="REPORT.csv", help="write the report"
    )
    outputs.add_argument(
        "--html", type=_parse_path, metavar="REPORT.html", help="write a page of evidence"
    )
    _add_separator_option(outputs)
    search = _add_estimation_arguments(parser)
    search.add_argument("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")
    extras = parser.add_argument_group(
        "other outputs", "Most work needs none of these: use apply or export on the report."
    )
    for option, description in (
        ("--write-corrected", "only the files that a correction changes"),
        ("--frame-times", "each frame's audio time"),
        ("--speaking", "TextGrids of who speaks"),
    ):
        extras.add_argument(
            option, type=_parse_path, metavar="DIR", help=f"write {description} under DIR"
        )


def _configure_review(parser: argparse.ArgumentParser) -> None:
    outputs = parser.add_argument_group("the report and the page")
    outputs.add_argument(
        "--output",
        type=_parse_path,
        default=Path("report.csv"),
        metavar="REPORT.csv",
        help="the report, which keeps the decisions (default: report.csv)",
    )
    _add_separator_option(outputs)
    outputs.add_argument(
        "--port", type=_parse_positive_int, default=0, help="default: any that is free"
    )
    outputs.add_argument("--no-browser", action="store_true", help="only print the page's address")
    _add_estimation_arguments(parser)


def _configure_apply(parser: argparse.ArgumentParser) -> None:
    _add_report_arguments(parser, "the folder of the data set")
    _add_stored_options_group(parser)


def _configure_export(parser: argparse.ArgumentParser) -> None:
    _add_report_arguments(parser, "the folder for tokens.csv and the other outputs")
    tokens = parser.add_argument_group("choosing the tokens")
    tokens.add_argument(
        "--tier", metavar="NAME", help="of the label files (default: the only one, or the phones)"
    )
    tokens.add_argument(
        "--labels", nargs="+", metavar="LABEL", help="as spelled in that tier (default: all)"
    )
    outputs = parser.add_argument_group("other outputs")
    outputs.add_argument(
        "--images",
        action="store_true",
        help="write each token's midpoint frame, and a sheet of means by speaker and label",
    )
    outputs.add_argument(
        "--video",
        action="store_true",
        help="write a video of the fan, a WAV and a TextGrid for each recording, on one clock",
    )
    outputs.add_argument(
        "--points",
        type=_parse_path,
        metavar="DIR",
        help="also look here for AAA spline exports and DeepLabCut tables, for points.csv",
    )
    _add_stored_options_group(parser)


def _configure_preview(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=_parse_path, metavar="FILE.mp4", help="default: NAME-preview-OFFSETms.mp4"
    )
    parser.add_argument(
        "--offset",
        metavar="MS",
        help="milliseconds, or 'stored' (default: as in the report, or else the estimate)",
    )
    _add_report_option(parser)
    _add_audio_option(_add_input_group(parser, nargs=1))
    _add_tolerance_option(_add_search_group(parser, _MODEL_HELP))


def _configure_gestures(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--targets", nargs="+", default=["K", "T"], metavar="PHONE", help="ARPAbet (default: K T)"
    )
    _add_report_option(parser)
    parser.add_argument(
        "--classifier", type=os.path.expanduser, metavar="FILE.npz", help="default: the bundled one"
    )
    outputs = parser.add_argument_group("outputs")
    outputs.add_argument(
        "--output", type=_parse_path, metavar="ATTEMPTS.csv", help="write the table"
    )
    outputs.add_argument(
        "--html", type=_parse_path, metavar="PAGE.html", help="write a page of pictures"
    )
    outputs.add_argument(
        "--textgrids", type=_parse_path, metavar="DIR", help="write TextGrids under DIR"
    )
    _add_input_group(parser)
    _add_search_group(parser, _MODEL_HELP)


def _configure_train(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=_parse_path,
        default=Path("model.npz"),
        metavar="FILE.npz",
        help="default: model.npz",
    )
    _add_report_option(parser)
    _add_training_group(parser, "fast", "paper").add_argument(
        "--adapt", action="store_true", help="ignore stored offsets and learn from sure estimates"
    )
    _add_input_group(parser)
    _add_search_group(parser, f"start from: {_MODEL_HELP}")


def _configure_evaluate(parser: argparse.ArgumentParser) -> None:
    _add_training_group(parser, "fast", "paper").add_argument(
        "--folds", type=_parse_positive_int, default=3, help="by speaker (default: 3)"
    )
    _add_input_group(parser)
    search = _add_search_group(parser, "measure this model instead of training in folds")
    _add_tolerance_option(search)


def _configure_reproduce(parser: argparse.ArgumentParser) -> None:
    _add_training_group(parser, "both", "fast", "paper").add_argument(
        "--checkpoint", type=_parse_path, metavar="DIR", help="resume training from here"
    )
    _add_input_group(parser)
    _add_search_group(parser, model_help=None)


def _configure_demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        nargs="?",
        metavar="folder",
        type=_parse_path,
        help="keep the recordings and reports here",
    )


class _Command(NamedTuple):
    name: str
    description: str
    configure_parser: Callable[[argparse.ArgumentParser], None]


_COMMANDS = (
    _Command(
        "sync",
        "say which recordings are in step, out of step or in need of a look",
        _configure_sync,
    ),
    _Command(
        "review", "look, listen and decide in the browser, and write a data set", _configure_review
    ),
    _Command(
        "apply", "write every kept, corrected and decided recording of a report", _configure_apply
    ),
    _Command(
        "export",
        "write a table of a report's labelled sounds, with their frames and tongue points",
        _configure_export,
    ),
    _Command(
        "gestures", "say where the tongue made each attempt at a target sound", _configure_gestures
    ),
    _Command(
        "preview", "write a video of the fan with its sound, to check an offset", _configure_preview
    ),
    _Command("train", "train a model on your own recordings", _configure_train),
    _Command(
        "evaluate", "measure accuracy on randomly shifted, correct recordings", _configure_evaluate
    ),
    _Command(
        "reproduce", "run the experiment of Eshky et al. (2019) on UltraSuite", _configure_reproduce
    ),
    _Command(
        "demo", "simulate recordings with wrong offsets and synchronise them", _configure_demo
    ),
)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the ``ultrasync`` command."""
    parser = argparse.ArgumentParser(
        prog="ultrasync",
        description="Synchronise ultrasound tongue video with its audio: sync finds the offsets, "
        "review settles the unsure ones, and then apply writes corrected recordings or export a "
        "table for analysis. Recordings are AAA exports (.ult), videos, DICOM loops or folders of "
        "pictures, and are never changed.",
        epilog=_EXIT_CODES_HELP,
    )
    parser.add_argument("--version", action="version", version=__version__)
    # Shared code reads these options, which only some commands define.
    parser.set_defaults(audio=None, tolerance=None)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command in _COMMANDS:
        subparser = subparsers.add_parser(
            command.name,
            help=command.description,
            description=command.description,
            epilog=_EXIT_CODES_HELP,
        )
        command.configure_parser(subparser)
    return parser
