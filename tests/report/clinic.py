"""A project of tiny recordings with an instant model, and a spreadsheet that stays open."""

import csv
import io
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from sklearn_ultrasync import OffsetPredictor, Utterance, load_model
from sklearn_ultrasync.alignment import Estimate
from sklearn_ultrasync.datasets import load_utterances, write_utterances
from sklearn_ultrasync.io import get_recorder
from sklearn_ultrasync.report import apply_report, read_report, synchronise
from sklearn_ultrasync.review import Review

ESTIMATED_MS = 200.0
#: The stored offset, and whether the estimate is confident, by prompt. The actions are in order.
RECORDINGS = {"in": (200, True), "out": (0, True), "cat": (0, False), "dog": (0, False)}
ACTIONS = ["keep", "correct", "check", "check"]


class InstantPredictor(OffsetPredictor):
    """Always finds ESTIMATED_MS, and is confident if the first pixel is bright."""

    #: Shared by all instances, because the model's own state is part of the cache key.
    estimate_count = 0
    before_estimate = None

    def iter_estimates(self, X):
        for utterance in X:
            if InstantPredictor.before_estimate:
                InstantPredictor.before_estimate()
            InstantPredictor.estimate_count += 1
            is_confident = utterance.read_frames()[0, 0, 0] > 0
            yield Estimate(
                ESTIMATED_MS,
                0.99 if is_confident else 0.5,
                "ok" if is_confident else "uncertain",
                sound=utterance.audio.channel_names[0],
                audio=str(utterance.audio.files[-1].path) if get_recorder(utterance) else "",
                seconds=(1.0, 2.0),
                tolerance_ms=self._check_tolerance(),
            )


@cache
def _load_fitted_model():
    return load_model("correlation")


def make_instant_model(**parameters):
    return InstantPredictor(**parameters)._copy_fitted_attributes(_load_fitted_model())


def write_recording(path, prompt, seed):
    """Write or replace an export of random signals."""
    rng = np.random.default_rng(seed)
    stored_ms, is_confident = RECORDINGS[prompt]
    frames = rng.integers(256, size=(20, 8, 8), dtype=np.uint8)
    frames[0, 0, 0] = is_confident
    audio = rng.uniform(-0.5, 0.5, 16000)
    utterance = Utterance.from_arrays(
        frames, 20, audio, 8000, offset_ms=stored_ms, name=path.stem, prompt=prompt
    )
    for file in path.parent.glob(f"{path.stem}.*"):
        file.unlink()
    write_utterances([utterance], path.parent)


def write_image_sequence(directory):
    """Write numbered images, with the audio of a recording inside their directory."""
    write_recording(directory / "audio.ult", "cat", seed=9)
    for suffix in (".ult", ".param", ".txt"):
        (directory / f"audio{suffix}").unlink()
    for index in range(16):
        Image.new("L", (32, 32), 10 + index).save(directory / f"{index:02d}.png")


def rename_recording(path, new_path):
    new_path.parent.mkdir(parents=True, exist_ok=True)
    for file in list(path.parent.glob(f"{path.stem}.*")):
        file.rename(new_path.with_suffix(file.suffix))


class Clinic:
    """A directory with ``recordings``, ``report.csv`` and the data set ``set``."""

    def __init__(self, directory):
        self.directory = Path(directory)

    @classmethod
    def create(cls, directory):
        clinic = cls(directory)
        for index, prompt in enumerate(RECORDINGS):
            write_recording(clinic.recordings / f"s{index // 2}" / f"{index}.ult", prompt, index)
        return clinic

    @property
    def recordings(self):
        return self.directory / "recordings"

    @property
    def report(self):
        return self.directory / "report.csv"

    @property
    def store(self):
        return self.directory / ".report.csv.sqlite"

    @property
    def data_set(self):
        return self.directory / "set"

    def get_path(self, prompt):
        (utterance,) = (each for each in load_utterances(self.recordings) if each.prompt == prompt)
        return utterance.path

    def sync(self, directory=None, **parameters):
        directory = directory or self.recordings
        options = {"root": directory, "directories": [directory]}
        model = make_instant_model(**parameters)
        return synchronise(model, load_utterances(directory), self.report, options=options)

    def sync_until_interrupt(self, estimate_count, **parameters):
        """Run until a KeyboardInterrupt after `estimate_count` estimates; return if it came."""
        limit = InstantPredictor.estimate_count + estimate_count

        def interrupt():
            if InstantPredictor.estimate_count == limit:
                raise KeyboardInterrupt

        InstantPredictor.before_estimate = interrupt
        try:
            self.sync(**parameters)
        except KeyboardInterrupt:
            return True
        finally:
            InstantPredictor.before_estimate = None
        return False

    def make_review(self):
        options = {"root": self.recordings, "directories": [self.recordings]}
        X = load_utterances(self.recordings)
        return Review(make_instant_model(), X, self.report, options=options)

    def apply(self):
        return apply_report(self.report, self.data_set)

    def read_cells(self, column):
        """Return the merged cells of a column by prompt."""
        report = read_report(self.report)
        return dict(zip(report["prompt"], report[column], strict=True))


class Spreadsheet:
    """The CSV file as it was when it was opened. Each save writes all of its cells again."""

    def __init__(self, path):
        self.path = path
        text = io.StringIO(path.read_text(encoding="utf-8-sig"), newline="")
        reader = csv.DictReader(text, delimiter=";" if "path;" in text.getvalue() else ",")
        self.rows = {row["prompt"]: row for row in reader}
        self.columns = list(reader.fieldnames)

    def set_cell(self, prompt, column, text):
        if column not in self.columns:
            self.columns.append(column)
        self.rows[prompt][column] = text
        return self

    def save(self, encoding="utf-8"):
        with self.path.open("w", encoding=encoding, errors="replace", newline="") as file:
            writer = csv.DictWriter(file, self.columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(self.rows.values())
