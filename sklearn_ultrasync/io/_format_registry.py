"""The registry of recording formats. A new format is a RecordingFormat and an entry here."""

from pathlib import Path

from ..exceptions import RecordingError
from ..utterance import Utterance
from ._files import DirectoryListing
from ._format_base import RecordingFormat
from ._image_sequence import ImageSequenceFormat
from .aaa import AAAFormat
from .dicom import DicomFormat
from .video import VideoFormat

FORMATS: tuple[RecordingFormat, ...] = (
    AAAFormat(),
    VideoFormat(),
    DicomFormat(),
    ImageSequenceFormat(),
)


def detect_format(path: Path, directory: DirectoryListing) -> RecordingFormat | None:
    """Detect the format of a file or directory.

    Parameters
    ----------
    path : pathlib.Path
        An entry of `directory`, or that directory itself.
    directory : DirectoryListing
        The listing in which sidecar files are searched.

    Returns
    -------
    RecordingFormat or None
        None if `path` is not a recording.
    """
    is_directory = path == directory.path
    for candidate in FORMATS:
        if candidate.is_directory == is_directory and candidate.matches_path(path, directory):
            return candidate
    return None


def get_format(utterance: Utterance) -> RecordingFormat:
    """Return the format that an utterance was read from.

    Parameters
    ----------
    utterance : Utterance
        A whole recording from files. Any other raises RecordingError.

    Returns
    -------
    RecordingFormat
        An entry of `FORMATS`.
    """
    for candidate in FORMATS:
        if isinstance(utterance.ultrasound, candidate.source_type):
            return candidate
    raise RecordingError(f"{utterance.path}: an excerpt cannot correct its recording.")
