"""The text of a decision: formatting, parsing and validation."""

import math
import re
from decimal import Decimal

from ..limits import MAX_MINUTES, MAX_OFFSET_MS, MAX_RECORDER_HOURS
from ..time_map import Break, TimeMap
from ._rows import ReadOnlyRow

#: A keyword, an offset in ms, a whole time map, or the text of one of these. Empty means none.
type Decision = str | float | TimeMap

KEYWORDS = ("", "estimate", "stored", "discard")
_MS_PER_HOUR = 3_600_000
_MAX_DRIFT = 1.0
_NUMBER = r"([+-]?\d+(?:[.,]\d+)?)"
_NUMBER_PATTERN = re.compile(rf"{_NUMBER}\s*(?:ms)?")
#: In 1,234 or 1.234 the separator may mark decimals or thousands, depending on the locale.
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_OFFSET_PATTERN = re.compile(rf"(?:offset\s*)?{_NUMBER}\s*(?:ms)?")
_DRIFT_PATTERN = re.compile(rf"drift\s*{_NUMBER}\s*%")
_JUMP_PATTERN = re.compile(rf"jump\s*{_NUMBER}\s*ms\s*at\s*{_NUMBER}\s*s")
_TIME_MAP_EXAMPLE = "offset 412.5 ms | drift +0.1% | jump +450 ms at 3.2 s"


def format_time_map(time_map: TimeMap) -> str:
    """Return the text that :func:`parse_time_map` converts to exactly `time_map`.

    Examples
    --------
    >>> format_time_map(TimeMap(412.5, 0.0012, (Break(3.2, 450),)))
    'offset 412.5 ms | drift +0.12% | jump +450 ms at 3.2 s'
    """
    parts = [f"offset {_to_decimal(time_map.offset_ms):f} ms"]
    if time_map.drift:
        parts.append(f"drift {_to_decimal(time_map.drift).scaleb(2):+f}%")
    for at_s, jump_ms in time_map.breaks:
        parts.append(f"jump {_to_decimal(jump_ms):+f} ms at {_to_decimal(at_s):f} s")
    return " | ".join(parts)


def _to_decimal(value: float) -> Decimal:
    """Return the shortest decimal number that converts back to `value`."""
    return Decimal(repr(float(value) + 0.0)).normalize()  # adding 0.0 converts -0.0 to 0.0


def is_time_map_text(text: str) -> bool:
    """Return whether a decision spells a whole time map, and not a keyword or a bare offset."""
    return text.startswith("offset") or "|" in text


def parse_time_map(text: str) -> TimeMap:
    """Parse the lower-case form of :func:`format_time_map`, with either decimal mark."""
    error = ValueError(f"the decision {text[:80]!r} is not of the form {_TIME_MAP_EXAMPLE!r}")
    first_part, *other_parts = (part.strip() for part in text.split("|"))
    offset_match = _OFFSET_PATTERN.fullmatch(first_part)
    if not offset_match:
        raise error
    drift = 0.0
    breaks = []
    for part in other_parts:
        drift_match = _DRIFT_PATTERN.fullmatch(part)
        jump_match = _JUMP_PATTERN.fullmatch(part)
        if drift_match and not drift:
            drift = float(_parse_decimal(drift_match[1]).scaleb(-2))
        elif jump_match:
            jump_ms, at_s = (float(_parse_decimal(number)) for number in jump_match.groups())
            breaks.append(Break(at_s, jump_ms))
        else:
            raise error
    breaks.sort(key=lambda each: each.at_s)
    return TimeMap(float(_parse_decimal(offset_match[1])), drift, tuple(breaks))


def _parse_decimal(number: str) -> Decimal:
    return Decimal(number.replace(",", "."))


def check_decision(decision: Decision, row: ReadOnlyRow) -> str:
    """Validate a decision, and normalise its text.

    Parameters
    ----------
    decision : str, float or alignment.TimeMap
        ``"estimate"``, ``"stored"``, ``"discard"``, an offset in ms, a time map or its text, or
        empty for no decision.
    row : mapping
        The report row that it applies to.

    Returns
    -------
    str
        The keyword in lower case, the offset with at most one decimal, or the exact time map.

    Raises
    ------
    ValueError
        If the decision is invalid for this row. The message is for the user who typed it.

    Examples
    --------
    >>> row = {"offset_ms": 400.0, "stored_ms": 0.0, "audio": ""}
    >>> check_decision(" Estimate", row)
    'estimate'
    >>> check_decision("-412,5 ms", row)
    '-412.5'
    >>> check_decision("300 | Jump 450ms at 3,2s", row)
    'offset 300 ms | jump +450 ms at 3.2 s'
    """
    if isinstance(decision, TimeMap):
        decision = format_time_map(decision)
    text = decision if isinstance(decision, str) else f"{decision:.1f}"
    text = text.strip().lstrip("'").casefold().replace("\N{MINUS SIGN}", "-")
    if text == "estimate" and math.isnan(row["offset_ms"]):
        raise ValueError("the decision is 'estimate', but there is none. Type an offset in ms")
    if text == "stored" and math.isnan(row["stored_ms"]):
        raise ValueError("the decision is 'stored', but no offset is. Type an offset in ms")
    if text in KEYWORDS:
        return text
    if is_time_map_text(text):
        time_map = parse_time_map(text)
        _check_limits(time_map, text, row)
        return format_time_map(time_map)
    offset_ms = round(_parse_offset(text), 1)
    _check_limits(TimeMap(offset_ms), text, row)
    return f"{_to_decimal(offset_ms):f}"


def _parse_offset(text: str) -> float:
    match = _NUMBER_PATTERN.fullmatch(text)
    if not match:
        raise ValueError(
            f"the decision {text[:40]!r} is not estimate, stored, discard or an offset in ms"
        )
    number = match[1]
    if _AMBIGUOUS_NUMBER_PATTERN.fullmatch(number):
        raise ValueError(f"the decision {text!r} could mean thousands. Type whole milliseconds")
    return float(_parse_decimal(number))


def _check_limits(time_map: TimeMap, text: str, row: ReadOnlyRow) -> None:
    subject = f"the decision {text[:80]!r}"
    may_be_in_long_audio = row["audio"] or math.isnan(row["stored_ms"])
    limit_ms = _MS_PER_HOUR * MAX_RECORDER_HOURS if may_be_in_long_audio else MAX_OFFSET_MS
    if abs(time_map.offset_ms) > limit_ms:
        raise ValueError(f"{subject} is more than {limit_ms} ms from 0")
    if not -_MAX_DRIFT < time_map.drift <= _MAX_DRIFT:
        raise ValueError(f"{subject} has a drift outside ±{_MAX_DRIFT:.0%}")
    max_duration_s = 60 * MAX_MINUTES
    if not all(0 <= at_s <= max_duration_s for at_s, _ in time_map.breaks):
        raise ValueError(f"{subject} has a jump at a time outside 0 to {max_duration_s} s")
    if sum(abs(jump_ms) for _, jump_ms in time_map.breaks) > 1000 * max_duration_s:
        raise ValueError(f"{subject} has jumps of more than {MAX_MINUTES} minutes in all")
