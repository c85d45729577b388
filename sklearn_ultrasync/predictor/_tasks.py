"""From one recording's features to its estimate, independently of other recordings."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..alignment import (
    Estimate,
    LongAudioIndex,
    SearchSettings,
    StreamPair,
    assign_clips,
    cap_confidence,
    estimate_alignment,
    find_candidates,
)
from ..audit import get_recording_path
from ..embedder import AudioEmbeddings, Embedder, NoSignalError, embed_long_audio, iter_stream_pairs
from ..exceptions import RecordingError, UsageError, is_out_of_memory
from ..io import Recorder, get_recorder
from ..preprocessing import Features
from ..sources import DerivedUltrasound, UltrasoundSource

#: These would recur for any recording. A warning is raised only if the caller's filter asks for it.
_FATAL_ERROR_TYPES = (UsageError, ImportError, Warning)


class EstimationTask(NamedTuple):
    """One model's input for one recording."""

    embedder: Embedder
    features: Features
    settings: SearchSettings


#: The tasks of one recording: the predictor's own, then one for each cross-fitted estimator.
type RecordingTasks = Sequence[EstimationTask]


def estimate_recording(tasks: RecordingTasks, executor: Executor | None = None) -> Estimate:
    """Estimate a recording that has its own audio. An `executor` takes part of the work."""
    return _run_tasks(tasks, partial(_search_own_audio, executor=executor))


def _search_own_audio(task: EstimationTask, executor: Executor | None) -> Estimate:
    def embed_streams(time_scale: float) -> Iterator[list[StreamPair]]:
        utterance = task.features.utterance
        if time_scale != 1:
            utterance = replace(utterance, ultrasound=_Rescaled(utterance.ultrasound, time_scale))
        features = replace(task.features, utterance=utterance, executor=executor)
        return iter_stream_pairs(task.embedder, features)

    return estimate_alignment(embed_streams, task.settings)


@dataclass(frozen=True)
class _Rescaled(DerivedUltrasound):
    """The frames of `source`, at its frame rate divided by `time_scale`."""

    time_scale: float

    @property
    def fps(self) -> float:
        return self.source.fps / self.time_scale

    @property
    def duration(self) -> float:
        return self.source.duration * self.time_scale

    def iter_blocks(self) -> Iterator[np.ndarray]:
        return self.source.iter_blocks()

    def get_identity(self) -> object:
        return self.source.get_identity(), self.time_scale

    def get_fan_sources(self) -> dict[str, UltrasoundSource]:
        fans = self.source.get_fan_sources()
        return {name: _Rescaled(fan, self.time_scale) for name, fan in fans.items()}


def _run_tasks(tasks: RecordingTasks, search: Callable[[EstimationTask], Estimate]) -> Estimate:
    """Return the first task's estimate, with its confidence capped by those of the others.

    Frames are decoded once for all tasks. An exception becomes an estimate with its reason, so
    that no recording ends a batch.
    """
    shared_frames: dict[str, np.ndarray] | None = {} if len(tasks) > 1 else None
    estimates = []
    for task in tasks:
        features = replace(task.features, shared_frames=shared_frames)
        try:
            estimate = search(task._replace(features=features))
        except Exception as error:
            if isinstance(error, _FATAL_ERROR_TYPES) or is_out_of_memory(error):
                raise
            estimate = _make_failed_estimate(features, error)
        estimates.append(estimate)
    return reduce(cap_confidence, estimates)


def _make_failed_estimate(features: Features, error: Exception) -> Estimate:
    if isinstance(error, NoSignalError):
        return Estimate(reason=str(error))
    if isinstance(error, RecordingError):
        return Estimate(status="error", reason=str(error))
    path = get_recording_path(features.utterance)
    cause = f"{type(error).__name__}: {error}"
    return Estimate(status="error", reason=f"{path}: it cannot be synchronised ({cause}).")


class _IndexedAudio(NamedTuple):
    """A recorder's embeddings and their search indexes, both by channel name."""

    channels: dict[str, AudioEmbeddings]
    indexes: dict[str, LongAudioIndex]


class ClipLocator:
    """Locates clips in a recorder's long audio, and caches the latest recorder's embeddings."""

    def __init__(self) -> None:
        self._recorder: Recorder | None = None
        self._indexed_audio: dict[tuple[int, float], _IndexedAudio] = {}

    def estimate_clip(self, tasks: RecordingTasks) -> Estimate:
        """Estimate a clip whose audio source is a Recorder, ignoring the other clips."""
        return _run_tasks(tasks, self._search_long_audio)

    def _search_long_audio(self, task: EstimationTask) -> Estimate:
        if task.settings.calibration.rule != "covariance":
            raise UsageError(
                "Clips are placed in a long recording by a trained network and its covariance. "
                "The training-free method and scoring='distance' cannot do that."
            )
        recorder = get_recorder(task.features.utterance)
        assert recorder is not None
        audio = self._get_indexed_audio(task, recorder)
        orientations = iter_stream_pairs(task.embedder, task.features, audio.channels)
        stream_pairs = list(chain.from_iterable(orientations))

        candidates = []
        for candidate in find_candidates(stream_pairs, audio.indexes, task.settings):
            # The search uses the clock of the joined files. An estimate uses that of one file.
            path, file_start_s = recorder.find_file(candidate.estimate.offset_ms / 1000)
            estimate = replace(candidate.estimate.shift_clock(-1000 * file_start_s), audio=path)
            candidates.append(candidate._replace(estimate=estimate))
        unassigned = Estimate(
            reason="The clip is too short to be placed.", places=tuple(candidates)
        )
        return assign_clips([unassigned], recorder.duration)[0]

    def _get_indexed_audio(self, task: EstimationTask, recorder: Recorder) -> _IndexedAudio:
        if recorder != self._recorder:
            self._recorder = recorder
            self._indexed_audio = {}
        key = (id(task.embedder), task.features.audio_rate)
        if key not in self._indexed_audio:
            channels = embed_long_audio(task.embedder, task.features, recorder)
            indexes = {
                name: LongAudioIndex(channel.vectors.values, channel.audible, channel.vectors.rate)
                for name, channel in channels.items()
            }
            self._indexed_audio[key] = _IndexedAudio(channels, indexes)
        return self._indexed_audio[key]
