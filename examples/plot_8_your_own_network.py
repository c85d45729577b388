"""
Train your own network
======================

The embedder takes a module, a loss, an optimizer and callbacks as skorch does, and a search reaches
their parameters. The module follows :class:`~sklearn_ultrasync.nn.TwoStreamModule`.
"""

# %%
# The constructor declares the shape parameters that it needs, and ``fit`` supplies their values.
import matplotlib.pyplot as plt
import torch
from sklearn.model_selection import GridSearchCV, GroupKFold
from skorch.callbacks import EarlyStopping
from torch.nn import functional

from sklearn_ultrasync import OffsetPredictor, make_ultrasync_pipeline
from sklearn_ultrasync.datasets import make_utterances


def standardise_sequence(x):
    """Subtract the mean over time from (batch, time, features), and scale to unit variance."""
    x = x - x.mean(dim=1, keepdim=True)
    return x / (x.std(dim=(1, 2), keepdim=True) + 1e-6)


class LinearNetwork(torch.nn.Module):
    def __init__(self, frame_shape, n_mels, ratio, width=16):
        super().__init__()
        _, scanlines, samples = frame_shape
        self.audio_hop = ratio  # one audio vector for each frame
        self.ultrasound_projection = torch.nn.Linear(scanlines * samples, width)
        self.audio_projection = torch.nn.Linear(n_mels, width)

    def encode_ultrasound(self, frames):
        pixels = standardise_sequence(frames.sqrt().flatten(2))
        return functional.normalize(self.ultrasound_projection(pixels), dim=2)

    def encode_audio(self, power):
        log_power = power[:, :: self.audio_hop].add(1e-8).log()
        features = standardise_sequence(log_power)
        return functional.normalize(self.audio_projection(features), dim=2)

    def forward(self, ultrasound, audio):
        return self.encode_ultrasound(ultrasound) @ self.encode_audio(audio).mT

    def embed_ultrasound(self, frames, hop=1):
        return self.encode_ultrasound(frames[None])[0, ::hop]

    def embed_audio(self, features):
        return self.encode_audio(features[None])[0]


class TimeIndexLoss(torch.nn.Module):
    """Cross-entropy of each frame's similarities against the index of its own audio step."""

    def forward(self, similarity, target_index):
        return functional.cross_entropy(5 * similarity.flatten(0, 1), target_index.flatten())


# %%
# Early stopping monitors the loss on held-out speakers.
X = make_utterances(n_utterances=24, n_speakers=8, random_state=0)
pipeline = make_ultrasync_pipeline("fast", random_state=0).set_params(
    embedder__module=LinearNetwork,
    embedder__criterion=TimeIndexLoss,
    embedder__optimizer=torch.optim.AdamW,
    embedder__optimizer__weight_decay=0.1,
    embedder__callbacks=[EarlyStopping(patience=3, load_best=True)],
    embedder__callbacks__valid_detectability=None,  # nothing monitors it here
    embedder__validation_fraction=0.25,
    embedder__schedule=None,
    embedder__augment=0.5,
    embedder__lr=3e-3,
)
search = GridSearchCV(
    OffsetPredictor(pipeline, calibrate=False),
    {"pipeline__embedder__module__width": [2, 16]},
    cv=GroupKFold(2),
)
search.fit(X, groups=[utterance.speaker for utterance in X])
print(search.best_params_, search.cv_results_["mean_test_score"])

# %%
history = search.best_estimator_.pipeline_["embedder"].net_.history
_, ax = plt.subplots(figsize=(6, 3.2), layout="constrained")
for name in ("train_loss", "valid_loss"):
    ax.plot(history[:, "epoch"], history[:, name], marker="o", label=name)
ax.set(xlabel="Epoch", ylabel="Loss", title=f"Stopped after {len(history)} of 70 epochs")
ax.legend()
plt.show()
