"""The timestamps and flags of a file's packets, and the repair of a clock that restarts."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from av import Packet
    from av.stream import Stream

#: A larger step of the decoding time is a discontinuity, as in the ffmpeg program.
_MAX_BACKWARD_STEP_S = 0.1
_MAX_FORWARD_STEP_S = 10.0


class PacketTable(NamedTuple):
    """An array for each property of one stream's packets, in file order. NaN means unknown."""

    presentation_s: np.ndarray
    decoding_s: np.ndarray
    duration_s: np.ndarray
    byte_position: np.ndarray
    is_keyframe: np.ndarray
    is_hidden: np.ndarray  # by an edit list
    is_corrupt: np.ndarray


def make_packet_tables(
    streams: Iterable[Stream], packets: Iterable[Packet]
) -> dict[int, PacketTable]:
    """Return the table of each of `streams` by its index, without decoding `packets`."""
    rows = defaultdict(list)
    for packet in packets:
        times = (packet.pts, packet.dts, packet.duration)
        flags = (packet.is_keyframe, packet.is_discard, packet.is_corrupt)
        rows[packet.stream_index].append((*times, packet.pos, *flags))
    tables = {}
    for stream in streams:
        columns = np.array(rows[stream.index], float).reshape(-1, len(PacketTable._fields)).T
        times_s = columns[:3] * float(stream.time_base)
        arrays = [*times_s, columns[3].copy(), *columns[4:].astype(bool)]
        tables[stream.index] = PacketTable(*arrays)
    return tables


def compute_clock_shifts(tables: Mapping[int, PacketTable]) -> dict[int, np.ndarray]:
    """Return the seconds to add to each packet of concatenated files; nothing for a single file.

    All streams of a part get the same shift, which keeps them synchronised. It is the smallest
    shift with which no stream overlaps its previous part.
    """
    part_indices = _assign_parts(tables)
    part_count = 1 + max((indices.max(initial=0) for indices in part_indices.values()), default=0)
    if part_count == 1:
        return {}
    part_shifts_s = np.zeros(part_count)
    ends_s: dict[int, np.ndarray] = {}  # the presentation and decoding end of each stream so far
    for part_index in range(part_count):
        spans = {
            stream_index: _get_time_span(table, part_indices[stream_index] == part_index)
            for stream_index, table in tables.items()
            if part_index in part_indices[stream_index]
        }
        overlaps_s = np.array([ends_s[index] - spans[index][0] for index in spans.keys() & ends_s])
        if np.isfinite(overlaps_s).any():
            part_shifts_s[part_index] = np.nanmax(overlaps_s)
        for stream_index, (_, end_s) in spans.items():
            ends_s[stream_index] = end_s + part_shifts_s[part_index]
    return {index: part_shifts_s[indices] for index, indices in part_indices.items()}


def shift_packet(packet: Packet, shift_s: float) -> None:
    """Add one of the results of :func:`compute_clock_shifts` to the timestamps of `packet`."""
    tick_s = float(packet.time_base)
    pts = packet.pts
    dts = packet.dts
    if pts is not None and dts is not None and _is_from_next_part(pts * tick_s, dts * tick_s):
        pts = dts + (packet.duration or 0)
    shift = round(shift_s / tick_s)
    packet.pts = None if pts is None else pts + shift
    packet.dts = None if dts is None else dts + shift


def _is_from_next_part(presentation_s: ArrayLike, decoding_s: ArrayLike) -> np.ndarray:
    # FFmpeg infers a missing presentation time from later packets, even across a discontinuity.
    return np.subtract(presentation_s, decoding_s) > _MAX_FORWARD_STEP_S


def _assign_parts(tables: Mapping[int, PacketTable]) -> dict[int, np.ndarray]:
    """Return for each packet the number of discontinuities that precede it in the file."""
    packets = []
    for stream_index, table in tables.items():
        # Of the packets that share a transport unit, only the first has a position.
        positions = np.maximum.accumulate(np.nan_to_num(table.byte_position))
        rows = zip(positions.tolist(), table.decoding_s.tolist(), strict=True)
        packets += [(position, stream_index, time_s) for position, time_s in rows]
    packets.sort(key=lambda packet: packet[0])

    part_indices: dict[int, list[int]] = {stream_index: [] for stream_index in tables}
    part_index = 0
    latest_s: dict[int, float] = {}
    for _, stream_index, time_s in packets:
        if not math.isnan(time_s):
            steps_back = time_s < latest_s.get(stream_index, time_s) - _MAX_BACKWARD_STEP_S
            # A gap in only one stream is a pause in that signal.
            steps_forward = time_s > max(latest_s.values(), default=time_s) + _MAX_FORWARD_STEP_S
            if steps_back or steps_forward:
                part_index += 1
                latest_s.clear()
            latest_s[stream_index] = time_s
        part_indices[stream_index].append(part_index)
    return {index: np.array(indices, int) for index, indices in part_indices.items()}


def _get_time_span(table: PacketTable, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and the end of some packets, each as (presentation, decoding) time."""
    times_s = np.array([table.presentation_s[mask], table.decoding_s[mask]])
    times_s[0, _is_from_next_part(*times_s)] = np.nan
    ends_s = times_s + np.nan_to_num(table.duration_s[mask])
    return np.fmin.reduce(times_s, axis=1), np.fmax.reduce(ends_s, axis=1)
