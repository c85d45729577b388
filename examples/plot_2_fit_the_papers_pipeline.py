"""
Fit the paper's pipeline
========================

The four classes default to Eshky et al. (2019). ``Pipeline.fit`` trains the two-stream network to
put true pairs close together and shuffled pairs far apart.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import Pipeline

from sklearn_ultrasync import MFCCWindower, PairSampler, UltrasoundDecimator, UltraSyncEmbedder
from sklearn_ultrasync.datasets import make_utterances

X = make_utterances(n_utterances=40, n_speakers=10, random_state=0)
train = [utterance for utterance in X if utterance.speaker < "sim09"]
test = [utterance for utterance in X if utterance.speaker >= "sim09"]

pipeline = Pipeline(
    [
        ("decimator", UltrasoundDecimator(shape=(40, 48))),  # smaller than the paper's, for speed
        ("windower", MFCCWindower()),
        ("sampler", PairSampler()),
        ("embedder", UltraSyncEmbedder(max_epochs=8, random_state=0)),
    ]
)
pipeline.set_params(embedder__callbacks__valid_detectability=None)  # the loss suffices here
pipeline.fit(train)
print(f"Pair accuracy on unseen speakers: {pipeline.score(test):.0%}")

# %%
# The trained network is a skorch net, which gives the distance of each pair.
net = pipeline["embedder"].net_
pairs = pipeline[:-1].transform(test)
distance = net.predict_proba(pairs)
is_true_pair = pairs.labels == 1

_, (loss_ax, distance_ax) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
for key, name in (("train_loss", "training"), ("valid_loss", "held-out speaker")):
    loss_ax.plot(net.history[:, "epoch"], net.history[:, key], marker="o", label=name)
loss_ax.set(xlabel="Epoch", ylabel="Contrastive loss")
loss_ax.legend()
bins = np.linspace(0, distance.max(), 30)
distance_ax.hist(distance[is_true_pair], bins, alpha=0.7, label="true pairs")
distance_ax.hist(distance[~is_true_pair], bins, alpha=0.7, label="shuffled pairs")
distance_ax.axvline(0.5, color="k", ls="--", label="the paper's threshold")
distance_ax.set(xlabel="Distance", ylabel="Pairs of unseen speakers")
distance_ax.legend()
plt.show()
