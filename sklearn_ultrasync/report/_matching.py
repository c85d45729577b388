"""Match recordings with the records of a report, through moves, renames and changes."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from itertools import count
from pathlib import PureWindowsPath
from typing import NamedTuple

from ..audit import compute_fingerprints, get_recording_path
from ..utterance import Utterance
from ._row_format import compute_short_digest
from ._store import Record, ReportStore


class Match(NamedTuple):
    """A recording's identity, with the key of its record, which is empty if it has none."""

    path: str
    fingerprints: dict[str, str]  # from compute_fingerprints; empty if it is unreadable
    key: str = ""

    def is_unchanged(self, record: Record) -> bool:
        """An unreadable recording, such as one on a disconnected drive, counts as unchanged."""
        return not self.fingerprints or record.fingerprint in self.fingerprints


#: Each rule maps a path and a fingerprint to a value that must be equal. The first has priority.
#: Identical copies are told apart by the name of their file, and of their directory.
_MATCH_RULES: tuple[Callable[[str, str], Hashable], ...] = (
    lambda path, fingerprint: (path, fingerprint),
    lambda path, fingerprint: fingerprint and (PureWindowsPath(path).parts[-2:], fingerprint),
    lambda path, fingerprint: fingerprint and (PureWindowsPath(path).name, fingerprint),
    lambda path, fingerprint: fingerprint,
    lambda path, fingerprint: path,
)


def match_recordings(X: Sequence[Utterance], records: Iterable[Record]) -> list[Match]:
    """Give each of `records`, which are in order of priority, to at most one recording."""
    matches = [Match(get_recording_path(each), compute_fingerprints(each)) for each in X]
    unmatched = {record.key: record for record in records}
    for rule in _MATCH_RULES:
        candidates: dict[Hashable, deque[str]] = defaultdict(deque)
        for record in unmatched.values():
            candidates[rule(record.cells["path"], record.fingerprint)].append(record.key)
        candidates.pop("", None)  # unreadable recordings have no content in common
        for index, match in enumerate(matches):
            if match.key:
                continue
            values = [rule(match.path, fingerprint) for fingerprint in match.fingerprints or [""]]
            keys = next(filter(None, map(candidates.get, values)), None)
            if keys:
                matches[index] = match._replace(key=keys.popleft())
                del unmatched[matches[index].key]
    return matches


def assign_new_keys(matches: Sequence[Match], store: ReportStore) -> list[Match]:
    """Give each recording without a record an unused key, which is the same in every run."""
    used_keys = set(store.records)
    results = []
    for match in matches:
        if not match.key:
            match = match._replace(key=_make_key(match, store.metadata.id, used_keys))
            used_keys.add(match.key)
        results.append(match)
    return results


def _make_key(match: Match, report_id: str, used_keys: Collection[str]) -> str:
    identity = next(iter(match.fingerprints), ""), PureWindowsPath(match.path).parts[-2:]
    keys = (report_id + compute_short_digest(identity, attempt) for attempt in count())
    return next(key for key in keys if key not in used_keys)
