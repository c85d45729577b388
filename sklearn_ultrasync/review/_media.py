"""The frames, audio and speaker activity that the review page requests, in small pieces.

Frames and audio are sent unshifted. The page applies the time map, so changing it needs no request.
"""

import base64
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import soxr

from ..io import Interval
from ..nn import mean_pool
from ..plotting import compute_motion, compute_spectrogram, normalise_peak
from ..predictor import OffsetPredictor
from ..preprocessing import SAMPLE_RATE
from ..report import encode_spectrogram, get_tip_side
from ..speech import find_speech_channels
from ..time_map import Break, TimeMap
from ..utterance import Utterance

_FRAMES_PER_CHUNK = 128
_MAX_DISPLAY_SHAPE = (128, 240)
_MAX_MOTION_SHAPE = (32, 36)
#: The motion filter needs this much context on each side of a chunk.
_MOTION_CONTEXT_S = 0.1
_SPECTROGRAM_COLUMN_COUNT = 1100
_SPECTROGRAM_BAND_COUNT = 64
_JPEG_QUALITY = 80


class MediaReader:
    """Reads the fan and the audio channel that a report row names.

    Audio times are on the clock of the whole audio source.

    Parameters
    ----------
    utterance : Utterance
        The recording.
    row : mapping
        Its row in the report.
    """

    def __init__(self, utterance: Utterance, row: Mapping[str, Any]) -> None:
        self._row = row
        if row["fan"]:
            utterance = utterance.split_fans().get(row["fan"], utterance)
        self._ultrasound = utterance.ultrasound
        self._audio = utterance.audio

    def get_metadata(self) -> dict[str, Any]:
        """Return the frame rate, the fan's geometry and the durations of both streams."""
        return {
            "fps": self._ultrasound.fps,
            "half_angle": self._ultrasound.sector.half_angle,
            "near": self._ultrasound.sector.near,
            "tip_side": get_tip_side(self._row),
            "ultrasound_duration_s": self._ultrasound.duration,
            "audio_duration_s": self._audio.duration,
            "frames_per_chunk": _FRAMES_PER_CHUNK,
        }

    def encode_frame_chunk(self, chunk_index: int) -> bytes:
        """Return one chunk of frames in little-endian binary form.

        The fields are the shape (frames, scanlines, samples) as three uint32, the motion of each
        frame as float32, and the pixels as uint8.
        """
        fps = self._ultrasound.fps
        start = chunk_index * _FRAMES_PER_CHUNK
        context_count = round(_MOTION_CONTEXT_S * fps) + 1
        leading_count = min(start, context_count)
        frames = self._ultrasound.read_range(
            start - leading_count, start + _FRAMES_PER_CHUNK + context_count
        )
        frames = _downsample_frames(frames, _MAX_DISPLAY_SHAPE)
        motion = compute_motion(_downsample_frames(frames, _MAX_MOTION_SHAPE), fps)

        chunk = slice(leading_count, leading_count + _FRAMES_PER_CHUNK)
        shape = np.array(frames[chunk].shape, "<u4")
        return shape.tobytes() + motion[chunk].astype("<f4").tobytes() + frames[chunk].tobytes()

    def encode_audio(self, start_s: float, end_s: float) -> dict[str, Any]:
        """Return the speech between two times as base64 16-bit PCM, with its spectrogram."""
        speech = normalise_peak(np.nan_to_num(self._read_speech(start_s, end_s)))
        pcm = (np.iinfo(np.int16).max * speech).astype("<i2")
        column_centres = np.arange(_SPECTROGRAM_COLUMN_COUNT) + 0.5
        times_s = column_centres * (end_s - start_s) / _SPECTROGRAM_COLUMN_COUNT
        spectrogram = compute_spectrogram(speech, times_s, _SPECTROGRAM_BAND_COUNT)
        return {
            "sample_rate": SAMPLE_RATE,
            "samples": base64.b64encode(pcm.tobytes()).decode(),
            "spectrogram": encode_spectrogram(spectrogram, _JPEG_QUALITY),
        }

    def detect_speaker_activity(
        self, model: OffsetPredictor, start_s: float, end_s: float, time_map: TimeMap
    ) -> list[Interval]:
        """Return the intervals of ``model.who_speaks`` between two audio times."""
        fps = self._ultrasound.fps
        audio_times_s = np.linspace(start_s, end_s, _SPECTROGRAM_COLUMN_COUNT)
        ultrasound_times_s = time_map.ultrasound_times(audio_times_s)
        ultrasound_times_s = ultrasound_times_s[ultrasound_times_s >= 0]
        if len(ultrasound_times_s) == 0:
            return []
        start_frame = int(ultrasound_times_s.min() * fps)
        stop_frame = int(ultrasound_times_s.max() * fps) + 1
        frames = self._ultrasound.read_range(start_frame, stop_frame)
        excerpt = Utterance.from_arrays(frames, fps, self._read_speech(start_s, end_s), SAMPLE_RATE)
        intervals = model.who_speaks(excerpt, _crop_time_map(time_map, start_frame / fps, start_s))
        return [Interval(start + start_s, end + start_s, label) for start, end, label in intervals]

    def _read_speech(self, start_s: float, end_s: float) -> np.ndarray:
        """Return the row's channel, or else a speech channel, at SAMPLE_RATE."""
        samples, sample_rate = self._audio.read_range(max(start_s, 0), end_s)
        samples = soxr.resample(samples, sample_rate, SAMPLE_RATE)
        if samples.shape[1] == 1:
            return samples[:, 0]
        channel_names = self._audio.channel_names
        if self._row["sound"] in channel_names:
            return samples[:, channel_names.index(self._row["sound"])]
        speech_channels = find_speech_channels(self._row["path"], samples, SAMPLE_RATE)
        return samples[:, speech_channels[0]]


def _crop_time_map(time_map: TimeMap, ultrasound_start_s: float, audio_start_s: float) -> TimeMap:
    """Return the equivalent time map for signals that are cropped to start at these times."""
    earlier_jumps_ms = 0.0
    later_breaks = []
    for at_s, jump_ms in time_map.breaks:
        if at_s <= ultrasound_start_s:
            earlier_jumps_ms += jump_ms
        else:
            later_breaks.append(Break(at_s - ultrasound_start_s, jump_ms))
    shift_s = (1 + time_map.drift) * ultrasound_start_s - audio_start_s
    offset_ms = time_map.offset_ms + earlier_jumps_ms + 1000 * shift_s
    return TimeMap(offset_ms, time_map.drift, tuple(later_breaks))


def _downsample_frames(frames: np.ndarray, max_shape: tuple[int, int]) -> np.ndarray:
    """Shrink each axis of uint8 frames by the smallest whole factor that fits `max_shape`."""
    _, scanline_count, sample_count = frames.shape
    scanline_factor = math.ceil(scanline_count / max_shape[0])
    sample_factor = math.ceil(sample_count / max_shape[1])
    shape = (scanline_count // scanline_factor, sample_count // sample_factor)
    return np.rint(mean_pool(frames, shape)).astype(np.uint8)
