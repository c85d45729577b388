"""The model file format: a NumPy ``.npz`` with one JSON header that describes the object tree.

Loading a file runs no code from it, because it can name only the classes in ``_registry``. In the
header, scalars and lists are plain JSON, and every other value is an object with one of these tags:

- ``{"array": key}``: the array under that key of the ``.npz``.
- ``{"objects": list}``: an array of dtype object.
- ``{"tuple": list}``: a tuple.
- ``{"dict": [[key, value], ...]}``: a dict.
- ``{"class": name, "state": dict}``: an instance, or the class itself if the state is null.
- ``{"function": name}``: a function of NumPy.

The header also holds the version of scikit-learn, whose estimators are stored as their attributes.
"""

import inspect
import json
import os
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils.validation import check_is_fitted

from .. import nn
from ..io import write_atomically
from ._registry import find_class, find_function

_FORMAT_NAME = "sklearn-ultrasync"
#: Version 2 added classes as parameter values, and version 3 functions and `sklearn_version`.
_FORMAT_VERSION = 3
_MAX_UNCOMPRESSED_BYTES = 2_000_000_000
_MAX_HEADER_BYTES = 20_000_000
#: Parameters that are reset to these values on saving and on loading. Directories are specific to
#: one machine and may contain a client's name, and callbacks are code that only training runs.
_NON_PORTABLE_PARAMETERS = {"cache": True, "checkpoint": None, "memory": None, "callbacks": None}
_NON_PORTABLE_PREFIXES = ("callbacks__", "_skl_callbacks", "_metadata_request")
#: These classes of scikit-learn only hold other estimators, so its version does not affect them.
_CONTAINER_CLASS_NAMES = ("FrozenEstimator", "Pipeline")

type _State = dict[str, Any]


def write_archive(path: str | os.PathLike[str], model: BaseEstimator) -> None:
    """Write `model`, which may contain plain data, arrays and instances of registered classes."""
    arrays: dict[str, Any] = {}
    header = {
        "format": _FORMAT_NAME,
        "version": _FORMAT_VERSION,
        "sklearn_version": sklearn.__version__,
        "root": _encode(model, arrays),
    }
    header_bytes = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, header=header_bytes, **arrays)


def _encode(value: object, arrays: dict[str, np.ndarray]) -> object:
    """Return the JSON node for `value`, and add the arrays that it refers to to `arrays`."""
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": _encode(value.tolist(), arrays)}
        array_key = f"array{len(arrays)}"
        arrays[array_key] = value
        return {"array": array_key}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    # Subclasses of containers, such as named tuples, would lose their type.
    if type(value) is list:
        return [_encode(item, arrays) for item in value]
    if type(value) is tuple:
        return {"tuple": _encode(list(value), arrays)}
    if type(value) is dict:
        return {"dict": [_encode([key, item], arrays) for key, item in value.items()]}
    name = getattr(value, "__name__", None)
    if isinstance(name, str) and find_function(name) is value:
        return {"function": name}
    value_class = value if isinstance(value, type) else type(value)
    return {"class": value_class.__name__, "state": _encode(_get_state(value, value_class), arrays)}


def _get_state(value: object, value_class: type) -> _State | None:
    """Return the state of an instance of `value_class`, or None if `value` is that class."""
    if isinstance(value, np.random.RandomState):
        return {"state": value.get_state()}
    if find_class(value_class.__name__) is value_class:
        if value is value_class:
            return None
        if isinstance(value, nn.Network):
            return {"config": value.config, "weights": value.get_weights()}
        if _is_estimator_or_dataclass(value_class):
            state: Any = value.__getstate__() if _is_package_class(value_class) else vars(value)
            return _make_portable(state)
    raise TypeError(
        f"A {value_class.__name__} cannot be kept in a model file, which holds no code. "
        "Use joblib.dump for this model."
    )


def read_archive(path: Path) -> BaseEstimator:
    """Read the fitted model that :func:`write_archive` wrote, or raise ValueError."""
    try:
        _check_uncompressed_size(path)
        with np.load(path, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != _FORMAT_NAME:
                raise ValueError("it belongs to another program")
            if header["version"] > _FORMAT_VERSION:
                raise ValueError(f"its format {header['version']} needs a newer sklearn-ultrasync")
            decoder = _Decoder(arrays)
            model = decoder.decode(header["root"])
        check_is_fitted(model)
    except Exception as error:  # a corrupt file can raise any exception type in any library
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} is not a model file that can be opened: {cause}.") from error
    _check_sklearn_version(header.get("sklearn_version"), decoder.class_names)
    return model


def _check_sklearn_version(stored_version: str | None, class_names: set[str]) -> None:
    """Warn, as unpickling does, of each scikit-learn estimator that another version has fitted."""
    if stored_version in (None, sklearn.__version__):
        return
    for name in sorted(class_names.difference(_CONTAINER_CLASS_NAMES)):
        if getattr(find_class(name), "__module__", "").startswith("sklearn."):
            warning = InconsistentVersionWarning(
                estimator_name=name,
                current_sklearn_version=sklearn.__version__,
                original_sklearn_version=stored_version,
            )
            warnings.warn(warning, stacklevel=4)


def _check_uncompressed_size(path: Path) -> None:
    with zipfile.ZipFile(path) as zip_file:
        total_bytes = sum(entry.file_size for entry in zip_file.infolist())
        if (
            total_bytes > _MAX_UNCOMPRESSED_BYTES
            or zip_file.getinfo("header.npy").file_size > _MAX_HEADER_BYTES
        ):
            raise ValueError("it unpacks to more than any model needs")


class _Decoder:
    """The inverse of :func:`_encode`, for the lazily loaded `arrays` of one file."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = arrays
        self.unread_keys = set(arrays)
        self.class_names: set[str] = set()

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "array" in node:
            # Repeated references to one array would let a small file exhaust the memory.
            self.unread_keys.remove(node["array"])
            return self.arrays[node["array"]]
        if "objects" in node:
            return np.array(self.decode(node["objects"]), dtype=object)
        if "tuple" in node:
            return tuple(self.decode(node["tuple"]))
        if "dict" in node:
            return dict(self.decode(node["dict"]))
        if "function" in node:
            function = find_function(node["function"])
            if function is None:
                raise ValueError(f"it names the unknown function {node['function']!r}")
            return function
        self.class_names.add(node["class"])
        return _restore_object(node["class"], self.decode(node["state"]))


def _restore_object(class_name: str, state: _State | None) -> object:
    """Return the instance or class for which :func:`_get_state` returned `state`."""
    if class_name == "RandomState" and state is not None:
        random_state = np.random.RandomState()
        random_state.set_state(state["state"])
        return random_state
    value_class = find_class(class_name)
    if value_class is not None:
        if state is None:
            return value_class
        if issubclass(value_class, nn.Network):
            return nn.rebuild_network(value_class, state["config"], state["weights"])
        if _is_estimator_or_dataclass(value_class):
            return _restore_instance(value_class, _make_portable(state))
    raise ValueError(f"it names the unknown class {class_name!r}")


def _restore_instance(value_class: type[object], state: _State) -> object:
    """Create an instance as pickle does, so that ``__setstate__`` migrates old state."""
    instance: object = object.__new__(value_class)
    if issubclass(value_class, BaseEstimator):
        # Parameters that were added after the file was written take their defaults.
        for name, parameter in inspect.signature(value_class).parameters.items():
            if parameter.default is not parameter.empty:
                vars(instance)[name] = parameter.default
    if _is_package_class(value_class) and hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)
    return instance


def _is_package_class(value_class: type) -> bool:
    return value_class.__module__.startswith("sklearn_ultrasync.")


def _is_estimator_or_dataclass(value_class: type) -> bool:
    return issubclass(value_class, BaseEstimator) or is_dataclass(value_class)


def _make_portable(state: _State) -> _State:
    """Return a copy of `state` without directories and callbacks."""
    portable = {
        name: value for name, value in state.items() if not name.startswith(_NON_PORTABLE_PREFIXES)
    }
    for name, replacement in _NON_PORTABLE_PARAMETERS.items():
        if name in portable and not isinstance(portable[name], bool):
            portable[name] = replacement
    for name in ("start", "model"):
        if isinstance(portable.get(name), str | os.PathLike):
            portable[name] = Path(portable[name]).name
    return portable
