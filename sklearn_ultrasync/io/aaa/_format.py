"""The AAA export format: an ``.ult`` file with parameter, audio and prompt files."""

import shutil
import zlib
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np

from ...exceptions import RecordingError
from ...speech import find_speech_channels
from ...utterance import Utterance, time_to_index
from .._audio import WavTracks
from .._ffmpeg import VIDEO_SUFFIXES
from .._files import DirectoryListing, list_directory, translate_read_errors
from .._format_base import Metadata, ReadOptions, RecordingFormat
from .._outputs import FileWriter, FileWriters
from .._recorder import has_recorder_audio
from .._sidecars import (
    MISSING_AUDIO_HINT,
    find_sidecar_audio,
    find_wav_tracks,
    has_track_suffix,
    make_audio_writers,
    make_frame_textgrid_writers,
    make_label_writers,
    make_sidecar_writers,
)
from .._timing import NO_CORRECTION, TimingCorrection
from ._parameters import format_corrected_parameters, format_standard_parameters, read_parameters
from ._prompt import format_prompt, read_prompt, read_prompt_bytes
from ._splines import SPLINE_SUFFIX, format_spline_copy
from ._ult import UltFile, write_ult

# If the recordings X and XUS share a directory, XUS.txt belongs to X unless X.param exists.
_PARAMETER_SUFFIXES = (".param", "US.txt")
_MAX_READ_BACK_ERROR_MS = 1
_SECONDS_PER_DAY = 86_400


class AAAFormat(RecordingFormat[UltFile]):
    """Exports of AAA and SonoSpeech."""

    source_type = UltFile

    def matches_path(self, path: Path, directory: DirectoryListing) -> bool:
        stem = _strip_parameter_suffix(path)
        if not stem:
            return path.suffix.lower() == ".ult"
        # A parameter file with audio identifies an export whose .ult is missing.
        if directory.find(stem, ".ult") or directory.find(stem, *VIDEO_SUFFIXES):
            return False
        return bool(find_wav_tracks(directory, stem))

    def read(
        self, path: Path, directory: DirectoryListing, options: ReadOptions, metadata: Metadata
    ) -> Utterance:
        stem = _strip_parameter_suffix(path)
        if stem:
            raise RecordingError(f"{path}: no ultrasound; {stem}.ult is needed.")
        stem = path.stem
        parameter_path = directory.find(stem, *_PARAMETER_SUFFIXES)
        if parameter_path is None:
            raise RecordingError(
                f"{path}: no parameter file; {stem}.param or {stem}US.txt is needed."
            )
        parameters = read_parameters(parameter_path)
        audio = options.recorder or find_sidecar_audio(directory, stem)
        if audio is None:
            raise RecordingError(
                f"{path}: no audio; {stem}.wav or {stem}_Track0.wav is needed. {MISSING_AUDIO_HINT}"
            )
        prompt = ""
        prompt_path = directory.find(stem, ".txt")
        if prompt_path:
            with suppress(RecordingError):  # the estimate does not depend on the prompt
                prompt = read_prompt(prompt_path)
        if parameters.corrected:
            metadata = metadata | {"trusted": True}
        shape = (parameters.scanlines, parameters.samples)
        ultrasound = UltFile(path, shape, parameters.fps, parameters.sector, parameter_path)
        offset_ms = None if options.recorder else parameters.offset_ms
        return Utterance(ultrasound, audio, offset_ms, prompt=prompt, **metadata)

    def get_main_file_name(self, utterance: Utterance) -> str:
        if has_recorder_audio(utterance):
            return f"{utterance.name}.param"
        return self.get_source(utterance).parameter_path.name

    def make_correction_writers(
        self, utterance: Utterance, correction: TimingCorrection
    ) -> FileWriters:
        if has_recorder_audio(utterance):
            return self.make_full_copy_writers(utterance, correction)
        source = self.get_source(utterance)
        writers: FileWriters = {
            source.parameter_path.name: partial(self._write_parameters, utterance, correction)
        }
        # The parameter file holds the offset and the frame rate. Only breaks change the signals.
        if correction.frame_gaps or correction.audio_gaps:
            directory = source.path.parent
            writers[source.path.name] = partial(_write_padded_frames, source, correction)
            stem = source.path.stem
            audio_writers = make_audio_writers(utterance, directory, stem, correction)
            writers |= audio_writers
            writers |= make_label_writers(utterance, directory, stem, correction, [*audio_writers])
        spline_writers = self._make_spline_writers(utterance, correction)
        if spline_writers:  # other programs match splines to the prompt file by its date
            writers |= _make_prompt_writers(utterance) | spline_writers
        return writers

    def make_full_copy_writers(
        self, utterance: Utterance, correction: TimingCorrection | None = None
    ) -> FileWriters:
        source = self.get_source(utterance)

        def write_frames(target: Path) -> None:
            if correction and correction.frame_gaps:
                _write_padded_frames(source, correction, target)
                return
            with translate_read_errors(source.path):
                source.path.open("rb").close()  # any later error then concerns the target
            shutil.copyfile(source.path, target)

        def write_parameters(target: Path) -> None:
            parameter_path = source.parameter_path
            if correction:
                self._write_parameters(utterance, correction, target)
                parameter_path = target
            target.write_bytes(format_standard_parameters(parameter_path))

        timing = correction or NO_CORRECTION
        writers = make_export_writers(utterance, timing, write_frames, write_parameters)
        return writers | self._make_spline_writers(utterance, correction)

    def list_source_files(self, utterance: Utterance) -> list[Path]:
        source = self.get_source(utterance)
        prompt_paths = list_directory(source.path.parent).find_files(source.path.stem, ".txt")
        return [*super().list_source_files(utterance), source.parameter_path, *prompt_paths]

    def _make_spline_writers(
        self, utterance: Utterance, correction: TimingCorrection | None
    ) -> FileWriters:
        source = self.get_source(utterance)
        path = list_directory(source.path.parent).find(source.path.stem, SPLINE_SUFFIX)
        if path is None:
            return {}

        def map_times(times_s: np.ndarray) -> np.ndarray:
            if correction is None:
                return times_s
            stored_ms = read_parameters(source.parameter_path).offset_ms
            if stored_ms is None:
                raise RecordingError(f"{path}: its times refer to a stored offset that is missing.")
            indices = np.rint(time_to_index(times_s, source.fps, stored_ms))
            return correction.map_frame_times(indices / source.fps)

        timestamp = _make_placeholder_timestamp(utterance)
        convert = partial(format_spline_copy, path, map_times, utterance.prompt, timestamp)
        return make_sidecar_writers({path: convert})

    def _write_parameters(
        self, utterance: Utterance, correction: TimingCorrection, target: Path
    ) -> None:
        source = self.get_source(utterance)
        offset_ms = 1000 * float(correction.map_frame_times(0))
        fps = None if correction.time_scale == 1 else source.fps / correction.time_scale
        marked = not utterance.trusted or read_parameters(source.parameter_path).corrected
        content = format_corrected_parameters(source.parameter_path, offset_ms, fps, marked=marked)
        target.write_bytes(content)
        stored_ms = read_parameters(target).offset_ms
        if stored_ms is None or abs(stored_ms - offset_ms) > _MAX_READ_BACK_ERROR_MS:
            raise RecordingError(f"{source.parameter_path}: its copy does not read back right.")


def _strip_parameter_suffix(path: Path) -> str:
    """Return the recording's stem if `path` is a parameter file, and else an empty string."""
    for suffix in _PARAMETER_SUFFIXES:
        if path.name.lower().endswith(suffix.lower()):
            return path.name[: -len(suffix)]
    return ""


def _write_padded_frames(source: UltFile, correction: TimingCorrection, target: Path) -> None:
    write_ult(target, correction.repeat_frames(source.iter_blocks(), source.fps))


def make_export_writers(
    utterance: Utterance,
    correction: TimingCorrection,
    write_frames: FileWriter,
    write_parameters: FileWriter,
) -> FileWriters:
    """Return writers for the layout that AAA imports, with labels and further audio tracks.

    The layout is UltraSuite's: ``X.ult``, ``X.param``, ``X.wav`` and ``X.txt``.
    """
    assert utterance.path
    directory = utterance.path.parent
    stem = utterance.name
    audio_writers = make_audio_writers(utterance, directory, stem, correction)

    # The speech track and its labels take the recording's stem.
    speech_track = _select_speech_track(utterance, Path(next(iter(audio_writers))))
    audio_writers = {f"{stem}.wav": audio_writers.pop(speech_track.name)} | audio_writers
    label_writers = make_label_writers(utterance, directory, stem, correction, [*audio_writers])
    for label_path in map(Path, list(label_writers)):
        new_name = stem + label_path.suffix
        if label_path.stem == speech_track.stem and new_name not in label_writers:
            label_writers[new_name] = label_writers.pop(label_path.name)

    get_frame_times = partial(_compute_export_frame_times, utterance, correction)
    return {
        f"{stem}.ult": write_frames,
        f"{stem}.param": write_parameters,
        **_make_prompt_writers(utterance),
        **audio_writers,
        **label_writers,
        **make_frame_textgrid_writers(utterance, correction, get_frame_times),
    }


def _make_prompt_writers(utterance: Utterance) -> FileWriters:
    def write_prompt(target: Path) -> None:
        prompt: str | bytes = utterance.prompt
        if utterance.path and prompt:
            original = list_directory(utterance.path.parent).find(utterance.name, ".txt")
            if original and read_prompt(original) == prompt:
                prompt = read_prompt_bytes(original)
        target.write_bytes(format_prompt(prompt, _make_placeholder_timestamp(utterance)))

    return {f"{utterance.name}.txt": write_prompt}


def _make_placeholder_timestamp(utterance: Utterance) -> datetime:
    """Derive one of 100 million timestamps before 2000 from the recording's name.

    Its day equals its month, so that it reads the same in either order.
    """
    number = zlib.crc32(ascii((utterance.speaker, utterance.session, utterance.name)).encode())
    number, seconds = divmod(number, _SECONDS_PER_DAY)
    number, month_index = divmod(number, 12)
    date = datetime(1900 + number % 100, month_index + 1, month_index + 1)
    return date + timedelta(seconds=seconds)


def _compute_export_frame_times(utterance: Utterance, correction: TimingCorrection) -> np.ndarray:
    frames = correction.repeat_frames(utterance.ultrasound.iter_blocks(), utterance.fps)
    indices = np.arange(sum(1 for _ in frames))
    return correction.map_frame_times(0) + indices * correction.time_scale / utterance.fps


def _select_speech_track(utterance: Utterance, first_track: Path) -> Path:
    """Return ``X.wav`` if it exists, and else the track with the loudest speech."""
    audio = utterance.audio
    if not isinstance(audio, WavTracks) or not has_track_suffix(first_track, utterance.name):
        return first_track
    channel_index = find_speech_channels(utterance.path, *audio.read())[0]
    return audio.find_track(channel_index).path
