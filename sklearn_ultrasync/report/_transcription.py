"""The labels and words of a recording: from its label file, or else aligned from its prompt."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..datasets import LabelFinder
from ..exceptions import RecordingError
from ..gestures import align_prompt
from ..io import (
    INTERVAL_TIER,
    LABEL_SUFFIXES,
    DirectoryListing,
    Interval,
    Tier,
    get_recorder,
    read_tiers,
    select_intervals,
)
from ..predictor import OffsetPredictor
from ._timeline import Timeline

WORD_TIER_NAMES = ("words", "word", "ort", "ort-mau")
_PROMPT_PUNCTUATION = ' .,;:!?"\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}'
#: A recorder's label file serves many consecutive clips, and a clip can span two such files.
_CACHED_FILE_COUNT = 2


class LabelFile(NamedTuple):
    """A label file of a recording.

    Attributes
    ----------
    path : pathlib.Path
        The file.
    tiers : list of io.Tier
        Its content.
    start_s : float
        The time on the recording's timeline of the file's time 0.
    is_shared : bool
        Whether it labels a recorder's audio, and so other clips too.
    """

    path: Path
    tiers: list[Tier]
    start_s: float = 0.0
    is_shared: bool = False


class Transcription(NamedTuple):
    """The labels of a recording, sorted by their time on its timeline.

    Attributes
    ----------
    intervals : list of io.Interval
        Those of the selected tier.
    words : list of io.Interval
        Empty if they are unknown.
    is_model_labelled : bool
        Whether they come from the prompt aligner.
    """

    intervals: Sequence[Interval] = ()
    words: Sequence[Interval] = ()
    is_model_labelled: bool = False

    def find_word(self, time_s: float) -> str:
        """Return the word at an audio time, or an empty string."""
        index = bisect_right(self.words, time_s, key=attrgetter("start")) - 1
        return self.words[index].label if index >= 0 and time_s <= self.words[index].end else ""


class LabelFileReader:
    """Finds and reads the label files of recordings, listing each directory once."""

    def __init__(self) -> None:
        self._corpus_finder = LabelFinder()
        self._get_listing = lru_cache(DirectoryListing)
        self._read_tiers = lru_cache(_CACHED_FILE_COUNT)(read_tiers)

    def read_files(self, timeline: Timeline) -> list[LabelFile]:
        """Return the label files of the recorder's audio around a clip, or else its own file."""
        shared_files = self._read_recorder_files(timeline)
        path = None if shared_files else self._find_own_file(timeline)
        return [LabelFile(path, self._read_tiers(path))] if path else shared_files

    def _find_sidecar(self, directory: Path, stem: str) -> Path | None:
        return self._get_listing(directory).find(stem, *LABEL_SUFFIXES)

    def _find_own_file(self, timeline: Timeline) -> Path | None:
        """Search by the recording's name, by its audio tracks' names, and in UltraSuite's tree."""
        utterance = timeline.utterance
        if not utterance.path:
            return None
        stems = [utterance.name, *(path.stem for path in utterance.audio.paths)]
        sidecars = (self._find_sidecar(utterance.path.parent, stem) for stem in stems)
        return next(filter(None, sidecars), None) or self._corpus_finder.find(utterance)

    def _read_recorder_files(self, timeline: Timeline) -> list[LabelFile]:
        recorder = get_recorder(timeline.utterance)
        if recorder is None:
            return []
        clip_start_s, clip_end_s = _get_frame_range(timeline)
        origin_s = recorder.get_file_start(timeline.row["audio"])
        files = []
        for audio in recorder.files:
            start_s = recorder.get_file_start(str(audio.path)) - origin_s
            path = self._find_sidecar(audio.path.parent, audio.path.stem)
            if path and start_s < clip_end_s and clip_start_s < start_s + audio.duration:
                files.append(LabelFile(path, self._read_tiers(path), start_s, is_shared=True))
        return files


def _get_frame_range(timeline: Timeline) -> tuple[float, float]:
    """Return the audio times at which the first frame starts and the last one ends."""
    times_s = timeline.frame_times_s
    return np.nanmin(times_s) - timeline.period_s / 2, np.nanmax(times_s) + timeline.period_s / 2


def shift_intervals(intervals: Iterable[Interval], shift_s: float) -> list[Interval]:
    """Return `intervals` with `shift_s` added to each time."""
    if not shift_s:
        return list(intervals)
    return [
        Interval(round(start + shift_s, 6), round(end + shift_s, 6), label)
        for start, end, label in intervals
    ]


def select_transcription(
    timeline: Timeline, files: Sequence[LabelFile], tier: str | None = None
) -> Transcription:
    """Return a tier of a recording's label files, with their words.

    Of a recorder's labels, a clip gets those whose midpoint is between its first and last frame.
    Without a word tier, a prompt of one word is the word of every label.
    """
    intervals: list[Interval] = []
    words: list[Interval] = []
    for file in files:
        selected = shift_intervals(select_intervals(file.path, file.tiers, tier), file.start_s)
        if get_recorder(timeline.utterance) is not None:
            selected = _select_clip_intervals(timeline, file, selected)
        intervals += selected
        words += shift_intervals(_select_words(file), file.start_s)
    prompt_words = timeline.utterance.prompt.strip(_PROMPT_PUNCTUATION).split()
    if not words and len(prompt_words) == 1:
        words = [Interval(-np.inf, np.inf, prompt_words[0])]
    return Transcription(sorted(intervals), sorted(words))


def _select_clip_intervals(
    timeline: Timeline, file: LabelFile, intervals: list[Interval]
) -> list[Interval]:
    """Return a clip's part of a recorder's labels, or check the clock of the clip's own labels."""
    if file.is_shared:
        start_s, end_s = _get_frame_range(timeline)
    else:
        start_s = timeline.audio_start_s
        end_s = start_s + timeline.audio_duration_s
    inside = [each for each in intervals if start_s <= (each.start + each.end) / 2 <= end_s]
    if inside != intervals and not file.is_shared:
        raise RecordingError(
            f"{file.path}: its labels must be on the clock of the recorder's audio, within "
            f"{start_s:.1f} to {end_s:.1f} s. Or label that audio, in a file with its name."
        )
    return inside


def _select_words(file: LabelFile) -> list[Interval]:
    names = [
        tier.name
        for tier in file.tiers
        if tier.kind == INTERVAL_TIER and tier.name.lower() in WORD_TIER_NAMES
    ]
    return select_intervals(file.path, file.tiers, names[0]) if names else []


def align_transcription(
    timeline: Timeline, model: OffsetPredictor | None = None, *, quick: bool = False
) -> Transcription:
    """Return the model-labelled phones and words of a recording's prompt.

    See :func:`~sklearn_ultrasync.gestures.align_phones` for `model`, `quick` and the errors.
    """
    utterance, time_map = timeline.crop_audio()
    start_s = timeline.audio_start_s
    aligned = align_prompt(utterance, time_map=time_map, model=model, quick=quick)
    phones = [phone for word in aligned for phone in word.phones]
    words = [Interval(word.start, word.end, word.label) for word in aligned]
    return Transcription(
        shift_intervals(phones, start_s), shift_intervals(words, start_s), is_model_labelled=True
    )
