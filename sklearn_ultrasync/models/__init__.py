"""Pipeline recipes, the bundled models, and the model file format."""

from ._persistence import load_model, resolve_predictor, save_model
from ._pipelines import has_weights, make_ultrasync_pipeline, set_nested_params

__all__ = [
    "has_weights",
    "load_model",
    "make_ultrasync_pipeline",
    "resolve_predictor",
    "save_model",
    "set_nested_params",
]
