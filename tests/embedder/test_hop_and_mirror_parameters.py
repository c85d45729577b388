import numpy as np

from sklearn_ultrasync import make_ultrasync_pipeline


def test_window_hop_subsamples_ultrasound_embeddings(model, simulated):
    (dense,) = model.pipeline_.transform(simulated[:1])
    model.pipeline_.set_params(embedder__window_hop=2)
    (subsampled,) = model.pipeline_.transform(simulated[:1])
    np.testing.assert_array_equal(subsampled.ultrasound, dense.ultrasound[:, ::2])
    assert model.score(simulated[:3]) == 1


def test_mirror_adds_second_orientation_to_paper_network(simulated):
    X = simulated[:1]
    pipeline = make_ultrasync_pipeline("paper")
    pipeline.set_params(decimator__shape=(36, 36), embedder__max_epochs=0).fit(X)
    assert len(pipeline.transform(X)[0].ultrasound) == 1
    pipeline.set_params(embedder__mirror=True)
    assert len(pipeline.transform(X)[0].ultrasound) == 2
