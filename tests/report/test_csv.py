"""CSV formatting and parsing."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.report import write_csv
from sklearn_ultrasync.report._csv import format_csv, read_csv_table


@given(st.lists(st.text('ab=+-@,;"\t\n é', max_size=6), max_size=4), st.sampled_from(",;"))
def test_text_cells_round_trip(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    columns = ["path", "prompt"]
    rows = [{"path": "a", "prompt": text.strip()} for text in texts]
    path.write_bytes(format_csv(rows, columns, separator))
    assert list(read_csv_table(path, columns, columns).rows.values()) == rows


@pytest.mark.parametrize("text", ["=SUM(A1)", "+1", "-1", "@x", " =1", "\t=1", '"=1'])
def test_formulas_are_escaped_and_negative_numbers_are_not(model, simulated, tmp_path, text):
    report = model.estimate([replace(simulated[0], path=Path(text), offset_ms=-5.0)])
    write_csv(report, tmp_path / "a.csv")
    row = (tmp_path / "a.csv").read_text(encoding="utf-8").splitlines()[1]
    assert row.lstrip('"').startswith("'")
    assert ",-5.0," in row
