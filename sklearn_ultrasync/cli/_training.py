"""The commands that train models: ``ultrasync train``, ``evaluate`` and ``reproduce``."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import pandas as pd
from sklearn.pipeline import Pipeline

from ..adaptation import SelfTrainingPredictor
from ..correction import split_wrong_offsets
from ..evaluation import evaluate, paper_tables, run_paper_experiment
from ..exceptions import RecordingError, UsageError
from ..io import check_output_directory, check_output_file, translate_write_errors
from ..metrics import breakdown, within_tolerance
from ..models import has_weights, make_ultrasync_pipeline, save_model, set_nested_params
from ..predictor import OffsetPredictor
from ..report import find_report, split_decided
from ..utterance import Utterance
from ._arguments import load_predictor, load_recordings, set_search_params, translate_usage_errors
from ._output import MAX_LISTED_RECORDINGS, print_message


def run_train(arguments: Namespace) -> bool:
    """Run ``ultrasync train``. It returns True, or raises."""
    check_output_file(arguments.output, (".npz",))
    initial_model = arguments.model or ("default" if arguments.adapt else None)
    # Self-training may start from a model without weights, which then supplies only the labels.
    is_fine_tuning = initial_model and (not arguments.adapt or has_weights(initial_model))
    if is_fine_tuning and arguments.recipe:
        raise UsageError("A starting model brings its own recipe; leave out --recipe.")
    checkpoint_directory = Path(f"{arguments.output}.resume")
    check_output_directory(checkpoint_directory)
    if arguments.cache:
        check_output_directory(arguments.cache)

    X = _load_training_set(arguments)
    pipeline = _make_pipeline(
        arguments,
        arguments.recipe,
        start=initial_model if is_fine_tuning else None,
        checkpoint=checkpoint_directory,
    )
    model: OffsetPredictor
    if arguments.adapt:
        model = SelfTrainingPredictor(initial_model, pipeline=pipeline)
    else:
        model = OffsetPredictor(pipeline)
    speaker_count = len({utterance.group for utterance in X})
    print_message(f"Training on {len(X)} recordings of {speaker_count} speakers.")
    try:
        with translate_write_errors(checkpoint_directory):
            checkpoint_directory.mkdir(parents=True, exist_ok=True)
        set_search_params(model, arguments)
        model.fit(X)
        save_model(model.set_params(n_jobs=None), arguments.output)
        for checkpoint_path in checkpoint_directory.glob("*.pt"):
            checkpoint_path.unlink()
    finally:
        with suppress(OSError):  # after an interrupt it holds the checkpoint to resume from
            checkpoint_directory.rmdir()
    if isinstance(model, SelfTrainingPredictor):
        print_message(
            f"It learned from the {model.n_labels_[-1]} that it could synchronise with confidence."
        )
    print_message(f"Wrote {arguments.output}. Give it to ultrasync sync as --model.")
    return True


def _load_training_set(arguments: Namespace) -> list[Utterance]:
    """Load the recordings, apply a report's decisions, and exclude wrong stored offsets."""
    predictor = load_predictor(arguments)
    X = load_recordings(arguments)

    report_path = arguments.report or find_report(arguments.paths)
    decided, undecided = split_decided(X, report_path)
    if decided:
        print_message(
            f"{len(decided)} of {len(X)} recordings have an offset that a person decided on."
        )
    excluded_count = len(X) - len(decided) - len(undecided)
    if excluded_count:
        print_message(
            f"Left out {excluded_count} that {report_path} discards, or gives drift or breaks, or "
            "whose decision has lapsed."
        )

    if not arguments.adapt:
        undecided = _exclude_wrong_offsets(undecided, predictor)
    if not decided and not undecided:
        raise RecordingError("No recording is left. Correct them first, or train with --adapt.")
    return sorted([*decided, *undecided], key=lambda utterance: utterance.path or "")


def _exclude_wrong_offsets(X: list[Utterance], predictor: OffsetPredictor) -> list[Utterance]:
    accepted, rejected = split_wrong_offsets(X, predictor)
    if rejected:
        print_message(
            f"Left out {len(rejected)} of {len(X)} recordings whose stored offset is surely wrong:"
        )
        for utterance in rejected[:MAX_LISTED_RECORDINGS]:
            print_message(f"  {utterance.path}")
    return accepted


def run_evaluate(arguments: Namespace) -> bool:
    """Run ``ultrasync evaluate``, and return whether every recording was read."""
    if arguments.model:
        model = load_predictor(arguments)
        fold_count = None
        print_message("These figures hold only if the model was not trained on these speakers.")
    else:
        model = OffsetPredictor(_make_pipeline(arguments, arguments.recipe))
        fold_count = arguments.folds
        print_message(f"Training in {fold_count} folds by speaker.")
    set_search_params(model, arguments)
    model.set_params(pool_sessions=False)
    X = load_recordings(arguments)
    trials = evaluate(model, X, n_folds=fold_count, random_state=arguments.seed)
    _print_evaluation(trials)
    return not (trials["status"] == "error").any()


def _print_evaluation(trials: pd.DataFrame) -> None:
    true_ms = trials["stored_ms"]
    estimated_ms = trials["offset_ms"]
    _print_breakdown(
        breakdown(true_ms, estimated_ms, trials["type"].replace("", "no type")),
        "Randomly shifted recordings, by type. best_constant is the best fixed guess.",
    )

    by_speaker = breakdown(true_ms, estimated_ms, trials["group"])
    accuracies = by_speaker["accuracy"].iloc[:-1]  # the last row is the total
    print_message(
        f"\nAccuracy over {len(accuracies)} speakers: "
        f"{accuracies.min():.1%} to {accuracies.max():.1%}."
    )

    is_accepted = trials["status"] == "ok"
    is_false_accept = is_accepted & ~within_tolerance(true_ms, estimated_ms)
    print_message(
        f"Status ok: {is_accepted.sum()} of {len(trials)}, of which {is_false_accept.sum()} wrong."
    )
    print_message(
        f"Settled, with a right and with a lost stored offset: {trials['settled'].mean():.1%}. "
        f"Harmed: {trials['harmed'].sum()} of {2 * len(trials)}."
    )


def run_reproduce(arguments: Namespace) -> bool:
    """Run ``ultrasync reproduce``. It returns True, or raises."""
    X = load_recordings(arguments)
    recipes = ["paper", "fast"] if arguments.recipe in (None, "both") else [arguments.recipe]
    for recipe in recipes:
        pipeline = _make_pipeline(arguments, recipe, checkpoint=arguments.checkpoint)
        model = OffsetPredictor(pipeline, calibrate=False)
        set_search_params(model, arguments)
        if recipe == "paper":
            model.set_params(
                candidates="training", scoring="distance", pipeline__embedder__window_hop=5
            )
        predictions = run_paper_experiment(model, X)
        for title, table in paper_tables(predictions).items():
            _print_breakdown(table, f"Recipe {recipe}. {title}")
    return True


def _make_pipeline(
    arguments: Namespace,
    recipe: str | None,
    *,
    start: str | None = None,
    checkpoint: Path | None = None,
) -> Pipeline:
    """Return an unfitted pipeline with ``--seed``, ``--epochs``, ``--device`` and ``--cache``."""
    with translate_usage_errors():
        pipeline = make_ultrasync_pipeline(
            recipe or "fast", start=start, random_state=arguments.seed
        )
    embedder = pipeline[-1]
    embedder.set_params(device=arguments.device, verbose=True, checkpoint=checkpoint)
    if arguments.epochs:
        embedder.set_params(max_epochs=arguments.epochs)
    return set_nested_params(pipeline, cache=arguments.cache or True)


def _print_breakdown(table: pd.DataFrame, title: str) -> None:
    """Print a table from :func:`~sklearn_ultrasync.metrics.breakdown`."""
    formatters = dict.fromkeys(("accuracy", "best_constant"), "{:.1%}".format)
    text = table.to_string(formatters=formatters, float_format="{:.0f}".format)
    print_message(f"\n{title}\n{text}")
