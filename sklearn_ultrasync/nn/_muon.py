"""The Muon optimiser (Jordan et al. 2024), for convolutions on a CPU."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ_STEPS = 4


class Muon(torch.optim.Adam):
    """Update weight matrices by their orthogonalised momentum, and 1-d parameters by Adam.

    ``torch.optim.Muon`` rejects convolution kernels and works in bfloat16, which most laptop
    processors emulate slowly.

    Parameters
    ----------
    params : iterable of Tensor
    lr : float
        The learning rate.
    decay : float, default=0.05
        The decoupled weight decay of the matrices.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, decay: float = 0.05) -> None:
        super().__init__(list(params), lr=lr, foreach=True)
        self.decay = decay

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Perform one optimisation step.

        Parameters
        ----------
        closure : callable, optional
            Recomputes the gradients and returns the loss.

        Returns
        -------
        float or None
            The result of `closure`.
        """
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.ndim > 1 and weight.grad is not None:
                    self._step_matrix(weight, weight.grad, group["lr"])
                    weight.grad = None  # Adam skips parameters without a gradient
        super().step()
        return loss

    def _step_matrix(self, weight: Tensor, gradient: Tensor, lr: float) -> None:
        state = self.state[weight]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momentum = state["momentum"].lerp_(gradient, 0.1)
        nesterov_momentum = gradient.lerp(momentum, 0.9)
        update = _orthogonalise(nesterov_momentum.flatten(1))
        scale = 0.2 * max(update.shape) ** 0.5  # matches the RMS of an Adam update
        weight.mul_(1 - lr * self.decay)
        weight.add_(update.reshape(weight.shape), alpha=-lr * scale)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Move all singular values towards 1 by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
