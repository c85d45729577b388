"""Files as scanners and frame grabbers save them, with a patient's name in header and margin."""

import io

import av
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

#: By name: the photometric interpretation, the encoding, and the tag that holds the times.
VARIANTS = {
    "grey": ("MONOCHROME2", "raw", "FrameTime"),
    "inverted": ("MONOCHROME1", "implicit", "CineRate"),
    "12 bits": ("MONOCHROME2", "16 bits", "FrameTime"),
    "deflated": ("MONOCHROME2", "deflated", "FrameTime"),
    "rgb": ("RGB", "raw", "FrameTimeVector"),
    "rgb planes": ("RGB", "planes", "FrameTime"),
    "ybr": ("YBR_FULL", "raw", "FrameTime"),
    "ybr 422": ("YBR_FULL_422", "raw", "FrameTime"),
    "palette": ("PALETTE COLOR", "raw", "FrameTime"),
    "palette rle": ("PALETTE COLOR", "rle", "FrameTimeVector"),
    "grey jpeg": ("MONOCHROME2", "jpeg", "CineRate"),
    "ybr jpeg": ("YBR_FULL_422", "jpeg", "FrameTime"),
    "lossless jpeg": ("RGB", "ljpeg", "FrameTime"),
    "jpeg 2000": ("MONOCHROME2", "jpeg 2000", "FrameTime"),
    "jpeg-ls": ("MONOCHROME2", "jpegls", "FrameTime"),
}
#: Variants whose tests compare pixels only, which is quicker than estimating an offset.
PIXEL_VARIANTS = {
    "grey rle": ("MONOCHROME2", "rle", "FrameTime"),
    "rgb rle": ("RGB", "rle", "FrameTime"),
    "rgb jpeg 2000": ("RGB", "jpeg 2000", "FrameTime"),
    "rgb jpeg-ls": ("RGB", "jpegls", "FrameTime"),
    "ybr jpeg-ls": ("YBR_FULL", "jpegls", "FrameTime"),
    "palette jpeg-ls": ("PALETTE COLOR", "jpegls", "FrameTime"),
}
_TRANSFER_SYNTAXES = {
    "implicit": uid.ImplicitVRLittleEndian,
    "deflated": uid.DeflatedExplicitVRLittleEndian,
    "jpeg": uid.JPEGBaseline8Bit,
    "jpeg 2000": uid.JPEG2000Lossless,
    "ljpeg": uid.JPEGLosslessSV1,
    "jpegls": uid.JPEGLSLossless,
}


def write_dicom(path, images, times_s, variant="grey", **tags):
    """Write a cine loop. `tags` replace the correct values without changing the pixel data."""
    colour_space, encoding, time_tag = (VARIANTS | PIXEL_VARIANTS)[variant]
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    syntax = _TRANSFER_SYNTAXES.get(encoding, uid.ExplicitVRLittleEndian)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
    dataset.SOPInstanceUID = "1.2.3"
    dataset.PatientName = "Client^Jane"
    dataset.PatientID = "Client4711"
    dataset.Modality = "US"
    dataset.NumberOfFrames, dataset.Rows, dataset.Columns = images.shape
    dataset.BitsAllocated = dataset.BitsStored = 8 * images.itemsize
    dataset.HighBit = dataset.BitsStored - 1
    dataset.PixelRepresentation = 0
    dataset.PhotometricInterpretation = colour_space
    dataset.SamplesPerPixel = 1

    intervals_ms = np.round(1000 * np.diff(times_s, prepend=0), 4).tolist()
    time_values = {
        "FrameTime": intervals_ms[-1],
        "CineRate": round(1000 / (intervals_ms[-1] or 1)),
        "FrameTimeVector": intervals_ms,
    }
    setattr(dataset, time_tag, time_values[time_tag])

    pixels = _convert_pixels(dataset, images, colour_space, encoding)
    if syntax.is_encapsulated:
        dataset.PixelData = encapsulate([encode_frame(frame, encoding) for frame in pixels])
        dataset["PixelData"].VR = "OB"
        dataset["PixelData"].is_undefined_length = True
    else:
        dataset.PixelData = pixels.tobytes()
    if encoding == "rle":
        dataset.compress(uid.RLELossless)
    for name, value in tags.items():
        setattr(dataset, name, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def _convert_pixels(dataset, images, colour_space, encoding):
    """Return the stored values of grey `images`, and set the tags that describe them."""
    if colour_space == "PALETTE COLOR":
        levels = np.random.default_rng(0).permutation(256)
        for colour in ("Red", "Green", "Blue"):
            dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
            table = (257 * levels).astype("<u2").tobytes()
            dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", table)
        return np.argsort(levels).astype(np.uint8)[images]
    if encoding == "16 bits":
        dataset.BitsAllocated = 16
        dataset.BitsStored = 12
        dataset.HighBit = 11
        return images.astype("<u2") * 16
    if colour_space.startswith("MONOCHROME"):
        return ~images if colour_space == "MONOCHROME1" else images
    dataset.SamplesPerPixel = 3
    dataset.PlanarConfiguration = int(encoding == "planes")
    rgb = np.stack([images, images, images - images // 8], axis=-1)  # a sepia tint
    if colour_space.startswith("YBR") and encoding != "jpeg":  # Pillow converts by itself
        ybr = np.array([convert_color_space(frame, "RGB", "YBR_FULL") for frame in rgb])
        return ybr.reshape(-1, 6)[:, [0, 3, 1, 2]] if colour_space.endswith("422") else ybr
    return rgb.transpose(0, 3, 1, 2) if encoding == "planes" else rgb


def encode_frame(frame, encoding="jpeg", quality=90):
    """Return one compressed frame. `quality` applies to baseline JPEG."""
    buffer = io.BytesIO()
    if encoding == "jpeg":
        Image.fromarray(frame).save(buffer, "JPEG", quality=quality, subsampling=1)
        return buffer.getvalue()
    if encoding == "jpeg 2000":
        Image.fromarray(frame).save(buffer, "JPEG2000", no_jp2=True)
        return buffer.getvalue()
    grey_format = "gray16le" if frame.itemsize == 2 else "gray"
    pixel_format = "rgb24" if frame.ndim == 3 else grey_format
    encoder = av.CodecContext.create(encoding, "w")
    encoder.height, encoder.width = frame.shape[:2]
    encoder.pix_fmt = "bgr24" if encoding == "ljpeg" else pixel_format
    video_frame = av.VideoFrame.from_ndarray(frame, pixel_format)
    return b"".join(map(bytes, encoder.encode(video_frame.reformat(format=encoder.pix_fmt))))


def write_pictures(directory, images, pattern="frame{}.png", numbers=None):
    """Write an image sequence into a new directory."""
    directory.mkdir(parents=True)
    for number, image in zip(numbers or range(len(images)), images, strict=True):
        Image.fromarray(image).save(directory / pattern.format(number), compress_level=1)
    return directory
