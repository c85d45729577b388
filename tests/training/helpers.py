"""Small embedders and fake callbacks for the tests of training."""

import joblib
from skorch.callbacks import Callback

from tests.helpers import Narrow, make_quick_pipeline


class FakeValidationLoss(Callback):
    """Overwrite the validation loss of each epoch with the next of `losses`."""

    def __init__(self, losses):
        self.losses = losses

    def on_epoch_end(self, net, **kwargs):
        net.history.record("valid_loss", self.losses[len(net.history) - 1])


def make_pairs(utterances):
    return make_quick_pipeline()[:-1].fit_transform(utterances)


def make_small_embedder(**params):
    defaults = {"module": Narrow, "augment": 0, "max_batches": 1, "batch_size": 2}
    return make_quick_pipeline()[-1].set_params(**defaults | params)


def hash_weights(embedder):
    return joblib.hash([tensor.numpy() for tensor in embedder.module_.state_dict().values()])


def make_small_pipeline(*extra_steps, index=2, **params):
    """Return a pipeline that trains for two batches, with `extra_steps` inserted at `index`."""
    defaults = {"embedder__module__width": 8, "embedder__max_batches": 1, "embedder__batch_size": 2}
    pipeline = make_quick_pipeline().set_params(**defaults | params)
    pipeline.steps[index:index] = [(f"extra{i}", step) for i, step in enumerate(extra_steps)]
    return pipeline
