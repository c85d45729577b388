from dataclasses import replace

from sklearn_ultrasync.evaluation import evaluate


def test_correct_labels_are_settled_and_not_harmed(model, simulated):
    results = evaluate(model, simulated[:3], n_shifts=1)
    assert results["settled"].mean() == 1
    assert results["harmed"].sum() == 0


def test_wrong_labels_count_as_harmed(model, simulated):
    mislabelled = [replace(u, offset_ms=u.offset_ms + 300) for u in simulated[:3]]
    assert list(evaluate(model, mislabelled, n_shifts=1)["harmed"]) == [2, 2, 2]
