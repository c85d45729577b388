"""Readers and writers by medium, the registry of recording formats, and output files."""

from ._audio import AudioFile, WavTracks, write_wav
from ._audio_stream import AudioExtent
from ._deeplabcut import is_deeplabcut_table, read_deeplabcut_table
from ._files import (
    DirectoryListing,
    cache_listings,
    get_file_version,
    list_directory,
    read_text,
    translate_read_errors,
    translate_write_errors,
)
from ._format_base import ReadOptions, RecordingFormat
from ._format_registry import FORMATS, detect_format, get_format
from ._image_sequence import ImageSequence
from ._labels import (
    LABEL_SUFFIXES,
    Interval,
    format_frame_textgrid,
    read_labels,
    read_tiers,
    select_intervals,
    write_textgrid,
    write_tiers,
)
from ._output_directory import OutputDirectory
from ._output_log import OUTDATED_SUFFIX, LogEntry, find_report_outputs, list_output_files
from ._outputs import (
    FileWriters,
    acquire_lock,
    check_output_directory,
    check_output_file,
    compute_file_digest,
    find_common_directory,
    get_file_id,
    restrict_permissions,
    write_atomically,
)
from ._recorder import Recorder, RecorderCut, get_recorder
from ._sidecars import SidecarWriter
from ._textgrid import INTERVAL_TIER, POINT_TIER, Tier, format_textgrid
from ._timing import Gap, TimingCorrection
from .aaa import (
    Parameters,
    SplineRecording,
    SplineTable,
    TimestampKey,
    UltFile,
    format_corrected_parameters,
    format_parameters,
    format_prompt,
    is_spline_file,
    read_parameters,
    read_prompt,
    read_spline_recordings,
    read_spline_table,
    read_timestamp_key,
)
from .dicom import DicomLoop
from .screen import (
    Fan,
    ScreenSource,
    find_fan,
    make_scan_conversion_matrix,
    make_scanline_sampling_matrix,
)
from .video import VideoAudio, VideoFile, encode_mp4, probe_video

__all__ = [
    "FORMATS",
    "INTERVAL_TIER",
    "LABEL_SUFFIXES",
    "OUTDATED_SUFFIX",
    "POINT_TIER",
    "AudioExtent",
    "AudioFile",
    "DicomLoop",
    "DirectoryListing",
    "Fan",
    "FileWriters",
    "Gap",
    "ImageSequence",
    "Interval",
    "LogEntry",
    "OutputDirectory",
    "Parameters",
    "ReadOptions",
    "Recorder",
    "RecorderCut",
    "RecordingFormat",
    "ScreenSource",
    "SidecarWriter",
    "SplineRecording",
    "SplineTable",
    "Tier",
    "TimestampKey",
    "TimingCorrection",
    "UltFile",
    "VideoAudio",
    "VideoFile",
    "WavTracks",
    "acquire_lock",
    "cache_listings",
    "check_output_directory",
    "check_output_file",
    "compute_file_digest",
    "detect_format",
    "encode_mp4",
    "find_common_directory",
    "find_fan",
    "find_report_outputs",
    "format_corrected_parameters",
    "format_frame_textgrid",
    "format_parameters",
    "format_prompt",
    "format_textgrid",
    "get_file_id",
    "get_file_version",
    "get_format",
    "get_recorder",
    "is_deeplabcut_table",
    "is_spline_file",
    "list_directory",
    "list_output_files",
    "make_scan_conversion_matrix",
    "make_scanline_sampling_matrix",
    "probe_video",
    "read_deeplabcut_table",
    "read_labels",
    "read_parameters",
    "read_prompt",
    "read_spline_recordings",
    "read_spline_table",
    "read_text",
    "read_tiers",
    "read_timestamp_key",
    "restrict_permissions",
    "select_intervals",
    "translate_read_errors",
    "translate_write_errors",
    "write_atomically",
    "write_textgrid",
    "write_tiers",
    "write_wav",
]
