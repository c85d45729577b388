"""A directory of numbered images, as frame grabbers write them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..exceptions import RecordingError
from ..limits import check_duration, check_range
from ..sources import AudioSource
from ..utterance import Utterance
from ._files import DirectoryListing, get_file_version, translate_read_errors
from ._format_base import Metadata, ReadOptions
from ._sidecars import COMPRESSED_AUDIO_SUFFIXES, MISSING_AUDIO_HINT, find_sidecar_audio
from .screen import (
    AnonymizedScreenFormat,
    ScreenImage,
    ScreenSource,
    drop_damaged_images,
    select_even_indices,
)

_NUMBERED_NAME = re.compile(
    r"(?P<prefix>.*?)(?P<number>[0-9]+)(?P<postfix>[^0-9]*)\.(?:bmp|png|jpe?g|tiff?)", re.IGNORECASE
)
_PILLOW_FORMATS = ("BMP", "PNG", "JPEG", "TIFF")
_MIN_IMAGES = 15  # fewer are snapshots


@dataclass(frozen=True)
class ImageSequence(ScreenSource):
    """The fan in a directory of numbered images.

    Attributes
    ----------
    names : tuple of str
        The file names in order.
    slots : tuple of int
        The frame index of each file. A missing number leaves a gap.
    """

    masks_text = True
    names: tuple[str, ...] = field(default=(), repr=False, compare=False)
    slots: tuple[int, ...] = field(default=(), repr=False, compare=False)

    def get_version(self) -> object:
        return hash(tuple(get_file_version(self.path / name) for name in self.names))

    @property
    def frame_times(self) -> np.ndarray:
        return np.array(self.slots) / self.fps

    def get_stated_duration(self) -> float:
        return self.slots[-1] / self.fps

    def iter_images(self) -> Iterator[ScreenImage]:
        return drop_damaged_images(self.path, self._decode_images(range(len(self.names))))

    def sample_images(self, count: int) -> Iterator[ScreenImage]:
        images = self._decode_images(select_even_indices(len(self.names), count))
        return drop_damaged_images(self.path, images, warn=False)

    def _decode_images(self, indices: Iterable[int]) -> Iterator[ScreenImage | None]:
        expected_shape = None
        for index in indices:
            path = self.path / self.names[index]
            grey = _read_grey_image(path)
            if grey is None:
                yield None
                continue
            expected_shape = expected_shape or grey.shape
            if grey.shape != expected_shape:
                raise RecordingError(f"{path}: its size differs from that of {self.names[0]}.")
            yield ScreenImage.from_grey(self.slots[index] / self.fps, grey)


def _read_grey_image(path: Path) -> np.ndarray | None:
    """Return uint8 grey levels of shape (rows, columns), or None if the content is damaged."""
    from PIL import Image

    with translate_read_errors(path, Image.DecompressionBombError), path.open("rb") as file:
        try:
            image = Image.open(file, formats=_PILLOW_FORMATS)
            for side in image.size:
                check_range(path, "pixels on a side of the picture", side)
            image.draft("L", None)  # skips decoding the chroma of a JPEG
            image.load()
        except RecordingError:
            raise
        except OSError, ValueError, SyntaxError:
            return None
        if image.mode.startswith("I"):  # 16 bits, which convert() would clip
            return (np.asarray(image) >> 8).astype(np.uint8)
        return np.asarray(image.convert("L"))


class ImageSequenceFormat(AnonymizedScreenFormat):
    """A directory of numbered images, with an audio file in it or next to it."""

    source_type = ImageSequence
    is_directory = True

    def matches_path(self, path: Path, directory: DirectoryListing) -> bool:
        return bool(_find_sequences(directory))

    def read(
        self, path: Path, directory: DirectoryListing, options: ReadOptions, metadata: Metadata
    ) -> Utterance:
        sequence, *other_sequences = _find_sequences(directory)
        if other_sequences:
            raise RecordingError(
                f"{path}: it holds several series of pictures. Give each a folder."
            )
        if not options.fps:
            raise RecordingError(
                f"{path}: numbered pictures state no frame rate. Give it with --fps."
            )
        check_range(path, "frames in a loop or a folder", len(sequence))
        numbers, names = zip(*sequence, strict=True)
        increments = np.diff(np.array(numbers, dtype=object)).astype(float)  # can exceed int64
        if not increments.all():
            duplicate = names[increments.argmin()]
            raise RecordingError(f"{path}: {duplicate} shares its number with another.")
        # The numbers can count in tens or in milliseconds, so the median increment is one frame.
        frame_steps = np.maximum(1, np.rint(increments / np.median(increments)))
        frame_indices = np.cumsum([0, *frame_steps])
        check_duration(path, frame_indices[-1] / options.fps)
        audio = options.recorder or _find_audio(directory)
        if audio is None:
            raise RecordingError(
                f"{path}: no audio; {path.name}.wav is needed. {MISSING_AUDIO_HINT}"
            )
        slots = tuple(map(int, frame_indices))
        source = ImageSequence(path, options.fps, options.fan, names, slots)
        metadata = metadata | {"name": path.name}
        return Utterance(source, audio, None, **metadata)


def _find_sequences(directory: DirectoryListing) -> list[list[tuple[int, str]]]:
    """Group the names that differ only in their last number, as sorted (number, name) pairs."""
    groups = defaultdict(list)
    for name in directory.names:
        match = _NUMBERED_NAME.fullmatch(name)
        if match:
            key = (match["prefix"].casefold(), match["postfix"].casefold())
            groups[key].append((int(match["number"]), name))
    return [sorted(group) for group in groups.values() if len(group) >= _MIN_IMAGES]


def _find_audio(directory: DirectoryListing) -> AudioSource | None:
    """Return the sidecar audio of `directory`, or else the only audio inside it."""
    parent = directory.path.parent
    with translate_read_errors(parent):
        sidecar = find_sidecar_audio(DirectoryListing(parent), directory.path.name)
    if sidecar:
        return sidecar
    suffixes = (".wav", *COMPRESSED_AUDIO_SUFFIXES)
    stems = {path.stem for path in map(Path, directory.names) if path.suffix.lower() in suffixes}
    return find_sidecar_audio(directory, stems.pop()) if len(stems) == 1 else None
