"""Crop utterances lazily, and update their offsets to match."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..sources import AudioSource, DerivedUltrasound, migrate_audio_source
from ..utterance import Utterance, time_to_index
from ._simulation import RandomStateLike, make_rng

_MIN_DURATION_S = 0.1
_MAX_SHIFT_FRACTION = 0.25
_MAX_END_TRIM_S = 0.3


@dataclass(frozen=True)
class CroppedUltrasound(DerivedUltrasound):
    """The frames of `source` from index `start` up to, but not including, index `stop`."""

    start: int
    stop: int

    @property
    def duration(self) -> float:
        end_s = min(self.stop / self.fps, self.source.duration)
        return max(end_s - self.start / self.fps, 1 / self.fps)

    def iter_blocks(self) -> Iterator[np.ndarray]:
        block_start = 0
        block = np.empty(0)
        for block in self.source.iter_blocks():
            cropped = block[max(self.start - block_start, 0) : self.stop - block_start]
            if len(cropped):
                yield cropped
            block_start += len(block)
            if block_start >= self.stop:
                break
        if block_start <= self.start:
            # The range is past the end. With one frame, an estimate reports it as too short.
            yield block[-1:]

    def get_identity(self) -> object:
        return self.source.get_identity(), self.start, self.stop


@dataclass(frozen=True)
class CroppedAudio(AudioSource):
    """The samples of `source` between the start and end times in `span_s`."""

    source: AudioSource
    span_s: tuple[float, float]

    def read(self) -> tuple[np.ndarray, float]:
        samples, sample_rate = self.source.read()
        start, stop = np.rint(time_to_index(self.span_s, sample_rate)).astype(int)
        return samples[min(start, len(samples) - 1) : stop], sample_rate

    @property
    def channel_names(self) -> list[str]:
        return self.source.channel_names

    def get_identity(self) -> object:
        return self.source.get_identity(), self.span_s

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, source=migrate_audio_source(state["source"]))


def crop_utterance(
    utterance: Utterance, frames_s: tuple[float, float], audio_s: tuple[float, float]
) -> Utterance:
    """Keep one span of each signal, and update the stored offset to match.

    Parameters
    ----------
    utterance : Utterance
        A recording whose stored offset is correct.
    frames_s : (float, float)
        The start and end of the ultrasound to keep, in seconds of audio time.
    audio_s : (float, float)
        The start and end of the audio to keep, in seconds of audio time.

    Returns
    -------
    Utterance
        A lazy view. No signal is read.
    """
    if utterance.offset_ms is None:
        raise ValueError(
            "utterance.offset_ms is None. Only an utterance with a stored offset can be cropped."
        )
    audio_start_s = max(audio_s[0], 0.0)
    if frames_s[0] >= frames_s[1] or audio_start_s >= audio_s[1]:
        raise ValueError(
            f"Each span must end after it starts; got frames_s={frames_s} and audio_s={audio_s}."
        )
    indices = time_to_index(frames_s, utterance.fps, utterance.offset_ms)
    start, stop = np.rint(indices.clip(0)).astype(int).tolist()
    return replace(
        utterance,
        ultrasound=CroppedUltrasound(utterance.ultrasound, start, max(stop, start + 1)),
        audio=CroppedAudio(utterance.audio, (audio_start_s, audio_s[1])),
        offset_ms=utterance.offset_ms + 1000 * (start / utterance.fps - audio_start_s),
    )


def shift_utterances(
    X: Sequence[Utterance], *, max_shift_ms: float = 1500.0, random_state: RandomStateLike = None
) -> list[Utterance]:
    """Give each synchronised utterance a random offset, by cropping the start of one signal.

    The true offsets of a corpus are nearly equal, so a constant prediction scores well on them.
    After shifting it does not. The ends are also cropped at random, so that the durations do not
    reveal the shift.

    Parameters
    ----------
    X : list of Utterance
        Recordings whose stored offsets are correct.
    max_shift_ms : float, default=1500
        The largest shift in either direction. A shift is also at most a quarter of the recording.
    random_state : int or RandomState, optional
        Equal seeds give equal shifts.

    Returns
    -------
    list of Utterance
        Lazy views, each with its new true offset as ``offset_ms``.
    """
    rng = make_rng(random_state)
    return [_shift_utterance(utterance, max_shift_ms, rng) for utterance in X]


def _shift_utterance(
    utterance: Utterance, max_shift_ms: float, rng: np.random.Generator
) -> Utterance:
    start_s = max(0.0, (utterance.offset_ms or 0) / 1000)
    duration_s = max(utterance.audio.duration - start_s, _MIN_DURATION_S)
    shift_s = rng.uniform(-1, 1) * min(max_shift_ms / 1000, _MAX_SHIFT_FRACTION * duration_s)
    end_trims_s = rng.uniform(0, min(_MAX_END_TRIM_S, duration_s / 20), 2)
    frames_end_s, audio_end_s = start_s + duration_s - end_trims_s
    return crop_utterance(
        utterance,
        frames_s=(start_s + max(shift_s, 0), frames_end_s),
        audio_s=(start_s + max(-shift_s, 0), audio_end_s),
    )
