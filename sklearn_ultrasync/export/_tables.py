"""A CSV table for R and pandas that grows on disk, so that its size does not affect memory."""

import codecs
import csv
import io
import re
import shutil
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO

from ..report import escape_formula

#: SAMPA's schwa and its diphthongs, and lone signs. They must stay unchanged, and cannot run.
_PHONE_SYMBOL_PATTERN = re.compile(r"@[A-Za-z@:`]{0,2}|[-+=]")


@lru_cache(maxsize=4096)
def _escape_text(text: str) -> str:
    return text if _PHONE_SYMBOL_PATTERN.fullmatch(text) else escape_formula(text)


def _format_cell(cell: object) -> object:
    if isinstance(cell, str):
        return _escape_text(cell)
    return None if cell != cell else cell  # only NaN differs from itself


class TableSpool:
    """Collects the rows of a comma-separated table in a temporary file.

    Parameters
    ----------
    file : file object
        An empty binary file that can be read and written.
    columns : sequence of str
        The header.

    Attributes
    ----------
    row_count : int
        The number of rows so far.
    """

    def __init__(self, file: IO[bytes], columns: Sequence[str]) -> None:
        self.row_count = 0
        self._file = file
        self._is_ascii = True
        file.write(",".join(columns).encode() + b"\r\n")

    def append_rows(self, rows: Iterable[Iterable[object]]) -> None:
        """Append rows. None and NaN become empty cells."""
        buffer = io.StringIO()
        writer = csv.writer(buffer)
        for row in rows:
            writer.writerow(map(_format_cell, row))
            self.row_count += 1
        text = buffer.getvalue()
        self._is_ascii &= text.isascii()
        self._file.write(text.encode(errors="backslashreplace"))

    def write(self, path: Path) -> None:
        """Write the table in UTF-8.

        Excel needs a byte order mark for other characters than ASCII. A table without those gets
        none, because R takes it for part of the header unless its locale is UTF-8.
        """
        self._file.seek(0)
        with path.open("wb") as file:
            file.write(b"" if self._is_ascii else codecs.BOM_UTF8)
            shutil.copyfileobj(self._file, file)
