"""Training with a user-defined module, loss, optimizer and callbacks."""

import joblib
import numpy as np
import pytest
import torch
from sklearn.base import clone
from skorch.callbacks import EarlyStopping

from sklearn_ultrasync import UltraSyncEmbedder, load_model, make_ultrasync_pipeline, nn, save_model
from tests.helpers import Narrow
from tests.training.helpers import FakeValidationLoss, hash_weights, make_small_embedder


class ScaledLoss(nn.ShiftLoss):
    def __init__(self, scale=1.0):
        super().__init__()
        self.scale = scale

    def forward(self, embeddings, label):
        return self.scale * super().forward(embeddings, label)


def test_nested_parameters_reach_each_component_after_clone(pairs):
    early_stopping = EarlyStopping(patience=9)
    embedder = UltraSyncEmbedder(
        module=Narrow,
        module__size=12,
        criterion=ScaledLoss,
        criterion__scale=0.0,
        optimizer=torch.optim.AdamW,
        optimizer__weight_decay=0.5,
        callbacks=[("stop", early_stopping)],
        callbacks__stop__patience=2,
        batch_size=2,
    )
    fitted = clone(embedder).fit(pairs)
    assert fitted.net_ is fitted.net_
    assert fitted.net_.module_ is fitted.module_
    assert fitted.module_.config["width"] == 12
    assert type(fitted.net_.optimizer_) is torch.optim.AdamW
    assert fitted.net_.optimizer_.defaults["weight_decay"] == 0.5
    assert [row["train_loss"] for row in fitted.history_] == [0, 0, 0]
    assert dict(fitted.callbacks)["stop"].patience == 9
    assert early_stopping.patience == 9


def test_fit_does_not_modify_module_instance(pairs):
    module = Narrow((24, 32), 40, 2)
    initial_weights = module.get_weights()
    fitted = make_small_embedder(module=module).fit(pairs)
    np.testing.assert_equal(module.get_weights(), initial_weights)
    assert joblib.hash(fitted.module_.get_weights()) != joblib.hash(initial_weights)


def test_loaded_embedder_has_optimizer_class_and_history_but_no_callbacks(pairs, tmp_path):
    fitted = make_small_embedder(
        module=nn.CompactNetwork,
        module__width=8,
        optimizer=torch.optim.AdamW,
        callbacks=[FakeValidationLoss([2, 1])],
        callbacks__FakeValidationLoss__losses=[4, 3],
    ).fit(pairs)
    save_model(fitted, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    expected_params = fitted.get_params() | {"callbacks": None}
    del expected_params["callbacks__FakeValidationLoss__losses"]
    assert loaded.get_params() == expected_params
    assert loaded.net_.history[:, "valid_loss"] == [4, 3]
    assert loaded.score(pairs) == fitted.score(pairs)


def test_concurrent_fits_equal_serial_fit(pairs):
    embedder = make_small_embedder(max_epochs=3, max_batches=3, augment=1.0)
    parallel = joblib.Parallel(3, backend="threading")
    concurrent_fits = parallel(joblib.delayed(clone(embedder).fit)(pairs) for _ in range(3))
    expected = hash_weights(embedder.fit(pairs))
    assert [hash_weights(fitted) for fitted in concurrent_fits] == [expected] * 3


def test_warm_start_keeps_weights_and_validation_speakers(pairs):
    embedder = make_small_embedder(warm_start=True, validation_fraction=0.3).fit(pairs)
    weights = hash_weights(embedder)
    validation_indices = list(embedder.validation_index_)
    for seed in range(1, 4):
        embedder.set_params(max_epochs=0, random_state=seed).fit(pairs)
        assert list(embedder.validation_index_) == validation_indices
    assert hash_weights(embedder) == weights
    embedder.set_params(max_epochs=1).fit(pairs)
    assert embedder.net_.history[:, "epoch"] == [1, 2, 3]
    assert hash_weights(embedder) != weights


def test_iterator_parameters_reach_the_data_loaders(pairs):
    batch_sizes = []

    def collate(samples):
        batch_sizes.append(len(samples))
        return torch.utils.data.default_collate(samples)

    make_small_embedder(
        max_epochs=1,
        validation_fraction=0.3,
        iterator_train__collate_fn=collate,
        iterator_train__batch_size=3,
        iterator_train__shuffle=True,
        iterator_valid__collate_fn=collate,
        iterator_valid__batch_size=1,
    ).fit(pairs)
    assert batch_sizes[:3] == [3, 1, 1]


def test_unshuffled_training_batches_are_rejected(pairs):
    with pytest.raises(ValueError, match="iterator_train__shuffle cannot be False"):
        make_small_embedder(iterator_train__shuffle=False).fit(pairs)


def test_sizes_of_the_paper_network_and_its_margin_are_settable(simulated):
    pipeline = make_ultrasync_pipeline("paper").set_params(
        decimator__shape=(24, 24),
        embedder__module__filters=(2, 3, 4),
        embedder__module__ultrasound_kernel=3,
        embedder__module__embedding_size=6,
        embedder__criterion__margin=2.0,
        embedder__max_epochs=1,
    )
    (embeddings,) = pipeline.fit(simulated[:1]).transform(simulated[:1])
    assert embeddings.audio.shape[1] == 6
    assert pipeline[-1].module_.ultrasound.layers[0].weight.shape == (2, 5, 3, 3)
    assert pipeline[-1].net_.criterion_(torch.tensor([0.5]), torch.tensor([0.0])) == 1.5**2
