"""Prompt files: a prompt line, a timestamp line and an optional client line.

A client's name must never be returned as a prompt, so only files in AAA's layout yield one, and
only if their first line does not resemble a name.
"""

import re
import warnings
from datetime import datetime
from pathlib import Path

from ...exceptions import RecordingWarning
from .._files import read_text
from ._names import resembles_name

_MAX_LINE_LENGTH = 1000
_ANONYMOUS_CLIENT = "0,"
_PLACEHOLDER_TIME = datetime(2000, 1, 1)
_MONTH = r"[^\W\d_]{3,10}\.?"
_DATE = (
    rf"\d{{1,4}}[-./ ]+(?:\d{{1,2}}|{_MONTH})[-./, ]+\d{{1,4}}\.?|{_MONTH} \d{{1,2}},? \d{{2,4}}"
)
_TIME = r"\d{1,2}[:.]\d\d[:.]\d\d(?:[.,]\d+)?(?:\s?[ap]\.?\s?m\.?)?"
_TIMESTAMP = re.compile(rf"(?:{_DATE})(?:,?\s+|T){_TIME}", re.IGNORECASE)
_FORM_FIELD = re.compile(r"\t|^\W*\w[\w ]*[:=]\s|\b(?:client|patient|name)\s*[:=]", re.IGNORECASE)
_PADDING = re.compile("[\x00\x1a]")  # of fixed-width fields, and the DOS end of file
_SPACE = re.compile(r"[^\S\t]")  # such as a no-break space; a tab marks a table
_WORD = re.compile(r"[^\W_]+")
_PLAIN_WORDS = re.compile(r"[^\d,_]+")  # AAA writes a client as "family name, given name"


def read_prompt(path: Path) -> str:
    """Read the prompt, and no other text, from a prompt file.

    Parameters
    ----------
    path : pathlib.Path
        The file.

    Returns
    -------
    str
        The prompt, or an empty string if the first line could be a client's name.
    """
    text, _ = read_text(path)
    return _select_prompt(path, [_SPACE.sub(" ", line) for line in _split_lines(text)])


def _split_lines(text: str) -> list[str]:
    lines = (line.strip() for line in _PADDING.sub("", text).splitlines())
    return [line for line in lines if line]


def _select_prompt(path: Path, lines: list[str]) -> str:
    if len(lines) not in (2, 3) or max(map(len, lines)) > _MAX_LINE_LENGTH:
        return ""
    prompt, timestamp = lines[:2]
    client = lines[2] if len(lines) == 3 else ""
    if not _TIMESTAMP.fullmatch(timestamp) or _FORM_FIELD.search(prompt):
        return ""
    if _could_name_client(prompt, client):
        warnings.warn(
            f"{path}: its first line could be a name, so it is not used as the prompt.",
            RecordingWarning,
            stacklevel=2,
        )
        return ""
    return prompt


def read_prompt_bytes(path: Path) -> bytes:
    """Return :func:`read_prompt` with the bytes that it has in the file, or as UTF-8 if UTF-16."""
    if not read_prompt(path):
        return b""
    text, encoding = read_text(path)
    return _split_lines(text)[0].encode("utf-8" if encoding.startswith("utf") else encoding)


def format_prompt(prompt: str | bytes, timestamp: datetime | None = None) -> bytes:
    """Format a prompt file as AAA does, with a placeholder client.

    Parameters
    ----------
    prompt : str or bytes
        The first line. A string is encoded as UTF-8.
    timestamp : datetime, optional
        The second line, which should be a placeholder. By default the start of 2000.

    Returns
    -------
    bytes
        The content of the file.
    """
    first_line = prompt.encode() if isinstance(prompt, str) else prompt
    timestamp_line = f"{timestamp or _PLACEHOLDER_TIME:%d/%m/%Y %H:%M:%S}"
    return first_line + f"\r\n{timestamp_line}\r\n{_ANONYMOUS_CLIENT}".encode()


def _extract_words(line: str) -> set[str]:
    return {word for word in _WORD.findall(line.casefold()) if len(word) > 1}


def _could_name_client(prompt: str, client: str) -> bool:
    if _extract_words(prompt) & _extract_words(client) or prompt.casefold() == client.casefold():
        return True
    # Another program could write the client first and the prompt last.
    is_last_line_a_prompt = client.islower() and _PLAIN_WORDS.fullmatch(client)
    if is_last_line_a_prompt and not prompt.islower():
        return True
    return resembles_name(prompt)
