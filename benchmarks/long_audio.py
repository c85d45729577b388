"""Locating silent clips in a recorder's long audio: accuracy, time and memory.

A session is a scene directory as in ``benchmarks.verdicts``, with ``clips/`` and ``recorder.wav``.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr

from benchmarks.corpus import SAMPLE_RATE, Corpus, SpeakerModels, load_fold_models
from benchmarks.measurement import call_in_subprocess, measure_command, print_platform, print_table
from benchmarks.verdicts import is_correct
from sklearn_ultrasync import Utterance
from sklearn_ultrasync.alignment import Estimate, assign_clips
from sklearn_ultrasync.datasets import load_utterances, make_utterances, write_utterances
from sklearn_ultrasync.io import Recorder
from sklearn_ultrasync.metrics import within_tolerance

RECORDER_SAMPLE_RATE = 48_000
FILLER_CLIP_COUNT = 20
#: Pairs of clip count and hours of audio.
SESSION_SIZES = ((50, 3.0), (200, 0.75), (200, 3.0))


def evaluate_session(models: SpeakerModels, directory: Path) -> pd.DataFrame:
    """Estimate each clip with its speaker's held-out model, then assign the clips jointly."""
    recorder_path = directory / "recorder.wav"
    X = load_utterances(directory / "clips", audio=[recorder_path])
    truth = pd.read_csv(directory / "truth.csv")
    # One call for each model, which then embeds the long audio only once.
    estimates_by_index: dict[int, Estimate] = {}
    for _, group in truth.groupby([id(models[speaker]) for speaker in truth["speaker"]]):
        model = models[group["speaker"].iloc[0]]
        group_estimates = model.iter_estimates([X[index] for index in group.index])
        estimates_by_index.update(zip(group.index, group_estimates, strict=True))
    independent_estimates = [estimates_by_index[index] for index in truth.index]

    duration_s = Recorder.open([recorder_path]).duration
    orders = {"in order": truth.index, "shuffled": np.random.default_rng(0).permutation(len(X))}
    rows = []
    with np.load(directory / "truth.npz") as true_times_s:
        for order_name, order in orders.items():
            estimates = assign_clips(independent_estimates, duration_s, [list(order)])
            for clip, kind, estimate in zip(X, truth["kind"], estimates, strict=True):
                correct = is_correct(estimate.time_map, true_times_s[clip.name], clip.fps)
                accepted = estimate.status == "ok"
                rows.append(
                    {
                        "order": order_name,
                        "kind": kind,
                        "n": 1,
                        "correct": correct,
                        "accepted": accepted,
                        "accepted and wrong": accepted and not correct,
                    }
                )
    return pd.DataFrame(rows)


def write_session(clip_count: int, hours: float, directory: Path) -> list[float]:
    """Write silent clips, and audio with their speech evenly spaced among other speech.

    Return the true offset of each clip in ms.
    """
    X = make_utterances(
        clip_count + FILLER_CLIP_COUNT,
        4,
        duration_s=(4, 6),
        offset_range_ms=(0, 0),
        fps=60,
        shape=(32, 48),
        random_state=0,
    )
    signals = [soxr.resample(clip.read_audio(), SAMPLE_RATE, RECORDER_SAMPLE_RATE) for clip in X]
    filler = np.concatenate(signals[clip_count:])
    spacing_samples = round(hours * 3600 * RECORDER_SAMPLE_RATE / clip_count)
    recorder_path = directory / "recorder.wav"
    with soundfile.SoundFile(recorder_path, "w", RECORDER_SAMPLE_RATE, 1, "PCM_16") as file:
        for index, samples in enumerate(signals[:clip_count]):
            file.write(np.concatenate([samples, np.resize(filler, spacing_samples - len(samples))]))
            clip = Utterance(
                X[index].ultrasound, X[index].audio, name=f"{index:04d}", speaker="clips"
            )
            (path,) = write_utterances([clip], directory)
            path.with_suffix(".wav").unlink()
    return [1000 * index * spacing_samples / RECORDER_SAMPLE_RATE for index in range(clip_count)]


def measure_session(clip_count: int, hours: float) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        true_ms = call_in_subprocess(write_session, clip_count, hours, directory)
        options = ["--audio", directory / "recorder.wav", "--output", directory / "report.csv"]
        row = measure_command("sync", directory / "clips", *options)
        report = pd.read_csv(directory / "report.csv")
    correct = within_tolerance(true_ms, report["offset_ms"])
    row["accepted and correct"] = (correct & (report["action"] == "correct")).sum()
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths", type=Path, nargs="*", help="CORPUS FOLDS SESSION...; none for time and memory"
    )
    paths = parser.parse_args().paths
    if paths:
        corpus_directory, models_directory, *sessions = paths
        models = load_fold_models(Corpus.load(corpus_directory), models_directory)
        results = pd.concat(evaluate_session(models, directory) for directory in sessions)
        print_table("Sessions", results.groupby(["order", "kind"]).sum())
    else:
        print_platform()
        rows = {
            f"{clip_count} clips in {hours} h": measure_session(clip_count, hours)
            for clip_count, hours in SESSION_SIZES
        }
        print_table("The whole command, on 48 kHz audio", pd.DataFrame(rows).T, 2)


if __name__ == "__main__":
    main()
