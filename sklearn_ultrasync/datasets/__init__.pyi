from ._cropping import CroppedAudio, CroppedUltrasound, crop_utterance, shift_utterances
from ._gesture_frames import CONTEXT_MS, FRAME_SHAPE, ResizedFrames
from ._gesture_loader import LabelFinder, load_gestures
from ._loader import load_utterances, parse_path_metadata
from ._phones import PHONE_GESTURES, match_labels, to_arpabet
from ._simulated_labels import get_simulated_phones
from ._simulated_speaker import EchoSettings, SimulatedSpeaker, render_frames
from ._simulation import GESTURES, SimulatedUltrasound, make_gestures, make_utterances
from ._writer import write_utterances

__all__ = [
    "CONTEXT_MS",
    "FRAME_SHAPE",
    "GESTURES",
    "PHONE_GESTURES",
    "CroppedAudio",
    "CroppedUltrasound",
    "EchoSettings",
    "LabelFinder",
    "ResizedFrames",
    "SimulatedSpeaker",
    "SimulatedUltrasound",
    "crop_utterance",
    "get_simulated_phones",
    "load_gestures",
    "load_utterances",
    "make_gestures",
    "make_utterances",
    "match_labels",
    "parse_path_metadata",
    "render_frames",
    "shift_utterances",
    "to_arpabet",
    "write_utterances",
]
