"""Locate the frames in a DICOM file.

Converters often leave NumberOfFrames and the offset tables wrong, so the frames are found from the
length of native pixel data and from the markers in encapsulated pixel data.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, cast

from ...limits import check_range
from ._header import (
    get_display_transform,
    get_stated_frame_count,
    read_header,
    translate_parse_errors,
)

if TYPE_CHECKING:
    from pydicom import FileDataset

_UNDEFINED_LENGTH = 0xFFFF_FFFF
_ITEM_TAG = b"\xfe\xff\x00\xe0"
_ITEM_HEADER = struct.Struct("<4sL")
#: The first bytes of a JPEG or JPEG-LS image, a JPEG 2000 codestream and a JP2 file.
_START_MARKERS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\x00\x00\x00\x0cjP")
_END_MARKER = b"\xff\xd9"


class _Span(NamedTuple):
    offset: int
    length: int


class _Fragment(NamedTuple):
    span: _Span
    is_first: bool  # of an image, by its marker
    is_last: bool


@dataclass(frozen=True)
class PixelData:
    """The encoded frames of an open DICOM file.

    Attributes
    ----------
    header : pydicom.FileDataset
        The tags that describe them.
    stream : binary file
        The file, or its inflated content.
    frames : list of list of (int, int)
        The offset and the length of each part of each frame.
    value_representation : str
        ``OB`` or ``OW``, on which the order of big-endian bytes depends.
    """

    header: FileDataset
    stream: BinaryIO
    frames: list[list[_Span]]
    value_representation: str = "OB"

    def read_frame(self, index: int) -> bytes:
        """Return the encoded bytes of one frame."""
        return b"".join(_read_span(self.stream, span) for span in self.frames[index])


@contextmanager
def open_pixel_data(path: Path) -> Iterator[PixelData]:
    """Open a DICOM file and locate its complete frames, of which there can be none."""
    with translate_parse_errors(path), path.open("rb") as file:
        header = read_header(file)
        stream = cast("BinaryIO", header.buffer or file)  # pydicom inflates into a buffer
        element = stream.read(8)
        if len(element) < 8 or "Rows" not in header:
            yield PixelData(header, stream, [])
            return
        is_explicit = element[4:6] in (b"OB", b"OW", b"UN")
        _, is_little_endian = header.original_encoding
        length_field = stream.read(4) if is_explicit else element[4:]
        length = int.from_bytes(length_field, "little" if is_little_endian else "big")
        for side in (header.Rows, header.Columns, get_display_transform(header).width):
            check_range(path, "pixels on a side of the picture", side)
        if length == _UNDEFINED_LENGTH or header.file_meta.TransferSyntaxUID.is_encapsulated:
            frames = _locate_encapsulated_frames(stream, header)
        else:
            frames = _locate_native_frames(stream, header, length)
        yield PixelData(header, stream, frames, "OW" if element[4:6] == b"OW" else "OB")


def _read_span(stream: BinaryIO, span: _Span) -> bytes:
    stream.seek(span.offset)
    return stream.read(span.length)


def _locate_native_frames(stream: BinaryIO, header: FileDataset, length: int) -> list[list[_Span]]:
    frame_length = _infer_frame_length(header, length)
    start = stream.tell()
    end = min(start + length, stream.seek(0, os.SEEK_END))
    offsets = range(start, end - frame_length + 1, frame_length)
    return [[_Span(offset, frame_length)] for offset in offsets]


def _infer_frame_length(header: FileDataset, length: int) -> int:
    """Return the bytes in a native frame. `length` overrules a wrong SamplesPerPixel."""
    plane_length = int(header.Rows * header.Columns * header.BitsAllocated) // 8
    is_subsampled = str(header.get("PhotometricInterpretation")).endswith("_422")
    stated_samples = int(header.get("SamplesPerPixel") or 1)
    if is_subsampled and stated_samples == 3:
        stated_samples = 2
    stated_count = get_stated_frame_count(header)
    if stated_count > 1:
        for sample_count in (stated_samples, 1, 3):
            if length - stated_count * sample_count * plane_length in (0, 1):  # 1 is padding
                return sample_count * plane_length
    frame_length = stated_samples * plane_length
    if length % frame_length > 1 and length // frame_length != stated_count:
        raise ValueError("The length of PixelData fits neither Rows and Columns nor the count.")
    return frame_length


def _locate_encapsulated_frames(stream: BinaryIO, header: FileDataset) -> list[list[_Span]]:
    from pydicom.uid import RLELossless

    fragments = list(_iter_fragments(stream))
    if fragments and not fragments[0].is_first:
        del fragments[0]  # the basic offset table
    is_rle = header.file_meta.TransferSyntaxUID == RLELossless
    # A damaged frame can lack both markers, so a matching count has priority over them.
    if is_rle or len(fragments) == get_stated_frame_count(header):
        return [[fragment.span] for fragment in fragments]
    frames: list[list[_Span]] = []
    is_frame_complete = True
    for fragment in fragments:
        if fragment.is_first or is_frame_complete:
            frames.append([])
        frames[-1].append(fragment.span)
        is_frame_complete = fragment.is_last
    return frames


def _iter_fragments(stream: BinaryIO) -> Iterator[_Fragment]:
    """Yield the items from the current position up to the first that is incomplete or invalid."""
    offset = stream.tell()
    stream_length = stream.seek(0, os.SEEK_END)
    while offset + _ITEM_HEADER.size <= stream_length:
        tag, length = _ITEM_HEADER.unpack(_read_span(stream, _Span(offset, _ITEM_HEADER.size)))
        span = _Span(offset + _ITEM_HEADER.size, length)
        offset = span.offset + length
        if tag != _ITEM_TAG or offset > stream_length:
            return
        head = stream.read(min(length, 6))
        tail = _read_span(stream, _Span(offset - 3, 3))  # the marker and a byte of padding
        yield _Fragment(span, head.startswith(_START_MARKERS), _END_MARKER in tail)
