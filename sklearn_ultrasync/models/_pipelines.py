"""Unfitted pipelines, from a recipe or from a model to fine-tune."""

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ..embedder import UltraSyncEmbedder
from ..predictor import OffsetPredictor, get_embedder, iter_steps
from ..preprocessing import StreamTransformer
from ._persistence import ModelSpec, resolve_predictor
from ._recipes import make_recipe_pipeline

#: Fine-tuning uses this fraction of the starting model's learning rate and number of epochs.
_FINE_TUNING_FRACTION = 0.4
_MAX_FINE_TUNING_EPOCHS = 28
#: The parameters that hold a frozen starting model, which is shared and must not be modified.
_STARTING_MODEL_PARAMETERS = frozenset({"init", "start"})


def make_ultrasync_pipeline(
    recipe: str = "fast",
    *,
    start: ModelSpec = None,
    random_state: int | np.random.RandomState | None = None,
) -> Pipeline:
    """Create an unfitted pipeline of ``decimator``, ``windower``, ``sampler`` and ``embedder``.

    Parameters
    ----------
    recipe : {"fast", "paper", "correlation"}, default="fast"
        The gated network, the method of Eshky et al. (2019), or the training-free method.
    start : OffsetPredictor, fitted search, model name or path, optional
        Fine-tune this model; its steps override `recipe`. The starting weights survive ``clone``,
        so the pipeline works in cross-validation.
    random_state : int or RandomState, optional
        The seed of the sampler and the embedder. Equal seeds give equal models.

    Returns
    -------
    Pipeline
        The unfitted pipeline.

    See Also
    --------
    OffsetPredictor : Fits the pipeline, and estimates offsets with it.

    Examples
    --------
    >>> list(make_ultrasync_pipeline("paper").named_steps)
    ['decimator', 'windower', 'sampler', 'embedder']
    """
    if start is None:
        return make_recipe_pipeline(recipe, random_state)
    pipeline = _make_fine_tuning_pipeline(resolve_predictor(start))
    return set_nested_params(pipeline, random_state=random_state)


def _make_fine_tuning_pipeline(start: OffsetPredictor) -> Pipeline:
    if not has_weights(start):
        raise ValueError("The training-free method has no weights to start from.")
    start_embedder = start.embedder_
    # Only the weights are frozen, so that repeated fine-tuning does not nest earlier models.
    weights_only_embedder = UltraSyncEmbedder()
    weights_only_embedder.module_ = start_embedder.module_

    pipeline = clone(start.pipeline_)
    for step, fitted_step in zip(iter_steps(pipeline), iter_steps(start.pipeline_), strict=True):
        if isinstance(step, StreamTransformer):  # the weights expect this basis and scale
            step.set_params(transformer=FrozenEstimator(fitted_step.transformer_))
    embedder = get_embedder(pipeline)
    embedder.set_params(init=FrozenEstimator(weights_only_embedder))
    if start_embedder.init is None:  # a fine-tuned model already has the reduced values
        epoch_count = max(1, round(_FINE_TUNING_FRACTION * start_embedder.max_epochs))
        embedder.set_params(
            max_epochs=min(epoch_count, _MAX_FINE_TUNING_EPOCHS),
            lr=_FINE_TUNING_FRACTION * start_embedder.lr,
        )
    return pipeline


def has_weights(model: ModelSpec) -> bool:
    """Return whether a model has a network that can be fine-tuned.

    Parameters
    ----------
    model : estimator, str, path-like or None
        As for :func:`resolve_predictor`.

    Returns
    -------
    bool
        False for the training-free method.
    """
    return isinstance(resolve_predictor(model).embedder_, UltraSyncEmbedder)


def set_nested_params[Estimator: BaseEstimator](
    estimator: Estimator, **values: object
) -> Estimator:
    """Set parameters on an estimator and on each nested estimator that has them.

    Parameters
    ----------
    estimator : estimator
        The estimator to modify in place. Its starting models are not modified.
    **values
        The values by unqualified parameter name, such as ``random_state``.

    Returns
    -------
    estimator
        `estimator` itself.
    """
    nested_values = {}
    for qualified_name in estimator.get_params():
        *parent_names, name = qualified_name.split("__")
        if name in values and _STARTING_MODEL_PARAMETERS.isdisjoint(parent_names):
            nested_values[qualified_name] = values[name]
    return estimator.set_params(**nested_values)
