"""Ultrasound rendering of a moving tongue. Each seed gives a different anatomy and scanner.

Positions run from 0 at the tongue's root to 1 at its tip, depths are fractions of the scanline, and
echo intensities are relative to a strong reflection. The parameter ranges were chosen by visual
comparison with real frames, and are deliberately wide.
"""

import numpy as np
from scipy import interpolate, ndimage

from scripts.articulation import (
    BLADE,
    CAVITY,
    CONTACT_MM,
    GROOVE,
    JAW,
    PALATE,
    PHARYNX,
    PLACES,
    ROOT,
    TIP,
    VELUM,
)
from sklearn_ultrasync.datasets import EchoSettings, render_frames

_ADULT_DEPTH_MM = 60  # from the probe to the top of the tongue
_KNOTS = (0.04, 0.21, 0.37, 0.51, 0.64, 0.79, 0.95)  # the position of each place of articulation
_DISPLACEMENT_GAINS = (1.2, 1.1, 1, 1, 0.9, 0.75, 0.55)  # the tip is mostly outside the image
_FADE_DISTANCE_MM = 3  # the surface starts to fade this far from the palate
_DRIFT_AMPLITUDE = 0.015  # of the hyoid's and the skin's movement unrelated to speech
_DRIFT_SMOOTHING_FRAMES = 6
_DRIFT_PADDING_FRAMES = 20  # gives even a single frame a non-zero standard deviation
_TEXTURE_SIZE = 128
_SPECKLE_PATTERN_COUNT = 12  # the posture modulates the amplitude of each
_RAYS_PER_SCANLINE = 3  # simulates the beam width, which blurs a steep surface


def render_ultrasound(
    postures: np.ndarray, shape: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Return uint8 frames (frames, scanlines, samples) of postures from ``articulate``.

    `shape` should be small: each pixel models the mean of many pixels of a real scanner.
    """
    return _Renderer(postures, shape, rng).render()


def _gaussian(distance: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-np.square(distance / width, dtype=np.float32))


def _smooth_step(distance: np.ndarray, width: float) -> np.ndarray:
    """Return a smooth step from 0 to 1 around `distance` 0."""
    return 0.5 + 0.5 * np.tanh(distance / width, dtype=np.float32)


class _Renderer:
    """One speaker under one probe. All arrays broadcast to (frames, scanlines, samples)."""

    def __init__(self, postures: np.ndarray, shape: tuple[int, int], rng: np.random.Generator):
        self.rng = rng
        self.shape = shape
        self.postures = postures.astype(np.float32)
        #: Each component of the posture, scaled to about -1 to 1.
        self.pose = (self.postures / 10).T[:, :, None, None]
        root = rng.uniform(-0.1, 0.28)  # fractions of the fan
        tip = rng.uniform(0.7, 1.0)
        lines = np.linspace(0, 1, shape[0], dtype=np.float32)[:, None]
        self.position = (lines - root) / (tip - root)
        self.depth = (np.arange(shape[1], dtype=np.float32) + 0.5) / shape[1]
        self.size = rng.uniform(0.45, 0.8)  # a child's tongue lies near the probe
        # Coupling between adjacent places keeps the contour smooth.
        knots = (_KNOTS + rng.uniform(-0.025, 0.025, len(PLACES))) ** rng.uniform(0.8, 1.25)
        coupled = ndimage.gaussian_filter1d(np.eye(len(PLACES)), rng.uniform(0.4, 0.7), axis=0)
        spline = interpolate.CubicSpline(knots, coupled, bc_type="natural")
        self.interpolation = spline(self.position[:, 0].clip(knots[0], knots[-1]))
        self.shift_mm = self._interpolate_places(self.postures[:, :JAW])
        self.surface = self._compute_surface()

    def _interpolate_places(self, values: np.ndarray) -> np.ndarray:
        """Interpolate (frames, places) to (frames, scanlines, 1)."""
        return (values @ self.interpolation.T).astype(np.float32)[..., None]

    def _compute_surface(self) -> np.ndarray:
        uniform = self.rng.uniform
        top = uniform(0.45, 0.75)
        back_slope = uniform(0.45, 1.0)
        front_slope = uniform(-0.7, -0.1)
        behind = top - self.position
        arch = 1 - np.where(behind > 0, back_slope * behind, front_slope * behind)
        arch = ndimage.gaussian_filter1d(arch, self.shape[0] / 10, axis=0, mode="nearest")
        articulation_gain = uniform(0.75, 1.45)
        displacement_gain = articulation_gain * self._interpolate_places(
            self.rng.lognormal(np.log([_DISPLACEMENT_GAINS]), 0.2)
        )
        # Jaw opening displaces a hand-held probe, and compresses the tissue over a fixed one.
        push_mm = uniform(-2.5, 1.5)
        jitter_mm = uniform(0, 1)
        jitter = self._draw_drift() + 2 * self._draw_drift() * (self.position - 0.5)
        probe_mm = push_mm * self.pose[JAW] + jitter_mm * jitter
        return self.size * (arch + (displacement_gain * self.shift_mm + probe_mm) / _ADULT_DEPTH_MM)

    def render(self) -> np.ndarray:
        """Sum the echoes of all structures, and apply a random scanner's gain and black level."""
        uniform = self.rng.uniform
        surface_distance = self.depth - self.surface
        inside = _smooth_step(-surface_distance, 0.03)
        visibility = self._compute_visibility()
        cavity, cavity_transmission = self._render_cavity()
        bones, transmission = self._render_bones()
        transmission = transmission * cavity_transmission
        speckle = self._draw_speckle()
        tissue = inside * self._render_muscle() + (1 - inside) * self._render_reverberation(
            surface_distance, visibility
        )
        echoes = (
            transmission * tissue + self._render_mouth_floor() + cavity + bones
        ) * speckle + self._render_skin()

        grey = uniform(60, 120)
        far_gain = uniform(-0.6, 0.6)
        flicker = uniform(0, 0.07)
        gain = grey * np.exp(far_gain * (self.depth - 0.5)) * np.exp(flicker * self._draw_drift())
        # Some scanners have a black level well above zero.
        black = self.rng.choice([uniform(0, 1), uniform(5, 50)], p=[0.7, 0.3])
        threshold = uniform(0, 0.06)
        surroundings = np.maximum(gain * (echoes - threshold), 0) + black

        brightness = uniform(0.35, 1.0)
        thickness = uniform(0.02, 0.04)
        looks = 10 ** uniform(2.4, 3.5)
        echo = EchoSettings(brightness, thickness, air=0, muscle=0, fat=0, looks=looks)
        line_gain = gain * transmission * visibility * np.sqrt(speckle)
        lines = np.eye(self.shape[0])
        rays = ndimage.zoom(lines, (1, _RAYS_PER_SCANLINE), order=1, mode="nearest", grid_mode=True)
        return render_frames(self.surface[..., 0] @ rays, line_gain, echo, self.rng, surroundings)

    def _compute_visibility(self) -> np.ndarray:
        """Return the surface's echo strength, which falls with slope and with palate contact."""
        uniform = self.rng.uniform
        slope = np.gradient(self.surface, self.position[:, 0], axis=1) / self.size
        contact = _smooth_step(
            self.shift_mm - self._interpolate_places(CONTACT_MM[None] - _FADE_DISTANCE_MM),
            _FADE_DISTANCE_MM,
        )
        gain_variation = np.exp(0.2 * self._draw_noise(self.shape[0], 1, grain=(2, 0)))
        root_loss = uniform(0, 0.7)
        contact_loss = uniform(0.1, 0.9)
        slope_loss = uniform(0.1, 0.8)
        root = 1 - root_loss * _smooth_step(0.3 - self.position, 0.25)
        return gain_variation * root * (1 - contact_loss * contact) / (1 + slope_loss * slope**2)

    def _render_muscle(self) -> np.ndarray:
        """Return the muscle's echoes. Their texture stretches and slides with the tongue."""
        uniform = self.rng.uniform
        pose = self.pose
        # The base of the tongue is fixed, and the tissue above it deforms.
        base = self.surface.mean(axis=0) * uniform(0.3, 0.7) + 0.3 * self.size
        relative_depth = self.depth / self.surface.clip(0.1)  # 1 at the surface
        height = relative_depth * relative_depth + (1 - relative_depth) * self.depth / base.clip(
            0.1
        )
        advance = (pose[PALATE] - pose[PHARYNX]) / 2 - 0.4 * pose[CAVITY]
        sliding = uniform(0, 0.12)
        position = self.position - sliding * advance * self.depth / self.size

        side = _TEXTURE_SIZE
        rows = ((position + 0.5) * (side / 2)).clip(0, side - 1).astype(np.int32)
        columns = (height * side).clip(0, side - 1).astype(np.int32)
        texture = self._draw_texture().take(rows * side + columns)
        # Compressed fibres are perpendicular to the beam, and reflect more than stretched ones.
        dimming_per_mm = uniform(0, 0.07)
        bunching = uniform(-0.1, 0.4)
        compression_gain = np.exp(-dimming_per_mm * self.shift_mm * height.clip(0, 1))
        bunching_gain = 1 + bunching * advance * _gaussian(self.position - 0.45, 0.15)
        return texture * (compression_gain * bunching_gain)

    def _draw_texture(self) -> np.ndarray:
        """Return the texture by position and height: bright fat at the root, a dark dorsum."""
        uniform = self.rng.uniform
        side = _TEXTURE_SIZE
        position, height = np.ogrid[-0.5 : 1.5 : side * 1j, 0 : 1 : side * 1j]
        fat_position = uniform(0.15, 0.45)
        fat_width = uniform(0.15, 0.35)
        fat_height = uniform(0.2, 0.4)
        fat = _gaussian(position - fat_position, fat_width) * _gaussian(height - fat_height, 0.25)
        dark_thickness = uniform(0.15, 0.35)
        dark_start = uniform(0, 0.5)
        dark = _gaussian(height - 0.85, dark_thickness) * _smooth_step(position - dark_start, 0.2)
        level = uniform(0.08, 0.32)
        attenuation = uniform(0.2, 0.9)
        roughness = uniform(0.08, 0.25)
        grain = np.exp(
            roughness * self._draw_noise(side, side, grain=(uniform(3, 6), uniform(2, 4)))
        )
        fat_level = uniform(0.1, 0.5)
        return ((level * (1 - attenuation * dark) + fat_level * fat) * grain).astype(np.float32)

    def _render_reverberation(
        self, surface_distance: np.ndarray, visibility: np.ndarray
    ) -> np.ndarray:
        """Return the multiple reflections that appear above a flat or grooved tongue."""
        uniform = self.rng.uniform
        groove_position = uniform(0.65, 0.9)
        level = uniform(0.08, 0.3)
        groove_gain = uniform(0, 0.7)
        artefact_level = uniform(0, 0.7)
        artefact_distance = uniform(0.15, 0.5)
        decay_length = uniform(0.25, 1)
        groove = self.pose[GROOVE].clip(0) * _gaussian(self.position - groove_position, 0.25)
        strength = level * (0.7 + 0.5 * visibility) * (1 + groove_gain * groove)
        artefact = artefact_level * _gaussian(
            surface_distance - artefact_distance * self.surface, 0.07
        )
        return strength * (np.exp(-np.abs(surface_distance) / decay_length) + artefact * groove)

    def _render_cavity(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the echo of the sublingual air, and the fraction that it transmits."""
        uniform = self.rng.uniform
        pose = self.pose
        front = uniform(0.98, 1.15)
        retreat = uniform(0.1, 0.25)
        height = uniform(0.5, 0.72)
        level = uniform(0.1, 1.1)
        width = uniform(0.07, 0.13)
        attenuation = uniform(0.7, 1)
        shadow_start = uniform(-0.03, 0.06)
        thickness = uniform(0.03, 0.06)
        edge = front - retreat * pose[CAVITY]
        depth = self.size * (height + 0.06 * pose[BLADE] - 0.04 * pose[JAW])
        lateral_profile = (
            level * (0.15 + pose[CAVITY].clip(0)) * _gaussian(self.position - edge, width)
        )
        shadow = attenuation * _smooth_step(self.position - edge - shadow_start, 0.06)
        echo = lateral_profile * _gaussian(self.depth - depth, thickness)
        return echo, 1 - shadow * _smooth_step(self.depth - depth, 0.05)

    def _render_bones(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the echo of the hyoid, and the fraction that it and the jaw transmit."""
        uniform = self.rng.uniform
        pose = self.pose
        root_gain = uniform(-0.06, 0.02)
        jaw_gain = uniform(-0.05, 0.03)
        pull = root_gain * pose[ROOT] + jaw_gain * pose[JAW] + _DRIFT_AMPLITUDE * self._draw_drift()
        hyoid = uniform(-0.15, 0.15) + pull
        height = uniform(0.25, 0.45)
        depth = self.size * (height + 0.04 * pose[VELUM] + _DRIFT_AMPLITUDE * self._draw_drift())
        closed = uniform(0.92, 1.1)
        opening_gain = uniform(0, 0.06)
        tip_gain = uniform(0, 0.04)
        jaw = closed - opening_gain * pose[JAW] + tip_gain * pose[TIP]

        throat_level = uniform(0, 1)
        hyoid_width = uniform(0.08, 0.25)
        blur = uniform(0.03, 0.12)
        attenuation = uniform(0.85, 1)
        shadow_depth = uniform(0.1, 0.3)
        level = uniform(0, 0.6)
        throat = throat_level * _smooth_step(hyoid - hyoid_width - self.position, 0.04)
        between = _smooth_step(self.position - hyoid, blur) * _smooth_step(
            jaw - self.position, 0.04
        )
        shadow = attenuation * (1 - np.maximum(between, throat))
        echo = (
            level
            * _gaussian(self.position - hyoid + 0.03, 0.07)
            * _gaussian(self.depth - depth, 0.05)
        )
        return echo, 1 - shadow * _smooth_step(self.depth - shadow_depth, 0.1)

    def _render_mouth_floor(self) -> np.ndarray:
        """Return the echoes of the muscles from hyoid to jaw, which thicken as the jaw opens."""
        uniform = self.rng.uniform
        pose = self.pose
        sheets = np.zeros((), np.float32)
        for height in (uniform(0.14, 0.26), uniform(0.26, 0.42)):
            jaw_gain = uniform(-0.03, 0.06)
            root_gain = uniform(-0.04, 0.02)
            tilt = uniform(-0.1, 0.15)
            level = uniform(0, 0.45)
            middle = uniform(0.4, 1)
            width = uniform(0.2, 0.6)
            brightening = uniform(-0.2, 0.8)
            thickness = uniform(0.02, 0.035)
            lift = jaw_gain * pose[JAW] + root_gain * pose[ROOT]
            depth = self.size * (height + lift + tilt * (self.position - 0.5))
            lateral_profile = (
                level * _gaussian(self.position - middle, width) * (1 + brightening * pose[JAW])
            )
            sheets = sheets + lateral_profile * _gaussian(self.depth - depth, thickness)
        return sheets

    def _render_skin(self) -> np.ndarray:
        uniform = self.rng.uniform
        layers = np.exp(0.2 * self._draw_noise(*self.shape, grain=(4, 0.5)))
        jaw_gain = uniform(-0.1, 0.15)
        swelling = 1 + jaw_gain * self.pose[JAW] + _DRIFT_AMPLITUDE * self._draw_drift()
        level = uniform(0.4, 0.9)
        thickness = uniform(0.06, 0.14)
        return level * layers * _smooth_step(thickness * swelling - self.depth, 0.05)

    def _draw_noise(self, *shape: int, grain: tuple[float, ...]) -> np.ndarray:
        noise = ndimage.gaussian_filter(self.rng.standard_normal(shape, np.float32), grain)
        return noise / noise.std()

    def _draw_drift(self) -> np.ndarray:
        """Return low-pass noise over time, of shape (frames, 1, 1), independent of the phones."""
        frame_count = len(self.postures) + _DRIFT_PADDING_FRAMES
        return self._draw_noise(frame_count, 1, 1, grain=(_DRIFT_SMOOTHING_FRAMES, 0, 0))[
            _DRIFT_PADDING_FRAMES:
        ]

    def _draw_speckle(self) -> np.ndarray:
        """Return multiplicative speckle, which decorrelates as the posture changes."""
        rng = self.rng
        component_count = self.postures.shape[1]
        phase = self.postures @ rng.normal(
            0, rng.uniform(0.06, 0.2), (component_count, _SPECKLE_PATTERN_COUNT)
        )
        waves = np.sin(
            phase
            + rng.uniform(0, 2 * np.pi, _SPECKLE_PATTERN_COUNT)
            + 0.5 * self._draw_drift()[:, 0]
        )
        patterns = self._draw_noise(_SPECKLE_PATTERN_COUNT, *self.shape, grain=(0, 0.9, 0.6))
        patterns += rng.uniform(0, 0.8) * self._draw_noise(
            _SPECKLE_PATTERN_COUNT, *self.shape, grain=(0, 2, 4)
        )
        strength = rng.uniform(0.12, 0.32) * np.sqrt(2 / _SPECKLE_PATTERN_COUNT)
        return np.exp(np.tensordot((strength * waves).astype(np.float32), patterns, 1))
