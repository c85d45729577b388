"""The training data of the bundled gesture classifier: frames with phone labels, and batches."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.corpus import Corpus
from sklearn_ultrasync import Utterance, load_model
from sklearn_ultrasync.datasets import (
    CONTEXT_MS,
    FRAME_SHAPE,
    PHONE_GESTURES,
    ResizedFrames,
    SimulatedUltrasound,
    make_utterances,
)
from sklearn_ultrasync.gestures import align_phones
from sklearn_ultrasync.io import Interval, read_labels
from sklearn_ultrasync.nn import TONGUE_SHAPE, mean_pool, vary_gain, warp_images

PHONES = [*PHONE_GESTURES, "pause"]
PAUSE_INDEX = PHONES.index("pause")
UNKNOWN_INDEX = -1
GESTURE_NAMES = sorted(set(PHONE_GESTURES.values()))
#: The index in GESTURE_NAMES for each of PHONES.
GESTURE_INDICES = np.array(
    [GESTURE_NAMES.index(PHONE_GESTURES.get(phone, "other")) for phone in PHONES]
)

#: The text of the clips that have no prompt. Model-labelled: Whisper (base) transcribed them,
#: and a language model matched each transcript to a standard reading text.
PROMPTS = {
    "The rainbow is a division of white light into many beautiful colours": (
        "08me-005 08me-030 11fe-005 16fe-030 28ms-030 29me-005 29me-030 54mn-030 57ms-030 63me-030"
    ),
    "These take the shape of a long round arch with its path high above and its two ends "
    "apparently beyond the horizon": "19fs-032 24fe-031 25fs-031 31ms-009",
    "There is according to legend a boiling pot of gold at one end": (
        "17ms-032 35fs-031 47ms-032 48ms-007 51fe-007 51fe-032"
    ),
    "When a man looks for something beyond his reach his friends say he is looking for the pot of "
    "gold at the end of the rainbow": "72fe-034 73fe-034",
    "People look but no one ever finds it": "09fe-034",
    "The barrel of beer was a brew of malt and hops": "34fe-038",
    "The chap slipped into the crowd and was lost": "48ms-037",
    "Her wardrobe consists of only skirts and blouses": "81ms-037",
    "Fill the ink jar with sticky glue": "36fs-042",
    "watch fishing gloves spider": "05TD1M001",
    "watch fishing": "Ultrax_TD_002",  # the other two words are clearest from the therapist
    "thank you scissors helicopter bridge": "Ultrax_TD_001",
}
SIMULATED_PHONES = {"i": "IY", "e": "EH", "a": "AA", "o": "AO", "u": "UW"}
SIMULATED_SPEAKER_COUNT = 32
SIMULATION_SEED = 2017  # no example or test uses this seed
# The tongue is in transition for this long around a phone, so those frames are not pauses.
MARGIN_AFTER_PHONE_S = 0.1
MARGIN_BEFORE_PHONE_S = 0.15

# Sampling.
CONTEXT_STEP_S = CONTEXT_MS[-2] / 1000
CONTEXT_FRAMES = 2  # on each side
LOG_TEMPO_RANGE = (-0.35, 0.25)  # biased downwards, because clients speak slowly
PAUSE_SAMPLING_WEIGHT = 0.3
SIMULATED_SAMPLING_WEIGHT = 0.12
EDGE_LOSS_WEIGHT = 0.5  # of the frames outside the middle half of their phone
#: The loss weight of a phone is its count plus PSEUDO_COUNT, to the power of -RARITY_EXPONENT.
RARITY_EXPONENT = 0.5
PSEUDO_COUNT = 20

# Augmentation.
GAIN_STRENGTH = 0.7
WARP_STRENGTH = 1.0
TEXTURE_LOG_STD = 0.3
MAX_SHADOW_HALF_WIDTH = 0.15  # as a fraction of the fan
MAX_WINDOW_MEAN_WEIGHT = 0.5


@dataclass(frozen=True)
class Clip:
    """The downsampled frames of a recording, with their labels."""

    speaker: str
    fps: float
    frames: Tensor
    phones: np.ndarray  # the index in PHONES of each frame, or UNKNOWN_INDEX
    is_central: np.ndarray  # whether each frame is in the middle half of its phone


def label_frames(utterance: Utterance, phones: list[Interval], is_fully_transcribed: bool) -> Clip:
    """Label each frame with its phone. Gaps count as pauses only if `is_fully_transcribed`."""
    frames = mean_pool(ResizedFrames.read(utterance, FRAME_SHAPE).frames, TONGUE_SHAPE[1:])
    times_s = (utterance.offset_ms or 0) / 1000 + np.arange(len(frames)) / utterance.fps
    labels = np.full(len(frames), UNKNOWN_INDEX)
    if is_fully_transcribed:
        labels[(times_s >= 0) & (times_s < utterance.audio.duration)] = PAUSE_INDEX
    for start_s, end_s, _ in phones:
        margin_start_s = start_s - MARGIN_BEFORE_PHONE_S
        margin_end_s = end_s + MARGIN_AFTER_PHONE_S
        labels[(times_s >= margin_start_s) & (times_s < margin_end_s)] = UNKNOWN_INDEX
    is_central = np.zeros(len(frames), bool)
    for start_s, end_s, phone in phones:
        labels[(times_s >= start_s) & (times_s < end_s)] = PHONES.index(phone)
        radius_s = max(end_s - start_s, 2 / utterance.fps) / 4
        is_central |= np.abs(times_s - (start_s + end_s) / 2) <= radius_s
    return Clip(utterance.speaker, utterance.fps, torch.from_numpy(frames), labels, is_central)


def load_real_clips(corpus: Corpus) -> list[Clip]:
    """Return every clip with a TextGrid or a prompt. The default model supplies missing offsets."""
    report = load_model().estimate(corpus.unlabelled)
    rows = zip(corpus.unlabelled, report["offset_ms"], report["status"], strict=True)
    pseudo_labelled = [
        replace(utterance, offset_ms=offset_ms)
        for utterance, offset_ms, status in rows
        if status == "ok"
    ]
    prompts = {name: prompt for prompt, names in PROMPTS.items() for name in names.split()}
    clips = []
    for utterance in corpus.labelled + pseudo_labelled:
        assert utterance.path
        textgrid = utterance.path.with_suffix(".TextGrid")
        if textgrid.exists():
            clips.append(label_frames(utterance, read_labels(textgrid), is_fully_transcribed=True))
        elif utterance.name in prompts:
            phones = align_phones(utterance, prompts[utterance.name])
            is_child = utterance.speaker.startswith("child")
            clips.append(label_frames(utterance, phones, is_fully_transcribed=not is_child))
    return clips


def make_simulated_clips() -> list[Clip]:
    """Return simulated speech, so that the model also works in the examples and tests."""
    clips = []
    for utterance in make_utterances(
        SIMULATED_SPEAKER_COUNT, SIMULATED_SPEAKER_COUNT, random_state=SIMULATION_SEED
    ):
        simulation = utterance.ultrasound
        assert isinstance(simulation, SimulatedUltrasound)
        start_s = min(simulation.offset_ms, 0) / 1000
        phones = []
        for name, duration_s in simulation.get_phones():
            if name:
                phone = SIMULATED_PHONES.get(name, name.upper())
                phones.append(Interval(start_s, start_s + duration_s, phone))
            start_s += duration_s
        clips.append(label_frames(utterance, phones, is_fully_transcribed=True))
    return clips


def get_central_samples(clips: list[Clip]) -> tuple[Tensor, np.ndarray]:
    """Return the samples in the middle half of each phone, and their indices in PHONES."""
    samples = []
    phones = []
    for clip in clips:
        indices = np.flatnonzero(clip.is_central & (clip.phones != UNKNOWN_INDEX))
        offsets = np.rint(np.array([0, 0, *CONTEXT_MS]) / 1000 * clip.fps).astype(int)
        clip_samples = clip.frames[np.clip(indices[:, None] + offsets, 0, len(clip.frames) - 1)]
        clip_samples[:, 1] = clip.frames.mean(dim=0)
        samples.append(clip_samples)
        phones.append(clip.phones[indices])
    return torch.cat(samples), np.concatenate(phones)


class BatchSampler:
    """Draws augmented windows from the concatenated frames of `clips`."""

    def __init__(self, clips: list[Clip]) -> None:
        lengths = torch.tensor([len(clip.frames) for clip in clips])
        self.clip_ends = lengths.cumsum(0)
        self.clip_starts = self.clip_ends - lengths
        self.clip_indices = torch.repeat_interleave(lengths)
        self.frames = torch.cat([clip.frames for clip in clips])
        self.mean_frames = torch.stack([clip.frames.mean(dim=0) for clip in clips])
        self.fps = torch.tensor([clip.fps for clip in clips])
        self.phones = torch.from_numpy(np.concatenate([clip.phones for clip in clips]))
        is_central = torch.from_numpy(np.concatenate([clip.is_central for clip in clips]))
        is_labelled = self.phones != UNKNOWN_INDEX

        clip_weights = torch.tensor(
            [SIMULATED_SAMPLING_WEIGHT if clip.speaker.startswith("sim") else 1 for clip in clips]
        )
        self.sampling_weights = is_labelled * (clip_weights / self.fps)[self.clip_indices]
        self.sampling_weights[self.phones == PAUSE_INDEX] *= PAUSE_SAMPLING_WEIGHT

        counts = torch.bincount(self.phones[is_labelled], minlength=len(PHONES)) + PSEUDO_COUNT
        rarity = counts[self.phones].float() ** -RARITY_EXPONENT
        self.loss_weights = is_labelled * rarity * torch.where(is_central, 1, EDGE_LOSS_WEIGHT)

    def draw_batch(self, window_count: int, samples_per_window: int) -> tuple[Tensor, Tensor]:
        """Return (samples_per_window * window_count, 6, 32, 48) samples and their frame indices.

        The samples of a window share their frames, which are augmented once.
        """
        centres = torch.multinomial(self.sampling_weights, window_count, replacement=True)
        clips = self.clip_indices[centres]
        length = samples_per_window + 2 * CONTEXT_FRAMES
        tempo = torch.empty(window_count).uniform_(*LOG_TEMPO_RANGE).exp()
        strides = CONTEXT_STEP_S * self.fps[clips] * tempo
        offsets = (strides[:, None] * (torch.arange(length) - length // 2)).round()
        indices = (centres[:, None] + offsets).long()
        indices = indices.clamp(self.clip_starts[clips, None], self.clip_ends[clips, None] - 1)
        frames = self.frames[indices]

        # The mean frame of a short recording is biased towards the few phones that it contains.
        window_weight = MAX_WINDOW_MEAN_WEIGHT * torch.rand(window_count, 1, 1) ** 2
        mean_frames = self.mean_frames[clips].lerp(frames.mean(dim=1), window_weight)
        windows = augment_windows(torch.cat([mean_frames[:, None], frames], dim=1))

        samples = []
        first_channel = 1 + CONTEXT_FRAMES  # channel 0 is the mean frame
        for channel in range(first_channel, first_channel + samples_per_window):
            before = range(channel - CONTEXT_FRAMES, channel)
            after = range(channel + 1, channel + 1 + CONTEXT_FRAMES)
            samples.append(windows[:, [channel, 0, *before, *after]])
        return torch.cat(samples), indices[:, CONTEXT_FRAMES:-CONTEXT_FRAMES].T.flatten()


def augment_windows(images: Tensor) -> Tensor:
    """Vary the gain, geometry and texture of each window, and add an acoustic shadow."""
    images = warp_images(vary_gain(images, GAIN_STRENGTH), WARP_STRENGTH)
    window_count, _, scanline_count, sample_count = images.shape
    noise = torch.randn(window_count, 1, scanline_count // 3, sample_count // 3)
    noise = functional.interpolate(noise, (scanline_count, sample_count), mode="bilinear")
    texture = (TEXTURE_LOG_STD * noise).exp()
    shadow_centre, width_draw = torch.rand(2, window_count, 1, 1, 1)
    position = torch.linspace(0, 1, scanline_count)[:, None]
    outside_shadow = (position - shadow_centre).abs() - MAX_SHADOW_HALF_WIDTH * width_draw
    return images * (texture * torch.sigmoid(scanline_count * outside_shadow))
