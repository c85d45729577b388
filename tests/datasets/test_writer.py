from dataclasses import replace

import numpy as np
import pytest

from sklearn_ultrasync.datasets import load_utterances, make_utterances, write_utterances


@pytest.fixture(scope="module")
def utterance():
    return make_utterances(1, 1, duration_s=(1, 1), shape=(16, 16), random_state=0)[0]


def test_written_utterance_loads_with_equal_contents(utterance, tmp_path):
    assert write_utterances([utterance], tmp_path) == [tmp_path / "sim01" / "001B.ult"]
    (loaded,) = load_utterances(tmp_path)
    np.testing.assert_array_equal(loaded.read_frames(), utterance.read_frames())
    np.testing.assert_allclose(loaded.read_audio(), utterance.read_audio(), atol=1e-4)
    assert loaded.offset_ms == pytest.approx(utterance.offset_ms)
    assert loaded.prompt == utterance.prompt


def test_existing_file_is_never_replaced(utterance, tmp_path):
    write_utterances([utterance], tmp_path)
    with pytest.raises(FileExistsError):
        write_utterances([replace(utterance, prompt="other")], tmp_path)
    assert load_utterances(tmp_path)[0].prompt == utterance.prompt
