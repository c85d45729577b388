"""The binary frame chunks that the review server sends."""

from urllib.request import ProxyHandler, build_opener

import numpy as np

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.datasets import write_utterances


def read_frame_chunk(url, chunk_index):
    """Return the frames and the motion of a chunk of recording 0."""
    opener = build_opener(ProxyHandler({}))
    with opener.open(f"{url}recordings/0/frames/{chunk_index}") as response:
        content = response.read()
    shape = np.frombuffer(content, "<u4", count=3)
    motion = np.frombuffer(content, "<f4", count=shape[0], offset=shape.nbytes)
    pixels = np.frombuffer(content, np.uint8, offset=shape.nbytes + motion.nbytes)
    return pixels.reshape(shape), motion


def test_chunks_partition_the_area_averaged_frames(start_server, tmp_path):
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(140, 16, 480), dtype=np.uint8)
    audio = rng.normal(0, 0.1, 3 * 22050)
    utterance = Utterance.from_arrays(frames, 50, audio, 22050, offset_ms=0)
    url = start_server(write_utterances([utterance], tmp_path / "input")[0]).url

    chunks = [read_frame_chunk(url, chunk_index) for chunk_index in range(3)]
    assert [len(motion) for _, motion in chunks] == [128, 12, 0]
    received = np.concatenate([pixels for pixels, _ in chunks])
    expected = frames.reshape(140, 16, 240, 2).mean(axis=3)
    np.testing.assert_allclose(received, expected, rtol=0, atol=0.5)
