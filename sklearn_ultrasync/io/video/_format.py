"""The video format: a screen recording with an audio track or a sidecar audio file."""

import mimetypes
from functools import partial
from pathlib import Path

from ...exceptions import RecordingError
from ...time_map import TimeMap
from ...utterance import Utterance
from .._ffmpeg import VIDEO_SUFFIXES
from .._files import DirectoryListing
from .._format_base import Metadata, ReadOptions, RecordingFormat
from .._outputs import FileWriters
from .._recorder import has_recorder_audio
from .._sidecars import (
    MISSING_AUDIO_HINT,
    find_sidecar_audio,
    make_audio_writers,
    make_frame_textgrid_writers,
    make_label_writers,
)
from .._timing import TimingCorrection
from ._container import make_unknown_codec_error, probe_video
from ._reader import VideoAudio, VideoFile


class VideoFormat(RecordingFormat[VideoFile]):
    """A video of a scanner's screen."""

    source_type = VideoFile

    def matches_path(self, path: Path, directory: DirectoryListing) -> bool:
        suffix = path.suffix.lower()
        media_type = mimetypes.types_map.get(suffix, "")
        is_video = suffix in VIDEO_SUFFIXES or media_type.startswith("video/")
        # A video with the stem of an .ult file is that recording's lip camera, as in TaL.
        return is_video and not directory.find(path.stem, ".ult")

    def read(
        self, path: Path, directory: DirectoryListing, options: ReadOptions, metadata: Metadata
    ) -> Utterance:
        info = probe_video(path)
        ultrasound = VideoFile(path, info.fps, options.fan)
        if options.recorder:
            return Utterance(ultrasound, options.recorder, None, **metadata)
        if info.corrected:
            # A corrected copy contains the audio that was synchronised, so sidecars are ignored.
            metadata = metadata | {"trusted": True}
        else:
            sidecar = find_sidecar_audio(directory, path.stem)
            if sidecar:
                return Utterance(ultrasound, sidecar, 0.0, **metadata)
        if info.offset_ms is None:
            if info.has_unknown_audio:
                raise make_unknown_codec_error(path, "audio")
            raise RecordingError(
                f"{path}: no audio, in the video or in {path.stem}.wav. {MISSING_AUDIO_HINT}"
            )
        audio = VideoAudio(path, info.track_number)
        return Utterance(ultrasound, audio, info.offset_ms, **metadata)

    def get_main_file_name(self, utterance: Utterance) -> str:
        return self.get_source(utterance).path.name

    def make_correction_writers(
        self, utterance: Utterance, correction: TimingCorrection
    ) -> FileWriters:
        return self._make_writers(utterance, correction, copy_audio=has_recorder_audio(utterance))

    def make_full_copy_writers(
        self, utterance: Utterance, correction: TimingCorrection | None = None
    ) -> FileWriters:
        if correction is None:
            correction = TimingCorrection(TimeMap(utterance.offset_ms or 0))
        return self._make_writers(utterance, correction, copy_audio=True)

    def _make_writers(
        self, utterance: Utterance, correction: TimingCorrection, *, copy_audio: bool
    ) -> FileWriters:
        """Without `copy_audio`, external audio gets a WAV file only if silence is inserted."""
        from ._remux import add_required_delay, write_corrected_video  # imports PyAV

        source = self.get_source(utterance)
        path = source.path
        external_audio = None if isinstance(utterance.audio, VideoAudio) else utterance.audio
        correction = add_required_delay(path, correction, has_external_audio=bool(external_audio))
        writers: FileWriters = {
            path.name: partial(write_corrected_video, path, correction, external_audio)
        }
        if external_audio and (copy_audio or correction.audio_gaps):
            writers |= make_audio_writers(utterance, path.parent, path.stem, correction)
        writers |= make_frame_textgrid_writers(
            utterance, correction, lambda: correction.map_frame_times(source.frame_times)
        )
        return writers | make_label_writers(
            utterance, path.parent, path.stem, correction, media_names=list(writers)
        )
