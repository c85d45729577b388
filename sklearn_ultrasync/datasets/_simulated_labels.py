"""The phone labels of simulated recordings."""

from ..io import Interval
from ..utterance import Utterance
from ._simulation import SimulatedUltrasound


def get_simulated_phones(utterance: Utterance) -> list[Interval]:
    """Return the phones of a simulated recording, as a TextGrid would give them.

    Parameters
    ----------
    utterance : Utterance
        An unchanged result of :func:`make_utterances`.

    Returns
    -------
    list of io.Interval
        The phones that lie within both signals, on the audio's clock. Pauses are omitted.

    Examples
    --------
    >>> from sklearn_ultrasync.datasets import make_utterances
    >>> (utterance,) = make_utterances(1, 1, offset_range_ms=(500, 500), random_state=0)
    >>> start_s, end_s, phone = get_simulated_phones(utterance)[0]
    >>> 0.5 <= start_s < end_s
    True
    """
    simulation = utterance.ultrasound
    if not isinstance(simulation, SimulatedUltrasound):
        raise ValueError("utterance must be an unchanged result of make_utterances.")
    offset_s = simulation.offset_ms / 1000
    overlap_start_s = max(offset_s, 0)
    overlap_end_s = overlap_start_s + simulation.seconds
    intervals = []
    start_s = min(offset_s, 0)  # the phones are timed from the start of the earlier signal
    for phone, duration_s in simulation.get_phones():
        end_s = start_s + float(duration_s)
        if phone and overlap_start_s <= start_s and end_s <= overlap_end_s:
            intervals.append(Interval(start_s, end_s, str(phone)))
        start_s = end_s
    return intervals
