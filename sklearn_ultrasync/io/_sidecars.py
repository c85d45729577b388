"""Sidecar files: the audio and labels that share a recording's stem, and their corrected copies."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..exceptions import RecordingError, RecordingWarning
from ..sources import AudioSource
from ..utterance import Utterance
from ._audio import AudioFile, WavTracks, write_wav
from ._files import DirectoryListing, list_directory
from ._labels import LABEL_SUFFIXES, format_frame_textgrid, format_label_copy
from ._outputs import FileWriters
from ._recorder import RecorderCut, has_recorder_audio
from ._timing import TimingCorrection

COMPRESSED_AUDIO_SUFFIXES = (".flac", ".m4a", ".mp3")
MISSING_AUDIO_HINT = "FLAC, M4A or MP3 will do too, and --audio names a separate recorder's files."
_WAV_SUFFIXES = (".wav", *(f"_Track{number}.wav" for number in range(16)))


def find_wav_tracks(directory: DirectoryListing, stem: str) -> list[Path]:
    """Return ``stem.wav`` and each ``stem_TrackN.wav`` that has no ``.ult`` of its own."""
    return [
        path
        for path in directory.find_files(stem, *_WAV_SUFFIXES)
        if not has_track_suffix(path, stem) or not directory.find(path.stem, ".ult")
    ]


def has_track_suffix(path: Path, stem: str) -> bool:
    """Return whether a WAV file of the recording `stem` is named ``stem_TrackN.wav``."""
    return len(path.stem) > len(stem)


def find_sidecar_audio(directory: DirectoryListing, stem: str) -> AudioFile | WavTracks | None:
    """Return the WAV files of the recording `stem`, or else a compressed file, or else None."""
    tracks = tuple(map(AudioFile, find_wav_tracks(directory, stem)))
    if tracks:
        return WavTracks(tracks) if len(tracks) > 1 else tracks[0]
    compressed_path = directory.find(stem, *COMPRESSED_AUDIO_SUFFIXES)
    return AudioFile(compressed_path) if compressed_path else None


def make_audio_writers(
    utterance: Utterance, directory: Path, stem: str, correction: TimingCorrection
) -> FileWriters:
    """Return writers of the audio as WAV files, with silences inserted and without tags."""
    if not has_recorder_audio(utterance):
        paths = find_wav_tracks(list_directory(directory), stem)
        if paths:
            return {
                path.name: partial(AudioFile(path).write_corrected, correction) for path in paths
            }
    return {f"{stem}.wav": partial(_write_decoded_audio, utterance.audio, correction)}


def _write_decoded_audio(audio: AudioSource, correction: TimingCorrection, target: Path) -> None:
    samples, sample_rate = audio.read()
    write_wav(target, correction.insert_silences(samples, sample_rate), sample_rate)


@dataclass(frozen=True)
class SidecarWriter:
    """Writes the content that `convert` derives from the file `source`."""

    source: Path
    convert: Callable[[], bytes]

    def __call__(self, target: Path) -> None:
        target.write_bytes(self.convert())


def make_sidecar_writers(converters: Mapping[Path, Callable[[], bytes]]) -> FileWriters:
    """Return a writer for each file that can be converted, and warn of each other one."""
    writers: FileWriters = {}
    for path, convert in converters.items():
        try:
            convert()
        except RecordingError as error:
            warnings.warn(f"Not copied: {error}", RecordingWarning, stacklevel=2)
        else:
            writers[path.name] = SidecarWriter(path, convert)
    return writers


def make_label_writers(
    utterance: Utterance,
    directory: Path,
    stem: str,
    correction: TimingCorrection,
    media_names: Sequence[str] = (),
) -> FileWriters:
    """Return writers of the label files of a recording and its tracks, retimed with the audio.

    `media_names` are the names of the copy's files, of which an ELAN file links video and audio.
    """
    if has_recorder_audio(utterance):
        return {}

    def map_time(time_s: float) -> float:
        return float(correction.map_audio_times(time_s))

    listing = list_directory(directory)
    stems = [stem, *(track.stem for track in find_wav_tracks(listing, stem))]
    paths = [path for each in stems for path in listing.find_files(each, *LABEL_SUFFIXES)]
    arguments = (map_time if correction.audio_gaps else None, media_names)
    return make_sidecar_writers(
        {path: partial(format_label_copy, path, *arguments) for path in paths}
    )


def make_frame_textgrid_writers(
    utterance: Utterance, correction: TimingCorrection, get_frame_times: Callable[[], np.ndarray]
) -> FileWriters:
    """Return a writer of the copy's frame times, if the audio is cut from a recorder."""
    audio = utterance.audio
    if not isinstance(audio, RecorderCut):
        return {}
    duration_s = float(correction.map_audio_times(audio.end_s - audio.start_s))

    def write_frame_textgrid(target: Path) -> None:
        target.write_bytes(format_frame_textgrid([get_frame_times()], duration_s))

    return {f"{utterance.name}.TextGrid": write_frame_textgrid}
