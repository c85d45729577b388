"""The manifest of a data set: a line for each recording, with no absolute path."""

import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from ..audit import ReadOnlyRow, Row, compute_fingerprint
from ..datasets import load_utterances
from ..exceptions import RecordingWarning
from ..io import cache_listings
from ..utterance import Utterance
from ._csv import UnparsedCell, read_csv_table

MANIFEST = "manifest.csv"
MANIFEST_COLUMNS = (
    "path",
    "result",
    "old_ms",
    "new_ms",
    "corrected_fps",
    "breaks",
    "decision",
    "reason",
    "output",
    "audio",
    "fingerprint",
    "left_behind",
    "warnings",
    "model",
    "version",
)
INCOMPLETE_REPORT_MESSAGE = (
    "The last run of ultrasync sync did not finish, so the report may lack recordings. "
    "Run it again, and then ultrasync apply."
)
_REQUIRED_COLUMNS = ("decision", "fingerprint")
#: Stops a spreadsheet from converting a hexadecimal fingerprint to a number.
_FINGERPRINT_PREFIX = "r"
_RESULT_BY_ACTION = {"keep": "kept", "correct": "corrected"}
_NUMBER_PATTERN = re.compile(r"-?\d+(\.\d+)?")
#: From the root of a path to its last separator before the end of a message's clause.
_DIRECTORY_PATTERN = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:)?[\\/](?:(?:(?!: ).)*[\\/])?(?=\S)""")


def make_entry(row: ReadOnlyRow, path: str, result: str, reason: str = "") -> Row:
    """Return the line of a recording at the relative `path`, without any output."""
    decision = row["decision"]
    if _NUMBER_PATTERN.fullmatch(decision):  # a spreadsheet can then sort the offsets
        decision = float(decision) if "." in decision else int(decision)
    return dict.fromkeys(MANIFEST_COLUMNS, "") | {
        "path": path,
        "result": result,
        "old_ms": row["stored_ms"],
        "new_ms": math.nan,
        "corrected_fps": math.nan,
        "decision": decision,
        "reason": remove_directories(reason, row),
        "model": row.get("model", ""),
        "version": row.get("version", ""),
    }


def make_copy_entry(row: ReadOnlyRow, path: str, directory: Path, output: str) -> Row:
    """Return the line of a copy with the main file `output`. `row` has its decision applied."""
    entry = make_entry(row, path, _RESULT_BY_ACTION[row["action"]])
    entry.update(output=output, new_ms=row["stored_ms"])
    if row["action"] == "correct":
        entry["new_ms"] = row["offset_ms"]
        entry["corrected_fps"] = row["corrected_fps"]
        entry["breaks"] = row["breaks"]
        entry["audio"] = Path(row["audio"]).name
    if row["decision"]:
        # A new cache, because the caller's listing of the directory can predate this copy.
        with cache_listings(), warnings.catch_warnings(action="ignore", category=RecordingWarning):
            copy = load_utterances(directory / output)[0]
        entry["fingerprint"] = _FINGERPRINT_PREFIX + compute_fingerprint(copy)
    return entry


def remove_directories(message: str, row: ReadOnlyRow) -> str:
    r"""Reduce each absolute path in a message about `row` to its file name.

    Examples
    --------
    >>> remove_directories(r"C:\Jane Doe\a.wav: cannot be read (I/O error).", {"path": "a.ult"})
    'a.wav: cannot be read (I/O error).'
    """
    path = Path(row["path"])
    prefix = str(path).removesuffix(path.name)  # it can contain any character
    return _DIRECTORY_PATTERN.sub("", message.replace(prefix, ""))


def read_manifest(directory: Path) -> list[Row]:
    """Return the lines of the manifest in `directory` as text; none if it has no readable one."""
    with suppress(ValueError):  # the file is absent, or belongs to another program
        table = read_csv_table(directory / MANIFEST, MANIFEST_COLUMNS, _REQUIRED_COLUMNS)
        return [
            {column: UnparsedCell(cells.get(column, "")) for column in MANIFEST_COLUMNS}
            for cells in (table.rows.values() if table else ())
        ]
    return []


def read_decided_fingerprints(X: Sequence[Utterance]) -> set[str]:
    """Return the fingerprints that have a decision in a manifest in any directory above `X`."""
    parents = {utterance.path.parent for utterance in X if utterance.path}
    ancestors = {ancestor for parent in parents for ancestor in (parent, *parent.parents)}
    entries = [entry for directory in ancestors for entry in read_manifest(directory)]
    fingerprints = {entry["fingerprint"] for entry in entries if entry["decision"]}
    return {fingerprint.removeprefix(_FINGERPRINT_PREFIX) for fingerprint in fingerprints} - {""}


def summarise_manifest(manifest: pd.DataFrame) -> str:
    """Describe what a data set contains and what it lacks.

    Parameters
    ----------
    manifest : pandas.DataFrame
        The result of :func:`apply_report`.

    Returns
    -------
    str
        A few lines for the user.
    """
    counts = manifest["result"].value_counts()
    kept_count = counts.get("kept", 0)
    corrected_count = counts.get("corrected", 0)
    failed_count = counts.get("failed", 0)
    lines = [
        f"The data set holds {kept_count + corrected_count} of {len(manifest)} recordings: "
        f"{kept_count} as they were, and {corrected_count} corrected."
    ]
    reasons = manifest["reason"][manifest["result"] == "left out"]
    first_sentences = reasons.map(lambda reason: reason.partition(".")[0])
    for reason, count in first_sentences.value_counts().items():
        lines.append(f"{count} left out: {reason.lower()}.")
    if failed_count:
        lines.append(f"{failed_count} could not be written. {MANIFEST} says why.")
    omitted = [names for names in manifest["left_behind"] if names]
    if omitted:
        example = omitted[0].split(" | ")[0]
        lines.append(
            f"{len(omitted)} have files that were not copied, such as {example}. "
            f"{MANIFEST} lists them."
        )
    if not manifest.attrs.get("is_complete", True):
        lines.append(INCOMPLETE_REPORT_MESSAGE)
    return "\n".join(lines)
