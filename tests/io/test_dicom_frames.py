"""DICOM frames, times and scale, under headers that are wrong and with damaged pixel data."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset, dcmread
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate, generate_frames
from pydicom.tag import Tag
from scipy import ndimage

from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.exceptions import RecordingError, RecordingWarning
from sklearn_ultrasync.io import Fan
from tests.scanner import PIXEL_VARIANTS, VARIANTS, encode_frame, write_dicom

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_ultrasync.exceptions.RecordingWarning")

FRAME_COUNT = 12
TIMES_S = np.arange(FRAME_COUNT) / 25
GREY_VARIANTS = ["grey", "grey rle", "grey jpeg", "jpeg-ls", "jpeg 2000"]


def make_images():
    """Return smooth random images, each of which spans the levels from 0 to 255."""
    noise = np.random.default_rng(0).normal(size=(FRAME_COUNT, 48, 64))
    return (128 + 900 * ndimage.gaussian_filter(noise, (0, 4, 4))).clip(0, 255).astype(np.uint8)


IMAGES = make_images()


def load_source(path):
    soundfile.write(path.with_suffix(".wav"), np.zeros(800), 8000)
    (utterance,) = load_utterances(path.parent)
    return utterance.ultrasound


def assert_frames_match(path, indices=range(FRAME_COUNT), max_error=4):
    """Assert that exactly the frames at `indices` decode, with their pixels and their times."""
    images = list(load_source(path).iter_images())
    indices = list(indices)
    assert [image.time_s for image in images] == pytest.approx(TIMES_S[indices])
    for image, expected in zip(images, IMAGES[indices], strict=True):
        assert np.abs(image.data.astype(int) - expected.ravel()).mean() <= max_error


def make_region(delta_x_cm=0.05, delta_y_cm=0.05, x_units=3, right=63):
    region = Dataset()
    region.PhysicalUnitsXDirection = x_units
    region.PhysicalUnitsYDirection = 3
    region.PhysicalDeltaX = delta_x_cm
    region.PhysicalDeltaY = delta_y_cm
    region.RegionLocationMaxX1 = right
    region.RegionLocationMaxY1 = 47
    return region


@pytest.mark.parametrize("stated_count", [FRAME_COUNT, None, 0, 1, 5, 300, 2_000_000_000])
@pytest.mark.parametrize("variant", ["deflated", "rgb", "ybr 422", "palette rle", "ybr jpeg"])
def test_frame_count_comes_from_pixel_data(tmp_path, variant, stated_count):
    path = write_dicom(tmp_path / "IM_1", IMAGES, TIMES_S, variant, NumberOfFrames=stated_count)
    assert_frames_match(path)


@pytest.mark.parametrize("variant", VARIANTS | PIXEL_VARIANTS)
def test_variant_decodes_without_number_of_frames(tmp_path, variant):
    path = write_dicom(tmp_path / "IM_1", IMAGES, TIMES_S, variant)
    dataset = dcmread(path)
    del dataset.NumberOfFrames
    dataset.save_as(path)
    assert_frames_match(path)


def test_loop_without_frame_count_is_found_without_sidecar_audio(tmp_path):
    write_dicom(tmp_path / "IM_1", IMAGES, TIMES_S, NumberOfFrames=1)
    write_dicom(tmp_path / "IM_2", IMAGES[:1], TIMES_S[:1])
    assert [utterance.name for utterance in load_utterances(tmp_path)] == ["IM_1"]


def test_still_with_sidecar_audio_is_an_unreadable_recording(tmp_path):
    source = load_source(write_dicom(tmp_path / "IM_1", IMAGES[:1], TIMES_S[:1]))
    with pytest.raises(RecordingError, match="still picture"):
        source.get_identity()


@pytest.mark.parametrize("colour_space", ["RGB", "YBR_FULL", "YBR_FULL_422", "PALETTE COLOR"])
@pytest.mark.parametrize("sample_count", [1, 3])
@pytest.mark.parametrize("variant", GREY_VARIANTS)
def test_grey_marked_as_colour_is_read(tmp_path, variant, sample_count, colour_space):
    tags = {"PhotometricInterpretation": colour_space, "SamplesPerPixel": sample_count}
    path = write_dicom(tmp_path / "a.dcm", IMAGES, TIMES_S, variant, **tags)
    assert_frames_match(path, max_error=2 if variant == "grey jpeg" else 0)


@pytest.mark.parametrize("variant", ["rgb", "ybr", "rgb rle", "ybr jpeg"])
def test_colour_with_wrong_samples_per_pixel_is_read(tmp_path, variant):
    assert_frames_match(write_dicom(tmp_path / "a", IMAGES, TIMES_S, variant, SamplesPerPixel=1))


@pytest.mark.parametrize("variant", ["grey", "grey rle", "jpeg-ls"])
@pytest.mark.parametrize(
    ("dtype", "stored_bits", "black", "step"),
    [("i1", 8, -128, 1), ("<i2", 12, -2048, 16), ("<i2", 16, -32768, 257), ("<i2", 16, 0, 16)],
)
def test_signed_pixels_keep_their_order(tmp_path, variant, dtype, stored_bits, black, step):
    stored = (black + step * IMAGES.astype(int)).astype(dtype).view(dtype.replace("i", "u"))
    tags = {"PixelRepresentation": 1, "BitsStored": stored_bits, "HighBit": stored_bits - 1}
    path = write_dicom(tmp_path / "a.dcm", stored, TIMES_S, variant, **tags)
    assert_frames_match(path, max_error=0)


def test_jpeg_precision_can_exceed_bits_stored(tmp_path):
    stored = 16 * IMAGES.astype("<u2")
    path = write_dicom(tmp_path / "a.dcm", stored, TIMES_S, "jpeg-ls", BitsStored=12)
    assert_frames_match(path, max_error=0)


DAMAGES = {
    "zeroed": lambda encoded: bytes(len(encoded)),
    "truncated": lambda encoded: encoded[: 2 * len(encoded) // 3],
    "no start marker": lambda encoded: b"xx" + encoded[200:],
    "other size": lambda encoded: encode_frame(IMAGES[0, :40]),
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("variant", ["ybr jpeg", "grey jpeg", "grey rle", "jpeg 2000"])
def test_damaged_frames_are_dropped_on_the_same_clock(tmp_path, variant, damage):
    path = write_dicom(tmp_path / "a.dcm", IMAGES, TIMES_S, variant)
    dataset = dcmread(path)
    frames = list(generate_frames(dataset.PixelData, number_of_frames=FRAME_COUNT))
    for index in (0, 5, 6):
        frames[index] = DAMAGES[damage](frames[index])
    dataset.PixelData = encapsulate(frames)
    dataset.save_as(path)
    with pytest.warns(RecordingWarning, match=r"a\.dcm: damaged pictures \(3 of 12\)"):
        assert_frames_match(path, [1, 2, 3, 4, 7, 8, 9, 10, 11])


def test_loop_without_a_decodable_frame_is_an_error(tmp_path):
    pixel_data = encapsulate([bytes(100)] * FRAME_COUNT)
    path = write_dicom(tmp_path / "a.dcm", IMAGES, TIMES_S, "grey jpeg", PixelData=pixel_data)
    with pytest.raises(RecordingError, match=r"a\.dcm: its pictures are damaged"):
        list(load_source(path).iter_blocks())


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    offsets=st.lists(st.integers(0, 2**16), max_size=20),
    fragment_count=st.integers(1, 3),
    stated_count=st.sampled_from([None, 1, 7, FRAME_COUNT, 13]),
    damaged_index=st.integers(0, FRAME_COUNT),
)
def test_frames_are_independent_of_offset_table_and_fragmentation(
    tmp_path_factory, offsets, fragment_count, stated_count, damaged_index
):
    frames = [encode_frame(image) for image in IMAGES]
    if damaged_index < FRAME_COUNT:
        frames[damaged_index] = DAMAGES["zeroed"](frames[damaged_index])
    items = encapsulate(frames, fragments_per_frame=fragment_count, has_bot=False)
    table = np.array([4 * len(offsets), *offsets], "<u4").tobytes()
    tags = {"PixelData": items[:4] + table + items[8:], "NumberOfFrames": stated_count}
    path = tmp_path_factory.mktemp("loop") / "a.dcm"
    write_dicom(path, IMAGES, TIMES_S, "grey jpeg", **tags)
    assert_frames_match(path, [index for index in range(FRAME_COUNT) if index != damaged_index])


@pytest.mark.parametrize("variant", ["rgb", "grey jpeg"])
def test_truncated_loop_keeps_its_whole_frames(tmp_path, variant):
    path = write_dicom(tmp_path / "a.dcm", IMAGES, TIMES_S, variant)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.warns(RecordingWarning, match="states 12 frames and holds only 11"):
        assert_frames_match(path, range(11))


def test_wrong_image_size_is_an_error(tmp_path):
    source = load_source(write_dicom(tmp_path / "a.dcm", IMAGES, TIMES_S, Columns=50))
    with pytest.raises(RecordingError, match="header is damaged"):
        source.get_identity()


@pytest.mark.parametrize(
    ("pointer", "expected_fps"),
    [("FrameTime", 25), (["FrameTime", "PageNumberVector"], 25), ("FrameTimeVector", 50), ([], 50)],
)
def test_frame_increment_pointer_selects_the_times(tmp_path, pointer, expected_fps):
    tags = {
        "FrameTimeVector": [0] + [20] * (FRAME_COUNT - 1),
        "FrameIncrementPointer": [Tag(str(name)) for name in np.atleast_1d(pointer)],
    }
    source = load_source(write_dicom(tmp_path / "a.dcm", IMAGES, TIMES_S, **tags))
    assert source.frame_times == pytest.approx(np.arange(FRAME_COUNT) / expected_fps)


@pytest.mark.parametrize(
    ("regions", "aspect_ratio", "expected"),
    [
        ([], [1, 1], None),
        ([{}], [1, 1], 0.5),
        ([{"x_units": 4, "delta_x_cm": 9}, {}, {}], [1, 1], 0.5),
        ([{"delta_x_cm": 0.1}], [1, 2], 0.5),
        ([{"delta_x_cm": 0.1}], [1, 1], None),
        ([{}, {"delta_x_cm": 0.1, "delta_y_cm": 0.1}], [1, 1], None),
        ([{"delta_x_cm": 0, "delta_y_cm": 0}], [1, 1], None),
        ([{"right": 127}], [1, 1], None),
    ],
)
def test_mm_per_pixel_is_known_only_if_unambiguous(tmp_path, regions, aspect_ratio, expected):
    tags = {
        "SequenceOfUltrasoundRegions": [make_region(**region) for region in regions],
        "PixelAspectRatio": aspect_ratio,
    }
    source = load_source(write_dicom(tmp_path / "a.dcm", IMAGES, TIMES_S, **tags))
    assert source.mm_per_pixel == pytest.approx(expected)


def test_real_jpeg_loop_matches_pydicom(tmp_path):
    dataset = dcmread(get_testdata_file("examples_ybr_color.dcm", download=False))
    dataset.save_as(tmp_path / "a.dcm")
    dataset.pixel_array_options(raw=True)
    actual = np.array([image.data for image in load_source(tmp_path / "a.dcm").iter_images()])
    expected = dataset.pixel_array[..., 0].reshape(actual.shape)
    assert np.abs(actual.astype(int) - expected).max() <= 2


def test_stored_frames_keep_their_indices_around_a_damaged_frame(tmp_path):
    levels = 20 * np.arange(FRAME_COUNT, dtype=np.uint8)
    frames = [encode_frame(np.full_like(IMAGES[0], level)) for level in levels]
    frames[3] = DAMAGES["zeroed"](frames[3])
    path = write_dicom(tmp_path / "a", IMAGES, TIMES_S, "grey jpeg", PixelData=encapsulate(frames))
    source = replace(load_source(path), fan=Fan(32, 45, 5, 35, 0.6))
    assert [frame.mean() for frame in source.iter_stored_frames({1, 3, 4})] == [20, 40, 80]
