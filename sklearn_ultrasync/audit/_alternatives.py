"""The other offsets that a reviewer is offered besides the estimate."""

from typing import TYPE_CHECKING

import numpy as np

from ..io import get_recorder
from ..utterance import Utterance

if TYPE_CHECKING:
    from ..alignment import Estimate

_MAX_ALTERNATIVE_COUNT = 3
#: An offset closer than this to a higher-scoring one belongs to the same peak.
_MIN_PEAK_DISTANCE_MS = 130.0
#: The minimum height of an alternative's peak, as a fraction of the highest.
_MIN_PEAK_FRACTION = 0.5


def find_alternative_offsets(
    utterance: Utterance, estimate: Estimate, offset_ms: float, audio: str = ""
) -> list[float]:
    """Return the highest-scoring offsets other than `offset_ms`.

    Parameters
    ----------
    utterance : Utterance
        The recording.
    estimate : alignment.Estimate
        Its estimate, with the score curve or the candidates.
    offset_ms : float
        The offset in the report.
    audio : str, optional
        For a clip in a recorder's audio, the file that all offsets refer to.

    Returns
    -------
    list of float
        At most three offsets in whole milliseconds, in descending order of score.
    """
    recorder = get_recorder(utterance)
    if recorder is not None:
        file_start_s = recorder.get_file_start(audio)
        candidates_ms = [1000 * (each.start_s - file_start_s) for each in estimate.places]
    elif len(estimate.z) and estimate.time_map.is_constant:
        candidates_ms = _find_peak_lags(estimate.lags_ms, estimate.z)
    else:
        return []
    alternatives_ms: list[float] = []
    for candidate_ms in candidates_ms:
        distances_ms = [abs(candidate_ms - other) for other in (offset_ms, *alternatives_ms)]
        if not any(distance < _MIN_PEAK_DISTANCE_MS for distance in distances_ms):
            alternatives_ms.append(float(round(candidate_ms)))
    return alternatives_ms[:_MAX_ALTERNATIVE_COUNT]


def _find_peak_lags(lags_ms: np.ndarray, scores: np.ndarray) -> list[float]:
    """Return the lags of the high local maxima of `scores`, highest first."""
    is_local_maximum = (scores[1:-1] > scores[:-2]) & (scores[1:-1] >= scores[2:])
    peaks = 1 + np.flatnonzero(is_local_maximum)
    peaks = peaks[scores[peaks] >= _MIN_PEAK_FRACTION * scores.max()]
    return lags_ms[peaks[np.argsort(-scores[peaks])]].tolist()
