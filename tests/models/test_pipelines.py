"""Pipelines from recipes and from starting models."""

import pytest
import torch
from sklearn.frozen import FrozenEstimator
from skorch.callbacks import EarlyStopping

from sklearn_ultrasync import load_model, make_ultrasync_pipeline, nn


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"embedder__width": 8}, "Invalid parameter 'width'"),
        ({"embedder__module__depth": 2}, "PaperNetwork has no such parameter"),
        ({"embedder__criterion__temperature": 1}, "ContrastiveLoss has no such parameter"),
        ({"embedder__criterion": nn.ShiftLoss}, r"ShiftLoss needs PairSampler\(negatives='shifts'"),
        ({"embedder__augment": 1}, "StreamAugmenter needs MFCCWindower"),
        ({"embedder__optimizer": "sgd"}, "optimizer must be one of"),
        ({"embedder__module": torch.nn.PReLU}, "lacks embed_ultrasound and embed_audio"),
        ({"embedder__callbacks": [EarlyStopping()]}, "nothing is held out"),
        ({"embedder__callbacks__stop__patience": 1}, "no callback is named 'stop'"),
        ({"embedder__callbacks": [lambda: 0], "embedder__checkpoint": "x"}, "can be pickled"),
        ({"sampler__tempo": (0.5, 2)}, "tempo does nothing without"),
        ({"sampler__sustain": 0.5}, "sustain does nothing without"),
        ({"windower__features": "mel", "windower__n_mfcc": 9}, "n_mfcc does nothing without"),
        ({"embedder__init": FrozenEstimator(load_model().pipeline_[-1])}, "init does not fit"),
    ],
)
def test_paper_recipe_rejects_incompatible_parameters(simulated, params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_ultrasync_pipeline("paper").set_params(**params).fit(simulated[:1])


@pytest.mark.parametrize("start", [None, "default", "open"])
def test_pipeline_sets_no_module_or_criterion_parameter(start):
    """A user-defined module or criterion might not accept it."""
    embedder = make_ultrasync_pipeline(start=start)[-1]
    assert [name for name in vars(embedder) if name.startswith(("module__", "criterion__"))] == []
