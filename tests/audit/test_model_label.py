"""A model's label names published weights, and never a user's file."""

import pytest
import torch

from sklearn_ultrasync import load_model, save_model
from sklearn_ultrasync.audit import get_model_label


@pytest.mark.parametrize("name", ["default", "open", "correlation"])
def test_bundled_model_has_its_name(name):
    assert get_model_label(load_model(name)).split()[0] == name


def test_label_depends_on_the_weights_and_not_on_the_file_or_the_search(model, tmp_path):
    default_name, default_digest = get_model_label(model).split()
    assert get_model_label(model.set_params(tolerance_ms=30)) == f"{default_name} {default_digest}"
    with torch.no_grad():
        next(model.pipeline_[-1].module_.parameters()).add_(1)
    save_model(model, tmp_path / "Jane.npz")
    name, digest = get_model_label(load_model(tmp_path / "Jane.npz")).split()
    assert name == "custom"
    assert digest != default_digest
