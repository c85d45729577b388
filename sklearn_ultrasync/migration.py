"""The migration table through which pickles of earlier releases open.

A pickle names each class by the private module that defined it, and ``pickle.load`` imports that
module. If the module no longer exists, an import hook supplies its classes from the table.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_PACKAGE = "sklearn_ultrasync"
#: From the name in a pickle of format 1 or 2 to the exported name, both relative to the package.
PICKLED_NAMES = {
    "alignment._confidence.Calibration": "alignment.Calibration",
    "alignment._estimate.Estimate": "alignment.Estimate",
    "alignment._estimate.Place": "alignment.Candidate",
    "alignment._search.Embeddings": "alignment.Embeddings",
    "alignment._search.Curve": "alignment.ScoreCurve",
    "alignment._time_map.Break": "alignment.Break",
    "alignment._time_map.TimeMap": "alignment.TimeMap",
    "datasets._excerpts._FrameSpan": "datasets.CroppedUltrasound",
    "datasets._excerpts._SoundSpan": "datasets.CroppedAudio",
    "datasets._simulator.Simulation": "datasets.SimulatedUltrasound",
    "datasets._vocal_tract.Speaker": "datasets.SimulatedSpeaker",
    "embedder._estimator.UltraSyncEmbedder": "embedder.UltraSyncEmbedder",
    "gestures._attempts.Attempt": "gestures.Attempt",
    "gestures._augmented.AugmentedClassifier": "gestures.AugmentedClassifier",
    "gestures._classifier.GestureClassifier": "gestures.GestureClassifier",
    "gestures._features.DCTFeatures": "gestures.DCTFeatures",
    "gestures._features.EigenTongues": "gestures.EigenTongues",
    "gestures._features.GaborFeatures": "gestures.GaborFeatures",
    "io._dicom_format.DicomLoop": "io.DicomLoop",
    "io._fan.Fan": "io.Fan",
    "io._labels.Interval": "io.Interval",
    "io._pictures_format.PictureFolder": "io.ImageSequence",
    "io._recorder.Recorder": "io.Recorder",
    "io._recorder.RecorderCut": "io.RecorderCut",
    "io._sound_file.Extent": "io.AudioExtent",
    "io._sound_file.SoundFile": "io.AudioFile",
    "io._ult.UltFile": "io.UltFile",
    "io._video.VideoFile": "io.VideoFile",
    "io._video.VideoSound": "io.VideoAudio",
    "io._wav.WavFile": "io.AudioFile",
    "io._wav.WavTracks": "io.WavTracks",
    "nn._augment.StreamAugmenter": "nn.StreamAugmenter",
    "nn._base.rebuild": "nn.rebuild_network",
    "nn._compact.CompactNetwork": "nn.CompactNetwork",
    "nn._facing.FacingNetwork": "nn.FacingNetwork",
    "nn._gated.GatedNetwork": "nn.GatedNetwork",
    "nn._gesture.GestureNetwork": "nn.GestureNetwork",
    "nn._gesture.XuNetwork": "nn.XuNetwork",
    "nn._losses.ContrastiveLoss": "nn.ContrastiveLoss",
    "nn._losses.GatedShiftLoss": "nn.GatedShiftLoss",
    "nn._losses.ShiftLoss": "nn.ShiftLoss",
    "nn._muon.Muon": "nn.Muon",
    "nn._paper.PaperNetwork": "nn.PaperNetwork",
    "nn._pixels.PixelNetwork": "nn.PixelNetwork",
    "nn._tongue.TongueNetwork": "nn.TongueNetwork",
    "predictor._estimator.OffsetPredictor": "predictor.OffsetPredictor",
    "preprocessing._decimator.UltrasoundDecimator": "preprocessing.UltrasoundDecimator",
    "preprocessing._features.Stream": "preprocessing.Stream",
    "preprocessing._sampler.PairSampler": "preprocessing.PairSampler",
    "preprocessing._windower.MFCCWindower": "preprocessing.MFCCWindower",
}


class _PickledModuleImporter(MetaPathFinder, Loader):
    """Imports a removed module as a namespace of the names that pickles take from it."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if _get_replacements(fullname) else None

    def exec_module(self, module: ModuleType) -> None:
        for name, replacement in _get_replacements(module.__name__).items():
            package, _, exported_name = replacement.rpartition(".")
            value = getattr(importlib.import_module(f"{_PACKAGE}.{package}"), exported_name)
            setattr(module, name, value)


def _get_replacements(module_name: str) -> dict[str, str]:
    replacements = {}
    for pickled_name, replacement in PICKLED_NAMES.items():
        module, _, name = pickled_name.rpartition(".")
        if module_name == f"{_PACKAGE}.{module}":
            replacements[name] = replacement
    return replacements


def install_pickle_migration() -> None:
    """Add the import hook. It comes last, so it is asked only for modules that do not exist."""
    sys.meta_path.append(_PickledModuleImporter())
