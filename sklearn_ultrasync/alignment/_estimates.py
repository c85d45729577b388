"""The estimate of one recording, and its JSON serialisation."""

import base64
import json
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..metrics import TOLERANCE_MS
from ..time_map import Break, TimeMap
from ._reasons import Reason, ReasonCode

_ARRAY_DTYPES = {"lags_ms": "<f8", "z": "<f4", "support": "<f4", "second_voice_z": "<f4"}


def _make_empty_curve() -> np.ndarray:
    return np.empty(0, np.float32)


@dataclass(frozen=True, eq=False)
class Estimate:
    """The result for one recording. It does not depend on the stored offset.

    Attributes
    ----------
    offset_ms : float
        The estimated audio time of frame 0, or NaN if there is no estimate.
    confidence : float
        The posterior probability that the whole time map is within -125 to +45 ms of the truth.
    status : {"ok", "inferred", "uncertain", "error"}
        ``ok`` if `confidence` reaches `min_confidence`; ``inferred`` if it does so only with a
        prior from the recording session or the stored offset.
    reason : str
        In words, why the status is not ``ok``, or what drift and breaks were found.
    drift : float
        Up to the first break, frame ``i`` is at audio time ``offset + (1 + drift) * i / fps``.
    lags_ms, z : ndarray of shape (n_lags,)
        The score of each constant offset in and around the search range, in standard deviations
        of the curve's background.
    weak : bool
        True if the only problem is too little evidence, which session pooling can supply.
    breaks : tuple of Break
        Where frames or audio were lost or repeated.
    low_ms, high_ms : float
        A 90% credible interval for `offset_ms`, given that the audio belongs to the recording.
    sound, fan : str
        The channel or track that matched best, and the fan if the frames have several.
    mirrored : bool or None
        Whether the frames matched best with root and tip swapped; None if the model cannot tell.
    support : ndarray of shape (n_lags,)
        For each of `lags_ms`, the log Bayes factor of that constant offset against mismatched
        audio, from this recording alone.
    room : float
        The fraction of the search range at which the signals mostly overlap.
    intact : float
        The probability that there is no further break and that the audio is not another take.
    seconds : (float, float)
        The durations of the ultrasound and the audio.
    range_ms, tolerance_ms, min_confidence
        The settings of the :class:`~sklearn_ultrasync.OffsetPredictor`, for the verdict.
    audio : str
        For a clip in a recorder's audio, the file that the offset is relative to.
    places : tuple
        For such a clip, the candidate positions, each with its ``estimate``.
    reason_code : str
        The cause that `reason` describes, such as ``"alternative_offset"``, for use in programs.
        It is ``"unspecified"`` if no cause was recorded.
    second_voice_z : ndarray of shape (n_lags,)
        For each of `lags_ms`, the z-score of the match that remains after the time map's own is
        subtracted. It is high where a second voice or an echo says the same words, and 0 at lags
        that were not tested.

    See Also
    --------
    sklearn_ultrasync.audit.audit : Compares the stored offset with the estimate.
    """

    offset_ms: float = np.nan
    confidence: float = 0.0
    status: str = "uncertain"
    reason: str = ""
    drift: float = 0.0
    lags_ms: np.ndarray = field(default_factory=_make_empty_curve, repr=False)
    z: np.ndarray = field(default_factory=_make_empty_curve, repr=False)
    weak: bool = field(default=False, repr=False)
    breaks: tuple[Break, ...] = ()
    low_ms: float = np.nan
    high_ms: float = np.nan
    sound: str = ""
    fan: str = ""
    mirrored: bool | None = None
    support: np.ndarray = field(default_factory=_make_empty_curve, repr=False)
    room: float = field(default=1.0, repr=False)
    intact: float = field(default=1.0, repr=False)
    seconds: tuple[float, float] = field(default=(0.0, 0.0), repr=False)
    range_ms: tuple[float, float] = field(default=(-2000.0, 2000.0), repr=False)
    tolerance_ms: tuple[float, float] = field(default=TOLERANCE_MS, repr=False)
    min_confidence: float = field(default=0.95, repr=False)
    audio: str = ""
    places: tuple[Candidate, ...] = field(default=(), repr=False)
    reason_code: ReasonCode = field(default=ReasonCode.UNSPECIFIED, repr=False)
    second_voice_z: np.ndarray = field(default_factory=_make_empty_curve, repr=False)

    @property
    def time_map(self) -> TimeMap:
        """The audio time of every frame."""
        return TimeMap(self.offset_ms, self.drift, self.breaks)

    def shift_clock(self, by_ms: float) -> Estimate:
        """Add a constant to all audio times.

        Parameters
        ----------
        by_ms : float
            How far the new clock is ahead.

        Returns
        -------
        Estimate
            A copy with the offset, the interval, the lags and the search range shifted.
        """
        return replace(
            self,
            offset_ms=round(self.offset_ms + by_ms, 1),
            low_ms=round(self.low_ms + by_ms, 1),
            high_ms=round(self.high_ms + by_ms, 1),
            lags_ms=self.lags_ms + by_ms,
            range_ms=(self.range_ms[0] + by_ms, self.range_ms[1] + by_ms),
        )

    def to_json(self) -> str:
        """Serialise all fields.

        Returns
        -------
        str
            One line of JSON.
        """
        return json.dumps(self, default=_encode_estimate)

    @classmethod
    def from_json(cls, text: str) -> Estimate:
        """Deserialise an estimate.

        Parameters
        ----------
        text : str
            The output of :meth:`to_json`, of this or an earlier release.

        Returns
        -------
        Estimate
            The estimate that was serialised.
        """
        return _decode_estimate(json.loads(text))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Estimate()) | state)  # Earlier releases stored fewer fields.


class Candidate(NamedTuple):
    """A position in a recorder's audio at which a clip may start.

    JSON and pickles store the fields by position.

    Attributes
    ----------
    estimate : Estimate
        The result of the search around this position.
    start_s : float
        The position, on the clock of all the recorder's files.
    log_bayes_factor : float
        For the clip's own audio against unrelated audio, integrated over offsets in seconds.
    other_take_log_bayes_factor : float
        The same for another take of the clip's words.
    timing_confidence : float
        The probability that the time map is within tolerance if the audio is the clip's own.
    """

    estimate: Estimate
    start_s: float
    log_bayes_factor: float
    other_take_log_bayes_factor: float
    timing_confidence: float


def get_reason(estimate: Estimate, default: Reason) -> Reason:
    """Return the estimate's reason, or `default` if it has none."""
    return Reason(estimate.reason_code, estimate.reason) if estimate.reason else default


def replace_reason(estimate: Estimate, reason: Reason) -> Estimate:
    """Return a copy with the code and the message of `reason`."""
    return replace(estimate, reason=reason.message, reason_code=reason.code)


def _encode_estimate(estimate: Estimate) -> dict[str, Any]:
    """Return the fields for JSON. Arrays are Base64, because formatting floats is slow."""
    fields = dict(vars(estimate))
    for name, dtype in _ARRAY_DTYPES.items():
        array = np.asarray(getattr(estimate, name), dtype)
        fields[name] = base64.b64encode(array.tobytes()).decode()
    return fields


def _decode_estimate(encoded: dict[str, Any]) -> Estimate:
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in (_encode_estimate(Estimate()) | encoded).items()
    }
    for name, dtype in _ARRAY_DTYPES.items():
        fields[name] = np.frombuffer(base64.b64decode(fields[name]), dtype)
    fields["reason_code"] = ReasonCode(fields["reason_code"])
    fields["breaks"] = tuple(Break(*values) for values in fields["breaks"])
    fields["places"] = tuple(
        Candidate(_decode_estimate(estimate), *values) for estimate, *values in fields["places"]
    )
    return Estimate(**fields)
