"""Write the data set of a review in a thread, and tell whether it is still up to date."""

import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import flask

from ..report import summarise_manifest
from ._review import Review

#: The cells of a row that determine whether and how its recording is written.
_OUTPUT_CELLS = ("decision", "action", "offset_ms", "corrected_fps", "breaks", "audio")


@dataclass
class _ExportStatus:
    """The progress of an export. `message` is empty until the export ends."""

    output_directory: str
    completed_count: int = 0
    total_count: int = 0
    message: str = ""
    failed: bool = False

    def update_progress(self, completed_count: int, total_count: int) -> None:
        self.completed_count = completed_count
        self.total_count = total_count


class BackgroundExporter:
    """Writes one data set at a time, while the page polls :meth:`get_status`."""

    def __init__(self, review: Review) -> None:
        self._review = review
        self._status: _ExportStatus | None = None
        self._exported_cells = ""
        self._lock = threading.Lock()

    def start(self, output_directory: str) -> None:
        """Start an export, or abort the request with status 409 if one is running."""
        if not self._lock.acquire(blocking=False):
            flask.abort(409, "A data set is being written already.")
        self._status = _ExportStatus(output_directory)
        threading.Thread(target=self._run_export, args=(self._status,), daemon=True).start()

    def get_status(self) -> dict[str, Any] | None:
        """Return the fields of the last export's status and ``is_outdated``, if there was one."""
        if self._status is None:
            return None
        fields = asdict(self._status)
        has_succeeded = bool(fields["message"]) and not fields["failed"]
        is_outdated = has_succeeded and self._format_output_cells() != self._exported_cells
        return fields | {"is_outdated": is_outdated}

    def _format_output_cells(self) -> str:
        """Return text, because NaN is unequal to itself."""
        return repr([[row[name] for name in _OUTPUT_CELLS] for row in self._review.rows])

    def _run_export(self, status: _ExportStatus) -> None:
        # These values remain after an unexpected exception, whose traceback the thread prints.
        message = "It could not be written. The terminal says why."
        failed = True
        try:
            self._review.pool_sessions()
            self._exported_cells = self._format_output_cells()
            manifest = self._review.apply(Path(status.output_directory), status.update_progress)
            message = summarise_manifest(manifest)
            failed = bool((manifest["result"] == "failed").any())
        except (OSError, ValueError) as error:
            message = str(error)
        finally:
            self._lock.release()
            status.failed = failed
            status.message = message  # last, because it signals the end to the page
