"""The public functions: build the token table, or write it with the other outputs."""

import os
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from ..exceptions import RecordingWarning, UsageError
from ..io import check_output_directory
from ..report import open_project
from ._outputs import Exporter, ExportSummary
from ._point_files import PointFileIndex
from ._recordings import RecordingReader
from ._tokens import TOKEN_COLUMNS, measure_frames

type PathLike = str | os.PathLike[str]

_MAX_WARNING_MESSAGES = 10


def make_token_table(
    report: PathLike,
    tier: str | None = None,
    labels: Collection[str] | None = None,
    **reading_options: Any,
) -> pd.DataFrame:
    """Find the ultrasound frame at the midpoint of each labelled interval. Nothing is written.

    Only settled and decided recordings are used, on their resolved time maps. Labels come from a
    TextGrid, ``.lab`` or ELAN file. A recording without one is model-labelled from its prompt,
    which needs the ``align`` extra.

    Parameters
    ----------
    report : path-like
        A report of ``ultrasync sync`` or ``review``.
    tier : str, optional
        The tier of the label files. By default the only one, or the one named for phones.
    labels : collection of str, optional
        The labels to keep, spelled as in that tier. By default all.
    **reading_options
        As in :func:`~sklearn_ultrasync.report.apply_report`.

    Returns
    -------
    pandas.DataFrame
        The rows of ``tokens.csv``, with an empty ``image``. :doc:`/phoneticians` describes them.

    Warns
    -----
    RecordingWarning
        Names the recordings that are left out, unless a person has discarded them.

    See Also
    --------
    export_tokens : Writes this table, and images, videos and points.
    """
    reader = RecordingReader(open_project(report, **reading_options), tier, labels)
    tokens = []
    for recording in filter(None, reader.iter_recordings()):
        with reader.collect_errors():
            measure_frames(recording.timeline, recording.tokens)
        tokens += recording.tokens
    messages = reader.errors + reader.notes
    if messages:
        warnings.warn("\n".join(messages[:_MAX_WARNING_MESSAGES]), RecordingWarning, stacklevel=2)
    return pd.DataFrame(tokens, columns=list(TOKEN_COLUMNS)).astype(TOKEN_COLUMNS)


def export_tokens(
    report: PathLike,
    output: PathLike,
    *,
    tier: str | None = None,
    labels: Collection[str] | None = None,
    images: bool = False,
    video: bool = False,
    points: PathLike | None = None,
    progress: bool = False,
    **reading_options: Any,
) -> ExportSummary:
    """Write ``tokens.csv``, and ``points.csv`` if any recording has tongue points.

    The files of an earlier call are replaced or removed, unless someone has edited them. Its videos
    stay for as long as the report gives their recordings the same timing.

    Parameters
    ----------
    report, tier, labels
        See :func:`make_token_table`.
    output : path-like
        The output directory, which mirrors the recordings' tree.
    images : bool, default=False
        Also write each token's midpoint frame, and ``contact_sheet.png`` with the mean image of
        each speaker and label.
    video : bool, default=False
        Also write for each recording a video of the fan with one picture for each stored frame, a
        WAV, and a TextGrid with its labels and frames.
    points : path-like, optional
        A directory tree to search for AAA spline exports and DeepLabCut tables, in addition to the
        recordings' directories.
    progress : bool, default=False
        Show progress bars.
    **reading_options
        As in :func:`~sklearn_ultrasync.report.apply_report`.

    Returns
    -------
    ExportSummary
        Its `errors` name what failed. One recording's failure does not stop the rest.
    """
    project = open_project(report, **reading_options)
    directory = Path(os.path.abspath(output))
    check_output_directory(directory, {Path(row["path"]).parent for row in project.rows})
    if points is not None and not os.path.isdir(points):
        raise UsageError(f"points must be a directory; got {points}.")
    reader = RecordingReader(project, tier, labels)
    exporter = Exporter(project, reader, directory, progress=progress)
    exporter.check_shared_files()
    exporter.update_videos(encode=video)
    point_files = PointFileIndex(reader.names, Path(os.path.abspath(points)) if points else None)
    return exporter.write_tables(point_files, images=images)
