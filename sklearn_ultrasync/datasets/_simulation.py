"""Simulated data sets: recordings with known offsets, and frames with known gestures."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.utils import check_random_state

from ..limits import check_ultrasound
from ..sources import AudioSource, Sector, UltrasoundSource
from ..utterance import Utterance
from ._gesture_frames import CONTEXT_MS, FRAME_SHAPE, MEAN_CHANNEL, get_channel_times
from ._simulated_speaker import (
    PHONE_TARGETS,
    SAMPLE_RATE_HZ,
    SimulatedSpeaker,
    TimedPhone,
    compute_trajectory,
    interpolate_controls,
    render_tongue,
    sample_phones,
    sample_speaker,
    synthesise_speech,
)

RandomStateLike = int | np.random.RandomState | None

#: The six classes of Xu et al. (2017).
GESTURES = ("p", "r", "l", "k", "i", "o")

_BLOCK_FRAME_COUNT = 512
_MAX_PROMPT_LENGTH = 60
_CONTEXT_PHONE_DURATION_S = 0.2
#: Independent random streams of one seed, so that each signal can be generated on its own.
_TRAJECTORY_STREAM = 1
_SPECKLE_STREAM = 2
_AUDIO_STREAM = 3


@dataclass(frozen=True)
class SimulatedUltrasound(UltrasoundSource):
    """The frames of a simulated recording, generated from `seed` on each read.

    Attributes
    ----------
    speaker : SimulatedSpeaker
        The anatomy and voice.
    seconds : float
        The duration for which both signals run. They end together.
    offset_ms : float
        The true offset. If it is positive, the audio starts first.
    fps : float
        The frame rate.
    shape : (int, int)
        The scanlines and samples of a frame.
    seed : int
        Determines the phones, the frames and the audio.
    """

    speaker: SimulatedSpeaker
    seconds: float
    offset_ms: float
    fps: float
    shape: tuple[int, int]
    seed: int

    @property
    def sector(self) -> Sector:
        return Sector()

    @property
    def frame_times(self) -> np.ndarray:
        frame_count = round((self.seconds + self._audio_start_s) * self.fps)
        return np.arange(frame_count) / self.fps

    def iter_blocks(self) -> Iterator[np.ndarray]:
        times_s = self._ultrasound_start_s + self.frame_times
        controls = interpolate_controls(self._compute_trajectory(), times_s)
        rng = np.random.default_rng([self.seed, _SPECKLE_STREAM])
        for start in range(0, len(controls), _BLOCK_FRAME_COUNT):
            block_controls = controls[start : start + _BLOCK_FRAME_COUNT]
            yield render_tongue(self.speaker, block_controls, self.shape, rng)

    def get_identity(self) -> object:
        return repr(self)

    def get_phones(self) -> list[TimedPhone]:
        """Return the spoken phones.

        Returns
        -------
        list of (str, float)
            Each phone and its duration in seconds, from the start of the earlier signal. An empty
            phone is a pause.
        """
        return sample_phones(self.speaker, self._end_s, np.random.default_rng(self.seed))

    def get_audio_source(self) -> SimulatedAudio:
        """Return the audio of the same simulated speech.

        Returns
        -------
        AudioSource
            It is also generated on each read.
        """
        return SimulatedAudio(self)

    # These three times are measured from the start of the earlier signal.
    @property
    def _ultrasound_start_s(self) -> float:
        return max(self.offset_ms, 0) / 1000

    @property
    def _audio_start_s(self) -> float:
        return max(-self.offset_ms, 0) / 1000

    @property
    def _end_s(self) -> float:
        return self.seconds + abs(self.offset_ms) / 1000

    def _compute_trajectory(self) -> np.ndarray:
        rng = np.random.default_rng([self.seed, _TRAJECTORY_STREAM])
        return compute_trajectory(self.get_phones(), rng)

    def _synthesise_audio(self) -> np.ndarray:
        rng = np.random.default_rng([self.seed, _AUDIO_STREAM])
        trajectory = self._compute_trajectory()
        return synthesise_speech(self.speaker, trajectory, self._audio_start_s, self._end_s, rng)


@dataclass(frozen=True)
class SimulatedAudio(AudioSource):
    """The single audio channel of the simulated recording `simulation`."""

    simulation: SimulatedUltrasound

    def read(self) -> tuple[np.ndarray, float]:
        return self.simulation._synthesise_audio()[:, None], SAMPLE_RATE_HZ

    @property
    def channel_names(self) -> list[str]:
        return [""]

    def get_identity(self) -> object:
        return self.simulation.get_identity()


def make_rng(random_state: RandomStateLike) -> np.random.Generator:
    """Return a NumPy generator seeded from scikit-learn's `random_state`."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31))


def make_utterances(
    n_utterances: int = 24,
    n_speakers: int = 4,
    *,
    duration_s: tuple[float, float] = (2.5, 4.0),
    offset_range_ms: tuple[float, float] = (-1000.0, 1000.0),
    fps: float = 121.5,
    shape: tuple[int, int] = (63, 138),
    random_state: RandomStateLike = None,
) -> list[Utterance]:
    """Simulate recordings in which a moving tongue drives the formants of the audio.

    They serve tests, examples and the demo. They are far easier than real recordings, so
    accuracy on them says nothing about a clinic.

    Parameters
    ----------
    n_utterances, n_speakers : int, default=24 and 4
        Speakers are assigned round-robin, and differ in anatomy, voice, tempo and probe placement.
    duration_s : (float, float), default=(2.5, 4.0)
        The range of the time for which both signals run.
    offset_range_ms : (float, float), default=(-1000, 1000)
        The range of the true offsets, which are stored as ``offset_ms``.
    fps : float, default=121.5
        The ultrasound frame rate.
    shape : (int, int), default=(63, 138)
        Scanlines, and samples on each.
    random_state : int or RandomState, optional
        Equal seeds give equal recordings.

    Returns
    -------
    list of Utterance
        :func:`write_utterances` saves them as AAA files.

    Examples
    --------
    >>> X = make_utterances(n_utterances=4, n_speakers=2, random_state=0)
    >>> [u.speaker for u in X]
    ['sim01', 'sim02', 'sim01', 'sim02']
    """
    _check_speaker_count(n_speakers, "n_utterances", n_utterances)
    check_ultrasound("make_utterances", round(max(duration_s) * fps), *shape, fps=fps)
    rng = make_rng(random_state)
    speakers = [sample_speaker(rng) for _ in range(n_speakers)]
    utterances = []
    for index in range(n_utterances):
        recording_index, speaker_index = divmod(index, n_speakers)
        offset_ms = round(rng.uniform(*offset_range_ms), 2)
        seconds = rng.uniform(*duration_s)
        seed = int(rng.integers(2**32))
        source = SimulatedUltrasound(speakers[speaker_index], seconds, offset_ms, fps, shape, seed)
        transcript = "".join(item.phone or " " for item in source.get_phones()).strip()
        utterances.append(
            Utterance(
                source,
                source.get_audio_source(),
                offset_ms,
                name=f"{recording_index + 1:03d}B",
                dataset="simulated",
                speaker=_format_speaker_name(speaker_index),
                type="B",
                prompt=transcript[:_MAX_PROMPT_LENGTH],
            )
        )
    return utterances


def make_gestures(
    n_frames: int = 360,
    n_speakers: int = 3,
    *,
    shape: tuple[int, int] = FRAME_SHAPE,
    random_state: RandomStateLike = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Simulate the middle frames of /p r l k i o/, each said between two random phones.

    Parameters
    ----------
    n_frames : int, default=360
        Classes and speakers are assigned round-robin.
    n_speakers : int, default=3
        They differ in anatomy and probe placement.
    shape : (int, int), default=(64, 64)
        Scanlines and samples.
    random_state : int or RandomState, optional
        Equal seeds give equal frames.

    Returns
    -------
    frames : ndarray of shape (n_frames, 6, scanlines, samples)
        The channels are those of :func:`load_gestures`.
    y : ndarray of shape (n_frames,)
        The classes.
    speakers : ndarray of shape (n_frames,)
        The speaker groups.

    Examples
    --------
    >>> frames, y, speakers = make_gestures(12, 2, random_state=0)
    >>> y[:6].tolist()
    ['p', 'r', 'l', 'k', 'i', 'o']
    """
    _check_speaker_count(n_speakers, "n_frames", n_frames)
    rng = make_rng(random_state)
    y = np.resize(GESTURES, n_frames)
    speaker_indices = np.arange(n_frames) // len(GESTURES) % n_speakers
    channel_times_s = get_channel_times(CONTEXT_MS)
    frames = np.empty((n_frames, len(channel_times_s), *shape), np.uint8)
    for speaker_index in np.unique(speaker_indices):
        speaker = sample_speaker(rng)
        rows = np.flatnonzero(speaker_indices == speaker_index)
        controls = [_sample_gesture_controls(gesture, channel_times_s, rng) for gesture in y[rows]]
        images = render_tongue(speaker, np.concatenate(controls), shape, rng)
        frames[rows] = images.reshape(len(rows), -1, *shape)
        frames[rows, MEAN_CHANNEL] = np.rint(frames[rows].mean(axis=(0, 1)))
    speakers = np.array([_format_speaker_name(index) for index in speaker_indices.tolist()])
    return frames, y, speakers


def _sample_gesture_controls(
    gesture: str, relative_times_s: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the controls (times, 6) around the midpoint of a gesture between two random phones."""
    previous_phone, next_phone = rng.choice(list(PHONE_TARGETS), 2)
    duration_s = rng.uniform(0.07, 0.16)
    phones = [
        TimedPhone(previous_phone, _CONTEXT_PHONE_DURATION_S),
        TimedPhone(gesture, duration_s),
        TimedPhone(next_phone, _CONTEXT_PHONE_DURATION_S),
    ]
    midpoint_s = _CONTEXT_PHONE_DURATION_S + duration_s / 2
    return interpolate_controls(compute_trajectory(phones, rng), midpoint_s + relative_times_s)


def _check_speaker_count(n_speakers: int, limit_name: str, limit: int) -> None:
    if not 1 <= n_speakers <= limit:
        raise ValueError(
            f"n_speakers must be between 1 and {limit_name}={limit}; got {n_speakers}."
        )


def _format_speaker_name(speaker_index: int) -> str:
    return f"sim{speaker_index + 1:02d}"
