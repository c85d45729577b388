"""A video of the scan-converted ultrasound with its audio, for checking an offset manually."""

import math
import os
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ..exceptions import UsageError
from ..io import TimingCorrection, encode_mp4, make_scan_conversion_matrix, write_atomically
from ..limits import MAX_OFFSET_MS
from ..time_map import Break, TimeMap
from ..utterance import Utterance
from ._traces import normalise_peak

_HEIGHT_PIXELS = 360
_MAX_FPS = 65
_SAMPLE_RATE_HZ = 44100
#: The quantile of the echo intensities that is shown as white.
_WHITE_QUANTILE = 0.999


def write_preview(
    utterance: Utterance,
    path: str | os.PathLike[str],
    offset_ms: float | None = None,
    *,
    drift: float = 0.0,
    breaks: Sequence[Break] = (),
) -> None:
    """Write an MP4 of the ultrasound fan, with the speech at the given offset.

    Parameters
    ----------
    utterance : Utterance
        The recording. A video is cropped to its fan, which removes the text on the screen.
    path : path-like
        The file to write. An existing file is never replaced.
    offset_ms : float, optional
        By default the stored offset.
    drift : float, default=0.0
    breaks : sequence of alignment.Break, default=()
        The other fields of a :class:`~sklearn_ultrasync.alignment.TimeMap`. As in a corrected
        copy, a repeated frame replaces lost frames, and silence replaces lost audio.
    """
    if offset_ms is None:
        offset_ms = utterance.offset_ms
    if offset_ms is None or not abs(offset_ms) <= MAX_OFFSET_MS:  # rejects NaN too
        raise UsageError(f"A preview needs an offset within {MAX_OFFSET_MS} ms; got {offset_ms}.")
    if Path(path).suffix.lower() != ".mp4":
        raise UsageError(f"The name of a preview must end in .mp4; got {path}.")
    correction = TimingCorrection.from_time_map(TimeMap(offset_ms, drift, tuple(breaks)))
    correction = correction.with_delay(max(0.0, -correction.start_s))
    audio = _read_corrected_audio(utterance, correction)

    blocks = utterance.ultrasound.iter_blocks()
    first_block = next(blocks)
    scan_conversion, image_shape = make_scan_conversion_matrix(
        utterance.ultrasound.sector, first_block.shape[1:], _HEIGHT_PIXELS
    )
    gain = 255 / max(np.quantile(first_block[::8], _WHITE_QUANTILE), 1)
    frame_step = math.ceil(utterance.fps / _MAX_FPS)
    no_overlap_message = f"At {offset_ms:.0f} ms, sound and ultrasound do not overlap at all."

    def iter_images() -> Iterator[np.ndarray]:
        frames = correction.repeat_frames(chain([first_block], blocks), utterance.fps)
        frame_count = 0
        for frame in islice(frames, 0, None, frame_step):
            pixels = np.minimum(gain * (scan_conversion @ frame.ravel()), 255)
            yield pixels.astype(np.uint8).reshape(image_shape)
            frame_count += frame_step
        if frame_count / utterance.fps <= -offset_ms / 1000:
            raise UsageError(no_overlap_message)

    if len(audio) == 0:
        raise UsageError(no_overlap_message)
    output_fps = utterance.fps / correction.time_scale / frame_step
    with write_atomically(path, overwrite=False) as temporary_path:
        encode_mp4(temporary_path, iter_images(), image_shape, output_fps, audio, _SAMPLE_RATE_HZ)


def _read_corrected_audio(utterance: Utterance, correction: TimingCorrection) -> np.ndarray:
    """Return the speech from the time of the first frame on, with shape (samples, 1)."""
    speech = normalise_peak(utterance.read_audio(_SAMPLE_RATE_HZ))
    audio = correction.insert_silences(speech[:, None], _SAMPLE_RATE_HZ)
    start_index = round(correction.start_s * _SAMPLE_RATE_HZ)
    return audio[start_index:]
