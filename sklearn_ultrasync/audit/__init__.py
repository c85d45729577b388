"""Compare estimates with stored offsets: report rows, user decisions and fingerprints."""

from ._alternatives import find_alternative_offsets
from ._clips import find_recorder_file, with_own_cut
from ._decision_text import (
    Decision,
    check_decision,
    format_time_map,
    is_time_map_text,
    parse_time_map,
)
from ._decisions import (
    apply_decision,
    get_decided_time_map,
    get_resolved_time_map,
    has_constant_offset,
    is_settled,
    resolve_bare_offset,
)
from ._fingerprint import compute_fingerprint, compute_fingerprints
from ._model_label import get_model_label
from ._rows import (
    REPORT_COLUMNS,
    ReadOnlyRow,
    Row,
    audit,
    get_recording_path,
    get_session_key,
    get_verdict,
    make_report_row,
    time_map_of,
)

__all__ = [
    "REPORT_COLUMNS",
    "Decision",
    "ReadOnlyRow",
    "Row",
    "apply_decision",
    "audit",
    "check_decision",
    "compute_fingerprint",
    "compute_fingerprints",
    "find_alternative_offsets",
    "find_recorder_file",
    "format_time_map",
    "get_decided_time_map",
    "get_model_label",
    "get_recording_path",
    "get_resolved_time_map",
    "get_session_key",
    "get_verdict",
    "has_constant_offset",
    "is_settled",
    "is_time_map_text",
    "make_report_row",
    "parse_time_map",
    "resolve_bare_offset",
    "time_map_of",
    "with_own_cut",
]
