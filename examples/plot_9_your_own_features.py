"""
Add your own features
=====================

Start from arrays in memory, add a feature step, tune it by speaker, and pickle the winner.
:class:`~sklearn_ultrasync.StreamTransformer` applies any scikit-learn transformer to one stream,
equally in training and in prediction.
"""

# %%
# These arrays stand for your own: float frames from 0 to 1, and audio of shape (1, samples).
import pickle

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter1d
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.preprocessing import FunctionTransformer

from sklearn_ultrasync import OffsetPredictor, StreamTransformer, Utterance, make_ultrasync_pipeline
from sklearn_ultrasync.datasets import make_utterances

simulated = make_utterances(18, 6, duration_s=(1.5, 2.5), fps=50, shape=(32, 64), random_state=0)
frames = [utterance.read_frames() / 255 for utterance in simulated]
audio = [utterance.read_audio(16000)[None] for utterance in simulated]
offsets_ms = [utterance.offset_ms for utterance in simulated]
speakers = [utterance.speaker for utterance in simulated]

X = [
    Utterance.from_arrays(images, 50, samples, 16000)
    for images, samples in zip(frames, audio, strict=True)
]

# %%
# The step receives one recording at a time, as an array of shape (frames, pixels). This one is a
# derivative over time, with the parameters of ``scipy.ndimage.gaussian_filter1d``.
velocity = FunctionTransformer(gaussian_filter1d, kw_args={"sigma": 1, "order": 1, "axis": 0})
pipeline = make_ultrasync_pipeline("fast", random_state=0).set_params(
    embedder__module__width=32, embedder__max_epochs=13
)
pipeline.steps.insert(2, ("velocity", StreamTransformer(velocity, stream="ultrasound")))

(features,) = pipeline[:3].fit_transform(X[:1])
print(features)

# %%
# Search the width of the filter, with no speaker on both sides of a split.
sigmas = [1, 16]
grid = {
    "pipeline__velocity__transformer__kw_args": [
        velocity.kw_args | {"sigma": sigma} for sigma in sigmas
    ]
}
search = GridSearchCV(OffsetPredictor(pipeline, calibrate=False), grid, cv=GroupKFold(2))
search.fit(X, offsets_ms, groups=speakers)
for sigma, score in zip(sigmas, search.cv_results_["mean_test_score"], strict=True):
    print(f"sigma={sigma} frames: {score:.0%} of offsets within tolerance")

# %%
# The pickle holds the step too. ``save_model`` would refuse it, because a model file can name only
# functions of NumPy.
restored = pickle.loads(pickle.dumps(search.best_estimator_))
print(restored.predict(X[:3]), np.round(offsets_ms[:3], 1))

# %%
streams = {
    "Decimated": pipeline[0].transform_frames(frames[0], 50),
    "Velocity": features.ultrasound(),
}
_, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
for ax, (title, stream) in zip(axes, streams.items(), strict=True):
    middle_scanline = stream.values[:, 12].astype(float)
    ax.pcolormesh(stream.times_s, np.arange(32), middle_scanline.T, cmap="gray")
    ax.set(title=title, xlabel="Time (s)")
axes[0].set_ylabel("Sample on the middle scanline")
plt.show()
