"""Read DeepLabCut's CSV tables of tracked or labelled points.

A table has the header rows ``scorer``, optionally ``individuals``, ``bodyparts`` and ``coords``.
Each other row starts with a frame index, or with the path of an image in one or several cells.
"""

import csv
import io
import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from ..exceptions import RecordingError
from ._files import read_text, translate_read_errors

_MAX_BYTES = 500_000_000
_HEADER_SEARCH_BYTES = 200_000
_COORDINATES = ("x", "y", "likelihood")
#: The start of the last header row. Its group is the separator.
_COORDS_ROW = re.compile(r'^[ ",;\t|]*coords[ "]*([,;\t|])', re.IGNORECASE | re.MULTILINE)
_FRAME_INDEX = re.compile(r"(\d{1,9})(?:[.,]0+)?")
_IMAGE_INDEX = re.compile(r"(?<!\d)(\d{1,9})\.(?:png|jpe?g|bmp|tiff?)$", re.IGNORECASE)
_MISSING_VALUES = ("", "na", "n/a", "#n/a", "null")


class TrackedPoints(NamedTuple):
    """The content of a DeepLabCut table.

    Attributes
    ----------
    names : list of str
        The name of each point.
    frames : ndarray of shape (n_rows,)
        The frame index of each row.
    videos : ndarray of shape (n_rows,)
        The name of the directory of each row's image, which is that of its video. Empty for a row
        that has a frame index instead.
    values : ndarray of shape (n_rows, n_points, 3)
        ``x`` and ``y`` in pixels, and the likelihood. NaN where the table has no value.
    """

    names: list[str]
    frames: np.ndarray
    videos: np.ndarray
    values: np.ndarray


def is_deeplabcut_table(path: Path) -> bool:
    """Return whether the start of a file has DeepLabCut's header.

    Parameters
    ----------
    path : pathlib.Path
        Any file.

    Returns
    -------
    bool
        True if it has the rows ``bodyparts`` and ``coords``.
    """
    with translate_read_errors(path), path.open("rb") as file:
        head = file.read(_HEADER_SEARCH_BYTES).replace(b"\0", b"").lower()  # UTF-16 has zeros
    return b"bodyparts" in head and b"coords" in head


def read_deeplabcut_table(path: Path) -> TrackedPoints:
    """Read a DeepLabCut table, also as a spreadsheet saves it.

    Parameters
    ----------
    path : pathlib.Path
        The CSV file.

    Returns
    -------
    TrackedPoints
        Its points.

    Raises
    ------
    RecordingError
        If the header or a row is malformed. The message names the line.
    """
    headers, rows = _split_rows(path)
    names, columns = _parse_headers(path, headers)
    first_value_column = int(columns[columns >= 0].min())
    column_count = int(columns.max()) + 1
    header_width = max(map(len, headers.values()))

    frames, videos = [], []
    # The extra column stays NaN, and is selected by the index -1 of an absent coordinate.
    numbers = np.full((len(rows), column_count + 1), np.nan)
    for row_numbers, (line_number, cells) in zip(numbers, rows.items(), strict=True):
        try:
            if len(cells) < column_count or any(cells[header_width:]):
                raise ValueError(f"it has {len(cells)} cells, and the header has {header_width}")
            frame, video = _parse_index(cells[:first_value_column])
            value_cells = cells[first_value_column:column_count]
            row_numbers[first_value_column:column_count] = list(map(_parse_number, value_cells))
        except ValueError as error:
            raise RecordingError(f"{path}: line {line_number} is malformed: {error}.") from None
        frames.append(frame)
        videos.append(video)
    return TrackedPoints(names, np.array(frames, int), np.array(videos, str), numbers[:, columns])


def _split_rows(path: Path) -> tuple[dict[str, list[str]], dict[int, list[str]]]:
    """Return the header rows by their name, and the non-empty rows below them by line number."""
    text, _ = read_text(path, _MAX_BYTES)
    text = io.StringIO(text, newline=None).read()
    match = _COORDS_ROW.search(text)
    if not match:
        raise RecordingError(f"{path}: it lacks the row 'coords' of a DeepLabCut table.")
    reader = csv.reader(io.StringIO(text), delimiter=match[1], skipinitialspace=True)
    headers: dict[str, list[str]] = {}
    rows = {}
    with translate_read_errors(path, csv.Error):
        for line in reader:
            cells = [cell.strip() for cell in line]
            if not any(cells):
                continue
            if "coords" in headers:
                rows[reader.line_num] = cells
            else:
                headers[next(filter(None, cells)).lower()] = cells
    return headers, rows


def _parse_headers(path: Path, headers: dict[str, list[str]]) -> tuple[list[str], np.ndarray]:
    """Return the point names, and the column (n_points, 3) of each coordinate or -1."""
    name_rows = [headers[name] for name in ("individuals", "bodyparts") if name in headers]
    columns: dict[str, list[int]] = {}
    for index, coordinate in enumerate(map(str.lower, headers.get("coords", []))):
        if coordinate in _COORDINATES:
            name = " ".join(row[index] for row in name_rows if index < len(row))
            columns.setdefault(name, [-1, -1, -1])[_COORDINATES.index(coordinate)] = index
    indices = np.array(list(columns.values()), int).reshape(-1, len(_COORDINATES))
    if not columns or "" in columns or (indices[:, :2] < 0).any() or indices[0, 0] == 0:
        raise RecordingError(
            f"{path}: the rows 'bodyparts' and 'coords' must give each point a name, an x and a y."
        )
    return list(columns), indices


def _parse_index(cells: list[str]) -> tuple[int, str]:
    """Return the frame index and the video name in the first cells of a row."""
    text = "/".join(filter(None, cells))
    match = _FRAME_INDEX.fullmatch(text) or _IMAGE_INDEX.search(text)
    if not match:
        raise ValueError("it starts with neither a frame index nor the name of a numbered image")
    return int(match[1]), PureWindowsPath(text).parent.name  # accepts both path separators


def _parse_number(cell: str) -> float:
    if cell.lower() in _MISSING_VALUES:
        return np.nan
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise ValueError(f"{cell[:30]!r} is not a number") from None
