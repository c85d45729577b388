"""Recordings of simulated speakers: synthetic speech, and ultrasound of the same phones."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, groupby, islice
from typing import NamedTuple

import numpy as np
import soxr
from scipy import signal, stats

from scripts.anatomy import render_ultrasound
from scripts.articulation import PAUSE, POSTURE_RATE_HZ, PhoneSequence, articulate
from sklearn_ultrasync import Utterance
from sklearn_ultrasync.sources import AudioSource, Sector, UltrasoundSource

SAMPLE_RATE = 22050
# The frame rate and frame shape of the network's input.
FPS = 50
FRAME_SHAPE = (24, 32)
MIN_SPEECH_S = 4.0  # for each speaker
_TONGUE_LEAD_STD_S = 0.003  # each speaker's tongue leads or lags the phone boundaries
_NOISE_RANGE_DB = (-55, -25)


class Speech(NamedTuple):
    """One synthesised prompt at SAMPLE_RATE, with its phones."""

    samples: np.ndarray
    phones: PhoneSequence


class Age(NamedTuple):
    """The speaking style of an age group. Each pair is a range."""

    stretch: tuple[float, float]  # the duration, relative to the synthesiser's default
    speed: tuple[float, float]  # the playback speed, which scales pitch and formants
    pause_s: tuple[float, float]
    prompts: tuple[float, ...]  # the probabilities of sentences, words, syllables and drills


ADULT = Age((0.75, 1.25), (0.87, 1.2), (0.03, 0.5), (0.7, 0.12, 0.08, 0.1))
CHILD = Age((1.3, 2.2), (1.15, 1.45), (0.1, 1.0), (0.2, 0.62, 0.1, 0.08))


class Voice(NamedTuple):
    """A synthesiser's voice and the age group that it simulates.

    Its ``repr`` seeds the synthesis, so renaming a field here or in `Age` changes the speech.
    """

    name: str
    age: Age = ADULT
    pitch: float = 1.0  # a factor that only Flite applies


@dataclass(frozen=True, eq=False)
class SpeechSequence:
    """One speaker's prompts, with a pause before each."""

    prompts: list[Speech]
    pauses_s: np.ndarray
    speed: float
    seed: int

    def get_phones(self) -> PhoneSequence:
        """Return the phones of all prompts at the playback speed, with adjacent repeats merged."""
        phones: list[tuple[str, float]] = []
        for pause_s, speech in zip(self.pauses_s, self.prompts, strict=True):
            labelled_s = sum(duration_s for _, duration_s in speech.phones)
            trailing_s = len(speech.samples) / SAMPLE_RATE - labelled_s
            phones += [(PAUSE, pause_s), *speech.phones, (PAUSE, trailing_s)]
        return [
            (phone, sum(duration_s for _, duration_s in run) / self.speed)
            for phone, run in groupby(phones, key=lambda item: item[0])
        ]


@dataclass(frozen=True, eq=False)
class SequenceUltrasound(UltrasoundSource):
    """The frames of a speech sequence, rendered on each read."""

    sequence: SpeechSequence
    fps = FPS
    sector = Sector()

    def iter_blocks(self) -> Iterator[np.ndarray]:
        rng = np.random.default_rng([self.sequence.seed, 0])
        (_, initial_pause_s), *phones = self.sequence.get_phones()
        lead_s = rng.normal(0, _TONGUE_LEAD_STD_S)
        postures = articulate([(PAUSE, initial_pause_s - lead_s), *phones], rng)
        yield render_ultrasound(postures[:: POSTURE_RATE_HZ // FPS], FRAME_SHAPE, rng)

    def get_identity(self) -> int:
        return self.sequence.seed


@dataclass(frozen=True, eq=False)
class SequenceAudio(AudioSource):
    """The audio of a speech sequence with coloured noise, mixed on each read."""

    sequence: SpeechSequence

    def read(self) -> tuple[np.ndarray, float]:
        sequence = self.sequence
        rng = np.random.default_rng([sequence.seed, 1])
        segments = []
        for pause_s, speech in zip(sequence.pauses_s, sequence.prompts, strict=True):
            segments.append(np.zeros(round(pause_s * SAMPLE_RATE), np.float32))
            segments.append(speech.samples / speech.samples.std())
        playback_rate = SAMPLE_RATE * sequence.speed
        clean = soxr.resample(np.concatenate(segments), playback_rate, SAMPLE_RATE, "LQ")
        pole = rng.uniform(0, 0.98)
        noise = signal.lfilter([1], [1, -pole], rng.standard_normal(len(clean)))
        noise_gain = 10 ** (rng.uniform(*_NOISE_RANGE_DB) / 20)
        mixture = clean + noise / noise.std() * noise_gain
        samples = mixture / np.abs(mixture).max() / 2
        return samples.astype(np.float32)[:, None], SAMPLE_RATE

    def get_identity(self) -> int:
        return self.sequence.seed


def simulate_recordings(
    speech_by_voice: dict[Voice, list[Speech]], speaker_count: int, seed: int
) -> list[Utterance]:
    """Return one recording at offset 0 for each speaker, cycling through the voices."""
    rng = np.random.default_rng(seed)
    utterances = []
    for index, voice in enumerate(islice(cycle(speech_by_voice), speaker_count)):
        candidates = speech_by_voice[voice]
        speed = rng.uniform(*voice.age.speed)
        prompts: list[Speech] = []
        while sum(len(speech.samples) for speech in prompts) < MIN_SPEECH_S * SAMPLE_RATE * speed:
            prompts.append(candidates[rng.integers(len(candidates))])
        pauses_s = stats.loguniform(*voice.age.pause_s).rvs(len(prompts), rng)
        sequence = SpeechSequence(prompts, pauses_s, speed, int(rng.integers(2**63)))
        ultrasound = SequenceUltrasound(sequence)
        audio = SequenceAudio(sequence)
        utterances.append(Utterance(ultrasound, audio, 0.0, name=str(index), speaker=voice.name))
    return utterances
