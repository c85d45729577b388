"""Find the steps of a pipeline by what they are, at any position and in nested pipelines."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from ..embedder import Embedder
from ..preprocessing import Features, Pairs, PairSampler, StreamTransformer, check_features
from ..utterance import Utterance


def iter_steps(estimator: Any) -> Iterator[Any]:
    """Yield the estimators of a pipeline in order, with nested pipelines flattened."""
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from iter_steps(step)
    elif estimator is not None and not isinstance(estimator, str):  # "passthrough"
        yield estimator


def get_embedder(pipeline: Pipeline) -> Any:
    """Return the last estimator of a pipeline that has passed :func:`check_pipeline`."""
    *_, embedder = iter_steps(pipeline)
    return embedder


def check_pipeline(pipeline: Pipeline) -> None:
    """Raise TypeError unless `pipeline` has one sampler and ends in an embedder."""
    steps = list(iter_steps(pipeline))
    if not steps or not isinstance(steps[-1], Embedder):
        last_name = type(steps[-1]).__name__ if steps else None
        raise TypeError(
            "The last step of pipeline must be an embedder, with the methods embed_frames and "
            f"embed_sound; got {last_name}."
        )
    sampler_count = sum(isinstance(step, PairSampler) for step in steps)
    if sampler_count != 1:
        raise TypeError(
            f"pipeline must have one PairSampler, as make_ultrasync_pipeline() does; got "
            f"{sampler_count}."
        )


def make_pairs(pipeline: Pipeline, X: Sequence[Utterance]) -> tuple[Pairs, tuple[int, ...]]:
    """Apply the fitted steps before the embedder to utterances with true offsets.

    Returns
    -------
    pairs : Pairs
        The embedder's input.
    resampler_indices : tuple of int
        The indices into :func:`iter_steps` of the steps that changed the number of utterances or
        their offsets.
    """
    *steps, _ = iter_steps(pipeline)
    sampler_index = _find_sampler_index(steps)
    items: Any = X
    resampler_indices = []
    for index, step in enumerate(steps[:sampler_index]):
        input_offsets_ms = _get_stored_offsets(items)
        items = list(step.transform(items))
        if _get_stored_offsets(items) != input_offsets_ms:
            resampler_indices.append(index)
    for step in steps[sampler_index:]:
        items = step.transform(items)
    return items, tuple(resampler_indices)


def make_features(
    pipeline: Pipeline, X: Sequence[Utterance], resampler_indices: Collection[int]
) -> list[Features]:
    """Apply the fitted steps that define the two streams, and return an item for each utterance.

    The resamplers, and the steps that select or change pairs, serve only training.
    """
    steps = list(iter_steps(pipeline))
    sampler_index = _find_sampler_index(steps)
    items: Sequence[Any] = X
    for index, step in enumerate(steps):
        defines_streams = index < sampler_index or isinstance(step, StreamTransformer)
        if not defines_streams or index in resampler_indices:
            continue
        items = list(step.transform(items))
        if len(items) != len(X):
            raise ValueError(
                f"{step!r} returned {len(items)} items for {len(X)} utterances. In prediction, a "
                "step must return one for each: add or drop utterances only in fit_transform."
            )
    return check_features(items)


def _find_sampler_index(steps: list[Any]) -> int:
    return next(index for index, step in enumerate(steps) if isinstance(step, PairSampler))


def _get_stored_offsets(items: Sequence[object]) -> list[float | None]:
    utterances = [item.utterance if isinstance(item, Features) else item for item in items]
    return [getattr(utterance, "offset_ms", None) for utterance in utterances]
