"""XGBoost's dumps give importances at once, and XGBoost's answers once they are told what they lack."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import treedump
from tests.support.boosters import TARGETS, X, assert_refused, assert_scores, edge_rows

CODES = {"feature_types": list("qqqcc"), "enable_categorical": True}
HINTS = {"objective": "multi:softprob", "base_score": 0.5, "num_class": 3}
PLAIN = {"objective": "reg:squarederror", "base_score": 0}
STUMP = "booster[0]:\n0:[f0<0.5] yes=1,no=2,missing=1\n\t1:leaf=0\n\t2:leaf=1\n"


@pytest.fixture(scope="module")
def booster():
    return xgb.train(HINTS | {"max_depth": 4}, xgb.DMatrix(X, TARGETS["classes"], **CODES), 2)


def load(text, **options):
    return treedump.load(text.encode(), **options)


@pytest.mark.parametrize("with_stats", [False, True])
@pytest.mark.parametrize("form", ["text", "json"])
def test_each_way_to_save_a_dump(booster, form, with_stats, tmp_path):
    booster.dump_model(tmp_path / "dump", with_stats=with_stats, dump_format=form)
    saved, strings = (tmp_path / "dump").read_text(), booster.get_dump("", with_stats, form)
    joined = "".join(strings) if form == "text" else json.dumps([json.loads(one) for one in strings])
    for text in (saved, "\ufeff" + saved.replace("\n", "\r\n"), joined, json.dumps(strings)):
        model = load(text, **HINTS)
        rows = edge_rows(model)
        matrix = xgb.DMatrix(rows, **CODES)
        assert_scores(model.predict(rows), booster.predict(matrix))
        assert_scores(model.predict(rows, output="leaf"), booster.predict(matrix, pred_leaf=True), 0)
        assert (model.trees.gain is not None, model.trees.cover is not None) == (with_stats, with_stats)
        assert not any("six digits" in note for note in model.provenance.notes)


def test_importances_need_no_hints(booster):
    table = treedump.importance(load("".join(booster.get_dump(with_stats=True))))
    expected = pd.Series(booster.get_score(importance_type="total_gain")).reindex(table.index, fill_value=0)
    np.testing.assert_allclose(table["total_gain"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("hints", "lacking"),
    [
        ({}, "objective .* and base_score"),
        ({"objective": "binary:logistic"}, "give its base_score"),
        ({"objective": "multi:softprob", "base_score": 0.5}, "give its num_class"),
    ],
)
def test_prediction_asks_for_what_is_lacking(hints, lacking):
    with pytest.raises(treedump.TreedumpError, match=lacking):
        load(STUMP, **hints).predict([[0.0]])


def test_the_base_score_passes_through_the_link():
    model = load(STUMP, objective="binary:logistic", base_score=0.4)
    assert_scores(model.predict([[0.0]]), [[0.6, 0.4]])


def test_a_first_line_may_hold_the_base_margin():
    model = load("-1.5\n" + STUMP, objective="binary:logistic")
    assert model.predict([[1.0]], output="raw").tolist() == [[-0.5]]


def test_vector_leaves():
    model = load(STUMP.replace("leaf=0", "leaf=[1, 2]").replace("leaf=1", "leaf=[3, 4]"), **PLAIN)
    assert model.predict([[0.0], [1.0]]).tolist() == [[1, 2], [3, 4]]


def test_six_digits_are_pointed_out():
    assert "six digits" in load(STUMP.replace("leaf=1", "leaf=0.123457")).provenance.notes[0]


@pytest.mark.parametrize("name", ['a"b', "a b", "a<b", "x] yes=1,no=2", "t:{1}", "年\u2028龄"])
def test_a_name_is_kept_whatever_it_holds(name):
    assert load(STUMP.replace("f0", name)).feature_names == [name]


def test_feature_names_give_the_order_that_a_dump_lacks():
    text = STUMP.replace("f0", "age")
    assert not load(text).features.ordered
    assert load(text, feature_names=["id", "age"], **PLAIN).predict([[0.0, 1.0]]).tolist() == [[1]]
    assert_refused(text, "splits on 'age'", feature_names=["id"])


@pytest.mark.parametrize("method", ["exact", "hist"])
def test_indicators_of_a_feature_map(method, tmp_path):
    present = np.where(X[:, [0, 4]] > 0, 1, np.nan)
    booster = xgb.train(PLAIN | {"tree_method": method}, xgb.DMatrix(present, TARGETS["real"]), 2)
    (tmp_path / "map").write_text("0\ta\ti\n1\tb=c\ti\n")
    model = load("".join(booster.get_dump(tmp_path / "map")), **PLAIN)
    rows = pd.DataFrame(present, columns=["a", "b=c"])
    assert_scores(model.predict(rows), booster.predict(xgb.DMatrix(present)))


def test_a_zero_is_refused_where_an_indicator_could_mean_either_side():
    """Trained on zeros and ones, this line sends 0 to "yes"; trained on ones and blanks, 1."""
    model = load(STUMP.replace("[f0<0.5] yes=1,no=2,missing=1", "[a] yes=1,no=2"), **PLAIN)
    with pytest.raises(treedump.TreedumpError, match="'a'"):
        model.predict(pd.DataFrame({"a": [0.0, 1.0]}))


def test_the_stray_brace_of_release_1_0():
    leaves = '{ "nodeid": 1, "leaf": 0 }, { "nodeid": 2, "leaf": 1 }'
    text = '[{ "nodeid": 0, "depth": 0, "split": "a", "yes": 2, "no": 1}, "children": [' + leaves + "]}]"
    assert load(text, **PLAIN).predict(pd.DataFrame({"a": [np.nan, 1]})).tolist() == [[0], [1]]


def test_json_nested_beyond_the_recursion_limit():
    depth = 6000
    level = (
        '{{"nodeid":{0},"split":0,"split_condition":{0},"yes":{1},"no":{2},"missing":{1},'
        '"children":[{{"nodeid":{1},"leaf":{0}}},'
    )
    opened = "".join(level.format(at, at + 1, at + 2) for at in range(0, 2 * depth, 2))
    model = load(f'[{opened}{{"nodeid":{2 * depth},"leaf":-1}}{"]}" * depth}]', **PLAIN)
    assert model.predict([[4000.5], [1e9]]).tolist() == [[4002], [-1]]


@pytest.mark.parametrize(
    ("text", "hints", "words"),
    [
        (STUMP.removesuffix("\t2:leaf=1\n"), {}, "tree 0, node 0: its children are 1 and 2"),
        (STUMP + "booster[1]:\n", {}, "tree 1 has no node 0"),
        (STUMP + STUMP.replace("[0]", "[2]"), {}, r"line 5: booster\[2\] follows booster\[0\]"),
        (STUMP[:25], {}, "line 2 is not a node"),
        (STUMP.replace("no=2", "no=0"), {}, "reached twice"),
        (STUMP.replace("missing=1", "missing=0"), {}, "not its child"),
        (STUMP.replace("f0", "f99999999999"), {}, "features; the limit"),
        (STUMP.replace("leaf=0", "leaf=0,cover=1"), {}, "some nodes have a cover"),
        (STUMP.replace("leaf=0", "leaf=[1, 2, ..., 9]"), {}, "dump it as JSON"),
        ('[{"nodeid": 0, "split": "a"b", "yes": 1}]', {}, 'near .*"a"b"'),
        (STUMP, {"objective": "logistic"}, "not one of XGBoost's objectives"),
        (STUMP, {"objective": "binary:logistic", "base_score": 3}, "not a possible score"),
        (STUMP, HINTS, "cannot make whole rounds of 3"),
    ],
)
def test_damage_and_wrong_hints_are_refused(text, hints, words):
    assert_refused(text, words, **hints)


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize("kind", ["int", "float"])
def test_a_threshold_that_overflowed_stops_prediction(kind, form):
    rows = np.repeat([[-(2.0**31) - 256], [-(2.0**31)], [1e12], [2e12]], 5, axis=0)
    matrix = xgb.DMatrix(rows, np.arange(20), feature_names=["millis"], feature_types=[kind])
    booster = xgb.train({"base_score": 0, "nthread": 1}, matrix, 2)
    dump = json.dumps(booster.get_dump(dump_format=form)).encode()
    model = treedump.load(dump, objective="reg:squarederror", base_score=0)
    if kind == "float":
        assert_scores(model.predict({"millis": rows[:, 0]}), booster.predict(matrix))
    else:
        with pytest.raises(treedump.UnsupportedError, match="thresholds of 'millis' are lost"):
            model.predict({"millis": rows[:, 0]})


def test_a_dump_says_where_its_release_matters():
    dump = b"0:leaf=1\n0:leaf=0\n"
    quantiles = treedump.load(dump, objective="reg:quantileerror", base_score=[0, 0])
    assert "3.4 and later sort" in quantiles.provenance.notes[-1]
    assert (
        "before XGBoost 1.3.1"
        in treedump.load(dump, objective="binary:logitraw", base_score=0).provenance.notes[-1]
    )
