"""Fan detection and sampling of screen images."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.cli import main
from sklearn_ultrasync.datasets import (
    load_utterances,
)
from sklearn_ultrasync.io import (
    find_fan,
)
from sklearn_ultrasync.io.screen import DisplayTransform, PixelSampler, ScreenImage
from tests.helpers import (
    estimate_one,
    make_video_utterance,
    render_screens,
    replace_signals,
    write_video,
)
from tests.io.helpers import make_loop, write_audio
from tests.scanner import write_dicom


@pytest.mark.parametrize("background", [0, 255])
@pytest.mark.parametrize(("clutter", "flip"), [(False, False), (True, False), (True, True)])
def test_fan_position_and_direction_are_detected(background, clutter, flip):
    fan = find_fan(render_screens(make_video_utterance(), background, clutter, flip)[::4])
    assert fan.x == pytest.approx(111, abs=12)
    assert fan.y + (1 if flip else -1) * fan.far == pytest.approx(146 if flip else 34, abs=8)
    assert fan.direction == np.pi * flip


@pytest.mark.parametrize("background", [0, 60, 128, 255])
def test_fan_includes_static_edges(background):
    clip = make_video_utterance()
    frames = clip.read_frames()
    frames[:, :14] = frames[:, -14:] = 12
    fan = find_fan(render_screens(replace_signals(clip, frames), background, clutter=True)[::4])
    assert fan.half_angle == pytest.approx(clip.ultrasound.sector.half_angle, abs=0.1)


def write_two_fan_video(directory, matching):
    clip = make_video_utterance()
    other = make_video_utterance(seed=6)
    panels = [render_screens(each)[:140, :, :224] for each in (clip, other)]
    images = np.concatenate(panels if matching == "left" else panels[::-1], axis=2)
    return write_video(directory / "a.mp4", images, 50, clip.read_audio())


@pytest.mark.parametrize("matching", ["left", "right"])
def test_matching_fan_is_selected_from_two(tmp_path, model, matching):
    path = write_two_fan_video(tmp_path, matching)
    row = estimate_one(model, path)
    assert row["offset_ms"] == pytest.approx(400, abs=15)
    assert f"the {matching} fan" in row["reason"]
    fans = load_utterances(path)[0].ultrasound.get_fan_sources()
    positions = {name: source.locate_fan().x for name, source in fans.items()}
    assert positions == pytest.approx({"the left fan": 111, "the right fan": 335}, abs=12)


def test_fan_option_replaces_failed_detection(tmp_path, model, capsys):
    clip = make_video_utterance()
    images = render_screens(clip)
    noisy = images + np.random.default_rng(0).integers(40, size=images.shape) * (images < 2)
    path = write_video(tmp_path / "a.mp4", noisy.astype(np.uint8), 50, clip.read_audio())
    assert main(["sync", str(path)]) == 1
    assert "--fan X Y NEAR FAR" in capsys.readouterr().out
    assert main(["sync", str(path), "--fan", "111", "157", "18", "123", "52"]) == 0
    row = estimate_one(model, path, fan=(111, 157, 18, 123, 0.9))
    assert row["offset_ms"] == pytest.approx(400, abs=15)
    assert f"estimate {row['offset_ms']:.0f} ms" in capsys.readouterr().out


def test_real_fans_are_detected_upright(data):
    assert {u.ultrasound.locate_fan().direction for u in load_utterances(data / "gestures")} == {0}


@given(st.booleans(), st.sampled_from([-1, 1]), st.sampled_from([-1, 1]), st.integers(1, 3))
def test_pixel_sampler_applies_display_transform(transposed, column_step, row_step, stretch):
    stored = np.arange(1, 21, dtype=np.uint8).reshape(4, 5)
    displayed = stored.repeat(stretch, axis=1)
    displayed = (displayed.T if transposed else displayed)[::row_step, ::column_step]
    image = ScreenImage.from_grey(
        0, stored, DisplayTransform(5 * stretch, 4, transposed, column_step, row_step)
    )
    points = np.indices(np.add(displayed.shape, 2)) - 1
    assert np.array_equal(PixelSampler(*points)(image), np.pad(displayed, 1))


def test_frozen_screen_yields_zero_frames(tmp_path):
    write_dicom(tmp_path / "a.dcm", np.full((30, 64, 64), 200, np.uint8), np.arange(30) / 25)
    (clip,) = load_utterances(tmp_path, audio=write_audio(tmp_path / "a.wav", make_loop()[2]))
    assert not clip.read_frames().any()


def test_text_inside_fan_is_masked(tmp_path):
    images, times_s, audio = make_loop()
    recorder = write_audio(tmp_path / "a.wav", audio)
    results = []
    for seed in (0, 1):
        letters = np.ones((8, 60), np.uint8)
        letters[1:-1, 1:-1] = np.random.default_rng(seed).random((6, 58)) < 0.5
        named = images.copy()
        named[:, 38:46, 80:140] = 230 * letters
        path = write_dicom(tmp_path / f"{seed}.dcm", named, times_s)
        (clip,) = load_utterances(path, audio=recorder, fan=(111, 157, 18, 123, 0.9))
        results.append(
            [clip.read_frames(), np.concatenate(list(clip.ultrasound.iter_export_blocks()))]
        )
    for first, second in zip(*results, strict=True):
        assert np.array_equal(first, second)
        assert (first > 0).mean() > 0.8
