"""Label each audio step as speech of the imaged speaker, speech of another person, or silence."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..io import Interval
from ..speech import fill_short_pauses
from ..time_map import TimeMap
from ._confidence import Calibration, get_covariance_calibration
from ._similarity import StreamPair, prepare_embeddings
from ._viterbi import decode_speaker_turns

SPEAKER = "speaker"
OTHER = "other"
NOBODY = "nobody"
#: Speech without a live frame cannot be attributed, and gets no interval.
_UNKNOWN = ""

#: The cost of a change of speaker, in log odds.
_SWITCH_COST = 1.2
#: A shorter silence, such as the closure of a stop, belongs to the surrounding speech.
_MIN_PAUSE_S = 0.25
_MIN_SPEECH_S = 0.06
#: The speaker's correlation, relative to ``Calibration.match``, is the most likely of these.
_RELATIVE_CORRELATIONS = (0.6, 0.8, 1.0)


class _AlignedSimilarity(NamedTuple):
    """One stream pair compared along a time map. Arrays have shape (n_steps,)."""

    pair: StreamPair
    similarity: np.ndarray
    weight: np.ndarray
    has_frame: np.ndarray


def label_speaker_activity(
    pairs: Sequence[StreamPair], time_map: TimeMap, calibration: Calibration
) -> list[Interval]:
    """Attribute the speech in a recording, using the stream pair that matches best.

    Audio that correlates with the tongue is the speaker's. Audio that varies while the tongue
    rests or moves differently is another person's.

    Parameters
    ----------
    pairs : sequence of StreamPair
        The recording's fans, orientations and channels.
    time_map : TimeMap
        Its alignment.
    calibration : Calibration
        The parameters of the likelihood.

    Returns
    -------
    list of Interval
        In audio time, labelled ``"speaker"``, ``"other"`` or ``"nobody"``.
    """
    all_aligned = [_compute_aligned_similarity(pair, time_map, calibration.rule) for pair in pairs]
    best = max(all_aligned, key=lambda aligned: aligned.similarity.sum())
    embeddings = best.pair.embeddings
    rate = embeddings.audio_rate
    is_speech = _smooth_speech_mask(best.pair.get_speech_mask() & embeddings.audible, rate)
    similarity = best.similarity * is_speech / rate
    weight = best.weight * is_speech * best.has_frame / rate

    calibration = get_covariance_calibration(calibration)
    decodings = []
    for relative_correlation in _RELATIVE_CORRELATIONS:
        emissions = calibration.compute_log_likelihood_ratio(
            similarity, weight, calibration.noise, relative_correlation * calibration.match
        )
        decodings.append(decode_speaker_turns(emissions, _SWITCH_COST))
    is_speaker, _ = max(decodings, key=lambda mask_and_score: mask_and_score[1])

    labels = np.select(
        [~is_speech, ~best.has_frame, is_speaker], [NOBODY, _UNKNOWN, SPEAKER], OTHER
    )
    intervals = []
    start = 0
    for label, run in groupby(labels.tolist()):
        stop = start + len(list(run))
        if label != _UNKNOWN:
            intervals.append(Interval(round(start / rate, 3), round(stop / rate, 3), label))
        start = stop
    return intervals


def _compute_aligned_similarity(
    pair: StreamPair, time_map: TimeMap, rule: str
) -> _AlignedSimilarity:
    embeddings = prepare_embeddings(pair, rule, (time_map.offset_ms, time_map.offset_ms))
    (ultrasound,) = embeddings.ultrasound
    audio = embeddings.audio
    times_s = time_map.ultrasound_times(np.arange(len(audio)) / embeddings.audio_rate)
    frames = np.rint(np.nan_to_num(times_s * embeddings.rate, nan=-1)).astype(int)
    has_frame = (frames >= 0) & (frames < len(ultrasound))
    if pair.live_mask is not None:
        has_frame &= pair.live_mask[frames * has_frame]
    frames = np.where(has_frame, frames, 0)
    similarity = np.einsum("ij,ij->i", ultrasound[frames], audio) * has_frame
    # A short ultrasound vector lowers the expected similarity, but not to 0: a tongue at rest is
    # evidence that the speech is another person's.
    ultrasound_weight = (1 + np.linalg.norm(ultrasound, axis=1)[frames]) / 2
    weight = ultrasound_weight * np.linalg.norm(audio, axis=1)
    return _AlignedSimilarity(pair, similarity, weight, has_frame)


def _smooth_speech_mask(is_speech: np.ndarray, rate: float) -> np.ndarray:
    """Remove clicks and fill short pauses. Window sizes are odd, so that they are centred."""
    min_speech_size = round(_MIN_SPEECH_S * rate) | 1
    min_pause_size = round(_MIN_PAUSE_S * rate) | 1
    without_clicks = ndimage.binary_opening(is_speech, np.ones(min_speech_size))
    return fill_short_pauses(without_clicks, min_pause_size)
