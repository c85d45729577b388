"""
Classify phones from embeddings
===============================

The network learned which tongue movement goes with which sound, so its embeddings are phonetic.
:class:`~sklearn_ultrasync.EmbeddingTransformer` turns labelled intervals into a matrix for any
classifier. The speech here is simulated, and far easier than real speech.
"""

# %%
# Crop each phone. For real recordings, :func:`~sklearn_ultrasync.io.read_labels` gives the
# intervals of a TextGrid. One speaker's probe is mirrored, as happens in real corpora.
import matplotlib.pyplot as plt
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import ConfusionMatrixDisplay, accuracy_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ultrasync import EmbeddingTransformer, load_model
from sklearn_ultrasync.datasets import crop_utterance, get_simulated_phones, make_utterances

tokens = []
phones = []
for utterance in make_utterances(n_utterances=20, n_speakers=4, fps=60, random_state=0):
    intervals = get_simulated_phones(utterance)
    if utterance.speaker == "sim04":
        utterance = utterance.flip_scanlines()
    for start_s, end_s, phone in intervals:
        tokens.append(crop_utterance(utterance, (start_s, end_s), (start_s, end_s)))
        phones.append(phone)
speakers = [token.speaker for token in tokens]

# %%
# The transformer learns nothing from the data, so embedding once, outside the folds, leaks nothing.
# By default it detects the mirrored probe and undoes it.
classifier = make_pipeline(StandardScaler(), LogisticRegression(alpha=10))
_, axes = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
for ax, orientation in zip(axes, ["standard", "recorded"], strict=True):
    embeddings = EmbeddingTransformer(load_model(), orientation=orientation).fit_transform(tokens)
    predicted = cross_val_predict(
        classifier, embeddings, phones, groups=speakers, cv=LeaveOneGroupOut()
    )
    title = f"{orientation} orientation: {accuracy_score(phones, predicted):.0%}"
    print(embeddings.shape, title)
    ConfusionMatrixDisplay.from_predictions(phones, predicted, ax=ax, colorbar=False)
    ax.set_title(title)
plt.show()
