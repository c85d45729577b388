"""
Adapt to a new lab
==================

A lab whose hardware failed has no true offsets to train on. Self-training learns from the
confident estimates. Here the lab's scanner stores each scanline from the far end, which
the bundled model was not trained on.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np

from sklearn_ultrasync import SelfTrainingPredictor, Utterance, load_model
from sklearn_ultrasync.datasets import make_utterances


def simulate_lab_recordings(utterances):
    """Reverse each scanline, and drop the offsets."""
    return [
        Utterance.from_arrays(
            utterance.read_frames()[:, :, ::-1], utterance.fps, utterance.read_audio(), 22050
        )
        for utterance in utterances
    ]


X_unlabelled = simulate_lab_recordings(make_utterances(24, 6, duration_s=(3, 5), random_state=0))
adapted = SelfTrainingPredictor("correlation", n_rounds=2, random_state=0)
adapted.set_params(pipeline__embedder__max_epochs=10).fit(X_unlabelled)
print(f"Labels in each round: {adapted.n_labels_} of {len(X_unlabelled)}")

# %%
# We test on short recordings of other speakers.
short_utterances = make_utterances(40, 8, duration_s=(1, 1.5), random_state=1)
X = simulate_lab_recordings(short_utterances)
true_ms = np.array([utterance.offset_ms for utterance in short_utterances])
models = {"Bundled": load_model(), "Training-free": load_model("correlation"), "Adapted": adapted}

_, axes = plt.subplots(1, 3, figsize=(9, 3.3), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    report = model.estimate(X)
    is_confident = (report["status"] == "ok").to_numpy()
    ax.axline((0, 0), slope=1, color="0.8", zorder=0)
    ax.plot(true_ms[is_confident], report["offset_ms"][is_confident], "o", label="ok")
    ax.plot(true_ms[~is_confident], report["offset_ms"][~is_confident], "x", label="uncertain")
    ax.set(title=f"{name}: {model.score(X, true_ms):.0%} right", xlabel="True offset (ms)")
axes[0].set_ylabel("Estimate (ms)")
axes[-1].legend()
plt.show()
