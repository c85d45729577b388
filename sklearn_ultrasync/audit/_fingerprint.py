"""A short digest of a recording's content, which does not depend on where its files are."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import joblib
import numpy as np

from ..exceptions import RecordingError
from ..io import ImageSequence, get_recorder, translate_read_errors
from ..sources import AudioSource, Source
from ..utterance import Utterance

_FINGERPRINT_LENGTH = 12
#: Shifting a signal in time changes nearly all of its bytes, so larger files are only sampled.
_MAX_UNSAMPLED_BYTES = 1 << 20
_CHUNK_COUNT = 33
_CHUNK_BYTES = 4096
_SAMPLED_IMAGE_COUNT = 5


def compute_fingerprint(utterance: Utterance, audio: str = "") -> str:
    """Return a digest of the signals, the frame rate and the stored offset.

    Parameters
    ----------
    utterance : Utterance
        The recording.
    audio : str, optional
        For a clip in a recorder's audio, the one file to include. By default the first.

    Returns
    -------
    str
        12 hexadecimal digits, or empty if the recording cannot be read.
    """
    audio_source = utterance.audio
    recorder = get_recorder(utterance)
    if recorder is not None:
        named_files = (file for file in recorder.files if str(file.path) == audio)
        audio_source = next(named_files, recorder.files[0])
    try:
        return _compute_digest(utterance, _sample_source(utterance.ultrasound), audio_source)
    except RecordingError:
        return ""


def compute_fingerprints(utterance: Utterance) -> dict[str, str]:
    """Return every fingerprint that a report row of an unchanged recording can have.

    Parameters
    ----------
    utterance : Utterance
        The recording.

    Returns
    -------
    dict of str to str
        For each fingerprint the recorder's file that it includes, or ``""`` without a recorder.
        Empty if the recording cannot be read.
    """
    recorder = get_recorder(utterance)
    audio_sources: dict[str, AudioSource] = {"": utterance.audio}
    if recorder is not None:
        audio_sources = {str(file.path): file for file in recorder.files}
    try:
        ultrasound_samples = [_sample_source(utterance.ultrasound)]
        if isinstance(utterance.ultrasound, ImageSequence):
            ultrasound_samples.append(_sample_whole_directory(utterance.ultrasound.path))
        return {
            _compute_digest(utterance, sample, source): audio
            for sample in ultrasound_samples
            for audio, source in audio_sources.items()
        }
    except RecordingError:
        return {}


def _compute_digest(utterance: Utterance, ultrasound_sample: bytes, audio: AudioSource) -> str:
    timing = np.array([round(utterance.fps, 4), utterance.offset_ms], float)
    content = timing.tobytes() + ultrasound_sample + _sample_source(audio)
    return hashlib.sha256(content).hexdigest()[:_FINGERPRINT_LENGTH]


def _sample_source(source: Source) -> bytes:
    if isinstance(source, ImageSequence):
        return _sample_images([source.path / name for name in sorted(source.names)])
    if source.paths:
        return b"".join(map(_sample_file, source.paths))
    return joblib.hash(source.get_identity()).encode()


def _sample_whole_directory(directory: Path) -> bytes:
    """Return the sample of an image sequence in reports of format 2, which includes any file."""
    with translate_read_errors(directory):
        return _sample_images(sorted(file for file in directory.glob("[!.]*") if file.is_file()))


def _sample_images(files: Sequence[Path]) -> bytes:
    """Return the file count, followed by samples of evenly spaced files."""
    step = len(files) // _SAMPLED_IMAGE_COUNT + 1
    return b"%d" % len(files) + b"".join(map(_sample_file, files[::step]))


def _sample_file(path: Path) -> bytes:
    """Return a small file whole, or else its size followed by evenly spaced chunks."""
    with translate_read_errors(path), path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size <= _MAX_UNSAMPLED_BYTES:
            return file.read()
        chunks = [b"%d" % size]
        for index in range(_CHUNK_COUNT):
            file.seek(index * (size - _CHUNK_BYTES) // (_CHUNK_COUNT - 1))
            chunks.append(file.read(_CHUNK_BYTES))
        return b"".join(chunks)
