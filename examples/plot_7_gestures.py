"""
Was that /k/ made at the back?
==============================

The bundled classifier judges attempts from the frames alone, and can be fine-tuned to other
classes. The recordings here are simulated, which is far easier than a clinic.
"""

# %%
# A client who fronts: every /t/ that the simulator spoke is labelled as an attempt at /k/, beside
# the real ones. With real English speech, leave ``phones`` out, and they are model-labelled from
# the prompt.
import matplotlib.pyplot as plt
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from sklearn_ultrasync import load_model
from sklearn_ultrasync.datasets import GESTURES, make_gestures, make_utterances
from sklearn_ultrasync.gestures import EigenTongues, GestureClassifier, find_attempts
from sklearn_ultrasync.io import Interval

(utterance,) = make_utterances(1, 1, duration_s=(6, 6), offset_range_ms=(0, 0), random_state=1)
phones = []
spoken_phones = []
start_s = 0.0
for phone, duration_s in utterance.audio.simulation.get_phones():
    if phone in ("k", "t"):
        phones.append(Interval(start_s, start_s + duration_s, "K"))
        spoken_phones.append(phone)
    start_s += duration_s

attempts = find_attempts(load_model("gestures"), utterance, ["K"], phones=phones)
utterance_frames = utterance.read_frames()
_, axes = plt.subplots(1, 5, figsize=(9, 2.3), layout="constrained")
for ax, attempt, phone in zip(axes, attempts, spoken_phones, strict=False):
    ax.imshow(utterance_frames[attempt.frame].T, cmap="gray", origin="lower", aspect="auto")
    title = f"{attempt.gesture}, {attempt.probability:.0%}"
    ax.set(title=title, xlabel=f"made as [{phone}]", xticks=[], yticks=[])

# %%
# Fine-tune to the six gestures of Xu et al. (2017) on three frames of each from one speaker, and
# test on five others. For real recordings, ``load_gestures`` replaces ``make_gestures``.
X_train, y_train, _ = make_gestures(n_frames=18, n_speakers=1, random_state=0)
X_test, y_test, _ = make_gestures(n_frames=240, n_speakers=5, random_state=1)
classifiers = {
    "EigenTongues + SVM": make_pipeline(EigenTongues(), SVC()),
    "GestureClassifier": GestureClassifier(random_state=0),
}
_, axes = plt.subplots(1, 2, figsize=(8, 4), layout="constrained")
for ax, (name, classifier) in zip(axes, classifiers.items(), strict=True):
    predicted = classifier.fit(X_train, y_train).predict(X_test)
    ConfusionMatrixDisplay.from_predictions(
        y_test, predicted, labels=GESTURES, ax=ax, colorbar=False, cmap="Blues"
    )
    ax.set_title(f"{name}: {(predicted == y_test).mean():.0%}")
plt.show()
