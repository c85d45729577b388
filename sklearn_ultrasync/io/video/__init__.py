"""Videos of a scanner's screen: reading, encoding, and corrected copies."""

from ._container import probe_video
from ._encoder import encode_mp4
from ._format import VideoFormat
from ._reader import VideoAudio, VideoFile

__all__ = ["VideoAudio", "VideoFile", "VideoFormat", "encode_mp4", "probe_video"]
