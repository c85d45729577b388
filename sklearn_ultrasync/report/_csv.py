"""CSV files that users open and save in a spreadsheet: formatting, parsing and safe replacement."""

import codecs
import csv
import hashlib
import io
import os
import re
import stat
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd

from ..audit import ReadOnlyRow
from ..exceptions import OutputError, UsageError
from ..io import (
    acquire_lock,
    check_output_file,
    compute_file_digest,
    read_text,
    translate_write_errors,
    write_atomically,
)

CONCURRENT_EDIT_MESSAGE = "It was changed during the run. Move it and run again"

_READABLE_SEPARATORS = ",;\t|"
_MAX_FILE_BYTES = 500_000_000
_HEADER_SEARCH_LINES = 20
_HEADER_SEARCH_CHARACTERS = 100_000
_FORMULA_LOOKAHEAD = r"""(?=[\s"]*[=+\-@])"""
# A spreadsheet starts a new cell at its own list separator, whichever the file uses.
_FORMULA_START_PATTERNS = {
    ",": re.compile(rf"(^|[;\t\r\n]){_FORMULA_LOOKAHEAD}"),
    ";": re.compile(rf"(^|[,;\t\r\n]){_FORMULA_LOOKAHEAD}"),
}
_ESCAPED_FORMULA_PATTERN = re.compile(r"""(^|[,;\t\r\n])'+(?=[\s"']*[=+\-@])""")
_NEGATIVE_NUMBER_PATTERN = re.compile(r"-\d+([.,]\d+)?")


class UnparsedCell(str):
    """The text of a cell that is written back unchanged. A negative number is not escaped."""


def escape_formula(text: str, separator: str = ",") -> str:
    """Put an apostrophe before each part of a cell that a spreadsheet could run as a formula."""
    return _FORMULA_START_PATTERNS[separator].sub(r"\1'", text) if text else ""


def _format_cell(value: str | float, separator: str) -> str:
    if isinstance(value, UnparsedCell) and _NEGATIVE_NUMBER_PATTERN.fullmatch(value):
        return value
    if isinstance(value, str):
        return escape_formula(value, separator)
    if pd.isna(value):
        return ""
    return str(value).replace(".", ",") if separator == ";" else str(value)


def format_csv_line(cells: Iterable[str | float], separator: str = ",") -> bytes:
    """Return one line in UTF-8. With semicolons, numbers have decimal commas."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator)
    writer.writerow([_format_cell(cell, separator) for cell in cells])
    return buffer.getvalue().encode(errors="backslashreplace")


def format_csv(
    rows: Iterable[ReadOnlyRow],
    columns: Iterable[str],
    separator: str = ",",
    title_lines: Sequence[Sequence[str]] = (),
) -> bytes:
    """Return a whole file. Its byte order mark tells Excel that it is UTF-8."""
    header = list(columns)
    body = [[row.get(column, "") for column in header] for row in rows]
    lines = [format_csv_line(cells, separator) for cells in (*title_lines, header, *body)]
    return codecs.BOM_UTF8 + b"".join(lines)


def write_csv(report: pd.DataFrame, path: str | os.PathLike[str], separator: str = ",") -> None:
    """Write a report as CSV. Text that could run as a formula is escaped with an apostrophe.

    Parameters
    ----------
    report : pandas.DataFrame
        The result of ``estimate``.
    path : path-like
        The file to write.
    separator : {",", ";"}, default=","
        With ``";"``, numbers have decimal commas, as a German or French Excel expects.
    """
    with write_atomically(path) as temporary:
        temporary.write_bytes(format_csv(report.to_dict("records"), report.columns, separator))


class CsvTable(NamedTuple):
    """The text of a parsed CSV file."""

    rows: dict[int, dict[str, str]]  # by line number, then by column
    separator: str  # the one to write the table back with
    title_lines: list[list[str]]  # the lines above the header
    columns: list[str]


def read_csv_table(
    path: Path, known_columns: Sequence[str], required_columns: Sequence[str]
) -> CsvTable | None:
    """Parse a file, or return None if it has no header with the `required_columns`.

    The names of `known_columns` are matched case-insensitively.
    """
    text, _ = read_text(path, _MAX_FILE_BYTES)
    separator = _detect_separator(text, required_columns)
    if separator is None:
        return None
    try:
        return _parse_table(text, separator, known_columns, required_columns)
    except csv.Error as error:
        raise UsageError(f"{path} is damaged: {error}.") from error


def _detect_separator(text: str, required_columns: Sequence[str]) -> str | None:
    first_lines = text[:_HEADER_SEARCH_CHARACTERS].splitlines()[:_HEADER_SEARCH_LINES]
    for separator in _READABLE_SEPARATORS:
        for line in first_lines:
            names = {cell.strip('" ').casefold() for cell in line.split(separator)}
            if names.issuperset(required_columns):
                return separator
    return None


def _parse_table(
    text: str, separator: str, known_columns: Sequence[str], required_columns: Sequence[str]
) -> CsvTable:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    header: list[str] = []
    title_lines = []
    body = {}
    for line in reader:
        cells = [_unescape_cell(cell) for cell in line]
        if not "".join(cells).strip():
            continue
        if header:
            body[reader.line_num] = cells
        elif {cell.strip().casefold() for cell in cells}.issuperset(required_columns):
            header = [cell.strip() for cell in cells]
        elif not cells[0].lower().startswith("sep="):  # Excel's separator hint is not a title
            title_lines.append(cells)

    column_count = max(map(len, [header, *body.values()]))
    for cells in (header, *body.values()):
        cells.extend([""] * (column_count - len(cells)))
    column_indices = _index_columns(header, list(body.values()), known_columns)
    rows = {
        line_number: {column: cells[index] for column, index in column_indices.items()}
        for line_number, cells in body.items()
    }
    return CsvTable(rows, ";" if separator == ";" else ",", title_lines, list(column_indices))


def _unescape_cell(cell: str) -> str:
    return _ESCAPED_FORMULA_PATTERN.sub(r"\1", cell) if "'" in cell else cell


def _index_columns(
    header: Sequence[str], body: Sequence[Sequence[str]], known_columns: Sequence[str]
) -> dict[str, int]:
    """Return each non-empty column's index by name. Unnamed or repeated ones get a number."""
    indices: dict[str, int] = {}
    for index, name in enumerate(header):
        if name.casefold() in known_columns:
            name = name.casefold()
            if name in indices:
                raise csv.Error(f"two columns are named {name}")
        if name and name not in indices:
            indices[name] = index
        elif name or any(cells[index].strip() for cells in body):
            indices[f"column {index + 1}"] = index
    return indices


def get_sidecar_path(path: Path, suffix: str) -> Path:
    """Return the path ``.NAME.suffix`` of a hidden file beside `path`."""
    return path.with_name(f".{path.name}.{suffix}")


def acquire_write_lock(path: Path) -> AbstractContextManager[None]:
    """Hold the exclusive right to write `path`, or raise UsageError if another run holds it."""
    return acquire_lock(get_sidecar_path(path, "lock"), path)


def copy_mode(source: Path, target: Path) -> None:
    """Give `target` the mode of `source`, if that exists, and keep it writable for its owner."""
    with suppress(OSError):  # FAT volumes and some network drives have no modes
        target.chmod(stat.S_IMODE(source.stat().st_mode) | stat.S_IRUSR | stat.S_IWUSR)


def replace_csv_file(path: Path, content: bytes, sources: Iterable[Path] = ()) -> None:
    """Atomically replace a file that a spreadsheet may have locked, and keep its mode.

    A new file gets no permission that one of `sources` lacks.
    """
    exists = path.exists()
    try:
        with (
            translate_write_errors(path),
            write_atomically(path, sources=() if exists else sources) as temporary,
        ):
            temporary.write_bytes(content)
            copy_mode(path, temporary)
    except OutputError as error:
        if isinstance(error.__cause__, PermissionError):
            error.strerror = f"{error.strerror}. Close the report and run again"
        raise


class TableFile:
    """A CSV output that is write-locked inside a ``with`` block, and never replaced once edited.

    A hidden sidecar stores the digest of the last write. A file with any other digest contains a
    user's edits.

    Parameters
    ----------
    path : path-like
        The CSV file.
    separator : {",", ";"}, default=","
        See :func:`write_csv`.
    """

    def __init__(self, path: str | os.PathLike[str], separator: str = ",") -> None:
        self.path = Path(path)
        self.separator = separator

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(acquire_write_lock(self.path))
            check_output_file(self.path, (".csv",), _is_unedited)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_stack.close()

    def write(self, table: pd.DataFrame) -> None:
        """Replace the file.

        Parameters
        ----------
        table : pandas.DataFrame
            The new content.
        """
        content = format_csv(table.to_dict("records"), table.columns, self.separator)
        new_digest = hashlib.sha256(content).hexdigest()
        old_digest = new_digest
        if self.path.exists():
            if self.path.stat().st_size and not _is_unedited(self.path):
                raise OutputError(None, CONCURRENT_EDIT_MESSAGE, str(self.path))
            old_digest = compute_file_digest(self.path)
        # Both digests are valid during the replacement, so an interruption is not seen as an edit.
        self._write_digests(new_digest, old_digest)
        replace_csv_file(self.path, content)
        self._write_digests(new_digest, new_digest)

    def _write_digests(self, new_digest: str, old_digest: str) -> None:
        sidecar = get_sidecar_path(self.path, "sha256")
        # Overwritten in place at a fixed length, it is never empty and works on a full disk.
        mode = "r+" if sidecar.exists() else "w"
        with translate_write_errors(self.path), sidecar.open(mode, encoding="utf-8") as file:
            file.write(f"{new_digest}\n{old_digest}\n")


def _is_unedited(path: Path) -> bool:
    """Return whether a file is exactly as a :class:`TableFile` wrote it."""
    try:
        digests = get_sidecar_path(path, "sha256").read_text(encoding="utf-8", errors="replace")
        return compute_file_digest(path) in digests.split()
    except FileNotFoundError:
        return False
