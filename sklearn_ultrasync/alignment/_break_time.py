"""Locate a break of a given time map to one frame."""

from collections.abc import Sequence

import numpy as np

from ..time_map import TimeMap
from ._similarity import StreamPair, get_audio_at_times, prepare_embeddings


def find_break_time(
    stream_pairs: Sequence[StreamPair],
    time_map: TimeMap,
    break_index: int,
    start_s: float,
    end_s: float,
    rule: str = "covariance",
) -> float:
    """Find the change point between the offsets of a break's two segments.

    Parameters
    ----------
    stream_pairs : sequence of StreamPair
        The recording's fans, orientations and channels. The one that matches best is used.
    time_map : TimeMap
        The alignment, with the right offset on both sides of the break.
    break_index : int
        The index in ``time_map.breaks``.
    start_s, end_s : float
        The interval of ultrasound time to search. It must not be empty.
    rule : {"covariance", "distance", "canonical"}, default="covariance"
        The rule of the model's calibration.

    Returns
    -------
    float
        The time in that interval that maximises the summed similarity of both segments.
    """
    before, after = time_map.get_segments()[break_index : break_index + 2]
    lost_audio_s = after.start_s - before.end_s
    best_score = -np.inf
    best_time_s = start_s
    for pair in stream_pairs:
        embeddings = prepare_embeddings(pair, rule, (time_map.offset_ms, time_map.offset_ms))
        (ultrasound,) = embeddings.ultrasound
        times_s = np.arange(len(ultrasound)) / embeddings.rate
        cumulative_sums = []
        for segment in (before, after):
            audio = get_audio_at_times(embeddings, segment.shift_s + (1 + time_map.drift) * times_s)
            cumulative_sums.append(np.einsum("ij,ij->i", ultrasound, audio).cumsum())
        before_sums, after_sums = cumulative_sums
        candidates_s = np.arange(start_s, end_s, 1 / embeddings.rate)
        scores = np.interp(candidates_s, times_s, before_sums)
        scores += after_sums[-1] - np.interp(candidates_s + lost_audio_s, times_s, after_sums)
        if scores.max() > best_score:
            best_score = scores.max()
            best_time_s = float(candidates_s[scores.argmax()])
    return best_time_s
