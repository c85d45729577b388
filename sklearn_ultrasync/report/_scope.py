"""Which recordings stay in a report after a run on some of them, and the report's root."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from ..io import find_common_directory
from ._matching import Match
from ._row_format import compute_report_id, get_report_id
from ._store import Record, ReportStore, get_user_cells


class RunScope:
    """The part of a report that one run covers.

    A run inside the report's root leaves the root and the rest of the report as they are. Any other
    run replaces them.

    Parameters
    ----------
    store : ReportStore
        The report before the run.
    paths : sequence of str
        The recordings of the run.
    root : path-like or None
        The directory that they were loaded from. By default their common one.
    directories : iterable of path-like
        The directories that were searched. A recording in them that is not in `paths` is gone.

    Attributes
    ----------
    root : str
        The root of the report after the run.
    retained_keys : set of str
        The records outside the run that stay active.
    pending_count : int
        The recordings that an earlier, interrupted run did not reach, if this one covers less.
    """

    def __init__(
        self,
        store: ReportStore,
        paths: Sequence[str],
        root: str | os.PathLike[str] | None,
        directories: Iterable[str | os.PathLike[str]],
    ) -> None:
        self._store = store
        self._directories = [Path(os.path.abspath(directory)) for directory in directories]
        self._run_root = Path(os.path.abspath(root)) if root else find_root(paths)
        records = store.get_active_records()
        self._active_keys = {record.key for record in records}
        report_root = get_report_root(store) if records else self._run_root
        is_inside = self._run_root.is_relative_to(report_root)
        self.root = str(report_root if is_inside else self._run_root)
        is_partial = is_inside and self._run_root != report_root
        self.pending_count = store.metadata.pending_count if is_partial else 0
        run_paths = set(paths)
        self.retained_keys = {
            record.key
            for record in records
            if is_inside and record.cells["path"] not in run_paths and self._is_retained(record)
        }

    def _is_retained(self, record: Record) -> bool:
        path = Path(record.cells["path"])
        if any(map(path.is_relative_to, self._directories)) or not path.is_absolute():
            return False
        return os.path.exists(path) or not path.is_relative_to(self._run_root)

    def get_candidate_records(self) -> list[Record]:
        """Return the records that a recording of the run may take, in order of priority."""
        store = self._store
        records = [
            *store.get_active_records(),
            *store.get_listed_records(),
            *store.records.values(),
        ]
        return [
            record
            for record in dict.fromkeys(records)
            if record.key not in self.retained_keys or not os.path.exists(record.cells["path"])
        ]

    def select_report_id(self, matches: Sequence[Match]) -> str:
        """Return the report's id, unless the run replaces all of its recordings.

        Outputs belong to an id. With a new one, the copies of the earlier recordings stay in a data
        set to which the new recordings are added.
        """
        matched_keys = [match.key for match in matches if match.key]
        if self.retained_keys or not self._active_keys.isdisjoint(matched_keys):
            return self._store.metadata.id
        if matched_keys:
            return get_report_id(matched_keys[0])
        return compute_report_id([next(iter(match.fingerprints), "") for match in matches])

    def update_listing(self, run_keys: Collection[str]) -> None:
        """List the run's records and the retained ones, followed by others with user cells."""
        store = self._store
        active_keys = dict.fromkeys(key for key in run_keys if key in store.records)
        if self.retained_keys:
            keys = active_keys.keys() | self.retained_keys
            active_keys = dict.fromkeys(
                sorted(keys, key=lambda key: (Path(store.records[key].cells["path"]), key))
            )
        inactive_keys = [
            record.key
            for record in store.get_listed_records()
            if record.key not in active_keys and get_user_cells(record.cells)
        ]
        store.set_listing([*active_keys, *inactive_keys], inactive_keys)
        store.metadata.root = self.root


def find_root(paths: Iterable[str]) -> Path:
    """Return the deepest directory that contains `paths`; on several drives, the first one's."""
    directories = dict.fromkeys(os.path.dirname(os.path.abspath(path)) for path in paths)
    return find_common_directory(map(Path, directories or [os.getcwd()]))


def get_report_root(store: ReportStore) -> Path:
    """Return the stored root if it contains the recordings, or else their common directory."""
    common_directory = find_root(record.cells["path"] for record in store.get_active_records())
    root = store.metadata.root
    return Path(root) if root and common_directory.is_relative_to(root) else common_directory
