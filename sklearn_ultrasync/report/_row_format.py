"""Parse and validate the cells of a report row, and format its ``id``."""

import hashlib
import math
import re
import unicodedata
import zlib
from typing import NamedTuple

from ..audit import REPORT_COLUMNS, ReadOnlyRow, Row, check_decision

FILE_COLUMNS = (*REPORT_COLUMNS, "lapsed", "conflict", "id")
_NUMERIC_COLUMNS = (
    "stored_ms",
    "offset_ms",
    "change_ms",
    "confidence",
    "corrected_fps",
    "low_ms",
    "high_ms",
)
_PROTECTED_TEXT_COLUMNS = ("action", "status", "reason", "breaks", "sound", "fan", "mirrored")
#: The cells that describe the estimate which a person saw when deciding.
ESTIMATE_COLUMNS = (*_NUMERIC_COLUMNS, *_PROTECTED_TEXT_COLUMNS, "model", "version")
#: Format 2 has neither key nor edit id, and ends in ``_d`` if the row was written with a decision.
_ID_PATTERN = re.compile(r"r([0-9a-f]*)_([0-9a-f]{8})(?:_([0-9a-f]{16})_([0-9a-f]+)|_d)?")
_DIGEST_LENGTH = 8
_UNSTABLE_CHARACTER_PATTERN = re.compile(r"[^a-z0-9+-]")
_NUMBER_OR_DATE_PATTERN = re.compile(r"[\W\d]*[a-zA-Z]{0,9}[\W\d]*")
_ACTIONS = ("keep", "correct", "check")
_STATUSES = ("ok", "inferred", "uncertain", "error")
PROTECTED_CELL_MESSAGE = (
    "a cell outside the decision column was changed. Undo that (notes can go in a new column), "
    "or move the report or choose another name"
)
_DIGIT_PATTERN = re.compile(r"\d")


class RowId(NamedTuple):
    """The parts of an ``id`` cell, which names the revision that a row shows."""

    fingerprint: str  # of the recording's content
    checksum: str  # of the cells that only the program may write
    key: str  # of the recording in the store; it starts with the id of the report
    edit_id: str  # of the cells that a user may write

    def __str__(self) -> str:
        return "r" + "_".join(self)  # the letter stops a spreadsheet from reading a number


def parse_row_id(text: str) -> RowId | None:
    """Split an ``id`` cell, or return None if it is malformed."""
    match = _ID_PATTERN.fullmatch(text)
    return RowId(*match.groups("")) if match else None


def get_row_fingerprint(row: ReadOnlyRow) -> str:
    """Return the fingerprint that the recording had when the row was made, if it is known."""
    row_id = parse_row_id(row["id"])
    return row_id.fingerprint if row_id else ""


def compute_short_digest(*values: object) -> str:
    """Return 8 hexadecimal digits that depend only on the plain `values`."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:_DIGEST_LENGTH]


def compute_report_id(fingerprints: list[str]) -> str:
    """Return the id of a new report. It depends on no path, so that a copy has the same one."""
    return compute_short_digest(sorted(fingerprints))


def get_report_id(key: str) -> str:
    """Return the id of the report in which a recording's key was made."""
    return key[:_DIGEST_LENGTH]


def compute_checksum(row: ReadOnlyRow) -> str:
    """Return a CRC of the protected cells that saving in a spreadsheet does not change."""
    # A spreadsheet turns a prompt such as 007 or 1/2 into a number or a date.
    prompt = "" if _DIGIT_PATTERN.search(row["prompt"]) else row["prompt"]
    texts = "".join([prompt, *(row[name] for name in _PROTECTED_TEXT_COLUMNS)])
    letters = _UNSTABLE_CHARACTER_PATTERN.sub("", texts.encode("ascii", "ignore").decode().lower())
    numbers = " ".join([f"{row[name] + 0.0:.3f}" for name in _NUMERIC_COLUMNS])
    return f"{zlib.crc32((numbers + letters).encode()):08x}"


def parse_row(cells: dict[str, str]) -> tuple[Row, RowId]:
    """Convert the cells of a line to values, or raise ValueError with the cause."""
    row: Row = dict.fromkeys(FILE_COLUMNS, "")
    for name, cell in cells.items():
        row[name] = cell.strip() if name in FILE_COLUMNS else cell
    if not (row["path"] and row["action"]):
        raise ValueError("it is no recording's row. Remove it")
    for name in _NUMERIC_COLUMNS:
        row[name] = _parse_number(name, row[name])
    if row["action"] not in _ACTIONS or row["status"] not in _STATUSES:
        raise ValueError(PROTECTED_CELL_MESSAGE)
    row_id = parse_row_id(row["id"])
    if row_id is None:
        raise ValueError(f"in the column id, {PROTECTED_CELL_MESSAGE}")
    if row_id.checksum != compute_checksum(row):
        raise ValueError(PROTECTED_CELL_MESSAGE)
    row["decision"] = check_decision(row["decision"], row)
    return row, row_id


def is_same_prompt(saved: str, written: str) -> bool:
    """Return whether saving in a spreadsheet could have changed `written` into `saved`."""
    if _NUMBER_OR_DATE_PATTERN.fullmatch(written) and _DIGIT_PATTERN.search(saved):
        return True
    saved_words = unicodedata.normalize("NFC", saved).casefold().split()
    written_words = unicodedata.normalize("NFC", written).casefold().split()
    if "?" in saved:  # the replacement for characters that the file's encoding lacks
        return list(map(len, saved_words)) == list(map(len, written_words))
    return saved_words == written_words


def is_same_text(saved: str, written: str) -> bool:
    """Return whether `saved` is `written`, apart from its number format or lost characters."""
    saved_words = " ".join(unicodedata.normalize("NFC", saved).split())
    written_words = " ".join(unicodedata.normalize("NFC", written).split())
    if _convert_to_number(saved_words) == _convert_to_number(written_words):
        return True
    return len(saved_words) == len(written_words) and all(
        new == old or (new == "?" and not old.isascii())
        for new, old in zip(saved_words, written_words, strict=True)
    )


def _parse_number(name: str, cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) if cell else math.nan
    except ValueError:
        raise ValueError(f"{name} is {cell[:40]!r}, which is not a plain number") from None


def convert_decisions_to_numbers(row: Row) -> Row:
    """Return the row with decided offsets as numbers, so that a spreadsheet can sort them."""
    return row | {name: _convert_to_number(row[name]) for name in ("decision", "lapsed")}


def _convert_to_number(text: str) -> float | str:
    """Return the number that `text` spells, or else `text`."""
    if not _DIGIT_PATTERN.search(text):
        return text
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return text
    return int(number) if number.is_integer() else number
