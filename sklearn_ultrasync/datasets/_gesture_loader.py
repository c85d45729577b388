"""Load labelled frames from recordings with phone labels, or from directories of images."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from ..exceptions import RecordingError, RecordingWarning
from ..io import DirectoryListing, Interval, read_labels, translate_read_errors
from ..utterance import Utterance, time_to_index
from ..validation import check_utterances, get_true_offsets
from ._gesture_frames import CONTEXT_MS, FRAME_SHAPE, ResizedFrames, resize_frames
from ._loader import PathLike
from ._phones import match_labels

Labeller = Callable[[Utterance], list[Interval]]

_LABEL_SUFFIXES = (".TextGrid", ".lab")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
#: How many directories above a recording are searched for UltraSuite's label directory.
_MAX_LABEL_SEARCH_DEPTH = 5
_MAX_LISTED_ERRORS = 5
_MAX_LISTED_LABELS = 80
_UINT16_PER_UINT8 = 257


class _Token(NamedTuple):
    """One labelled phone or image."""

    samples: np.ndarray
    class_name: Any
    speaker: str


class _LabelledUtterance(NamedTuple):
    utterance: Utterance
    intervals: list[Interval]


class LabelFinder:
    """Find the phone label files of recordings, listing each directory once.

    Parameters
    ----------
    labels : path-like, optional
        A directory of label files, named as the recording or ``speaker-session-name``. By default
        they are searched for in each recording's directory and in UltraSuite's ``phone_labels``.
    """

    def __init__(self, labels: PathLike | None = None) -> None:
        self.labels = labels
        self._listings: dict[Path, DirectoryListing | None] = {}

    def find(self, utterance: Utterance) -> Path | None:
        """Return the label file of a recording.

        Parameters
        ----------
        utterance : Utterance
            The recording.

        Returns
        -------
        pathlib.Path or None
            Its TextGrid or ``.lab`` file, or None if it has neither.
        """
        for directory, stem in self._iter_locations(utterance):
            listing = self._get_listing(directory)
            file = listing.find(stem, *_LABEL_SUFFIXES) if listing else None
            if file:
                return file
        return None

    def _get_listing(self, directory: Path) -> DirectoryListing | None:
        if directory not in self._listings:
            self._listings[directory] = DirectoryListing(directory) if directory.is_dir() else None
        return self._listings[directory]

    def _iter_locations(self, utterance: Utterance) -> Iterator[tuple[Path, str]]:
        """Yield each directory and stem that the label file can have, in order of precedence."""
        name_parts = (utterance.speaker, utterance.session, utterance.name)
        qualified_name = "-".join(part for part in name_parts if part)
        if self.labels is not None:
            yield Path(self.labels), qualified_name
            yield Path(self.labels, utterance.speaker, utterance.session), utterance.name
            yield Path(self.labels), utterance.name
            return
        if not utterance.path:
            return
        yield utterance.path.parent, utterance.name
        if not utterance.dataset:
            return
        for parent in utterance.path.parents[:_MAX_LABEL_SEARCH_DEPTH]:
            directory = parent / "labels-uxtd-uxssd-upx" / utterance.dataset / "phone_labels"
            yield directory / "TG", qualified_name
            yield directory / "lab", qualified_name


def load_gestures(
    X: Sequence[Utterance] | PathLike,
    classes: Mapping[str, Any] | None = None,
    *,
    tier: str | None = None,
    labels: PathLike | Labeller | None = None,
    alphabet: str | None = None,
    other: Any = None,
    edge: float = 0.25,
    shape: tuple[int, int] = FRAME_SHAPE,
    context_ms: tuple[float, ...] | None = CONTEXT_MS,
    return_tokens: bool = False,
) -> tuple[np.ndarray, ...]:
    """Collect the frames of labelled phones.

    Parameters
    ----------
    X : list of Utterance, or path-like
        Synchronised recordings, or a directory of images laid out as ``class/*.png`` or
        ``speaker/class/*.png``.
    classes : dict, optional
        From label to class, such as ``PHONE_GESTURES``. By default each label is a class. Keys
        and files may each be in ARPAbet, IPA or UltraSuite's SAMPA, and are translated.
    tier : str, optional
        The TextGrid tier; see :func:`~sklearn_ultrasync.io.read_labels`.
    labels : path-like or callable, optional
        A directory of label files, named as the recording or ``speaker-session-name``. By default
        they are searched for in each recording's directory and in UltraSuite's ``phone_labels``.
        Pass :func:`~sklearn_ultrasync.gestures.align_phones` to make them from the prompts.
    alphabet : {"arpabet", "ipa", "sampa"}, optional
        The alphabet of the keys of `classes`. Required if they are ambiguous, as is ``"S"``.
    other : optional
        The class of all labels that `classes` lacks. By default they are left out.
    edge : float, default=0.25
        The fraction of each phone that is dropped at either end. The middle frame is always kept.
    shape : (int, int), default=(64, 64)
        All frames are resized to these scanlines and samples.
    context_ms : tuple of float or None
        The times of the context frames, relative to each frame. None gives single frames.
    return_tokens : bool, default=False
        Also return each frame's token index, to keep the frames of a phone in one fold.

    Returns
    -------
    frames : ndarray of shape (n_frames, n_channels, scanlines, samples)
        Channel 0 is the frame, channel 1 its recording's mean frame, and the rest its context.
        Images and single frames have no channel axis.
    y : ndarray of shape (n_frames,)
        The classes.
    speakers : ndarray of shape (n_frames,)
        The speaker groups.
    tokens : ndarray of shape (n_frames,)
        Only with `return_tokens`.

    Warns
    -----
    RecordingWarning
        Names the recordings that are left out: unreadable, without labels, or without an offset.

    See Also
    --------
    make_gestures : Simulated frames in the same form.
    """
    if not 0 <= edge <= 0.5:
        raise ValueError(f"edge must be from 0 to 0.5; got {edge}.")

    if isinstance(X, str | os.PathLike):
        image_paths = _find_images(Path(X))
        label_sets = [{path.parent.name for path in image_paths}]
        class_maps = _map_labels_to_classes(label_sets, classes, alphabet, other)
        tokens = list(_iter_image_tokens(Path(X), image_paths, class_maps[0], shape))
    else:
        utterances = check_utterances(X)
        labelled, errors = _read_utterance_labels(utterances, labels, tier)
        label_sets = [{interval.label for interval in item.intervals} for item in labelled]
        class_maps = _map_labels_to_classes(label_sets, classes, alphabet, other)
        tokens = []
        for item, class_map in zip(labelled, class_maps, strict=True):
            try:
                tokens.extend(_iter_phone_tokens(item, class_map, edge, shape, context_ms))
            except RecordingError as error:
                errors.append(str(error))
        if errors:
            summary = f"{len(errors)} of {len(utterances)} recordings are left out."
            message = " ".join([summary, *errors[:_MAX_LISTED_ERRORS]])
            warnings.warn(message, RecordingWarning, stacklevel=2)

    all_labels = sorted(set().union(*label_sets))
    label_summary = f"The labels found are {all_labels[:_MAX_LISTED_LABELS]}."
    if not tokens:
        raise ValueError(
            f"No frame has a requested label. Check classes= and the offsets. {label_summary}"
        )
    unmatched_keys = _find_unmatched_keys(classes or {}, class_maps)
    if unmatched_keys:
        message = f"Nothing is labelled {unmatched_keys}. {label_summary}"
        warnings.warn(message, UserWarning, stacklevel=2)

    token_indices = np.repeat(np.arange(len(tokens)), [len(token.samples) for token in tokens])
    frames = np.concatenate([token.samples for token in tokens])
    y = np.array([token.class_name for token in tokens])[token_indices]
    speakers = np.array([token.speaker for token in tokens])[token_indices]
    if return_tokens:
        return frames, y, speakers, token_indices
    return frames, y, speakers


def _map_labels_to_classes(
    label_sets: list[set[str]], classes: Mapping[str, Any] | None, alphabet: str | None, other: Any
) -> list[dict[str, Any]]:
    """Return a map from label to class for each file. The class None excludes a label."""
    key_maps = match_labels(label_sets, classes, alphabet)
    if classes is None:
        return key_maps
    return [
        {label: classes[key_map[label]] if label in key_map else other for label in label_set}
        for label_set, key_map in zip(label_sets, key_maps, strict=True)
    ]


def _find_unmatched_keys(classes: Mapping[str, Any], class_maps: list[dict[str, Any]]) -> list[str]:
    """Return the keys of `classes` whose class occurs in no file."""
    present = {class_name for class_map in class_maps for class_name in class_map.values()}
    return [key for key, class_name in classes.items() if class_name not in present]


def _read_utterance_labels(
    utterances: list[Utterance], labels: PathLike | Labeller | None, tier: str | None
) -> tuple[list[_LabelledUtterance], list[str]]:
    """Return the utterances that have labels and a trusted offset, and a message for each other."""
    has_offsets = ~np.isnan(get_true_offsets(utterances, required=False))
    if not has_offsets.any():
        raise ValueError("No recording has a trusted offset. Synchronise them first.")
    finder = LabelFinder(None if callable(labels) else labels)
    labelled = []
    read_errors = []
    skip_messages = []
    for utterance, has_offset in zip(utterances, has_offsets, strict=True):
        name = utterance.path or utterance.name
        try:
            if not has_offset:
                utterance.ultrasound.get_identity()  # raises the cause if it is unreadable
                skip_messages.append(f"{name}: no trusted offset.")
                continue
            if callable(labels):
                labelled.append(_LabelledUtterance(utterance, labels(utterance)))
                continue
            label_path = finder.find(utterance)
            if label_path:
                labelled.append(_LabelledUtterance(utterance, read_labels(label_path, tier)))
            else:
                skip_messages.append(f"{name}: no labels.")
        except RecordingError as error:
            read_errors.append(error)
    if not labelled and read_errors:
        raise read_errors[0]
    if not labelled:
        raise FileNotFoundError(
            "No recording has a .TextGrid or .lab file. Put them beside the recordings, under "
            "the same names, or pass labels=DIRECTORY or labels=gestures.align_phones."
        )
    return labelled, [*map(str, read_errors), *skip_messages]


def _iter_phone_tokens(
    labelled: _LabelledUtterance,
    class_map: dict[str, Any],
    edge: float,
    shape: tuple[int, int],
    context_ms: tuple[float, ...] | None,
) -> Iterator[_Token]:
    utterance = labelled.utterance
    phones = [phone for phone in labelled.intervals if class_map[phone.label] is not None]
    if not phones:
        return
    recording = ResizedFrames.read(utterance, shape)
    for phone in phones:
        margin_s = edge * (phone.end - phone.start)
        span_s = (phone.start + margin_s, phone.end - margin_s)
        first, last = time_to_index(span_s, recording.fps, utterance.offset_ms or 0)
        indices = recording.get_indices_between(first, last)
        if len(indices):
            samples = recording.samples(indices, context_ms)
            yield _Token(samples, class_map[phone.label], utterance.group)


def _find_images(root: Path) -> list[Path]:
    paths = [
        path
        for path in sorted([*root.glob("*/*"), *root.glob("*/*/*")])
        if path.suffix.lower() in _IMAGE_SUFFIXES and not path.name.startswith(".")
    ]
    if not paths:
        raise FileNotFoundError(
            f"{root} holds no images as class/*.png or speaker/class/*.png. For recordings, pass "
            "X=load_utterances(path)."
        )
    return paths


def _iter_image_tokens(
    root: Path, paths: list[Path], class_map: dict[str, Any], shape: tuple[int, int]
) -> Iterator[_Token]:
    for path in paths:
        class_name = class_map[path.parent.name]
        if class_name is None:
            continue
        speaker_directory = path.relative_to(root).parent.parent
        frames = resize_frames(_read_image_frame(path)[None], shape)
        yield _Token(frames, class_name, speaker_directory.name)


def _read_image_frame(path: Path) -> np.ndarray:
    """Return an image as (scanlines, samples), with grey levels from 0 to 255."""
    with translate_read_errors(path, Image.DecompressionBombError), Image.open(path) as image:
        upright = ImageOps.exif_transpose(image) or image
        pixels = np.asarray(upright.convert("F"))
        if "16" in image.mode:
            pixels = pixels / _UINT16_PER_UINT8
    # In an image, each column is a scanline and depth increases upwards.
    return pixels[::-1].T.clip(0, 255)
