"""Lazy features: a record that reads its utterance only when a stream is requested.

The transformers only set the record's extractors, so their cost is independent of the signals.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import joblib
import numpy as np
import torch

from ..exceptions import RecordingError
from ..sources import UltrasoundSource
from ..utterance import Utterance, time_to_index
from ..validation import check_utterances
from ._cache import CacheSetting, load_or_compute

#: Part of every cache key. Increment it when an extractor's output changes.
FEATURE_VERSION = 3
#: Audio is resampled to this many samples per second before its features are extracted.
SAMPLE_RATE = 22050

_MISSING_STEP_MESSAGE = "Put an UltrasoundDecimator and an MFCCWindower before this step."

#: The shape of a stream's values, and its steps per second.
type _Layout = tuple[tuple[int, ...], float]


class Stream(NamedTuple):
    """Features at a constant rate. Step ``i`` is ``i / rate`` seconds into its own signal.

    Attributes
    ----------
    values : ndarray of shape (steps, ...)
        The features.
    rate : float
        Steps per second.
    """

    values: np.ndarray
    rate: float

    @property
    def times_s(self) -> np.ndarray:
        """The time of each step in seconds."""
        return np.arange(len(self.values)) / self.rate

    def crop(self, start_s: float, end_s: float) -> Stream:
        """Slice the stream by time.

        Parameters
        ----------
        start_s, end_s : float
            Seconds into the signal. Each is rounded to the nearest step.

        Returns
        -------
        Stream
            A view, whose step 0 is at `start_s`.
        """
        indices = time_to_index([start_s, end_s], self.rate).clip(0, len(self.values))
        start, stop = np.rint(indices).astype(int)
        return Stream(self.values[start:stop], self.rate)

    def __repr__(self) -> str:
        return f"Stream({self.values.shape} {self.values.dtype} at {self.rate:g} Hz)"


def interpolate_steps(values: np.ndarray, positions: np.ndarray) -> torch.Tensor:
    """Interpolate linearly along the first axis.

    Parameters
    ----------
    values : ndarray of shape (steps, ...)
        Frames or audio features.
    positions : ndarray of shape (n,)
        Fractional indices. Those outside `values` are clipped to its ends.

    Returns
    -------
    Tensor of shape (n, ...)
        The interpolated values, as float32.
    """
    positions = np.clip(positions, 0, len(values) - 1)
    previous = torch.from_numpy(values[np.floor(positions).astype(int)]).float()
    following = torch.from_numpy(values[np.ceil(positions).astype(int)]).float()
    weight_shape = (len(positions),) + (1,) * (values.ndim - 1)
    weights = torch.tensor(positions % 1, dtype=torch.float32).view(weight_shape)
    return previous.lerp_(following, weights)


class UltrasoundStreamExtractor(Protocol):
    """The interface of ``FrameExtractor``. Its ``repr`` is part of the cache key."""

    @property
    def frame_rate(self) -> float: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    def get_output_rate(self, source: UltrasoundSource) -> float: ...

    def count_frames(self, source: UltrasoundSource) -> int: ...

    def extract(self, source: UltrasoundSource, executor: Executor | None = None) -> np.ndarray: ...


class AudioStreamExtractor(Protocol):
    """The interface of ``AudioExtractor``. Its pickle is part of the cache key."""

    @property
    def feature_type(self) -> str: ...

    @property
    def steps_per_frame(self) -> int: ...

    @property
    def shape(self) -> tuple[int]: ...

    def count_steps(self, sample_count: int, step_rate: float) -> int: ...

    def extract(self, signal: np.ndarray, step_rate: float) -> np.ndarray: ...

    def compute_level_db(self, values: np.ndarray) -> np.ndarray: ...

    def detect_beeps(self, audio: Stream) -> np.ndarray: ...


class StreamTransform(Protocol):
    """A fitted ``StreamTransformer``, which follows an extractor and keeps its time steps."""

    @property
    def output_shape(self) -> tuple[int, ...]: ...

    @property
    def is_signed(self) -> bool: ...

    @property
    def digest(self) -> str: ...

    def apply(self, values: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """An utterance and the extractors of its two feature streams. Nothing is read until needed.

    Attributes
    ----------
    utterance : Utterance
        The recording.
    window_frames : int
        The frames in a training window.

    See Also
    --------
    sklearn_ultrasync.UltrasoundDecimator, sklearn_ultrasync.MFCCWindower : Make these.
    """

    utterance: Utterance
    frame_extractor: UltrasoundStreamExtractor | None = None
    frame_cache: CacheSetting = False
    audio_extractor: AudioStreamExtractor | None = None
    audio_cache: CacheSetting = False
    window_frames: int = 1
    # Extracted frames by cache key, shared by the models that estimate one recording.
    shared_frames: dict[str, np.ndarray] | None = None
    # A second thread, which takes part of the work on this utterance.
    executor: Executor | None = None
    frame_transforms: tuple[StreamTransform, ...] = ()
    audio_transforms: tuple[StreamTransform, ...] = ()

    def ultrasound(self, *, training: bool = False) -> Stream:
        """Return the decimated frames, after any StreamTransformer.

        Parameters
        ----------
        training : bool, default=False
            Whether the temporary cache may store the result.

        Returns
        -------
        Stream
            Values of shape (frames, scanlines, samples).
        """
        if not self.frame_transforms:
            return self.extract_ultrasound(training=training)
        values = load_or_compute(
            training and self.frame_cache is not False,
            lambda: self._transformed_frame_key,
            lambda: self.transform_ultrasound(self.extract_ultrasound(training=training)).values,
            training=training,
        )
        return Stream(values, self._frame_rate)

    def audio(self, *, training: bool = False) -> Stream:
        """Return the audio features, after any StreamTransformer. No frame needs to be readable.

        Parameters
        ----------
        training : bool, default=False
            Whether the temporary cache may store the result.

        Returns
        -------
        Stream
            Values of shape (steps, coefficients).
        """
        if not self.audio_transforms:
            return self.extract_audio(training=training)
        values = load_or_compute(
            training and self.audio_cache is not False,
            lambda: self._transformed_audio_key,
            lambda: self.transform_audio(self.extract_audio(training=training)).values,
            training=training,
        )
        return Stream(values, self.audio_rate)

    def extract_ultrasound(self, *, training: bool = False) -> Stream:
        """Return :meth:`ultrasound` before any StreamTransformer: grey levels."""
        if self.shared_frames is None:
            return Stream(self._load_frames(training), self._frame_rate)
        if self._frame_key not in self.shared_frames:
            self.shared_frames[self._frame_key] = self._load_frames(training)
        return Stream(self.shared_frames[self._frame_key], self._frame_rate)

    def extract_audio(self, *, training: bool = False) -> Stream:
        """Return :meth:`audio` before any StreamTransformer: MFCCs or mel power."""
        values = load_or_compute(
            self.audio_cache, lambda: self._audio_key, self._extract_audio, training=training
        )
        return Stream(values, self.audio_rate)

    def transform_ultrasound(self, frames: Stream) -> Stream:
        """Apply the StreamTransformers to `frames` from :meth:`extract_ultrasound`."""
        return _apply_transforms(self.frame_transforms, frames)

    def transform_audio(self, audio: Stream) -> Stream:
        """Apply the StreamTransformers to `audio` from :meth:`extract_audio`."""
        return _apply_transforms(self.audio_transforms, audio)

    def compute_level_db(self, audio: Stream) -> np.ndarray:
        """Return the level of each audio step.

        Parameters
        ----------
        audio : Stream
            The result of :meth:`extract_audio`.

        Returns
        -------
        ndarray of shape (steps,)
            Decibels. Digital zero is minus infinity.
        """
        return self.get_audio_extractor().compute_level_db(audio.values)

    def detect_audible_steps(self, audio: Stream) -> np.ndarray:
        """Return a mask of the audio steps that are not digital zero.

        Parameters
        ----------
        audio : Stream
            The result of :meth:`extract_audio`.

        Returns
        -------
        ndarray of bool, shape (steps,)
        """
        return np.isfinite(self.compute_level_db(audio))

    def detect_beeps(self, audio: Stream) -> np.ndarray:
        """Return a mask of the audio steps that belong to a prompt's beep.

        Parameters
        ----------
        audio : Stream
            The result of :meth:`extract_audio`.

        Returns
        -------
        ndarray of bool, shape (steps,)
        """
        return self.get_audio_extractor().detect_beeps(audio)

    def get_cache_keys(self) -> tuple[str, str]:
        """Return the cache keys, which hash everything that the two streams depend on.

        Returns
        -------
        frame_key, audio_key : str
        """
        return self._transformed_frame_key, self._transformed_audio_key

    def __repr__(self) -> str:
        """Show the shapes and rates. They follow from the durations, so no feature is computed."""
        parts = [repr(self.utterance.name)]
        if self.frame_extractor is not None:
            parts.append(f"ultrasound={_describe_stream(self._get_frame_layout)}")
        if self.audio_extractor is not None:
            parts.append(f"audio={_describe_stream(self._get_audio_layout)}")
        return f"Features({', '.join(parts)})"

    def _get_frame_layout(self) -> _Layout:
        extractor = self.get_frame_extractor()
        shape = self.frame_transforms[-1].output_shape if self.frame_transforms else extractor.shape
        return (extractor.count_frames(self.utterance.ultrasound), *shape), self._frame_rate

    def _get_audio_layout(self) -> _Layout:
        extractor = self.get_audio_extractor()
        shape = self.audio_transforms[-1].output_shape if self.audio_transforms else extractor.shape
        sample_count = round(self.utterance.audio.duration * SAMPLE_RATE)
        return (extractor.count_steps(sample_count, self.audio_rate), *shape), self.audio_rate

    @property
    def audio_rate(self) -> float:
        """Steps per second in :meth:`audio`."""
        return self.get_audio_extractor().steps_per_frame * self._frame_rate

    def get_frame_extractor(self) -> UltrasoundStreamExtractor:
        """Return the decimator's extractor, or raise TypeError if that step has not run."""
        if self.frame_extractor is None:
            raise TypeError(_MISSING_STEP_MESSAGE)
        return self.frame_extractor

    def get_audio_extractor(self) -> AudioStreamExtractor:
        """Return the windower's extractor, or raise TypeError if that step has not run."""
        if self.audio_extractor is None:
            raise TypeError(_MISSING_STEP_MESSAGE)
        return self.audio_extractor

    def _load_frames(self, training: bool) -> np.ndarray:
        return load_or_compute(
            self.frame_cache, lambda: self._frame_key, self._extract_frames, training=training
        )

    def _extract_frames(self) -> np.ndarray:
        return self.get_frame_extractor().extract(self.utterance.ultrasound, self.executor)

    def _extract_audio(self) -> np.ndarray:
        signal = self.utterance.read_audio(SAMPLE_RATE)
        return self.get_audio_extractor().extract(signal, self.audio_rate)

    @cached_property
    def _frame_rate(self) -> float:
        return self.get_frame_extractor().get_output_rate(self.utterance.ultrasound)

    @cached_property
    def _frame_key(self) -> str:
        identity = self.utterance.ultrasound.get_identity()
        return joblib.hash((FEATURE_VERSION, identity, repr(self.frame_extractor)), "sha1")

    @cached_property
    def _audio_key(self) -> str:
        identity = self.utterance.audio.get_identity()
        inputs = (FEATURE_VERSION, identity, self.audio_extractor, self.audio_rate)
        return joblib.hash(inputs, "sha1")

    @cached_property
    def _transformed_frame_key(self) -> str:
        return _extend_key(self._frame_key, self.frame_transforms)

    @cached_property
    def _transformed_audio_key(self) -> str:
        return _extend_key(self._audio_key, self.audio_transforms)


def _apply_transforms(transforms: tuple[StreamTransform, ...], stream: Stream) -> Stream:
    values = stream.values
    for transform in transforms:
        values = transform.apply(values)
    return Stream(values, stream.rate)


def _extend_key(key: str, transforms: tuple[StreamTransform, ...]) -> str:
    for transform in transforms:
        key = joblib.hash((key, transform.digest), "sha1")
    return key


def _describe_stream(get_layout: Callable[[], _Layout]) -> str:
    try:
        shape, rate = get_layout()
    except RecordingError:
        return "unreadable"
    return f"{shape} at {rate:g} Hz"


def convert_to_features(X: Iterable[Utterance | Features]) -> list[Features]:
    """Wrap utterances in :class:`Features`, and pass the output of an earlier step through."""
    items: Any = list(X) if isinstance(X, Iterable) else X
    if isinstance(items, list) and items and all(isinstance(item, Features) for item in items):
        return items
    return [Features(utterance) for utterance in check_utterances(items)]


def check_features(X: Iterable[Features]) -> list[Features]:
    """Check that both streams of every item are defined.

    Parameters
    ----------
    X : iterable of Features
        The output of an ``UltrasoundDecimator`` and an ``MFCCWindower``.

    Returns
    -------
    list of Features
    """
    items = convert_to_features(X)
    if any(item.frame_extractor is None or item.audio_extractor is None for item in items):
        raise TypeError(_MISSING_STEP_MESSAGE)
    return items
