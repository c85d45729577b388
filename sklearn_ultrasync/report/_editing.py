"""Read a report as a table, and save decisions in it from a program."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ..audit import Decision
from ..exceptions import OutputError, UsageError
from ._report_file import ReportFile, check_report_exists


def read_report(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a report, even after a spreadsheet has sorted, filtered or saved it. No file changes.

    Parameters
    ----------
    path : path-like
        A file that :func:`synchronise` wrote.

    Returns
    -------
    pandas.DataFrame
        In order of path, with the columns of :func:`~sklearn_ultrasync.audit.audit`, ``lapsed``,
        ``conflict``, ``id`` and any that a user added.

    Raises
    ------
    ValueError
        With the line, if a decision cannot be read or another of the program's cells was changed.
    """
    file = ReportFile(path)
    check_report_exists(file.path)
    file.load()
    rows = sorted(file.get_rows(file.store.get_listed_records()), key=lambda row: Path(row["path"]))
    return pd.DataFrame(rows, columns=file.get_columns())


def decide(report: str | os.PathLike[str], decisions: Mapping[Any, Decision]) -> None:
    """Save decisions in a report, as the review page does.

    If a spreadsheet has locked the CSV file, the decisions are saved in the report's store, with a
    warning, and the next command writes them to the file.

    Parameters
    ----------
    report : path-like
        A file that :func:`synchronise` wrote.
    decisions : dict
        For the path of each recording ``"estimate"``, ``"stored"``, ``"discard"``, an offset in
        ms, a :class:`~sklearn_ultrasync.alignment.TimeMap`, or ``""`` to remove a decision.

    See Also
    --------
    apply_report : Writes the data set that follows from them.
    """
    check_report_exists(Path(report))
    with ReportFile(report) as file:
        records = [*file.store.get_listed_records(), *file.store.get_active_records()]
        keys = {record.cells["path"]: record.key for record in records}
        decisions_by_key = {}
        for path, decision in decisions.items():
            key = keys.get(str(path)) or keys.get(os.path.abspath(path))
            if key is None:
                raise UsageError(f"{report} has no row for {path}.")
            decisions_by_key[key] = decision
        file.decide(decisions_by_key, source="decide")
        try:
            file.export()
        except OutputError as error:
            warnings.warn(f"The decisions are saved, but {error}", stacklevel=2)
