"""Read ELAN annotation files (``.eaf``), and copy them without personal data."""

import math
import mimetypes
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from ..exceptions import RecordingError
from ._textgrid import INTERVAL_TIER, Tier

_ROOT_TAG = "ANNOTATION_DOCUMENT"
_SCHEMA_LOCATION = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"
#: The elements that a copy has, each with the attributes that it keeps.
_COPIED_ATTRIBUTES = {
    _ROOT_TAG: ("FORMAT", "VERSION", _SCHEMA_LOCATION),
    "HEADER": ("TIME_UNITS",),
    "TIME_ORDER": (),
    "TIME_SLOT": ("TIME_SLOT_ID", "TIME_VALUE"),
    "TIER": ("TIER_ID", "LINGUISTIC_TYPE_REF", "PARENT_REF", "DEFAULT_LOCALE", "LANG_REF"),
    "ANNOTATION": (),
    "ALIGNABLE_ANNOTATION": ("ANNOTATION_ID", "TIME_SLOT_REF1", "TIME_SLOT_REF2", "CVE_REF"),
    "REF_ANNOTATION": ("ANNOTATION_ID", "ANNOTATION_REF", "PREVIOUS_ANNOTATION", "CVE_REF"),
    "ANNOTATION_VALUE": (),
    "LINGUISTIC_TYPE": (
        "LINGUISTIC_TYPE_ID",
        "TIME_ALIGNABLE",
        "CONSTRAINTS",
        "GRAPHIC_REFERENCES",
        "CONTROLLED_VOCABULARY_REF",
    ),
    "LOCALE": ("LANGUAGE_CODE", "COUNTRY_CODE", "VARIANT"),
    "LANGUAGE": ("LANG_ID", "LANG_LABEL"),
    "CONSTRAINT": ("STEREOTYPE", "DESCRIPTION"),
    "CONTROLLED_VOCABULARY": ("CV_ID",),
    "CV_ENTRY": (),
    "CV_ENTRY_ML": ("CVE_ID",),
    "CVE_VALUE": ("LANG_REF",),
}
#: The schema requires both attributes.
_ROOT_PLACEHOLDERS = {"AUTHOR": "", "DATE": "2000-01-01T00:00:00Z"}


def _parse_document(path: Path, text: str) -> Element:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise RecordingError(f"{path}: it is not an ELAN file ({error}).") from None
    if root.tag != _ROOT_TAG:
        raise RecordingError(f"{path}: it is not an ELAN file (it has no {_ROOT_TAG}).")
    return root


def _parse_milliseconds(path: Path, value: str) -> float:
    try:
        time_ms = float(value)
    except ValueError:
        time_ms = math.nan
    if not math.isfinite(time_ms):
        raise RecordingError(f"{path}: the time {value[:20]!r} is not a number of milliseconds.")
    return time_ms


def _read_slot_times(path: Path, root: Element) -> dict[str, float]:
    """Return the audio time in seconds of each time slot, or NaN if it is unaligned."""
    media = list(root.iter("MEDIA_DESCRIPTOR"))
    audio = [each for each in media if each.get("MIME_TYPE", "").startswith("audio")]
    origin = (audio or media)[0].get("TIME_ORIGIN", "0") if media else "0"
    origin_ms = _parse_milliseconds(path, origin)
    times_s = {}
    for slot in root.iter("TIME_SLOT"):
        value = slot.get("TIME_VALUE")
        time_ms = math.nan if value is None else origin_ms + _parse_milliseconds(path, value)
        times_s[slot.get("TIME_SLOT_ID", "")] = time_ms / 1000
    return times_s


def parse_elan(path: Path, text: str) -> list[Tier]:
    """Return all tiers of `text`. Subdivisions without times share their parent's equally."""
    root = _parse_document(path, text)
    slot_times_s = _read_slot_times(path, root)
    spans: dict[str, tuple[float, float]] = {}
    try:
        for tier in root.iter("TIER"):
            spans |= _get_aligned_spans(tier, slot_times_s)
        for _ in root.iter("TIER"):  # each pass resolves at least one more level of references
            for tier in root.iter("TIER"):
                spans |= _get_referring_spans(tier, spans)
        entries_by_name = {
            tier.attrib["TIER_ID"]: sorted(
                (*spans[each.attrib["ANNOTATION_ID"]], each.findtext("ANNOTATION_VALUE", ""))
                for each in tier.iterfind("ANNOTATION/*")
            )
            for tier in root.iter("TIER")
        }
    except KeyError as error:
        raise RecordingError(f"{path}: {error} is missing. Save it from ELAN again.") from None
    end_s = max((end_s for _, end_s in spans.values()), default=0.0)
    return [Tier(INTERVAL_TIER, name, 0, end_s, each) for name, each in entries_by_name.items()]


def _get_aligned_spans(
    tier: Element, slot_times_s: dict[str, float]
) -> dict[str, tuple[float, float]]:
    """Return the span of each alignable annotation. Unaligned slots get interpolated times."""
    annotations = list(tier.iter("ALIGNABLE_ANNOTATION"))
    slot_pairs = [
        (each.attrib["TIME_SLOT_REF1"], each.attrib["TIME_SLOT_REF2"]) for each in annotations
    ]
    slots = list(dict.fromkeys(slot for pair in slot_pairs for slot in pair))
    times_s = np.array([slot_times_s[slot] for slot in slots])
    aligned = np.flatnonzero(np.isfinite(times_s))
    if not len(aligned):
        times_s = np.zeros(len(slots))
    else:
        times_s = np.interp(range(len(slots)), aligned, times_s[aligned])
    by_slot = dict(zip(slots, times_s.tolist(), strict=True))
    return {
        annotation.attrib["ANNOTATION_ID"]: (by_slot[start], by_slot[end])
        for annotation, (start, end) in zip(annotations, slot_pairs, strict=True)
    }


def _get_referring_spans(
    tier: Element, spans: dict[str, tuple[float, float]]
) -> dict[str, tuple[float, float]]:
    """Return the spans that are not yet in `spans` of the annotations whose parent's is."""
    children: dict[str, list[str]] = {}
    for annotation in tier.iter("REF_ANNOTATION"):
        parent_id = annotation.attrib["ANNOTATION_REF"]
        child_id = annotation.attrib["ANNOTATION_ID"]
        if parent_id in spans and child_id not in spans:
            children.setdefault(parent_id, []).append(child_id)
    new_spans = {}
    for parent_id, child_ids in children.items():
        bounds_s = np.linspace(*spans[parent_id], len(child_ids) + 1).tolist()
        for index, child_id in enumerate(child_ids):
            new_spans[child_id] = (bounds_s[index], bounds_s[index + 1])
    return new_spans


def format_elan_copy(
    path: Path, text: str, map_time: Callable[[float], float], media_names: Sequence[str]
) -> bytes:
    """Return the annotations of `text` at mapped times, linked to the files `media_names`."""
    original = _parse_document(path, text)
    slot_times_s = _read_slot_times(path, original)
    copy = _copy_listed_fields(original)
    copy.attrib |= _ROOT_PLACEHOLDERS
    for slot in copy.iterfind("TIME_ORDER/TIME_SLOT[@TIME_VALUE]"):
        time_s = map_time(slot_times_s[slot.get("TIME_SLOT_ID", "")])
        slot.set("TIME_VALUE", str(max(0, round(1000 * time_s))))
    _replace_participant_suffixes(original, copy)
    for header in copy.iter("HEADER"):
        header.extend(map(_make_media_descriptor, _select_media(original, media_names)))
    ElementTree.indent(copy, "    ")
    return ElementTree.tostring(copy, encoding="UTF-8", xml_declaration=True)


def _copy_listed_fields(element: Element) -> Element:
    names = _COPIED_ATTRIBUTES[element.tag]
    copy = Element(element.tag, {key: value for key, value in element.items() if key in names})
    if element.tag in ("ANNOTATION_VALUE", "CV_ENTRY", "CVE_VALUE"):
        copy.text = element.text
    copy.extend(_copy_listed_fields(child) for child in element if child.tag in _COPIED_ATTRIBUTES)
    return copy


def _replace_participant_suffixes(original: Element, copy: Element) -> None:
    """Number the participants in tier names of the conventional form ``words@PARTICIPANT``."""
    participants = dict.fromkeys(tier.get("PARTICIPANT", "") for tier in original.iter("TIER"))
    numbers = {name: number for number, name in enumerate(filter(None, participants), 1)}
    for tier in copy.iter("TIER"):
        for attribute in ("TIER_ID", "PARENT_REF"):
            prefix, separator, suffix = tier.get(attribute, "").rpartition("@")
            if suffix in numbers:
                tier.set(attribute, f"{prefix}{separator}participant{numbers[suffix]}")


def _select_media(original: Element, media_names: Sequence[str]) -> list[str]:
    """Return the `media_names` that `original` links, in its order, or else the first of them."""
    by_folded_name = {name.casefold(): name for name in media_names}
    urls = [each.get("MEDIA_URL", "") for each in original.iter("MEDIA_DESCRIPTOR")]
    linked_names = [PureWindowsPath(unquote(url)).name.casefold() for url in urls]
    selected = [by_folded_name[name] for name in linked_names if name in by_folded_name]
    return selected or list(media_names[:1])


def _make_media_descriptor(name: str) -> Element:
    """Link a file beside the ``.eaf``. An absolute URL would disclose a path, and not move."""
    media_type = mimetypes.guess_file_type(name)[0] or "video/*"
    return Element(
        "MEDIA_DESCRIPTOR",
        MEDIA_URL=f"./{name}",
        MIME_TYPE="audio/x-wav" if media_type.startswith("audio") else media_type,
        RELATIVE_MEDIA_URL=f"./{name}",
    )
