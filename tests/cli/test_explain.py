import io

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier

import treedump
from tests.support.cli import run
from tests.support.statistics import EXAMPLES, example

DATA, MODEL = EXAMPLES / "credit.csv", EXAMPLES / "credit-lightgbm.txt"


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


def table_of(result):
    assert result.code == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


def test_scores_against_a_background_with_pairs_and_a_kept_column(tmp_path):
    loans = pd.read_csv(DATA)
    loans[:40].assign(id=[f"{at:03}" for at in range(40)]).to_csv(tmp_path / "rows.csv", index=False)
    options = ["--background", DATA, "--kind", "score", "--interactions", "--keep", "id"]
    result = run("explain", MODEL, tmp_path / "rows.csv", *options)
    table = table_of(result)
    found = treedump.explain(MODEL, loans[:40], background=loans, output="score", interactions=True)
    assert result.out.splitlines()[3].startswith(('"001",1', "001,1"))
    assert_allclose(
        table.loc[:, "income":"base_value"].sum(axis=1), example(MODEL.name).predict(loans[:40]).ravel()
    )
    assert_allclose(table["income & debt_ratio"], 2 * found.interactions[:, 0, 1].ravel())
    assert "rescaled" in result.err


def test_a_kept_feature_stands_beside_its_shap_values_and_other_names_must_be_free(tmp_path):
    loans = pd.read_csv(DATA)[:5]
    loans.assign(base_value=1).to_csv(tmp_path / "rows.csv", index=False)
    table = table_of(run("explain", MODEL, tmp_path / "rows.csv", "--keep", "income"))
    assert_allclose(table["income_value"], loans["income"])
    assert_allclose(table["income"], treedump.explain(MODEL, loans).values[:, 0, 0])
    refused = run("explain", MODEL, tmp_path / "rows.csv", "--keep", "base_value")
    assert (refused.code, "has a column of that name" in refused.err) == (2, True)


def test_reasons_say_which_class_they_take_for_adverse_unless_one_is_chosen():
    options = ["explain", MODEL, DATA, "--row", 0, "--reasons", 2]
    assert "that raised the output '1'" in run(*options).err
    assert "that raised" not in run(*options, "--class", 1).err


def test_one_row_gives_its_own_reasons_and_a_waterfall(tmp_path):
    every = table_of(run("explain", MODEL, DATA, "--reasons", 2))
    one = table_of(run("explain", MODEL, DATA, "--reasons", 2, "--row", 7, "--plot", tmp_path / "why.svg"))
    pd.testing.assert_frame_equal(one, every[7:8].reset_index(drop=True))
    assert "Why row 7" in (tmp_path / "why.svg").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--row", 5000], "no row 5,000"),
        (["--chart", "bar"], "--plot"),
        (["--reasons", 1, "--class", "maybe"], "not an output"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, words):
    result = run("explain", MODEL, DATA, *options)
    assert result.code == 2
    assert words in result.err


def test_dependence_gives_the_functions_table_and_a_plot(tmp_path):
    options = ["--data", DATA, "--kind", "score", "--format", "csv", "--plot", tmp_path / "plot.svg"]
    table = table_of(run("dependence", MODEL, "age", "housing", *options))
    expected = treedump.partial_dependence(MODEL, ["age", "housing"], data=DATA, output="score")
    assert_allclose(table["1"], expected["1"])
    assert "mortgage" in (tmp_path / "plot.svg").read_text()
    curves = table_of(run("dependence", MODEL, "housing", "--data", DATA, "--individual"))
    assert curves["row"].nunique() == len(pd.read_csv(DATA))
    assert "rent" in run("dependence", MODEL, "housing").out


def test_pairs_and_classes_are_ranked_by_shap():
    pairs = table_of(run("interactions", MODEL, "--by", "shap", "--data", DATA, "--format", "csv"))
    assert_allclose(pairs["shap"], treedump.interactions(MODEL, by="shap", data=DATA)["shap"])
    iris = [EXAMPLES / "iris-forest.pkl", "--data", EXAMPLES / "iris.csv"]
    result = run("importance", *iris, "--by-class", "--type", "shap")
    assert "petal length (cm)" in result.out
    assert "%" not in result.out


def test_reasons_for_classes_in_words_need_the_adverse_one(tmp_path):

    rows = pd.DataFrame({"debt": [1.0, 2, 3, 4]})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    tree = DecisionTreeClassifier().fit(rows, ["good", "good", "bad", "bad"])
    treedump.save(tree, tmp_path / "tree.parquet")
    options = ["explain", tmp_path / "tree.parquet", tmp_path / "rows.csv", "--reasons", 1]
    refused = run(*options)
    assert (refused.code, "'bad' or 'good' with --class" in refused.err) == (2, True)
    for choice in (["--class", "bad"], ["--adverse", "low"]):
        assert table_of(run(*options, *choice))["reason_1"].dropna().tolist() == ["debt is 3", "debt is 4"]
    assert treedump.explain(tree, rows).reasons(adverse="high")["reason_1"][0] == "debt is 1"


def test_a_table_has_a_line_for_each_reason():
    options = ["explain", MODEL, DATA, "--row", 1, "--reasons", 2]
    wide = table_of(run(*options)).iloc[0]
    lines = [line for line in run(*options, "--format", "table").out.splitlines() if line.startswith("  1 ")]
    assert [wide[f"reason_{rank}"] in line for rank, line in enumerate(lines, start=1)] == [True, True]
