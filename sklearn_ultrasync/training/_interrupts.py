"""The flag that distinguishes an interrupt signal from early stopping.

skorch callbacks stop a fit by raising KeyboardInterrupt. Python raises the same exception on
SIGINT, and the command line also on SIGTERM.
"""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Self

_INTERRUPT_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class InterruptFlag:
    """A context manager that sets `is_set` when a signal handler raises KeyboardInterrupt.

    It wraps the installed handlers, so their behaviour is unchanged, and restores them on exit.
    Python runs signal handlers only in the main thread: no signal can interrupt another thread,
    and there the flag stays unset.
    """

    def __init__(self) -> None:
        self.is_set = False
        self._original_handlers: dict[int, Callable[[int, FrameType | None], object]] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is not threading.main_thread():
            return self
        for signal_number in _INTERRUPT_SIGNALS:
            handler = signal.getsignal(signal_number)
            if callable(handler):  # SIG_DFL and SIG_IGN raise no exception
                self._original_handlers[signal_number] = handler
                signal.signal(signal_number, self._handle_signal)
        return self

    def __exit__(self, *exc_info: object) -> None:
        for signal_number, handler in self._original_handlers.items():
            signal.signal(signal_number, handler)

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        try:
            self._original_handlers[signal_number](signal_number, frame)
        except KeyboardInterrupt:
            self.is_set = True
            raise
