"""Audio files: through libsndfile if their header is reliable, and otherwise through FFmpeg.

Like players, the readers skip the encoder's priming samples if the file states their number.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile
import soxr

from ..exceptions import RecordingError, RecordingWarning
from ..limits import check_audio, check_range
from ..sources import AudioSource, fit_length, make_channel_names
from ._audio_stream import AudioExtent, AudioStreamReader, collect_samples
from ._ffmpeg import open_media
from ._files import FileSource, translate_read_errors
from ._timeline import build_timeline
from ._timing import TimingCorrection

_SOUNDFILE_SUFFIXES = (".wav", ".flac", ".mp3")
AUDIO_SUFFIXES = (*_SOUNDFILE_SUFFIXES, ".m4a", ".mp4", ".mov")
_BLOCK_S = 10
_INT16_FULL_SCALE = 2**15
#: The dtype that reads a libsndfile subtype without loss. For all others it is int32.
_FLOAT_DTYPES = {"FLOAT": "float32", "DOUBLE": "float64"}


@contextmanager
def _open_soundfile(path: Path) -> Iterator[soundfile.SoundFile]:
    with (
        translate_read_errors(path, soundfile.SoundFileError),
        path.open("rb") as file,
        soundfile.SoundFile(file.fileno(), closefd=False) as reader,
    ):
        yield reader


@dataclass(frozen=True)
class _SoundfileReader:
    """Reads a file whose header is reliable. libsndfile imports and decodes faster than PyAV."""

    path: Path
    extent: AudioExtent

    def iter_blocks(self, start: int) -> Iterator[np.ndarray]:
        with _open_soundfile(self.path) as reader:
            if start:
                reader.seek(start)
            while True:
                block = reader.read(_BLOCK_S * reader.samplerate, "float32", always_2d=True)
                if not len(block):
                    return
                yield block


def _read_header(path: Path) -> tuple[AudioExtent | None, bool]:
    """Return the extent that libsndfile reports, if any, and whether it is known to be right."""
    if path.suffix.lower() not in _SOUNDFILE_SUFFIXES:
        return None, False
    try:
        with _open_soundfile(path) as reader:
            extent = AudioExtent(reader.frames, reader.channels, reader.samplerate)
            # The length of MPEG audio can be an estimate from the bit rate of its first frame.
            if reader.subtype.startswith("MPEG") or not reader.frames:
                return extent, False
            if reader.seekable():
                reader.seek(reader.frames - 1)
            return extent, len(reader.read(1)) == 1
    except RecordingError:
        return None, False


def _make_stream_reader(path: Path) -> AudioStreamReader:
    with open_media(path) as container:
        timeline, _ = build_timeline(path, container)
        for stream in container.streams.audio:
            if stream.index in timeline.start_times:
                return AudioStreamReader.from_stream(timeline, stream)
    raise RecordingError(f"{path}: it is empty, or holds no sound that can be read.")


@lru_cache(maxsize=256)
def _make_reader(path: Path, version: object) -> _SoundfileReader | AudioStreamReader:
    """Select the library that reads `path`. `version` is only part of the cache key."""
    extent, is_verified = _read_header(path)
    if extent is None or not is_verified:
        stream_reader = _make_stream_reader(path)
        if extent is None or extent != stream_reader.extent:
            return stream_reader
    check_range(path, "audio samples a second", extent.sample_rate)
    check_range(path, "audio channels", extent.channel_count)
    return _SoundfileReader(path, extent)


@dataclass(frozen=True)
class AudioFile(FileSource, AudioSource):
    """An audio file of any length that can be read from any sample on.

    Attributes
    ----------
    path : pathlib.Path
        A WAV, FLAC, MP3, M4A, MP4 or MOV file.
    """

    def _get_reader(self) -> _SoundfileReader | AudioStreamReader:
        return _make_reader(self.path, self.get_version())

    @property
    def extent(self) -> AudioExtent:
        """The sample count, channel count and sample rate."""
        return self._get_reader().extent

    @property
    def duration(self) -> float:
        return self.extent.seconds

    @property
    def channel_names(self) -> list[str]:
        return make_channel_names(self.extent.channel_count, self.path.name)

    def check_limits(self) -> None:
        """Raise RecordingError unless the whole file may be loaded into memory."""
        sample_count, channel_count, sample_rate = self.extent
        check_audio(self.path, sample_count, channel_count, rate=sample_rate)

    def read(self) -> tuple[np.ndarray, float]:
        self.check_limits()
        sample_count, channel_count, sample_rate = self.extent
        return collect_samples(self.iter_blocks(), sample_count, channel_count), sample_rate

    def read_range(self, start_s: float, end_s: float) -> tuple[np.ndarray, float]:
        _, channel_count, sample_rate = self.extent
        blocks = self.iter_blocks(max(0, round(start_s * sample_rate)))
        sample_count = round((end_s - start_s) * sample_rate)
        return collect_samples(blocks, sample_count, channel_count), sample_rate

    def iter_blocks(self, start: int = 0) -> Iterator[np.ndarray]:
        """Decode the file up to exactly the length of :attr:`extent`.

        Parameters
        ----------
        start : int, default=0
            The index of the first sample.

        Yields
        ------
        ndarray of shape (samples, channels)
            Consecutive float32 blocks. Samples that do not decode are zeros.
        """
        reader = self._get_reader()
        sample_count, channel_count, _ = reader.extent
        remaining = sample_count - start
        if remaining <= 0:
            return
        for block in reader.iter_blocks(start):
            yield block[:remaining]
            remaining -= len(block)
            if remaining <= 0:
                return
        yield np.zeros((remaining, channel_count), np.float32)

    def write_corrected(self, correction: TimingCorrection, target: Path) -> None:
        """Copy a WAV file's samples without loss and without its tags.

        Parameters
        ----------
        correction : TimingCorrection
            The silences to insert.
        target : pathlib.Path
            The output file.
        """
        self.check_limits()
        if isinstance(self._get_reader(), AudioStreamReader):
            samples, decoded_rate = self.read()
            write_wav(target, correction.insert_silences(samples, decoded_rate), decoded_rate)
            return
        with _open_soundfile(self.path) as reader:
            samples = reader.read(dtype=_FLOAT_DTYPES.get(reader.subtype, "int32"), always_2d=True)
            sample_rate = reader.samplerate
            is_uncompressed = reader.subtype.startswith(("PCM", *_FLOAT_DTYPES))
            subtype = reader.subtype if is_uncompressed else "PCM_16"
            file_format = reader.format if is_uncompressed else "WAV"
        samples = correction.insert_silences(samples, sample_rate)
        soundfile.write(target, samples, sample_rate, subtype, format=file_format)


@dataclass(frozen=True)
class WavTracks(AudioSource):
    """WAV files that start at the same time, read as the channels of one source.

    Attributes
    ----------
    tracks : tuple of AudioFile
        The files. An unreadable one is skipped with a warning. All are resampled to the sample
        rate of the first.
    """

    tracks: tuple[AudioFile, ...]

    def _get_readable_tracks(self) -> list[AudioFile]:
        tracks = []
        errors = []
        for track in self.tracks:
            try:
                track.check_limits()
            except RecordingError as error:
                errors.append(error)
            else:
                tracks.append(track)
        if not tracks:
            raise errors[0]
        for skipped in errors:
            warnings.warn(f"{skipped} The other tracks are used.", RecordingWarning, stacklevel=2)
        return tracks

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(track.path for track in self.tracks)

    @property
    def duration(self) -> float:
        return max(track.duration for track in self._get_readable_tracks())

    @property
    def channel_names(self) -> list[str]:
        return [name for track in self._get_readable_tracks() for name in track.channel_names]

    def get_identity(self) -> object:
        return [track.get_identity() for track in self.tracks]

    def read(self) -> tuple[np.ndarray, float]:
        tracks = self._get_readable_tracks()
        sample_rate = tracks[0].extent.sample_rate
        sample_count = round(max(track.duration for track in tracks) * sample_rate)
        channel_count = sum(track.extent.channel_count for track in tracks)
        check_audio(tracks[0].path, sample_count, channel_count, rate=sample_rate)
        columns = np.empty((sample_count, channel_count), np.float32)
        start = 0
        for track in tracks:
            samples = _resample(*track.read(), sample_rate, sample_count)
            columns[:, start : start + samples.shape[1]] = samples
            start += samples.shape[1]
        return columns, sample_rate

    def read_range(self, start_s: float, end_s: float) -> tuple[np.ndarray, float]:
        tracks = self._get_readable_tracks()
        sample_rate = tracks[0].extent.sample_rate
        sample_count = round((end_s - start_s) * sample_rate)
        columns = [
            _resample(*track.read_range(start_s, end_s), sample_rate, sample_count)
            for track in tracks
        ]
        return np.hstack(columns), sample_rate

    def find_track(self, channel_index: int) -> AudioFile:
        """Return the file that holds the column `channel_index` of :meth:`read`."""
        tracks = self._get_readable_tracks()
        track_of_channel = [track for track in tracks for _ in range(track.extent.channel_count)]
        return track_of_channel[channel_index]


def _resample(
    samples: np.ndarray, sample_rate: float, target_rate: float, sample_count: int
) -> np.ndarray:
    """Return exactly `sample_count` samples at `target_rate`."""
    if sample_rate != target_rate:
        samples = soxr.resample(samples, sample_rate, target_rate)
    return fit_length(samples, sample_count)


def write_wav(target: Path, samples: np.ndarray, sample_rate: float) -> None:
    """Write float (samples, channels) as 16-bit PCM if that is lossless, and else in more bits."""
    scaled = samples * _INT16_FULL_SCALE
    if np.abs(samples).max(initial=0) > 1:
        subtype = "FLOAT"
    elif np.array_equal(scaled, np.rint(scaled)):
        subtype = "PCM_16"
    else:
        subtype = "PCM_24"
    soundfile.write(target, samples, round(sample_rate), subtype, format="WAV")
