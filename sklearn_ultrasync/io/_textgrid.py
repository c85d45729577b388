"""Parse and format Praat TextGrids.

The long and the short text form are the same sequence of numbers, quoted strings and flags, and
everything else is a comment. The Python libraries lose signs and exponents and accept truncated
files, so the parser is implemented here.
"""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..exceptions import RecordingError

INTERVAL_TIER = "IntervalTier"
POINT_TIER = "TextTier"
_TIMES_PER_ENTRY = {INTERVAL_TIER: 2, POINT_TIER: 1}
_TOKEN = re.compile(
    r'"(?P<text>[^"]*+(?:""[^"]*+)*+)"'
    r"|(?P<number>[-+]?\.?\d[^\s!]*)"
    r"|<(?P<flag>exists|absent)>"
    r'|![^\r\n]*|[^\s"=]+'  # comments, and words such as xmin or [1]:
)


class Tier(NamedTuple):
    """A tier whose entries are (start, end, label) for intervals, or (time, label) for points."""

    kind: str
    name: str
    start: float
    end: float
    entries: list[tuple]


class _Tokenizer:
    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._matches = (match for match in _TOKEN.finditer(text) if match.lastgroup)

    def make_error(self, cause: str) -> RecordingError:
        return RecordingError(f"{self._path}: {cause}. Save it from Praat again, as a text file.")

    def read_token(self, kind: str) -> str:
        match = next(self._matches, None)
        if match is None:
            raise self.make_error("the TextGrid is cut off")
        if match.lastgroup != kind:
            line_number = match.string.count("\n", 0, match.start()) + 1
            raise self.make_error(f"the TextGrid needs a {kind} in line {line_number}")
        return match[kind].replace('""', '"')

    def read_number(self) -> float:
        token = self.read_token("number")
        try:
            number = float(token.replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.make_error(f"{token[:20]!r} is not a number")
        return number

    def check_exhausted(self) -> None:
        if next(self._matches, None):
            raise self.make_error("the TextGrid holds more entries than its sizes say")


def parse_textgrid(path: Path, text: str) -> list[Tier]:
    """Return all tiers of `text`, including empty entries. Error messages name `path`."""
    tokenizer = _Tokenizer(path, text.replace("\r\n", "\n").replace("\r", "\n"))
    is_text_file = "ooTextFile" in text[:200] and tokenizer.read_token("text")
    if not is_text_file or tokenizer.read_token("text") != "TextGrid":
        raise tokenizer.make_error("it is not a TextGrid in text form")
    tokenizer.read_number()  # xmin and xmax, which each tier repeats
    tokenizer.read_number()
    has_tiers = tokenizer.read_token("flag") == "exists"
    tier_count = int(tokenizer.read_number()) if has_tiers else 0
    tiers = [_parse_tier(tokenizer) for _ in range(tier_count)]
    tokenizer.check_exhausted()
    return tiers


def _parse_tier(tokenizer: _Tokenizer) -> Tier:
    kind = tokenizer.read_token("text")
    name = tokenizer.read_token("text")
    if kind not in _TIMES_PER_ENTRY:
        raise tokenizer.make_error("a tier holds neither intervals nor points")
    start = tokenizer.read_number()
    end = tokenizer.read_number()
    entry_count = int(tokenizer.read_number())
    entries = []
    for _ in range(entry_count):
        times = [tokenizer.read_number() for _ in range(_TIMES_PER_ENTRY[kind])]
        entries.append((*times, tokenizer.read_token("text")))
    return Tier(kind, name, start, end, entries)


def retime_tier(tier: Tier, map_time: Callable[[float], float]) -> Tier:
    """Apply `map_time` to all times but the tier's start, which an empty interval pads."""
    entries = [(*map(map_time, times), label) for *times, label in tier.entries]
    if tier.kind == INTERVAL_TIER and entries and entries[0][0] > tier.start:
        entries.insert(0, (tier.start, entries[0][0], ""))
    return tier._replace(end=map_time(tier.end), entries=entries)


def format_textgrid(tiers: list[Tier]) -> str:
    """Return a TextGrid of `tiers` in the long text form."""
    from praatio.utilities import textgrid_io

    keys = ("class", "name", "xmin", "xmax", "entries")
    textgrid = {
        "xmin": min((tier.start for tier in tiers), default=0),
        "xmax": max((tier.end for tier in tiers), default=1),
        "tiers": [dict(zip(keys, tier, strict=True)) for tier in tiers],
    }
    return textgrid_io.getTextgridAsStr(textgrid, "long_textgrid", includeBlankSpaces=False)
