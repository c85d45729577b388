"""Model-labelled phones of a recording: forced alignment, limited to the imaged speaker."""

import os
from collections.abc import Mapping
from typing import Any

from ..alignment import OTHER, SPEAKER, TimeMap
from ..exceptions import RecordingError
from ..io import Interval, write_textgrid
from ..utterance import Utterance
from ._aligner import AlignedWord, Turn, align_words
from ._inference import get_bundled_model
from ._voice_activity import SAMPLE_RATE_HZ


def align_phones(
    utterance: Utterance,
    prompt: str | None = None,
    *,
    pronunciations: Mapping[str, str] | None = None,
    time_map: TimeMap | None = None,
    model: Any = None,
    quick: bool = False,
) -> list[Interval]:
    """Find when each phone of an English prompt was said, with PocketSphinx.

    The result is model-labelled, and holds the target phones, not those that were produced. Words
    may be repeated, and other speech may come between them. If the utterance has an offset, turns
    whose audio does not match the ultrasound, such as a therapist's, are omitted.

    It needs the ``align`` extra.

    Parameters
    ----------
    utterance : Utterance
        At most 10 minutes long.
    prompt : str, optional
        By default the utterance's own. At most 300 words.
    pronunciations : dict, optional
        From word to ARPAbet, such as ``{"kib": "K IH B"}``. Other words outside the dictionary
        are pronounced by simple grapheme-to-phoneme rules.
    time_map : alignment.TimeMap, optional
        Maps frames to audio time. By default the stored offset, if it is trusted.
    model : OffsetPredictor, optional
        Detects when the imaged speaker speaks. By default the bundled one.
    quick : bool, default=False
        Take a third of the time, with slightly less accurate boundaries.

    Returns
    -------
    list of Interval
        ARPAbet phones, in seconds of audio time.

    Raises
    ------
    RecordingError
        If there is no prompt, or it cannot be pronounced, or the speaker does not say it.

    See Also
    --------
    write_phone_textgrid, find_attempts
    """
    words = align_prompt(
        utterance,
        prompt,
        pronunciations=pronunciations,
        time_map=time_map,
        model=model,
        quick=quick,
    )
    return [phone for word in words for phone in word.phones]


def align_prompt(
    utterance: Utterance,
    prompt: str | None = None,
    *,
    pronunciations: Mapping[str, str] | None = None,
    time_map: TimeMap | None = None,
    model: Any = None,
    quick: bool = False,
) -> list[AlignedWord]:
    """Return the result of :func:`align_phones`, grouped by word.

    Parameters
    ----------
    utterance, prompt, pronunciations, time_map, model, quick
        See :func:`align_phones`.

    Returns
    -------
    list of AlignedWord
        The ``start``, ``end``, ``label`` and ``phones`` of each word.
    """
    overrides = {word.lower(): phones for word, phones in (pronunciations or {}).items()}
    if prompt is None:
        prompt = utterance.prompt
    name = utterance.path or utterance.name
    turns = align_words(utterance.read_audio(SAMPLE_RATE_HZ), prompt, name, overrides, quick)

    if time_map is None and utterance.offset_ms is not None and utterance.trusted:
        time_map = TimeMap(utterance.offset_ms)
    if time_map and len(turns) > 1:
        predictor = model or get_bundled_model("default")
        speaker_activity = predictor.who_speaks(utterance, time_map)
        turns = [turn for turn in turns if _is_imaged_speaker(turn, speaker_activity)]
        if not turns:
            raise RecordingError(
                f"{name}: the prompt's words do not go with the tongue. Someone else says them, "
                "or the recording is not synchronised."
            )
    return [word for turn in turns for word in turn]


def write_phone_textgrid(
    utterance: Utterance,
    path: str | os.PathLike[str],
    prompt: str | None = None,
    *,
    pronunciations: Mapping[str, str] | None = None,
) -> None:
    """Write the result of :func:`align_phones` as a TextGrid with the tier ``phones``.

    Parameters
    ----------
    utterance : Utterance
        The recording.
    path : path-like
        The output file. An existing file is never replaced.
    prompt, pronunciations
        See :func:`align_phones`.
    """
    phones = align_phones(utterance, prompt, pronunciations=pronunciations)
    write_textgrid(path, phones, get_audio_duration(utterance), tier="phones")


def get_audio_duration(utterance: Utterance) -> float:
    """Return the duration of the audio, for the end time of a TextGrid.

    Parameters
    ----------
    utterance : Utterance
        The recording.

    Returns
    -------
    float
        In seconds, rounded to five decimals.
    """
    return round(utterance.audio.duration, 5)


def _is_imaged_speaker(turn: Turn, speaker_activity: list[Interval]) -> bool:
    """Return whether a turn overlaps the imaged speaker's speech more than another's."""
    overlaps_s = {SPEAKER: 0.0, OTHER: 0.0}
    for interval in speaker_activity:
        if interval.label in overlaps_s:
            overlap_s = min(interval.end, turn[-1].end) - max(interval.start, turn[0].start)
            overlaps_s[interval.label] += max(overlap_s, 0)
    return overlaps_s[SPEAKER] > overlaps_s[OTHER]
