"""DICOM cine loops."""

import shutil
from pathlib import Path

import numpy as np
import pydicom.data
import pytest

from sklearn_ultrasync.alignment import TimeMap
from sklearn_ultrasync.correction import frame_times
from sklearn_ultrasync.datasets import (
    load_utterances,
)
from sklearn_ultrasync.io.screen import PixelSampler
from tests.helpers import (
    estimate_one,
)
from tests.io.helpers import make_loop, write_audio
from tests.scanner import VARIANTS, write_dicom, write_pictures

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_ultrasync.exceptions.RecordingWarning")


SAMPLES = Path(pydicom.data.__file__).parent / "test_files"


@pytest.mark.parametrize("variant", VARIANTS)
def test_dicom_variant_matches_video_estimate(tmp_path, model, video_offset_ms, variant):
    images, times_s, audio = make_loop()
    write_dicom(tmp_path / "child/IM_0001", images, times_s, variant)
    write_audio(tmp_path / "child/IM_0001.wav", audio)
    (clip,) = load_utterances(tmp_path)
    assert clip.name == "IM_0001"
    assert clip.speaker == "child"
    assert clip.offset_ms is None
    assert model.predict([clip])[0] == pytest.approx(video_offset_ms, abs=10)
    (plain,) = load_utterances(
        write_dicom(tmp_path / "child/IM_0001.dcm", images, times_s),
        fan=clip.ultrasound.locate_fan(),
    )
    assert np.abs(clip.read_frames() - plain.read_frames().astype(int)).mean() < 5


def test_real_clip_has_equal_estimates_in_every_format(data, tmp_path, model):
    (video,) = load_utterances(data / "video/Ultrax_TD_001.avi")
    sample_all = PixelSampler(*np.indices((240, 320)))
    images = np.array([sample_all(image) for image in video.ultrasound.iter_images()])[::3]
    fps = video.fps / 3
    for name in ("rgb", "palette", "ybr jpeg"):
        write_dicom(tmp_path / name, images, np.arange(len(images)) / fps, name)
    write_pictures(tmp_path / "pictures", images, "{}.jpg")
    for path in list(tmp_path.iterdir()):
        write_audio(tmp_path / f"{path.name}.wav", video.read_audio())
    actual = model.predict(load_utterances(tmp_path, fps=fps))
    assert actual == pytest.approx([model.predict([video])[0]] * 4, abs=10)


def test_uneven_frame_times_are_preserved(tmp_path, model):
    images, times_s, audio = make_loop()
    keep = [i for i in range(len(images)) if i % 5 != 3]
    write_dicom(tmp_path / "1.2.840.7", images[keep], times_s[keep], "rgb")
    write_pictures(tmp_path / "take.1", images[keep], numbers=[10 * i + 70 for i in keep])
    write_audio(tmp_path / "1.2.840.7.flac", audio)
    write_audio(tmp_path / "take.1/sound.wav", audio)
    X = load_utterances(tmp_path, fps=25)
    assert [clip.name for clip in X] == ["1.2.840.7", "take.1"]
    assert model.predict(X) == pytest.approx([400, 400], abs=15)
    for clip in X:
        assert frame_times(clip, TimeMap(0)) == pytest.approx(times_s[keep])


def test_stills_are_skipped_and_damaged_loops_report_cause(tmp_path, model):
    images, times_s, audio = make_loop()
    write_dicom(tmp_path / "IM_0001", images[:1], times_s[:1])
    shutil.copy(SAMPLES / "dicomdirtests/DICOMDIR", tmp_path)
    write_pictures(tmp_path / "snapshots", images[:3])
    (tmp_path / "README").write_text("Notes")
    causes = {
        "a": ({"FrameTime": None}, "--fps"),
        "b": ({"FrameTime": 500}, "frames a second is outside"),
        "c": ({"FrameTimeVector": [0, 4e6] + [40] * (len(images) - 2)}, "the limit is 60"),
        "d": ({"Rows": 1, "Columns": 1}, "outside the limits"),
        "e": ({"Rows": 5000}, "outside the limits"),
        "f": ({"PixelData": b""}, "cut off"),
    }
    for name, (tags, _) in causes.items():
        write_dicom(tmp_path / name, images, times_s, **tags)
    (tmp_path / "g.dcm").write_bytes(b"Client^Jane")
    (tmp_path / "h").write_bytes((tmp_path / "a").read_bytes()[:400])
    report = model.estimate(load_utterances(tmp_path, audio=write_audio(tmp_path / "x.wav", audio)))
    expected = [cause for _, cause in causes.values()] + ["damaged", "cut off"]
    for reason, cause in zip(report["reason"], expected, strict=True):
        assert cause in reason
        assert "Client" not in reason
    assert "still picture" in estimate_one(model, tmp_path / "IM_0001")["reason"]


def test_pydicom_sample_files(tmp_path, model):
    for name in ("examples_palette", "examples_rgb_color", "examples_jpeg2k", "ExplVR_BigEnd"):
        assert "still picture" in estimate_one(model, SAMPLES / f"{name}.dcm")["reason"]
    audio = write_audio(tmp_path / "a.wav", make_loop()[2])
    (clip,) = load_utterances(SAMPLES / "examples_ybr_color.dcm", audio=audio)
    assert len(clip.read_frames()) == 30
    assert round(clip.fps) == 30
    assert clip.ultrasound.locate_fan().direction == np.pi


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"AcquisitionDateTime": "19700102000003.5+0100"}, 86_403),
        ({"ContentDate": "19700102", "ContentTime": "0001"}, 86_460),
        ({"ContentDate": "19700102"}, None),
        ({}, None),
    ],
)
def test_recorded_at_requires_date_and_time(tmp_path, tags, expected):
    path = write_dicom(tmp_path / "a.dcm", np.zeros((2, 32, 32), np.uint8), [0, 0.04], **tags)
    write_audio(tmp_path / "a.wav", np.zeros(9))
    assert load_utterances(path)[0].ultrasound.recorded_at == expected
