"""Parameter files (``X.param`` or ``XUS.txt``), which consist of ``Key=value`` lines."""

import codecs
import math
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ...exceptions import RecordingError
from ...limits import check_geometry
from ...sources import Sector
from .._files import read_bytes, read_text, translate_read_errors

_OFFSET_KEY = "TimeInSecsOfFirstFrame"
_FPS_KEY = "FramesPerSec"
#: AAA writes offsets with five decimals. Four more zeros mark a corrected offset in a dataset with
#: untrusted offsets; a further key would make other readers refuse the file.
_CORRECTED_PADDING = "0000"
_CORRECTED_OFFSET = re.compile(rf"-?\d+[.,]\d{{5}}{_CORRECTED_PADDING}")
#: The mark that release 0.4 wrote.
_CORRECTED_KEY = "OffsetCorrected"
_STANDARD_KEYS = (
    "NumVectors",
    "PixPerVector",
    "ZeroOffset",
    "BitsPerPixel",
    "Angle",
    "PixelsPerMm",
    "Kind",
    _FPS_KEY,
    _OFFSET_KEY,
)
_STANDARD_KEYS_BY_LOWER_CASE = {key.lower(): key for key in _STANDARD_KEYS}
_MAX_OFFSET_S = 86_400  # a larger value is treated as missing
_MAX_HALF_ANGLE_RAD = 1.57


@dataclass(frozen=True)
class Parameters:
    """The content of a parameter file.

    Attributes
    ----------
    scanlines, samples : int
        The shape of a frame.
    fps : float
        The frame rate.
    offset_ms : float or None
        The stored offset.
    sector : Sector
        The geometry of the scanlines.
    corrected : bool
        Whether the file is marked as corrected by this package.
    samples_per_mm : float
        The scale along a scanline, or 0 if it is unknown.
    """

    scanlines: int
    samples: int
    fps: float
    offset_ms: float | None
    sector: Sector
    corrected: bool = False
    samples_per_mm: float = 0.0


def _find_entries(text: str, key: str) -> list[re.Match[str]]:
    line_start = r"(?<![^\r\n])"
    spaces = r"[^\S\r\n]*"
    pattern = rf"{line_start}{spaces}{key}{spaces}={spaces}(?P<value>(?:[^\r\n]*\S)?)"
    return list(re.finditer(pattern, text, flags=re.IGNORECASE))


def _find_values(text: str, key: str) -> list[str]:
    return _index_values(text).get(key.lower(), [])


@lru_cache(maxsize=1)  # one file is searched for many keys
def _index_values(text: str) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for line in re.split(r"[\r\n]+", text):
        key, equals_sign, value = line.partition("=")
        if equals_sign:
            values.setdefault(key.strip().lower(), []).append(value.strip())
    return values


def _normalize_number(value: str) -> str:
    return value.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-")


def _parse_number(value: str) -> float | None:
    try:
        number = float(_normalize_number(value))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _find_number(text: str, key: str) -> float | None:
    """Return the value of `key`, or None if it is missing, not a number or ambiguous."""
    numbers = set(map(_parse_number, _find_values(text, key)))
    return numbers.pop() if len(numbers) == 1 else None


def _require_number(path: Path, text: str, key: str, *, integer: bool = True) -> float:
    values = _find_values(text, key)
    if not values:
        raise RecordingError(f"{path}: there is no line {key}=. Export the recording again.")
    number = _find_number(text, key)
    if number is None or number <= 0 or (integer and number % 1):
        expected = "whole number" if integer else "number"
        actual = " and ".join(repr(value[:20]) for value in values[:3])
        raise RecordingError(f"{path}: {key} must be one positive {expected}, not {actual}.")
    return number


def read_parameters(path: Path) -> Parameters:
    """Read and check a parameter file.

    Parameters
    ----------
    path : pathlib.Path
        The file.

    Returns
    -------
    Parameters
        Its content. A stored offset that is missing or not a number becomes None.
    """
    text, _ = read_text(path)
    if not text.strip():
        raise RecordingError(f"{path}: the parameter file is empty.")
    scanlines = _require_number(path, text, "NumVectors")
    samples = _require_number(path, text, "PixPerVector")
    fps = _require_number(path, text, _FPS_KEY, integer=False)
    check_geometry(path, scanlines, samples, fps)
    if _find_values(text, "BitsPerPixel"):
        bit_depth = _require_number(path, text, "BitsPerPixel")
        if bit_depth != 8:
            raise RecordingError(f"{path}: BitsPerPixel is {bit_depth:g}, and only 8 can be read.")

    half_angle = (_find_number(text, "Angle") or 0) * (scanlines - 1) / 2
    near_radius = max(_find_number(text, "ZeroOffset") or 0, 0)
    sector = Sector()
    if 0 < half_angle < _MAX_HALF_ANGLE_RAD:
        sector = Sector(half_angle, near_radius / (near_radius + samples))

    offset_s = _find_number(text, _OFFSET_KEY)
    offset_ms = None
    if offset_s is not None and abs(offset_s) < _MAX_OFFSET_S:
        offset_ms = round(offset_s * 1000, 6)
    is_padded = any(map(_CORRECTED_OFFSET.fullmatch, _find_values(text, _OFFSET_KEY)))
    corrected = is_padded or _find_number(text, _CORRECTED_KEY) == 1
    scale = _find_number(text, "PixelsPerMm") or 0.0
    return Parameters(int(scanlines), int(samples), fps, offset_ms, sector, corrected, scale)


def format_parameters(parameters: Parameters) -> bytes:
    """Format a new parameter file as AAA does.

    Parameters
    ----------
    parameters : Parameters
        The values.

    Returns
    -------
    bytes
        The content of the file.
    """
    sector = parameters.sector
    lines = [
        f"NumVectors={parameters.scanlines}",
        f"PixPerVector={parameters.samples}",
        f"ZeroOffset={parameters.samples * sector.near / (1 - sector.near):.0f}",
        "BitsPerPixel=8",
        f"Angle={2 * sector.half_angle / (parameters.scanlines - 1):.5f}",
        "Kind=0",
        f"PixelsPerMm={parameters.samples_per_mm:.3f}",
        f"{_FPS_KEY}={parameters.fps:.3f}",
    ]
    if parameters.offset_ms is not None:
        lines.append(f"{_OFFSET_KEY}={parameters.offset_ms / 1000:.5f}")
    return "".join(f"{line}\r\n" for line in lines).encode()


def _parse_standard_line(line: str) -> tuple[str, str] | None:
    """Return the key and value in AAA's notation, or None. Other lines can identify a client."""
    key, _, value = line.partition("=")
    standard_key = _STANDARD_KEYS_BY_LOWER_CASE.get(key.strip().lower())
    if standard_key is None or _parse_number(value) is None:
        return None
    return standard_key, _normalize_number(value)


def format_standard_parameters(path: Path) -> bytes:
    """Return only AAA's own lines of a file, in AAA's notation and encoding."""
    text, _ = read_text(path)
    values = dict(filter(None, map(_parse_standard_line, text.splitlines())))
    parameters = read_parameters(path)
    if parameters.corrected and parameters.offset_ms is not None:
        values[_OFFSET_KEY] = _format_offset(parameters.offset_ms, marked=True)
    lines = [f"{key}={value}" for key, value in values.items()]
    if text.endswith(("\r", "\n")):
        lines.append("")
    return _detect_newline(text).join(lines).encode()


def _format_offset(offset_ms: float, *, marked: bool) -> str:
    return f"{offset_ms / 1000:.5f}{_CORRECTED_PADDING if marked else ''}"


def format_corrected_parameters(
    path: Path, offset_ms: float, fps: float | None = None, *, marked: bool = False
) -> bytes:
    """Replace the timing in a parameter file, and drop the lines that are not AAA's own.

    Every other byte is preserved.

    Parameters
    ----------
    path : pathlib.Path
        The original file, which is not modified.
    offset_ms : float
        The new offset.
    fps : float, optional
        The new frame rate.
    marked : bool, default=False
        Whether to mark the offset as corrected, by writing it with nine decimals.

    Returns
    -------
    bytes
        The content of the corrected file.
    """
    text, encoding = read_text(path)
    content = read_bytes(path)
    if content.startswith(codecs.BOM_UTF16_BE):
        encoding = "utf_16_be"  # the codec utf_16 reads either byte order but writes only one
    with translate_read_errors(path, UnicodeError):
        encoded_text = text.encode(encoding)
    if not content.endswith(encoded_text):
        raise RecordingError(f"{path}: it holds bytes that are not text. Export it again.")
    values = {_OFFSET_KEY: _format_offset(offset_ms, marked=marked)}
    if fps:
        values[_FPS_KEY] = f"{fps:.3f}"
    decimal_separator = _detect_decimal_separator(text)
    for key, value in values.items():
        text = _replace_value(text, key, value.replace(".", decimal_separator))
    lines = text.splitlines(keepends=True)
    text = "".join(line for line in lines if not line.strip() or _parse_standard_line(line))
    byte_order_mark = content.removesuffix(encoded_text)
    return byte_order_mark + text.encode(encoding)


def _detect_newline(text: str) -> str:
    return next((newline for newline in ("\r\n", "\n", "\r") if newline in text), "\r\n")


def _detect_decimal_separator(text: str) -> str:
    for key in (_OFFSET_KEY, _FPS_KEY, "Angle"):
        for value in _find_values(text, key):
            for separator in ",.":
                if separator in value:
                    return separator
    return "."


def _replace_value(text: str, key: str, value: str) -> str:
    """Set every entry of `key`, or append one if there is none."""
    entries = _find_entries(text, key)
    if not entries:
        body = text.rstrip("\r\n")
        return f"{body}{_detect_newline(text)}{key}={value}{text[len(body) :]}"
    parts = []
    position = 0
    for entry in entries:
        parts += [text[position : entry.start("value")], value]
        position = entry.end()
    return "".join(parts) + text[position:]
