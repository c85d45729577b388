"""Transformers from utterances to the feature streams and training pairs of an embedder.

Utterance -> UltrasoundDecimator -> MFCCWindower [-> StreamTransformer] -> PairSampler -> Pairs

The steps before the sampler pass on lazy Features.
"""

from ._base import UtteranceEstimator
from ._decimator import FrameExtractor, UltrasoundDecimator
from ._features import SAMPLE_RATE, Features, Stream, check_features
from ._pairs import Pairs, PairSampler
from ._stream_transformer import StreamTransformer
from ._windower import MFCCWindower, compute_mel_power, compute_mfcc, make_htk_mel_bank

__all__ = [
    "SAMPLE_RATE",
    "Features",
    "FrameExtractor",
    "MFCCWindower",
    "PairSampler",
    "Pairs",
    "Stream",
    "StreamTransformer",
    "UltrasoundDecimator",
    "UtteranceEstimator",
    "check_features",
    "compute_mel_power",
    "compute_mfcc",
    "make_htk_mel_bank",
]
