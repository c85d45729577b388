"""Find and classify attempts at target phones: a table, a summary and TextGrids."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator

from ..alignment import TimeMap
from ..audit import ReadOnlyRow, Row, get_recording_path, is_settled
from ..correction import OutputItem, OutputSpec, write_outputs
from ..exceptions import RecordingError
from ..gestures import UNSURE, Attempt, check_targets, find_attempts, predict_intervals
from ..io import FileWriters, Interval, write_tiers
from ..predictor import OffsetPredictor
from ..progress import track_progress
from ..utterance import Utterance
from ._batch import synchronise
from ._project import Project, open_project
from ._timeline import NO_FRAME, Timeline
from ._transcription import (
    LabelFileReader,
    align_transcription,
    select_transcription,
    shift_intervals,
)

_ATTEMPT_COLUMNS = (
    "path",
    "target",
    "start_s",
    "end_s",
    "gesture",
    "probability",
    "speaker",
    "session",
    "word",
    "frame",
    "model",
    "version",
)
CAUTION = (
    "This is an aid, not an assessment. Its accuracy on disordered speech has not been measured. "
    "Look at the pictures before you rely on a count."
)


class Finding(NamedTuple):
    """The attempts and phones of one recording.

    Attributes
    ----------
    attempts : list of gestures.Attempt
        In order of time.
    phones : list of io.Interval
        From a label file, or else model-labelled.
    time_map : alignment.TimeMap or None
        The audio time of the frames.
    skipped : str
        Why the recording was skipped; empty if it was not.
    midpoint_frames : list of int or None
        The stored frame at the midpoint of each attempt, as in ``tokens.csv``.
    """

    attempts: Sequence[Attempt] = ()
    phones: Sequence[Interval] = ()
    time_map: TimeMap | None = None
    skipped: str = ""
    midpoint_frames: Sequence[int | None] = ()


@dataclass(frozen=True)
class Assessment:
    """The result of :func:`assess_gestures`.

    Attributes
    ----------
    X : list of Utterance
        The recordings.
    report : pandas.DataFrame
        Their synchronisation.
    findings : list of Finding
        One for each recording.
    classifier : classifier
        The classifier of the attempts.
    """

    X: Sequence[Utterance]
    report: pd.DataFrame
    findings: list[Finding]
    classifier: BaseEstimator

    @property
    def attempts(self) -> pd.DataFrame:
        """A row for each attempt, as in ``attempts.csv``."""
        rows = []
        recordings = zip(self.X, self.report.to_dict("records"), self.findings, strict=True)
        for utterance, row, finding in recordings:
            cells = row | {"speaker": utterance.speaker, "session": utterance.session}
            for attempt, frame in zip(finding.attempts, finding.midpoint_frames, strict=True):
                rows.append(cells | attempt._asdict() | {"frame": frame})
        return pd.DataFrame(rows, columns=list(_ATTEMPT_COLUMNS)).astype({"frame": "Int64"})

    @property
    def skipped(self) -> list[str]:
        """A sentence for each recording that was skipped, with its name and the cause."""
        return [finding.skipped for finding in self.findings if finding.skipped]

    def sessions(self) -> dict[str, list[int]]:
        """Group the recordings by recording session.

        Returns
        -------
        dict of str to list of int
            The indices in `X` of each session, by the path of its directory.
        """
        indices_by_session: dict[str, list[int]] = {}
        for index, utterance in enumerate(self.X):
            if utterance.path:
                name = str(utterance.path.parent)
            else:
                name = "/".join(filter(None, (utterance.group, utterance.session)))
            indices_by_session.setdefault(name, []).append(index)
        return indices_by_session

    def counts(self, indices: Sequence[int]) -> dict[str, dict[str, int]]:
        """Count the gestures of each target.

        Parameters
        ----------
        indices : sequence of int
            The recordings to count, as indices in `X`.

        Returns
        -------
        dict of str to dict of str to int
            By target and then by gesture, in descending order with ``unsure`` last.
        """
        attempts = [attempt for index in indices for attempt in self.findings[index].attempts]
        counts = {}
        for target in sorted({attempt.target for attempt in attempts}):
            gestures = Counter(attempt.gesture for attempt in attempts if attempt.target == target)
            counts[target] = dict(gestures.most_common())
            if UNSURE in gestures:
                counts[target][UNSURE] = counts[target].pop(UNSURE)
        return counts

    def summary(self) -> str:
        """Describe the counts of each recording session.

        Returns
        -------
        str
            A line for each session and target, then the totals and a caution.
        """
        lines = []
        for name, indices in self.sessions().items():
            for target, counts in self.counts(indices).items():
                count_text = ", ".join(f"{count} {gesture}" for gesture, count in counts.items())
                lines.append(f"{name}: {target} was {count_text}")
        lines.append(
            f"Attempts: {len(self.attempts)}. Recordings: {len(self.X)}, "
            f"of which skipped: {len(self.skipped)}."
        )
        lines.append(CAUTION)
        return "\n".join(lines)


def assess_gestures(
    model: OffsetPredictor,
    classifier: BaseEstimator,
    X: Sequence[Utterance],
    targets: Sequence[str] = ("K", "T"),
    *,
    report: str | os.PathLike[str] | Project | None = None,
    progress: bool = False,
) -> Assessment:
    """Synchronise recordings, find each attempt at the targets, and classify its gesture.

    Phones come from a label file beside a recording, or else from its prompt. A recording is
    skipped, with the reason, if it is discarded, if its synchronisation is uncertain, or if its
    phones cannot be found.

    Parameters
    ----------
    model : OffsetPredictor
        Estimates the offsets. Its ``n_jobs`` also applies to classification.
    classifier : classifier
        Such as ``load_model("gestures")``.
    X : list of Utterance
        The recordings.
    targets : sequence of str, default=("K", "T")
        ARPAbet phones.
    report : path-like or Project, optional
        A report whose estimates and decisions hold for the recordings that it lists. Those are
        read as the report read them. Only the others are synchronised with `model`.
    progress : bool, default=False
        Show progress bars.

    Returns
    -------
    Assessment
        Its ``attempts`` is the table.

    See Also
    --------
    write_attempts_page, write_attempt_textgrids
    sklearn_ultrasync.gestures.find_attempts : The same for one synchronised recording.
    """
    target_phones = check_targets(targets)
    project = report if report is None or isinstance(report, Project) else open_project(report)
    X = _reload_recordings(project, X) if project else X
    rows = _get_rows(model, X, project, progress)
    jobs = (
        delayed(_assess_recording)(model, classifier, utterance, row, target_phones)
        for utterance, row in zip(X, rows, strict=True)
    )
    results = Parallel(model.n_jobs, return_as="generator")(jobs)
    findings = list(track_progress(results, len(X), "Classifying", enabled=progress))
    return Assessment(X, pd.DataFrame(rows), findings, classifier)


def _reload_recordings(project: Project, X: Sequence[Utterance]) -> list[Utterance]:
    """Read the listed recordings with the report's options, such as its recorder and its fan."""
    paths = set(map(get_recording_path, X))
    listed_rows = [row for row in project.rows if row["path"] in paths]
    reloaded = {row["path"]: each for row, each, _ in project.iter_recordings(listed_rows)}
    return [reloaded.get(get_recording_path(utterance)) or utterance for utterance in X]


def _get_rows(
    model: OffsetPredictor, X: Sequence[Utterance], project: Project | None, progress: bool
) -> list[Row]:
    """Return each recording's row in `project`, or else a new one from `model`."""
    rows = project.find_rows(X) if project else [None] * len(X)
    unlisted = [utterance for utterance, row in zip(X, rows, strict=True) if row is None]
    new_rows = []
    if unlisted:
        new_rows = synchronise(model, unlisted, progress=progress).report.to_dict("records")
    remaining_rows = iter(new_rows)
    return [row or next(remaining_rows) for row in rows]


def _get_skip_reason(row: ReadOnlyRow) -> str:
    if is_settled(row):
        return ""
    if row["decision"]:
        return f"{row['path']}: it was discarded."
    if row["status"] == "error":
        return row["reason"]
    return f"{row['path']}: its synchronisation is unsure. {row['reason']}".strip()


def _assess_recording(
    model: OffsetPredictor,
    classifier: BaseEstimator,
    utterance: Utterance,
    row: ReadOnlyRow,
    targets: list[str],
) -> Finding:
    skip_reason = _get_skip_reason(row)
    if skip_reason:
        return Finding(skipped=skip_reason)
    try:
        timeline = Timeline.from_row(utterance, row)
        label_files = LabelFileReader().read_files(timeline)
        if label_files:
            transcription = select_transcription(timeline, label_files)
        else:
            transcription = align_transcription(timeline, model, quick=True)
        phones = transcription.intervals
        attempts = find_attempts(
            classifier, timeline.utterance, targets, phones=phones, time_map=timeline.time_map
        )
        midpoints_s = [(attempt.start_s + attempt.end_s) / 2 for attempt in attempts]
        frames = timeline.find_frames(midpoints_s).tolist()
    except RecordingError as error:
        return Finding(skipped=str(error))
    attempts = [
        attempt._replace(word=transcription.find_word(midpoint_s))
        for attempt, midpoint_s in zip(attempts, midpoints_s, strict=True)
    ]
    midpoint_frames = [None if frame == NO_FRAME else frame for frame in frames]
    return Finding(attempts, phones, timeline.time_map, midpoint_frames=midpoint_frames)


def select_row_streams(utterance: Utterance, row: ReadOnlyRow) -> Utterance:
    """Return a settled recording with only the audio and the fan that `row` names."""
    selected, _ = Timeline.from_row(utterance, row).crop_audio()
    return selected


def write_attempt_textgrids(
    assessment: Assessment,
    folder: str | os.PathLike[str],
    *,
    root: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Write ``NAME.TextGrid`` for each recording that was not skipped, on the audio's clock.

    Its tiers are ``phones``, ``attempts`` (such as "K: velar") and ``gestures``.

    Parameters
    ----------
    assessment : Assessment
        Of recordings in files.
    folder, root
        As in :func:`~sklearn_ultrasync.correction.write_corrected`, whose rules for existing files
        also apply.

    Returns
    -------
    pandas.DataFrame
        For each file the ``path`` of its recording, the ``output``, and an ``error`` that is
        empty on success.
    """
    findings = dict(zip(assessment.report["path"], assessment.findings, strict=True))

    def get_file_name(item: OutputItem) -> str:
        return f"{item.utterance.name}.TextGrid"

    def make_files(item: OutputItem) -> FileWriters:
        timeline = Timeline.from_row(item.utterance, item.row)
        finding = findings[item.row["path"]]
        write = partial(_write_textgrid, assessment.classifier, timeline, finding)
        return {get_file_name(item): write}

    spec = OutputSpec(
        kind="gestures",
        is_copy=True,  # beside its recording, the next run would read it as the user's labels
        should_write=lambda row: not findings[row["path"]].skipped,
        get_main_name=get_file_name,
        make_files=make_files,
    )
    return write_outputs(assessment.X, assessment.report, folder, root, spec)


def _write_textgrid(
    classifier: BaseEstimator, timeline: Timeline, finding: Finding, path: Path
) -> None:
    attempts = [
        Interval(attempt.start_s, attempt.end_s, f"{attempt.target}: {attempt.gesture}")
        for attempt in finding.attempts
    ]
    utterance, time_map = timeline.crop_audio()
    start_s = timeline.audio_start_s
    gestures = shift_intervals(predict_intervals(classifier, utterance, time_map=time_map), start_s)
    tiers = {"phones": finding.phones, "attempts": attempts, "gestures": gestures}
    write_tiers(path, tiers, round(start_s + timeline.audio_duration_s, 5), overwrite=True)
