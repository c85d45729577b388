"""The class-balanced batch sampler."""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

_MIN_BATCH_SIZE = 2  # batch normalisation fails on a single sample


class BalancedBatches:
    """A batch sampler that draws from the classes in rotation, oversampling the smaller ones.

    Each iteration reshuffles with torch's global random generator, and yields lists of indices.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
        The class of each sample.
    batch_size : int
        The size of every batch. It is clipped to at most `n_samples` and at least 2.
    max_batches : int or None
        The maximum number of batches per epoch.
    min_batches : int, default=1
        The minimum number of batches per epoch. `max_batches` takes precedence.
    """

    def __init__(
        self, labels: np.ndarray, batch_size: int, max_batches: int | None, min_batches: int = 1
    ) -> None:
        self.class_indices = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        self.batch_size = max(_MIN_BATCH_SIZE, min(batch_size, len(labels)))
        self.batch_count = max(ceil(len(labels) / self.batch_size), min_batches)
        if max_batches:
            self.batch_count = min(self.batch_count, max_batches)

    def make_loader(self, dataset: Any, **params: Any) -> DataLoader[Any]:
        """Return a loader of these batches. `params` are skorch's ``iterator_train__`` ones."""
        params.pop("batch_size", None)  # the constructor has received it
        params.pop("drop_last", None)  # every batch is full
        if not params.pop("shuffle", True) or params.keys() & {"sampler", "batch_sampler"}:
            raise ValueError(
                "Training batches are always shuffled and balanced by class, so iterator_train__"
                "shuffle cannot be False, and neither sampler nor batch_sampler can be set."
            )
        return DataLoader(dataset, batch_sampler=self, **params)

    def __len__(self) -> int:
        return self.batch_count

    def __iter__(self) -> Iterator[list[int]]:
        sample_count = self.batch_count * self.batch_size
        class_count = len(self.class_indices)
        samples_per_class = ceil(sample_count / class_count)
        columns = []
        for class_index in torch.randperm(class_count).tolist():
            indices = self.class_indices[class_index]
            shuffled_indices = indices[torch.randperm(len(indices)).numpy()]
            columns.append(np.resize(shuffled_indices, samples_per_class))  # repeats cyclically
        interleaved_indices = np.column_stack(columns).ravel()[:sample_count]
        yield from interleaved_indices.reshape(self.batch_count, self.batch_size).tolist()
