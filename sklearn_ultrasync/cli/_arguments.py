"""Conversion of the arguments that several commands share into the library's objects."""

import locale
import math
import os
import warnings
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..datasets import load_utterances
from ..exceptions import RecordingWarning, UsageError
from ..io import Fan, find_common_directory
from ..limits import MAX_OFFSET_MS
from ..report import Project, ReportFile, find_report, open_project
from ..utterance import Utterance
from ._output import print_message

if TYPE_CHECKING:
    from ..predictor import OffsetPredictor

_MIN_SEARCH_RANGE_MS = 50
_SEPARATORS = {"comma": ",", "semicolon": ";"}


@contextmanager
def translate_usage_errors() -> Iterator[None]:
    """Raise UsageError for an argument that the library rejects before any work starts."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise UsageError(str(error)) from error


def load_recordings(
    arguments: Namespace, default_options: Mapping[str, Any] | None = None
) -> list[Utterance]:
    """Load the PATH arguments with ``--layout``, ``--fan``, ``--audio`` and ``--fps``.

    `default_options`, such as those of a report, stand in for any that are not given.
    """
    options = dict(default_options or {})
    options |= {name: value for name, value in get_reading_options(arguments).items() if value}
    if arguments.fps is not None:  # the loader rejects 0
        options["fps"] = arguments.fps
    if arguments.layout:
        options["layout"] = arguments.layout
    with translate_usage_errors(), warnings.catch_warnings():
        # The command reports each unreadable recording when it processes that recording.
        warnings.simplefilter("ignore", RecordingWarning)
        return load_utterances(arguments.paths, **options)


def open_requested_project(arguments: Namespace) -> Project | None:
    """Open ``--report``, or else any ``report.csv`` that lists the PATH arguments."""
    report_path = arguments.report or find_report(arguments.paths)
    return open_project(report_path, **get_reading_options(arguments)) if report_path else None


def _make_fan(arguments: Namespace) -> Fan | None:
    if not arguments.fan:
        return None
    x, y, near, far, half_angle_degrees = arguments.fan
    half_angle = math.radians(abs(half_angle_degrees))
    # A negative half angle means that the probe is at the top of the image.
    rotation = math.pi if half_angle_degrees < 0 else 0.0
    return Fan(x, y, near, far, half_angle, rotation)


def get_input_directories(arguments: Namespace) -> list[Path]:
    """Return each PATH argument that is a directory, and the parent of each other one."""
    return [path if path.is_dir() else path.parent for path in arguments.paths]


def find_input_root(arguments: Namespace, X: list[Utterance]) -> str:
    """Return the directory whose tree the outputs mirror.

    An image sequence is a directory but also a single recording, so the root is above it.
    """
    directories = [Path(os.path.abspath(path)) for path in get_input_directories(arguments)]
    parents = [utterance.path.parent for utterance in X if utterance.path]
    return str(find_common_directory([*directories, *parents]))


def get_reading_options(arguments: Namespace) -> dict[str, Any]:
    """Return ``--fan``, ``--fps`` and ``--audio`` as JSON-serialisable values."""
    fan = _make_fan(arguments)
    return {
        "fan": None if fan is None else list(fan),
        "fps": arguments.fps,
        "audio": [os.path.abspath(os.path.expanduser(path)) for path in arguments.audio or ()],
    }


def get_report_options(arguments: Namespace, X: list[Utterance]) -> dict[str, Any]:
    """Return the options that a report stores, so that ``apply`` reads X in the same way."""
    return get_reading_options(arguments) | {
        "layout": arguments.layout,
        "root": find_input_root(arguments, X),
        "directories": [os.path.abspath(path) for path in arguments.paths if path.is_dir()],
    }


def get_separator(arguments: Namespace) -> str | None:
    """Return the character that ``--separator`` names, or None without that option."""
    return _SEPARATORS.get(arguments.separator)


def locale_uses_decimal_comma() -> bool:
    """Return whether the user's locale has a decimal comma. Excel then expects semicolons."""
    previous_locale = locale.setlocale(locale.LC_NUMERIC)
    try:
        with suppress(locale.Error):
            locale.setlocale(locale.LC_NUMERIC, "")
        return locale.localeconv()["decimal_point"] == ","
    finally:
        locale.setlocale(locale.LC_NUMERIC, previous_locale)


def load_predictor(arguments: Namespace) -> OffsetPredictor:
    """Load ``--model`` and set its search parameters. By default it uses all cores."""
    from ..models import resolve_predictor  # it imports torch, which apply does not need

    with translate_usage_errors():
        model = resolve_predictor(arguments.model)
        set_search_params(model, arguments)
    return model.set_params(n_jobs=arguments.jobs or -1)


def set_search_params(model: OffsetPredictor, arguments: Namespace) -> None:
    """Apply ``--range``, ``--tolerance`` and ``--jobs`` to `model`."""
    if arguments.range:
        low_ms, high_ms = arguments.range
        is_wide_enough = low_ms <= high_ms - _MIN_SEARCH_RANGE_MS
        is_within_limits = low_ms >= -MAX_OFFSET_MS and high_ms <= MAX_OFFSET_MS
        if not (is_wide_enough and is_within_limits):
            raise UsageError(
                f"--range must go from low to high, span at least {_MIN_SEARCH_RANGE_MS} "
                f"milliseconds and lie within {MAX_OFFSET_MS} of 0; got {low_ms:g} {high_ms:g}."
            )
        model.set_params(search_range_ms=(low_ms, high_ms))
    if arguments.tolerance:
        model.set_params(tolerance_ms=arguments.tolerance)
    model.set_params(n_jobs=arguments.jobs)


def adapt_if_requested(
    model: OffsetPredictor, X: list[Utterance], arguments: Namespace
) -> OffsetPredictor:
    """Return `model`, or with ``--adapt`` the adapted model, which is saved beside the report."""
    if not arguments.adapt:
        return model
    from ..adaptation import adapt_to

    if arguments.output:
        # Opening the report rejects an unusable one before minutes of training.
        with ReportFile(arguments.output):
            pass
    report_path = arguments.output or Path("report.csv")
    model_path = report_path.with_suffix(".adapted.npz")
    if not model_path.exists():
        print_message(
            "Adapting to these recordings. This takes a few minutes, and is done only once."
        )
        adapt_to(model, X, model_path)
    if not model_path.exists():
        return model
    print_message(f"Using the adapted model {model_path}. Delete it to adapt afresh.")
    # Load it from its file, so that its cache key is the same as in a later run.
    return adapt_to(model, X, model_path)
