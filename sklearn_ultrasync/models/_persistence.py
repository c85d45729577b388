"""Saving and loading of models."""

import os
from pathlib import Path

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from ..predictor import OffsetPredictor
from . import _ultrasync_2019
from ._archive import read_archive, write_archive

#: A fitted estimator, a model name, the path of a model file, or None for the default model.
type ModelSpec = BaseEstimator | str | os.PathLike[str] | None

_HDF5_SIGNATURE = b"\x89HDF"


def save_model(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Save a fitted model as one versioned ``.npz`` file that runs no code when it is loaded.

    Parameters
    ----------
    model : estimator
        Any estimator of this package, or a pipeline of them and of scikit-learn estimators whose
        state is plain arrays. A ``FunctionTransformer`` may hold a NumPy function, such as
        ``np.log`` or ``np.gradient``.
    path : path-like
        The file to write. It holds no recording, path, speaker or training callback.

    Raises
    ------
    TypeError
        If the model contains a user-defined class or function, such as a loss. Pickle that model.

    See Also
    --------
    load_model : Loads the file.
    """
    check_is_fitted(model)
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(f"The name of a model file must end in .npz; got {path}.")
    write_archive(path, model)


def load_model(model: str | os.PathLike[str] | None = None) -> BaseEstimator:
    """Load a fitted model by name or from a file.

    Parameters
    ----------
    model : str or path-like, optional
        The name of a bundled model, such as ``"default"`` (or None) or the training-free
        ``"correlation"``; ``"ultrasync-2019"`` for the weights of Eshky et al., downloaded once;
        or the path of their Keras file, or of a file from :func:`save_model`.

    Returns
    -------
    estimator
        The saved estimator: for the models that estimate offsets, an :class:`OffsetPredictor`.

    Warns
    -----
    sklearn.exceptions.InconsistentVersionWarning
        If the file holds estimators of scikit-learn that another version of it has fitted.

    See Also
    --------
    save_model : Writes such a file.

    Examples
    --------
    >>> load_model().search_range_ms
    (-2000.0, 2000.0)
    """
    path = _resolve_model_path("default" if model is None else model)
    with path.open("rb") as file:
        signature = file.read(len(_HDF5_SIGNATURE))
    if signature == _HDF5_SIGNATURE:
        return _ultrasync_2019.load_keras_model(path)
    return read_archive(path)


def _resolve_model_path(model: str | os.PathLike[str]) -> Path:
    bundled_paths = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.npz"))}
    if model in bundled_paths:
        return bundled_paths[str(model)]
    if model == _ultrasync_2019.MODEL_NAME:
        return _ultrasync_2019.download_weights()
    path = Path(model).expanduser()
    if not path.is_file():
        names = ", ".join([*bundled_paths, _ultrasync_2019.MODEL_NAME])
        raise FileNotFoundError(f"{path} is neither a model file nor one of the names {names}.")
    return path


def resolve_predictor(model: ModelSpec) -> OffsetPredictor:
    """Load or unwrap a fitted predictor.

    Parameters
    ----------
    model : estimator, str, path-like or None
        A fitted OffsetPredictor, a FrozenEstimator or a fitted parameter search that contains one,
        or an argument of :func:`load_model`.

    Returns
    -------
    OffsetPredictor
        The fitted predictor, not a copy.
    """
    estimator = load_model(model) if isinstance(model, str | os.PathLike | None) else model
    if isinstance(estimator, FrozenEstimator):
        return resolve_predictor(estimator.estimator)
    if hasattr(estimator, "refit"):  # a parameter search, whose `estimator` is unfitted
        check_is_fitted(estimator, "best_estimator_", msg="%(name)s must be fitted, with refit on.")
        return resolve_predictor(estimator.best_estimator_)
    if not isinstance(estimator, OffsetPredictor):
        raise ValueError(f"A model that finds offsets is needed, not a {type(estimator).__name__}.")
    check_is_fitted(estimator)
    return estimator
