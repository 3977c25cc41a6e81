"""R's files: the stream, the choice of a model, stored importances, and splits that are not binary."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treedump
from tests.support.corpus import case, cases
from treedump.cli import main
from treedump.parsers.r.objects import spelled
from treedump.parsers.source import decompress

NULL = struct.pack(">i", 254)
START = b"X\n" + struct.pack(">iii", 2, 0x40202, 0x20300)


def string(text):
    return struct.pack(">ii", 9, len(text)) + text


def strings(*texts):
    return struct.pack(">ii", 16, len(texts)) + b"".join(map(string, texts))


def pairs(**items):
    cells = (struct.pack(">ii", 1026, 1) + string(name.encode()) + item for name, item in items.items())
    return b"".join(cells) + NULL


def of_class(name, *items):
    return struct.pack(">ii", 19 + 512, len(items)) + b"".join(items) + pairs(**{"class": strings(name)})


@pytest.mark.parametrize(
    "case", [one for one in cases("r-*") if one.expected.get("stored_importance")], ids=str
)
def test_stored_importances(case):
    stored = case.load().provenance.stored_importances
    assert stored.keys() == case.expected["stored_importance"].keys()
    for title, wanted in case.expected["stored_importance"].items():
        assert_allclose([stored[title].get(name, 0) for name in case.rows.columns], wanted)
    assert treedump.importance(case.load(), "stored")["stored"].sum() == pytest.approx(
        sum(next(iter(stored.values())).values())
    )


@pytest.mark.parametrize(
    "case", [one for one in cases("r-*", "pmml-*") if one.expected.get("classes")], ids=str
)
def test_classes(case):
    assert case.load().classes == case.expected["classes"]


def test_surrogates_add_no_nodes():
    trees = case("r-rpart-4.1-class-*").load().trees
    assert 2 * len(trees.fitted_splits) + 1 == 19
    assert trees.n_nodes <= 19 + 2 * 9


def test_added_splits_count_for_nothing(tmp_path):
    model = case("r-gbm-2.2-*").load()
    table = treedump.importance(model, ["weight", "roots", "min_depth"])
    assert (table["weight"].sum(), table["roots"].sum(), table["min_depth"].min() < 1) == (8 * 4, 8, True)
    assert model.trees.fitted_depth.max() <= 4
    assert treedump.interactions(model)["count"].sum() <= 8 * 3
    treedump.save(model, tmp_path / "model.parquet")
    assert_array_equal(treedump.load(tmp_path / "model.parquet").trees.is_added, model.trees.is_added)
    unflagged = replace(model, trees=replace(model.trees, is_added=None))
    assert treedump.importance(unflagged, "weight")["weight"].sum() == 2 * 8 * 4


def test_covers_add_up_over_a_third_branch():
    for pattern in ("r-gbm-2.2-*", "r-rpart-4.1-anova-*"):
        trees = case(pattern).load().trees
        assert_allclose(trees.sum_up(trees.cover.copy()), trees.cover)


def test_gbm_stops_at_its_best_round_unless_told():
    stopped = case("r-gbm-2.1-*")
    assert (len(stopped.load().trees), len(stopped.load(trees="all").trees)) == (14, 20)


def test_a_workspace_names_its_models():
    text = b"RDX2\n" + START + pairs(first=of_class(b"ranger"), second=of_class(b"rpart"))
    with pytest.raises(treedump.ModelFileError, match=r"several models.*first.*second"):
        treedump.load(text)
    with pytest.raises(treedump.ModelFileError, match=r"second\$method is absent"):
        treedump.load(text, pick="second")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (START + of_class(b"lm", strings(b"a private row")), "class 'lm'"),
        (START + of_class(b"data.frame", strings(b"a private row")), "R data"),
        (b"A\n3\n262658\n197888\n", "ascii = TRUE"),
        (START + struct.pack(">ii", 14, 2**31 - 1), "cut short"),
        (START + struct.pack(">ii", 19, 2**31 - 1), "cut short"),
        (START + struct.pack(">ii", 19, 1) * 30_000 + NULL, "nested deeper"),
        (START + struct.pack(">i", 255 + 256 * 7), "no earlier object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause_and_show_no_rows(text, named):
    with pytest.raises(treedump.TreedumpError, match=named) as caught:
        treedump.load(text)
    assert "private" not in str(caught.value)


def test_a_formula_of_thousands_of_terms_is_stepped_over():
    formula = struct.pack(">i", 6) * 5000 + NULL * 5001
    with pytest.raises(treedump.ModelFileError, match="class 'lm'"):
        treedump.load(START + of_class(b"lm", formula))


def test_an_unknown_step_of_a_recipe_is_named():
    text = decompress(case("r-workflows-xgboost-recipe-*").path.read_bytes())
    model = treedump.load(text.replace(string(b"step_zv")[4:], string(b"step_ns")[4:]))
    assert "the recipe's step_ns" in model.blocker().reason


def test_numbers_are_spelled_as_r_spells_them():
    assert [spelled(one) for one in np.array([3, 0.1 + 0.2, 1e5, 123456, 1e-4])] == [
        "3",
        "0.3",
        "1e+05",
        "123456",
        "1e-04",
    ]


def test_labels_follow_a_loss_matrix():
    fixture = case("r-rpart-loss-*")
    model = fixture.load()
    assert model.predict(fixture.rows, "label")[:, 0].tolist() == fixture.expected["labels"]
    likeliest = np.array(model.classes)[model.predict(fixture.rows).argmax(axis=1)]
    assert likeliest.tolist() != fixture.expected["labels"]


def test_a_factor_in_a_formula_reads_its_own_column():
    fixture = case("r-rpart-loss-*")
    assert treedump.importance(fixture.load(), "stored")["stored"]["cover"] > 0
    with pytest.raises(treedump.DataError, match="'cover'"):
        fixture.load().predict(fixture.rows.assign(cover=5))


def test_a_forest_without_gains_is_ranked_by_its_stored_importance(capsys):
    with pytest.raises(SystemExit):
        main(["importance", str(case("r-randomforest-4.7-multi-*").path)])
    assert "Sorted by stored" in capsys.readouterr().out


def test_rpart_shows_which_features_had_blanks_in_training():
    assert case("r-rpart-4.1-class-*").load().training.saw_missing
    assert not case("r-rpart-loss-*").load().training.saw_missing


def test_a_term_of_several_columns_is_named():
    text = decompress(case("r-rpart-loss-*").path.read_bytes())
    with pytest.raises(treedump.UnsupportedError, match="'age', a term of several columns"):
        treedump.load(text.replace(string(b"numeric")[4:], string(b"nmatrix.2")[4:]))
