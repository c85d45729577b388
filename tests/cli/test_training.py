from dataclasses import replace

import pytest

from sklearn_ultrasync import SelfTrainingPredictor, load_model
from sklearn_ultrasync.datasets import make_utterances, write_utterances
from tests.helpers import hash_files, run_cli

#: The (dataset, speaker, session) of each speaker of a simulated UltraSuite.
ULTRASUITE_SESSIONS = [
    ("uxtd", "01M", ""),
    ("uxtd", "07F", ""),
    ("uxtd", "30F", ""),
    ("uxssd", "05M", "BL1"),
    ("uxssd", "05M", "Mid"),
    ("upx", "15M", "BL1"),
]


@pytest.fixture(scope="module", autouse=True)
def check_corpus_is_unchanged(corpus):
    expected_hashes = hash_files(corpus)
    yield
    assert hash_files(corpus) == expected_hashes


@pytest.fixture(scope="module")
def trained_path(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "trained.npz"
    assert run_cli("train", corpus, "--output", path, "--epochs", 10) == 0
    return path


@pytest.fixture(scope="module")
def adapted_path(corpus, trained_path):
    path = trained_path.with_name("adapted.npz")
    options = ("--adapt", "--model", trained_path, "--epochs", 1)
    assert run_cli("train", corpus, "--output", path, *options) == 0
    return path


def get_total_rows(output):
    """Return the cells of the row "All" of each printed table."""
    return [line.split() for line in output.splitlines() if line.startswith("All")]


def assert_accuracy_exceeds_baseline(output):
    _, trial_count, accuracy, best_constant, *_ = get_total_rows(output)[0]
    assert int(trial_count) == 36
    assert float(accuracy.removesuffix("%")) > 85
    assert float(best_constant.removesuffix("%")) < 40


def test_train_rejects_an_existing_output_file(corpus, trained_path):
    assert run_cli("train", corpus, "--output", trained_path) == 2


def test_train_with_adapt_saves_a_self_training_predictor(adapted_path):
    assert isinstance(load_model(adapted_path), SelfTrainingPredictor)


def test_train_removes_its_checkpoints(trained_path, adapted_path):
    assert sorted(trained_path.parent.iterdir()) == [adapted_path, trained_path]


def test_evaluate_measures_a_model_file(corpus, adapted_path, capsys):
    assert run_cli("evaluate", corpus, "--model", adapted_path) == 0
    assert_accuracy_exceeds_baseline(capsys.readouterr().out)


def test_evaluate_cross_validates_by_speaker(corpus, capsys):
    assert run_cli("evaluate", corpus, "--folds", 2, "--epochs", 10) == 0
    assert_accuracy_exceeds_baseline(capsys.readouterr().out)


def test_reproduce_prints_the_three_tables_for_both_recipes(tmp_path, capsys):
    X = make_utterances(18, 6, offset_range_ms=(0, 900), duration_s=(2, 2), random_state=0)
    for index, utterance in enumerate(X):
        prompt_index, session_index = divmod(index, len(ULTRASUITE_SESSIONS))
        dataset, speaker, session = ULTRASUITE_SESSIONS[session_index]
        name = f"00{prompt_index}{'ADE'[prompt_index]}"
        renamed = replace(utterance, speaker=speaker, session=session, name=name)
        write_utterances([renamed], tmp_path / f"core-{dataset}" / "core")

    assert run_cli("reproduce", tmp_path, "--epochs", 1) == 0
    output = capsys.readouterr().out
    for label in ("UXTD, new speakers", "UXSSD, new sessions", "UPX, new speakers", "uxssd, D"):
        assert output.count(label) == 2
    assert [cells[1] for cells in get_total_rows(output)] == ["6"] * 6
