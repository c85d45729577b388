"""The SQLite file beside a report: its schema, and transactions with translated errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..exceptions import OutputError, UsageError
from ..io import translate_write_errors

_FORMAT_VERSION = 1
_BUSY_TIMEOUT_S = 30.0
#: The default rollback journal is kept, because a write-ahead log fails on network shares.
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE metadata (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE recordings (key TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE revisions (name TEXT PRIMARY KEY, cells TEXT NOT NULL);
CREATE TABLE decisions (
    sequence INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    cells TEXT NOT NULL,
    source TEXT NOT NULL,
    saved_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE TRIGGER forbid_update BEFORE UPDATE ON decisions
    BEGIN SELECT RAISE(ABORT, 'decisions is append-only'); END;
CREATE TRIGGER forbid_delete BEFORE DELETE ON decisions
    BEGIN SELECT RAISE(ABORT, 'decisions is append-only'); END;
CREATE TABLE estimates (
    key TEXT, checksum TEXT, estimate BLOB NOT NULL, PRIMARY KEY (key, checksum)
);
CREATE TABLE checksums (identity TEXT PRIMARY KEY, checksum TEXT NOT NULL);
PRAGMA user_version = {_FORMAT_VERSION};
COMMIT;
"""
_CORRUPTION_ERRORS = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class Database:
    """A file that is open only during a transaction, so that Windows can copy or move it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, *queries: str, parameters: tuple[str, ...] = ()) -> list[list[tuple]]:
        """Return the rows of each query from one snapshot. A missing file has no rows."""
        if self.path.exists():
            with self._connect() as connection:
                connection.execute("BEGIN")
                if self._has_schema(connection):
                    return [connection.execute(query, parameters).fetchall() for query in queries]
        return [[] for _ in queries]

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection, and commit all of its statements or none."""
        with translate_write_errors(self.path):
            if not self.path.exists():
                self.path.touch(0o600)  # it takes the mode of the CSV file once that exists
        with self._connect() as connection:
            if not self._has_schema(connection):
                connection.executescript(_SCHEMA)
            with connection:
                yield connection

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=_BUSY_TIMEOUT_S)) as connection:
                yield connection
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "") in _CORRUPTION_ERRORS:
                raise UsageError(
                    f"{self.path} is damaged ({error}). Delete it: the decisions and notes are "
                    "then restored from the report."
                ) from error
            cause = str(error)[:1].upper() + str(error)[1:]
            raise OutputError(None, cause, str(self.path)) from error

    def _has_schema(self, connection: sqlite3.Connection) -> bool:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > _FORMAT_VERSION:
            raise UsageError(f"{self.path} has format {version}, which needs a newer ultrasync.")
        return bool(version)
