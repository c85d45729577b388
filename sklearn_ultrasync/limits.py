"""The documented limits on input. Readers check them before they allocate memory.

Each check raises RecordingError. Its message starts with `name`, which is the path of the file or
the name of the parameter.
"""

from .exceptions import RecordingError

MAX_MINUTES = 60
#: Samples times channels. An hour of stereo at 48 kHz fits.
MAX_AUDIO_VALUES = 400_000_000
#: The audio of a Recorder may exceed MAX_MINUTES because it is never loaded at once.
MAX_RECORDER_HOURS = 12
MAX_OFFSET_MS = 60_000
#: The inclusive range of each quantity. The keys appear verbatim in messages for clinicians.
_RANGES = {
    "scanlines": (8, 1024),
    "samples on a scanline": (8, 8192),
    "frames a second": (5, 1000),
    "audio samples a second": (8000, 384_000),
    "audio channels": (1, 16),
    "pixels on a side of the picture": (32, 4096),
    "frames in a loop or a folder": (2, 250_000),
}


def check_range(name: object, what: str, value: float) -> None:
    """Check `value` against the range of the quantity `what`, a key of ``_RANGES``."""
    min_value, max_value = _RANGES[what]
    if not min_value <= value <= max_value:
        raise RecordingError(
            f"{name}: {value:g} {what} is outside the limits, {min_value} to {max_value}."
        )


def check_duration(name: object, seconds: float) -> None:
    """Check that a signal is neither empty nor longer than MAX_MINUTES."""
    if seconds <= 0:
        raise RecordingError(f"{name}: it is empty.")
    if seconds > 60 * MAX_MINUTES:
        raise RecordingError(
            f"{name}: it lasts {seconds / 60:.0f} minutes and the limit is {MAX_MINUTES}. "
            "Split the recording."
        )


def check_geometry(name: object, scanlines: float, samples: float, fps: float) -> None:
    """Check the number of scanlines, the number of samples per scanline and the frame rate."""
    check_range(name, "scanlines", scanlines)
    check_range(name, "samples on a scanline", samples)
    check_range(name, "frames a second", fps)


def check_ultrasound(name: object, *shape: int, fps: float) -> None:
    """Check the geometry and the duration of frames of shape (frames, scanlines, samples)."""
    frame_count, scanline_count, sample_count = shape
    check_geometry(name, scanline_count, sample_count, fps)
    check_duration(name, frame_count / fps)


def check_audio(name: object, *shape: int, rate: float) -> None:
    """Check the sample rate, the duration and the size of audio of shape (samples, channels)."""
    sample_count, channel_count = shape
    check_range(name, "audio samples a second", rate)
    check_duration(name, sample_count / rate)
    check_range(name, "audio channels", channel_count)
    if sample_count * channel_count > MAX_AUDIO_VALUES:
        raise RecordingError(
            f"{name}: it holds more than the limit of {MAX_AUDIO_VALUES:,} samples. "
            "Keep only the speech channel, or split the recording."
        )
