"""The audio of a separate recorder that ran for a whole session, in one file or several."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import soxr

from ..exceptions import RecordingError
from ..limits import MAX_RECORDER_HOURS, check_audio, check_duration
from ..sources import AudioSource, make_channel_names
from ..utterance import Utterance
from ._audio import AUDIO_SUFFIXES, AudioFile
from ._audio_stream import collect_samples, repeat_channels


@dataclass(frozen=True)
class Recorder(AudioSource):
    """Long audio in which clips without audio of their own are located.

    The files are concatenated, so a clip can span two of them. Pass their paths to
    :func:`~sklearn_ultrasync.datasets.load_utterances` as ``audio=``.

    Attributes
    ----------
    files : tuple of AudioFile
        The files in recording order.
    """

    files: tuple[AudioFile, ...]

    @classmethod
    def open(cls, paths: Iterable[str | os.PathLike[str]]) -> Recorder:
        """Measure audio files and check their limits, without decoding all of them.

        Parameters
        ----------
        paths : iterable of path-like
            The files in recording order. Duplicates are ignored.

        Returns
        -------
        Recorder
            The concatenation of the files.
        """
        absolute_paths = (Path(os.path.abspath(os.path.expanduser(path))) for path in paths)
        unique_paths = list(dict.fromkeys(absolute_paths))
        if not unique_paths:
            raise ValueError("audio must name at least one sound file.")
        for path in unique_paths:
            if path.suffix.lower() not in AUDIO_SUFFIXES:
                raise RecordingError(f"{path}: sound must be one of {', '.join(AUDIO_SUFFIXES)}.")
        recorder = cls(tuple(map(AudioFile, unique_paths)))
        hours = recorder.duration / 3600
        if hours > MAX_RECORDER_HOURS:
            raise RecordingError(
                f"{unique_paths[0]}: the sound lasts {hours:.1f} hours in all and the limit "
                f"is {MAX_RECORDER_HOURS}. Give the files of one sitting."
            )
        check_duration(unique_paths[0], min(recorder.duration, 1))  # rejects only empty audio
        return recorder

    @property
    def file_start_times(self) -> dict[str, float]:
        """The start of each file in seconds from the start of the first, by its path."""
        paths = (str(file.path) for file in self.files)
        starts_s = accumulate((file.duration for file in self.files), initial=0.0)
        return dict(zip(paths, starts_s, strict=False))

    @property
    def duration(self) -> float:
        """The total length in seconds."""
        return sum(file.duration for file in self.files)

    @property
    def rate(self) -> int:
        """The sample rate of the first file, to which the others are resampled."""
        return self.files[0].extent.sample_rate

    @property
    def channels(self) -> int:
        """The largest channel count. A file with fewer channels repeats them."""
        return max(file.extent.channel_count for file in self.files)

    @property
    def channel_names(self) -> list[str]:
        return make_channel_names(self.channels)

    def get_identity(self) -> object:
        return [file.get_identity() for file in self.files]

    def get_file_start(self, path: str) -> float:
        return self.file_start_times.get(path, 0.0)

    def find_file(self, time_s: float) -> tuple[str, float]:
        """Find the file that contains a time.

        Parameters
        ----------
        time_s : float
            Seconds from the start of the first file.

        Returns
        -------
        path : str
            The file; the first or the last if `time_s` is outside the audio.
        start_s : float
            The start time of that file.
        """
        for path, start_s in reversed(self.file_start_times.items()):
            if start_s <= time_s:
                return path, start_s
        return str(self.files[0].path), 0.0

    def _iter_blocks(self, start_s: float) -> Iterator[np.ndarray]:
        """Yield the audio from `start_s` on, at the common rate and channel count."""
        target_rate = self.rate
        target_channels = self.channels
        for file, file_start_s in zip(self.files, self.file_start_times.values(), strict=True):
            sample_rate = file.extent.sample_rate
            start = max(0, round((start_s - file_start_s) * sample_rate))
            blocks = (repeat_channels(block, target_channels) for block in file.iter_blocks(start))
            if sample_rate == target_rate:
                yield from blocks
                continue
            resampler = soxr.ResampleStream(sample_rate, target_rate, target_channels)
            for block in blocks:
                yield resampler.resample_chunk(np.ascontiguousarray(block))
            yield resampler.resample_chunk(np.zeros((0, target_channels), np.float32), last=True)

    def iter_chunks(self, seconds: float, start_s: float = 0.0) -> Iterator[np.ndarray]:
        """Yield the audio in chunks of equal duration.

        Parameters
        ----------
        seconds : float
            The duration of a chunk. The last can be shorter.
        start_s : float, default=0.0
            The start time of the first chunk.

        Yields
        ------
        ndarray of shape (samples, channels)
            Consecutive float32 chunks at :attr:`rate`.
        """
        sample_rate = self.rate

        def compute_chunk_size(index: int) -> int:
            # Rounding the size instead of the boundaries would accumulate an error.
            stop = round((index + 1) * seconds * sample_rate)
            return max(1, stop - round(index * seconds * sample_rate))

        buffered: list[np.ndarray] = []
        chunk_index = 0
        for block in self._iter_blocks(start_s):
            buffered.append(block)
            while sum(map(len, buffered)) >= compute_chunk_size(chunk_index):
                chunk, rest = np.split(np.concatenate(buffered), [compute_chunk_size(chunk_index)])
                yield chunk
                buffered = [rest]
                chunk_index += 1
        if sum(map(len, buffered)):
            yield np.concatenate(buffered)

    def cut(self, start_s: float, end_s: float) -> RecorderCut:
        """Select an interval of the audio without reading it.

        Parameters
        ----------
        start_s, end_s : float
            The interval in seconds, which is clipped to the audio.

        Returns
        -------
        RecorderCut
            An audio source for the interval.
        """
        return RecorderCut(self, max(start_s, 0.0), min(end_s, self.duration))

    def read(self) -> tuple[np.ndarray, float]:
        return self.cut(0, self.duration).read()

    def read_range(self, start_s: float, end_s: float) -> tuple[np.ndarray, float]:
        sample_count = round((end_s - start_s) * self.rate)
        return collect_samples(self._iter_blocks(start_s), sample_count, self.channels), self.rate


@dataclass(frozen=True)
class RecorderCut(AudioSource):
    """The interval of a recorder's audio that belongs to one clip.

    Attributes
    ----------
    recorder : Recorder
        The long audio.
    start_s, end_s : float
        The interval in seconds.
    """

    recorder: Recorder
    start_s: float
    end_s: float

    def read(self) -> tuple[np.ndarray, float]:
        recorder = self.recorder
        duration_s = self.end_s - self.start_s
        path, _ = recorder.find_file(self.start_s)
        check_audio(path, round(duration_s * recorder.rate), recorder.channels, rate=recorder.rate)
        return next(recorder.iter_chunks(duration_s, self.start_s)), recorder.rate

    @property
    def channel_names(self) -> list[str]:
        return self.recorder.channel_names

    def get_identity(self) -> object:
        return self.recorder.get_identity(), self.start_s, self.end_s


def get_recorder(utterance: Utterance) -> Recorder | None:
    """Return the separate recorder in whose audio a clip is to be located.

    Parameters
    ----------
    utterance : Utterance
        The clip.

    Returns
    -------
    Recorder or None
        None if the clip has audio of its own.
    """
    return utterance.audio if isinstance(utterance.audio, Recorder) else None


def has_recorder_audio(utterance: Utterance) -> bool:
    """Return whether the audio comes from a recorder, whose clock no sidecar file shares."""
    return isinstance(utterance.audio, Recorder | RecorderCut)
