"""A label in another spelling is matched or refused, alike for a model with labels and one with hashes."""

import re
import unicodedata

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treedump
from tests.support.made import named, stumps
from treedump import DataError
from treedump.data.cityhash import category_hash
from treedump.schema import UNSEEN, Categories


@pytest.fixture(params=["labels", "hashes"])
def model_of(request):
    def model_of(*labels):
        hashes = tuple(category_hash(str(label)) for label in labels)
        is_hashed = request.param == "hashes"
        kind = Categories(labels=hashes if is_hashed else labels, hashed=is_hashed)
        return stumps(named("k", "x", categories={0: kind}), [0])

    return model_of


@pytest.fixture
def codes(tmp_path):
    def codes(model, *cells):
        (tmp_path / "rows.csv").write_text("k;x\n" + "".join(f"{cell};0.5\n" for cell in cells), "utf-8")
        return model.read_rows(tmp_path / "rows.csv").column(0).tolist()

    return codes


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        (" Private", " Private"),
        (" Private", "Private"),
        ("Private", " Private "),
        ("01234", "1234"),
        ("01234", "1234.0"),
        ("7.0", "7"),
        (7, "07"),
        (7, "7.0"),
        (1000, "1,000"),
        ("True", "TRUE"),
        (1, "True"),
        ("Zürich", unicodedata.normalize("NFD", "Zürich")),
        (unicodedata.normalize("NFD", "Zürich"), "Zürich"),
        ("", ""),
        ("NA", "NA"),
    ],
)
def test_a_cell_that_can_mean_only_one_label_is_that_label(model_of, codes, label, cell):
    assert codes(model_of("other", label), cell, "new") == [1, UNSEEN]


@pytest.mark.parametrize(
    ("labels", "cell"),
    [
        (["Oslo"], "oslo"),
        (["None"], "none"),
        (["01", "001"], "1"),
        (["007"], "07"),
        (["1.1"], "1.10"),
        (["Oslo"], "#REF!"),
    ],
)
def test_a_cell_in_doubt_is_refused(model_of, codes, labels, cell):
    with pytest.raises(DataError, match=r"row 1 .*, column 'k': (the model knows|.*spreadsheet's error)"):
        codes(model_of(*labels), labels[0], cell)


def test_labels_that_differ_only_in_spelling_stay_apart(model_of, codes):
    assert codes(model_of("a", "A", " a", "1", "01"), "A", " a", "a", "01", "1") == [1, 2, 0, 4, 3]


def test_text_in_a_frame_is_taken_as_the_library_takes_it(model_of):
    rows = pd.DataFrame({"k": ["oslo", " Oslo", "Oslo", 1234], "x": 0})
    assert model_of("Oslo", "01234").read_rows(rows).column(0).tolist() == [UNSEEN, UNSEEN, 0, 1]


def catboost_of(labels, **settings):
    """Only the first label matters to its one split."""
    rows = pd.DataFrame({"k": labels * 10, "x": 0.5})
    settings |= {
        "iterations": 1,
        "depth": 1,
        "verbose": 0,
        "allow_writing_files": False,
        "random_strength": 0,
    }
    return treedump.load(
        catboost.CatBoostRegressor(cat_features=["k"], **settings).fit(rows, rows.k == labels[0])
    )


def test_a_spelling_that_may_have_been_a_label_of_its_own_is_refused_in_any_batch(codes):
    model = catboost_of(["a", " a", "b"], one_hot_max_size=9)
    for cells in ([" a"], ["a", " a"]):
        with pytest.raises(DataError, match="the model knows 'a'"):
            codes(model, *cells)
    model = catboost_of(["7", "07", "8"], one_hot_max_size=9)
    for cells in (["07"], ["7", "07"], ["7.0"]):
        with pytest.raises(DataError, match="the model knows 7"):
            codes(model, *cells)
    flags = catboost_of(["1", "0", "2"], one_hot_max_size=9)
    assert codes(flags, "1", "True") == [flags.features.categories[0].codes[1]] * 2
    assert model.read_rows({"k": ["7", "07"], "x": [0, 0]}).column(0).tolist() == [0, UNSEEN]


@pytest.mark.parametrize("labels", [["a", "b"], ["a", "b", "c"]])
def test_spellings_are_matched_in_any_batch_where_catboost_can_have_had_no_others(codes, labels):
    model = catboost_of(labels)
    assert codes(model, "a", " a", "b", "b ") == codes(model, "a", "a", "b", "b")
    assert codes(model, " a") == codes(model, "a") != codes(model, "b")


@pytest.mark.parametrize(
    ("labels", "most_one_hot"), [([" a", " b", " c"], 9), (["01", "02", "03"], 2), ([True, False, True], 9)]
)
def test_catboost_scores_the_file_that_it_was_trained_on(tmp_path, labels, most_one_hot):
    pd.DataFrame({"x": np.arange(30) / 7, "k": labels * 10}).to_csv(tmp_path / "rows.csv", index=False)
    rows = pd.read_csv(tmp_path / "rows.csv")
    settings = {"iterations": 3, "one_hot_max_size": most_one_hot, "verbose": 0, "allow_writing_files": False}
    trained = catboost.CatBoostRegressor(cat_features=["k"], **settings).fit(rows, [9, -8, 0] * 10)
    assert_allclose(treedump.load(trained).predict(tmp_path / "rows.csv")[:, 0], trained.predict(rows))


def test_a_boosters_array_is_read_cell_by_cell_where_codes_and_labels_cannot_be_confused():
    model = stumps(named("k", categories={0: Categories(labels=(10, 20))}, arrays_hold_codes=True), [0])
    cells, expected = np.array([[1.0], [20], [0], [10], [np.nan]]), [1, 1, 0, 0, np.nan]
    assert_array_equal(model.read_rows(cells).values[:, 0], expected)
    assert_array_equal([model.read_rows(row).values.item() for row in cells], expected)


def lightgbm_pair(rows, **options):
    target = sum(pd.factorize(column)[0] * weight for weight, (_, column) in enumerate(rows.items(), start=1))
    settings = {"verbose": -1, "min_data_per_group": 5, "min_data_in_leaf": 5}
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, target, **options), 5)
    return treedump.load(booster.model_to_string().encode()), booster.predict(rows)


@pytest.mark.parametrize("levels", [[1, 2, 3, 4, 5], list("ABCDE")])
def test_lightgbms_labels_do_not_land_on_a_column_of_integers(tmp_path, levels):
    stars, weekday = np.random.default_rng(0).integers(5, size=(2, 200))
    rows = pd.DataFrame({"stars": pd.Categorical.from_codes(stars, levels, ordered=True), "weekday": weekday})
    model, expected = lightgbm_pair(rows, categorical_feature=["weekday"])
    rows.to_parquet(tmp_path / "rows.parquet")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for given in (rows, tmp_path / "rows.parquet"):
        assert_allclose(model.predict(given)[:, 0], expected)
    with pytest.raises(DataError):
        model.predict(tmp_path / "rows.csv")
    assert not any(
        re.search(r"weekday[^)]*?\b[A-E]\b", rule) for rule in treedump.rules(model, max_conditions=1)["rule"]
    )


def test_rows_settle_whose_labels_lightgbm_has_listed(tmp_path):
    stars, weekday = np.random.default_rng(0).integers(5, size=(2, 200))
    rows = pd.DataFrame({"stars": pd.Categorical.from_codes(stars, list("ABCDE")), "weekday": weekday})
    model, expected = lightgbm_pair(rows)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    assert_allclose(model.predict(tmp_path / "rows.csv")[:, 0], expected)
    assert "code " in " ".join(treedump.rules(model)["rule"])
    for given in (rows, tmp_path / "rows.csv"):
        assert "code " not in " ".join(treedump.rules(model, data=given)["rule"])


def test_unplaced_labels_find_their_columns_in_any_batch_of_a_text_file(tmp_path):
    lists = (("w", "x"), ("lo", "hi"), (False, True))
    model = stumps(named("colour", "size", "member", unplaced_labels=lists), [0, 0, 0])
    for line, expected in (("x,lo,True", [1, 0, 1]), (",hi,False", [np.nan, 1, 0])):
        (tmp_path / "rows.csv").write_text(f"colour,size,member\n{line}\n")
        assert_array_equal(model.read_rows(tmp_path / "rows.csv").values, [expected])


def test_an_unplaced_label_that_looks_like_a_number_is_not_read_as_a_code():
    model = stumps(named("rooms", unplaced_labels=(("1", "2", "3+"),)), [0])
    assert model.read_rows({"rooms": ["2", "3+"]}).values.tolist() == [[1], [2]]
    with pytest.raises(DataError, match="without saying which"):
        model.read_rows({"rooms": ["2"]})


def test_among_many_hashes_a_match_that_may_be_chance_is_refused_in_any_batch(codes):
    hashes = tuple(category_hash(f"{number:05}") for number in range(2000))
    model = stumps(named("k", "x", categories={0: Categories(labels=hashes, hashed=True)}), [0])
    assert codes(model, " 00007", "2000", "new") == [7, UNSEEN, UNSEEN]
    for cells in ([1], ["new", *range(1, 9)]):
        with pytest.raises(DataError, match="column 'k': the model knows '00001'"):
            codes(model, *cells)
