"""Random prompts, and their synthesis with phone durations by openly licensed voices."""

# ruff: noqa: SIM905 (long word lists are more readable as text)

import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import librosa
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice, SynthesisConfig
from scipy import ndimage, signal
from scipy.io import wavfile
from scipy.spatial.distance import cdist

from scripts.articulation import PAUSE
from scripts.simulated_recordings import CHILD, SAMPLE_RATE, Speech, Voice

#: The voices and their seconds of speech. models/NOTICE gives their licences.
VOICE_DURATIONS_S = {
    Voice("awb"): 480,
    Voice("rms"): 360,
    Voice("slt"): 420,
    Voice("kal16"): 360,
    Voice("en_US-ljspeech-medium"): 420,
    Voice("en_US-john-medium"): 420,
    Voice("en_GB-cori-high"): 120,
    Voice("slt", CHILD, pitch=1.25): 480,
    Voice("awb", CHILD, pitch=1.7): 360,
    Voice("en_US-ljspeech-medium", CHILD): 300,
}
#: Piper's phone durations are wrong by tens of ms, so they are transferred from a Flite voice of
#: the same sex.
_REFERENCE_VOICES = {
    "en_US-ljspeech-medium": "slt",
    "en_US-john-medium": "rms",
    "en_GB-cori-high": "slt",
}
_PITCH_FACTORS = (0.8, 1.3)
_MFCC_HOP_SAMPLES = 110
_PIPER_PADDING_SAMPLES = 4000

_NOUNS = """
    apple baby badger basket bath beach bicycle biscuit boat book bottle boy bucket butterfly cage
    cake camera candle carrot castle chair cherry chicken child church clock cloud coat cook cow
    crab crayon cup desk doctor dog dragon drum duck eagle egg elephant engine farmer feather
    finger fish flower fork fox garage garden ghost giraffe girl glove goat grape guitar hammer
    helicopter hill horse house island jacket jelly judge jungle kangaroo kettle key king kitchen
    ladder lamb leaf lemon letter lion lorry machine magnet mirror monkey moon mountain mouse
    mouth music needle neighbour nose nurse ocean onion orange owl oyster parrot pencil picture
    pig pillow pirate pocket queen question rabbit river road rocket roof sailor sandwich school
    scissors shadow sheep shoe shop singer sister sock soldier spider square squirrel star street
    sugar table teacher teeth television thumb tiger tomato tongue tower treasure tree umbrella
    uncle valley van village violin voice wagon wall watch whale wheel window wolf woman world
    yacht yard year zebra zip zoo
""".split()
_ADJECTIVES = """
    angry awful bitter brave bright busy careful cheap clean clever cold cool curious dark dirty
    early easy empty enormous fierce foolish funny gentle good grey happy heavy huge hungry
    important jolly kind large lazy little loud lucky narrow new noisy old ordinary pale poor
    proud purple quick quiet rich rough royal sharp shiny short silly slow smooth soft sour
    special strange strong sweet tall thin thirsty ugly unusual useful warm wet wild wooden young
""".split()
_VERBS = """
    admired answered bought broke brought built called caught changed chased chose counted covered
    described discovered dragged drew dropped enjoyed examined fed fetched followed forgot gave
    grabbed heard held hid hugged imagined joined kept kicked knew left lifted liked lost made
    measured moved noticed opened painted pulled pushed reached remembered rolled saw shook showed
    sold stole taught thanked threw told took touched used visited wanted washed weighed wore
""".split()
#: The words that fill each slot of a sentence template.
_SLOT_WORDS = {
    "N": _NOUNS,
    "A": _ADJECTIVES,
    "V": _VERBS,
    "D": "the the the a a this that my your our his her their every some another one each".split(),
    "P": "in on of of to at by for with from under over behind near through about after".split(),
    "S": "I you he she we they it nobody someone everybody".split(),
    "C": "and but because when while although so if until or".split(),
    "B": "is was was seems looks became".split(),
    "R": "very really quite too not always never usually rather almost still".split(),
    "Q": "where why how when".split(),
}
_SENTENCE_TEMPLATES = (
    "D A N V D N P D N .",
    "S V D N , C D N B R A .",
    "P D A N , S V D A N .",
    "Q do you think S V D N ?",
    "there B D N P D N , C S V it .",
    "D N that S V B A and A .",
    "S would have V D N P D A N .",
    "what S V was D N , D N , and D A N .",
    "it B R A , C D N has V them all .",
    "will you be P D N , C S V me ?",
)
_ONSETS = "p b t t d k k g m n s s sh ch j l r w f z y th".split()
_RHYMES = "ah ah ee ee oo aw oh ay".split()


def make_prompt(rng: np.random.Generator, probabilities: tuple[float, ...]) -> str:
    """Draw a sentence, a word, a syllable or a syllable drill, with these probabilities."""
    syllable_count = rng.choice([1, 1, 2, 3])
    syllables = [rng.choice(_ONSETS) + rng.choice(_RHYMES) for _ in range(syllable_count)]
    template = rng.choice(_SENTENCE_TEMPLATES)
    sentence = [rng.choice(_SLOT_WORDS.get(slot, [slot])) for slot in template.split()]
    word = [rng.choice(_NOUNS + _ADJECTIVES), "."]
    syllable = [syllables[0], "."]
    drill = [*(syllables * 6)[:6], "."]
    candidates = [sentence, word, syllable, drill]
    tokens = candidates[rng.choice(len(probabilities), p=probabilities)]
    return "".join(f" {token}" if token.isalpha() else token for token in tokens).strip()


def synthesise_prompts(voice: Voice, duration_s: float) -> list[Speech]:
    """Synthesise random prompts until their total duration reaches `duration_s`."""
    rng = np.random.default_rng(list(repr(voice).encode()))
    run_piper = _load_piper(voice.name) if voice.name in _REFERENCE_VOICES else None
    flite_voice = _REFERENCE_VOICES.get(voice.name, voice.name)
    prompts = []
    remaining_s = duration_s
    while remaining_s > 0:
        text = make_prompt(rng, voice.age.prompts)
        stretch = rng.uniform(*voice.age.stretch)
        pitch = voice.pitch * rng.uniform(*_PITCH_FACTORS)
        speech = _run_flite(flite_voice, text, stretch, pitch)
        samples = speech.samples
        if run_piper:
            samples = run_piper(text, stretch)
            speech = _transfer_phones(speech, np.pad(samples, _PIPER_PADDING_SAMPLES))
        prompts.append(speech)
        remaining_s -= len(samples) / SAMPLE_RATE
    return prompts


def _run_flite(voice_name: str, text: str, stretch: float, pitch: float) -> Speech:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "speech.wav")
        settings = ["--setf", f"duration_stretch={stretch}", "--setf", f"f0_shift={pitch}"]
        command = ["flite", "-voice", voice_name, *settings, "-psdur", "-t", text, "-o", str(path)]
        output = subprocess.check_output(command, text=True)
        sample_rate, pcm = wavfile.read(path)
    names, end_times = zip(*re.findall(r"(\w+):(\S+)", output), strict=True)
    phones = [PAUSE if name == "pau" else name.upper() for name in names]
    durations_s = np.diff(np.array(end_times, float), prepend=0)
    samples = signal.resample_poly(pcm / 2**15, SAMPLE_RATE, sample_rate).astype(np.float32)
    return Speech(samples, list(zip(phones, durations_s, strict=True)))


def _load_piper(voice_name: str) -> Callable[[str, float], np.ndarray]:
    """Download a Piper voice, and return a function from text and stretch to samples."""
    filename = "/".join(["en", *voice_name.split("-"), f"{voice_name}.onnx"])
    config_path = hf_hub_download("rhasspy/piper-voices", f"{filename}.json")
    model_path = hf_hub_download("rhasspy/piper-voices", filename)
    onnxruntime.set_seed(0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # makes the output deterministic
    config = PiperConfig.from_dict(json.loads(Path(config_path).read_bytes()))
    piper = PiperVoice(onnxruntime.InferenceSession(model_path, options), config)

    def run_piper(text: str, stretch: float) -> np.ndarray:
        (chunk,) = piper.synthesize(text, SynthesisConfig(length_scale=stretch, noise_w_scale=0.8))
        return chunk.audio_float_array

    return run_piper


def _transfer_phones(reference: Speech, samples: np.ndarray) -> Speech:
    """Align the phones of `reference` to `samples` of the same text, by dynamic time warping."""
    phones, durations_s = zip(*reference.phones, strict=True)
    cost = cdist(_compute_features(reference.samples), _compute_features(samples), "cosine")
    _, path = librosa.sequence.dtw(C=cost)
    reference_times_s, target_times_s = path[::-1].T * _MFCC_HOP_SAMPLES / SAMPLE_RATE
    ends_s = np.interp(np.cumsum(durations_s), reference_times_s, target_times_s)
    ends_s[-1] = len(samples) / SAMPLE_RATE
    return Speech(samples, list(zip(phones, np.diff(ends_s, prepend=0), strict=True)))


def _compute_features(samples: np.ndarray) -> np.ndarray:
    """Return (steps, 26) MFCCs and deltas. Dither gives all silences the same spectrum."""
    dithered = samples / samples.std() + np.random.default_rng(0).normal(0, 0.01, len(samples))
    mfcc = librosa.feature.mfcc(
        y=dithered,
        sr=SAMPLE_RATE,
        n_mfcc=13,
        n_fft=512,
        hop_length=_MFCC_HOP_SAMPLES,
        n_mels=40,
        fmax=7000,
    ).T
    mfcc = (mfcc - mfcc.mean(axis=0)) / np.sqrt(mfcc.std(axis=0))
    deltas = np.gradient(ndimage.gaussian_filter1d(mfcc, 2, axis=0), axis=0)
    return np.hstack([mfcc, 4 * deltas])
