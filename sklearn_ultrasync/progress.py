"""Progress reporting: a bar on a terminal, and a few lines in a redirected log."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from tqdm.auto import tqdm

#: A redirected log gets one line for each of this many equal parts of the work.
_LOG_LINE_COUNT = 4


class _ProgressBar(tqdm):
    """A bar without tqdm's monitor thread: prediction forks only from a single-threaded process."""

    monitor_interval = 0


class ProgressReporter:
    """Context manager that reports the progress of one task on standard error.

    Parameters
    ----------
    description : str
        The task, such as ``"Synchronising"``.
    unit : str
        What is counted, in the plural.
    enabled : bool, default=True
        False reports nothing.
    """

    def __init__(self, description: str, unit: str, *, enabled: bool = True) -> None:
        self._description = description
        self._unit = unit
        is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._writes_log = enabled and not is_interactive
        self._logged_part = 0
        self._bar = None
        if enabled and is_interactive:
            # Without the monitor, an adaptive `miniters` could stall the bar after a fast start.
            self._bar = _ProgressBar(desc=description, unit=f" {unit}", leave=False, miniters=1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def update(
        self, done_count: int, total_count: int, metrics: Mapping[str, float] | None = None
    ) -> None:
        """Report that `done_count` of `total_count` items are finished, with any `metrics`."""
        details = ", ".join(f"{name}={value:.3g}" for name, value in (metrics or {}).items())
        if self._bar is not None:
            self._bar.total = total_count
            self._bar.set_postfix_str(details, refresh=False)
            self._bar.update(done_count - self._bar.n)
        part = _LOG_LINE_COUNT * done_count // max(total_count, 1)
        if self._writes_log and part > self._logged_part:
            self._logged_part = part
            line = f"{self._description}: {done_count} of {total_count} {self._unit}. {details}"
            print(line.rstrip(), file=sys.stderr, flush=True)

    def close(self) -> None:
        """Remove the bar from the terminal."""
        if self._bar is not None:
            self._bar.close()


def track_progress[Item](
    items: Iterable[Item], total_count: int, description: str, *, enabled: bool = True
) -> Iterator[Item]:
    """Yield `items`, one for each of `total_count` recordings, and report the progress."""
    with ProgressReporter(description, "recordings", enabled=enabled) as reporter:
        reporter.update(0, total_count)
        for done_count, item in enumerate(items, 1):
            reporter.update(done_count, total_count)
            yield item
