"""A rule-based articulatory model of English phones. Each seed gives a different speaker."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

#: Phones and their durations in seconds.
type PhoneSequence = Sequence[tuple[str, float]]

PAUSE = ""
POSTURE_RATE_HZ = 100
#: A posture begins with the displacement at each place of articulation, in mm for an adult.
PLACES = ROOT, PHARYNX, UVULA, VELUM, PALATE, BLADE, TIP = range(7)
#: It continues, on a scale of 0 to 10, with jaw opening, sublingual cavity and midline groove.
JAW, CAVITY, GROOVE = range(7, 10)
_POSTURE_SIZE = 10
#: The displacement at which each place contacts the palate.
CONTACT_MM = np.array([12, 12, 11, 11, 10, 8, 6])

# Each phone's target posture and, after the bar, the stiffness of each component from 0 to 9.
_TABLE = """
    IY  -9 -9 -3  6  9  5  0   2  2  0 | 6 6 5 5 7 5 3 4 5 5
    IH  -3 -3 -2  2  3  2 -1   3  1  3 | 4 4 4 4 4 4 3 4 4 4
    E   -3 -4 -2  3  4  1 -3   5  1  2 | 5 5 5 5 5 5 4 5 5 4
    EH   1  1  0  0 -1 -3 -4   6  3  4 | 5 5 5 5 5 5 4 5 4 4
    AE   4  4  1 -2 -4 -6 -7   9  4  4 | 5 5 5 5 5 5 5 6 5 4
    AH   3  4  3 -1 -4 -5 -5   6  5  4 | 5 5 5 5 5 4 4 5 4 4
    AX   1  1  1  0 -1 -1 -2   4  3  4 | 3 3 3 3 3 3 3 3 3 3
    AA   6  8  6 -1 -6 -9 -8   9  8  3 | 6 6 5 5 5 5 5 6 5 4
    AO   4  8  9  3 -5 -10 -8  6 10  2 | 6 6 6 5 5 5 5 5 6 4
    O    3  6  6  2 -3 -7 -6   5  8  3 | 5 5 5 5 5 5 4 5 5 4
    UH   0  3  6  4 -1 -4 -5   3  7  2 | 4 4 5 5 4 4 4 4 4 4
    UW  -6 -4  2  7  5  0 -3   2  4  1 | 5 5 5 6 5 4 3 5 4 4
    ER   4  4  1  0  1  1 -1   3  8  3 | 5 5 5 5 5 5 4 4 6 4
    R    4  3  0 -1  1  2  0   2  9  3 | 5 5 5 5 5 6 5 4 7 4
    W    1  5  9  6 -1 -6 -6   2  9  2 | 5 6 7 6 5 5 4 5 6 4
    Y   -8 -8 -4  6 10  7  0   2  1  0 | 6 6 5 6 7 6 3 4 5 5
    L    2  4  4 -1 -5 -3  3   4  3  7 | 4 4 4 5 6 5 7 3 5 5
    EL   3  7  7  0 -7 -6  1   4  5  6 | 5 6 6 5 6 5 4 3 4 5
    T   -1 -1 -2 -2  0  5  8   1  0  6 | 3 3 3 3 4 7 8 6 7 5
    N    0  0 -1 -2 -1  3  7   3  0  5 | 2 2 2 3 3 6 8 4 7 4
    S    0  0 -1 -3 -2  2  4   0  0 10 | 4 4 5 6 7 8 8 8 7 7
    SH  -5 -5 -3  3  7  7  3   0  4  1 | 5 5 5 6 8 8 7 8 6 6
    TH   1  1  0 -3 -4 -1  3   3  0  7 | 3 3 4 5 6 7 8 5 8 5
    K   -4 -1  8 14 10  1 -4   3  4  0 | 3 4 6 8 6 4 3 2 3 6
    P    0  0  0  0 -1 -1 -2   1  3  4 | 1 1 1 1 1 1 1 6 1 1
    F    1  1  0 -1 -2 -1 -1   1  3  5 | 2 2 2 2 2 2 2 7 2 2
    HH   0  0  0  0  0  0  0   5  3  4 | 0 0 0 0 0 0 0 0 0 0
"""
_ROWS = {row.split()[0]: row.split()[1:] for row in _TABLE.strip().splitlines()}
_POSTURES = {phone: np.array(row[:_POSTURE_SIZE], float) for phone, row in _ROWS.items()}
_STIFFNESS = {
    phone: 2 ** (np.array(row[-_POSTURE_SIZE:], float) - 5) for phone, row in _ROWS.items()
}

#: Phones with several targets, and the fraction of the duration of each. HH is a release.
_SEGMENTS = {
    "EY": {"E": 0.55, "IY": 0.45},
    "AY": {"AA": 0.55, "E": 0.45},
    "AW": {"AE": 0.55, "O": 0.45},
    "OY": {"AO": 0.55, "E": 0.45},
    "OW": {"O": 0.6, "UH": 0.4},
    "CH": {"T": 0.3, "SH": 0.7},
    "JH": {"T": 0.3, "SH": 0.7},
    "P": {"P": 0.7, "HH": 0.3},
    "T": {"T": 0.8, "HH": 0.2},
    "K": {"K": 0.7, "HH": 0.3},
    "G": {"K": 0.85, "HH": 0.15},
}
#: Phones that have the same tongue posture as another.
_HOMORGANIC = {"B": "P", "M": "P", "V": "F", "D": "T", "Z": "S", "ZH": "SH", "DH": "TH", "NG": "K"}
_VOWEL_INITIALS = tuple("AEIOU")
#: The ARPAbet phones that are supported, with AX for schwa.
PHONES = frozenset({PAUSE, *_POSTURES, *_SEGMENTS, *_HOMORGANIC} - {"E", "O", "EL"})

#: The time constant of each component of the posture.
_TIME_CONSTANTS_S = np.array([44, 44, 42, 40, 38, 33, 30, 36, 32, 28]) / 1000
_SPEAKER_STD_MM = 1.4
_TOKEN_STD_MM = 0.8
_IDLE_STD_MM = 3.0
_DRIFT_STD_MM = 0.5
_DRIFT_S = 0.15
_BOUNDARY_JITTER_S = 0.004
# In a pause, the tongue anticipates the next phone and holds the previous one. Pairs are ranges.
_ANTICIPATION_S = (0.04, 0.35)
_CARRYOVER_S = (0.03, 0.3)
_PAUSE_STIFFNESS = 0.05
_IDLE_HOLD_S = (0.2, 1.2)
#: An idle posture is the mean of IH and one of these phones.
_IDLE_PHONES = ("IH", "AX", "EH", "AH", "N", "SH", "K")


class _Target(NamedTuple):
    duration_s: float
    posture: np.ndarray
    stiffness: np.ndarray


def articulate(phones: PhoneSequence, rng: np.random.Generator) -> np.ndarray:
    """Return postures of shape (steps, 10) at POSTURE_RATE_HZ. Step 0 is at time 0."""
    targets = list(_iter_targets(phones, rng))
    total_s = sum(duration_s for _, duration_s in phones)
    times_s = np.arange(round(total_s * POSTURE_RATE_HZ) + 1) / POSTURE_RATE_HZ
    boundaries_s = np.cumsum([target.duration_s for target in targets])[:-1]
    boundaries_s = np.sort(boundaries_s + rng.normal(0, _BOUNDARY_JITTER_S, len(boundaries_s)))
    target_indices = np.searchsorted(boundaries_s, times_s)
    postures = np.array([target.posture for target in targets])[target_indices]
    stiffness = np.array([target.stiffness for target in targets])[target_indices]
    time_constants = _TIME_CONSTANTS_S * POSTURE_RATE_HZ * rng.uniform(0.7, 1.3)
    trajectories = np.column_stack(
        [
            _smooth_trajectory(postures[:, index], stiffness[:, index], time_constants[index])
            for index in range(_POSTURE_SIZE)
        ]
    )
    drift = ndimage.gaussian_filter1d(
        _draw_deviations(rng, len(times_s)), _DRIFT_S * POSTURE_RATE_HZ, axis=0
    )
    trajectories += _DRIFT_STD_MM * drift / drift.std()
    # The targets of stops lie beyond the palate, so a soft minimum clips them at the contact.
    trajectories[:, :JAW] = -np.logaddexp(-trajectories[:, :JAW], -CONTACT_MM)
    return trajectories


def _iter_targets(phones: PhoneSequence, rng: np.random.Generator) -> Iterator[_Target]:
    """Yield one speaker's articulatory targets, including those of the pauses."""
    deviations = _SPEAKER_STD_MM * _draw_deviations(rng, len(_POSTURES))
    speaker_offsets = dict(zip(_POSTURES, deviations, strict=True))

    def draw_target(phone: str, duration_s: float) -> _Target:
        token_offset = _TOKEN_STD_MM * _draw_deviations(rng, 1)[0]
        posture = _POSTURES[phone] + speaker_offsets[phone] + token_offset
        return _Target(duration_s, posture, _STIFFNESS[phone] * rng.lognormal(0, 0.25))

    padded = [PAUSE, *(phone for phone, _ in phones), PAUSE]
    for index, (phone, duration_s) in enumerate(phones):
        previous_phone = padded[index]
        next_phone = padded[index + 2]
        if phone == "L" and not next_phone.startswith(_VOWEL_INITIALS):
            yield draw_target("EL", duration_s)
        elif phone != PAUSE:
            for segment, fraction in _get_segments(phone).items():
                yield draw_target(segment, fraction * duration_s)
        else:
            carryover_s = min(rng.uniform(*_CARRYOVER_S), duration_s / 2)
            anticipation_s = min(rng.uniform(*_ANTICIPATION_S), duration_s / 2)
            *_, previous_segment = _get_segments(previous_phone or "AX")
            next_segment, *_ = _get_segments(next_phone or "AX")
            carryover = draw_target(previous_segment, carryover_s)
            yield carryover._replace(stiffness=np.full(_POSTURE_SIZE, _PAUSE_STIFFNESS))
            yield from _iter_idle_targets(duration_s - carryover_s - anticipation_s, rng)
            anticipation = draw_target(next_segment, anticipation_s)
            yield anticipation._replace(stiffness=anticipation.stiffness / 4)


def _get_segments(phone: str) -> dict[str, float]:
    """Return the postures of a phone, each with its fraction of the duration."""
    return _SEGMENTS.get(phone, {_HOMORGANIC.get(phone, phone): 1.0})


def _iter_idle_targets(duration_s: float, rng: np.random.Generator) -> Iterator[_Target]:
    remaining_s = duration_s
    while remaining_s > 0:
        hold_s = min(remaining_s, rng.uniform(*_IDLE_HOLD_S))
        posture = (_POSTURES["IH"] + _POSTURES[rng.choice(_IDLE_PHONES)]) / 2
        posture += _IDLE_STD_MM * rng.random() * _draw_deviations(rng, 1)[0]
        yield _Target(hold_s, posture, np.full(_POSTURE_SIZE, _PAUSE_STIFFNESS * rng.random() ** 2))
        remaining_s -= hold_s


def _draw_deviations(rng: np.random.Generator, count: int) -> np.ndarray:
    """Draw (count, 10) deviations of about unit variance, correlated between adjacent places."""
    deviations = rng.normal(size=(count, _POSTURE_SIZE))
    deviations[:, :JAW] = 1.7 * ndimage.gaussian_filter1d(deviations[:, :JAW], 0.9, axis=1)
    return deviations


def _smooth_trajectory(
    targets: np.ndarray, stiffness: np.ndarray, time_constant: float
) -> np.ndarray:
    """Minimise the weighted squared errors, velocities and accelerations (a Whittaker smoother)."""
    velocity_weight = time_constant**2 / 2
    acceleration_weight = time_constant**4 / 2
    bands = np.zeros((3, len(targets)))
    bands[0] = stiffness
    for weight, stencil in ((velocity_weight, (1, -1)), (acceleration_weight, (1, -2, 1))):
        count = max(len(targets) - len(stencil) + 1, 0)
        for row, column in zip(*np.tril_indices(len(stencil)), strict=True):
            bands[row - column, column : column + count] += weight * stencil[row] * stencil[column]
    return linalg.solveh_banded(bands, stiffness * targets, lower=True)
