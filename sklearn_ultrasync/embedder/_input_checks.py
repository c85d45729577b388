"""Check, before training, that an embedder's components can take the output of earlier steps."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import DataLoader

from .. import nn
from ..preprocessing import Pairs

_REQUIRED_MODULE_MEMBERS = ("embed_ultrasound", "embed_audio", "audio_hop")
_TRIAL_BATCH_SIZE = 8


def check_declared_input(component: object, pairs: Pairs) -> None:
    """Raise ValueError unless `pairs` match a component's attributes `features` and `negatives`."""
    step_parameters = [("PairSampler", "negatives", pairs.sampler.negatives)]
    features = pairs.features[0]
    if not features.audio_transforms:  # a StreamTransformer defines its own type of features
        feature_type = features.get_audio_extractor().feature_type
        step_parameters.insert(0, ("MFCCWindower", "features", feature_type))
    component_name = getattr(component, "__name__", type(component).__name__)
    for step_name, parameter, actual in step_parameters:
        required = getattr(component, parameter, actual)
        if isinstance(required, str) and required != actual:
            raise ValueError(f"{component_name} needs {step_name}({parameter}={required!r}).")


def get_signed_flags(pairs: Pairs) -> dict[str, bool]:
    """Return whether a StreamTransformer gives each stream negative values, by parameter name."""
    features = pairs.features[0]
    return {
        "signed_frames": any(step.is_signed for step in features.frame_transforms[-1:]),
        "signed_audio": any(step.is_signed for step in features.audio_transforms[-1:]),
    }


def infer_module_parameters(module_class: Callable[..., object], pairs: Pairs) -> dict[str, Any]:
    """Return the ``module__`` parameters that follow from the data and that the class declares."""
    with nn.use_seed(0):
        inputs, _ = pairs[0]
    values = {
        "frame_shape": tuple(inputs["ultrasound"].shape),
        "audio_shape": tuple(inputs["audio"].shape),
        "n_mels": inputs["audio"].shape[1],
        "ratio": pairs.features[0].get_audio_extractor().steps_per_frame,
        **get_signed_flags(pairs),
    }
    accepted = inspect.signature(module_class).parameters
    return {f"module__{name}": value for name, value in values.items() if name in accepted}


def check_module(module: torch.nn.Module, pairs: Pairs) -> None:
    """Check the interface of an initialised module, and that it accepts transformed streams."""
    module_name = type(module).__name__
    missing = [member for member in _REQUIRED_MODULE_MEMBERS if not hasattr(module, member)]
    if missing:
        raise TypeError(f"{module_name} lacks {' and '.join(missing)}: see nn.TwoStreamModule.")
    for name, is_signed in get_signed_flags(pairs).items():
        if is_signed and not getattr(module, name, True):
            raise ValueError(
                f"A StreamTransformer returns negative values, but this {module_name} has "
                f"{name}=False. Construct it with {name}=True, or declare that parameter in its "
                "constructor."
            )
    features = pairs.features[0]
    if features.frame_transforms or features.audio_transforms:
        _run_trial_batch(module, pairs)


def _run_trial_batch(module: torch.nn.Module, pairs: Pairs) -> None:
    with torch.no_grad(), nn.use_seed(0):
        inputs, _ = next(iter(DataLoader(pairs, _TRIAL_BATCH_SIZE)))
        shapes = {name: tuple(batch.shape[1:]) for name, batch in inputs.items()}
        message = f"{type(module).__name__} cannot take the output of the StreamTransformer"
        try:
            output = copy.deepcopy(module).cpu().eval()(**inputs)
        except RuntimeError as error:
            raise ValueError(f"{message}, which is windows of shape {shapes}: {error}") from error
    tensors = output if isinstance(output, tuple | list) else [output]
    if not all(tensor.isfinite().all() for tensor in tensors if torch.is_tensor(tensor)):
        raise ValueError(
            f"{message}: its own output is not finite. A logarithm or a square root of negative "
            "values does that."
        )
