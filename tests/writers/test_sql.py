"""The query gives the source's scores in real engines."""

import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal

import treedump
from tests.support.corpus import case
from tests.support.ensembles_to_convert import OUTPUTS, ensemble, rows_for
from tests.support.made import model_of, named
from tests.support.served import DIALECTS, connect, queried, run, served_scores
from tests.support.sketches import Split, sketch
from treedump.schema import Categories, build_trees
from treedump.schema.links import LINKS
from treedump.writers.expressions.language import Expression
from treedump.writers.sql import cases
from treedump.writers.sql import dialects as spelling
from treedump.writers.sql.stages import query_of
from treedump.writers.sql.terms import TermWriter

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)


@every_dialect
@pytest.mark.parametrize(
    "pattern",
    [
        "lightgbm-*-reg-linear-*",
        "lightgbm-*-unicode-cat-text",
        "sklearn-*-ada-diabetes-*",
        "sklearn-*-gb-multi-onehot-*",
        "sklearn-1.2.2-isolation-subspace-*",
        "xgboost-3.2.0-binary-cat-nan-json",
    ],
)
def test_the_query_gives_the_librarys_scores(tmp_path, dialect, pattern):
    source = case(pattern)
    model, want = source.load(), np.array(source.expected["output"])
    assert_allclose(
        served_scores(model, tmp_path, dialect, source.rows)[:, -want.shape[1] :], want, 1e-5, 1e-6
    )


@every_dialect
@settings(max_examples=8)
@given(
    seed=st.integers(0, 10**6),
    task=st.sampled_from(list(OUTPUTS)),
    precision=st.sampled_from(["float32", "float64"]),
    unseen=st.sampled_from(["other", "missing", "error"]),
    marker=st.sampled_from([-999.0, 0.0, 2.0]),
)
def test_every_kind_of_split(tmp_path, dialect, seed, task, precision, unseen, marker):
    model = ensemble(seed, task=task, precision=precision, unseen=unseen, marker=marker)
    rows = rows_for(model, seed)
    result = queried(model, tmp_path, dialect, rows)
    assert_allclose(result.filter(like="score"), model.predict(rows), rtol=1e-12, atol=1e-14)
    if model.classes:
        assert_array_equal(result["predicted_label"], model.predict(rows, "label")[:, 0])


@every_dialect
@pytest.mark.parametrize("link", sorted(LINKS.keys() - {"normal_cdf"}))
def test_every_link(tmp_path, dialect, link):
    leaves = (0.3, 0.8) if link in ("log", "logit", "probit") else (-700.0, 3.0)
    trees = [Split(0, 0.0, *leaves), Split(1, 0.0, 0.0 if link == "softmax_zero" else 0.4, 0.3)]
    model = sketch(trees, named("a", "b"), base=(0.0, 0.0), output=[0, 1], link=link)
    rows = pd.DataFrame({"a": [0.0, 0.0, 1.0, 1.0], "b": [0.0, 1.0, 0.0, 1.0]})
    assert_allclose(
        served_scores(model, tmp_path, dialect, rows), model.predict(rows), rtol=1e-9, atol=1e-200
    )


@every_dialect
def test_rounding_to_float32_is_exact(dialect):
    narrow = np.random.default_rng(0).integers(0, 0x7F800000, 1500).astype(np.uint32).view(np.float32)
    narrow = np.append(narrow, np.float32([0, 1e-45, 3e-45, 1.1754944e-38]))
    halfway = (narrow.astype(float) + np.nextafter(narrow, np.float32(np.inf))) / 2
    halfway = np.append(halfway, 2.0**128 - 2.0**103)
    values = np.concatenate([halfway, -halfway, np.nextafter(halfway, 0), np.nextafter(halfway, np.inf)])
    writer = TermWriter(named("x"), spelling.DIALECTS[dialect])
    (term,) = writer.terms(Expression("input", (), 1, 0).to("to_float32"))
    result = run(
        query_of([("y", term)], "input", spelling.DIALECTS[dialect]), dialect, pd.DataFrame({"x": values})
    )
    with np.errstate(over="ignore"):
        assert_array_equal(result["y"], values.astype(np.float32))


@every_dialect
def test_a_threshold_keeps_its_last_bit(tmp_path, dialect):
    random = np.random.default_rng(0)
    thresholds = np.append(random.normal(size=200) * 10.0 ** random.integers(-300, 300, 200), [0.1, 5e-324])
    model = sketch([Split(0, float(one), 0, 1) for one in thresholds], named("x"))
    rows = pd.DataFrame({"x": np.append(thresholds, np.nextafter(thresholds, np.inf))})
    assert_array_equal(served_scores(model, tmp_path, dialect, rows), model.predict(rows))


def balanced(depth):
    size, random = 2 ** (depth + 1) - 1, np.random.default_rng(0)
    left = np.where(np.arange(size) < size // 2, 2 * np.arange(size) + 1, -1)
    trees = build_trees(
        precision="float32",
        sizes=[size],
        left=left,
        right=left + 1,
        feature=np.log2(np.arange(size) + 1).astype(int) % depth,
        threshold=np.zeros(size),
        missing_left=random.random(size) < 0.5,
        value=random.normal(size=(size, 1)),
    )
    return model_of(trees, named(*(f"x{at}" for at in range(depth))))


def chain(depth):
    tree = 0.0
    for level in range(depth):
        tree = Split(0, float(level), tree, level + 1.0)
    return sketch([tree], named("x"))


@every_dialect
@pytest.mark.parametrize(
    "make",
    [
        lambda: balanced(12),
        lambda: chain(400),
        lambda: sketch([Split(0, at % 50 - 25.0, 0, at) for at in range(3000)]),
    ],
    ids=["bushy", "deep", "many"],
)
def test_large_models_pass_no_limit_of_an_engine(tmp_path, dialect, make):
    model = make()
    rows = np.random.default_rng(0).integers(-300, 300, (100, model.features.count)).astype(float)
    rows[::7, 0] = np.nan
    assert_allclose(served_scores(model, tmp_path, dialect, rows), model.predict(rows), rtol=1e-12)


ODD_NAMES = ('a"; DROP TABLE input; --', "{0} it's \\", "c0_0")
ODD_LABELS = ("it's", "a\\", "\\'; --", "{1}", "é\n")


def odd_model(**outputs):
    features = named(*ODD_NAMES, categories={1: Categories(labels=ODD_LABELS)})
    trees = [Split(0, 0.0, 0.0, -9.0), Split(2, 0.0, 0.0, 0.5)]
    trees += [Split(1, code - 0.5, 0.0, 1.0) for code in range(len(ODD_LABELS))]
    rows = pd.DataFrame(dict(zip(ODD_NAMES, [[1.0, 0.0] * 3, [*ODD_LABELS, "new"], [1.0] * 6], strict=True)))
    return sketch(trees, features, **outputs), rows


@every_dialect
def test_names_and_labels_stay_text(tmp_path, dialect):
    model, rows = odd_model(link="sigmoid", classes=(("n'o\\", "{yes}"),))
    rows["the 'id'"] = [f"00{row}" for row in range(len(rows))]
    result = queried(model, tmp_path, dialect, rows, table='my "table"', keep=["the 'id'"])
    assert list(result) == ["the 'id'", "predicted_label", "score_0", "score_1"]
    assert result["the 'id'"].tolist() == rows["the 'id'"].tolist()
    assert result["predicted_label"].tolist() == model.predict(rows, "label")[:, 0].tolist()
    assert_allclose(result.iloc[:, 2:], model.predict(rows))


@every_dialect
def test_a_row_that_the_source_refuses_gets_no_score(tmp_path, dialect):
    kinds = {1: Categories(labels=("a", "b"), unseen="error")}
    flags = np.array([True, False])
    features = named("x", "kind", categories=kinds, rejects_missing=flags, rejects_infinity=flags)
    model = sketch([Split(0, 0.0, 1, 2), Split(1, 0.5, 10, 20)], features, "float32")
    rows = pd.DataFrame({"x": [1.0, np.nan, 1e39, 1.0], "kind": ["b", "b", "b", "c"]})
    assert_array_equal(served_scores(model, tmp_path, dialect, rows)[:, 0], [22, np.nan, np.nan, np.nan])


@every_dialect
def test_labels_that_are_numerals_match_a_column_of_numbers(tmp_path, dialect):
    model = sketch(
        [Split(0, -0.5, 0, Split(0, 0.5, 1, 2))],
        named("zip", categories={0: Categories(labels=("15", "7.0"))}),
    )
    assert served_scores(model, tmp_path, dialect, pd.DataFrame({"zip": [15.0, 7.0, 8.0]})).tolist() == [
        [1],
        [2],
        [0],
    ]


def typed_scores(model, folder, dialect, kind, values, first=""):
    """The scores of a column `x` of an SQL type. The values are SQL too."""
    query = treedump.save(model, folder / "model.sql", dialect=dialect).path.read_text()
    with closing(connect(dialect)) as connection:
        connection.execute(f"CREATE TEMP TABLE input (x {kind})")
        connection.execute(f"INSERT INTO input VALUES {', '.join(f'({one})' for one in values)}")
        if first:
            connection.execute(first)
        return [row[-1] for row in connection.execute(query).fetchall()]


def by_label(*labels):
    """Scores 0 for an unseen label, 1 and 2 for the two labels, and 9 for a blank."""
    known = Split(0, -0.5, 0, Split(0, 0.5, 1, 2))
    return sketch([Split(0, 5.0, known, 9)], named("x", categories={0: Categories(labels=labels)}))


@every_dialect
def test_a_boolean_column_is_a_number_or_a_label(tmp_path, dialect):
    as_number = sketch([Split(0, np.inf, Split(0, 0.5, 1, 2), 9)], named("x"))
    for model in (as_number, by_label(False, True), by_label(0, 1), by_label("False", "True")):
        assert typed_scores(model, tmp_path, dialect, "boolean", ["FALSE", "TRUE", "NULL"]) == [1, 2, 9]


@every_dialect
def test_a_column_that_might_be_boolean_keeps_every_digit(tmp_path, dialect):
    model = sketch([Split(0, 0.1, 1, 2)], named("x"))
    assert typed_scores(model, tmp_path, dialect, "float8", ["'0.1'", "'0.10000000000000002'"]) == [1, 2]
    if dialect != "sqlite":  # It has no float32, in which 0.1 is a little more.
        assert typed_scores(model, tmp_path, dialect, "real", ["0.1", "0"]) == [2, 1]
    if dialect == "postgres":
        with pytest.raises(Exception, match="run SET extra_float_digits = 1 first"):
            typed_scores(model, tmp_path, dialect, "float8", ["0.1"], "SET extra_float_digits = 0")


@every_dialect
def test_numerals_match_decimals_and_nan_is_a_blank_among_them(tmp_path, dialect):
    model, nan = by_label("150", "0"), "NULL" if dialect == "sqlite" else "'NaN'"
    assert typed_scores(model, tmp_path, dialect, "decimal(9, 3)", [150, 0, 15, 1500]) == [1, 2, 0, 0]
    assert typed_scores(model, tmp_path, dialect, "float8", [150, nan]) == [1, 9]


@pytest.mark.parametrize(
    "labels",
    [
        ("no", "yes"),
        ("No", "Yes"),
        ("f", "t"),
        ("F", "M"),
        ("1.50", "20"),
        ("1e3", "0.00001"),
        (" 1", " 10"),
        ("2020-01-31", "2021-01-31"),
    ],
    ids=str,
)
def test_labels_survive_the_types_that_duckdb_guesses_for_a_csv_file(tmp_path, labels):
    query = treedump.save(by_label(*labels), tmp_path / "model.sql").path.read_text()
    for cells, want in (([*labels, ""], [1, 2, 9]), (labels[:1], [1])):
        (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"{cell},0\n" for cell in cells))
        with closing(connect("duckdb")) as engine:
            engine.execute("CREATE TEMP TABLE input AS FROM read_csv(?)", [str(tmp_path / "rows.csv")])
            assert [score for (score,) in engine.execute(query).fetchall()] == want


@every_dialect
def test_a_label_is_matched_by_value_only_in_a_column_that_is_not_text(tmp_path, dialect):
    model, nan = by_label("007", "2.50"), "NULL" if dialect == "sqlite" else "'NaN'"
    assert typed_scores(model, tmp_path, dialect, "decimal(9, 3)", [7, 2.5, 70, 25]) == [1, 2, 0, 0]
    assert typed_scores(model, tmp_path, dialect, "float8", [7, 2.5, nan]) == [1, 2, 9]
    assert typed_scores(model, tmp_path, dialect, "text", ["'7'", "'2.5'", "'007'"]) == [0, 0, 1]
    model = by_label("no", "yes")
    assert typed_scores(model, tmp_path, dialect, "text", ["'true'", "'yes'"]) == [0, 2]
    if dialect != "sqlite":  # It has no booleans.
        assert typed_scores(model, tmp_path, dialect, "boolean", ["FALSE", "TRUE", "NULL"]) == [1, 2, 9]


@every_dialect
def test_a_value_whose_label_cannot_be_told_gets_no_score(tmp_path, dialect):
    model = by_label("250.1", "250.10")
    assert typed_scores(model, tmp_path, dialect, "float8", [250.1, 3]) == [None, 0]
    assert typed_scores(model, tmp_path, dialect, "text", ["'250.1'", "'250.10'"]) == [1, 2]
    model = by_label("01/02/2020", "13/02/2020")
    assert typed_scores(model, tmp_path, dialect, "text", ["'13/02/2020'", "'2020-02-13'"]) == [2, 0]
    assert "Load x as text" in str(treedump.save(model, tmp_path / "model.sql", dialect=dialect))
    if dialect != "sqlite":  # It has no dates.
        assert typed_scores(model, tmp_path, dialect, "date", ["'2020-02-13'", "NULL"]) == [None, 9]


def test_a_warehouse_is_told_which_columns_must_stay_text(tmp_path):
    model, path = by_label("no", "yes"), tmp_path / "model.sql"
    assert "Load x as text" in str(treedump.save(model, path, dialect="bigquery"))
    assert "as text" not in str(treedump.save(model, path))


def test_missing_packages_stop_a_folder_before_its_files_go_stale(tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    treedump.save(by_label("a", "b"), tmp_path / "models" / "one.parquet")
    treedump.save_all(tmp_path / "models", tmp_path / "out", "sql")
    monkeypatch.setitem(sys.modules, "duckdb", None)
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(treedump.UsageError, match=r"Run: pip install duckdb sqlglot$"):
        treedump.save_all(tmp_path / "models", tmp_path / "out", "sql", dialect="spark")
    assert (tmp_path / "out" / "one.sql").exists()


def test_the_notes_name_every_column_of_a_wide_table(tmp_path):
    model = sketch([Split(at, 0.5, 1, 2) for at in range(30)], named(*(f"x{at}" for at in range(30))))
    for name in ("model.sql", "model.onnx"):
        assert "x28 and x29" in str(treedump.save(model, tmp_path / name))
    assert "get_inputs()" in str(treedump.save(model, tmp_path / "model.onnx", layout="columns"))


def test_in_sqlite_empty_text_is_a_blank_label(tmp_path):
    assert typed_scores(by_label("a", "b"), tmp_path, "sqlite", "text", ["'b'", "''"]) == [2, 9]
    assert typed_scores(by_label(False, True), tmp_path, "sqlite", "text", ["'True'", "''"]) == [2, 9]
    assert typed_scores(by_label("a", ""), tmp_path, "sqlite", "text", ["''", "NULL"]) == [2, 9]


def test_duckdb_plans_no_join_for_a_set_of_labels(tmp_path):
    rows = pd.DataFrame({"x": pd.Categorical([f"town {at % 40}" for at in range(800)])})
    booster = LGBMRegressor(n_estimators=2, min_data_per_group=1, verbose=-1).fit(rows, np.arange(800) % 2)
    model, rows = treedump.load(booster), rows.astype(object)
    assert len(model.trees.set_members(model.trees.roots[:1])[1]) > 10
    assert_allclose(
        served_scores(model, tmp_path, "duckdb", rows)[:, 0], booster.predict(rows.astype("category"))
    )
    plan = run("EXPLAIN " + (tmp_path / "model.sql").read_text(), "duckdb", rows).iloc[0, 1]
    assert "JOIN" not in plan.upper()


def test_sqlite_takes_neither_text_nor_an_absent_column_for_zero(tmp_path):
    model = sketch([Split(0, 0.5, 1, Split(0, 2.0, 2, 3))], named("x"))
    blank = model.predict(np.array([[np.nan]]))[0, 0]
    scores = served_scores(model, tmp_path, "sqlite", pd.DataFrame({"x": ["1.5", "", "n/a", "0"]}))
    assert_array_equal(scores[:, 0], [2, blank, np.nan, 1])
    with pytest.raises(Exception, match="no such column"):
        queried(model, tmp_path, "sqlite", pd.DataFrame({"y": [1.0]}))


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "spark"])
def test_a_translation_says_that_it_was_never_run(tmp_path, dialect):
    model, rows = odd_model(link="sigmoid")
    conversion = treedump.save(model, tmp_path / "model.sql", dialect=dialect)
    assert "never run" in conversion.guarantee
    (back,) = sqlglot.transpile(conversion.path.read_text(encoding="utf-8"), dialect, "duckdb")
    assert_allclose(run(back, "duckdb", rows), model.predict(rows))


def test_the_guarantee_says_what_was_run_and_where(tmp_path):
    model = sketch([Split(0, 0.5, 1, Split(0, 0.25, 2, 3))], named("x"))
    guarantee = treedump.save(model, tmp_path / "model.sql", dialect="PostgreSQL").guarantee
    assert guarantee.startswith("Tested, and not proved for every input: in DuckDB")
    assert "reach all 2 reachable leaves" in guarantee
    assert guarantee.endswith("It was not run in PostgreSQL itself.")


@pytest.mark.parametrize(
    ("right", "wrong"), [(" > ", " >= "), (" <= ", " < "), ("IS NULL", "IS NULL AND 1 = 0")]
)
def test_the_trial_catches_a_wrong_comparison(tmp_path, monkeypatch, right, wrong):
    test = cases._CaseWriter._test
    monkeypatch.setattr(cases._CaseWriter, "_test", lambda *given: test(*given).replace(right, wrong))
    with pytest.raises(treedump.UnsupportedError, match="other answers than the source"):
        treedump.save(sketch([Split(0, 0.1, 1, Split(1, 0.3, 2, 3, True), True)]), tmp_path / "model.sql")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (named("Age", "age"), {}, "cannot tell the feature 'Age'"),
        (named("a\0", "b"), {}, "null character"),
        (named("a", "b"), {"keep": ["SCORE"]}, "two columns named 'SCORE'"),
        (named("a", "b"), {"dialect": "oracle"}, "no SQL dialect 'oracle'; choose duckdb"),
        (named("a", "b"), {"table": "a..b"}, "table must be a name"),
        (
            replace(named("a", "b"), categories={0: Categories()}, unplaced_labels=((1, 2),)),
            {},
            "which columns its lists of labels",
        ),
    ],
)
def test_refusals(tmp_path, features, options, message):
    model = sketch([Split(0, 0.5, 1, Split(1, 0.5, 2, 3))], features)
    with pytest.raises(treedump.TreedumpError, match=message):
        treedump.save(model, tmp_path / "model.sql", **options)


def test_a_level_that_r_spells_with_an_exponent_matches_a_numeric_column(tmp_path):
    duckdb, source = pytest.importorskip("duckdb"), case("r-rpart-loss-*")
    conversion = treedump.save(source.load(), tmp_path / "scores.sql")
    assert (source.rows["cover"] == 100_000).any()
    with closing(duckdb.connect()) as engine:
        engine.register("input", source.rows)
        scores = engine.sql(conversion.path.read_text()).df().iloc[:, 1:]
    assert_allclose(scores, source.expected["output"])
