"""The state of a review: the open report, its decisions, and the session pooling they trigger."""

import math
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ..audit import (
    Decision,
    compute_fingerprints,
    get_recording_path,
    get_resolved_time_map,
    get_session_key,
)
from ..editing import check_time_map
from ..exceptions import OutputError, RecordingError, UsageError
from ..predictor import OffsetPredictor
from ..report import (
    BatchRun,
    DecisionConflict,
    ReportFile,
    ReportNotSaved,
    apply_report,
    build_evidence,
    check_row_decision,
    find_root,
    format_headline,
    get_row_fingerprint,
    get_state,
)
from ..utterance import Utterance

#: A recording session up to this size is pooled again after each decision. One decision has little
#: effect on a larger session, which is pooled again only before an export and on exit.
_MAX_EAGER_SESSION_SIZE = 200
#: The approximate time that a user needs to decide on a recording, however short it is.
_MIN_DECISION_TIME_S = 3.0


class Review:
    """A context manager that synchronises new recordings and keeps the report open for decisions.

    Parameters
    ----------
    model, X, output, progress, separator, options
        As in :func:`~sklearn_ultrasync.report.synchronise`.

    Attributes
    ----------
    rows : list of dict
        The report's row for each recording of X.
    version : int
        Incremented whenever `rows` changes.
    save_warning : str
        Why the CSV file lacks the latest decisions, such as a spreadsheet's lock, or else empty.
        They are safe in the report's store, and the file is written as soon as it can be.

    See Also
    --------
    serve : Serves a review as a web page.
    sklearn_ultrasync.report.decide : Saves decisions without a review.
    """

    def __init__(
        self,
        model: OffsetPredictor,
        X: Sequence[Utterance],
        output: str | os.PathLike[str] = "report.csv",
        *,
        progress: bool = False,
        separator: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.X = list(X)
        self.rows: list[dict[str, Any]] = []
        self.version = 0
        self.save_warning = ""
        self._report_file = ReportFile(output)
        self._options = options or {}
        self._separator = separator
        self._show_progress = progress
        self.root = Path(self._options.get("root") or find_root(map(get_recording_path, self.X)))

        self._indices_by_session: dict[Hashable, list[int]] = defaultdict(list)
        for index, utterance in enumerate(self.X):
            self._indices_by_session[get_session_key(utterance)].append(index)
        #: The sessions whose decisions have changed since they were last pooled.
        self._stale_sessions: set[Hashable] = set()
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._report_file)
            self._batch_run = BatchRun(
                self.model, self.X, self._report_file, self._options, self._separator
            )
            if not self._batch_run.is_finished():
                with suppress(ReportNotSaved):  # the next export sets save_warning
                    self._batch_run.synchronise(self._show_progress)
            self._load_rows()
            self._export()
            self._report_file.format_content()  # fills its cache before the first decision
            stack.callback(self._save_on_exit)
            self._executor = stack.enter_context(ThreadPoolExecutor(max_workers=1))
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_stack.close()

    @property
    def path(self) -> Path:
        """The path of the report."""
        return self._report_file.path

    @property
    def report(self) -> pd.DataFrame:
        """The current row of each recording."""
        return pd.DataFrame(self.rows)

    def refresh(self) -> None:
        """Load what another program, such as a spreadsheet, saved in the CSV file, and update it.

        Raises
        ------
        ValueError
            With the line, if a cell of the file is invalid.
        """
        with self._lock:
            with suppress(OutputError):  # the file is locked, which the export reports
                self._import_edits()
            self._export()

    def get_queue(self) -> list[int]:
        """Sort the recordings by expected effort, which is duration divided by confidence.

        Returns
        -------
        list of int
            The indices of all recordings of X, in increasing order of effort.
        """

        def estimate_effort(index: int) -> float:
            confidence = self.rows[index]["confidence"]
            if not confidence:
                return math.inf
            return (
                max(self._batch_run.get_record(index).duration_s, _MIN_DECISION_TIME_S) / confidence
            )

        return sorted(range(len(self.X)), key=estimate_effort)

    def get_summary(self, index: int) -> dict[str, Any]:
        """Return the fields that the page's list shows for a recording.

        Parameters
        ----------
        index : int
            The index of the recording in X.

        Returns
        -------
        dict
            ``index``, ``path`` (relative to the recordings' root), ``prompt``, ``state``,
            ``headline``, ``decision``, ``revision`` (for :meth:`decide`), ``conflict`` (the notice
            of a merge conflict, or empty), ``asked`` (whether the verdict requests a manual check)
            and ``lapsed`` (whether the recording has changed since it was decided).
        """
        with self._lock:
            row = self.rows[index]
            revision = self._get_revision(index)
        return {
            "index": index,
            "path": row["path"].removeprefix(f"{self.root}{os.sep}"),
            "prompt": row["prompt"],
            "state": get_state(row),
            "headline": format_headline(row, self.X[index]),
            "decision": row["decision"],
            "revision": revision,
            "conflict": row["conflict"],
            "asked": row["action"] == "check" and row["status"] != "error",
            "lapsed": bool(row["lapsed"] and not row["decision"]),
        }

    def get_evidence(self, index: int) -> dict[str, Any]:
        """Return the fields that the page shows for the open recording.

        Parameters
        ----------
        index : int
            The index of the recording in X.

        Returns
        -------
        dict
            The fields of :meth:`get_summary`, and ``stored_ms``, ``offset_ms``, ``confidence``,
            ``sound``, ``reason``, ``rivals`` (alternative offsets) and, if there is a score curve,
            ``curve``.
        """
        estimate = self._batch_run.get_unpooled_estimate(index)
        evidence = build_evidence(self.X[index], estimate, self.rows[index])
        return evidence | self.get_summary(index)

    def decide(
        self,
        index: int,
        decision: Decision,
        seen_ms: float | None = None,
        *,
        revision: str | None = None,
    ) -> None:
        """Save a decision immediately, and pool its recording session again in the background.

        Parameters
        ----------
        index : int
            The index of the recording in X.
        decision : str, float or alignment.TimeMap
            As in :func:`~sklearn_ultrasync.report.decide`. An empty string clears the decision.
        seen_ms : float, optional
            The estimate that was displayed to the user. If the row's estimate has changed since,
            the decision ``estimate`` is saved as this number.
        revision : str, optional
            The ``revision`` of :meth:`get_summary` that was displayed to the user.

        Raises
        ------
        report.DecisionConflict
            If the recording has been decided elsewhere since `revision`.
        """
        with self._lock:
            with suppress(OutputError, UsageError):  # such a file is merged once it can be read
                self._import_edits()
            row = self.rows[index]
            if revision not in (None, self._get_revision(index)):
                raise DecisionConflict(
                    "This recording was decided elsewhere in the meantime, and is now "
                    f"{row['decision'] or 'undecided'}. Look again, and then decide."
                )
            if decision == "estimate" and seen_ms is not None and seen_ms != row["offset_ms"]:
                decision = float(seen_ms)
            self._check_decision(index, decision)
            self._report_file.decide({self._batch_run.get_record(index).key: decision}, "review")
            self._load_rows()
            self._export()
            self._schedule_pooling(index)

    def pool_sessions(self) -> None:
        """Pool every recording session whose decisions have changed, and wait for the result."""
        for session in list(self._stale_sessions):
            self._pool_session(session)

    def apply(
        self, folder: str | os.PathLike[str], progress: Callable[[int, int], object] | None = None
    ) -> pd.DataFrame:
        """Write the data set, as :func:`~sklearn_ultrasync.report.apply_report` does.

        Parameters
        ----------
        folder : path-like
            The output directory.
        progress : callable, optional
            Called with the number of completed recordings and the total.

        Returns
        -------
        DataFrame
            The manifest.
        """
        self.refresh()
        self.pool_sessions()
        return apply_report(self.path, folder, progress=progress)

    def get_default_output_directory(self) -> Path:
        """Return the default output directory of the data set.

        Returns
        -------
        Path
            A directory beside the report, or beside the recordings' root if the report is inside
            that root.
        """
        parent = Path(os.path.abspath(self.path)).parent
        if parent.is_relative_to(self.root):
            parent = self.root.parent
        return parent / f"{self.root.name}-synchronised".lstrip("-")

    def _get_revision(self, index: int) -> str:
        key = self._batch_run.get_record(index).key
        return self._report_file.store.get_decision_revision(key)

    def _check_decision(self, index: int, decision: Decision) -> None:
        row = self.rows[index]
        text = check_row_decision(decision, row)
        if not text:
            return
        fingerprints = compute_fingerprints(self.X[index])
        if fingerprints and get_row_fingerprint(row) not in fingerprints:
            raise RecordingError(f"{row['path']} has changed. Start the review again.")
        if fingerprints and text != "discard":
            time_map = get_resolved_time_map(row | {"decision": text}, self.X[index].fps)
            assert time_map is not None
            check_time_map(time_map, index, self.X, self.rows)

    def _load_rows(self) -> None:
        self.rows = [self._batch_run.get_record(index).row for index in range(len(self.X))]
        self.version += 1

    def _import_edits(self) -> None:
        if not self._report_file.refresh():
            return
        previous_rows = self.rows
        self._load_rows()
        for index, previous_row in enumerate(previous_rows):
            if previous_row["decision"] != self.rows[index]["decision"]:
                self._schedule_pooling(index)

    def _export(self, *, force: bool = False) -> None:
        """Update the CSV file if it is behind the store, or set `save_warning`."""
        try:
            if force or not self._report_file.store.metadata.is_exported:
                self._report_file.export()
            self.save_warning = ""
        except OutputError as error:
            self.save_warning = (
                f"Your decisions are saved, but {self.path} does not show them yet, because it is "
                f"open in another program or has a mistake. ({error.strerror}.)"
            )

    def _schedule_pooling(self, index: int) -> None:
        session = get_session_key(self.X[index])
        self._stale_sessions.add(session)
        if len(self._indices_by_session[session]) <= _MAX_EAGER_SESSION_SIZE:
            with suppress(RuntimeError):  # the executor has shut down, and the exit pools
                self._executor.submit(self._pool_session, session)

    def _pool_session(self, session: Hashable) -> None:
        """Update a session's rows. After an error it stays stale, for a later call or run."""
        if session not in self._stale_sessions:
            return
        members = self._indices_by_session[session]
        unpooled = [self._batch_run.get_unpooled_estimate(index) for index in members]
        with self._lock:
            if session not in self._stale_sessions:  # another thread has just pooled it
                return
            with suppress(OutputError, UsageError):
                self._import_edits()
            has_changed = self._batch_run.pool_session(members, unpooled)
            store = self._report_file.store
            store.metadata.is_pooled = self._stale_sessions <= {session}
            store.commit()
            self._stale_sessions.discard(session)
            if has_changed:
                self._load_rows()
            self._export()

    def _save_on_exit(self) -> None:
        with suppress(OSError, ValueError):
            self._import_edits()
        with suppress(OSError, ValueError):
            self.pool_sessions()
        self._export(force=True)
