"""The download of the authors' weights, and agreement with the outputs of their code."""

import functools
import hashlib
import http.server
import socket
import threading

import av
import numpy as np
import pytest
import torch

from sklearn_ultrasync import Utterance, load_model, save_model
from sklearn_ultrasync.alignment import score_lags
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.io import Fan, make_scanline_sampling_matrix
from sklearn_ultrasync.metrics import within_tolerance
from sklearn_ultrasync.models import _ultrasync_2019
from sklearn_ultrasync.preprocessing import compute_mfcc, make_htk_mel_bank
from tests.helpers import estimate_one

SAMPLE_RATE = 22050
FRAME_SHAPE = (63, 412)


@pytest.fixture
def golden(data):
    return np.load(data / "published/golden.npz")


@pytest.fixture
def pretrained_model(data):
    pytest.importorskip("h5py")
    return load_model(data / "published/model_20190207-09hr30m13s.h5")


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture
def served_file(tmp_path, monkeypatch):
    """A file that a local HTTP server provides as the weights."""
    path = tmp_path / "weights.h5"
    path.write_bytes(b"weights")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{path.name}"
        monkeypatch.setattr(_ultrasync_2019, "WEIGHTS_URL", url)
        yield path
        server.shutdown()


@pytest.mark.usefixtures("cache_directory")
def test_failed_download_explains_manual_download(monkeypatch):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        _, port = non_listening_socket.getsockname()
        url = f"http://127.0.0.1:{port}/weights.h5"
        monkeypatch.setattr(_ultrasync_2019, "WEIGHTS_URL", url)
        with pytest.raises(OSError, match=f"fetch {url} and then give the path"):
            load_model("ultrasync-2019")


@pytest.mark.usefixtures("cache_directory", "served_file")
def test_download_with_wrong_checksum_is_rejected():
    with pytest.raises(ValueError, match="SHA256"):
        load_model("ultrasync-2019")


def test_download_is_cached(cache_directory, served_file, monkeypatch):
    monkeypatch.setattr(_ultrasync_2019, "WEIGHTS_SHA256", hashlib.sha256(b"weights").hexdigest())
    path = _ultrasync_2019.download_weights()
    assert path.parent.samefile(cache_directory)
    assert path.read_bytes() == b"weights"
    served_file.unlink()
    assert _ultrasync_2019.download_weights().read_bytes() == b"weights"


def test_hdf5_file_without_weights_is_rejected(tmp_path):
    pytest.importorskip("h5py").File(tmp_path / "empty.h5", "w").close()
    with pytest.raises(ValueError, match="does not hold the weights"):
        load_model(tmp_path / "empty.h5")


def test_mfccs_match_reference(golden):
    hop_length = round(float(golden["mfcc_step_s"]) * SAMPLE_RATE)  # the authors round it
    window_starts = np.arange(194) * hop_length
    samples = golden["audio"] / 32768
    mfccs = compute_mfcc(samples, window_starts, golden["mfcc_window_s"], make_htk_mel_bank(26), 13)
    np.testing.assert_allclose(mfccs, golden["mfcc"], atol=1e-3)


def test_embeddings_and_distances_match_reference(golden, pretrained_model):
    network = pretrained_model.pipeline_[-1].module_
    frame_windows = torch.tensor(golden["ultrasound_windows"])
    mfcc_windows = torch.tensor(golden["mfcc_windows"])
    with torch.no_grad():
        ultrasound_embeddings = network.embed_ultrasound(frame_windows.flatten(0, 1), hop=5)
        audio_embeddings = network.embed_audio(mfcc_windows.reshape(-1, 13))[::20]
        distances = network(frame_windows, mfcc_windows[:, 0])
    np.testing.assert_allclose(ultrasound_embeddings, golden["ultrasound_embeddings"], atol=1e-3)
    np.testing.assert_allclose(audio_embeddings, golden["audio_embeddings"], atol=1e-3)
    np.testing.assert_allclose(distances, golden["distances"], atol=1e-3)


def test_candidate_offsets_match_reference(golden, pretrained_model):
    np.testing.assert_array_equal(pretrained_model.training_bins_ms_, golden["candidates_ms"])


def load_reference_utterance(path):
    """Return the video as scanlines, without its first 60 frames."""
    fan = Fan(160, 206, 20, 172, 1.17)
    sampling_matrix = make_scanline_sampling_matrix(fan, (240, 320), FRAME_SHAPE)
    with av.open(str(path)) as container:
        images = [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]
    frames = [(sampling_matrix @ image.ravel()).reshape(FRAME_SHAPE) for image in images[60:]]
    (video,) = load_utterances(path)
    return Utterance.from_arrays(frames, video.fps, video.read_audio(), SAMPLE_RATE)


def test_distance_scoring_matches_reference(data, golden, pretrained_model):
    X = [load_reference_utterance(data / "video/Ultrax_TD_001.avi")]
    pretrained_model.set_params(candidates="training", scoring="distance")
    assert pretrained_model.predict(X) == [495]
    pretrained_model.pipeline_.set_params(decimator__intensity=None, embedder__window_hop=5)
    assert pretrained_model.predict(X) == [495]
    (embeddings,) = pretrained_model.pipeline_.transform(X)
    curve = score_lags(embeddings, 0, 1800, "distance")
    distances = np.interp(golden["candidates_ms"], curve.offsets_ms, -curve.scores[0])
    assert np.corrcoef(distances, golden["mean_distances"])[0, 1] > 0.9


def test_saved_copy_synchronises_raw_export(data, pretrained_model, tmp_path):
    save_model(pretrained_model, tmp_path / "copy.npz")
    row = estimate_one(load_model(tmp_path / "copy.npz"), data / "raw")
    assert within_tolerance(1016, row["offset_ms"])
    assert row.equals(estimate_one(pretrained_model, data / "raw"))
