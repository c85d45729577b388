"""The ``ultrasync`` command. It parses arguments, calls the library and prints the results."""

import gc
import pkgutil
import signal
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from ..exceptions import UsageError, is_out_of_memory
from ._output import print_message
from ._parser import build_parser

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130

#: The handler of each command, as ``module:function``. It takes the parsed arguments and returns
#: whether all work succeeded. Handlers are imported on demand, because their libraries take
#: seconds to load and ``--help`` needs none of them.
_HANDLERS = {
    "sync": "_sync:run_sync",
    "review": "_review:run_review",
    "apply": "_apply:run_apply",
    "export": "_export:run_export",
    "preview": "_preview:run_preview",
    "train": "_training:run_train",
    "evaluate": "_training:run_evaluate",
    "reproduce": "_training:run_reproduce",
    "gestures": "_gestures:run_gestures",
    "demo": "_demo:run_demo",
}
_RESUMABLE_COMMANDS = ("sync", "train", "review", "apply")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command.

    Parameters
    ----------
    argv : sequence of str, optional
        The command and its arguments. By default those of the process.

    Returns
    -------
    int
        The exit code: 0 for success, 1 if any work failed, 2 for a usage error and 130 after an
        interrupt.
    """
    arguments = build_parser().parse_args(argv)
    if threading.current_thread() is threading.main_thread():
        # Raise KeyboardInterrupt on SIGTERM too, so that cleanup handlers run.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            # A program that passes argv keeps its own garbage collector settings.
            with _freeze_new_objects() if argv is None else nullcontext():
                handler = _import_handler(arguments.command)
            return EXIT_SUCCESS if handler(arguments) else EXIT_FAILURE
    except KeyboardInterrupt:
        message = "Stopped."
        if arguments.command in _RESUMABLE_COMMANDS and arguments.output:
            message += " Run the same command to go on."
        print_message(message, file=sys.stderr)
        return EXIT_INTERRUPTED
    except Exception as error:
        if is_out_of_memory(error):
            message = "Out of memory. Close other programs, or try --jobs 1."
            exit_code = EXIT_FAILURE
        elif isinstance(error, UsageError | ImportError):
            message = str(error)
            exit_code = EXIT_USAGE_ERROR
        elif isinstance(error, OSError | ValueError):
            message = str(error)
            exit_code = EXIT_FAILURE
        else:
            raise
        print_message(f"ultrasync {arguments.command}: {message}", file=sys.stderr)
        return exit_code


def _import_handler(command: str) -> Callable[[Namespace], bool]:
    return pkgutil.resolve_name(f"{__name__}.{_HANDLERS[command]}")


def _print_warning(message: Warning | str, *args: object, **kwargs: object) -> None:
    print_message(f"Warning: {message}", file=sys.stderr)


@contextmanager
def _freeze_new_objects() -> Iterator[None]:
    """Exempt all objects from garbage collection. Scanning the libraries' takes a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
