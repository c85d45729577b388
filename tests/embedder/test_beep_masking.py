import numpy as np
import pytest

from tests.helpers import replace_signals


@pytest.mark.parametrize("frequency_hz", [800, 1500, 3000])
def test_beep_is_masked_and_speech_is_not(model, simulated, frequency_hz):
    lead_in = np.random.default_rng(0).normal(0, 0.001, 22050)
    lead_in[4410:6615] += 0.3 * np.sin(2 * np.pi * frequency_hz * np.arange(2205) / 22050)
    audio = np.concatenate([lead_in, simulated[0].read_audio()])
    (embeddings,) = model.pipeline_.transform([replace_signals(simulated[0], audio=audio)])
    masked_s = np.flatnonzero(~embeddings.audible) / embeddings.audio_rate
    assert 0.15 < masked_s.min() <= 0.2
    assert 0.3 <= masked_s.max() < 0.45
