"""Small projects whose frames show their own index, and point files for them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sklearn_ultrasync import Utterance, load_model
from sklearn_ultrasync.datasets import load_utterances, write_utterances
from sklearn_ultrasync.io import Interval, write_tiers
from sklearn_ultrasync.report import decide, synchronise

FPS = 50
FRAME_COUNT = 100
FRAME_SHAPE = (16, 32)
SAMPLE_RATE_HZ = 16000
STORED_OFFSET_MS = 100
DECIDED_OFFSET_MS = 400
CLICK_TIME_S = 1.0
#: At the decided offset, the first precedes the ultrasound, and the others have frames 25, 35, 70.
PHONES = [
    Interval(0.1, 0.3, "s"),
    Interval(0.8, 1.0, "k"),
    Interval(1.0, 1.2, "@"),
    Interval(1.7, 1.9, "k"),
]
WORDS = [Interval(0.8, 1.2, "car")]
SPLINE_HEADER = [
    "Client Surname, given names",
    "Date and time of recording",
    "Time of sample in recording",
    "Prompt",
    'Number of points of spline "Tongue"',
    'R mm values of spline "Tongue"',
    'Angle values of spline "Tongue"',
    'Confidence values of spline "Tongue"',
]


def get_grey_level(frame_index):
    return 20 + 2 * frame_index


def write_recording(directory, speaker="s1", name="a", seed=0, prompt="say car again"):
    """Write an export with a TextGrid. Its audio is quiet noise with one click."""
    levels = get_grey_level(np.arange(FRAME_COUNT)).astype(np.uint8)
    frames = np.tile(levels[:, None, None], (1, *FRAME_SHAPE))
    audio = np.random.default_rng(seed).normal(0, 0.01, 2 * SAMPLE_RATE_HZ)
    audio[round(CLICK_TIME_S * SAMPLE_RATE_HZ)] = 0.9
    utterance = Utterance.from_arrays(
        frames, FPS, audio, SAMPLE_RATE_HZ, offset_ms=STORED_OFFSET_MS
    )
    utterance = replace(utterance, speaker=speaker, name=name, prompt=prompt)
    (path,) = write_utterances([utterance], directory)
    write_tiers(path.with_suffix(".TextGrid"), {"words": WORDS, "phones": PHONES}, 2)
    return path


def write_report(directory, decisions=None, **options):
    """Synchronise `directory`, and decide as given or else on `DECIDED_OFFSET_MS` for all."""
    report = directory.parent / "report.csv"
    X = load_utterances(directory, **options)
    synchronise(load_model(), X, report, options={"root": str(directory)} | options)
    decide(report, decisions or {each.path: f"offset {DECIDED_OFFSET_MS} ms" for each in X})
    return report


def read_table(path):
    return pd.read_csv(path, keep_default_na=False, na_values={"frame": "", "time_s": ""})


def make_spline_rows(frames, date="9/20/2016 4:15:06 PM", prompt="say car again"):
    """Return rows of two points, of which the first is straight up at a radius of its frame."""
    return [
        [
            "Doe, Jane",
            date,
            f"{STORED_OFFSET_MS / 1000 + frame / FPS:.4f}",
            prompt,
            2,
            frame,
            10,
            0,
            np.pi / 2,
            100,
            50,
        ]
        for frame in frames
    ]


def write_splines(path, rows, header=SPLINE_HEADER):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = ["\t".join(map(str, cells)) for cells in (header, *rows)]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def write_deeplabcut(path, indices=range(FRAME_COUNT), y=7):
    """Write one point whose x is the number of its row."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = ["scorer,DLC_net,DLC_net,DLC_net", "bodyparts,tip,tip,tip", "coords,x,y,likelihood"]
    lines += [f"{index},{number},{y},0.9" for number, index in enumerate(indices)]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path
