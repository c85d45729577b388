"""The outputs of a report: corrected copies, frame times and speaker activity."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from ..audit import Row
from ..io import get_format
from ..utterance import Utterance
from ._contents import (
    FRAME_TABLE_SUFFIX,
    SPEAKING_SUFFIX,
    make_corrected_files,
    make_frame_time_files,
    make_speaking_files,
)
from ._spec import OutputSpec, write_outputs
from ._writer import PathLike

if TYPE_CHECKING:
    from ..predictor import OffsetPredictor


def write_corrected(
    X: Sequence[Utterance],
    report: pd.DataFrame,
    folder: PathLike,
    *,
    root: PathLike | None = None,
) -> pd.DataFrame:
    """Write corrected files for each row of the report whose action is ``correct``.

    An ``.ult`` gets a copy of its parameter file with the new offset and frame rate. If frames or
    audio were lost, it also gets copies of its frames, audio and labels, in which a repeated frame
    or silence fills each gap. A video gets a copy whose frames have new timestamps and are not
    re-encoded. A DICOM loop or an image sequence becomes an export that contains only the fan.

    A clip that was located in a recorder's audio is written whole, with its range of that audio
    and a TextGrid of its frames. ``SOUND.clips.TextGrid`` marks the clips in the long audio.

    A correction that an earlier call wrote is replaced, or deleted if it no longer applies. If its
    original has changed, it is renamed to ``NAME.outdated``. No other file is ever replaced.

    Parameters
    ----------
    X : list of Utterance
        Recordings loaded from files.
    report : pandas.DataFrame
        The result of ``estimate(X)``.
    folder : path-like
        The output directory.
    root : path-like, optional
        The directory that `folder` mirrors. By default the deepest one that contains all of X.

    Returns
    -------
    pandas.DataFrame
        For each attempted write the ``path`` of the recording, the main ``output`` file, and an
        ``error`` that is empty on success.

    See Also
    --------
    write_frame_times : The time of each frame, with no copy made.
    """
    spec = OutputSpec(
        kind="copy",
        is_copy=True,
        should_write=lambda row: row["action"] == "correct",
        get_main_name=lambda item: get_format(item.utterance).get_main_file_name(item.utterance),
        make_files=make_corrected_files,
    )
    return write_outputs(X, report, folder, root, spec)


def write_frame_times(
    X: Sequence[Utterance],
    report: pd.DataFrame,
    folder: PathLike,
    *,
    root: PathLike | None = None,
) -> pd.DataFrame:
    """Write ``NAME.frames.csv`` for each row of the report that has an estimate, confident or not.

    It has a row for each stored frame: ``frame`` from 0, and ``time_s`` on the audio's clock,
    which is empty where the frame's audio was lost. The times follow the decision if there is one,
    the stored offset for ``keep``, and else the estimate.

    If two recordings in one directory share a name, ``NAME`` includes the suffix.
    ``NAME.frames.TextGrid`` has the same times as a point tier.

    For clips in a recorder's audio, times refer to the file that the report's ``audio`` names, and
    ``SOUND.clips.TextGrid`` marks the clips in each such file.

    Parameters
    ----------
    X, report, folder, root
        As in :func:`write_corrected`, whose rules for existing files also apply.

    Returns
    -------
    pandas.DataFrame
        As in :func:`write_corrected`.
    """
    spec = OutputSpec(
        kind="times",
        is_copy=False,
        should_write=_has_time_map,
        get_main_name=lambda item: item.stem + FRAME_TABLE_SUFFIX,
        make_files=make_frame_time_files,
    )
    return write_outputs(X, report, folder, root, spec)


def write_speaking(
    model: OffsetPredictor,
    X: Sequence[Utterance],
    report: pd.DataFrame,
    folder: PathLike,
    *,
    root: PathLike | None = None,
) -> pd.DataFrame:
    """Write ``NAME.speaking.TextGrid`` for each row of the report that has an estimate.

    Its tier ``speaking`` is on the audio's clock. It has the label ``speaker`` where the audio
    matches the imaged tongue, ``other`` where it is another person's, and ``nobody`` in pauses.

    Parameters
    ----------
    model : OffsetPredictor
        A fitted predictor.
    X, report, folder, root
        As in :func:`write_corrected`, whose rules for existing files also apply.

    Returns
    -------
    pandas.DataFrame
        As in :func:`write_corrected`.

    See Also
    --------
    sklearn_ultrasync.OffsetPredictor.who_speaks : The intervals of one recording.
    """
    spec = OutputSpec(
        kind="speaking",
        is_copy=False,
        should_write=_has_time_map,
        get_main_name=lambda item: item.stem + SPEAKING_SUFFIX,
        make_files=partial(make_speaking_files, model),
    )
    return write_outputs(X, report, folder, root, spec)


def _has_time_map(row: Row) -> bool:
    return row["action"] == "keep" or not pd.isna(row["offset_ms"])
