from ._apply import apply_report
from ._attempts import Assessment, Finding, assess_gestures, write_attempt_textgrids
from ._batch import Batch, BatchRun, ReportNotSaved, synchronise
from ._csv import TableFile, escape_formula, format_csv_line, write_csv
from ._editing import decide, read_report
from ._html import (
    PAGE_PARTS,
    build_evidence,
    encode_spectrogram,
    is_attempts_page,
    is_report_page,
    write_attempts_page,
    write_html,
)
from ._manifest import MANIFEST, summarise_manifest
from ._project import Project, find_report, open_project
from ._report_file import DecisionConflict, ReportFile, check_row_decision, is_report
from ._row_format import get_row_fingerprint
from ._scope import find_root
from ._summary import (
    MAX_IMPERCEPTIBLE_MS,
    STATES,
    format_explanation,
    format_headline,
    get_state,
    get_tip_side,
    has_varying_offset,
    should_suggest_adaptation,
    summarise,
)
from ._timeline import NO_FRAME, Timeline
from ._training_set import split_decided
from ._transcription import (
    WORD_TIER_NAMES,
    LabelFile,
    LabelFileReader,
    Transcription,
    align_transcription,
    select_transcription,
)

__all__ = [
    "MANIFEST",
    "MAX_IMPERCEPTIBLE_MS",
    "NO_FRAME",
    "PAGE_PARTS",
    "STATES",
    "WORD_TIER_NAMES",
    "Assessment",
    "Batch",
    "BatchRun",
    "DecisionConflict",
    "Finding",
    "LabelFile",
    "LabelFileReader",
    "Project",
    "ReportFile",
    "ReportNotSaved",
    "TableFile",
    "Timeline",
    "Transcription",
    "align_transcription",
    "apply_report",
    "assess_gestures",
    "build_evidence",
    "check_row_decision",
    "decide",
    "encode_spectrogram",
    "escape_formula",
    "find_report",
    "find_root",
    "format_csv_line",
    "format_explanation",
    "format_headline",
    "get_row_fingerprint",
    "get_state",
    "get_tip_side",
    "has_varying_offset",
    "is_attempts_page",
    "is_report",
    "is_report_page",
    "open_project",
    "read_report",
    "select_transcription",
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
