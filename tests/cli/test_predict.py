import io
from pathlib import Path

import lightgbm
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.cli import run

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL, DATA = EXAMPLES / "credit-lightgbm.txt", EXAMPLES / "credit.csv"


@pytest.fixture(scope="module")
def expected():
    booster = lightgbm.Booster(model_file=MODEL)
    rows = pd.read_csv(DATA).astype({"housing": "category"})
    return booster.predict(rows[booster.feature_name()])


@pytest.mark.parametrize(
    ("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet), ("a.json", pd.read_json)]
)
def test_scores_are_written_by_extension(tmp_path, expected, name, read):
    assert run("predict", MODEL, DATA, "-o", tmp_path / name).code == 0
    assert_allclose(read(tmp_path / name).iloc[:, 1], expected, rtol=1e-12)


def test_labels_beside_kept_columns(expected):
    table = pd.read_csv(io.StringIO(run("predict", MODEL, DATA, "--kind", "label", "--keep", "age").out))
    assert table.to_dict("list") == {
        "age": pd.read_csv(DATA).age.tolist(),
        "label": (expected > 0.5).tolist(),
    }


def test_bad_rows_leave_an_earlier_output_alone(tmp_path):
    (tmp_path / "rows.csv").write_text(DATA.read_text() + "lots,0,0,0,0,0,own,male,0\n")
    (tmp_path / "out.csv").write_text("earlier")
    result = run("predict", MODEL, tmp_path / "rows.csv", "-o", tmp_path / "out.csv")
    assert result.code == 2
    assert "rows.csv: row 1,001, column 'income': 'lots' is not a number" in result.err
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2
