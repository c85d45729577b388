"""Speaker activity detection in alternating turns of two real speakers, both held out."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from benchmarks.corpus import SAMPLE_RATE, Corpus, concatenate_clips, load_fold_models
from benchmarks.measurement import print_table
from sklearn_ultrasync import OffsetPredictor, Utterance
from sklearn_ultrasync.metrics import within_tolerance

FPS = 81.5
MIN_TURN_S = 1.0
MAX_TURN_S = 2.5
MIN_CLIP_S = 4
MAX_CLIP_S = 60
LABEL_CODES = {"speaker": 1, "other": -1, "nobody": 0}


def label_speech(samples: np.ndarray) -> np.ndarray:
    """Return the reference labels: whether each sample is within 15 dB of the mean power.

    This is deliberately independent of the package's voice activity detection.
    """
    power = ndimage.uniform_filter1d(samples.astype(float) ** 2, SAMPLE_RATE // 10)
    return power > 0.03 * power.mean()


def find_rest_cycle(frames: np.ndarray) -> np.ndarray:
    """Return the four frames with the least motion, forwards then backwards, as a loop."""
    motion = np.abs(np.diff(frames[:, ::4, ::4].astype(float), axis=0)).mean(axis=(1, 2))
    start = ndimage.uniform_filter1d(motion, 8)[:-8].argmin()
    return frames[start + np.array([0, 1, 2, 3, 2, 1])]


def make_dialogue(
    imaged: Utterance, other: Utterance, tongue_rests: bool, rng: np.random.Generator
) -> tuple[Utterance, np.ndarray]:
    """Return a recording of alternating turns, and the code in LABEL_CODES of each sample.

    In the other speaker's turns, the tongue either rests or continues without its audio.
    """
    frames, imaged_audio = concatenate_clips([imaged], MAX_CLIP_S, FPS)
    imaged_audio = imaged_audio / imaged_audio.std()
    other_audio = other.read_audio(SAMPLE_RATE)
    onset = label_speech(other_audio).argmax()
    other_audio = other_audio[onset:] / other_audio.std() * 2 ** rng.uniform(-1, 1)
    imaged_labels = LABEL_CODES["speaker"] * label_speech(imaged_audio)
    other_labels = LABEL_CODES["other"] * label_speech(other_audio)
    rest_cycle = find_rest_cycle(frames)

    turns = []
    frame_index = 0
    other_sample_index = 0
    is_other_turn = bool(rng.integers(2))
    while len(frames) - frame_index >= MIN_TURN_S * FPS:
        turn_s = rng.uniform(MIN_TURN_S, MAX_TURN_S)
        turn_frames = frames[frame_index : frame_index + round(turn_s * FPS)]
        start = round(frame_index / FPS * SAMPLE_RATE)
        stop = round((frame_index + len(turn_frames)) / FPS * SAMPLE_RATE)
        if is_other_turn and tongue_rests:
            turn_frames = rest_cycle[np.arange(len(turn_frames)) % len(rest_cycle)]
        else:
            frame_index += len(turn_frames)
        if is_other_turn:
            indices = (other_sample_index + np.arange(stop - start)) % len(other_audio)
            other_sample_index += stop - start
            turns.append((turn_frames, other_audio[indices], other_labels[indices]))
        else:
            turns.append((turn_frames, imaged_audio[start:stop], imaged_labels[start:stop]))
        is_other_turn = not is_other_turn
    all_frames, samples, labels = map(np.concatenate, zip(*turns, strict=True))
    return Utterance.from_arrays(all_frames, FPS, 0.05 * samples, SAMPLE_RATE), labels


def evaluate_dialogue(
    model: OffsetPredictor, dialogue: Utterance, true_labels: np.ndarray
) -> dict[str, int]:
    """Return counts that can be summed over dialogues."""
    (estimate,) = model.iter_estimates([dialogue])
    predicted = np.zeros(len(true_labels))
    for start_s, end_s, label in model.who_speaks(dialogue, estimate.time_map):
        predicted[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)] = LABEL_CODES[label]
    is_correct = bool(within_tolerance(0, estimate.offset_ms)) and estimate.time_map.is_constant
    counts = {"n": 1, "offset correct": int(is_correct), "ok": int(estimate.status == "ok")}
    for label in ("speaker", "other"):
        has_label = true_labels == LABEL_CODES[label]
        counts[f"{label} samples"] = np.sum(has_label)
        counts[f"{label} detected"] = np.sum(predicted[has_label] == LABEL_CODES[label])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folds", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    corpus = Corpus.load(arguments.corpus)
    models = load_fold_models(corpus, arguments.folds)
    rng = np.random.default_rng(arguments.seed)
    clips = [
        clip
        for clip in corpus.recorded
        if len(concatenate_clips([clip], MAX_CLIP_S, FPS)[0]) >= MIN_CLIP_S * FPS
    ]
    rows = []
    for imaged in clips * 2:
        model = models[imaged.speaker]
        others = [
            clip
            for clip in clips
            if models[clip.speaker] is model and clip.speaker != imaged.speaker
        ]
        for kind, tongue_rests in (("tongue rests", True), ("tongue continues", False)):
            other = others[rng.integers(len(others))]
            dialogue, true_labels = make_dialogue(imaged, other, tongue_rests, rng)
            rows.append({"kind": kind, **evaluate_dialogue(model, dialogue, true_labels)})
    totals = pd.DataFrame(rows).groupby("kind").sum()
    table = totals[["n", "offset correct", "ok"]].copy()
    for label in ("speaker", "other"):
        table[f"{label} %"] = 100 * totals[f"{label} detected"] / totals[f"{label} samples"]
    table["balanced %"] = (table["speaker %"] + table["other %"]) / 2
    print_table("Recall of each speaker's speech time, at the estimated alignment", table)


if __name__ == "__main__":
    main()
