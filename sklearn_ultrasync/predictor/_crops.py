"""Trace cropped utterances back to their recordings. A phone is too short to judge by itself."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..datasets import CroppedAudio, CroppedUltrasound
from ..sources import AudioSource, DerivedUltrasound, Source, UltrasoundSource
from ..utterance import Utterance


class CropGroup(NamedTuple):
    """A whole recording, and the utterances that are cropped from it.

    Attributes
    ----------
    recording : Utterance
        The uncropped signals, without a stored offset.
    spans_s : dict of int to (float, float)
        The start and end of each utterance in seconds from the recording's frame 0, by its index.
    """

    recording: Utterance
    spans_s: dict[int, tuple[float, float]]


def group_crops(X: Sequence[Utterance]) -> list[CropGroup]:
    """Group utterances by their recording. One that is not cropped spans all of it."""
    groups: dict[Hashable, CropGroup] = {}
    for index, utterance in enumerate(X):
        ultrasound, start_s = _uncrop_ultrasound(utterance.ultrasound)
        audio = _uncrop_audio(utterance.audio)
        key = (_get_source_key(ultrasound), _get_source_key(audio))
        if key not in groups:
            recording = replace(utterance, ultrasound=ultrasound, audio=audio, offset_ms=None)
            groups[key] = CropGroup(recording, {})
        groups[key].spans_s[index] = (start_s, start_s + utterance.ultrasound.duration)
    return list(groups.values())


def _uncrop_ultrasound(source: UltrasoundSource) -> tuple[UltrasoundSource, float]:
    """Return `source` without its crops, and the time in that at which `source` starts."""
    if not isinstance(source, DerivedUltrasound):
        return source, 0.0
    whole, start_s = _uncrop_ultrasound(source.source)
    if isinstance(source, CroppedUltrasound):
        return whole, start_s + source.start / source.fps
    if whole is source.source or source.duration != source.source.duration:
        return source, 0.0
    return replace(source, source=whole), start_s  # such as mirroring after a crop


def _uncrop_audio(source: AudioSource) -> AudioSource:
    return _uncrop_audio(source.source) if isinstance(source, CroppedAudio) else source


def _get_source_key(source: Source) -> Hashable:
    try:
        hash(source)
    except TypeError:  # a dataclass that holds arrays
        return id(source)
    return source
