import re

import pandas as pd
import pytest

import treedump
from tests.support.cli import run
from tests.support.made import named
from tests.support.sketches import Split, sketch
from tests.support.statistics import EXAMPLES
from treedump.data.cityhash import category_hash
from treedump.schema import Categories

MODEL, LOANS = EXAMPLES / "credit-lightgbm.txt", EXAMPLES / "credit.csv"


def test_bounds_gives_rows_within_the_ranges():
    limits = ("--within", "age=18..25", "--within", "housing=rent,own", "--within", "income=50000..")
    found = run("bounds", MODEL, *limits, "--format", "json").json()
    rows = pd.DataFrame(found["low"]["rows"] + found["high"]["rows"])
    assert treedump.load(MODEL).predict(rows)[:, 1] == pytest.approx([found[end]["found"] for end in found])
    assert (
        rows["age"].between(18, 25) & rows["housing"].isin(["rent", "own"]) & (rows["income"] >= 50000)
    ).all()


def test_bounds_says_whether_it_is_proved():
    assert "(proved)" in run("bounds", MODEL, "--vary", "age").out
    assert "Not proved" in run("bounds", MODEL, "--vary", "age", "--seconds", "0").out
    assert "NAME=VALUE" in run("bounds", MODEL, "--within", "age").err


def test_counterfactuals_are_told_in_words_and_written_as_rows(tmp_path):
    rows = pd.read_csv(LOANS)[:60].assign(id=lambda rows: [f"{one:03}" for one in rows.index])
    rows.to_csv(given := tmp_path / "rows.csv", index=False)
    command = (
        "counterfactual",
        MODEL,
        given,
        "--threshold",
        "0.3",
        "--frozen",
        "age,housing",
        "--keep",
        "id",
    )
    told = run(*command)
    assert told.out.splitlines()[2].startswith(
        "id 000 scores 0.1902. To score 0.3189, raise debt_ratio from 0.35 to 0.45."
    )
    assert "--data" in told.err
    assert run(*command, "--data", LOANS, "-o", tmp_path / "advice.parquet").code == 0
    advice, model = pd.read_parquet(tmp_path / "advice.parquet"), treedump.load(MODEL)
    assert advice["id"].tolist() == rows["id"].tolist()
    assert advice["row"].tolist() == list(range(60))
    assert model.predict(advice)[:, 1] == pytest.approx(advice["score_after"])
    assert ((advice["score_after"] >= 0.3) != (model.predict(rows)[:, 1] >= 0.3)).all()


def test_diff_gives_the_largest_gap():
    other = EXAMPLES / "credit-xgboost.json"
    gap = run("diff", MODEL, other, "--seconds", "0.1", "--format", "json").json()["gap"]
    first, second = (treedump.load(path).predict(gap["rows"])[0, 1] for path in (MODEL, other))
    assert abs(first - second) == pytest.approx(gap["found"])
    assert gap["found"] <= gap["bound"]


def test_bounds_says_when_hashed_labels_keep_it_from_an_answer(tmp_path):
    features = named("colour", categories={0: Categories(labels=(category_hash("teal"),), hashed=True)})
    treedump.save(sketch([Split(0, frozenset([0]), 5.0, 1.0)], features), path := tmp_path / "model.parquet")
    assert "hashes of the labels of 'colour'" in run("bounds", path, "--vary", "colour").err
    assert "hashes" not in run("bounds", path, "--vary", "colour", "--within", "colour=teal,red").err


def test_diff_shows_the_input_of_its_largest_gap(tmp_path):
    page = tmp_path / "diff.html"
    shown = run("diff", "examples/credit-lightgbm.txt", "examples/credit-xgboost.json", "--html", page).out
    assert "largest gap" in shown
    assert "largest gap" in page.read_text("utf-8")
    a, b = (float(line.split()[3]) for line in shown.splitlines() if line.startswith("score in "))
    stated = next(line for line in shown.splitlines() if "differ by" in line or "on any input is" in line)
    assert abs(a - b) == pytest.approx(float(re.search(r"\d\.\d+", stated).group()), abs=1e-3)


def test_python_gives_the_commands_table_of_advice(tmp_path):
    pd.read_csv(LOANS).head(2).to_csv(tmp_path / "rows.csv", index=False)
    printed = pd.DataFrame(
        run("counterfactual", MODEL, tmp_path / "rows.csv", "--data", LOANS, "--format", "json").json()
    )
    found = treedump.counterfactual(MODEL, tmp_path / "rows.csv", data=LOANS)
    frame = found.to_frame()
    pd.testing.assert_frame_equal(frame, printed[list(frame)], check_index_type=False, check_dtype=False)
    assert found.advice[0] in found._repr_html_()


def test_no_score_is_rounded_onto_the_threshold(tmp_path):
    pd.read_csv(LOANS).head(1).to_csv(tmp_path / "row.csv", index=False)
    threshold = f"{treedump.load(MODEL).predict(tmp_path / 'row.csv')[0, 1]:.4g}"
    shown = run("counterfactual", MODEL, tmp_path / "row.csv", "--threshold", threshold).out
    assert "To score" in shown
    assert f"scores {threshold}." not in shown
