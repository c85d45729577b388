"""The last step of a pipeline: from two feature streams to two embedding sequences."""

from ._base import BaseEmbedder
from ._estimator import STEP_NAMES, UltraSyncEmbedder, make_default_pipeline
from ._input_checks import check_declared_input
from ._sequences import (
    AudioEmbeddings,
    Embedder,
    NoSignalError,
    embed_long_audio,
    embed_recording,
    get_timed_embeddings,
    iter_stream_pairs,
)

__all__ = [
    "STEP_NAMES",
    "AudioEmbeddings",
    "BaseEmbedder",
    "Embedder",
    "NoSignalError",
    "UltraSyncEmbedder",
    "check_declared_input",
    "embed_long_audio",
    "embed_recording",
    "get_timed_embeddings",
    "iter_stream_pairs",
    "make_default_pipeline",
]
