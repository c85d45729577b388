"""The argument `validation` of ``UltraSyncEmbedder.fit``."""

import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import make_quick_pipeline
from tests.training.helpers import make_pairs, make_small_embedder


@pytest.fixture(scope="module")
def pairs(simulated):
    return make_pairs(simulated[:6])


@given(st.lists(st.booleans(), min_size=6, max_size=6).filter(lambda mask: not all(mask)))
def test_validation_accepts_mask_or_indices(pairs, mask):
    embedder = make_small_embedder(max_epochs=0)
    indices = np.flatnonzero(mask)
    negative_indices = list(indices - len(mask))
    for validation in (mask, indices, negative_indices):
        embedder.fit(pairs, validation=validation)
        assert set(embedder.validation_index_) == set(indices)


@pytest.mark.parametrize("validation", [[6], [True, False], [0.5], ["sim01"], range(6)])
def test_invalid_validation_is_rejected(pairs, validation):
    with pytest.raises(ValueError, match=r"validation (must be indices|leaves no)"):
        make_small_embedder().fit(pairs, validation=validation)


def test_validation_is_routed_as_metadata(simulated):
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_quick_pipeline(1).fit(simulated[:3], validation=[1])
    assert list(pipeline[-1].validation_index_) == [1]
