"""Torch modules, losses and augmentations. This package does not import scikit-learn."""

from ._augment import (
    StreamAugmenter,
    degrade_audio,
    degrade_frames,
    jitter_frames,
    vary_gain,
    warp_images,
)
from ._compact import CompactNetwork
from ._facing import FacingNetwork
from ._gated import GatedNetwork
from ._gesture import GestureNetwork, XuNetwork
from ._layers import make_convolution_block
from ._losses import IGNORED, ContrastiveLoss, GatedShiftLoss, MixupLoss, ShiftLoss, TowerLoss
from ._muon import Muon
from ._network import Network, TwoStreamModule, interpolate_weights, rebuild_network, use_seed
from ._paper import PaperNetwork
from ._pixels import PixelNetwork
from ._pooling import max_pool, mean_pool
from ._sequence import normalise_mels
from ._tongue import TONGUE_SHAPE, TongueNetwork

__all__ = [
    "IGNORED",
    "TONGUE_SHAPE",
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
    "StreamAugmenter",
    "TongueNetwork",
    "TowerLoss",
    "TwoStreamModule",
    "XuNetwork",
    "degrade_audio",
    "degrade_frames",
    "interpolate_weights",
    "jitter_frames",
    "make_convolution_block",
    "max_pool",
    "mean_pool",
    "normalise_mels",
    "rebuild_network",
    "use_seed",
    "vary_gain",
    "warp_images",
]
