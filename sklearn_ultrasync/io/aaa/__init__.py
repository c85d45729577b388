"""Exports of Articulate Assistant Advanced (AAA) and SonoSpeech."""

from ._format import AAAFormat, make_export_writers
from ._parameters import Parameters, format_corrected_parameters, format_parameters, read_parameters
from ._prompt import format_prompt, read_prompt, read_prompt_bytes
from ._spline_points import (
    SplineRecording,
    TimestampKey,
    read_spline_recordings,
    read_timestamp_key,
)
from ._splines import SplineTable, is_spline_file, read_spline_table
from ._ult import UltFile, write_ult

__all__ = [
    "AAAFormat",
    "Parameters",
    "SplineRecording",
    "SplineTable",
    "TimestampKey",
    "UltFile",
    "format_corrected_parameters",
    "format_parameters",
    "format_prompt",
    "is_spline_file",
    "make_export_writers",
    "read_parameters",
    "read_prompt",
    "read_prompt_bytes",
    "read_spline_recordings",
    "read_spline_table",
    "read_timestamp_key",
    "write_ult",
]
