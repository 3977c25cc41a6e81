import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treedump.cli.output import Output
from treedump.data.export import WRITERS, columns_of
from treedump.errors import DataError


def written(kind, *batches):
    sink = io.BytesIO()
    WRITERS[kind](map(columns_of, batches), sink)
    return sink.getvalue()


def read_csv(data):
    return list(csv.reader(io.StringIO(data.decode(), newline="")))


@given(st.lists(st.floats()))
def test_numbers_come_back_exactly(numbers):
    batches = [{"x": np.array(numbers[:2])}, {"x": np.array(numbers[2:])}]
    from_csv = [float(cell or "nan") for (cell,) in read_csv(written("csv", *batches))[1:]]
    np.testing.assert_array_equal(from_csv, numbers)
    np.testing.assert_array_equal(pd.read_parquet(io.BytesIO(written("parquet", *batches)))["x"], numbers)
    assert json.loads(written("json", *batches)) == [
        {"x": one if np.isfinite(one) else None} for one in numbers
    ]


@given(st.text(st.characters(codec="utf-8", min_codepoint=1)))
def test_text_comes_back_as_text(text):
    header, (cell, _) = read_csv(written("csv", {"name": [text], "x": [1]}))
    assert header == ["name", "x"]
    assert cell in (text, "'" + text)


@pytest.mark.parametrize("text", ["=1+1", "+a", "-2+3", "@SUM(A1)", " =1", "\tx"])
def test_a_formula_stays_text_in_a_spreadsheet(text):
    assert read_csv(written("csv", {text: [text, "-1"]})) == [["'" + text], ["'" + text], ["-1"]]


def test_a_stream_that_fails_leaves_the_old_file(tmp_path):
    def batches():
        yield {"x": [1]}
        raise DataError("row 2")

    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(DataError):
        Output(file=path).stream(batches())
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


def test_a_long_stream_is_cut_short_only_as_a_table(capsys):
    batches = [{"x": np.arange(80)}] * 3
    Output(format="table").stream(batches)
    out = capsys.readouterr().out
    assert len(out.split("\n\n")[0].splitlines()) == 102
    assert "first 100 lines" in out
    Output().stream(batches)
    assert len(capsys.readouterr().out.splitlines()) == 241
