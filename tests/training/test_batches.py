import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.training import BalancedBatches


@given(st.lists(st.integers(1, 20), min_size=1, max_size=4), st.integers(1, 12))
def test_unequal_classes_are_sampled_equally(class_sizes, batch_size):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    for batch in BalancedBatches(labels, batch_size, None):
        counts = np.bincount(labels[batch], minlength=len(class_sizes))
        assert len(batch) >= 2
        assert counts.max() - counts.min() <= 1


@pytest.mark.parametrize(
    ("max_batches", "min_batches", "expected"), [(None, 1, 5), (3, 1, 3), (None, 8, 8), (6, 8, 6)]
)
def test_batch_count_is_bounded(max_batches, min_batches, expected):
    batches = BalancedBatches(np.repeat([0, 1], 10), 4, max_batches, min_batches)
    assert len(batches) == expected
    assert len(list(batches)) == expected
