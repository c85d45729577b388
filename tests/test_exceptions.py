"""A missing optional dependency raises an ImportError with installation instructions."""

import sys

import pytest

from sklearn_ultrasync import load_model
from sklearn_ultrasync.exceptions import import_optional


@pytest.mark.parametrize(
    ("module", "instruction"),
    [
        ("distributed", r"\[dask\]"),
        ("matplotlib.pyplot", r"\[plot\]"),
        ("xgboost", r"\[xgboost\]"),
        ("pocketsphinx", r"C compiler.*TextGrid.*\[align\]"),
    ],
)
def test_missing_library_names_its_extra(module, instruction, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=instruction):
        import_optional(module)


def test_keras_weights_without_h5py_name_the_python_version(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (tmp_path / "weights.h5").write_bytes(b"\x89HDF\r\n")
    with pytest.raises(ImportError, match=r"h5py.*uv tool install --python 3\.14"):
        load_model(tmp_path / "weights.h5")
