"""The losses of the two-stream networks and of the gesture classifiers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

#: The label of a frame that has no usable audio.
IGNORED = -100
_MIXUP_LABEL_SMOOTHING = 0.1
_TOWER_LABEL_SMOOTHING = 0.05


class ContrastiveLoss(nn.Module):
    """The contrastive loss: equation 2 of Eshky et al. (2019).

    Parameters
    ----------
    margin : float, default=1.0
        A false pair adds to the loss while its distance is below this.
    """

    negatives = "shuffle"
    margin = 1.0  # for pickles that lack the attribute

    def __init__(self, margin: float = 1.0) -> None:
        if not margin > 0:
            raise ValueError(f"margin must be above 0; got {margin!r}.")
        super().__init__()
        self.margin = margin

    def forward(self, distance: Tensor, label: Tensor) -> Tensor:
        """Compute the mean loss.

        Parameters
        ----------
        distance : Tensor of shape (batch,)
        label : Tensor of shape (batch,)
            1 for a true pair, and 0 for a false one.

        Returns
        -------
        Tensor of shape ()
        """
        positive_loss = label * distance**2
        negative_loss = (1 - label) * (self.margin - distance).clamp(min=0) ** 2
        return (positive_loss + negative_loss).mean()

    def accuracy(self, distance: Tensor, label: Tensor) -> Tensor:
        """Test each pair's classification. A distance below half the margin predicts true.

        Parameters
        ----------
        distance : Tensor of shape (batch,)
        label : Tensor of shape (batch,)
            1 for a true pair, and 0 for a false one.

        Returns
        -------
        Tensor of bool, of shape (batch,)
        """
        return (distance < self.margin / 2) == label


class ShiftLoss(nn.Module):
    """Symmetric InfoNCE: classify the audio step of each frame, and the frame of each step.

    Two terms take the other shifts of the same window as negatives, as synchronisation does. Two
    more add the other windows of the batch, which makes the embeddings more phonetic.

    Parameters
    ----------
    temperature : float, default=0.15
        Divides the cosine similarities.
    """

    negatives = "shifts"

    def __init__(self, temperature: float = 0.15) -> None:
        if not temperature > 0:
            raise ValueError(f"temperature must be above 0; got {temperature!r}.")
        super().__init__()
        self.temperature = temperature

    def forward(self, embeddings: tuple[Tensor, Tensor], label: Tensor) -> Tensor:
        """Compute the mean loss per labelled frame.

        Parameters
        ----------
        embeddings : (Tensor, Tensor)
            Ultrasound of shape (batch, frames, d), and audio of shape (batch, steps, d).
        label : Tensor of shape (batch, frames)
            The audio step of each frame, or ``IGNORED``.

        Returns
        -------
        Tensor of shape ()
        """
        ultrasound, audio = embeddings
        ultrasound = ultrasound / self.temperature
        batch_size, frame_count, dimensions = ultrasound.shape
        is_ignored = label == IGNORED
        positive_steps = label.clamp(min=0)[..., None].expand(-1, -1, dimensions)
        positive_audio = audio.gather(1, positive_steps)
        index = torch.arange(batch_size * frame_count, device=label.device).view_as(label)
        window_target = (index % frame_count).masked_fill(is_ignored, IGNORED)
        batch_target = index.masked_fill(is_ignored, IGNORED)
        flat_ultrasound = ultrasound.flatten(0, 1)
        flat_audio = positive_audio.flatten(0, 1)
        terms = [
            (ultrasound @ audio.mT, label),
            (positive_audio @ ultrasound.mT, window_target),
            (flat_ultrasound @ flat_audio.T, batch_target),
            (flat_audio @ flat_ultrasound.T, batch_target),
        ]
        losses = [
            functional.cross_entropy(scores.flatten(0, -2), target.flatten(), reduction="sum")
            for scores, target in terms
        ]
        return torch.stack(losses).mean() / (label != IGNORED).sum().clamp(min=1)

    def accuracy(self, embeddings: tuple[Tensor, Tensor], label: Tensor) -> Tensor:
        """Compute the fraction of frames whose best audio step is within 1 of the label.

        Parameters
        ----------
        embeddings : (Tensor, Tensor)
            Ultrasound of shape (batch, frames, d), and audio of shape (batch, steps, d).
        label : Tensor of shape (batch, frames)
            The audio step of each frame, or ``IGNORED``.

        Returns
        -------
        Tensor of shape (batch,)
        """
        ultrasound, audio = embeddings
        predicted_steps = (ultrasound @ audio.mT).argmax(dim=2)
        is_correct = (predicted_steps - label).abs() <= 1
        return is_correct.sum(dim=1) / (label != IGNORED).sum(dim=1).clamp(min=1)


class GatedShiftLoss(ShiftLoss):
    """:class:`ShiftLoss` at the lower temperature that the shorter vectors of a gated network need.

    Parameters
    ----------
    temperature : float, default=0.1
        Divides the dot products.
    """

    def __init__(self, temperature: float = 0.1) -> None:
        super().__init__(temperature)


class MixupLoss(nn.Module):
    """Cross-entropy with label smoothing and mixup between neighbouring items of a batch.

    Parameters
    ----------
    max_weight : float
        The largest weight of the neighbour. 0 disables mixup.
    """

    def __init__(self, max_weight: float) -> None:
        super().__init__()
        self.max_weight = max_weight
        self.mixing_weights = torch.zeros(())

    def mix_inputs(self, inputs: Tensor) -> Tensor:
        """Mix a batch, and store the mixing weights for the next call of :meth:`forward`.

        Parameters
        ----------
        inputs : Tensor of shape (batch, channels, height, width)

        Returns
        -------
        Tensor of the same shape
        """
        self.mixing_weights = self.max_weight * torch.rand(len(inputs), 1, device=inputs.device)
        return inputs.lerp(inputs.roll(1, dims=0), self.mixing_weights[..., None, None])

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        """Compute the mean loss of the batch that was last mixed.

        Parameters
        ----------
        logits : Tensor of shape (batch, classes)
        label : Tensor of shape (batch,)
            The class indices before mixing.

        Returns
        -------
        Tensor of shape ()
        """
        target = functional.one_hot(label, logits.shape[1]).float()
        target = target.lerp(target.roll(1, dims=0), self.mixing_weights)
        return functional.cross_entropy(logits, target, label_smoothing=_MIXUP_LABEL_SMOOTHING)


class TowerLoss(nn.Module):
    """Cross-entropy with label smoothing, separately for each tower of a :class:`TongueNetwork`."""

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        """Compute the mean loss.

        Parameters
        ----------
        logits : Tensor of shape (towers, batch, classes)
        label : Tensor of shape (batch,)

        Returns
        -------
        Tensor of shape ()
        """
        labels = label.repeat(len(logits))
        return functional.cross_entropy(
            logits.flatten(0, 1), labels, label_smoothing=_TOWER_LABEL_SMOOTHING
        )
