"""Fit the outline of a fan to a binary mask by nonlinear least squares."""

from typing import NamedTuple

import numpy as np

from ._fan import Fan, compute_area, compute_mask

_POINT_COUNT = 1200  # sampled in the bounding box of the mask
_MAX_ITERATIONS = 25
_TOLERANCE = 2e-3  # the relative change of the loss below which the fit has converged
_INITIAL_DAMPING = 1e-2
_DAMPING_FACTOR = 5
_GRADIENT_RANGE_EDGE_WIDTHS = 3  # the gradient at points further from the outline is negligible
_CONCLUSIVE_IOU = 0.94  # above this the inverted orientation is not tried
#: Most fans are upright and a ragged mask can fit either way, so an inverted fit is penalised.
_INVERTED_IOU_PENALTY = 0.02
_MIN_HALF_ANGLE_RAD = 0.3
_MAX_HALF_ANGLE_RAD = 1.5
_MIN_FAR_IN_HEIGHTS = 0.8
_MAX_FAR_IN_HEIGHTS = 3
#: The screen can clip a fan's corners, but a small part of a huge fan would fit any mask.
_MIN_VISIBLE_FRACTION = 0.8


def fit_fan(mask: np.ndarray, box: tuple[slice, slice]) -> tuple[Fan, float]:
    """Return the best upright or inverted fan, and its intersection over union with `mask`.

    `box` is the bounding box of `mask`.
    """
    top = box[0].start
    left = box[1].start
    height = box[0].stop - top
    width = box[1].stop - left

    stride = max(1, round(np.sqrt(height * width / _POINT_COUNT)))
    margin = height // 4
    window = tuple(slice(max(0, side.start - margin), side.stop + margin, stride) for side in box)
    row_axis = np.arange(mask.shape[0], dtype=np.float32)[window[0]]
    column_axis = np.arange(mask.shape[1], dtype=np.float32)[window[1]]
    rows, columns = (axis.ravel() for axis in np.meshgrid(row_axis, column_axis, indexing="ij"))
    target = mask[window].ravel()

    far = 1.15 * height
    half_angle = max(np.arcsin(min(0.95, width / 2 / far)), 0.35)
    lower = np.array([-np.inf, -np.inf, 0, _MIN_FAR_IN_HEIGHTS * height, _MIN_HALF_ANGLE_RAD])
    upper = np.array([np.inf, np.inf, far, _MAX_FAR_IN_HEIGHTS * height, _MAX_HALF_ANGLE_RAD])

    def fit_orientation(*, inverted: bool) -> tuple[Fan, float]:
        # An inverted fan is fitted as an upright one with the rows negated.
        sign = -1 if inverted else 1
        apex_y = top + height - far if inverted else top + far
        initial = np.array([left + width / 2, sign * apex_y, 0.2 * far, far, half_angle])
        problem = _OutlineProblem(sign * rows, columns, target, stride)
        fan = Fan(*problem.solve(initial, lower, upper).tolist())
        fan = fan._replace(y=sign * fan.y, direction=np.pi if inverted else 0.0)
        inside = compute_mask(fan, rows, columns)
        min_union = _MIN_VISIBLE_FRACTION * (compute_area(fan) / stride**2)
        return fan, float((inside & target).sum() / max((inside | target).sum(), min_union))

    upright_fan, upright_iou = fit_orientation(inverted=False)
    if upright_iou <= _CONCLUSIVE_IOU:
        inverted_fan, inverted_iou = fit_orientation(inverted=True)
        if inverted_iou - _INVERTED_IOU_PENALTY > upright_iou:
            return inverted_fan, inverted_iou
    return upright_fan, upright_iou


class _NormalEquations(NamedTuple):
    """The squared error, and the terms J r and J J' for the Jacobian J and the residuals r."""

    loss: float
    descent: np.ndarray
    hessian: np.ndarray


class _OutlineProblem:
    """Fit an upright fan with a soft edge so that it covers exactly the `target` points.

    The parameters are x, y, near, far and half_angle. The solver is Levenberg-Marquardt with
    bounds. SciPy's takes ten times as long, because it cannot skip points far from the edge.
    """

    def __init__(
        self, rows: np.ndarray, columns: np.ndarray, target: np.ndarray, edge_width: int
    ) -> None:
        self.rows = rows
        self.columns = columns
        self.edge_width = edge_width
        self.target = 2 * target.astype(np.float32) - 1

    def solve(self, parameters: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        current = self._linearize(parameters)
        damping = _INITIAL_DAMPING
        for _ in range(_MAX_ITERATIONS):
            at_lower = (parameters <= lower) & (current.descent < 0)
            at_upper = (parameters >= upper) & (current.descent > 0)
            free = ~(at_lower | at_upper)
            regularizer = damping * np.diag(current.hessian.diagonal() + 1)
            matrix = current.hessian * np.outer(free, free) + regularizer
            step = np.linalg.solve(matrix, current.descent * free)
            trial_parameters = np.clip(parameters + step, lower, upper)
            trial = self._linearize(trial_parameters)
            improvement = 1 - trial.loss / max(current.loss, 1e-9)
            if improvement > 0:
                parameters = trial_parameters
                current = trial
                damping *= 1 / _DAMPING_FACTOR
            else:
                damping *= _DAMPING_FACTOR
            if abs(improvement) < _TOLERANCE:
                break
        return parameters

    def _linearize(self, parameters: np.ndarray) -> _NormalEquations:
        x, y, near, far, half_angle = parameters.tolist()
        dx = self.columns - x
        dy = y - self.rows
        radius = np.sqrt(dx * dx + dy * dy) + 1e-3
        angle_to_side = half_angle - np.arctan2(np.abs(dx), dy)
        # Signed distances, positive inside, to the straight sides and to the two arcs.
        distances = np.array([angle_to_side * radius, radius - near, far - radius])
        distance = distances.min(axis=0)
        prediction = np.tanh(distance / self.edge_width)
        residuals = self.target - prediction

        active = np.flatnonzero(np.abs(distance) < _GRADIENT_RANGE_EDGE_WIDTHS * self.edge_width)
        at_side, at_inner, at_outer = (distances[:, active] == distance[active]).astype(np.float32)
        radius = radius[active]
        sine = dx[active] / radius
        cosine = dy[active] / radius
        radial_derivative = at_side * angle_to_side[active] + at_inner - at_outer
        jacobian = np.array(
            [
                at_side * np.sign(sine) * cosine - radial_derivative * sine,
                at_side * np.abs(sine) + radial_derivative * cosine,
                -at_inner,
                at_outer,
                at_side * radius,
            ],
            dtype=float,
        )
        jacobian *= (1 - prediction[active] ** 2) / self.edge_width
        loss = float(residuals @ residuals)
        return _NormalEquations(loss, jacobian @ residuals[active], jacobian @ jacobian.T)
