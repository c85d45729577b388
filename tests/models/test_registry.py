import importlib

import numpy as np
import pytest
import torch
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ultrasync import load_model, save_model
from sklearn_ultrasync.models._registry import REGISTERED_CLASSES, find_class


@pytest.mark.parametrize("name", REGISTERED_CLASSES)
def test_registered_name_resolves_to_class(name):
    assert isinstance(find_class(name), type)


@pytest.mark.parametrize(
    "package_name", ["sklearn_ultrasync", "sklearn_ultrasync.gestures", "sklearn_ultrasync.nn"]
)
def test_exported_estimators_modules_and_optimizers_are_registered(package_name):
    package = importlib.import_module(package_name)
    base_classes = (BaseEstimator, torch.nn.Module, torch.optim.Optimizer)
    for name in package.__all__:
        exported = getattr(package, name)
        if isinstance(exported, type) and issubclass(exported, base_classes):
            assert find_class(name) is exported, name


def test_scikit_learn_estimator_needs_no_registration(tmp_path):
    X = np.array([[1.0], [3.0]])
    save_model(make_pipeline(StandardScaler()).fit(X), tmp_path / "model.npz")
    np.testing.assert_array_equal(load_model(tmp_path / "model.npz").transform(X), [[-1], [1]])
