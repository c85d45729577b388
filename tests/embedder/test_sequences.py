import numpy as np
import pytest
from scipy.io import wavfile

from sklearn_ultrasync.embedder import embed_long_audio, embed_recording
from sklearn_ultrasync.io import Recorder
from tests.helpers import replace_signals


@pytest.mark.parametrize("extra_samples", [0, 1, 500])
def test_long_audio_matches_direct_embedding(model, simulated, tmp_path, extra_samples):
    """The audio is one chunk of 60 s, and then a chunk that is too short to embed."""
    audio = np.resize(simulated[0].read_audio(), 60 * 22050 + extra_samples)
    wavfile.write(tmp_path / "recorder.wav", 22050, audio)
    recorder = Recorder.open([tmp_path / "recorder.wav"])
    utterance = replace_signals(simulated[0], audio=audio[: 60 * 22050])
    (features,) = model.pipeline_[:2].transform([utterance])
    embedder = model.pipeline_[-1]

    (channel,) = embed_long_audio(embedder, features, recorder).values()

    expected = embed_recording(embedder, features)
    step_count = len(expected.audio)
    np.testing.assert_allclose(channel.vectors.values[:step_count], expected.audio, atol=1e-4)
    np.testing.assert_array_equal(channel.audible[:step_count], expected.audible)
    assert not channel.audible[step_count:].any()
