"""The recipes: named configurations of the four pipeline steps."""

import numpy as np
from sklearn.pipeline import Pipeline

from ..correlation import CorrelationEmbedder
from ..embedder import STEP_NAMES, UltraSyncEmbedder, make_default_pipeline
from ..preprocessing import MFCCWindower, PairSampler, UltrasoundDecimator


def make_recipe_pipeline(
    recipe: str, random_state: int | np.random.RandomState | None = None
) -> Pipeline:
    """Return the unfitted pipeline of `recipe`."""
    if recipe == "fast":
        return make_default_pipeline(random_state)
    if recipe == "paper":
        steps = [
            UltrasoundDecimator(),
            MFCCWindower(),
            PairSampler(random_state=random_state),
            UltraSyncEmbedder(random_state=random_state),
        ]
    elif recipe == "correlation":
        steps = [
            UltrasoundDecimator(frame_rate=50.0, shape=(12, 16), pooling="mean"),
            MFCCWindower(steps_per_frame=2, features="mel"),
            PairSampler(random_state=random_state),
            CorrelationEmbedder(),
        ]
    else:
        raise ValueError(f"recipe must be 'fast', 'paper' or 'correlation'; got {recipe!r}.")
    return Pipeline(list(zip(STEP_NAMES, steps, strict=True)))
