"""Combine the estimates of related recordings: clips of one recorder, and recording sessions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..alignment import Estimate, KnownTimeMaps, assign_clips, pool_session
from ..audit import get_session_key
from ..io import get_recorder
from ..utterance import Utterance


def assign_recorder_clips(
    utterances: Sequence[Utterance], estimates: Sequence[Estimate], known_time_maps: KnownTimeMaps
) -> list[Estimate]:
    """Assign the clips of each recorder jointly, so they do not overlap and their order counts."""
    indices_by_recorder = defaultdict(list)
    for index, utterance in enumerate(utterances):
        recorder = get_recorder(utterance)
        if recorder is not None and estimates[index].places:
            indices_by_recorder[recorder].append(index)

    results = list(estimates)
    for recorder, indices in indices_by_recorder.items():
        assigned = assign_clips(
            [estimates[index] for index in indices],
            recorder.duration,
            _find_clip_orders([utterances[index] for index in indices]),
            _select_time_maps(known_time_maps, indices),
        )
        for index, estimate in zip(indices, assigned, strict=True):
            results[index] = estimate
    return results


def pool_sessions(
    utterances: Sequence[Utterance],
    estimates: Sequence[Estimate],
    min_confidence: float,
    known_time_maps: KnownTimeMaps,
) -> list[Estimate]:
    """Apply :func:`~sklearn_ultrasync.alignment.pool_session` to each recording session.

    A recording session is the utterances of one speaker and session in one directory.
    """
    indices_by_session = defaultdict(list)
    for index, utterance in enumerate(utterances):
        indices_by_session[get_session_key(utterance)].append(index)

    results = list(estimates)
    for indices in indices_by_session.values():
        pooled = pool_session(
            [estimates[index] for index in indices],
            min_confidence,
            _select_time_maps(known_time_maps, indices),
        )
        for index, estimate in zip(indices, pooled, strict=True):
            results[index] = estimate
    return results


def _select_time_maps(known_time_maps: KnownTimeMaps, indices: list[int]) -> KnownTimeMaps:
    """Return the time maps of the recordings `indices`, keyed by their position in `indices`."""
    return {
        position: known_time_maps[index]
        for position, index in enumerate(indices)
        if index in known_time_maps
    }


def _find_clip_orders(clips: list[Utterance]) -> list[tuple[int, ...]]:
    """Return the plausible recording orders: by name, and by timestamp if that differs."""
    by_name = sorted(range(len(clips)), key=lambda index: _make_natural_sort_key(clips[index]))
    orders = [tuple(by_name)]
    timestamps = [timestamp for timestamp in map(_get_timestamp, clips) if timestamp is not None]
    if len(timestamps) == len(clips):
        by_timestamp = sorted(by_name, key=lambda index: timestamps[index])
        if by_timestamp != by_name:
            orders.append(tuple(by_timestamp))
    return orders


def _make_natural_sort_key(clip: Utterance) -> list[str | int]:
    """Return a key that compares digit sequences as numbers, so clip2 sorts before clip10."""
    parts = re.split(r"(\d+)", str(clip.path or clip.name).casefold())
    return [int(part) if part.isdecimal() else part for part in parts]


def _get_timestamp(clip: Utterance) -> float | None:
    """Return the POSIX time that the scanner stored, or else the file's modification time."""
    if clip.ultrasound.recorded_at:
        return clip.ultrasound.recorded_at
    if clip.path and Path(clip.path).exists():
        return Path(clip.path).stat().st_mtime
    return None
