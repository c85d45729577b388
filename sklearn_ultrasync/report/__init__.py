"""Run a batch, report it as a CSV file, a page and words, take decisions, and apply them."""

from ._apply import apply_report, summarise_manifest
from ._attempts import Assessment, Finding, assess_gestures, write_attempt_textgrids
from ._attempts_page import is_attempts_page, write_attempts_page
from ._batch import Batch, BatchRun, ReportNotSaved, synchronise
from ._cells import get_row_fingerprint
from ._csv import write_csv
from ._evidence import PAGE_PARTS, build_evidence, encode_spectrogram
from ._html import is_page, write_html
from ._manifest import MANIFEST
from ._report_file import ReportFile, decide, is_report, read_report
from ._standing import get_recording_path, split_decided
from ._table_file import TableFile
from ._words import (
    STATES,
    format_explanation,
    format_headline,
    get_state,
    should_suggest_adaptation,
    summarise,
)

__all__ = [
    "MANIFEST",
    "PAGE_PARTS",
    "STATES",
    "Assessment",
    "Batch",
    "BatchRun",
    "Finding",
    "ReportFile",
    "ReportNotSaved",
    "TableFile",
    "apply_report",
    "assess_gestures",
    "build_evidence",
    "decide",
    "encode_spectrogram",
    "format_explanation",
    "format_headline",
    "get_recording_path",
    "get_row_fingerprint",
    "get_state",
    "is_attempts_page",
    "is_page",
    "is_report",
    "read_report",
    "should_suggest_adaptation",
    "split_decided",
    "summarise",
    "summarise_manifest",
    "synchronise",
    "write_attempt_textgrids",
    "write_attempts_page",
    "write_csv",
    "write_html",
]
