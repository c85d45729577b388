"""Load the recordings that a report lists."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..datasets import load_utterances
from ..exceptions import RecordingWarning
from ..io import cache_listings
from ..utterance import Unreadable, Utterance

RERUN_HINT = "Run ultrasync review on its folder again."


def load_recordings(paths: Sequence[str], options: Mapping[str, Any]) -> list[Utterance]:
    """Return an utterance for each path. Reading one that cannot be loaded raises the cause."""
    utterances: dict[str, Utterance] = {}
    with suppress(OSError, ValueError):  # then each is loaded alone, to attribute the error
        utterances = _load_by_path(list(filter(os.path.exists, paths)), options)
    return [utterances.get(path) or _load_alone(path, options) for path in paths]


def _load_by_path(paths: Sequence[str], options: Mapping[str, Any]) -> dict[str, Utterance]:
    with cache_listings(), warnings.catch_warnings(action="ignore", category=RecordingWarning):
        return {str(each.path): each for each in load_utterances(paths, **options)}


def _load_alone(path: str, options: Mapping[str, Any]) -> Utterance:
    message = f"{path} is no longer there. {RERUN_HINT}"
    if os.path.exists(path):
        try:
            return _load_by_path([path], options)[path]
        except KeyError:
            message = f"{path} is no longer a recording. {RERUN_HINT}"
        except (OSError, ValueError) as error:
            message = str(error)
    return Utterance(Unreadable(message), Unreadable(message), path=Path(path))
