"""Read, retime and write labels on the audio clock: Praat TextGrids, HTK and ELAN files."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..exceptions import RecordingError
from ._elan import format_elan_copy, parse_elan
from ._files import read_bytes, read_text
from ._outputs import write_atomically
from ._textgrid import INTERVAL_TIER, POINT_TIER, Tier, format_textgrid, parse_textgrid, retime_tier

LABEL_SUFFIXES = (".TextGrid", ".lab", ".eaf")
_MAX_BYTES = 50_000_000
_HTK_TICKS_PER_S = 1e7
_PHONE_TIER_NAMES = ("phones", "phone", "phonemes", "phoneme", "segments", "segment", "mau")
_TIME_DECIMALS = 5


class Interval(NamedTuple):
    """A label with its start and end in seconds."""

    start: float
    end: float
    label: str


def read_labels(path: str | os.PathLike[str], tier: str | None = None) -> list[Interval]:
    """Read the labelled intervals of a TextGrid, a ``.lab`` file or an ELAN ``.eaf`` file.

    Parameters
    ----------
    path : path-like
        The file.
    tier : str, optional
        The tier of a TextGrid or an ELAN file. By default its only interval tier, or else the one
        named for phones or segments.

    Returns
    -------
    list of Interval
        The start and end in seconds, and the label, of each interval that has a label.
    """
    path = Path(path)
    return select_intervals(path, read_tiers(path), tier)


def read_tiers(path: Path) -> list[Tier]:
    """Read all tiers of a label file.

    Parameters
    ----------
    path : pathlib.Path
        A TextGrid, a ``.lab`` file or an ELAN file.

    Returns
    -------
    list of Tier
        With any empty entries. A ``.lab`` file has one tier, named ``phones``.
    """
    text, _ = read_text(path, _MAX_BYTES)
    if path.suffix.lower() == ".eaf":
        return parse_elan(path, text)
    if path.suffix.lower() == ".lab":
        lines = _parse_htk_labels(path, text)
        entries: list[tuple] = [(start, end, fields.split()[0]) for start, end, fields in lines]
        return [
            Tier(INTERVAL_TIER, "phones", 0, max((end for _, end, _ in lines), default=0), entries)
        ]
    return parse_textgrid(path, text)


def select_intervals(path: Path, tiers: list[Tier], tier_name: str | None = None) -> list[Interval]:
    """Return the labelled intervals of one tier, as :func:`read_labels` does.

    Parameters
    ----------
    path : pathlib.Path
        The file, for error messages. The tier of a ``.lab`` file matches any name.
    tiers : list of Tier
        The result of :func:`read_tiers`.
    tier_name : str, optional
        See :func:`read_labels`.

    Returns
    -------
    list of Interval
        Those that have a label, which is in Unicode's composed form.
    """
    entries = _select_tier(
        path, tiers, None if path.suffix.lower() == ".lab" else tier_name
    ).entries
    return [
        Interval(start, end, unicodedata.normalize("NFC", label.strip()))
        for start, end, label in entries
        if label.strip()
    ]


def _parse_htk_labels(path: Path, text: str) -> list[Interval]:
    """Return an interval for each line, whose label is all the fields after the two times."""
    intervals = []
    for line_number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        try:
            start, end, fields = line.strip().split(maxsplit=2)
            start_s = int(start) / _HTK_TICKS_PER_S
            end_s = int(end) / _HTK_TICKS_PER_S
        except ValueError, OverflowError:
            raise RecordingError(
                f"{path}: line {line_number} is not 'start end label' with times in whole units "
                "of 100 ns. (TaL's .lab files hold transcripts, not phones.)"
            ) from None
        intervals.append(Interval(start_s, end_s, fields))
    return intervals


def _select_tier(path: Path, tiers: list[Tier], tier_name: str | None) -> Tier:
    by_name = {tier.name: tier for tier in tiers if tier.kind == INTERVAL_TIER}
    if tier_name is not None:
        matches = [name for name in by_name if name == tier_name]
    elif len(by_name) == 1:
        matches = list(by_name)
    else:
        matches = [name for name in by_name if name.lower() in _PHONE_TIER_NAMES]
    if len(matches) != 1:
        missing = "single phone tier" if tier_name is None else f"interval tier named {tier_name!r}"
        raise RecordingError(f"{path}: there is no {missing}. Pass tier= one of {list(by_name)}.")
    return by_name[matches[0]]


def format_label_copy(
    path: Path, map_time: Callable[[float], float] | None, media_names: Sequence[str]
) -> bytes:
    """Return a label file with `map_time` applied to each time in seconds, if it is given.

    The copy of an ELAN file links the files `media_names`.
    """
    suffix = path.suffix.lower()
    if map_time is None and suffix != ".eaf":
        return read_bytes(path)
    map_time = map_time or float
    text, _ = read_text(path, _MAX_BYTES)
    if suffix == ".eaf":
        return format_elan_copy(path, text, map_time, media_names)
    if suffix == ".lab":
        lines = []
        for start_s, end_s, fields in _parse_htk_labels(path, text):
            start, end = (round(map_time(time_s) * _HTK_TICKS_PER_S) for time_s in (start_s, end_s))
            lines.append(f"{start} {end} {fields}\n")
        return "".join(lines).encode(errors="replace")
    tiers = [retime_tier(tier, map_time) for tier in parse_textgrid(path, text)]
    return format_textgrid(tiers).encode(errors="replace")


def write_textgrid(
    path: str | os.PathLike[str],
    intervals: Iterable[Interval],
    duration_s: float,
    *,
    tier: str = "gestures",
    overwrite: bool = False,
) -> None:
    """Write a TextGrid with one interval tier.

    Parameters
    ----------
    path : path-like
        The output file.
    intervals : iterable of Interval
        The entries, which must not overlap.
    duration_s : float
        The end of the TextGrid, unless an interval ends later.
    tier : str, default="gestures"
        The name of the tier.
    overwrite : bool, default=False
        Whether to replace an existing file with different content.
    """
    write_tiers(path, {tier: intervals}, duration_s, overwrite=overwrite)


def write_tiers(
    path: str | os.PathLike[str],
    tiers: Mapping[str, Iterable[Interval]],
    duration_s: float,
    *,
    overwrite: bool = False,
) -> None:
    """Write a TextGrid with several interval tiers.

    Parameters
    ----------
    path : path-like
        The output file.
    tiers : dict
        The intervals of each tier, by its name. They must not overlap within a tier.
    duration_s : float
        The TextGrid spans 0 to `duration_s`, extended to contain every interval.
    overwrite : bool, default=False
        Whether to replace an existing file with different content.
    """
    from praatio import textgrid

    entries = {name: sorted(intervals) for name, intervals in tiers.items()}
    # praatio would write the repr of a NumPy scalar.
    times = [float(time) for tier in entries.values() for entry in tier for time in entry[:2]]
    start_s = min([0, *times])
    end_s = max([float(duration_s), *times])
    grid = textgrid.Textgrid(start_s, end_s)
    for name, intervals in entries.items():
        if any(end > next_start for (_, end, _), (next_start, _, _) in pairwise(intervals)):
            raise ValueError(f"The intervals of the tier {name!r} overlap, which Praat forbids.")
        nonempty = [(start, end, label) for start, end, label in intervals if start < end]
        grid.addTier(textgrid.IntervalTier(name, nonempty, start_s, end_s))
    with write_atomically(path, overwrite=overwrite) as temporary:
        grid.save(str(temporary), format="long_textgrid", includeBlankSpaces=True)


def format_frame_textgrid(
    clips: Iterable[np.ndarray],
    duration_s: float,
    tiers: Iterable[Tier] = (),
) -> bytes:
    """Format a TextGrid whose point tier ``frames`` holds frame indices, as UltraTrace expects.

    Parameters
    ----------
    clips : iterable of ndarray of shape (frames,)
        The frame times of each clip in seconds. Indices start at 0 in each clip. A time that is
        NaN or outside the audio has no point.
    duration_s : float
        The length of the audio.
    tiers : iterable of Tier, optional
        Tiers that precede it. They are clipped to the audio, and overlapping intervals are moved to
        additional tiers.

    Returns
    -------
    bytes
        The long text form in UTF-8.
    """
    end_s = round(float(duration_s), _TIME_DECIMALS)
    output_tiers = [clipped for tier in tiers for clipped in _clip_tier(tier, end_s)]
    points = {}
    for times_s in clips:
        for index, time_s in enumerate(np.round(times_s, _TIME_DECIMALS).tolist()):
            if 0 <= time_s <= end_s:
                points[time_s] = str(index)
    output_tiers.append(Tier(POINT_TIER, "frames", 0, end_s, sorted(points.items())))
    return format_textgrid(output_tiers).encode(errors="replace")


def _clip_tier(tier: Tier, end_s: float) -> list[Tier]:
    """Return tiers that span exactly [0, `end_s`], and are valid in Praat."""
    if tier.kind == POINT_TIER:
        points = sorted(point for point in tier.entries if 0 <= point[0] <= end_s)
        return [Tier(POINT_TIER, tier.name, 0, end_s, points)]
    tiers = []
    labelled = [entry for entry in tier.entries if entry[2]]
    for number, group in enumerate(_partition_intervals(labelled, end_s), 1):
        name = tier.name if number == 1 else f"{tier.name} {number}"
        tiers.append(Tier(INTERVAL_TIER, name, 0, end_s, _fill_gaps(group, end_s)))
    return tiers


def _partition_intervals(intervals: Sequence[tuple], end_s: float) -> list[list[Interval]]:
    """Clip `intervals` to [0, `end_s`], and split them into the fewest groups without overlap."""
    groups: list[list[Interval]] = [[]]
    for start, end, label in sorted(intervals):
        start = max(0, round(start, _TIME_DECIMALS))
        end = min(end_s, round(end, _TIME_DECIMALS))
        if start >= end:
            continue
        for group in groups:
            if not group or group[-1].end <= start:
                group.append(Interval(start, end, label))
                break
        else:
            groups.append([Interval(start, end, label)])
    return groups


def _fill_gaps(intervals: list[Interval], end_s: float) -> list[tuple]:
    """Add empty intervals, so that the result covers [0, `end_s`]."""
    entries = []
    previous_end = 0.0
    for interval in intervals:
        entries += [Interval(previous_end, interval.start, ""), interval]
        previous_end = interval.end
    entries.append(Interval(previous_end, end_s, ""))
    return [entry for entry in entries if entry.start < entry.end]
