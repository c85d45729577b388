"""Random timing faults on real recordings, for fitting the confidence of a time map."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from sklearn_ultrasync import Utterance

SAMPLE_RATE = 22050
_DURATION_RANGE_S = (1.0, 12.0)
_MAX_AUDIO_MARGIN_S = 1.0
_DEGRADED_FRACTION = 0.3
#: Speech is where the power, averaged over this window, is within this range of its mean.
_SPEECH_WINDOW_S = 0.15
_SPEECH_RANGE_DB = 15.0


@dataclass(frozen=True)
class Scene:
    """A recording with a known fault. ``times_s`` is each frame's true audio time, or NaN."""

    frames: np.ndarray
    fps: float
    audio: np.ndarray
    times_s: np.ndarray
    speaker: str
    kind: str = "none"

    @classmethod
    def from_utterance(cls, utterance: Utterance) -> Scene:
        frames = utterance.read_frames()
        audio = utterance.read_audio(SAMPLE_RATE)
        times_s = (utterance.offset_ms or 0) / 1000 + np.arange(len(frames)) / utterance.fps
        scene = cls(frames, utterance.fps, audio / audio.std(), times_s, utterance.speaker)
        return scene.select_frames((times_s >= 0) & (times_s < len(audio) / SAMPLE_RATE))

    def select_frames(self, indices: np.ndarray | slice) -> Scene:
        return replace(self, frames=self.frames[indices], times_s=self.times_s[indices])

    def make_utterance(self) -> Utterance:
        audio = self.audio / np.abs(self.audio).max()
        return Utterance.from_arrays(self.frames, self.fps, audio, SAMPLE_RATE)


type Fault = Callable[[Scene, np.ndarray, np.random.Generator], Scene]


def _sample_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _mask_pauses(scene: Scene) -> Scene:
    power = ndimage.uniform_filter1d(scene.audio**2, round(_SPEECH_WINDOW_S * SAMPLE_RATE))
    is_speech = power > power.mean() * 10 ** (-_SPEECH_RANGE_DB / 10)
    samples = (scene.times_s * SAMPLE_RATE).astype(int)
    return replace(scene, times_s=np.where(is_speech[samples], scene.times_s, np.nan))


def _sample_excerpt(scene: Scene, rng: np.random.Generator) -> Scene:
    """Return frames around a random moment of speech, with a random margin of audio."""
    frame_count = round(_sample_log_uniform(*_DURATION_RANGE_S, rng) * scene.fps)
    frame_count = min(frame_count, len(scene.frames))
    centre = rng.choice(np.flatnonzero(np.isfinite(scene.times_s)))
    first = int(np.clip(centre - frame_count // 2, 0, len(scene.frames) - frame_count))
    start_s = scene.times_s[centre] - (centre - first) / scene.fps
    before_s, after_s = rng.uniform(0, _MAX_AUDIO_MARGIN_S, 2)
    first_sample = max(0, round((start_s - before_s) * SAMPLE_RATE))
    end_sample = round((start_s + frame_count / scene.fps + after_s) * SAMPLE_RATE)
    excerpt = scene.select_frames(slice(first, first + frame_count))
    return replace(
        excerpt,
        audio=scene.audio[first_sample:end_sample],
        times_s=excerpt.times_s - first_sample / SAMPLE_RATE,
    )


def _degrade_audio(scene: Scene, other_audio: np.ndarray, rng: np.random.Generator) -> Scene:
    """Add white noise or another talker, at a signal-to-noise ratio of 0 to 15 dB."""
    length = len(scene.audio)
    noise = rng.normal(size=length) if rng.random() < 0.5 else np.resize(other_audio, length)
    return replace(scene, audio=scene.audio + 10 ** (-rng.uniform(0, 15) / 20) * noise)


def _lose_frames(scene: Scene, _: np.ndarray, rng: np.random.Generator) -> Scene:
    frame_count = len(scene.frames)
    lost_count = min(round(_sample_log_uniform(0.1, 1.5, rng) * scene.fps), frame_count // 3)
    first = rng.integers(frame_count - lost_count)
    return scene.select_frames(np.r_[:first, first + lost_count : frame_count])


def _lose_audio(scene: Scene, _: np.ndarray, rng: np.random.Generator) -> Scene:
    lost_s = min(_sample_log_uniform(0.1, 1.5, rng), len(scene.frames) / scene.fps / 3)
    start_s = rng.uniform(0, len(scene.audio) / SAMPLE_RATE - lost_s)
    lost_samples = slice(round(start_s * SAMPLE_RATE), round((start_s + lost_s) * SAMPLE_RATE))
    times_s = np.select(
        [scene.times_s < start_s, scene.times_s >= start_s + lost_s],
        [scene.times_s, scene.times_s - lost_s],
        np.nan,
    )
    return replace(scene, audio=np.delete(scene.audio, lost_samples), times_s=times_s)


def _misstate_rate(scene: Scene, _: np.ndarray, rng: np.random.Generator) -> Scene:
    return replace(scene, fps=scene.fps * (1 + rng.uniform(-0.06, 0.06)))


def _drop_frames(scene: Scene, _: np.ndarray, rng: np.random.Generator) -> Scene:
    """Drop bursts of 1 to 3 frames, throughout or in a random interval."""
    frame_count = len(scene.frames)
    burst_size = rng.integers(1, 4)
    start, end = np.sort(rng.uniform(-0.5, 1.5, 2)) * frame_count
    is_dropped = rng.random(frame_count) < _sample_log_uniform(0.02, 0.3, rng)
    indices = np.arange(frame_count)
    is_dropped = is_dropped[indices // burst_size] & (indices >= start) & (indices < end)
    return scene.select_frames(~is_dropped)


def _warp_tempo(scene: Scene, _: np.ndarray, rng: np.random.Generator) -> Scene:
    """Simulate another take, by playing the frames at a tempo that varies smoothly."""
    frame_count = len(scene.frames)
    correlation_frames = _sample_log_uniform(0.05, 0.3, rng) * scene.fps
    log_tempo = ndimage.gaussian_filter1d(rng.normal(size=4 * frame_count), correlation_frames)
    positions = np.cumsum(np.exp(rng.uniform(0.1, 0.3) * log_tempo / log_tempo.std()))
    return scene.select_frames(positions[positions < frame_count].astype(int))


def _replace_voice(scene: Scene, other_audio: np.ndarray, rng: np.random.Generator) -> Scene:
    """Let another talker take one turn while the tongue moves. The timing stays correct."""
    length = len(scene.audio)
    turn_length = min(round(_sample_log_uniform(0.3, 2, rng) * SAMPLE_RATE), length // 3)
    first = rng.integers(length - turn_length)
    audio = scene.audio.copy()
    audio[first : first + turn_length] = np.resize(other_audio, turn_length)
    return replace(scene, audio=audio)


#: Each kind of scene, with its fault and its probability.
FAULTS: dict[str, tuple[Fault, float]] = {
    "none": (lambda scene, _, __: scene, 0.55),
    "lost_frames": (_lose_frames, 0.12),
    "lost_audio": (_lose_audio, 0.08),
    "wrong_rate": (_misstate_rate, 0.05),
    "dropped_frames": (_drop_frames, 0.08),
    "other_take": (_warp_tempo, 0.07),
    "other_voice": (_replace_voice, 0.05),
}


def generate_scenes(
    utterances: Sequence[Utterance], scene_count: int, rng: np.random.Generator
) -> Iterator[Scene]:
    """Yield excerpts of correctly synchronised `utterances`, each with one kind of `FAULTS`."""
    clips = [_mask_pauses(Scene.from_utterance(utterance)) for utterance in utterances]
    probabilities = [probability for _, probability in FAULTS.values()]
    for kind in rng.choice(list(FAULTS), scene_count, p=probabilities):
        index, other_index = rng.choice(len(clips), 2, replace=False)
        other_audio = clips[other_index].audio
        other_audio = np.roll(other_audio, rng.integers(len(other_audio)))
        fault, _ = FAULTS[kind]
        scene = fault(_sample_excerpt(clips[index], rng), other_audio, rng)
        if rng.random() < _DEGRADED_FRACTION:
            scene = _degrade_audio(scene, other_audio, rng)
        yield replace(scene, kind=str(kind))
