"""The key of a training checkpoint."""

from pickle import PicklingError
from typing import Any

import joblib
import numpy as np
import torch

from ..preprocessing import Pairs


def compute_checkpoint_key(parameters: dict[str, Any], pairs: Pairs) -> str:
    """Hash the `parameters` and the data that determine the weights, so no other fit loads them."""
    hashable_parameters = {name: _replace_module(value) for name, value in parameters.items()}
    feature_keys = [
        joblib.hash(pairs.features[index].get_cache_keys())
        for index in np.unique(pairs.utterance_index)
    ]
    sampling = (pairs.table, pairs.offsets_ms, repr(pairs.sampler))
    try:
        return joblib.hash((hashable_parameters, feature_keys, sampling))
    except PicklingError as error:
        raise ValueError(f"checkpoint needs parameters that can be pickled: {error}") from None


def _replace_module(value: object) -> object:
    """Replace a torch module by its weights as arrays: a tensor's pickle differs between runs."""
    if not isinstance(value, torch.nn.Module):
        return value
    return repr(value), [tensor.numpy() for tensor in value.state_dict().values()]
