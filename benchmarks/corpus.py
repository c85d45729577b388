"""The benchmarks' data: the corpus, its speaker folds, trials, and modified recordings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sklearn_ultrasync import OffsetPredictor, Utterance, load_model
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.metrics import best_constant, within_tolerance
from sklearn_ultrasync.sources import AudioSource, DerivedUltrasound

FOLD_COUNT = 4
SAMPLE_RATE = 22050
#: The kinds of trial whose audio belongs to the ultrasound.
MATCHED_KINDS = ["whole", "2s", "1s"]
#: This clip's licence forbids distributing weights that were trained on it.
TEST_ONLY_NAME = "File009"

type SpeakerModels = Mapping[str, OffsetPredictor]
type FrameTransform = Callable[[np.ndarray], np.ndarray]
#: Takes samples of shape (samples, channels) and their rate.
type AudioTransform = Callable[[np.ndarray, float], np.ndarray]


class Fold(NamedTuple):
    """The test speakers of a fold, and the corpus without their clips."""

    test_speakers: list[str]
    training: Corpus


@dataclass(frozen=True)
class Corpus:
    """The directories ``recorded``, ``synthesised`` and ``unlabelled`` of ``speaker/X.ult``."""

    recorded: list[Utterance]
    labelled: list[Utterance]
    unlabelled: list[Utterance]
    hardware_timed_names: set[str]

    @classmethod
    def load(cls, directory: Path) -> Corpus:
        recorded = load_utterances(directory / "recorded")
        synthesised = load_utterances(directory / "synthesised")
        unlabelled = load_utterances(directory / "unlabelled")
        metadata = pd.read_csv(directory / "recordings.csv")
        return cls(
            recorded=recorded,
            labelled=[clip for clip in recorded + synthesised if clip.name != TEST_ONLY_NAME],
            unlabelled=[replace(clip, offset_ms=None) for clip in unlabelled],
            hardware_timed_names=set(metadata.query("truth == 'hardware'")["name"]),
        )

    def make_folds(self) -> list[Fold]:
        speakers = sorted({clip.speaker for clip in self.recorded})
        groups = [speakers[index::FOLD_COUNT] for index in range(FOLD_COUNT)]
        return [Fold(group, self.exclude_speakers(group)) for group in groups]

    def exclude_speakers(self, speakers: list[str]) -> Corpus:
        return replace(
            self,
            recorded=[clip for clip in self.recorded if clip.speaker not in speakers],
            labelled=[clip for clip in self.labelled if clip.speaker not in speakers],
            unlabelled=[clip for clip in self.unlabelled if clip.speaker not in speakers],
        )


def load_fold_models(corpus: Corpus, directory: Path, prefix: str = "fold") -> dict[str, Any]:
    """Map each speaker to the model ``{prefix}{fold}.npz`` that was not trained on that speaker."""
    models = {}
    for index, fold in enumerate(corpus.make_folds()):
        model = load_model(directory / f"{prefix}{index}.npz")
        models.update(dict.fromkeys(fold.test_speakers, model))
    return models


def load_trials(directory: Path) -> pd.DataFrame:
    """Return the rows of a trial directory's ``truth.csv``, each with its ``utterance``."""
    utterances = {utterance.name: utterance for utterance in load_utterances(directory)}
    trials = pd.read_csv(directory / "truth.csv", dtype={"name": str})
    trials = trials.rename(columns={"offset_ms": "true_ms"})
    return trials.assign(utterance=[utterances[name] for name in trials["name"]])


def run_trials(models: OffsetPredictor | SpeakerModels, trials: pd.DataFrame) -> pd.DataFrame:
    """Add the columns ``estimate``, ``offset_ms``, ``confidence``, ``ok`` and ``correct``."""
    estimates = []
    for speaker, utterance in zip(trials["speaker"], trials["utterance"], strict=True):
        model = models[speaker] if isinstance(models, Mapping) else models
        (estimate,) = model.iter_estimates([utterance])
        estimates.append(estimate)
    offsets_ms = [estimate.offset_ms for estimate in estimates]
    return trials.assign(
        estimate=estimates,
        offset_ms=offsets_ms,
        confidence=[estimate.confidence for estimate in estimates],
        ok=[estimate.status == "ok" for estimate in estimates],
        correct=within_tolerance(trials["true_ms"], offsets_ms),
    )


def summarise_trials(results: pd.DataFrame) -> pd.DataFrame:
    """Compute the metrics of each kind of trial from the output of :func:`run_trials`."""
    rows = {}
    for kind in (*MATCHED_KINDS, "mismatched"):
        trials = results[results["kind"] == kind]
        if trials.empty:
            continue
        rows[kind] = {
            "n": len(trials),
            "ok %": 100 * trials["ok"].mean(),
            "ok and wrong": (trials["ok"] & ~trials["correct"]).sum(),
        }
        if kind in MATCHED_KINDS:
            rows[kind] |= _compute_error_metrics(trials)
    return pd.DataFrame(rows).T


def _compute_error_metrics(trials: pd.DataFrame) -> dict[str, float]:
    error_ms = trials["offset_ms"] - trials["true_ms"]
    low_ms = np.array([estimate.low_ms for estimate in trials["estimate"]])
    high_ms = np.array([estimate.high_ms for estimate in trials["estimate"]])
    _, constant_accuracy = best_constant(trials["true_ms"])
    return {
        "correct %": 100 * trials["correct"].mean(),
        "best constant %": 100 * constant_accuracy,
        "median error ms": error_ms.abs().fillna(np.inf).median(),
        "median bias ms": error_ms.median(),
        "covered %": 100 * trials["true_ms"].between(low_ms, high_ms).mean(),
        "interval ms": np.nanmedian(high_ms - low_ms),
    }


@dataclass(frozen=True)
class _TransformedUltrasound(DerivedUltrasound):
    transform: FrameTransform

    def iter_blocks(self) -> Iterator[np.ndarray]:
        return (np.ascontiguousarray(self.transform(block)) for block in self.source.iter_blocks())

    def get_identity(self) -> object:
        return self.source.get_identity(), repr(self.transform)


@dataclass(frozen=True)
class _TransformedAudio(AudioSource):
    source: AudioSource
    transform: AudioTransform

    def read(self) -> tuple[np.ndarray, float]:
        samples, sample_rate = self.source.read()
        return self.transform(samples, sample_rate).astype(np.float32), sample_rate

    def get_identity(self) -> object:
        return self.source.get_identity(), repr(self.transform)


@dataclass(frozen=True)
class Distortion:
    """Functions that are applied to a recording's signals on each read."""

    frames: FrameTransform | None = None
    audio: AudioTransform | None = None

    def apply(self, utterance: Utterance) -> Utterance:
        if self.frames:
            ultrasound = _TransformedUltrasound(utterance.ultrasound, self.frames)
            utterance = replace(utterance, ultrasound=ultrasound)
        if self.audio:
            utterance = replace(utterance, audio=_TransformedAudio(utterance.audio, self.audio))
        return utterance


def concatenate_clips(
    clips: Sequence[Utterance], max_duration_s: float, fps: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames and the audio at SAMPLE_RATE of clips of one geometry, at offset 0."""
    frame_parts = []
    audio_parts = []
    total_frames = 0
    for clip in clips:
        frames = clip.read_frames()
        samples = clip.read_audio(SAMPLE_RATE)
        offset_s = (clip.offset_ms or 0) / 1000
        start_s = max(offset_s, 0)
        end_s = min(len(samples) / SAMPLE_RATE, offset_s + len(frames) / clip.fps)
        frame_count = int((end_s - start_s) * fps) - 1
        ultrasound_times_s = start_s - offset_s + np.arange(frame_count) / fps
        frame_parts.append(frames[np.rint(ultrasound_times_s * clip.fps).astype(int)])
        # Round the cumulative positions, so that rounding errors do not accumulate.
        first_sample = round(total_frames / fps * SAMPLE_RATE)
        total_frames += frame_count
        sample_count = round(total_frames / fps * SAMPLE_RATE) - first_sample
        audio_parts.append(samples[round(start_s * SAMPLE_RATE) :][:sample_count])
        if total_frames >= max_duration_s * fps:
            break
    frames = np.concatenate(frame_parts)[: round(max_duration_s * fps)]
    samples = np.concatenate(audio_parts)[: round(max_duration_s * SAMPLE_RATE)]
    return frames, samples
