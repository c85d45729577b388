"""The allowlist of classes and functions that a model file may name.

The names are part of the file format, so a renamed class needs an entry in _RENAMED_CLASSES.
Classes are imported on first use, so that loading a model imports only what it needs.
"""

import pkgutil

import numpy as np
from sklearn.utils import all_estimators

_CLASS_NAMES_BY_MODULE = {
    "sklearn_ultrasync": (
        "CorrelationEmbedder",
        "EmbeddingTransformer",
        "MFCCWindower",
        "OffsetPredictor",
        "PairSampler",
        "SelfTrainingPredictor",
        "StreamTransformer",
        "UltraSyncEmbedder",
        "UltrasoundDecimator",
    ),
    "sklearn_ultrasync.alignment": ("Calibration", "Embeddings", "Estimate", "TimeMap"),
    "sklearn_ultrasync.gestures": (
        "AugmentedClassifier",
        "DCTFeatures",
        "EigenTongues",
        "GaborFeatures",
        "GestureClassifier",
    ),
    "sklearn_ultrasync.nn": (
        "CompactNetwork",
        "ContrastiveLoss",
        "FacingNetwork",
        "GatedNetwork",
        "GatedShiftLoss",
        "GestureNetwork",
        "MixupLoss",
        "Muon",
        "Network",
        "PaperNetwork",
        "PixelNetwork",
        "ShiftLoss",
        "TongueNetwork",
        "TowerLoss",
        "XuNetwork",
    ),
    # These are listed because all_estimators() imports the whole of scikit-learn.
    "sklearn.decomposition": ("PCA",),
    "sklearn.frozen": ("FrozenEstimator",),
    "sklearn.pipeline": ("Pipeline",),
    "sklearn.preprocessing": ("FunctionTransformer", "StandardScaler"),
    "torch.optim": (
        "ASGD",
        "Adadelta",
        "Adafactor",
        "Adagrad",
        "Adam",
        "AdamW",
        "Adamax",
        "LBFGS",
        "NAdam",
        "Optimizer",
        "RAdam",
        "RMSprop",
        "Rprop",
        "SGD",
        "SparseAdam",
    ),
}
#: From the name in a file to the import path, for classes that have been renamed.
_RENAMED_CLASSES = {"Search": "sklearn_ultrasync.alignment:SearchSettings"}

#: From the name in a file to the import path.
REGISTERED_CLASSES = _RENAMED_CLASSES | {
    name: f"{module}:{name}" for module, names in _CLASS_NAMES_BY_MODULE.items() for name in names
}
#: Besides its ufuncs, the functions of NumPy that a FunctionTransformer in a file may apply.
_NUMPY_FUNCTION_NAMES = ("clip", "cumsum", "diff", "flip", "gradient", "nan_to_num", "take")


def find_function(name: str) -> object:
    """Return the allowed NumPy function called `name`, or else None."""
    function = vars(np).get(name)
    return function if isinstance(function, np.ufunc) or name in _NUMPY_FUNCTION_NAMES else None


def find_class(name: str) -> type | None:
    """Return the registered class or the scikit-learn estimator called `name`, or else None."""
    if name in REGISTERED_CLASSES:
        return pkgutil.resolve_name(REGISTERED_CLASSES[name])
    return dict(all_estimators()).get(name)
