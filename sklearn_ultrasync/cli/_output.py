"""Terminal output. This module imports no numerical library."""

import os
import re
import sys
from collections.abc import Iterable
from typing import TextIO

#: The maximum number of recordings that a command lists individually.
MAX_LISTED_RECORDINGS = 20

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def print_message(text: str, file: TextIO | None = None) -> None:
    """Print `text` with ``?`` for each control character and each unencodable character.

    A file name in `text` can thus neither inject an escape sequence nor raise an encoding error.
    """
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    printable = _CONTROL_CHARACTERS.sub("?", text)
    encodable = printable.encode(encoding, "replace").decode(encoding)
    try:
        print(encodable, file=file, flush=True)
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. The command must still write its files.
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), file.fileno())


def print_errors(errors: Iterable[str]) -> None:
    """Print the message of each output that failed to standard error."""
    for error in errors:
        print_message(f"Not done: {error}", file=sys.stderr)
