"""The time from files to an offset for one recording, against the paper's search loop."""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from skimage.measure import block_reduce

from benchmarks.measurement import measure_time, print_platform, print_table
from sklearn_ultrasync import OffsetPredictor, Utterance, load_model
from sklearn_ultrasync.datasets import load_utterances, make_utterances, write_utterances
from sklearn_ultrasync.preprocessing import SAMPLE_RATE, compute_mfcc, make_htk_mel_bank

ROUND_COUNT = 7
# The preprocessing of Eshky et al. (2019).
FRAME_STRIDE = 5
FRAMES_PER_WINDOW = 5
STEPS_PER_WINDOW = 20
MEL_COUNT = 26
MFCC_COUNT = 13

type Predict = Callable[[list[Utterance]], object]


def run_paper_search(released: OffsetPredictor, X: list[Utterance]) -> float:
    """Return the best of the paper's 24 candidate offsets for one recording, in ms.

    As the paper describes, each candidate is preprocessed and embedded separately. This baseline
    uses the package's MFCC routine and layers, so it is faster than a port of the authors' code.
    """
    (utterance,) = X
    network = released.pipeline_[-1].module_
    mel_bank = make_htk_mel_bank(MEL_COUNT)
    all_frames = utterance.read_frames()
    all_samples = utterance.read_audio()
    window_span = FRAME_STRIDE * FRAMES_PER_WINDOW
    step_s = FRAME_STRIDE / utterance.fps / (STEPS_PER_WINDOW / FRAMES_PER_WINDOW)
    distances = []
    for candidate_ms in released.training_bins_ms_:
        samples = all_samples[round(candidate_ms / 1000 * SAMPLE_RATE) :]
        frame_count = min(len(all_frames), int(len(samples) / SAMPLE_RATE * utterance.fps))
        window_count = frame_count // window_span
        frames = all_frames[: window_span * window_count : FRAME_STRIDE]
        frames = block_reduce(frames, (1, 1, 3), np.max)
        starts = np.arange(STEPS_PER_WINDOW * window_count) * round(step_s * SAMPLE_RATE)
        mfcc = compute_mfcc(samples, starts, 2 * step_s, mel_bank, MFCC_COUNT)
        with torch.inference_mode():
            frame_windows = torch.tensor(frames).float().unflatten(0, (-1, FRAMES_PER_WINDOW))
            mfcc_windows = torch.tensor(mfcc).unflatten(0, (-1, 1, STEPS_PER_WINDOW))
            difference = network.ultrasound(frame_windows) - network.audio(mfcc_windows)
        distances.append(float(torch.linalg.vector_norm(difference, dim=1).mean()))
    return float(released.training_bins_ms_[np.argmin(distances)])


def measure_prediction(predict: Predict, path: Path, repeat_count: int) -> float:
    return measure_time(lambda: predict(load_utterances(path)), repeat_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", default="ultrasync-2019", help="the authors' weights")
    released = load_model(parser.parse_args().released)
    print_platform()
    X = make_utterances(
        1, 1, duration_s=(8, 8), offset_range_ms=(490, 490), shape=(63, 412), random_state=7
    )
    methods: list[tuple[str, Predict, int]] = [
        ("paper's loop", partial(run_paper_search, released), 1),
        ("released weights", released.predict, 3),
        ("correlation", load_model("correlation").predict, 31),
        ("bundled model", load_model().predict, 31),
    ]
    durations_s = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        (path,) = write_utterances(X, directory)
        # The methods are interleaved, so that changes in the machine's load affect all of them.
        for _ in range(ROUND_COUNT):
            for name, predict, repeat_count in methods:
                durations_s[name].append(measure_prediction(predict, path, repeat_count))
    median_s = pd.DataFrame(durations_s).median()
    table = {"ms": 1000 * median_s, "times faster": median_s["paper's loop"] / median_s}
    print_table("8 s of 63 x 412 frames at 121.5 fps, from the page cache", table)


if __name__ == "__main__":
    main()
