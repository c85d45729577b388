"""Data augmentation: random variation of speaker, scanner and recording conditions.

Frames have shape (batch, frames, scanlines, samples), and mel power (batch, steps, mels). The order
of the random draws determines the result of a seeded fit.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class _Interference(NamedTuple):
    """The probability of an added signal, and the range of its level relative to the speech."""

    probability: float
    min_db: float
    max_db: float


# Images, in coordinates from -1 to 1. The values apply at strength 1.
_MAX_AFFINE = [[0.25, 0.15, 0.2], [0.1, 0.3, 0.2]]  # log zoom on the diagonal, shear, translation
_ELASTIC_STD = 0.08
_MAX_LOG_GAMMA = 0.3
_LOG_GAIN_STD = 0.6

# Isolated syllables. Times are fractions of the window.
_ISOLATION_PROBABILITY = 0.25
_MAX_CENTRE_SHIFT = 0.2
_HALF_LENGTH = 0.17
_HALF_LENGTH_SPREAD = 0.07
_DECELERATION_TIME = 0.08  # varies by a factor of up to 3
_AUDIO_HALF_SPAN = 0.75  # the audio window is longer than the ultrasound window
_REST_NOISE_GREY_LEVELS = 0.7
_LOG10_NOISE_FLOOR = -4  # relative to the speech; varies by up to 1

# Frequency warping, on a mel axis from -1 to 1. It is biased upwards, because most clients are
# children and most training speakers are adults.
_MAX_FREQUENCY_STRETCH = 0.075
_MAX_FREQUENCY_SHIFT = 0.17
_FREQUENCY_BIAS = 0.05
_EQUALISER_KNOTS = 5

_NOISE = _Interference(0.5, -35, -10)
_SECOND_VOICE = _Interference(0.25, -30, -10)
_BEEP = _Interference(0.2, -20, 15)
_ISOLATED_BEEP_EXTRA_PROBABILITY = 0.6

# Beeps, on time and mel axes from -1 to 1.
_MAX_BEEP_TIME = 0.8
_MAX_BEEP_PITCH = 0.7
_BEEP_HALF_LENGTH = 0.08  # varies by a factor of up to 3: 50 to 450 ms at 50 fps
_BEEP_ATTACK_RATE = 2.0
_BEEP_DECAY_RATE = 0.5  # slower than the attack, because of reverberation

# Poor recording conditions. Each pair is the range of a uniform distribution.
_FRAME_HOLD_FRAMES = (1.3, 3.4)
_SHADOW_WIDTH_FRACTION = (0.1, 0.45)
_SHADOW_GAIN = (0.03, 0.4)
_SHADOW_EDGE_FRACTION = 0.03
_SLIP_PIXELS = (0.2, 1.2)
_SLIP_KNOTS = 4
_SPECKLE_FRACTION = (0.005, 0.04)  # of the mean brightness
_REVERBERATION_T60_STEPS = (15.0, 110.0)
_REVERBERATION_DB = (-12.0, 5.0)
_LOUD_VOICE_DB = (-10.0, 4.0)
_LOUD_NOISE_DB = (-20.0, -2.0)
_LOG10_NOISE_TILT = (-1.0, 4.0)
_MIXING_LOG_STD = 0.45  # signals add as waveforms, so the power of their sum fluctuates

# Table 1 of Xu et al. (2017).
_XU_MAX_ROTATION_DEGREES = 5
_XU_MAX_ZOOM = 1.1
_XU_MAX_SHIFT = 0.02
_XU_SPECKLE_STD = 0.03
_XU_SPECKLE_STD_SPREAD = 0.02


class StreamAugmenter:
    """Augment a batch for :class:`GatedNetwork` or :class:`CompactNetwork`.

    Frames vary in gain, gamma, depth, fan angle and probe placement. Audio varies in vocal tract
    length and microphone response, and gets noise, a second voice and beeps. Some windows are
    reduced to an isolated syllable, as in many clinical prompts.

    Parameters
    ----------
    strength : float, default=1.0
        Scales the changes to the frames and to the voice.
    hardship : float, default=0.0
        The probability, for each window, of each poor recording condition: probe slip, a shadow,
        speckle, a low frame rate, a loud second voice, reverberation and loud machine noise.
    signed_frames, signed_audio : bool, default=False
        That stream holds other features than grey levels or power. Such frames are only warped,
        such audio is unchanged, and no syllable is isolated.
    """

    features = "mel"
    negatives = "shifts"
    # For pickles that lack the attributes.
    signed_frames = False
    signed_audio = False

    def __init__(
        self,
        strength: float = 1.0,
        hardship: float = 0.0,
        signed_frames: bool = False,
        signed_audio: bool = False,
    ) -> None:
        self.strength = strength
        self.hardship = hardship
        self.signed_frames = signed_frames
        self.signed_audio = signed_audio

    def __call__(self, ultrasound: Tensor, audio: Tensor) -> tuple[Tensor, Tensor]:
        """Augment a batch of windows.

        Parameters
        ----------
        ultrasound : Tensor of shape (batch, frames, scanlines, samples)
            Grey levels.
        audio : Tensor of shape (batch, steps, mels)
            Mel power.

        Returns
        -------
        ultrasound, audio : Tensor
            Of the same shapes. The arguments are not modified.
        """
        is_isolated = _draw_symmetric(audio, 1, 1) < 2 * _ISOLATION_PROBABILITY - 1
        is_image = ultrasound.shape[2] > 1
        has_grey_levels = is_image and not self.signed_frames
        has_power = not self.signed_audio
        if has_power:
            audio = _vary_voice(audio, self.strength)
        if has_grey_levels and has_power:
            ultrasound, audio = _isolate_syllable(ultrasound, audio, is_isolated)
        if has_grey_levels:
            ultrasound = vary_gain(ultrasound, self.strength)
        if is_image:
            ultrasound = warp_images(ultrasound, self.strength)
        if has_power:
            audio = _add_interference(audio, is_isolated)
        if self.hardship and has_grey_levels:
            ultrasound = degrade_frames(ultrasound, self.hardship)
        if self.hardship and has_power:
            audio = degrade_audio(audio, self.hardship)
        return ultrasound, audio


def warp_images(images: Tensor, strength: float) -> Tensor:
    """Apply a random affine and elastic deformation, the same to all channels of an item.

    Parameters
    ----------
    images : Tensor of shape (batch, channels, scanlines, samples)
    strength : float
        Scales the deformation.

    Returns
    -------
    Tensor of the same shape
    """
    theta = strength * _draw_symmetric(images, 2, 3) * images.new_tensor(_MAX_AFFINE)
    theta.diagonal(dim1=1, dim2=2).exp_()
    grid = functional.affine_grid(theta, list(images.shape), align_corners=False)
    displacement = _draw_smooth_noise(images, channels=2, knots=3).permute(0, 2, 3, 1)
    grid = grid + _ELASTIC_STD * strength * displacement
    return functional.grid_sample(images, grid, align_corners=False)


def vary_gain(images: Tensor, strength: float) -> Tensor:
    """Apply a random gamma, and a gain that varies smoothly across the image.

    Parameters
    ----------
    images : Tensor of shape (batch, channels, scanlines, samples)
        Non-negative grey levels.
    strength : float
        Scales the logarithms of the gamma and the gain.

    Returns
    -------
    Tensor of the same shape
    """
    gamma = torch.exp(_MAX_LOG_GAMMA * strength * _draw_symmetric(images, 1, 1, 1))
    log_gain = _LOG_GAIN_STD * strength * _draw_smooth_noise(images, channels=1, knots=4)
    return (images + 0.5).log_().mul_(gamma).add_(log_gain).exp_()


def jitter_frames(images: Tensor) -> Tensor:
    """Apply the rotation, zoom, shift and speckle of Table 1 of Xu et al. (2017).

    Parameters
    ----------
    images : Tensor of shape (batch, channels, scanlines, samples)

    Returns
    -------
    Tensor of the same shape
    """
    angle_draw, zoom_draw, speckle_draw = _draw_symmetric(images, 3).T
    angle = torch.deg2rad(_XU_MAX_ROTATION_DEGREES * angle_draw)
    scale = _XU_MAX_ZOOM**zoom_draw
    cos = scale * angle.cos()
    sin = scale * angle.sin()
    aspect = images.shape[2] / images.shape[3]
    linear = torch.stack([cos, -sin * aspect, sin / aspect, cos], dim=1).view(-1, 2, 2)
    theta = torch.cat([linear, _XU_MAX_SHIFT * _draw_symmetric(images, 2, 1)], dim=2)
    grid = functional.affine_grid(theta, list(images.shape), align_corners=False)
    warped = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    speckle_std = (_XU_SPECKLE_STD + _XU_SPECKLE_STD_SPREAD * speckle_draw).view(-1, 1, 1, 1)
    return warped * (1 + speckle_std * torch.randn_like(warped))


def degrade_frames(frames: Tensor, probability: float) -> Tensor:
    """Simulate probe slip, an acoustic shadow, speckle and a low frame rate.

    Parameters
    ----------
    frames : Tensor of shape (batch, frames, scanlines, samples)
    probability : float
        The probability of each condition in each window.

    Returns
    -------
    Tensor of the same shape
    """
    frames = _add_probe_slip(frames, probability)
    _add_shadow_and_speckle(frames, probability)
    return _reduce_frame_rate(frames, probability)


def degrade_audio(power: Tensor, probability: float) -> Tensor:
    """Simulate a loud second voice, reverberation and loud machine noise.

    Parameters
    ----------
    power : Tensor of shape (batch, steps, mels)
    probability : float
        The probability of each condition in each window.

    Returns
    -------
    Tensor of the same shape
        Relative to the mean power of each input window.
    """
    _, step_count, mel_count = power.shape

    def draw_gain(range_db: tuple[float, float]) -> Tensor:
        fluctuation = _draw_lognormal(power, _MIXING_LOG_STD)
        gain = 10 ** (_draw_uniform(power, *range_db) / 10)
        return gain * _draw_mask(power, probability) * fluctuation

    power = _normalise_power(power)
    second_voice = power.roll((2, step_count // 3), dims=(0, 1))
    power = power + draw_gain(_LOUD_VOICE_DB) * second_voice

    steps = torch.arange(step_count, device=power.device)
    delay = steps[:, None] - steps
    decay_rate = math.log(1e6) / _draw_uniform(power, *_REVERBERATION_T60_STEPS)
    response = torch.exp(-decay_rate * delay.clamp(min=0)) * (delay > 0) * decay_rate.expm1()
    power = power + draw_gain(_REVERBERATION_DB) * (response @ power)

    bands = torch.linspace(0, 1, mel_count, device=power.device)
    tilt = -math.log(10) * _draw_uniform(power, *_LOG10_NOISE_TILT)
    noise_spectrum = torch.softmax(tilt * bands, dim=2) * mel_count
    return power + draw_gain(_LOUD_NOISE_DB) * noise_spectrum


def _vary_voice(power: Tensor, strength: float) -> Tensor:
    """Warp the frequency axis (vocal tract length), and apply a random equaliser (microphone)."""
    mel_count = power.shape[2]
    bands = torch.linspace(-1, 1, mel_count, device=power.device)
    stretch, shift = strength * _draw_symmetric(power, 2, 1).transpose(0, 1)
    source_bands = bands * (1 + _MAX_FREQUENCY_STRETCH * stretch) + _MAX_FREQUENCY_SHIFT * shift
    source_bands = (source_bands - _FREQUENCY_BIAS * strength).clamp(-1, 1)[:, None]
    distance = (source_bands - bands[:, None]).abs() * (mel_count - 1) / 2
    interpolation = (1 - distance).clamp(min=0)
    knots = torch.randn(len(power), 1, _EQUALISER_KNOTS, device=power.device) * strength
    equaliser = functional.interpolate(knots, mel_count, mode="linear").exp()
    return _normalise_power(power @ interpolation * equaliser)


def _isolate_syllable(frames: Tensor, power: Tensor, is_isolated: Tensor) -> tuple[Tensor, Tensor]:
    """Keep one or two syllables. Outside them, the audio is noise and the tongue is at rest."""
    frame_count = frames.shape[1]
    draws = _draw_symmetric(power, 4, 1).transpose(0, 1)
    centre_draw, length_draw, deceleration_draw, noise_draw = draws
    centre = _MAX_CENTRE_SHIFT * frame_count * centre_draw
    half_length = frame_count * (_HALF_LENGTH + _HALF_LENGTH_SPREAD * length_draw)
    deceleration = frame_count * _DECELERATION_TIME * 3**deceleration_draw

    # Warp time so that it saturates outside the syllable: the tongue moves before and after speech.
    indices = torch.arange(frame_count, device=frames.device)
    from_centre = indices - frame_count / 2 - centre
    outside = (from_centre.abs() - half_length).clamp(min=0) * is_isolated[:, 0]
    lag = outside - deceleration * torch.tanh(outside / deceleration)
    source_time = frame_count / 2 + centre + from_centre - from_centre.sign() * lag
    source_time = source_time.clamp(0, frame_count - 1)
    interpolation = (1 - (source_time[..., None] - indices).abs()).relu()
    frames = (interpolation @ frames.flatten(2)).view_as(frames)
    frame_noise = _REST_NOISE_GREY_LEVELS * torch.randn_like(frames[:1])
    frames = frames + frame_noise * is_isolated[..., None]

    half_span = _AUDIO_HALF_SPAN * frame_count
    step_times = torch.linspace(-half_span, half_span, power.shape[1], device=power.device)
    envelope = torch.sigmoid(2 * (half_length - (step_times - centre).abs()))[..., None].square()
    floor = power.amin(dim=1, keepdim=True) + 10 ** (noise_draw[..., None] + _LOG10_NOISE_FLOOR)
    noise = floor * _draw_lognormal(power)
    return frames.relu_(), torch.where(is_isolated, envelope * power + noise, power)


def _add_interference(power: Tensor, is_isolated: Tensor) -> Tensor:
    """Add noise, the speech of another window, and a beep."""

    def draw_gain(probability: float | Tensor, min_db: float, max_db: float) -> Tensor:
        presence_draw, level_draw = (_draw_symmetric(power, 2, 1, 1).transpose(0, 1) + 1) / 2
        level_db = min_db + level_draw * (max_db - min_db)
        return (presence_draw < probability) * 10 ** (level_db / 10)

    noise = power.mean(dim=1, keepdim=True) * _draw_lognormal(power)
    beep = _draw_beep(power)
    beep_probability = _BEEP.probability + _ISOLATED_BEEP_EXTRA_PROBABILITY * is_isolated
    return (
        power
        + draw_gain(*_NOISE) * noise
        + draw_gain(*_SECOND_VOICE) * power.roll(1, dims=0)
        + draw_gain(beep_probability, _BEEP.min_db, _BEEP.max_db) * beep
    )


def _draw_beep(power: Tensor) -> Tensor:
    """Draw a recorder's start signal: a tone with a click at each end, and reverberation."""
    step_count, mel_count = power.shape[1:]
    draws = _draw_symmetric(power, 5, 1, 1).transpose(0, 1)
    time_draw, length_draw, pitch_draw, click_draw, decay_draw = draws
    steps = torch.linspace(-1, 1, step_count, device=power.device)[:, None]
    bands = torch.linspace(-1, 1, mel_count, device=power.device)

    band_distance = (bands - _MAX_BEEP_PITCH * pitch_draw) * mel_count / 2
    tone = torch.exp(-(band_distance**2)) * mel_count / 2
    broadband_power = 10 ** (click_draw - 3)
    click_power = 10 ** (1.5 * click_draw - 2.5)

    centre = _MAX_BEEP_TIME * time_draw
    outside = (steps - centre).abs() - _BEEP_HALF_LENGTH * 3**length_draw
    clicks = torch.exp(-((outside * step_count / 2) ** 2)) * click_power
    rate = torch.where(steps > centre, _BEEP_DECAY_RATE * 3**decay_draw, _BEEP_ATTACK_RATE)
    envelope = torch.exp(-outside.relu() * step_count * rate)
    return envelope * (tone + broadband_power) + clicks


def _add_probe_slip(frames: Tensor, probability: float) -> Tensor:
    """Translate the frames along a slow random path, by a first-order Taylor expansion."""
    batch_size, frame_count = frames.shape[:2]
    knots = torch.randn(batch_size, 2, _SLIP_KNOTS, device=frames.device)
    path = functional.interpolate(knots, frame_count, mode="linear", align_corners=True)
    path = path[..., None, None]
    slip = path * (_draw_uniform(path, *_SLIP_PIXELS) * _draw_mask(path, probability))
    across_scanlines, along_scanlines = torch.gradient(frames, dim=(2, 3))
    frames = frames.addcmul(across_scanlines, slip[:, 0])
    return frames.addcmul_(along_scanlines, slip[:, 1]).relu_()


def _add_shadow_and_speckle(frames: Tensor, probability: float) -> None:
    """Attenuate the scanlines at one edge of the fan, and add noise. Both work in place."""
    position = torch.linspace(0, 1, frames.shape[2], device=frames.device)[:, None]
    position = torch.where(_draw_mask(frames, 0.5), position, 1 - position)
    width = _draw_uniform(frames, *_SHADOW_WIDTH_FRACTION)
    shadow = torch.sigmoid((width - position) / _SHADOW_EDGE_FRACTION)
    attenuation = (1 - _draw_uniform(frames, *_SHADOW_GAIN)) * _draw_mask(frames, probability)
    speckle = _draw_uniform(frames, *_SPECKLE_FRACTION) * _draw_mask(frames, probability)
    speckle = speckle * frames.mean(dim=(1, 2, 3), keepdim=True)
    frames.mul_(1 - attenuation * shadow)
    frames.addcmul_(speckle, 4 + torch.randn_like(frames[:1])).relu_()


def _reduce_frame_rate(frames: Tensor, probability: float) -> Tensor:
    """Replace each frame with the nearest frame of a lower rate."""
    batch_size, frame_count = frames.shape[:2]
    is_reduced = _draw_mask(frames, probability)
    period = torch.where(is_reduced, _draw_uniform(frames, *_FRAME_HOLD_FRAMES), 1.0)
    period = period.view(batch_size, 1)
    phase = torch.rand(batch_size, 1, device=frames.device)
    indices = torch.arange(frame_count, device=frames.device)
    sample_times = ((indices / period + phase).round() - phase) * period
    source_indices = sample_times.round().long().clamp(0, frame_count - 1)
    source_indices = torch.where(period > 1, source_indices, indices)
    return frames[torch.arange(batch_size, device=frames.device)[:, None], source_indices]


def _normalise_power(power: Tensor) -> Tensor:
    return power / (power.mean(dim=(1, 2), keepdim=True) + 1e-30)


def _draw_symmetric(batch: Tensor, *shape: int) -> Tensor:
    """Draw values of shape (len(batch), *shape) uniformly between -1 and 1."""
    return 2 * torch.rand(len(batch), *shape, device=batch.device) - 1


def _draw_uniform(batch: Tensor, low: float, high: float) -> Tensor:
    """Draw one value for each item, in a shape that broadcasts against `batch`."""
    shape = [len(batch)] + [1] * (batch.ndim - 1)
    return low + (high - low) * torch.rand(shape, device=batch.device)


def _draw_mask(batch: Tensor, probability: float) -> Tensor:
    return _draw_uniform(batch, 0, 1) < probability


def _draw_lognormal(power: Tensor, log_std: float = 0.5) -> Tensor:
    """Draw the factors by which the power of noise fluctuates over steps and bands."""
    return (log_std * torch.randn_like(power)).exp()


def _draw_smooth_noise(images: Tensor, channels: int, knots: int) -> Tensor:
    noise = torch.randn(len(images), channels, knots, knots, device=images.device)
    return functional.interpolate(noise, images.shape[2:], mode="bilinear")
