"""The estimator that finds offsets.

``OffsetPredictor`` makes estimation tasks for each recording (``_tasks``), runs them
(``_parallel``), and then combines the estimates of related recordings (``_pooling``).
"""

from ._crops import group_crops
from ._estimator import OffsetPredictor, bin_offsets
from ._steps import get_embedder, iter_steps

__all__ = ["OffsetPredictor", "bin_offsets", "get_embedder", "group_crops", "iter_steps"]
