"""Estimate many recordings, saving each result so that a later run can resume."""

import json
import os
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..alignment import Estimate
from ..audit import (
    REPORT_COLUMNS,
    Row,
    compute_fingerprint,
    get_model_label,
    get_recording_path,
    make_report_row,
)
from ..exceptions import OutputError, UsageError
from ..io import find_report_outputs, get_recorder
from ..predictor import OffsetPredictor
from ..progress import track_progress
from ..utterance import Utterance
from ._csv import CONCURRENT_EDIT_MESSAGE
from ._estimate_cache import EstimateCache, compute_digest
from ._manifest import read_decided_fingerprints
from ._matching import Match, assign_new_keys, match_recordings
from ._merge import warn_of_conflicts
from ._report_file import ReportFile
from ._row_format import FILE_COLUMNS
from ._rows import MANIFEST_DECISION_CELLS, find_decided_row, pool_rows, put_row
from ._scope import RunScope
from ._store import Record

#: The time between two checkpoints, as a multiple of the time that the last one took.
_CHECKPOINT_INTERVAL_FACTOR = 30


class Batch(NamedTuple):
    """The result of :func:`synchronise`.

    Attributes
    ----------
    report : pandas.DataFrame
        A row for each recording.
    estimates : list of alignment.Estimate
        The pooled estimate of each recording.
    n_resumed : int
        How many estimates were loaded from an earlier run.
    """

    report: pd.DataFrame
    estimates: list[Estimate]
    n_resumed: int


class ReportNotSaved(OutputError):
    """Estimation finished, but the CSV file could not be written. `batch` has the results."""

    batch: Batch


def synchronise(
    model: OffsetPredictor,
    X: Sequence[Utterance],
    output: str | os.PathLike[str] | None = None,
    *,
    progress: bool = False,
    separator: str | None = None,
    options: Mapping[str, object] | None = None,
) -> Batch:
    """Run ``model.estimate(X)`` with a progress bar and a report file that stores decisions.

    Results are saved as they finish, and `output` is rewritten at the end with the pooled ones. A
    later call estimates only the recordings whose content, model or search settings have changed.
    Decisions follow the content of their recordings, and are pooled with the rest of the recording
    session. If a recording has changed, its decision moves to the column ``lapsed`` and its action
    is ``check``. A call on part of a report's recordings keeps the rows of the others.

    Parameters
    ----------
    model : OffsetPredictor
        A fitted predictor.
    X : list of Utterance
        The recordings.
    output : path-like, optional
        The report file.
    progress : bool, default=False
        Show a progress bar.
    separator : {",", ";"}, optional
        With semicolons, numbers have decimal commas. By default that of `output`, or else commas.
    options : dict, optional
        The ``fan``, ``fps`` and ``layout`` that X was loaded with, the ``directories`` that were
        searched for it, and the ``root`` directory that a data set is to mirror.

    Returns
    -------
    Batch
        The ``report``, its ``estimates``, and ``n_resumed``.

    Raises
    ------
    ValueError
        Before any work, if `output` is not a report, if a cell other than a decision was edited
        in it, or if another run is writing it.

    See Also
    --------
    decide, apply_report, sklearn_ultrasync.review.Review
    """
    if output:
        with ReportFile(output, _get_reading_options(X, options)) as file:
            return BatchRun(model, X, file, options, separator).synchronise(progress)
    unpooled = list(_iter_estimates(model, X, progress))
    model_label = get_model_label(model)
    manifest_fingerprints = read_decided_fingerprints(X)
    decided_rows = {
        index: make_report_row(utterance, unpooled[index], model_label) | MANIFEST_DECISION_CELLS
        for index, utterance in enumerate(X)
        if manifest_fingerprints and compute_fingerprint(utterance) in manifest_fingerprints
    }
    rows, pooled = pool_rows(model, model_label, X, unpooled, decided_rows)
    return Batch(pd.DataFrame(rows, columns=list(REPORT_COLUMNS)), pooled, n_resumed=0)


def _get_reading_options(X: Sequence[Utterance], options: Mapping[str, Any] | None) -> Row:
    """Return the arguments of ``load_utterances`` with which X was read, as JSON values."""
    given = options or {}
    reading_options = {name: given[name] for name in ("fan", "fps", "layout") if given.get(name)}
    recorder = get_recorder(X[0]) if X else None
    if recorder is not None:
        reading_options["audio"] = list(recorder.file_start_times)
    return json.loads(json.dumps(reading_options, default=float))


class BatchRun:
    """Keeps a report up to date with a model and a list of recordings.

    Parameters
    ----------
    model, X, options, separator
        As in :func:`synchronise`.
    file : ReportFile
        The report, which must be open for writing.
    """

    def __init__(
        self,
        model: OffsetPredictor,
        X: Sequence[Utterance],
        file: ReportFile,
        options: Mapping[str, Any] | None = None,
        separator: str | None = None,
    ) -> None:
        if separator not in (None, ",", ";"):
            raise ValueError(f"separator must be ',' or ';'; got {separator!r}.")
        self.model = model
        self.X = X
        self.file = file
        self._store = file.store
        self._separator = separator
        self._options = options or {}
        self._reading_options = _get_reading_options(X, options)
        self._model_label = get_model_label(model)
        self._cache = EstimateCache(file.store.database, model, X)
        self._paths = [get_recording_path(utterance) for utterance in X]
        self._manifest_fingerprints: set[str] = set()
        inputs = [
            (self._cache.model_digest, model.tolerance_ms, model.pool_sessions),
            self._cache.identities,
            self._paths,
            [(each.offset_ms, each.prompt, each.group, each.session) for each in X],
            sorted(self._options.items()),
        ]
        self._run_digest = compute_digest(inputs)

    def get_record(self, index: int) -> Record:
        """Return the record of ``X[index]`` after a finished run."""
        return self._store.records[self._store.metadata.run_keys[index]]

    def is_finished(self) -> bool:
        """Return whether the report is up to date with the inputs and the decisions."""
        metadata = self._store.metadata
        return (
            metadata.run_digest == self._run_digest
            and metadata.is_pooled
            and not self.file.was_deleted
            and self._separator in (None, metadata.separator)
            and self._paths == [self.get_record(i).cells["path"] for i in range(len(self.X))]
        )

    def get_unpooled_estimate(self, index: int) -> Estimate:
        """Return the unpooled estimate of ``X[index]``, from the cache if it is there."""
        return self._cache.load_estimate(index) or next(self.model.iter_estimates([self.X[index]]))

    def pool_session(self, members: Sequence[int], unpooled: Sequence[Estimate]) -> bool:
        """Pool some recordings again with the current decisions, without a commit.

        Parameters
        ----------
        members : sequence of int
            The indices in X of one recording session.
        unpooled : sequence of alignment.Estimate
            Their results of :meth:`get_unpooled_estimate`.

        Returns
        -------
        bool
            Whether any row changed.
        """
        X = [self.X[index] for index in members]
        records = [self.get_record(index) for index in members]
        decided_rows = {i: each.cells for i, each in enumerate(records) if each.cells["decision"]}
        rows, _ = pool_rows(self.model, self._model_label, X, unpooled, decided_rows)
        has_changed = False
        for utterance, record, row in zip(X, records, rows, strict=True):
            if not row["decision"]:
                match = Match(row["path"], {record.fingerprint: record.cells["audio"]}, record.key)
                has_changed |= put_row(
                    self._store, match, utterance, row, record.duration_s, record.options
                )
        return has_changed

    def synchronise(self, progress: bool = False) -> Batch:
        """Estimate the recordings that are not cached, and write the report.

        Parameters
        ----------
        progress : bool, default=False
            Show a progress bar.

        Returns
        -------
        Batch
            As in :func:`synchronise`.
        """
        self._start_run()
        cached = self._cache.load_estimates()
        resumed_count = sum(estimate is not None for estimate in cached)
        unpooled = self._estimate_missing(cached, progress)
        pooled = self._pool_all(unpooled)
        try:
            while self._refresh_during_run():  # a user has saved decisions in the meantime
                pooled = self._pool_all(unpooled)
            self._export()
        except OutputError as error:
            not_saved = ReportNotSaved(error.errno, error.strerror, error.filename)
            not_saved.batch = self._make_batch(pooled, resumed_count)
            raise not_saved from error
        if not self._scope.retained_keys:
            self._cache.prune()
        return self._make_batch(pooled, resumed_count)

    def _start_run(self) -> None:
        """Match the recordings with the report's records."""
        store = self._store
        self._refuse_own_outputs()
        self.file.source_paths = self._paths
        if self.file.was_deleted:
            store.clear_listing()
        self._scope = RunScope(
            store, self._paths, self._options.get("root"), self._options.get("directories", ())
        )
        matches = match_recordings(self.X, self._scope.get_candidate_records())
        store.metadata.id = self._scope.select_report_id(matches)
        self._matches = assign_new_keys(matches, store)
        self._manifest_fingerprints = read_decided_fingerprints(self.X)
        if self.file.was_deleted:
            self._warn_of_restored_decisions()

    def _refuse_own_outputs(self) -> None:
        report_id = self._store.metadata.id
        listed_paths = {record.cells["path"] for record in self._store.get_active_records()}
        new_paths = [Path(path) for path in self._paths if path not in listed_paths]
        outputs = find_report_outputs(new_paths, report_id) if report_id else set()
        if outputs:
            raise UsageError(
                f"{min(outputs)} was written from {self.file.path}, so it cannot be one of its "
                "recordings. To check the data set, choose another name for its report."
            )

    def _warn_of_restored_decisions(self) -> None:
        records = (self._store.records.get(match.key) for match in self._matches)
        decision_count = sum(bool(record and record.cells["decision"]) for record in records)
        if decision_count:
            warnings.warn(
                f"{self.file.path} was deleted. Its decisions ({decision_count}) are restored. To "
                f"start afresh, delete it together with {self._store.database.path}.",
                stacklevel=4,
            )

    def _estimate_missing(self, cached: list[Estimate | None], progress: bool) -> list[Estimate]:
        """Fill the gaps in `cached`, with checkpoints from which an interrupted run resumes."""
        estimates = {index: each for index, each in enumerate(cached) if each is not None}
        missing_indices = [index for index in range(len(cached)) if index not in estimates]
        if not missing_indices:
            return list(estimates.values())
        new_estimates = _iter_estimates(self.model, [self.X[i] for i in missing_indices], progress)
        next_checkpoint_time = 0.0
        saved_count = 0
        try:
            for index, estimate in zip(missing_indices, new_estimates, strict=True):
                self._cache.put_estimate(index, estimate)
                estimates[index] = estimate
                start_time = time.monotonic()
                # One slow commit must not postpone the first rows until the end of the run.
                has_count_doubled = len(estimates) >= 2 * saved_count
                if has_count_doubled or start_time >= next_checkpoint_time:
                    saved_count = len(estimates)
                    self._save_checkpoint(estimates)
                    duration_s = time.monotonic() - start_time
                    next_checkpoint_time = start_time + _CHECKPOINT_INTERVAL_FACTOR * duration_s
        except KeyboardInterrupt:
            self._save_checkpoint(estimates)
            raise
        return [estimates[index] for index in range(len(cached))]

    def _save_checkpoint(self, estimates: Mapping[int, Estimate]) -> None:
        """Commit the estimates, with unpooled rows for the recordings that have no valid row."""
        store = self._store
        self._cache.commit()
        with suppress(OutputError, UsageError):  # the end of the run reports it, if it persists
            self.file.refresh()
        for index, estimate in estimates.items():
            match = self._matches[index]
            record = store.records.get(match.key)
            if not (record and record.cells["path"] == match.path and match.is_unchanged(record)):
                new_row = make_report_row(self.X[index], estimate, self._model_label)
                self._put_row(index, self._find_decided_row(index, new_row) or new_row, estimate)
        self._scope.update_listing([match.key for match in self._matches])
        store.metadata.is_complete = False
        store.metadata.pending_count = max(len(self.X) - len(estimates), self._scope.pending_count)
        store.metadata.run_digest = ""
        store.commit()
        with suppress(OutputError):
            self._export()

    def _pool_all(self, unpooled: Sequence[Estimate]) -> list[Estimate]:
        """Pool all recordings with their decisions, and commit the finished run."""
        decided_rows = {}
        for index, estimate in enumerate(unpooled):
            new_row = make_report_row(self.X[index], estimate, self._model_label)
            decided_row = self._find_decided_row(index, new_row)
            if decided_row:
                decided_rows[index] = decided_row
        rows, pooled = pool_rows(self.model, self._model_label, self.X, unpooled, decided_rows)
        for index, row in enumerate(rows):
            self._put_row(index, row, pooled[index])

        metadata = self._store.metadata
        metadata.run_keys = [match.key for match in self._matches]
        metadata.run_digest = self._run_digest
        metadata.is_pooled = True
        metadata.pending_count = self._scope.pending_count
        metadata.is_complete = not metadata.pending_count
        self._scope.update_listing(metadata.run_keys)
        self._cache.commit()
        self._store.commit()
        return pooled

    def _find_decided_row(self, index: int, new_row: Row) -> Row | None:
        return find_decided_row(
            self._store, self._matches[index], self.X[index], new_row, self._manifest_fingerprints
        )

    def _put_row(self, index: int, row: Row, estimate: Estimate) -> None:
        duration_s = round(estimate.seconds[0], 1)
        put_row(
            self._store, self._matches[index], self.X[index], row, duration_s, self._reading_options
        )

    def _refresh_during_run(self) -> bool:
        """Import the CSV file, but raise OutputError, since the run has already started."""
        try:
            return self.file.refresh()
        except UsageError as error:
            message = f"{CONCURRENT_EDIT_MESSAGE} ({error})"
            raise OutputError(None, message, str(self.file.path)) from error

    def _export(self) -> None:
        self._store.metadata.separator = self._separator or self._store.metadata.separator
        self.file.export()

    def _make_batch(self, pooled: list[Estimate], resumed_count: int) -> Batch:
        rows = [self.get_record(index).row for index in range(len(self.X))]
        warn_of_conflicts(rows)
        return Batch(pd.DataFrame(rows, columns=list(FILE_COLUMNS)), pooled, resumed_count)


def _iter_estimates(
    model: OffsetPredictor, X: Sequence[Utterance], progress: bool
) -> Iterator[Estimate]:
    return track_progress(model.iter_estimates(X), len(X), "Synchronising", enabled=progress)
