"""The interface of a recording format: detect, read, and write a synchronised copy."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..sources import UltrasoundSource
from ..utterance import Utterance
from ._files import DirectoryListing
from ._outputs import FileWriters
from ._recorder import Recorder, get_recorder
from ._timing import TimingCorrection

if TYPE_CHECKING:
    from .screen import Fan

#: Keyword arguments of Utterance that derive from the path, such as ``speaker``.
type Metadata = dict[str, Any]


class ReadOptions(NamedTuple):
    """What the user specifies about recordings because their files do not.

    Attributes
    ----------
    fan : Fan or None
        The position of the fan in screen images. By default it is detected.
    fps : float or None
        The frame rate of image sequences, and of DICOM files that state none.
    recorder : Recorder or None
        Audio that replaces any other.
    """

    fan: Fan | None = None
    fps: float | None = None
    recorder: Recorder | None = None


class RecordingFormat[SourceT: UltrasoundSource](ABC):
    """One way of storing a recording.

    Attributes
    ----------
    source_type : type
        The class of ``Utterance.ultrasound`` in this format.
    is_directory : bool
        Whether a recording is a whole directory. If so, :meth:`matches_path` and :meth:`read`
        receive the listing of that directory instead of its parent's.
    """

    source_type: type[SourceT]
    is_directory = False

    @abstractmethod
    def matches_path(self, path: Path, directory: DirectoryListing) -> bool:
        """Test whether a path is the main file of a recording, readable or not.

        Parameters
        ----------
        path : pathlib.Path
            An entry of `directory`.
        directory : DirectoryListing
            The directory that contains it.

        Returns
        -------
        bool
            True if :meth:`read` applies.
        """

    @abstractmethod
    def read(
        self, path: Path, directory: DirectoryListing, options: ReadOptions, metadata: Metadata
    ) -> Utterance:
        """Read the headers of a recording but not its signals, or raise RecordingError.

        Parameters
        ----------
        path : pathlib.Path
            The main file.
        directory : DirectoryListing
            The directory in which sidecar files are searched.
        options : ReadOptions
            The user's options.
        metadata : dict
            Attributes of the utterance that derive from the path.

        Returns
        -------
        Utterance
            The recording.
        """

    @abstractmethod
    def get_main_file_name(self, utterance: Utterance) -> str:
        """Return the name of the file that every corrected copy of `utterance` includes."""

    @abstractmethod
    def make_correction_writers(
        self, utterance: Utterance, correction: TimingCorrection
    ) -> FileWriters:
        """Prepare only the files that synchronising a recording changes.

        Parameters
        ----------
        utterance : Utterance
            A recording in this format.
        correction : TimingCorrection
            The timing of the copy.

        Returns
        -------
        dict
            The function that writes each file, by name.
        """

    @abstractmethod
    def make_full_copy_writers(
        self, utterance: Utterance, correction: TimingCorrection | None = None
    ) -> FileWriters:
        """Prepare every file of a recording, without client names or tags.

        Parameters
        ----------
        utterance : Utterance
            A recording in this format.
        correction : TimingCorrection, optional
            The timing of the copy. By default the stored timing is kept.

        Returns
        -------
        dict
            The function that writes each file, by name.
        """

    def list_source_files(self, utterance: Utterance) -> list[Path]:
        """Return the files that a copy of `utterance` derives from, other than its labels."""
        recorder = get_recorder(utterance)
        audio_paths = [file.path for file in recorder.files] if recorder else utterance.audio.paths
        return [*utterance.ultrasound.paths, *audio_paths]

    def get_source(self, utterance: Utterance) -> SourceT:
        """Return the ultrasound source of `utterance`, which must be in this format."""
        source = utterance.ultrasound
        if not isinstance(source, self.source_type):
            raise TypeError(
                f"utterance.ultrasound must be a {self.source_type.__name__}; "
                f"got {type(source).__name__}. Select the format with get_format."
            )
        return source
