"""The bundled gesture recipe on held-out speakers, from prompts alone, and the command's speed."""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
from pocketsphinx import Decoder

from benchmarks.corpus import Corpus, SpeakerModels, load_fold_models
from benchmarks.measurement import ULTRASYNC_COMMAND, measure_time, print_platform, print_table
from sklearn_ultrasync import Utterance
from sklearn_ultrasync.audit import time_map_of
from sklearn_ultrasync.datasets import PHONE_GESTURES, crop_utterance, load_gestures
from sklearn_ultrasync.gestures import (
    UNSURE,
    GestureClassifier,
    align_phones,
    find_attempts,
    predict_intervals,
    split_words,
)
from sklearn_ultrasync.io import Interval, read_labels

# A velar-free segment has this margin to the nearest velar, and this minimum duration.
VELAR_MARGIN_S = 0.15
MIN_SEGMENT_S = 1.5
CALIBRATION_BIN_COUNT = 10
#: Simulates velar fronting. A real /k/ becomes a /g/, so that every aligned K lies over a /t/.
PHONE_SUBSTITUTIONS = {"T": "K", "K": "G"}

type SpeakerClassifiers = Mapping[str, GestureClassifier]


def read_phones(utterance: Utterance) -> list[Interval]:
    assert utterance.path
    return read_labels(utterance.path.with_suffix(".TextGrid"))


def classify_frames(classifier: GestureClassifier, utterance: Utterance) -> pd.DataFrame:
    """Classify the middle half of every phone, as recorded and mirrored."""
    frames, phones, _ = load_gestures([utterance], labels=read_phones)
    y = np.array([PHONE_GESTURES[phone] for phone in phones])
    probabilities = classifier.predict_proba(frames)
    mirrored_probabilities = classifier.predict_proba(frames[:, :, ::-1])
    likelihoods = probabilities / classifier.class_prior_
    columns = {
        "gesture": y,
        "correct": classifier.classes_[probabilities.argmax(axis=1)] == y,
        "correct_uniform_prior": classifier.classes_[likelihoods.argmax(axis=1)] == y,
        "correct_mirrored": classifier.classes_[mirrored_probabilities.argmax(axis=1)] == y,
        "probability": probabilities.max(axis=1),
        "confident": probabilities.max(axis=1) >= classifier.min_probability,
    }
    return pd.DataFrame(columns)


def compute_frame_metrics(X: list[Utterance], classifiers: SpeakerClassifiers) -> pd.Series:
    rows = pd.concat(classify_frames(classifiers[clip.speaker], clip) for clip in X)
    bins = (CALIBRATION_BIN_COUNT * rows["probability"]).astype(int)
    bin_errors = (rows["correct"] - rows["probability"]).groupby(bins).sum()
    class_recalls = rows.groupby("gesture")["correct_uniform_prior"].mean()
    metrics = {
        "accuracy": rows["correct"].mean(),
        "accuracy, mirrored": rows["correct_mirrored"].mean(),
        "balanced accuracy, uniform prior": class_recalls.mean(),
        "confident": rows["confident"].mean(),
        "accuracy when confident": rows["correct"][rows["confident"]].mean(),
        "expected calibration error": bin_errors.abs().sum() / len(rows),
    }
    return 100 * pd.Series(metrics)


def substitute_phones(dictionary: Decoder, prompt: str) -> dict[str, str]:
    """Return the pronunciations of the words of `prompt` that PHONE_SUBSTITUTIONS changes."""
    pronunciations = {}
    for word in split_words(prompt):
        phones = dictionary.lookup_word(word).split()
        substituted = [PHONE_SUBSTITUTIONS.get(phone, phone) for phone in phones]
        if substituted != phones:
            pronunciations[word] = " ".join(substituted)
    return pronunciations


def iter_attempts(
    X: list[Utterance], models: SpeakerModels, classifiers: SpeakerClassifiers
) -> Iterator[dict[str, str]]:
    """Synchronise, align and classify: first with the true prompt, then with substituted phones."""
    dictionary = Decoder(lm=None, loglevel="FATAL")
    for utterance in X:
        row = models[utterance.speaker].estimate([utterance]).iloc[0]
        if row["action"] == "check":
            print(f"{utterance.name} is skipped: {row['reason']}")
            continue
        classifier = classifiers[utterance.speaker]
        time_map = time_map_of(row, utterance.fps)
        for attempt in find_attempts(classifier, utterance, time_map=time_map):
            yield {"kind": attempt.target, "gesture": attempt.gesture}
        pronunciations = substitute_phones(dictionary, utterance.prompt)
        phones = align_phones(
            utterance, pronunciations=pronunciations, time_map=time_map, quick=True
        )
        for attempt in find_attempts(classifier, utterance, "K", phones=phones, time_map=time_map):
            yield {"kind": "K over T", "gesture": attempt.gesture}


def compute_attempt_metrics(attempts: pd.DataFrame) -> pd.DataFrame:
    kinds = attempts["kind"]
    is_confident = attempts["gesture"] != UNSURE
    is_correct = attempts["gesture"] == np.where(kinds == "K", "velar", "alveolar")
    accuracy = is_correct[is_confident].groupby(kinds[is_confident]).mean()
    columns = {
        "n": attempts.groupby("kind").size(),
        "confident %": 100 * is_confident.groupby(kinds).mean(),
        "accuracy when confident %": 100 * accuracy,
    }
    table = pd.DataFrame(columns, dtype=float)
    table.loc["K and T, balanced"] = table.loc[["K", "T"]].mean()
    table.loc["K and T, balanced", "n"] = table.loc[["K", "T"], "n"].sum()
    return table


def iter_velar_free_spans(utterance: Utterance) -> Iterator[tuple[float, float]]:
    """Yield the start and end, in audio seconds, of each imaged segment without a velar."""
    phones = read_phones(utterance)
    velars = [phone for phone in phones if PHONE_GESTURES[phone.label] == "velar"]
    starts_s = [phones[0].start, *(phone.end + VELAR_MARGIN_S for phone in velars)]
    ends_s = [*(phone.start - VELAR_MARGIN_S for phone in velars), phones[-1].end]
    ultrasound_start_s = (utterance.offset_ms or 0) / 1000
    ultrasound_end_s = ultrasound_start_s + len(utterance.read_frames()) / utterance.fps
    for start_s, end_s in zip(starts_s, ends_s, strict=True):
        start_s = max(start_s, ultrasound_start_s)
        end_s = min(end_s, ultrasound_end_s)
        if end_s - start_s >= MIN_SEGMENT_S:
            yield start_s, end_s


def measure_false_velars(X: list[Utterance], classifiers: SpeakerClassifiers) -> None:
    """Classify each velar-free segment as a separate recording."""
    total_s = 0.0
    velar_s = 0.0
    for utterance in X:
        for start_s, end_s in iter_velar_free_spans(utterance):
            segment = crop_utterance(utterance, (start_s, end_s), (start_s, end_s))
            for interval in predict_intervals(classifiers[utterance.speaker], segment):
                if interval.label == "velar":
                    velar_s += interval.end - interval.start
            total_s += end_s - start_s
    print(f"\nOf {total_s:.0f} s without velars, {velar_s / total_s:.1%} is labelled velar.")


def get_child_cpu_time() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure_speed(X: list[Utterance], count: int, job_count: int) -> None:
    """Time the whole command, start-up included, on copies without their phone labels."""
    with tempfile.TemporaryDirectory() as scratch:
        audio_s = 0.0
        for index, utterance in enumerate(islice(cycle(X), count)):
            assert utterance.path
            directory = Path(scratch, "in", f"{index:03d}")
            directory.mkdir(parents=True)
            for suffix in (".ult", ".param", ".wav", ".txt"):
                shutil.copy(utterance.path.with_suffix(suffix), directory)
            audio_s += utterance.audio.duration
        output = f"{scratch}/attempts.csv"
        command = [*ULTRASYNC_COMMAND, "gestures", f"{scratch}/in"]
        command += ["--output", output, "--jobs", str(job_count)]
        initial_cpu_s = get_child_cpu_time()
        wall_s = measure_time(partial(subprocess.run, command, check=True, capture_output=True))
        cpu_s = get_child_cpu_time() - initial_cpu_s
        attempt_count = len(pd.read_csv(output))
    print_platform()
    print(f"{count} recordings, {audio_s:.0f} s of audio, {attempt_count} attempts:")
    print(f"{wall_s:.1f} s with {job_count} job(s), {audio_s / wall_s:.0f} times real time")
    print(f"{cpu_s:.1f} s of CPU, {audio_s / cpu_s:.0f} times real time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--folds", type=Path, help="from scripts.train_gestures")
    parser.add_argument(
        "--sync-folds", type=Path, help="from scripts.train_bundled; default: --folds"
    )
    parser.add_argument("--speed", type=int, nargs="?", const=100, metavar="RECORDINGS")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    corpus = Corpus.load(arguments.corpus)
    X = [utterance for utterance in corpus.recorded if utterance.prompt]
    if arguments.folds:
        classifiers = load_fold_models(corpus, arguments.folds, prefix="gestures")
        models = load_fold_models(corpus, arguments.sync_folds or arguments.folds)
        print_table("Frames of all phones (%)", compute_frame_metrics(X, classifiers))
        attempts = pd.DataFrame(iter_attempts(X, models, classifiers))
        print_table("Attempts, from prompts alone", compute_attempt_metrics(attempts))
        print_table("Confusion matrix", pd.crosstab(attempts["kind"], attempts["gesture"]))
        measure_false_velars(X, classifiers)
    if arguments.speed:
        measure_speed(X, arguments.speed, arguments.jobs)


if __name__ == "__main__":
    main()
