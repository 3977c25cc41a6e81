import io

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.cli import run
from tests.support.statistics import EXAMPLES, example

DATA = EXAMPLES / "credit.csv"


@pytest.mark.parametrize(
    ("name", "rows"), [("credit-lightgbm.txt", DATA), ("iris-forest.pkl", EXAMPLES / "iris.csv")]
)
def test_each_line_adds_up_to_a_raw_output(name, rows):
    result = run("explain", EXAMPLES / name, rows)
    table, model = pd.read_csv(io.StringIO(result.out)), example(name)
    assert table.columns.tolist() == ["row", "output", *model.feature_names, "base_value"]
    assert_allclose(table.iloc[:, 2:].sum(axis=1), model.predict(rows, "raw").ravel(), atol=1e-12)


def test_a_folder_gives_the_lines_of_one_file_and_one_note(tmp_path):
    table, folder = pd.read_csv(DATA), tmp_path / "rows"
    folder.mkdir()
    table[:100].to_parquet(folder / "a.parquet")
    table[100:].to_parquet(folder / "b.parquet")
    whole, parts = (
        run("explain", EXAMPLES / "credit.onnx", rows, "--target", "default") for rows in (DATA, folder)
    )
    assert (parts.code, parts.out) == (0, whole.out)
    assert parts.err.count("recomputed") == 1


def test_it_writes_a_file_and_a_plot(tmp_path):
    values, plot = tmp_path / "shap.parquet", tmp_path / "shap.png"
    assert run("explain", EXAMPLES / "credit-lightgbm.txt", DATA, "-o", values, "--plot", plot).code == 0
    assert pd.read_parquet(values)["row"].tolist() == list(range(len(pd.read_csv(DATA))))
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_rows_that_do_not_fit_leave_no_file(tmp_path):
    result = run(
        "explain", EXAMPLES / "credit-lightgbm.txt", EXAMPLES / "iris.csv", "-o", tmp_path / "shap.csv"
    )
    assert result.code == 2
    assert "iris.csv" in result.err
    assert not list(tmp_path.iterdir())
