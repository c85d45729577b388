"""Decode DICOM frames to 8-bit grey levels.

The number of channels comes from the encoded frame, because headers mark grey images as colour.
"""

import io
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...exceptions import RecordingError
from ..screen import select_even_indices
from ._header import EXPORT_HINT
from ._pixel_data import PixelData

if TYPE_CHECKING:
    from pydicom import Dataset

#: FFmpeg's decoder for each JPEG transfer syntax. Pillow has no lossless JPEG or JPEG-LS, and it
#: conceals damaged baseline JPEG.
_FFMPEG_CODECS = {
    "1.2.840.10008.1.2.4.50": "mjpeg",
    "1.2.840.10008.1.2.4.51": "mjpeg",
    "1.2.840.10008.1.2.4.57": "mjpeg",
    "1.2.840.10008.1.2.4.70": "mjpeg",
    "1.2.840.10008.1.2.4.80": "jpegls",
    "1.2.840.10008.1.2.4.81": "jpegls",
}
#: A JPEG start-of-frame segment for one or three components, up to its sample precision.
_START_OF_FRAME = re.compile(rb"\xff[\xc0-\xc3\xf7]\x00[\x0b\x11](?P<precision>[\x02-\x10])")
_LUMA_FIRST_COLOUR_SPACES = ("YBR_FULL", "YBR_PARTIAL")  # JPEG 2000's YBR decodes to RGB
_COLOUR_SPACES = {1: "MONOCHROME2", 2: "YBR_FULL_422", 3: "RGB"}  # by samples per pixel
_RANGE_SAMPLE_FRAMES = 8


def check_transfer_syntax(path: Path, header: Dataset) -> None:
    """Raise RecordingError if no decoder is available for the pixel data."""
    from pydicom.pixels import get_decoder

    syntax = header.file_meta.TransferSyntaxUID
    with suppress(NotImplementedError):
        if syntax in _FFMPEG_CODECS or get_decoder(syntax).is_available:
            return
    raise RecordingError(f"{path}: pictures in {syntax.name} cannot be read. {EXPORT_HINT}")


class FrameDecoder:
    """The decoder of the frames of one open file."""

    def __init__(self, pixel_data: PixelData) -> None:
        self._pixel_data = pixel_data
        self._header = header = pixel_data.header
        self._colour_space = str(header.get("PhotometricInterpretation"))
        self._stored_bits = int(header.get("BitsStored") or header.BitsAllocated)
        self._is_signed = bool(header.get("PixelRepresentation"))
        has_tables = "RedPaletteColorLookupTableDescriptor" in header
        has_palette = self._colour_space == "PALETTE COLOR" and has_tables
        self._palette = _compute_grey_palette(header) if has_palette else None

    def decode_grey(self, index: int) -> np.ndarray | None:
        """Return uint8 grey levels of shape (rows, columns), or None if the frame is damaged."""
        samples = self._decode_samples(index)
        if samples is None:
            return None
        if self._palette is not None and samples.ndim == 2:
            return np.asarray(self._palette[samples])
        grey = self._scale_to_8_bits(samples)
        if grey.ndim == 3:
            grey = _convert_to_grey(grey)
        return ~grey if self._colour_space == "MONOCHROME1" else grey

    def _decode_samples(self, index: int) -> np.ndarray | None:
        """Return stored values of shape (rows, columns), or RGB of shape (rows, columns, 3)."""
        encoded = self._pixel_data.read_frame(index)
        codec = _FFMPEG_CODECS.get(self._header.file_meta.TransferSyntaxUID)
        try:
            samples = _decode_jpeg(encoded, codec) if codec else self._decode_with_pydicom(encoded)
        except MemoryError, ImportError:
            raise
        except Exception:  # the decoders raise arbitrary types for damaged data
            return None
        if samples.shape[:2] != (self._header.Rows, self._header.Columns):
            return None
        if samples.ndim == 3 and self._colour_space.startswith(_LUMA_FIRST_COLOUR_SPACES):
            samples = samples[..., 0]
        if self._is_signed:
            sign_bit = 1 << (self._stored_bits - 1)
            return ((samples.astype(np.int64) & (2 * sign_bit - 1)) ^ sign_bit) - sign_bit
        return samples

    def _decode_with_pydicom(self, encoded: bytes) -> np.ndarray:
        from pydicom.encaps import encapsulate
        from pydicom.pixels import get_decoder

        header = self._header
        syntax = header.file_meta.TransferSyntaxUID
        sample_count = _count_samples_per_pixel(encoded, header)
        options: dict[str, Any] = {
            "number_of_frames": 1,
            "rows": header.Rows,
            "columns": header.Columns,
            "samples_per_pixel": 1 if sample_count == 1 else 3,
            "photometric_interpretation": _COLOUR_SPACES[sample_count],
            "planar_configuration": header.get("PlanarConfiguration") or 0,
            "bits_allocated": header.BitsAllocated,
            "bits_stored": self._stored_bits,
            "pixel_representation": int(self._is_signed),
            "pixel_keyword": "PixelData",
            "pixel_vr": self._pixel_data.value_representation,
        }
        source = encapsulate([encoded]) if syntax.is_encapsulated else encoded
        samples, _ = get_decoder(syntax).as_array(source, raw=True, validate=False, **options)
        return np.asarray(samples)

    def _scale_to_8_bits(self, samples: np.ndarray) -> np.ndarray:
        if self._is_signed:
            min_value, max_value = self._signed_range
            levels = (samples - min_value) * (255 / max(1, max_value - min_value))
            return np.rint(levels).clip(0, 255).astype(np.uint8)
        if samples.dtype == np.uint8:
            return samples
        return (samples >> max(self._stored_bits - 8, 0)).astype(np.uint8)

    @cached_property
    def _signed_range(self) -> tuple[int, int]:
        """Black and white, from some frames: in signed data, black can be 0 or any value below."""
        indices = select_even_indices(len(self._pixel_data.frames), _RANGE_SAMPLE_FRAMES)
        frames = [frame for frame in map(self._decode_samples, indices) if frame is not None]
        sign_bit = 1 << (self._stored_bits - 1)
        min_value = min((int(frame.min()) for frame in frames), default=-sign_bit)
        max_value = max((int(frame.max()) for frame in frames), default=sign_bit - 1)
        return min(min_value, 0), max_value


def _count_samples_per_pixel(encoded: bytes, header: Dataset) -> int:
    """Return 1 for grey, 3 for colour, and 2 for native colour with subsampled chroma."""
    from PIL import Image
    from pydicom.uid import RLELossless

    syntax = header.file_meta.TransferSyntaxUID
    if not syntax.is_encapsulated:
        return int(8 * len(encoded) // (header.Rows * header.Columns * header.BitsAllocated))
    if syntax == RLELossless:
        segment_count = int.from_bytes(encoded[:4], "little")  # one for each byte of a pixel
        return int(8 * segment_count // header.BitsAllocated)
    with Image.open(io.BytesIO(encoded), formats=["JPEG2000"]) as image:
        return len(image.getbands())


def _decode_jpeg(encoded: bytes, codec: str) -> np.ndarray:
    """Return the stored values of the luma, or of all components if FFmpeg takes them for RGB."""
    import av

    start_of_frame = _START_OF_FRAME.search(encoded)
    if start_of_frame is None:
        raise ValueError("The JPEG image has no start-of-frame segment.")
    # A new context keeps the tables of a damaged frame from affecting the next.
    decoder = av.CodecContext.create(codec, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.options = {"err_detect": "explode", "threads": "1"}
    (frame,) = decoder.decode(av.Packet(encoded))
    is_16_bit = frame.format.components[0].bits > 8
    samples: np.ndarray
    if frame.format.is_rgb:
        samples = frame.to_ndarray(format="rgb48le" if is_16_bit else "rgb24")
    else:
        plane = np.frombuffer(frame.planes[0], np.uint16 if is_16_bit else np.uint8)
        samples = plane.reshape(frame.height, -1)[:, : frame.width]
    # FFmpeg aligns the values with the most significant bit.
    unused_bits = 8 * samples.itemsize - ord(start_of_frame["precision"])
    return samples.astype(np.uint16) >> unused_bits if is_16_bit else samples


def _convert_to_grey(rgb: np.ndarray) -> np.ndarray:
    from PIL import Image

    return np.asarray(Image.fromarray(rgb).convert("L"))


def _compute_grey_palette(header: Dataset) -> np.ndarray:
    """Return the grey level of each palette index."""
    from pydicom.pixels import apply_color_lut

    indices = np.arange(2**header.BitsAllocated, dtype=f"uint{header.BitsAllocated}")
    colours = apply_color_lut(indices[None], header)[..., :3]
    if colours.max() > 255:
        colours = colours >> 8
    return _convert_to_grey(colours.astype(np.uint8))[0]
