"""The ``model`` cell: a name and a digest that identify a model's weights."""

import hashlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..predictor import OffsetPredictor

_DIGEST_LENGTH = 8
#: The published models by digest. The name of a user's file is never used: it may name a client.
_NAMES_BY_DIGEST = {
    "9fada674": "default",
    "28057c84": "open",
    "70124240": "correlation",
    "2b0af279": "ultrasync-2019",
}


def get_model_label(model: OffsetPredictor) -> str:
    """Return the name of a model and a digest of its weights, for a methods section.

    Parameters
    ----------
    model : OffsetPredictor
        A fitted predictor.

    Returns
    -------
    str
        Such as ``"default 1a2b3c4d"``. Weights that are not published are named ``adapted`` after
        self-training, and else ``custom``.
    """
    embedder = model.embedder_
    digest = hashlib.sha256(type(embedder).__name__.encode())
    module = getattr(embedder, "module_", None)  # the training-free embedder has no weights
    if module is not None:
        for _, tensor in sorted(module.state_dict().items()):
            digest.update(tensor.cpu().numpy().tobytes())
    for step in model.pipeline_.get_params().values():
        digest.update(getattr(step, "digest_", "").encode())  # of a fitted StreamTransformer
    short_digest = digest.hexdigest()[:_DIGEST_LENGTH]
    name = _NAMES_BY_DIGEST.get(short_digest, "adapted" if model.witnesses_ else "custom")
    return f"{name} {short_digest}"
