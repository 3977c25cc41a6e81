"""R files that lack the levels of their factors: numeric labels are not to be read as codes."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import treedump
from tests.support.corpus import case
from treedump.cli import main

FIXTURES = Path(__file__).parent.parent / "fixtures" / "r"
LEVELS = {"term": [12, 24, 36], "grade": [3, 1, 0, 2]}
FOREST, RANGER, PARTITION = "randomforest-4.7-ordered", "ranger-0.13-ignore", "ranger-0.13-partition"


def load(name, **options):
    return treedump.load(FIXTURES / name / "model.rds", **options)


def rows_of(name, *, as_codes=False):
    """The rows, with R's own prediction in the column `score`."""
    rows = pd.read_csv(FIXTURES / name / "rows.csv")
    codes = {column: rows[column].map(levels.index) + 1 for column, levels in LEVELS.items()}
    return rows.assign(**codes) if as_codes else rows


@pytest.mark.parametrize("name", [FOREST, RANGER, PARTITION])
def test_given_levels_give_rs_scores(name):
    model, rows = load(name, levels=LEVELS), rows_of(name)
    for given in (rows, FIXTURES / name / "rows.csv", rows.to_numpy()[:, :4]):
        assert_allclose(model.predict(given)[:, 0], rows.score)
    with pytest.raises(treedump.DataError, match="48 is not a label"):
        model.predict(rows.assign(term=48))


@pytest.mark.parametrize("value", [12, 4, 1.5, -1, "low"])
def test_a_known_factor_takes_only_codes(value, tmp_path):
    treedump.save(load(FOREST), tmp_path / "model.parquet")
    rows = rows_of(FOREST, as_codes=True)
    for model in (load(FOREST), treedump.load(tmp_path / "model.parquet")):
        assert_allclose(model.predict(rows)[:, 0], rows.score)
        with pytest.raises(treedump.DataError, match=r"'term'.*up to 3.*--levels"):
            model.predict(rows[:1].assign(term=value))


def test_a_column_whose_type_shows_labels_is_not_read_as_codes(tmp_path):
    rows = rows_of(FOREST, as_codes=True)
    rows["grade"] = pd.Categorical(rows_of(FOREST).grade.astype(str), list("3102"), ordered=True)
    rows.to_parquet(tmp_path / "rows.parquet")
    for given in (rows, tmp_path / "rows.parquet"):
        with pytest.raises(treedump.DataError, match=r"'grade' is a factor.*--levels"):
            load(FOREST).predict(given)


def test_an_old_ranger_is_not_scored_until_its_factors_are_named():
    rows = rows_of(RANGER, as_codes=True)
    with pytest.raises(treedump.TreedumpError, match=r"'term', 'grade' or 'age' may be one.*--levels none"):
        load(RANGER).predict(rows)
    assert_allclose(load(RANGER, levels={}).predict(rows)[:, 0], rows.score)
    with pytest.raises(treedump.TreedumpError, match="'term' may be one"):
        load(PARTITION, levels={}).predict(rows)


@pytest.mark.parametrize(
    ("levels", "cause"),
    [
        ({"term": [12, 24]}, "at least 3"),
        ({"trem": [12, 24, 36]}, "no such feature"),
        ({"term": [12, 12, 36]}, "repeat"),
        ({"term": "123"}, "list of its levels"),
    ],
)
def test_levels_that_do_not_fit_are_refused(levels, cause):
    with pytest.raises(treedump.UsageError, match=cause):
        load(RANGER, levels=levels)


def test_levels_are_not_silently_ignored():
    with pytest.raises(treedump.UsageError, match="reads it as a number"):
        case("r-gbm-2.2-*").load(levels={"age": [1, 2]})


def test_the_command_line_takes_levels(tmp_path):
    files = [str(FIXTURES / RANGER / name) for name in ("model.rds", "rows.csv")]
    levels = ["--levels", "term=12,24,36", "--levels", "grade=3,1,0,2"]
    with pytest.raises(SystemExit):
        main(["predict", *files, *levels, "--output", str(tmp_path / "scores.csv")])
    assert_allclose(pd.read_csv(tmp_path / "scores.csv").iloc[:, -1], rows_of(RANGER).score)
