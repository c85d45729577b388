"""The Pipeline for researchers: the default path, a user's step, the recipes and a phone probe."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.corpus import Corpus, load_fold_models, load_trials, run_trials, summarise_trials
from benchmarks.measurement import call_in_subprocess, print_platform, print_table
from sklearn_ultrasync import (
    EmbeddingTransformer,
    OffsetPredictor,
    StreamTransformer,
    Utterance,
    load_model,
    make_ultrasync_pipeline,
    save_model,
)
from sklearn_ultrasync.datasets import PHONE_GESTURES, crop_utterance, shift_utterances
from sklearn_ultrasync.io import read_labels

#: Runs in any version of the package. Its arguments are the recordings and the output file.
DEFAULT_PATH_PROGRAM = """
import sys, time, timeit
import numpy as np
from sklearn_ultrasync import load_model, make_ultrasync_pipeline
from sklearn_ultrasync.datasets import load_utterances

X = load_utterances(sys.argv[1])
model = load_model()
pipeline = make_ultrasync_pipeline(random_state=0).set_params(embedder__max_epochs=2)
calls = {
    "pipeline_.transform": lambda: model.pipeline_.transform(X),
    "embed_ultrasound": lambda: model.embed_ultrasound(X),
    "fit, 2 epochs": lambda: pipeline.fit(X),
}
times_s = [min(timeit.repeat(call, timer=time.process_time, repeat=3, number=1))
           for call in calls.values()]

def flatten(arrays):
    return np.concatenate([array.ravel() for array in arrays])

def embed(fitted):
    return flatten(array for e in fitted.transform(X) for array in (e.ultrasound, e.audio))

ultrasound = flatten(vectors for _, vectors in model.embed_ultrasound(X))
outputs = [embed(model.pipeline_), ultrasound, embed(pipeline)]
np.savez(sys.argv[2], *outputs, names=list(calls), times_s=times_s)
"""
RECIPES = ("fast", "paper")


def compare_default_path(corpus_directory: Path, baseline_checkout: Path) -> pd.DataFrame:
    """Compare embeddings and CPU time with those of another checkout of the package."""
    results = []
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "result.npz")
        for checkout in (baseline_checkout.resolve(), Path(__file__).resolve().parents[1]):
            recordings = corpus_directory.resolve() / "recorded"
            command = [sys.executable, "-c", DEFAULT_PATH_PROGRAM, recordings, output_path]
            environment = os.environ | {"PYTHONPATH": str(checkout)}
            subprocess.run(list(map(str, command)), cwd=checkout, env=environment, check=True)
            with np.load(output_path) as arrays:
                results.append(dict(arrays))
    baseline, current = results
    output_keys = [f"arr_{index}" for index in range(len(current["names"]))]
    columns = {
        "largest difference": [np.abs(current[key] - baseline[key]).max() for key in output_keys],
        "baseline CPU s": baseline["times_s"],
        "CPU time ratio": current["times_s"] / baseline["times_s"],
    }
    return pd.DataFrame(columns, index=current["names"])


def measure_fit_memory(corpus_directory: Path, copy_count: int, has_steps: bool) -> float:
    """Return the peak MB of a process that fits on `copy_count` shifted copies of each clip."""
    X = shift_utterances(Corpus.load(corpus_directory).labelled * copy_count, random_state=0)
    pipeline = make_ultrasync_pipeline(random_state=0).set_params(embedder__max_epochs=2)
    if has_steps:
        gradient = FunctionTransformer(np.gradient, kw_args={"axis": 0})
        log_mel = make_pipeline(FunctionTransformer(np.log), PCA(20))
        pipeline.steps[2:2] = [
            ("frames", StreamTransformer(make_pipeline(gradient, StandardScaler()))),
            ("spectra", StreamTransformer(log_mel, stream="audio")),
        ]
    pipeline.fit(X)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6


def compare_memory(corpus_directory: Path, copy_counts: list[int]) -> pd.DataFrame:
    columns = {
        name: [
            call_in_subprocess(measure_fit_memory, corpus_directory, copy_count, has_steps)
            for copy_count in copy_counts
        ]
        for name, has_steps in {"default steps": False, "a step on each stream": True}.items()
    }
    return pd.DataFrame(columns, index=[f"corpus x {count}" for count in copy_counts])


def train_fold_model(recipe: str, X: list[Utterance], path: Path) -> None:
    save_model(OffsetPredictor(make_ultrasync_pipeline(recipe, random_state=0)).fit(X), path)


def compare_recipes(corpus: Corpus, models_directory: Path, trials_directory: Path) -> None:
    """Train the missing fold models of each recipe from scratch, and score their test speakers."""
    models_directory.mkdir(parents=True, exist_ok=True)
    trials = load_trials(trials_directory)
    for recipe in RECIPES:
        Parallel(n_jobs=-1)(
            delayed(train_fold_model)(recipe, fold.training.labelled, path)
            for index, fold in enumerate(corpus.make_folds())
            if not (path := models_directory / f"{recipe}{index}.npz").exists()
        )
        models = load_fold_models(corpus, models_directory, prefix=recipe)
        print_table(f"Recipe {recipe!r}", summarise_trials(run_trials(models, trials)))


def crop_phones(clips: list[Utterance]) -> tuple[list[Utterance], np.ndarray]:
    """Return the labelled phones that lie within the ultrasound, and their ARPAbet symbols."""
    tokens = []
    phones = []
    for clip in clips:
        labels_path = Path(clip.path or clip.name).with_suffix(".TextGrid")
        if clip.offset_ms is None or not labels_path.exists():
            continue
        first_s = clip.offset_ms / 1000
        last_s = first_s + clip.ultrasound.duration
        for start_s, end_s, label in read_labels(labels_path):
            if label in PHONE_GESTURES and first_s <= start_s and end_s <= last_s:
                tokens.append(crop_utterance(clip, (start_s, end_s), (start_s, end_s)))
                phones.append(label)
    return tokens, np.array(phones)


def run_phone_probe(corpus: Corpus, model_source: str) -> pd.DataFrame:
    """Return the accuracy in percent of a linear classifier on each fold's test speakers."""
    tokens, phones = crop_phones(corpus.recorded)
    speakers = np.array([token.speaker for token in tokens])
    print(f"{len(tokens)} tokens of {len(set(phones))} phones by {len(set(speakers))} speakers")
    targets = {"phone": phones, "gesture": np.array([PHONE_GESTURES[phone] for phone in phones])}
    mirrored = [token.flip_scanlines() for token in tokens]
    test_conditions = {
        "as recorded": (tokens, "standard"),
        "mirrored": (mirrored, "standard"),
        "mirrored, orientation='recorded'": (mirrored, "recorded"),
    }

    rows = []
    for index, fold in enumerate(corpus.make_folds()):
        fold_path = Path(model_source, f"fold{index}.npz")
        transformer = EmbeddingTransformer(
            load_model(fold_path if fold_path.exists() else model_source)
        )
        is_test = np.isin(speakers, fold.test_speakers)
        training_features = transformer.fit_transform([tokens[i] for i in np.flatnonzero(~is_test)])
        test_features = {
            name: transformer.set_params(orientation=orientation).transform(
                [items[i] for i in np.flatnonzero(is_test)]
            )
            for name, (items, orientation) in test_conditions.items()
        }
        for target, y in targets.items():
            probe = make_pipeline(StandardScaler(), LogisticRegression(alpha=10, max_iter=1000))
            probe.fit(training_features, y[~is_test])
            predictions = {name: probe.predict(values) for name, values in test_features.items()}
            predictions["most frequent class"] = pd.Series(y[~is_test]).mode()[0]
            is_correct = {name: values == y[is_test] for name, values in predictions.items()}
            rows.append(pd.DataFrame(is_correct).assign(target=target))
    return 100 * pd.concat(rows).groupby("target").mean().T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    commands = parser.add_subparsers(dest="command", required=True)
    default = commands.add_parser("default", help="compare with another version")
    default.add_argument("baseline", type=Path, help="a checkout of that version")
    memory = commands.add_parser("memory", help="peak memory of a fit against the corpus's size")
    memory.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    recipes = commands.add_parser("recipes", help="train and score both recipes in speaker folds")
    recipes.add_argument("models", type=Path, help="the directory of fast0.npz, paper0.npz, ...")
    recipes.add_argument("trials", type=Path)
    probe = commands.add_parser("probe", help="classify the phones of unseen speakers")
    probe.add_argument("model", help="the directory of fold models, or one model's name or file")
    arguments = parser.parse_args()

    print_platform()
    match arguments.command:
        case "default":
            table = compare_default_path(arguments.corpus, arguments.baseline)
            print_table("The default path against the baseline", table, 6)
        case "memory":
            print_table(
                "Peak memory of a fit, MB", compare_memory(arguments.corpus, arguments.copies)
            )
        case "recipes":
            compare_recipes(Corpus.load(arguments.corpus), arguments.models, arguments.trials)
        case "probe":
            table = run_phone_probe(Corpus.load(arguments.corpus), arguments.model)
            print_table("Accuracy of a linear probe on unseen speakers, %", table)


if __name__ == "__main__":
    main()
