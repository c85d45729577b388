"""Accuracy against training time, for the fast recipe and the paper's."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.corpus import MATCHED_KINDS, Corpus, load_trials, run_trials, summarise_trials
from benchmarks.measurement import measure_time, print_platform, print_table
from sklearn_ultrasync import OffsetPredictor, make_ultrasync_pipeline

PILOT_EPOCHS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("trials", type=Path)
    parser.add_argument("--minutes", type=float, default=10, help="of the paper's longest run")
    arguments = parser.parse_args()
    print_platform()
    corpus = Corpus.load(arguments.corpus)
    # The paper's recipe is too slow for cross-validation, so two folds form a single test set.
    test_speakers = [speaker for fold in corpus.make_folds()[::2] for speaker in fold.test_speakers]
    X = corpus.exclude_speakers(test_speakers).labelled
    trials = load_trials(arguments.trials)
    trials = trials[trials["speaker"].isin(test_speakers)]
    results = {}

    def measure_fit(recipe: str, epoch_count: int) -> float:
        pipeline = make_ultrasync_pipeline(recipe, random_state=0)
        pipeline[-1].set_params(max_epochs=epoch_count)
        model = OffsetPredictor(pipeline, calibrate=False)
        duration_s = measure_time(partial(model.fit, X))
        accuracy = summarise_trials(run_trials(model, trials))["correct %"][MATCHED_KINDS]
        results[f"{recipe}, {epoch_count} epochs"] = {"seconds": duration_s, **accuracy}
        return duration_s

    for epoch_count in (2, 5, 20, make_ultrasync_pipeline("fast")[-1].max_epochs):
        measure_fit("fast", epoch_count)
    epoch_s = measure_fit("paper", PILOT_EPOCHS) / PILOT_EPOCHS
    measure_fit("paper", round(60 * arguments.minutes / epoch_s))
    print_table(f"Accuracy (%) on {len(test_speakers)} held-out speakers", results)


if __name__ == "__main__":
    main()
