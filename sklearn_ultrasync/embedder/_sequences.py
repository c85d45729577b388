"""Apply an embedder to a recording: check both streams, embed them, and mask unusable steps."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ..alignment import Embeddings, StreamPair
from ..exceptions import RecordingError
from ..io import Recorder
from ..preprocessing import SAMPLE_RATE, Features, Stream
from ..speech import detect_voice_activity, extract_speech_signal, find_speech_channels
from ..utterance import Utterance

_MIN_DURATION_S = 0.3

#: Audio with fewer audible steps is silent.
_MIN_AUDIBLE_STEPS = 20
#: The smoothed level of speech spans more than this range. That of hum or hiss does not.
_MIN_SPEECH_RANGE_DB = 4.0
_LEVEL_SMOOTHING_STEPS = 8
#: Voice activity is a level within this range of the peak quantile.
_VOICE_ACTIVITY_RANGE_DB = 35.0
_VOICE_ACTIVITY_PEAK_QUANTILE = 0.95

#: A recording is frozen if its temporal variation is at most this fraction of its spatial contrast.
_FROZEN_VARIATION_FRACTION = 0.002
_FROZEN_SAMPLE_FRAMES = 32
#: A segment is frozen if its frame differences stay below this fraction of their mean. Speckle
#: keeps a tongue at rest above it.
_FROZEN_SEGMENT_DIFFERENCE_FRACTION = 0.05
_MIN_FROZEN_SEGMENT_S = 0.15
_FROZEN_SEGMENT_PIXEL_STRIDE = 4

#: The chunk length of long audio is in audio steps, so each chunk starts on any embedder's grid.
_CHUNK_STEPS = 6000


class NoSignalError(RecordingError):
    """A recording was read, but one of its streams contains nothing to synchronise."""


@runtime_checkable
class Embedder(Protocol):
    """The last step of a pipeline, as :class:`~sklearn_ultrasync.OffsetPredictor` uses it.

    It has ``fit(pairs, y)`` and the two methods below. It may also have ``lag_rule`` (see
    :func:`~sklearn_ultrasync.alignment.score_lags`), ``tries_mirror``, and ``embed_unseen(pairs)``,
    without which confidence keeps its default calibration.
    """

    def embed_frames(self, frames: Stream) -> Stream:
        """Embed the ultrasound stream.

        Parameters
        ----------
        frames : Stream
            Values of shape (frames, scanlines, samples).

        Returns
        -------
        Stream
            Values of shape (windows, d). Window 0 starts at frame 0.
        """

    def embed_sound(self, audio: Stream) -> Stream:
        """Embed the audio stream.

        Parameters
        ----------
        audio : Stream
            Values of shape (steps, coefficients).

        Returns
        -------
        Stream
            Values of shape (windows, d), at a multiple of the rate of :meth:`embed_frames`.
        """


class AudioEmbeddings(NamedTuple):
    """The embeddings of one audio channel, with their masks.

    Attributes
    ----------
    vectors : Stream
        Values of shape (windows, d).
    audible : ndarray of bool, shape (windows,)
        False for a window that contains digital zero or a beep.
    is_speech : ndarray of bool, shape (windows,)
        Voice activity at the centre of each window.
    """

    vectors: Stream
    audible: np.ndarray
    is_speech: np.ndarray


def embed_recording(embedder: Embedder, features: Features) -> Embeddings:
    """Embed the ultrasound and the loudest speech channel of one utterance.

    Parameters
    ----------
    embedder : Embedder
        The fitted embedder.
    features : Features
        The utterance.

    Returns
    -------
    Embeddings
        With one ultrasound view for each orientation that the embedder tries.
    """
    frames = _load_checked_frames(features)
    audio = _embed_loudest_channel(embedder, features)
    views = [
        _embed_view(embedder, features, frames, mirrored)
        for mirrored in _get_orientations(embedder)
    ]
    return _combine_embeddings(views, audio)


def iter_stream_pairs(
    embedder: Embedder,
    features: Features,
    channels: Mapping[str, AudioEmbeddings] | None = None,
) -> Iterator[list[StreamPair]]:
    """Pair every fan with every speech channel, one orientation at a time.

    Parameters
    ----------
    embedder : Embedder
        The fitted embedder.
    features : Features
        The utterance. If it has an executor, that embeds the audio concurrently.
    channels : mapping of str to AudioEmbeddings, optional
        Audio that is already embedded, by channel name. By default the utterance's own.

    Yields
    ------
    list of StreamPair
        First as recorded, then mirrored if the embedder tries that.
    """
    fans = _load_alternatives(features, features.utterance.split_fans(), _load_checked_frames)

    def embed_channels() -> Mapping[str, AudioEmbeddings]:
        if channels is not None:
            return channels
        utterances = features.utterance.split_channels()
        return _load_alternatives(features, utterances, partial(_embed_loudest_channel, embedder))

    get_channels: Callable[[], Mapping[str, AudioEmbeddings]]
    if features.executor is None:
        get_channels = cache(embed_channels)
    else:
        get_channels = features.executor.submit(embed_channels).result

    for mirrored in _get_orientations(embedder):
        pairs = []
        for fan_name, frames in fans.items():
            view = _embed_view(embedder, features, frames, mirrored)
            is_live = _detect_live_frames(frames, view)
            for channel_name, audio in get_channels().items():
                embeddings = _combine_embeddings([view], audio)
                pairs.append(
                    StreamPair(
                        embeddings, channel_name, fan_name, mirrored, is_live, audio.is_speech
                    )
                )
        yield pairs


def embed_long_audio(
    embedder: Embedder, features: Features, recorder: Recorder
) -> dict[str, AudioEmbeddings]:
    """Embed hours of audio in chunks, so that only the embeddings stay in memory.

    Parameters
    ----------
    embedder : Embedder
        The fitted embedder.
    features : Features
        A clip, which supplies the audio extractor and its step rate.
    recorder : Recorder
        The audio.

    Returns
    -------
    dict of str to AudioEmbeddings
        Each speech channel by its name. Chunks without speech are masked as not audible.
    """
    extractor = features.get_audio_extractor()
    step_rate = features.audio_rate
    chunk_s = _CHUNK_STEPS / step_rate
    chunks_by_channel: dict[int, dict[float, AudioEmbeddings]] = defaultdict(dict)
    for chunk_index, samples in enumerate(recorder.iter_chunks(chunk_s)):
        start_s = chunk_index * chunk_s
        path, _ = recorder.find_file(start_s)
        for channel in find_speech_channels(path, samples, recorder.rate):
            signal = extract_speech_signal(path, samples[:, [channel]], recorder.rate, SAMPLE_RATE)
            audio = Stream(extractor.extract(signal, step_rate), step_rate)
            try:
                embeddings = _embed_audio_stream(embedder, features, audio)
            except NoSignalError:
                continue
            chunks_by_channel[channel][start_s] = embeddings
    if not chunks_by_channel:
        raise NoSignalError("The recorder's sound is silent, or holds only a steady sound.")
    return {
        recorder.channel_names[channel]: _join_chunks(chunks, recorder.duration)
        for channel, chunks in sorted(chunks_by_channel.items())
    }


def _join_chunks(chunks: dict[float, AudioEmbeddings], duration_s: float) -> AudioEmbeddings:
    """Copy chunks, keyed by their start in seconds, into one sequence with masked gaps."""
    first_values, rate = next(iter(chunks.values())).vectors
    length = int(np.ceil(duration_s * rate)) + 1
    vectors = np.zeros((length, first_values.shape[1]), np.float32)
    audible = np.zeros(length, bool)
    is_speech = np.zeros(length, bool)
    for start_s, chunk in chunks.items():
        start = round(start_s * rate)
        steps = slice(start, start + len(chunk.audible))
        vectors[steps] = chunk.vectors.values
        audible[steps] = chunk.audible
        is_speech[steps] = chunk.is_speech
    return AudioEmbeddings(Stream(vectors, rate), audible, is_speech)


def get_timed_embeddings(embeddings: Stream, features: Stream) -> tuple[np.ndarray, np.ndarray]:
    """Return embeddings with their timestamps.

    Parameters
    ----------
    embeddings : Stream
        Values of shape (windows, d).
    features : Stream
        The stream that was embedded.

    Returns
    -------
    times_s : ndarray of shape (windows,)
        The centre of each window, in seconds from the start of its signal.
    vectors : ndarray of shape (windows, d)
        The embeddings.
    """
    stride, window_size = _infer_stride_and_window_size(embeddings, features)
    centre = (window_size - 1) / 2 if window_size > stride else 0
    times_s = (stride * np.arange(len(embeddings.values)) + centre) / features.rate
    return times_s, embeddings.values


def _infer_stride_and_window_size(embeddings: Stream, features: Stream) -> tuple[int, int]:
    """Return the feature steps between consecutive embeddings, and those in the last window."""
    stride = round(features.rate / embeddings.rate)
    window_size = len(features.values) - stride * (len(embeddings.values) - 1)
    return stride, window_size


def _load_alternatives[Signal](
    features: Features, utterances: Mapping[str, Utterance], load: Callable[[Features], Signal]
) -> dict[str, Signal]:
    """Apply `load` to each fan or channel. Skip those without a signal, unless all lack one."""
    signals = {}
    errors = []
    for name, utterance in utterances.items():
        try:
            signals[name] = load(replace(features, utterance=utterance))
        except NoSignalError as error:
            errors.append(error)
    if not signals:
        raise errors[0]
    return signals


def _combine_embeddings(views: list[Stream], audio: AudioEmbeddings) -> Embeddings:
    ultrasound = np.stack([view.values for view in views])
    ratio = round(audio.vectors.rate / views[0].rate)
    return Embeddings(ultrasound, audio.vectors.values, audio.audible, audio.vectors.rate, ratio)


def _check_duration(features: Features, stream: Stream) -> None:
    # Networks that take MFCCs need a whole window. Those that take mel power accept any length.
    needs_whole_window = features.get_audio_extractor().feature_type == "mfcc"
    min_frame_count = features.window_frames + 1 if needs_whole_window else 1
    frame_rate = features.get_frame_extractor().frame_rate
    duration_s = len(stream.values) / stream.rate
    if duration_s < max(_MIN_DURATION_S, min_frame_count / frame_rate):
        raise NoSignalError(f"Too short: one of the signals lasts only {duration_s:.2f} s.")


def _load_checked_frames(features: Features) -> Stream:
    """Return the untransformed frames, or raise NoSignalError if they are too few or frozen."""
    frames = features.extract_ultrasound()
    _check_duration(features, frames)
    stride = max(1, len(frames.values) // _FROZEN_SAMPLE_FRAMES)
    sample = frames.values[::stride].astype(np.float32)
    temporal_variation = sample.std(axis=0).mean()
    spatial_contrast = sample.mean(axis=0).std()
    if temporal_variation <= _FROZEN_VARIATION_FRACTION * spatial_contrast + 1e-3:
        raise NoSignalError("The ultrasound images are frozen.")
    return frames


def _get_orientations(embedder: Embedder) -> list[bool | None]:
    """Return the values of ``mirrored`` to try. None means that orientation is not estimated."""
    return [False, True] if getattr(embedder, "tries_mirror", False) else [None]


def _embed_view(
    embedder: Embedder, features: Features, frames: Stream, mirrored: bool | None
) -> Stream:
    pixels = frames.values[:, ::-1].copy() if mirrored else frames.values
    return embedder.embed_frames(features.transform_ultrasound(Stream(pixels, frames.rate)))


def _detect_live_frames(frames: Stream, embeddings: Stream) -> np.ndarray:
    """Return a mask of the embeddings whose first frame is outside any frozen segment."""
    pixel_stride = _FROZEN_SEGMENT_PIXEL_STRIDE
    sample = frames.values[:, ::pixel_stride, ::pixel_stride].astype(np.float32)
    differences = np.abs(np.diff(sample, axis=0, append=sample[-1:])).mean(axis=(1, 2))
    is_static = differences < _FROZEN_SEGMENT_DIFFERENCE_FRACTION * differences.mean()
    min_frame_count = round(_MIN_FROZEN_SEGMENT_S * frames.rate) + 1
    is_frozen = ndimage.binary_opening(is_static, np.ones(min_frame_count))
    stride, _ = _infer_stride_and_window_size(embeddings, frames)
    return ~is_frozen[::stride][: len(embeddings.values)]


def _embed_loudest_channel(embedder: Embedder, features: Features) -> AudioEmbeddings:
    return _embed_audio_stream(embedder, features, features.extract_audio())


def _embed_audio_stream(embedder: Embedder, features: Features, audio: Stream) -> AudioEmbeddings:
    """Embed `audio`, which the extractor of `features` made, or raise NoSignalError."""
    _check_duration(features, audio)
    level_db = features.compute_level_db(audio)
    is_audible = np.isfinite(level_db) & ~features.detect_beeps(audio)
    if _is_silent(level_db[is_audible]):
        raise NoSignalError("The audio is silent, or holds only a steady sound.")
    is_speech = detect_voice_activity(
        level_db,
        peak_quantile=_VOICE_ACTIVITY_PEAK_QUANTILE,
        range_db=_VOICE_ACTIVITY_RANGE_DB,
        valid=is_audible,
    )

    vectors = embedder.embed_sound(features.transform_audio(audio))
    stride, window_size = _infer_stride_and_window_size(vectors, audio)
    windows = sliding_window_view(is_audible, window_size)[::stride]
    centre = (window_size - 1) // 2
    return AudioEmbeddings(
        vectors,
        audible=np.asarray(windows.all(axis=1)),
        is_speech=is_speech[centre::stride][: len(windows)],
    )


def _is_silent(level_db: np.ndarray) -> bool:
    if len(level_db) < _MIN_AUDIBLE_STEPS:
        return True
    smoothed_db = sliding_window_view(level_db, _LEVEL_SMOOTHING_STEPS).mean(axis=1)
    return bool(np.ptp(smoothed_db) < _MIN_SPEECH_RANGE_DB)
