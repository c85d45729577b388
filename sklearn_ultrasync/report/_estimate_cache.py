"""The disposable cache of unpooled estimates, keyed by content and by what changes an estimate.

An entry has a cheap key, from the model, the file sizes and the reading parameters, and a checksum
of all bytes. The checksum is remembered by path and modification time, and for a new recording it
is computed just after the estimate, when the operating system still has the files in memory.
"""

import copy
import hashlib
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import joblib

from .. import __version__
from ..alignment import Estimate
from ..exceptions import RecordingError
from ..io import ImageSequence, Recorder, get_file_version, translate_read_errors
from ..predictor import OffsetPredictor
from ..sources import Source
from ..utterance import Utterance
from ._database import Database

#: These parameters change the verdict or the speed, but no unpooled estimate.
_IRRELEVANT_PARAMETERS = {"n_jobs": None, "tolerance_ms": 1, "pool_sessions": False}
_TEXT_FIELDS = ("sound", "audio", "reason")
_CHUNK_BYTES = 1 << 20


class _EntryId(NamedTuple):
    key: str
    checksum: str


def compute_digest(value: object) -> str:
    """Return a digest of plain data."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


class EstimateCache:
    """The estimates of one model. New ones are held in memory until :meth:`commit`.

    Attributes
    ----------
    model_digest : str
        Of everything in the model that changes an unpooled estimate.
    identities : list of str
        For each recording, a digest of its paths and file versions; empty if it is unreadable.
    """

    def __init__(self, database: Database, model: OffsetPredictor, X: Sequence[Utterance]) -> None:
        self._database = database
        self._X = X
        self._tolerance_ms = model._check_tolerance()
        relevant_model = copy.copy(model).set_params(**_IRRELEVANT_PARAMETERS)
        self.model_digest = joblib.hash((__version__, relevant_model))
        self.identities = [_compute_identity(utterance) for utterance in X]
        (rows,) = database.read("SELECT identity, checksum FROM checksums")
        self._checksums: dict[str, str] = dict(rows)
        self._new_checksums: dict[str, str] = {}
        self._new_entries: dict[_EntryId, bytes] = {}
        self._used_ids: set[_EntryId] = set()

    def load_estimates(self) -> list[Estimate | None]:
        """Return the saved estimate of each recording, or None."""
        (rows,) = self._database.read("SELECT key, checksum, estimate FROM estimates")
        entries = _group_by_key(rows)
        return [self._find_estimate(index, entries) for index in range(len(self._X))]

    def load_estimate(self, index: int) -> Estimate | None:
        """Return the saved estimate of one recording, or None."""
        (rows,) = self._database.read(
            "SELECT key, checksum, estimate FROM estimates WHERE key = ?",
            parameters=(self._compute_key(index),),
        )
        return self._find_estimate(index, _group_by_key(rows))

    def _find_estimate(
        self, index: int, entries: Mapping[str, Mapping[str, bytes]]
    ) -> Estimate | None:
        key = self._compute_key(index)
        if key not in entries:
            return None
        try:
            entry_id = _EntryId(key, self._get_checksum(index))
            estimate = Estimate.from_json(zlib.decompress(entries[key][entry_id.checksum]).decode())
        except zlib.error, ValueError, TypeError, KeyError:  # absent, unreadable or damaged
            return None
        self._used_ids.add(entry_id)
        names = {placeholder: name for name, placeholder in _get_placeholders(self._X[index])}
        return self._set_tolerance(_replace_names(estimate, names))

    def _set_tolerance(self, estimate: Estimate) -> Estimate:
        places = [each._replace(estimate=self._set_tolerance(each[0])) for each in estimate.places]
        return replace(estimate, tolerance_ms=self._tolerance_ms, places=tuple(places))

    def put_estimate(self, index: int, estimate: Estimate) -> None:
        """Add the estimate of ``X[index]``, unless it is an error or the files have changed."""
        utterance = self._X[index]
        identity = self.identities[index]
        if estimate.status == "error" or not identity or _compute_identity(utterance) != identity:
            return
        try:
            entry_id = _EntryId(self._compute_key(index), self._get_checksum(index))
        except RecordingError:
            return
        portable = _replace_names(estimate, dict(_get_placeholders(utterance)))
        self._new_entries[entry_id] = zlib.compress(portable.to_json().encode(), level=1)
        self._used_ids.add(entry_id)

    def commit(self) -> None:
        """Save the new estimates."""
        if not (self._new_entries or self._new_checksums):
            return
        entries = [(*entry_id, content) for entry_id, content in self._new_entries.items()]
        with self._database.write() as connection:
            connection.executemany("REPLACE INTO estimates VALUES (?, ?, ?)", entries)
            connection.executemany(
                "REPLACE INTO checksums VALUES (?, ?)", self._new_checksums.items()
            )
        self._new_entries = {}
        self._new_checksums = {}

    def prune(self) -> None:
        """Delete the entries that have been neither loaded nor put."""
        (entry_ids,) = self._database.read("SELECT key, checksum FROM estimates")
        unused_ids = set(entry_ids) - self._used_ids
        unused_identities = [(each,) for each in self._checksums.keys() - set(self.identities)]
        with self._database.write() as connection:
            connection.executemany(
                "DELETE FROM estimates WHERE key = ? AND checksum = ?", unused_ids
            )
            connection.executemany("DELETE FROM checksums WHERE identity = ?", unused_identities)

    def _compute_key(self, index: int) -> str:
        utterance = self._X[index]
        if not self.identities[index]:
            return ""
        if not _is_in_files(utterance):
            return compute_digest((self.model_digest, self.identities[index]))
        try:
            sizes = [path.stat().st_size for path in _list_signal_files(utterance)]
        except OSError:
            return ""
        parameters = _get_parameters((utterance.ultrasound, utterance.audio))
        return compute_digest((self.model_digest, sizes, parameters))

    def _get_checksum(self, index: int) -> str:
        identity = self.identities[index]
        if identity not in self._checksums:
            files = _list_signal_files(self._X[index]) if _is_in_files(self._X[index]) else []
            checksum = compute_digest(list(map(_compute_file_crc, files)))
            self._checksums[identity] = checksum
            self._new_checksums[identity] = checksum
        return self._checksums[identity]


def _group_by_key(rows: Iterable[tuple]) -> dict[str, dict[str, bytes]]:
    entries: dict[str, dict[str, bytes]] = {}
    for key, checksum, content in rows:
        entries.setdefault(key, {})[checksum] = content
    return entries


def _list_files(source: Source) -> list[Path]:
    if isinstance(source, Recorder):
        return [file.path for file in source.files]
    if isinstance(source, ImageSequence):
        return [source.path / name for name in source.names]
    return list(source.paths)


def _list_signal_files(utterance: Utterance) -> list[Path]:
    return list(dict.fromkeys(_list_files(utterance.ultrasound) + _list_files(utterance.audio)))


def _is_in_files(utterance: Utterance) -> bool:
    return bool(utterance.ultrasound.paths and _list_files(utterance.audio))


def _compute_identity(utterance: Utterance) -> str:
    try:
        identities = (utterance.ultrasound.get_identity(), utterance.audio.get_identity())
    except RecordingError:
        return ""
    # The identity of a file is plain text, and fast to hash. An array's repr omits values.
    return compute_digest(identities if _is_in_files(utterance) else joblib.hash(identities))


def _get_parameters(value: object) -> object:
    """Return the fields of a source that say how to read its files, and not where they are."""
    if isinstance(value, Path):
        return None
    if isinstance(value, tuple):
        return [_get_parameters(item) for item in value]
    if isinstance(value, Source) and is_dataclass(value):
        names = [each.name for each in fields(value) if each.init]
        return type(value).__name__, [_get_parameters(getattr(value, name)) for name in names]
    return value


def _compute_file_crc(path: Path) -> int:
    with translate_read_errors(path):
        return _compute_crc(path, get_file_version(path))


@lru_cache(maxsize=64)  # the clips of a recorder share its files
def _compute_crc(path: Path, version: object) -> int:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            crc = zlib.crc32(chunk, crc)
    return crc


def _get_placeholders(utterance: Utterance) -> list[tuple[str, str]]:
    """Pair the path and the name of each of a recording's files with a placeholder."""
    paths = dict.fromkeys([*utterance.ultrasound.paths, *_list_files(utterance.audio)])
    return [
        pair
        for index, path in enumerate(paths)
        for pair in ((str(path), f"<path {index}>"), (path.name, f"<name {index}>"))
        if path.suffix or pair[0] != path.name  # a bare name could be a word of the reason
    ]


def _replace_names(estimate: Estimate, replacements: Mapping[str, str]) -> Estimate:
    if not replacements:
        return estimate
    longest_first = sorted(replacements, key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, longest_first)))
    texts: dict[str, Any] = {
        name: pattern.sub(lambda match: replacements[match[0]], getattr(estimate, name))
        for name in _TEXT_FIELDS
    }
    places = [
        each._replace(estimate=_replace_names(each.estimate, replacements))
        for each in estimate.places
    ]
    return replace(estimate, places=tuple(places), **texts)
