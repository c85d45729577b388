import numpy as np
import pytest
from sklearn.base import clone

from sklearn_ultrasync import EmbeddingTransformer, load_model, save_model
from sklearn_ultrasync.datasets import crop_utterance
from sklearn_ultrasync.preprocessing import FrameExtractor


def crop_frames(utterance, start_s, end_s):
    """Crop by seconds from the utterance's frame 0."""
    span_s = tuple(utterance.offset_ms / 1000 + np.array([start_s, end_s]))
    return crop_utterance(utterance, span_s, span_s)


@pytest.fixture(scope="module")
def crops(simulated):
    return [
        crop_frames(item, start, start + 0.1) for start in (1.11, 1.61) for item in simulated[:2]
    ]


def test_utterance_gives_its_mean_embedding(model, simulated):
    expected = [vectors.mean(axis=0) for _, vectors in model.embed_ultrasound(simulated[:2])]
    actual = EmbeddingTransformer(model).fit_transform(simulated[:2])
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_interval_is_embedded_within_its_recording(model, simulated, crops):
    ((times_s, vectors),) = model.embed_ultrasound(simulated[1:2])
    expected = vectors[(times_s > 1.11) & (times_s < 1.21)].mean(axis=0)
    nested_crop = crop_frames(crop_frames(simulated[1], 1.0, 2.0), 0.11, 0.21)
    actual = EmbeddingTransformer(model).fit_transform([*crops, nested_crop])
    np.testing.assert_allclose(actual[[1, 4]], [expected] * 2, atol=1e-6)


def test_mirroring_before_or_after_cropping_changes_nothing(simulated, crops):
    mirrored = [crop_frames(simulated[0].flip_scanlines(), 1.11, 1.21), crops[0].flip_scanlines()]
    expected, *actual = EmbeddingTransformer().fit_transform([crops[0], *mirrored])
    np.testing.assert_array_equal(actual, [expected] * 2)


def test_segments_shorter_than_a_frame_take_the_nearest_vector(crops):
    transformer = EmbeddingTransformer(n_segments=10, orientation="recorded")
    table = transformer.set_output(transform="pandas").fit_transform(crops[:1])
    assert table.shape == (1, 640)
    assert table.notna().all(axis=None)


def test_each_recording_is_read_once_for_all_intervals(crops, monkeypatch):
    transformer = EmbeddingTransformer(orientation="recorded").fit(crops)
    transformer.model_.pipeline_.set_params(decimator__cache=False)
    sources = []
    extract = FrameExtractor.extract
    monkeypatch.setattr(
        FrameExtractor, "extract", lambda *args: sources.append(args[1]) or extract(*args)
    )
    transformer.transform(crops)
    assert len(sources) == 2


def test_weights_survive_clone_and_model_file(crops, tmp_path):
    transformer = EmbeddingTransformer(load_model("open"), orientation="recorded")
    save_model(clone(transformer).fit(crops), tmp_path / "model.npz")
    actual = load_model(tmp_path / "model.npz").transform(crops)
    np.testing.assert_array_equal(actual, transformer.fit_transform(crops))


def test_training_free_model_is_rejected(crops):
    with pytest.raises(ValueError, match="model must be trained"):
        EmbeddingTransformer("correlation").fit(crops)
