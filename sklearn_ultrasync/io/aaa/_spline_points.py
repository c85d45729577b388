"""The points in an AAA spline export, by recording, and the timestamps that identify those.

Each header cell of a spline names a quantity. In a row it stands for one cell for each point, or
for two if it interleaves x and y.
"""

import re
from collections import defaultdict
from datetime import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...exceptions import RecordingError
from .._files import read_text
from ._splines import SplineTable, read_spline_table

_HEADER_PATTERN = re.compile(r"(?P<quantity>.*?)\s+of\s+spline\b(?P<name>.*)", re.IGNORECASE)
#: The quantities of a header cell, by its first word. ``count`` is the number of points.
_QUANTITIES = {
    "number": ("count",),
    "r": ("radius",),
    "angle": ("angle",),
    "x": ("x",),
    "y": ("y",),
    "x,y": ("x", "y"),
    "confidence": ("confidence",),
}
_DOTTED_TIME_PATTERN = re.compile(
    r"(?<=\s)(\d{1,2})\.(\d\d)\.(\d\d)(?=\s*[apm. ]*$)", re.IGNORECASE
)
_MAX_POINT_COUNT = 1000

#: The year, the sorted day and month, and the time of day.
type TimestampKey = tuple[int, int, int, time]


class SplineRecording(NamedTuple):
    """The rows of one recording in a spline export, without its client.

    Attributes
    ----------
    timestamp_key : tuple or None
        Equal to :func:`read_timestamp_key` of the recording's prompt file. None if unknown.
    prompt : str
        Serves only to identify the recording.
    times_s : ndarray of shape (n_rows,)
        On the audio's clock under the recording's stored offset.
    names : list of str
        Each point's spline and its number from 1, such as ``"Tongue 01"``.
    values : ndarray of shape (n_rows, n_points, 3)
        ``x`` and ``y`` in mm, and the confidence. NaN where the export has no value.
    """

    timestamp_key: TimestampKey | None
    prompt: str
    times_s: np.ndarray
    names: list[str]
    values: np.ndarray


class _Column(NamedTuple):
    spline: str
    quantities: tuple[str, ...]


def read_spline_recordings(path: Path) -> list[SplineRecording]:
    """Read the points of a polar or a Cartesian spline export.

    A polar point is converted to ``x = r sin(angle)`` and ``y = r cos(angle)``.

    Parameters
    ----------
    path : pathlib.Path
        The file.

    Returns
    -------
    list of SplineRecording
        One for each distinct client, date and prompt.
    """
    table = read_spline_table(path)
    columns = _parse_header(path, table)
    indices_by_recording = defaultdict(list)
    identities = zip(*map(table.get_cells, ("client", "date", "prompt")), strict=True)
    for index, identity in enumerate(identities):
        indices_by_recording[identity].append(index)

    recordings = []
    for (_, date, prompt), indices in indices_by_recording.items():
        rows = [_parse_row(path, table, index, columns) for index in indices]
        names, values = _stack_rows(rows)
        key = _make_timestamp_key(date)
        recordings.append(SplineRecording(key, prompt, table.times_s[indices], names, values))
    return recordings


def _parse_header(path: Path, table: SplineTable) -> list[_Column]:
    columns = []
    for cell in filter(None, table.header[table.spline_start :]):
        match = _HEADER_PATTERN.fullmatch(cell)
        first_word = cell.strip('"').replace(", ", ",").split()[0].lower()
        if not match or first_word not in _QUANTITIES:
            raise RecordingError(
                f"{path}: the column {cell[:60]!r} is not a number of points, coordinates or "
                "confidences of a spline. Export the splines without it."
            )
        columns.append(_Column(match["name"].strip(' "'), _QUANTITIES[first_word]))
    return columns


def _parse_row(
    path: Path, table: SplineTable, index: int, columns: list[_Column]
) -> dict[str, np.ndarray]:
    """Return x, y and the confidence of shape (points, 3) for each spline of a row."""
    cells = table.rows[index][table.spline_start :]
    while cells and not cells[-1].strip():
        cells.pop()
    try:
        numbers = np.array([float(cell.replace(",", ".").strip() or "nan") for cell in cells])
        splines = _split_numbers(numbers, columns) if cells else {}
        return {name: _convert_points(quantities) for name, quantities in splines.items()}
    except ValueError:
        raise RecordingError(
            f"{path}: row {index + 1} does not have the numbers that the header describes. Export "
            "the splines again, with their number of points."
        ) from None


def _split_numbers(numbers: np.ndarray, columns: list[_Column]) -> dict[str, dict[str, np.ndarray]]:
    """Return each spline's values by quantity. Raise ValueError unless all `numbers` are used."""
    if len({column.spline for column in columns}) == 1:
        point_count = len(numbers) // sum(len(column.quantities) for column in columns)
    else:
        point_count = 0  # several splines can differ in length, so each needs its count
    splines: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for spline, quantities in columns:
        if quantities == ("count",):
            count = np.nan_to_num(numbers[:1]).sum()  # an empty cell means an absent spline
            if count not in range(_MAX_POINT_COUNT + 1):
                raise ValueError(f"The point count is {count}.")
            point_count = int(count)
            numbers = numbers[1:]
            continue
        block, numbers = np.split(numbers, [point_count * len(quantities)])
        values = block.reshape(point_count, len(quantities))
        splines[spline].update(zip(quantities, values.T, strict=True))
    if len(numbers):
        raise ValueError(f"{len(numbers)} numbers belong to no column.")
    return splines


def _convert_points(quantities: dict[str, np.ndarray]) -> np.ndarray:
    if quantities.keys() >= {"x", "y"}:
        x = quantities["x"]
        y = quantities["y"]
    elif quantities.keys() >= {"radius", "angle"}:
        x = quantities["radius"] * np.sin(quantities["angle"])
        y = quantities["radius"] * np.cos(quantities["angle"])
    else:
        raise ValueError("A spline lacks a coordinate.")
    return np.column_stack([x, y, quantities.get("confidence", np.full(len(x), np.nan))])


def _stack_rows(rows: list[dict[str, np.ndarray]]) -> tuple[list[str], np.ndarray]:
    """Return the point names, and the values (rows, points, 3) of all splines, padded with NaN."""
    names = []
    blocks = [np.empty((len(rows), 0, 3))]
    for spline in dict.fromkeys(name for row in rows for name in row):
        row_points = [row.get(spline, np.empty((0, 3))) for row in rows]
        point_count = max(map(len, row_points))
        block = np.full((len(rows), point_count, 3), np.nan)
        for padded, points in zip(block, row_points, strict=True):
            padded[: len(points)] = points
        names += [f"{spline} {number:02d}" for number in range(1, point_count + 1)]
        blocks.append(block)
    return names, np.concatenate(blocks, axis=1)


def read_timestamp_key(prompt_path: Path) -> TimestampKey | None:
    """Return a value that identifies the timestamp of a prompt file, in any spelling.

    Parameters
    ----------
    prompt_path : pathlib.Path
        The prompt file.

    Returns
    -------
    tuple or None
        None if its second line is not a timestamp. The day and the month are not distinguished,
        because AAA orders them differently in prompt files and in spline exports.
    """
    text, _ = read_text(prompt_path)
    keys = map(_make_timestamp_key, text.splitlines()[1:4])
    return next(filter(None, keys), None)


def _make_timestamp_key(text: str) -> TimestampKey | None:
    try:
        timestamp = pd.Timestamp(_DOTTED_TIME_PATTERN.sub(r"\1:\2:\3", text.strip()))
    except ValueError, OverflowError:
        return None
    if pd.isna(timestamp):
        return None
    low, high = sorted((timestamp.day, timestamp.month))
    return timestamp.year, low, high, timestamp.time().replace(microsecond=0)
