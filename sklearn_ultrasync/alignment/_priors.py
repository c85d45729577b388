"""The prior probabilities of timing faults, for the path search and the sum over all paths."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FaultPriors:
    """What each fault costs a priori. A cost is in negative log odds, and a rate is per second.

    The values are set by judgement. The fitted coefficients of ``_path_confidence`` correct their
    effect on the confidence, so refit those after any change here.
    """

    # Both models.
    #: A frame rate or a sample rate is wrong.
    drift_cost: float = 4.5
    #: Each standard mix-up of two rates, at which the frames are embedded again.
    rate_mix_up_cost: float = 6.5

    # The Viterbi search, which proposes a path.
    #: A jump to one particular lag in one particular block, and for each second of its size.
    jump_cost: float = 9.0
    jump_cost_per_s: float = 2.0
    #: For the free path only: a move to an adjacent lag.
    adjacent_lag_cost: float = 0.8
    #: A second voice speaks while the tongue moves: once, for each switch, and for each second.
    other_voice_cost: float = 8.0
    voice_switch_cost: float = 1.5
    other_voice_cost_per_s: float = 0.6

    # The forward-backward algorithm, which tests that path.
    #: Jumps of any size. Sizes have a truncated Laplace distribution, mixed with a uniform one.
    jump_rate: float = 0.02
    jump_scale_s: float = 0.6
    max_laplace_jump_s: float = 1.5
    uniform_jump_fraction: float = 0.15
    #: The audio matches no lag: the odds in the first block, and the rates of starting and ending.
    unmatched_odds: float = 0.01
    unmatched_start_rate: float = 0.01
    unmatched_end_rate: float = 0.7
    #: Frames are dropped: the odds in the first block, and the rates of starting, and of ending or
    #: changing the mode.
    drop_odds: float = 0.02
    drop_start_rate: float = 0.004
    drop_change_rate: float = 0.03
    #: The mean increase of the lag, per second of ultrasound, in each mode of dropped frames.
    drop_drifts: tuple[float, ...] = (0.04, 0.09, 0.17, 0.32)

    # Another take of the same words.
    other_take_cost: float = 2.5
    #: The relative standard deviation of its tempo.
    take_tempo_std: float = 0.15
    #: A take with less speech than `short_take_s` deviates little, and is as usable as the
    #: recording's own audio. It has up to this additional cost.
    short_take_cost: float = 6.0
    short_take_s: float = 3.5


PRIORS = FaultPriors()
