import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.training import BalancedBatches


@given(st.integers(1, 40), st.integers(1, 20))
def test_batches_are_balanced_and_cover_every_pair(count_per_label, half_batch_size):
    labels = np.repeat([0, 1], count_per_label)
    batches = list(BalancedBatches(labels, 2 * half_batch_size, None))
    for batch in batches:
        assert len(batch) > 1
        assert labels[batch].mean() == 0.5
    assert set(np.concatenate(batches)) == set(range(len(labels)))
