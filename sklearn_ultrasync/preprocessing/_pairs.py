"""Self-supervised training pairs. This is the only module that applies a true offset."""

import copy
import warnings
from collections.abc import Iterable
from functools import cached_property
from math import ceil
from typing import NamedTuple, Self, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks
from sklearn.utils import check_random_state
from torch.utils.data import Dataset

from ..exceptions import RecordingError, RecordingWarning
from ..nn import IGNORED, use_seed
from ..utterance import time_to_index
from ..validation import check_number, check_option, check_pair, check_unused, get_true_offsets
from ._base import StatelessTransformer
from ._features import Features, Stream, check_features, interpolate_steps

type Sample = tuple[dict[str, torch.Tensor], torch.Tensor]
type _RowSelector = slice | list[int] | np.ndarray

# The columns of Pairs.table.
_UTTERANCE_COLUMN = 0
_FRAME_COLUMN = 1
_AUDIO_STEP_COLUMN = 2
_LABEL_COLUMN = 3
_COLUMN_COUNT = 4

#: The audible fraction that a window needs, by `negatives`. "shifts" masks individual frames.
_MIN_AUDIBLE_FRACTION = {"shuffle": 1.0, "shifts": 0.3}
#: The latest start and the greatest length of a sustained segment, as fractions of the window.
_MAX_SUSTAIN_START_FRACTION = 0.6
_MAX_SUSTAIN_LENGTH_FRACTION = 0.5
#: The playback speed falls by this fraction in a sustained segment.
_SUSTAIN_SLOWDOWN = 0.85


class PairSampler(StatelessTransformer):
    """Align the two streams by their true offset and cut them into labelled pairs.

    Segments of digital zero (anonymised audio) are excluded, as are utterances without a
    trusted offset and those that cannot be read.

    Parameters
    ----------
    negatives : {"shuffle", "shifts"}, default="shuffle"
        ``"shuffle"`` is the paper's: windows do not overlap, and each is paired once with its own
        audio and once with another window's from the same utterance. With ``"shifts"``, every
        other shift inside a window is a negative; the fast recipe takes these.
    tempo : (float, float), default=(1, 1)
        With ``"shifts"``, play each window at a random speed in this range.
    sustain : float, default=0.0
        With ``"shifts"``, the fraction of windows in which one segment is time-stretched, as in
        slow speech.
    exclude_types : tuple of str
        Utterance types to exclude: by default non-speech in UltraSuite, and swallows, silent
        and whispered speech in TaL.
    random_state : int or RandomState, optional
        Seeds the shuffle.

    See Also
    --------
    sklearn_ultrasync.preprocessing.Pairs : What it returns.
    UltraSyncEmbedder : The next step.
    """

    def __init__(
        self,
        *,
        negatives: str = "shuffle",
        tempo: tuple[float, float] = (1.0, 1.0),
        sustain: float = 0.0,
        exclude_types: tuple[str, ...] = ("E", "swa", "sil", "whi", "xswa", "xsil", "xwhi"),
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.negatives = negatives
        self.tempo = tempo
        self.sustain = sustain
        self.exclude_types = exclude_types
        self.random_state = random_state

    def fit(self, X: Iterable[Features], y: ArrayLike | None = None) -> Self:
        """Check the parameters and the input.

        Parameters
        ----------
        X : list of preprocessing.Features
            The output of :class:`MFCCWindower`.
        y : array-like of shape (n_utterances,), optional
            The true offsets in ms, NaN where unknown. By default the stored ones.

        Returns
        -------
        self
        """
        self.fit_transform(X, y)
        return self

    @with_callbacks
    def fit_transform(self, X: Iterable[Features], y: ArrayLike | None = None) -> Pairs:
        """Return the pairs for training.

        Parameters
        ----------
        X : list of preprocessing.Features
            The output of :class:`MFCCWindower`.
        y : array-like of shape (n_utterances,), optional
            The true offsets in ms, NaN where unknown. By default the stored ones.

        Returns
        -------
        preprocessing.Pairs
            Reading them fills the temporary cache.
        """
        with self._report_fit(X, y):
            if self.negatives == "shuffle":
                check_unused(self, "tempo", "sustain", requires="negatives='shifts'")
            return self.transform(X, y).copy_for_training()

    def transform(self, X: Iterable[Features], y: ArrayLike | None = None) -> Pairs:
        """Return the pairs for scoring.

        Parameters
        ----------
        X : list of preprocessing.Features
            The output of :class:`MFCCWindower`.
        y : array-like of shape (n_utterances,), optional
            The true offsets in ms, NaN where unknown. By default the stored ones.

        Returns
        -------
        preprocessing.Pairs
            Reading them writes nothing to the temporary cache.
        """
        check_option(self, "negatives", ("shuffle", "shifts"))
        check_number(self, "sustain", low=0, high=1)
        check_pair(self, "tempo", low=0.25, high=4)
        if isinstance(self.exclude_types, str):
            raise ValueError(f"exclude_types must be a tuple, such as ({self.exclude_types!r},).")
        items = check_features(X)
        utterances = [item.utterance for item in items]
        return Pairs(items, get_true_offsets(utterances, y, required=False), self)


class _LoadedStreams(NamedTuple):
    features: Features
    frames: Stream
    audio: Stream
    #: Before any StreamTransformer, which could hide digital zero.
    extracted_audio: Stream


class Pairs(Dataset[Sample]):
    """A lazy dataset of labelled ultrasound and audio windows.

    An item is ``({"ultrasound": ..., "audio": ...}, label)``. With ``negatives="shuffle"`` the
    label is 1 for a positive pair and 0 for a negative one. With ``"shifts"`` the audio is longer
    than the ultrasound, and each frame's label is its position in that audio, counted in frames,
    or ``nn.IGNORED``. A slice, a list of indices or a mask selects a smaller dataset.

    Attributes
    ----------
    features : list of Features
        Every utterance that the sampler was given.
    offsets_ms : ndarray of shape (n_utterances,)
        Their true offsets.

    See Also
    --------
    sklearn_ultrasync.PairSampler : Makes these.
    """

    def __init__(
        self, features: list[Features], offsets_ms: np.ndarray, sampler: PairSampler
    ) -> None:
        self.features = features
        self.offsets_ms = offsets_ms
        self.sampler = copy.copy(sampler)
        self.seed = check_random_state(sampler.random_state).randint(2**31)
        self._training = False
        self._last_loaded: _LoadedStreams | None = None

    def copy_for_training(self) -> Pairs:
        """Return a copy that stores features in the temporary cache when it reads them.

        Returns
        -------
        Pairs
        """
        pairs = copy.copy(self)
        pairs._training = True
        return pairs

    def replace_features(self, features: list[Features]) -> Pairs:
        """Return the same pairs of other streams.

        Parameters
        ----------
        features : list of Features
            The same utterances with the same time steps, such as after a StreamTransformer.

        Returns
        -------
        Pairs
        """
        pairs = copy.copy(self)
        pairs.features = features
        return pairs

    def select_rows(self, rows: _RowSelector) -> Pairs:
        """Select some of the pairs.

        Parameters
        ----------
        rows : slice, list or ndarray
            A boolean mask of shape (n_pairs,), or indices into :attr:`table`.

        Returns
        -------
        Pairs
            With the same `features` and `offsets_ms`.
        """
        pairs = copy.copy(self)
        pairs.table = self.table[rows]
        return pairs

    @cached_property
    def table(self) -> np.ndarray:
        """An (n_pairs, 4) array of utterance index, first frame, first audio step and label."""
        rng = np.random.default_rng(self.seed)
        blocks = [np.empty((0, _COLUMN_COUNT), int)]
        for index, features in enumerate(self.features):
            is_excluded = features.utterance.type in self.sampler.exclude_types
            if is_excluded or np.isnan(self.offsets_ms[index]):
                continue
            try:
                positives = self._make_positive_rows(index)
            except RecordingError as error:
                warnings.warn(f"Left out of training: {error}", RecordingWarning, stacklevel=2)
                continue
            if self.sampler.negatives == "shifts":
                blocks.append(positives)
            elif len(positives) > 1:
                blocks += [positives, _make_negative_rows(positives, rng)]
        return np.concatenate(blocks)

    @property
    def utterance_index(self) -> np.ndarray:
        """The index into `features` of each pair."""
        return self.table[:, _UTTERANCE_COLUMN]

    @property
    def labels(self) -> np.ndarray:
        """1 for each positive pair, and 0 for each negative one."""
        return self.table[:, _LABEL_COLUMN]

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        parts = [f"{len(self)} windows of {len(np.unique(self.utterance_index))} utterances"]
        if len(self):
            with use_seed(0):
                inputs, _ = self[0]
            _, frames, audio, _ = self._load_streams(self.features[self.utterance_index[0]])
            parts.append(f"ultrasound={tuple(inputs['ultrasound'].shape)} at {frames.rate:g} Hz")
            parts.append(f"audio={tuple(inputs['audio'].shape)} at {audio.rate:g} Hz")
        return f"Pairs({', '.join(parts)})"

    @overload
    def __getitem__(self, row: int) -> Sample: ...

    @overload
    def __getitem__(self, row: _RowSelector) -> Pairs: ...

    def __getitem__(self, row: int | _RowSelector) -> Sample | Pairs:
        if isinstance(row, slice | list | np.ndarray):
            return self.select_rows(row)
        index, first_frame, first_step, label = self.table[row]
        features = self.features[index]
        if self.sampler.negatives == "shifts":
            return self._sample_shift_window(features, self.offsets_ms[index], first_frame)
        _, frames, audio, _ = self._load_streams(features)
        frame_count = features.window_frames
        step_count = frame_count * features.get_audio_extractor().steps_per_frame
        frame_window = frames.values[first_frame : first_frame + frame_count]
        audio_window = audio.values[first_step : first_step + step_count]
        inputs = {
            "ultrasound": torch.tensor(frame_window).float(),
            "audio": torch.tensor(audio_window),
        }
        return inputs, torch.tensor(float(label))

    def _load_streams(self, features: Features) -> _LoadedStreams:
        if self._last_loaded is not None and self._last_loaded.features is features:
            return self._last_loaded
        frames = features.ultrasound(training=self._training)
        audio = extracted_audio = features.extract_audio(training=self._training)
        if features.audio_transforms:
            audio = features.audio(training=self._training)
        loaded = _LoadedStreams(features, frames, audio, extracted_audio)
        # Keep computed streams for the next window. Read-only ones are the cache's memory maps,
        # which the cache must be able to close.
        if all(stream.values.flags.writeable for stream in (frames, audio, extracted_audio)):
            self._last_loaded = loaded
        return loaded

    def _make_positive_rows(self, index: int) -> np.ndarray:
        """Return a table row for each non-overlapping window that has enough audible audio."""
        features = self.features[index]
        offset_ms = self.offsets_ms[index]
        _, frames, _, audio = self._load_streams(features)
        window_frames = features.window_frames
        steps_per_frame = features.get_audio_extractor().steps_per_frame

        first_frame_with_audio = max(0, ceil(time_to_index(0, frames.rate, offset_ms)))
        frame_starts = np.arange(first_frame_with_audio, len(frames.values), window_frames)
        frame_counts = np.minimum(window_frames, len(frames.values) - frame_starts)
        start_times_s = offset_ms / 1000 + frame_starts / frames.rate
        step_starts = np.rint(time_to_index(start_times_s, audio.rate)).astype(int)
        step_stops = step_starts + steps_per_frame * frame_counts

        cumulative_audible = np.concatenate([[0], np.cumsum(features.detect_audible_steps(audio))])
        audible_before_stop = cumulative_audible.take(step_stops, mode="clip")
        audible_before_start = cumulative_audible.take(step_starts, mode="clip")
        min_fraction = _MIN_AUDIBLE_FRACTION[self.sampler.negatives]
        min_audible_steps = window_frames * steps_per_frame * min_fraction
        is_usable = audible_before_stop - audible_before_start >= min_audible_steps

        rows = np.empty((len(frame_starts), _COLUMN_COUNT), int)
        rows[:, _UTTERANCE_COLUMN] = index
        rows[:, _FRAME_COLUMN] = frame_starts
        rows[:, _AUDIO_STEP_COLUMN] = step_starts
        rows[:, _LABEL_COLUMN] = 1
        return rows[is_usable]

    def _sample_shift_window(
        self, features: Features, offset_ms: float, first_frame: int
    ) -> Sample:
        """Sample a window near `first_frame` at a random tempo, with an audio margin each side."""
        _, frames, audio, extracted_audio = self._load_streams(features)
        window_frames = features.window_frames
        steps_per_frame = features.get_audio_extractor().steps_per_frame
        margin_frames = window_frames // 4
        offset_s = offset_ms / 1000

        # The start is uniform within half a window of `first_frame`. The tempo is log-uniform.
        jitter, tempo_exponent = torch.rand(2).tolist()
        min_tempo, max_tempo = self.sampler.tempo
        frame_period_s = min_tempo * (max_tempo / min_tempo) ** tempo_exponent / frames.rate
        start_s = offset_s + (first_frame + (jitter - 0.5) * window_frames) / frames.rate

        # Keep the window where the two signals overlap.
        ultrasound_end_s = offset_s + len(frames.values) / frames.rate
        overlap_end_s = min(ultrasound_end_s, len(audio.values) / audio.rate)
        latest_start_s = overlap_end_s - window_frames * frame_period_s
        start_s = max(offset_s, 0, min(start_s, latest_start_s))

        # The position of each audio step, in frames from the start of the window.
        step_count = steps_per_frame * (window_frames + 2 * margin_frames)
        positions = np.arange(step_count) / steps_per_frame - margin_frames
        if torch.rand(()) < self.sampler.sustain:
            positions = _sustain_random_segment(positions, window_frames)
        audio_times_s = start_s + frame_period_s * positions
        steps_at_frames = steps_per_frame * (margin_frames + np.arange(window_frames))
        frame_times_s = audio_times_s[steps_at_frames]

        frame_positions = time_to_index(frame_times_s, frames.rate, offset_ms)
        step_positions = time_to_index(audio_times_s, audio.rate)
        inputs = {
            "ultrasound": interpolate_steps(frames.values, frame_positions),
            "audio": interpolate_steps(audio.values, step_positions),
        }
        if features.audio_transforms:
            extracted_window = interpolate_steps(extracted_audio.values, step_positions)
        else:
            extracted_window = inputs["audio"]
        audio_at_frames = Stream(extracted_window.numpy()[steps_at_frames], frames.rate)
        is_usable = (frame_times_s < overlap_end_s) & features.detect_audible_steps(audio_at_frames)
        labels = np.where(is_usable, margin_frames + np.arange(window_frames), IGNORED)
        return inputs, torch.from_numpy(labels)


def _make_negative_rows(positives: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Permute the audio windows in one random cycle, so that none keeps its own frames."""
    order = rng.permutation(len(positives))
    negatives = positives.copy()
    negatives[order, _AUDIO_STEP_COLUMN] = positives[np.roll(order, 1), _AUDIO_STEP_COLUMN]
    negatives[:, _LABEL_COLUMN] = 0
    return negatives


def _sustain_random_segment(positions: np.ndarray, window_frames: int) -> np.ndarray:
    """Warp `positions`, in frames, so that one random segment of the window plays slowly."""
    max_start = window_frames * _MAX_SUSTAIN_START_FRACTION
    max_length = window_frames * _MAX_SUSTAIN_LENGTH_FRACTION
    start, length = (torch.rand(2) * torch.tensor([max_start, max_length])).tolist()
    return positions - _SUSTAIN_SLOWDOWN * np.clip(positions - start, 0, length)
