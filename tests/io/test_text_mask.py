"""Text inside the fan reaches no output, and echoes are kept."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.io import Fan, make_scanline_sampling_matrix
from tests.helpers import write_video
from tests.io.helpers import make_loop, write_audio
from tests.scanner import write_dicom, write_pictures

FAN = Fan(111, 157, 18, 123, 0.9)
FRAME_STEP = 4


def render_text(row):
    """Return the opacity of an antialiased line of text across the fan."""
    image = Image.new("L", make_loop()[0].shape[:0:-1])
    ImageDraw.Draw(image).text((FAN.x, row), "DOE Jane 2017", 255, ImageFont.load_default(10), "mm")
    return np.array(image) / 255


def export_frames(directory, images, container):
    """Return the exported frames of `images`, stored as a DICOM variant, pictures or a video."""
    directory.mkdir()
    if container == "pictures":
        path = write_pictures(directory / "a", images, "{}.jpg")
    elif container == "video":
        path = write_video(directory / "a.mkv", images, 25)
    else:
        path = write_dicom(directory / "a", images, np.arange(len(images)) / 25, container)
    audio = write_audio(directory / "audio.wav", np.zeros(22050))
    (utterance,) = load_utterances(path, audio=audio, fan=FAN, fps=25)
    return np.array(list(utterance.ultrasound.iter_stored_frames()))


def find_text_samples(opacity, frame_shape):
    """Return a mask of the exported samples that lie on letters."""
    matrix = make_scanline_sampling_matrix(FAN, opacity.shape, frame_shape)
    return (matrix @ opacity.ravel()).reshape(frame_shape) > 0.5


@pytest.mark.parametrize(
    ("container", "level"),
    [("grey", 40), ("grey", 90), ("grey jpeg", 60), ("ybr jpeg", 230), ("pictures", 70)],
)
@pytest.mark.parametrize("row", [60, 90, 115])
def test_dim_or_compressed_text_is_blanked(tmp_path, container, level, row):
    opacity = render_text(row)
    images = np.rint(make_loop()[0][::FRAME_STEP] * (1 - opacity) + level * opacity)
    frames = export_frames(tmp_path / "text", images.astype(np.uint8), container)
    is_text = find_text_samples(opacity, frames.shape[1:])
    assert is_text.sum() > 100
    assert not frames[:, is_text].any()
    assert frames.any(axis=0).mean() > 0.6


def test_text_in_video_is_blanked_in_exports(tmp_path):
    opacity = render_text(60)
    images = np.rint(make_loop()[0][::FRAME_STEP] * (1 - opacity) + 200 * opacity)
    frames = export_frames(tmp_path / "text", images.astype(np.uint8), "video")
    assert not frames[:, find_text_samples(opacity, frames.shape[1:])].any()


@pytest.mark.parametrize("frozen_count", [0, 200])
def test_echoes_are_kept(tmp_path, frozen_count):
    images = make_loop()[0][::FRAME_STEP]
    images = np.concatenate([images, images[-1:].repeat(frozen_count, axis=0)])
    assert export_frames(tmp_path / "clean", images, "grey").any(axis=0).mean() > 0.85
