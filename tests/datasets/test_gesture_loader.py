from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from sklearn_ultrasync import RecordingError
from sklearn_ultrasync.datasets import load_gestures, load_utterances
from sklearn_ultrasync.exceptions import RecordingWarning
from tests.gestures.helpers import copy_labelled_recordings


@pytest.fixture
def speaker_directory(corpus, simulated, tmp_path):
    return copy_labelled_recordings(corpus, simulated, tmp_path / "core-uxtd/core/01M")


@pytest.fixture
def utterances(speaker_directory):
    return load_utterances(speaker_directory)


@pytest.fixture
def two_phone_utterance(export):
    """K is from 1.0 to 1.2 s and X from 1.2 to 1.3 s, at an offset of 500 ms."""
    (utterance,) = load_utterances(export)
    labels = "10000000 12000000 K\n12000000 13000000 X\n"
    export.with_suffix(".lab").write_text(labels, encoding="ascii")
    return replace(utterance, offset_ms=500.0)


def test_frames_are_selected_through_the_offset_without_phone_edges(two_phone_utterance):
    frames, y, speakers, tokens = load_gestures(
        [two_phone_utterance], {"K": "k"}, shape=(63, 138), return_tokens=True
    )
    all_frames = two_phone_utterance.read_frames()
    # 1.05 to 1.15 s of audio is 0.55 to 0.65 s of ultrasound, at 121.5 fps.
    np.testing.assert_array_equal(frames[:, 0], all_frames[67:79])
    np.testing.assert_array_equal(frames[:, -1], all_frames[77:89])
    np.testing.assert_allclose(frames[0, 1], all_frames.mean(axis=0), atol=0.5)
    assert set(y) == {"k"}
    assert set(speakers) == {"speaker"}
    assert set(tokens) == {0}


def test_maximum_edge_keeps_one_frame_per_phone(two_phone_utterance):
    frames, _, _ = load_gestures([two_phone_utterance], edge=0.5, context_ms=None)
    assert frames.shape == (2, 64, 64)


def test_labels_are_found_in_the_ultrasuite_directory(utterances, speaker_directory, tmp_path):
    _, expected, _ = load_gestures(utterances)
    label_directory = tmp_path / "labels-uxtd-uxssd-upx/uxtd/phone_labels/TG"
    label_directory.mkdir(parents=True)
    for path in list(speaker_directory.glob("*.TextGrid")):
        path.rename(label_directory / f"01M-{path.name}")
    _, actual, _ = load_gestures(utterances)
    np.testing.assert_array_equal(actual, expected)


def test_missing_tier_error_lists_the_tiers(utterances):
    with pytest.raises(RecordingError, match=r"Pass tier= one of \['phones'\]"):
        load_gestures(utterances, tier="words")


def test_unmatched_class_key_warns(utterances):
    with pytest.warns(UserWarning, match=r"Nothing is labelled \['ZZ'\]"):
        load_gestures(utterances, {"k": "k", "ZZ": "z"})


def test_no_matching_frame_error_lists_the_labels(utterances):
    with pytest.raises(ValueError, match=r"The labels found are \['a'"):
        load_gestures(utterances, {"ZZ": "z"})


def test_missing_label_files_error_names_the_parameter(utterances, tmp_path):
    with pytest.raises(FileNotFoundError, match="labels=DIRECTORY"):
        load_gestures(utterances, labels=tmp_path)


@pytest.mark.parametrize("list_again", [False, True])
def test_empty_recording_is_skipped_with_a_warning(utterances, speaker_directory, list_again):
    _, expected, _ = load_gestures(utterances[1:])
    (speaker_directory / "001B.ult").write_bytes(b"")

    def load_classes():
        return load_gestures(load_utterances(speaker_directory) if list_again else utterances)[1]

    with pytest.warns(RecordingWarning, match=r"1 of 3 recordings are left out.*001B\.ult"):
        np.testing.assert_array_equal(load_classes(), expected)


def test_images_of_mixed_sizes_and_bit_depths_are_normalised(tmp_path):
    images = {
        "a/k/1.png": np.full((50, 70), 9, np.uint8),
        "b/p/2.PNG": np.full((90, 70), 9 * 257, np.uint16),
    }
    for name, pixels in images.items():
        (tmp_path / name).parent.mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / name)
    frames, y, speakers = load_gestures(tmp_path)
    assert frames.shape == (2, 64, 64)
    assert (frames == 9).all()
    assert list(y) == ["k", "p"]
    assert list(speakers) == ["a", "b"]
