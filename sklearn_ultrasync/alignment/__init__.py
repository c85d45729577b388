"""From two embedding sequences to a time map, its confidence, and a verdict on the stored offset.

The modules, in the order of the data flow:

- ``_similarity``: embeddings to a similarity matrix of time blocks by lags.
- ``_priors``: the prior cost of each kind of timing fault.
- ``_viterbi``, ``_hmm``, ``_path_search``: the best path through that matrix, as a time map.
- ``_lag_posterior``, ``_dropped_frames``: the sum over all paths, and the map of dropped frames.
- ``_path_confidence``: the probability that the time map holds from end to end.
- ``_confidence``, ``_calibration``: likelihood, prior and posterior, and their fitted parameters.
- ``_second_voice``: an echo or a second voice beside the best match.
- ``_scoring``, ``_estimates``, ``_reasons``: one recording's estimate and its explanation.
- ``_orientation_search``: the order in which orientations and standard rate errors are tried.
- ``_session_pooling``: a prior learned from the other recordings of a session.
- ``_long_audio``, ``_clip_assignment``: silent clips located in a recorder's audio.
- ``_verdict``: ``keep``, ``correct`` or ``check`` for the stored offset.
- ``_speaker_activity``, ``_match_curve``: who speaks when, and the local match, given a time map.
- ``_break_time``: the frame of a break that a person has placed roughly.
"""

from ..time_map import Break, KnownTimeMaps, TimeMap
from ._break_time import find_break_time
from ._calibration import fit_calibration
from ._clip_assignment import assign_clips
from ._confidence import DEFAULT_CALIBRATIONS, Calibration, cap_confidence
from ._estimates import Candidate, Estimate
from ._long_audio import LongAudioIndex, find_candidates
from ._match_curve import compute_match_curve, find_segment_offset
from ._orientation_search import estimate_alignment
from ._reasons import STANDARD_DRIFTS, ReasonCode, format_clock_time
from ._scoring import PairScores, SearchSettings, is_decisive, score_stream_pair, select_estimate
from ._session_pooling import pool_session
from ._similarity import SCORING_RULES, Embeddings, ScoreCurve, StreamPair, score_lags
from ._speaker_activity import OTHER, SPEAKER, label_speaker_activity
from ._verdict import check_stored_offset

__all__ = [
    "DEFAULT_CALIBRATIONS",
    "OTHER",
    "SCORING_RULES",
    "SPEAKER",
    "STANDARD_DRIFTS",
    "Break",
    "Calibration",
    "Candidate",
    "Embeddings",
    "Estimate",
    "KnownTimeMaps",
    "LongAudioIndex",
    "PairScores",
    "ReasonCode",
    "ScoreCurve",
    "SearchSettings",
    "StreamPair",
    "TimeMap",
    "assign_clips",
    "cap_confidence",
    "check_stored_offset",
    "compute_match_curve",
    "estimate_alignment",
    "find_break_time",
    "find_candidates",
    "find_segment_offset",
    "fit_calibration",
    "format_clock_time",
    "is_decisive",
    "label_speaker_activity",
    "pool_session",
    "score_lags",
    "score_stream_pair",
    "select_estimate",
]
