"""
Search parameters
=================

Every choice of a recipe is an ordinary parameter. Features are computed once and shared by all
folds and grid points.
"""

# %%
from functools import partial

import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV, GroupKFold

from sklearn_ultrasync import OffsetPredictor, make_ultrasync_pipeline
from sklearn_ultrasync.datasets import make_utterances
from sklearn_ultrasync.metrics import detectability_scorer

X = make_utterances(n_utterances=24, n_speakers=6, duration_s=(1.5, 2.5), random_state=0)
pipeline = make_ultrasync_pipeline("fast", random_state=0).set_params(embedder__max_epochs=4)
learning_rates = [1e-5, 1e-4, 1e-3, 1e-2]
scoring = {
    "-125 to +45 ms": detectability_scorer,
    "-10 to +10 ms": partial(detectability_scorer, tolerance_ms=(-10, 10)),
}
search = GridSearchCV(
    OffsetPredictor(pipeline, calibrate=False),
    {"pipeline__embedder__lr": learning_rates},
    scoring=scoring,
    refit="-10 to +10 ms",
    cv=GroupKFold(3),
)
search.fit(X, groups=[utterance.speaker for utterance in X])
print(search.best_params_)

# %%
_, ax = plt.subplots(figsize=(6, 3.2), layout="constrained")
for name in scoring:
    ax.semilogx(learning_rates, search.cv_results_[f"mean_test_{name}"], marker="o", label=name)
ax.set(xlabel="Learning rate", ylabel="Fraction within tolerance", ylim=(0, 1.05))
ax.legend(title="Tolerance")
plt.show()
