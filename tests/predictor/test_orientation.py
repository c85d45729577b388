import numpy as np
import pytest

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.datasets import load_utterances


def embed_both_orientations(model, utterance, **options):
    results = model.embed_ultrasound([utterance, utterance.flip_scanlines()], **options)
    return [vectors for _, vectors in results]


@pytest.mark.parametrize("mirror", [True, False])
def test_mirrored_probe_gives_the_embeddings_of_the_standard_one(model, simulated, mirror):
    model.embedder_.set_params(mirror=mirror)
    expected, as_recorded = embed_both_orientations(model, simulated[0], orientation="recorded")
    assert not np.allclose(as_recorded, expected, atol=0.01)
    for vectors in embed_both_orientations(model, simulated[0]):
        np.testing.assert_array_equal(vectors, expected)
    assert model.embedder_.mirror is mirror


def test_images_decide_without_audio(model, data):
    (clip,) = load_utterances(data / "video/05ms-011.mp4")
    silent = Utterance.from_arrays(clip.read_frames(), clip.fps)
    ((_, expected),) = model.embed_ultrasound([clip])
    for vectors in embed_both_orientations(model, silent):
        np.testing.assert_array_equal(vectors, expected)


def test_unknown_orientation_is_rejected(model, simulated):
    with pytest.raises(ValueError, match="orientation must be"):
        model.embed_ultrasound(simulated[:1], orientation="left")
