"""The authors' published predictions reproduce the tables of Eshky et al. (2019)."""

import pandas as pd
import pytest

from sklearn_ultrasync.evaluation import paper_tables

COLUMNS = ["n", "accuracy", "mean_ms", "std_ms"]


@pytest.fixture(scope="module")
def tables(data):
    return paper_tables(pd.read_csv(data / "published/test_predictions.csv"))


def round_rows(table, columns):
    """Return the rows by group, in the units and precision of the paper."""
    rounded = table.assign(accuracy=100 * table["accuracy"])
    rounded = rounded.round({"accuracy": 1, "mean_ms": 0, "std_ms": 0})
    return {group: tuple(row) for group, row in rounded[columns].iterrows()}


def test_table_2_matches_paper(tables):
    assert round_rows(tables["Table 2: by dataset and type"], ["n", "accuracy"]) == {
        "upx, A": (499, 92.4),
        "upx, B": (16, 100),
        "upx, C": (128, 93.8),
        "upx, D": (4, 100),
        "upx, F": (4, 75),
        "uxssd, A": (307, 88.6),
        "uxssd, B": (20, 65),
        "uxssd, C": (58, 94.8),
        "uxssd, D": (11, 54.5),
        "uxtd, A": (108, 88.9),
        "uxtd, B": (22, 86.4),
        "uxtd, D": (325, 55.4),
        "All": (1502, 82.9),
    }


def test_table_3_matches_paper(tables):
    table = tables["Table 3: by type"]
    assert round_rows(table, COLUMNS) == {
        "A": (914, 90.7, 1, 102),
        "B": (58, 82.8, -2, 39),
        "C": (186, 94.1, 16, 150),
        "D": (340, 55.9, 129, 408),
        "F": (4, 75, -87, 141),
        "All": (1502, 82.9, 32, 223),
    }
    assert round(table.loc["All", "accuracy"] * 1502) == 1245


def test_table_4_matches_paper(tables):
    assert round_rows(tables["Table 4: by test set"], COLUMNS) == {
        "UXTD, new speakers": (455, 64.8, 97, 357),
        "UXSSD, new sessions": (126, 82.5, 19, 160),
        "UXSSD, new speakers": (270, 89.6, 9, 135),
        "UPX, new sessions": (306, 91.2, -3, 40),
        "UPX, new speakers": (345, 94.2, -2, 123),
        "All": (1502, 82.9, 32, 223),
    }
