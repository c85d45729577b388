"""Reason codes, and the message that clinicians read for each."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import NamedTuple

from ..limits import MAX_OFFSET_MS
from ..time_map import TimeMap

#: From this confidence on, a match is described as faint, and below it as absent.
PROBABLE_CONFIDENCE = 0.5
_MAX_LISTED_BREAKS = 3
#: A drift this close to a standard one is attributed to its cause.
_STANDARD_DRIFT_TOLERANCE = 0.003
#: A peak this close to the limit of the search range cannot be enclosed by a wider range.
_RANGE_LIMIT_MARGIN_MS = 100


class ReasonCode(StrEnum):
    """The main cause of an estimate's status. ``UNSPECIFIED`` means that none was recorded."""

    UNSPECIFIED = auto()
    # The time map is confident, and not constant.
    TIME_MAP_NOT_CONSTANT = auto()
    SAMPLE_RATE_MIX_UP = auto()
    FRAME_RATE_MIX_UP = auto()
    DROPPED_FRAMES = auto()
    # The search range or the recording's length rules the offset out.
    NO_OVERLAP = auto()
    SHORT_OVERLAP = auto()
    AT_RANGE_EDGE = auto()
    OUTSIDE_RANGE = auto()
    # The posterior of one recording is not concentrated.
    BROAD_PEAK = auto()
    ALTERNATIVE_OFFSET = auto()
    ALTERNATIVE_OFFSET_OUTSIDE_RANGE = auto()
    WEAK_MATCH = auto()
    NO_MATCH = auto()
    ALTERNATIVE_RATE = auto()
    POSSIBLE_BREAK = auto()
    OTHER_TAKE = auto()
    SECOND_VOICE = auto()
    CROSS_FIT_CAP = auto()
    # Session pooling.
    SESSION_OFFSET = auto()
    BROAD_SESSION_PEAK = auto()
    SESSION_OUTLIER = auto()
    # Clips in long audio.
    CLIP_NOT_FOUND = auto()
    CLIP_WEAK_MATCH = auto()
    CLIP_OTHER_TAKE = auto()
    CLIP_ALTERNATIVE_POSITION = auto()
    # The verdict on the stored offset.
    STORED_OFFSET_PREFERRED = auto()
    STORED_OFFSET_NOT_SEARCHED = auto()
    STORED_OFFSET_IN_INTERVAL = auto()
    STORED_OFFSET_MATCHES = auto()


_POOR_MATCH_CAUSES = (
    "There may be too little speech, the audio may be another recording's, or the offset may be "
    "outside the search range."
)
_TEMPLATES = {
    ReasonCode.DROPPED_FRAMES: (
        "The ultrasound gains on the sound in small steps: single frames were dropped."
    ),
    ReasonCode.NO_OVERLAP: "The recording is too short to compare in this search range.",
    ReasonCode.SHORT_OVERLAP: "Too short: sound and ultrasound overlap for only {overlap_s:.1f} s.",
    ReasonCode.AT_RANGE_EDGE: "The best match is at the edge of the search range.",
    ReasonCode.OUTSIDE_RANGE: (
        "The best match, at {offset_ms:.0f} ms, is outside the search range."
    ),
    ReasonCode.BROAD_PEAK: (
        "The best match is too broad to place exactly, as with a slow sound or an echo."
    ),
    ReasonCode.ALTERNATIVE_OFFSET: "A rival offset at {offset_ms:.0f} ms also fits.",
    ReasonCode.ALTERNATIVE_OFFSET_OUTSIDE_RANGE: (
        "A rival offset at {offset_ms:.0f} ms, outside the search range, also fits."
    ),
    ReasonCode.WEAK_MATCH: f"The match is faint. {_POOR_MATCH_CAUSES}",
    ReasonCode.NO_MATCH: f"No offset stands out. {_POOR_MATCH_CAUSES}",
    ReasonCode.ALTERNATIVE_RATE: "Another frame rate or sample rate also fits.",
    ReasonCode.POSSIBLE_BREAK: (
        "The offset may change along the recording: some speech fits elsewhere, or nowhere."
    ),
    ReasonCode.OTHER_TAKE: (
        "The timing wanders, as if the sound were another take of the same words."
    ),
    ReasonCode.SECOND_VOICE: (
        "The words are heard twice, {delay_ms:.0f} ms apart, as with an echo or a second voice "
        "that speaks along."
    ),
    ReasonCode.CROSS_FIT_CAP: (
        "A model that has not learned from this recording is less sure of it."
    ),
    ReasonCode.SESSION_OFFSET: (
        "{recording_count} other recordings of this session agree on about {offset_ms:.0f} ms."
    ),
    ReasonCode.BROAD_SESSION_PEAK: (
        "The whole session matches too broadly to place exactly, as with an echo."
    ),
    ReasonCode.SESSION_OUTLIER: (
        "The match is faint, and the rest of this session agrees on another offset. The audio may "
        "be another recording's."
    ),
    ReasonCode.CLIP_NOT_FOUND: "It was not found in the sound. The recorder may have missed it.",
    ReasonCode.CLIP_WEAK_MATCH: "The match is faint for so long a search.",
    ReasonCode.CLIP_OTHER_TAKE: (
        "This may be another take of the same words, or another clip's sound."
    ),
    ReasonCode.CLIP_ALTERNATIVE_POSITION: "It also fits at {time}.",
    ReasonCode.STORED_OFFSET_PREFERRED: (
        "The stored offset fits, and is preferred to a rival at {offset_ms:.0f} ms."
    ),
    ReasonCode.STORED_OFFSET_NOT_SEARCHED: (
        "The stored offset is outside the search range and was not tried."
    ),
    ReasonCode.STORED_OFFSET_IN_INTERVAL: (
        "The estimate is not exact enough to refute the stored offset at this tolerance."
    ),
    ReasonCode.STORED_OFFSET_MATCHES: (
        "The stored offset fits too, as with an echo, repeated words or a therapist's voice."
    ),
}


class Reason(NamedTuple):
    """A reason code with its formatted message."""

    code: ReasonCode
    message: str

    def append_message(self, message: str) -> Reason:
        """Return the same code with `message`, which may be empty, after its own."""
        return Reason(self.code, f"{self.message} {message}".strip())


def _make_rate_reason(code: ReasonCode, cause: str) -> Reason:
    return Reason(code, f"Most likely {cause}.")


#: The drift that each common mix-up of two rates causes, with its reason.
STANDARD_DRIFTS = {
    48 / 44.1 - 1: _make_rate_reason(
        ReasonCode.SAMPLE_RATE_MIX_UP, "48 kHz sound is marked as 44.1 kHz"
    ),
    44.1 / 48 - 1: _make_rate_reason(
        ReasonCode.SAMPLE_RATE_MIX_UP, "44.1 kHz sound is marked as 48 kHz"
    ),
    25 / 24 - 1: _make_rate_reason(ReasonCode.FRAME_RATE_MIX_UP, "24 fps is marked as 25"),
    24 / 25 - 1: _make_rate_reason(ReasonCode.FRAME_RATE_MIX_UP, "25 fps is marked as 24"),
    30 / 25 - 1: _make_rate_reason(
        ReasonCode.FRAME_RATE_MIX_UP, "25 fps is marked as 30, or 50 as 60"
    ),
    25 / 30 - 1: _make_rate_reason(
        ReasonCode.FRAME_RATE_MIX_UP, "30 fps is marked as 25, or 60 as 50"
    ),
    2 - 1: _make_rate_reason(
        ReasonCode.FRAME_RATE_MIX_UP, "the stated frame rate is twice the true one"
    ),
    1 / 2 - 1: _make_rate_reason(
        ReasonCode.FRAME_RATE_MIX_UP, "the stated frame rate is half the true one"
    ),
}


def make_reason(code: ReasonCode, **values: float | str) -> Reason:
    """Return the reason for `code`, with `values` in the fields of its template."""
    return Reason(code, _TEMPLATES[code].format(**values))


def select_main_reason(error_probabilities: Mapping[Reason, float]) -> Reason:
    """Return the reason with the highest probability, or the first of several equal ones."""
    return max(error_probabilities, key=error_probabilities.__getitem__)


def make_range_reason(code: ReasonCode, offset_ms: float) -> Reason:
    """Return a reason about an offset outside the search range, with advice on how to reach it."""
    if abs(offset_ms) < MAX_OFFSET_MS - _RANGE_LIMIT_MARGIN_MS:
        advice = "Widen the range."
    else:
        advice = (
            f"The range ends at {MAX_OFFSET_MS / 1000:.0f} s. To search further, give the sound "
            "as a recorder's file (--audio)."
        )
    return make_reason(code, offset_ms=offset_ms).append_message(advice)


def format_clock_time(seconds: float) -> str:
    """Format a time in a recorder's audio.

    Parameters
    ----------
    seconds : float
        The time, which may be negative.

    Returns
    -------
    str
        Minutes and seconds, as ``m:ss.ss``.

    Examples
    --------
    >>> format_clock_time(723.449), format_clock_time(-59.999)
    ('12:03.45', '-1:00.00')
    """
    centiseconds = round(100 * seconds)
    minutes, remainder = divmod(abs(centiseconds), 6000)
    sign = "-" if centiseconds < 0 else ""
    return f"{sign}{minutes}:{remainder / 100:05.2f}"


def describe_time_map(time_map: TimeMap, has_dropped_frames: bool = False) -> Reason:
    """Return the reason that lists drift and breaks. Its message is empty for a constant map."""
    if time_map.is_constant:
        return Reason(ReasonCode.UNSPECIFIED, "")
    if has_dropped_frames:
        return make_reason(ReasonCode.DROPPED_FRAMES)
    code = ReasonCode.TIME_MAP_NOT_CONSTANT
    sentences = []
    if time_map.drift:
        drift_ms_per_minute = time_map.drift * 60_000
        sentences.append(
            f"The offset drifts by {drift_ms_per_minute:+.0f} ms a minute: a rate is wrong."
        )
    for drift, cause in STANDARD_DRIFTS.items():
        if abs(time_map.drift - drift) <= _STANDARD_DRIFT_TOLERANCE:
            code = cause.code
            sentences.append(cause.message)
    for at_s, jump_ms in time_map.breaks[:_MAX_LISTED_BREAKS]:
        event = "frames were lost" if jump_ms > 0 else "sound was lost, or frames were repeated,"
        sentences.append(f"At {at_s:.1f} s of the ultrasound, {event} for {abs(jump_ms):.0f} ms.")
    if len(time_map.breaks) > _MAX_LISTED_BREAKS:
        sentences.append(f"There are {len(time_map.breaks)} breaks in all.")
    return Reason(code, " ".join(sentences))
