"""Opening, demultiplexing and decoding through PyAV, as tolerant of damage as a player.

PyAV is imported on first use, because AAA exports do not need it and it slows start-up.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..exceptions import RecordingError
from ..limits import check_duration
from ._files import translate_read_errors

if TYPE_CHECKING:
    from av import AudioFrame, Packet, VideoFrame
    from av.container import InputContainer
    from av.stream import Stream

type Frame = AudioFrame | VideoFrame

_READABLE = ".mp4 .m4v .mov .3gp .avi .mkv .webm .wmv .asf .mpg .mpeg .vob .mts .m2ts .ts .flv"
#: These are reported as errors, not skipped.
_UNREADABLE = ".3g2 .divx .dv .f4v .h264 .h265 .hevc .m2t .m2v .mjpeg .mxf .nut .ogv .rm .rmvb .y4m"
VIDEO_SUFFIXES = (*_READABLE.split(), *_UNREADABLE.split())
#: Other demuxers include playlists, which could name other files or hosts.
_OPEN_OPTIONS = {
    "format_whitelist": "mov,avi,matroska,asf,mpeg,mpegts,flv,wav,flac,mp3",
    "protocol_whitelist": "file",
}
#: In microseconds and bytes. By default FFmpeg searches only 5 s and 5 MB for a key frame.
_LONG_PROBE_OPTIONS = {"analyzeduration": "60000000", "probesize": "200000000"}


@contextmanager
def open_media(path: Path) -> Iterator[InputContainer]:
    """Open a local audio or video file. FFmpeg's errors in the block become RecordingError."""
    import av

    with translate_read_errors(path, av.FFmpegError):
        if not path.stat().st_size:
            check_duration(path, 0)
        container = _open_container(path, _OPEN_OPTIONS)
        codecs = [stream.codec_context for stream in container.streams.video]
        if any(codec is not None and not codec.width for codec in codecs):
            container.close()
            container = _open_container(path, _OPEN_OPTIONS | _LONG_PROBE_OPTIONS)
        with container:
            if not is_avi(container):
                container.flags |= av.container.Flags.gen_pts.value
            yield container


def _open_container(path: Path, options: dict[str, Any]) -> InputContainer:
    import av

    try:
        return av.open(f"file:{path}", container_options=options)
    except (ValueError, EOFError) as error:  # invalid data, or a demuxer that is not permitted
        if path.suffix.lower() not in VIDEO_SUFFIXES:
            raise
        raise RecordingError(
            f"{path}: it is damaged, or a kind of video that cannot be read. Export it as MP4."
        ) from error


def is_avi(container: InputContainer) -> bool:
    """Return whether `container` is an AVI file, which has frame slots and no timestamps."""
    return container.format.name == "avi"


def list_signal_streams(container: InputContainer) -> list[Stream]:
    """Return the audio and video streams, excluding cover images."""
    from av.stream import Disposition

    return [
        stream
        for stream in container.streams
        if stream.type in ("audio", "video") and not stream.disposition & Disposition.attached_pic
    ]


def convert_to_seconds(ticks: int | None, stream: Stream) -> float:
    """Convert a timestamp or duration in the time base of `stream`. None becomes 0."""
    return float((ticks or 0) * stream.time_base)


def demux_packets(container: InputContainer, streams: Sequence[Stream]) -> Iterator[Packet]:
    """Yield the packets of `streams`, up to the end of the file or of its valid data."""
    import av
    from av.stream import Discard

    if not streams:
        return
    indices = {stream.index for stream in streams}
    for stream in container.streams:
        stream.discard = Discard.default if stream.index in indices else Discard.all
    with suppress(av.InvalidDataError):
        for packet in container.demux(*streams):
            if packet.size:
                yield packet


def decode_packet(stream: Stream, packet: Packet | None) -> list[Frame]:
    """Return the frames that `packet` completes, or none if it is invalid. None flushes."""
    import av

    try:
        return stream.decode(packet)
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        return []
