"""AAA's spline exports: tab-separated tables with a row for each frame.

The first columns hold the client, the date, the time and the prompt. Each later header cell names
a spline, and can stand for many cells, so the header is shorter than the rows.
"""

import csv
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from itertools import dropwhile
from pathlib import Path

import numpy as np

from ...exceptions import RecordingError
from .._files import read_text, translate_read_errors

SPLINE_SUFFIX = "_splines.csv"
_MAX_BYTES = 500_000_000
_HEADER_SEARCH_BYTES = 4096
#: The start of each known column's header, in lower case.
_HEADER_PREFIXES = {
    "client": "client surname",
    "date": "date and time",
    "time": "time of sample",
    "prompt": "prompt",
}
_ANONYMOUS_CLIENT = "0,"


@dataclass(frozen=True)
class SplineTable:
    """The cells of a spline export.

    Attributes
    ----------
    header : list of str
        The header cells.
    rows : list of list of str
        The cells of each row.
    spline_start : int
        The index of the first column that belongs to a spline.
    times_s : ndarray of shape (rows,)
        The time of each row, on the audio's clock under the recording's stored offset.
    encoding : str
        The file's codec.
    """

    header: list[str]
    rows: list[list[str]]
    spline_start: int
    times_s: np.ndarray
    encoding: str

    def get_cells(self, column: str) -> list[str]:
        """Return one of the leading columns.

        Parameters
        ----------
        column : {"client", "date", "time", "prompt"}
            The column.

        Returns
        -------
        list of str
            A cell for each row, which is empty if the table lacks the column.
        """
        index = _find_column(self.header, column)
        return ["" if index is None else row[index].strip() for row in self.rows]


def _find_column(header: list[str], column: str) -> int | None:
    prefix = _HEADER_PREFIXES[column]
    matches = (index for index, cell in enumerate(header) if cell.casefold().startswith(prefix))
    return next(matches, None)


def _parse_number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _split_cells(text: str) -> list[list[str]]:
    """Return the cells from the header on, as AAA writes them or as a spreadsheet saves them."""
    lines = list(
        dropwhile(lambda line: _HEADER_PREFIXES["time"] not in line.casefold(), text.splitlines())
    )
    header = lines[0] if lines else ""
    separator = next((each for each in "\t;," if each in header), "\t")
    # AAA quotes nothing, so a quotation mark at the start of its prompt is text.
    is_quoted = separator != "\t" or '""' in header or header.startswith('"')
    rows = csv.reader(lines, delimiter=separator, quotechar='"' if is_quoted else None)
    return [cells for cells in rows if any(map(str.strip, cells))]


def is_spline_file(path: Path) -> bool:
    """Test whether a file starts with the header of a spline export.

    Parameters
    ----------
    path : pathlib.Path
        Any file.

    Returns
    -------
    bool
        True if :func:`read_spline_table` applies.
    """
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with translate_read_errors(path), path.open("rb") as file:
        start = file.read(_HEADER_SEARCH_BYTES).replace(b"\0", b"").lower()  # NULs are UTF-16's
    return _HEADER_PREFIXES["time"].encode() in start and b"spline" in start


def read_spline_table(path: Path) -> SplineTable:
    """Read a spline export.

    Parameters
    ----------
    path : pathlib.Path
        The file, of one recording or of several.

    Returns
    -------
    SplineTable
        Its cells and times.
    """
    text, encoding = read_text(path, _MAX_BYTES)
    with translate_read_errors(path, csv.Error):
        lines = _split_cells(text)
    header = [cell.strip() for cell in lines[0]] if lines else []
    while header and not header[-1]:  # a spreadsheet pads the header to the length of the rows
        header.pop()
    rows = lines[1:]
    time_index = _find_column(header, "time")
    spline_indices = [index for index, cell in enumerate(header) if "spline" in cell.casefold()]
    if time_index is None or not spline_indices or spline_indices[0] < time_index:
        raise RecordingError(
            f"{path}: it is not a spline export with 'Time of sample in recording' "
            "before the splines. Export it from AAA again."
        )
    times_s = []
    for row_number, row in enumerate(rows, 1):
        row.extend([""] * (spline_indices[0] - len(row)))
        times_s.append(_parse_number(row[time_index]))
        if not math.isfinite(times_s[-1]):
            raise RecordingError(f"{path}: the time in row {row_number} is not a number.")
    return SplineTable(header, rows, spline_indices[0], np.array(times_s), encoding)


def format_spline_copy(
    path: Path, map_times: Callable[[np.ndarray], np.ndarray], prompt: str, timestamp: datetime
) -> bytes:
    """Return one recording's splines at mapped times, with placeholders for client and date.

    Of the other cells, only the splines' numbers are copied.
    """
    table = read_spline_table(path)
    if len(set(table.get_cells("date"))) > 1:
        raise RecordingError(f"{path}: it holds the splines of several recordings.")
    columns = [name for name in _HEADER_PREFIXES if _find_column(table.header, name) is not None]
    header = [table.header[_find_column(table.header, name) or 0] for name in columns]
    lines = [header + table.header[table.spline_start :]]
    cells = {"client": _ANONYMOUS_CLIENT, "date": _format_timestamp(timestamp), "prompt": prompt}
    for row, time_s in zip(table.rows, map_times(table.times_s), strict=True):
        cells["time"] = f"{time_s:.4f}"
        numbers = [
            cell.replace(",", ".") if math.isfinite(_parse_number(cell)) else ""
            for cell in row[table.spline_start :]
        ]
        lines.append([cells[name] for name in columns] + numbers)
    text = "".join("\t".join(line) + "\r\n" for line in lines)
    return text.encode(table.encoding, errors="replace")


def _format_timestamp(timestamp: datetime) -> str:
    """Spell a timestamp as AAA does in spline exports, whatever the locale."""
    date = f"{timestamp.month}/{timestamp.day}/{timestamp.year}"
    period = "AM" if timestamp.hour < 12 else "PM"
    return f"{date} {timestamp.hour % 12 or 12}:{timestamp:%M:%S} {period}"
