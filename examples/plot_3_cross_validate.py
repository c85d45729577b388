"""
Cross-validate by speaker
=========================

No speaker may be on both sides of a split, and a score means little without a baseline: the best
constant prediction.
"""

# %%
import matplotlib.pyplot as plt
from sklearn.model_selection import GroupKFold, cross_val_score

from sklearn_ultrasync import OffsetPredictor, make_ultrasync_pipeline
from sklearn_ultrasync.datasets import make_utterances, shift_utterances
from sklearn_ultrasync.metrics import best_constant

pipeline = make_ultrasync_pipeline("fast", random_state=0).set_params(embedder__max_epochs=8)
model = OffsetPredictor(pipeline, calibrate=False)

# %%
# Working hardware gives nearly the same offset every time, as in UltraSuite. Random shifts take
# that prior away.
recorded = make_utterances(24, 6, offset_range_ms=(465, 507), random_state=0)
corpora = {"As recorded": recorded, "Randomly shifted": shift_utterances(recorded, random_state=0)}

_, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
for ax, (title, X) in zip(axes, corpora.items(), strict=True):
    scores = cross_val_score(
        model, X, groups=[utterance.speaker for utterance in X], cv=GroupKFold(3)
    )
    _, baseline_score = best_constant([utterance.offset_ms for utterance in X])
    bars = ax.bar(["model", "best constant"], [scores.mean(), baseline_score], color=["C0", "0.6"])
    ax.bar_label(bars, fmt="{:.0%}")
    ax.set(title=title, ylim=(0, 1.12))
axes[0].set_ylabel("Fraction within tolerance")
plt.show()
