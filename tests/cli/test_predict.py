import io
import signal
from pathlib import Path

import lightgbm
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import treedump
from tests.support.cli import run
from tests.support.made import stumps
from treedump.schema import Features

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
    assert (
        "rows.csv: row 1000 (the 1,001st row of data), column 'income': 'lots' is not a number" in result.err
    )
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_options_settle_what_a_file_leaves_in_doubt(tmp_path):
    model, rows = EXAMPLES / "credit-lightgbm.txt", pd.read_csv(EXAMPLES / "credit.csv").head(3)
    rows.to_csv(tmp_path / "plain.csv", index=False)
    rows.to_csv(tmp_path / "odd.csv", index=False, header=False, sep=":", decimal=",")
    n_features = treedump.load(model).features.count
    extra = ",".join(map(str, range(n_features, rows.shape[1])))
    options = ("--separator", ":", "--decimal", ",", "--no-header", "--target", extra)
    assert (
        run("predict", model, tmp_path / "odd.csv", *options).out
        == run("predict", model, tmp_path / "plain.csv").out
    )
    assert "give --data" in run("importance", model, "--decimal", ",").err


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "folder"])
def test_a_kept_id_comes_back_as_it_went_in(tmp_path, kind):
    rows = pd.read_csv(EXAMPLES / "credit.csv").head(3).assign(id=pd.array([None, 1002, 1003], "Int64"))
    path = tmp_path / f"rows.{kind}"
    if kind == "folder":
        path.mkdir()
        rows[:1].to_csv(path / "1.csv")
        rows[1:].to_csv(path / "2.csv")
    else:
        (rows.to_excel if kind == "xlsx" else rows.to_parquet)(path)
    arguments = ("predict", EXAMPLES / "credit-lightgbm.txt", path, "--keep", "id")
    assert [line.split(",")[0] for line in run(*arguments).out.splitlines()] == ["id", "", "1002", "1003"]
    assert run(*arguments, "-o", tmp_path / "out.parquet").code == 0
    expected = [None, 1002, 1003] if kind == "parquet" else [None, "1002", "1003"]
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == expected


def test_a_kept_column_is_never_taken_for_a_feature(tmp_path):
    treedump.save(stumps(Features(count=2), [0, 0]), tmp_path / "model.parquet")
    (tmp_path / "rows.csv").write_text("id,a,b\n7,1,-1\n")
    (tmp_path / "short.csv").write_text("a,id\n1,7\n")
    assert run("predict", tmp_path / "model.parquet", tmp_path / "rows.csv", "--keep", "id").out.endswith(
        "7,1.0\n"
    )
    assert run("predict", tmp_path / "model.parquet", tmp_path / "short.csv", "--keep", "id").code == 2


def test_a_terminated_command_leaves_no_draft(tmp_path, monkeypatch):
    monkeypatch.setattr("treedump.cli.predict._score", lambda *_: signal.raise_signal(signal.SIGTERM))
    done = run(
        "predict", EXAMPLES / "credit-lightgbm.txt", EXAMPLES / "credit.csv", "-o", tmp_path / "out.csv"
    )
    assert (done.code, list(tmp_path.iterdir())) == (143, [])
