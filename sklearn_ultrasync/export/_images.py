"""Token images, and the contact sheet of the mean image for each speaker and label."""

from collections import defaultdict
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..io import FileWriters
from ..report import Timeline
from ..sources import Sector
from ._frames import draw_fan, iter_stored_frames

#: The contact sheet keeps each mean in memory, and is a single image.
MAX_MEAN_COUNT = 3000
_MEAN_SHAPE = (64, 128)  # scanlines, samples
_TILE_HEIGHT_PIXELS = 150
_TILE_WIDTH_PIXELS = 250
_CAPTION_HEIGHT_PIXELS = 44  # the text is at the bottom, next to its own image
_FONT_SIZE_PIXELS = 16
_MAX_COLUMN_COUNT = 8
#: The quantile of a speaker's mean intensities that is shown as white.
_WHITE_QUANTILE = 0.999
#: System fonts of Linux, Windows and macOS with IPA symbols, which Pillow's own font lacks.
_FONT_NAMES = ("DejaVuSans.ttf", "segoeui.ttf", "Arial Unicode.ttf")


def get_image_name(stem: str, frame_index: int) -> str:
    """Return the relative path of a frame's image, in the layout of DeepLabCut's labelled data."""
    return f"images/{stem}/img{frame_index:05d}.png"


def make_image_files(timeline: Timeline, stem: str, indices: Set[int]) -> FileWriters:
    """Return writers of the frames at `indices`. They share one read, so call them in order."""
    source = timeline.utterance.ultrasound
    frames = iter_stored_frames(source, indices)

    def write_next_image(path: Path) -> None:
        Image.fromarray(draw_fan(next(frames), source.sector)).save(path, "PNG", compress_level=1)

    return {get_image_name(stem, index): write_next_image for index in sorted(indices)}


@dataclass
class _FrameSum:
    sector: Sector
    total: np.ndarray = field(default_factory=lambda: np.zeros(_MEAN_SHAPE, np.uint32))
    count: int = 0


class ContactSheet:
    """Accumulates the mean frame of each speaker and label, and draws them in rows by speaker."""

    def __init__(self) -> None:
        self._sums: dict[str, dict[str, _FrameSum]] = defaultdict(dict)
        self._mean_count = 0

    @property
    def is_empty(self) -> bool:
        """Whether no frame was added."""
        return not self._mean_count

    @property
    def is_too_large(self) -> bool:
        """Whether there are more than `MAX_MEAN_COUNT` means, so that it cannot be written."""
        return self._mean_count > MAX_MEAN_COUNT

    def add_frame(self, timeline: Timeline, label: str, frame: np.ndarray) -> None:
        """Add a token's frame, mirrored if necessary so that the tongue's tip is on the right."""
        if self.is_too_large:
            return
        sums = self._sums[timeline.utterance.group]
        if label not in sums:
            sums[label] = _FrameSum(timeline.utterance.ultrasound.sector)
            self._mean_count += 1
        resized = np.asarray(Image.fromarray(frame).resize(_MEAN_SHAPE[::-1], Image.Resampling.BOX))
        sums[label].total += resized[::-1] if timeline.row["mirrored"] == "yes" else resized
        sums[label].count += 1

    def write(self, path: Path) -> None:
        """Write the sheet as a PNG image."""
        rows = self._arrange_rows()
        row_height = _CAPTION_HEIGHT_PIXELS + _TILE_HEIGHT_PIXELS
        column_count = max(len(labels) for _, labels in rows)
        sheet = Image.new("L", (column_count * _TILE_WIDTH_PIXELS, len(rows) * row_height))
        font = _load_font()
        for row_index, (speaker, labels) in enumerate(rows):
            sums = self._sums[speaker]
            means = [each.total / each.count for each in sums.values()]
            gain = 255 / max(np.quantile(means, _WHITE_QUANTILE), 1)
            for column_index, label in enumerate(labels):
                if label in sums:
                    caption = f"{speaker}  {label}  (n = {sums[label].count})"
                    tile = _draw_tile(sums[label], gain, caption, font)
                    sheet.paste(tile, (column_index * tile.width, row_index * tile.height))
        sheet.save(path, "PNG")

    def _arrange_rows(self) -> list[tuple[str, tuple[str, ...]]]:
        """Return each row's speaker and labels. If all labels fit, each has its own column."""
        all_labels = {label for sums in self._sums.values() for label in sums}
        rows = []
        for speaker, sums in sorted(self._sums.items()):
            labels = sorted(all_labels if len(all_labels) <= _MAX_COLUMN_COUNT else sums)
            rows += [(speaker, row) for row in batched(labels, _MAX_COLUMN_COUNT, strict=False)]
        return rows


def _draw_tile(
    frame_sum: _FrameSum, gain: float, caption: str, font: ImageFont.BaseImageFont
) -> Image.Image:
    mean = np.minimum(gain * frame_sum.total / frame_sum.count, 255)
    fan = Image.fromarray(draw_fan(mean, frame_sum.sector, _TILE_HEIGHT_PIXELS))
    fan.thumbnail((_TILE_WIDTH_PIXELS, _TILE_HEIGHT_PIXELS))
    tile = Image.new("L", (_TILE_WIDTH_PIXELS, _CAPTION_HEIGHT_PIXELS + _TILE_HEIGHT_PIXELS))
    tile.paste(fan, ((tile.width - fan.width) // 2, _CAPTION_HEIGHT_PIXELS))
    centre = (tile.width / 2, _CAPTION_HEIGHT_PIXELS - _FONT_SIZE_PIXELS / 2)
    ImageDraw.Draw(tile).text(centre, " ".join(caption.split()), 255, font, anchor="mm")
    return tile


def _load_font() -> ImageFont.BaseImageFont:
    for name in _FONT_NAMES:
        with suppress(OSError):
            return ImageFont.truetype(name, _FONT_SIZE_PIXELS)
    return ImageFont.load_default(_FONT_SIZE_PIXELS)
