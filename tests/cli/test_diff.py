from pathlib import Path

import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor

import treedump
from tests.support.cli import run
from tests.support.sketches import sketch

EXAMPLES = Path(__file__).parents[2] / "examples"
FOREST, SUCCESSOR = EXAMPLES / "credit-forest.pkl", EXAMPLES / "credit-lightgbm.txt"


def test_same_exits_with_0():
    result = run("diff", SUCCESSOR, SUCCESSOR)
    assert result.code == 0
    assert result.out.startswith("same\n")


def test_different_exits_with_1_and_says_what_changed():
    result = run("diff", FOREST, SUCCESSOR, "--data", EXAMPLES / "credit.csv")
    assert result.code == 1
    for text in ("different", "Features dropped: sex", "shap", "Labels that flip"):
        assert text in result.out


def test_what_changed_comes_before_the_rows_and_a_score_is_named_by_its_class(tmp_path):
    classes = (("red", "green", "blue"),)
    paths = [
        treedump.save(
            sketch([[0.2, 0.3, last]], base=[0, 0, 0], classes=classes), tmp_path / f"{last}.parquet"
        ).path
        for last in (0.5, 0.6)
    ]
    text = run("diff", *paths).out
    assert text.index("The models") < text.index("Made-up inputs") < text.index("0.6 (blue)")


def test_the_rows_survive_json():
    document = run("diff", FOREST, SUCCESSOR, "--format", "json").json()
    assert (document["verdict"], document["dropped"]) == ("different", ["sex"])
    for side, path in enumerate((FOREST, SUCCESSOR)):
        assert treedump.load(path).predict(document["rows"]).tolist() == [
            pair[side] for pair in document["scores"]
        ]


def test_bad_input_exits_with_2():
    result = run("diff", FOREST, EXAMPLES / "credit.csv")
    assert (result.code, result.out) == (2, "")
    assert "credit.csv" in result.err


def test_an_error_in_the_rows_says_which_model_refuses_them():
    rows = pd.DataFrame({"debt": [1.0, 2, 3, 4]})
    a, b = (
        kind().fit(rows, rows.debt) for kind in (HistGradientBoostingRegressor, GradientBoostingRegressor)
    )
    with pytest.raises(treedump.DataError, match=r"model B \(GradientBoostingRegressor\): row 0"):
        treedump.diff(a, b, data=rows.where(rows.debt > 1))
