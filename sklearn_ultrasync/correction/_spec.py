"""Bring one kind of per-recording output up to date with a table of report rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import pandas as pd

from ..audit import Row, apply_decision
from ..exceptions import RecordingError
from ..io import FileWriters, Recorder, cache_listings, get_recorder
from ..utterance import Utterance
from ._contents import (
    OutputItem,
    StemOptions,
    choose_unique_stems,
    list_source_files,
    make_clip_textgrid_files,
)
from ._origins import Origin, make_origin
from ._writer import OutputWriter, PathLike

#: The columns that a table may lack, or in which ``pandas.read_csv`` gives NaN for empty cells.
_TEXT_COLUMNS = ("breaks", "sound", "fan", "audio")


class OutputSpec(NamedTuple):
    """One kind of output.

    Attributes
    ----------
    kind, is_copy
        See :class:`OutputWriter`.
    should_write : callable
        Returns whether a report row, with its decision applied, gets this output.
    get_main_name : callable
        Returns the name of the main file of an :class:`OutputItem`.
    make_files : callable
        Returns the file writers of an :class:`OutputItem`.
    """

    kind: str
    is_copy: bool
    should_write: Callable[[Row], bool]
    get_main_name: Callable[[OutputItem], str]
    make_files: Callable[[OutputItem], FileWriters]


class WriteResult(NamedTuple):
    """The path of a recording, its main output file, and an error that is empty on success."""

    path: str
    output: str
    error: str = ""


def write_outputs(
    X: Sequence[Utterance],
    report: pd.DataFrame,
    output_directory: PathLike,
    root: PathLike | None,
    spec: OutputSpec,
) -> pd.DataFrame:
    """Bring one kind of output up to date with a report. A failure does not stop the rest.

    Parameters
    ----------
    X : list of Utterance
        Recordings loaded from files.
    report : pandas.DataFrame
        A row for each recording, in the same order.
    output_directory : path-like
        Where to mirror the tree.
    root : path-like or None
        The directory to mirror. By default the deepest one that contains all of `X`.
    spec : OutputSpec
        What to write.

    Returns
    -------
    pandas.DataFrame
        The fields of :class:`WriteResult` for each write and each failure.
    """
    paths = [utterance.path for utterance in X if utterance.path]
    if [str(path) for path in paths] != list(report["path"]):
        raise ValueError("report must be estimate(X), row for row, of recordings in files.")
    rows = [apply_decision(_fill_text_cells(row)) for row in report.to_dict("records")]
    stem_options = [
        StemOptions(path.parent, utterance.name, path.name)
        for utterance, path in zip(X, paths, strict=True)
    ]
    items = list(map(OutputItem, X, rows, choose_unique_stems(stem_options), strict=True))
    origins = [_make_item_origin(spec, item) for item in items]

    results = []
    writer = OutputWriter(output_directory, spec.kind, origins, root=root, is_copy=spec.is_copy)
    with writer, cache_listings():
        for origin, item in zip(origins, items, strict=True):
            result = _update_output(writer, spec, origin, item)
            if result is not None:
                results.append(result)
        results += write_clip_textgrids(writer, zip(X, rows, strict=True))
    return pd.DataFrame(results, columns=list(WriteResult._fields))


def _fill_text_cells(row: Row) -> Row:
    return row | {column: "" for column in _TEXT_COLUMNS if pd.isna(row.get(column))}


def _make_item_origin(spec: OutputSpec, item: OutputItem) -> Origin:
    origin = make_origin(item.utterance, item.row)
    with suppress(RecordingError):  # a cropped or unreadable recording has no copy
        origin = origin._replace(main_names=(spec.get_main_name(item),))
    return origin


def _update_output(
    writer: OutputWriter, spec: OutputSpec, origin: Origin, item: OutputItem
) -> WriteResult | None:
    """Write or remove one recording's output. Return None if it correctly has none."""
    path = origin.path
    target = None
    try:
        if spec.should_write(item.row):
            target = writer.get_directory(path) / spec.get_main_name(item)
            files = spec.make_files(item)
            writer.write_files(path, files, sources=list_source_files(item.utterance, files))
            return WriteResult(str(path), str(target))
        writer.remove_outputs(path)
        writer.check_removed(path)
    except (OSError, ValueError) as error:
        writer.remove_invalid_outputs(path)
        return WriteResult(str(path), str(target or ""), str(error))
    return None


def write_clip_textgrids(
    writer: OutputWriter, recordings: Iterable[tuple[Utterance, Row]]
) -> list[WriteResult]:
    """Write a TextGrid of the clips in each file of a recorder, and return the failures."""
    clips_by_recorder: dict[Recorder, list[tuple[Utterance, Row]]] = defaultdict(list)
    for utterance, row in recordings:
        recorder = get_recorder(utterance)
        if recorder is not None:
            clips_by_recorder[recorder].append((utterance, row))
    failures = []
    for recorder, clips in clips_by_recorder.items():
        for audio_path, files in make_clip_textgrid_files(recorder, clips):
            try:
                writer.write_shared_files(files, sources=[audio_path])
            except OSError as error:
                target = writer.directory / next(iter(files))
                failures.append(WriteResult(str(audio_path), str(target), str(error)))
    return failures
