"""The pretrained model of Eshky et al. (2019): its download, and its conversion from Keras."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from sklearn.base import clone

from .. import nn
from ..alignment import Calibration
from ..exceptions import import_optional
from ..predictor import OffsetPredictor
from ._recipes import make_recipe_pipeline

MODEL_NAME = "ultrasync-2019"
WEIGHTS_URL = (
    "https://raw.githubusercontent.com/aeshky/ultrasync/"
    "0801bcb0312bba2eab07f12f9a68f3a431f5aaeb/output/model/model_20190207-09hr30m13s.h5"
)
WEIGHTS_SHA256 = "387a3ad6f36966f2e4f03ee986cf428eb38e469c842039ccae5342e6fca472e0"

#: The paper's 24 candidate offsets, in units of _BIN_WIDTH_MS.
_CANDIDATE_BINS = (0, *range(4, 14), 16, 17, 18, 21, 22, *range(27, 32), 37, 38, 39)
_BIN_WIDTH_MS = 45.0
#: Fitted to real speakers, and rounded.
_CALIBRATION = Calibration(0.47, 0.16, 0.9)
#: The weights assume frames with the intensity of UltraSuite.
_ULTRASUITE_INTENSITY = (60.0, 42.0)
_NETWORK_CONFIG = {"frame_shape": (5, 63, 138), "audio_shape": (20, 13), "released": True}

#: The HDF5 group of a layer, by the stream of ``nn.PaperNetwork``.
_KERAS_GROUP_TEMPLATES = {"ultrasound": "model_1/{layer}_visual", "audio": "model_2/{layer}_audio"}
#: The Keras names of each layer and of its batch normalisation, in network order.
_KERAS_LAYER_NAMES = (
    ("conv1", "bn1"),
    ("conv2", "bn2"),
    ("conv5", "bn5"),
    ("fc6", "bn6"),
    ("fc7", "bn7"),
)
#: The Keras name of each batch normalisation tensor, by its torch name.
_KERAS_BATCH_NORM_NAMES = {
    "weight": "gamma",
    "bias": "beta",
    "running_mean": "moving_mean",
    "running_var": "moving_variance",
}


def download_weights() -> Path:
    """Return the path of the Keras file in the user's cache, downloading and verifying it once."""
    import pooch

    cache_directory = platformdirs.user_cache_path("sklearn-ultrasync")
    known_hash = f"sha256:{WEIGHTS_SHA256}"
    try:
        return Path(pooch.retrieve(WEIGHTS_URL, known_hash, f"{MODEL_NAME}.h5", cache_directory))
    except OSError as error:
        raise OSError(
            f"{MODEL_NAME} could not be downloaded. On a machine with internet, fetch "
            f"{WEIGHTS_URL} and then give the path of that file as the model."
        ) from error


def load_keras_model(path: Path) -> OffsetPredictor:
    """Return a fitted predictor with the weights in the authors' Keras file."""
    weights = _read_keras_weights(path)
    try:
        network = nn.rebuild_network(nn.PaperNetwork, dict(_NETWORK_CONFIG), weights)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"{path} holds a network of another shape than UltraSync's.") from error

    pipeline = make_recipe_pipeline("paper", random_state=0).set_params(
        decimator__intensity=_ULTRASUITE_INTENSITY,
        embedder__module__released=True,
        embedder__window_hop=2,  # halves the prediction time
    )
    model = OffsetPredictor(pipeline)
    model.pipeline_ = clone(pipeline)
    embedder = model.pipeline_[-1]
    embedder.module_ = network
    embedder.history_ = []
    embedder.validation_index_ = np.empty(0, int)
    model.calibration_ = _CALIBRATION
    model.calibrated_ = True
    model.witnesses_ = []
    model.training_bins_ms_ = _BIN_WIDTH_MS * np.array(_CANDIDATE_BINS)
    return model


def _read_keras_weights(path: Path) -> dict[str, np.ndarray]:
    """Return the ``state_dict`` of ``nn.PaperNetwork`` as arrays, without TensorFlow."""
    h5py = import_optional("h5py")
    weights: dict[str, np.ndarray] = {}
    try:
        with h5py.File(path, "r") as file:
            for stream in _KERAS_GROUP_TEMPLATES:
                weights |= _read_stream_weights(file, stream)
    except Exception as error:  # h5py raises many exception types for a corrupt file
        raise ValueError(f"{path} does not hold the weights of UltraSync (2019).") from error
    return weights


def _read_stream_weights(file: Mapping[str, Any], stream: str) -> dict[str, np.ndarray]:
    def read_tensor(layer_name: str, tensor_name: str) -> np.ndarray:
        group = _KERAS_GROUP_TEMPLATES[stream].format(layer=layer_name)
        return file[f"{group}/{tensor_name}:0"][()]

    weights = {}
    for index, (layer_name, norm_name) in enumerate(_KERAS_LAYER_NAMES):
        kernel = read_tensor(layer_name, "kernel")
        # From Keras ([height, width,] inputs, outputs) to torch (outputs, inputs[, height, width]).
        axes = (3, 2, 0, 1) if kernel.ndim == 4 else (1, 0)
        weights[f"{stream}.layers.{index}.weight"] = kernel.transpose(axes)
        weights[f"{stream}.layers.{index}.bias"] = read_tensor(layer_name, "bias")
        for torch_name, keras_name in _KERAS_BATCH_NORM_NAMES.items():
            weights[f"{stream}.norms.{index}.{torch_name}"] = read_tensor(norm_name, keras_name)
    return weights
