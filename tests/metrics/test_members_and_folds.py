"""Importances of models with members, and of the folds of a cross-validation."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_validate
from sklearn.multioutput import ClassifierChain
from sklearn.tree import DecisionTreeClassifier

import treedump
from tests.support.cli import run
from tests.support.training import FRAME, NUMBER, THREE, TWO

FOREST = RandomForestClassifier(4, max_depth=3, random_state=0)
BOOSTER = lightgbm.LGBMClassifier(n_estimators=3, importance_type="gain", verbose=-1, n_jobs=1)
SPLITS = list(KFold(3).split(FRAME))


def shares(values):
    return values / values.sum()


def test_members_that_differ_give_the_weighted_mean_of_their_shares():
    members = [("forest", FOREST), ("booster", BOOSTER), ("line", LogisticRegression())]
    vote = VotingClassifier(members, voting="soft", weights=[1, 3, 2]).fit(FRAME, THREE)
    forest, booster, _ = vote.estimators_
    table = treedump.importance(vote)
    of_forest = shares(treedump.importance(forest, "total_gain")["total_gain"])
    assert_allclose(
        table["total_gain"], (of_forest + 3 * shares(booster.feature_importances_)) / 4, rtol=1e-5
    )
    assert table["weight"].sum() == len(treedump.load(vote).trees.splits)
    assert "total_gain" in table.attrs["shares"]

    by_class = (treedump.class_importance(one).to_numpy() for one in (forest, booster))
    found = treedump.class_importance(vote)
    assert_allclose(found, np.average(list(by_class), axis=0, weights=[1, 3]))
    assert list(found.columns) == [0, 10, 20]


def test_a_linear_member_is_named_as_left_out():
    stack = StackingClassifier(
        [("line", LogisticRegression()), ("tree", DecisionTreeClassifier(max_depth=1))]
    )
    table = treedump.importance(stack.fit(FRAME, TWO), data=FRAME, target=TWO)
    assert "whole StackingClassifier" in (notes := " ".join(table.attrs["notes"]))
    assert "line (LogisticRegression)" in notes
    assert (table["impurity"] > 0).sum() == 1 < (table["permutation"] != 0).sum()


@pytest.mark.parametrize("kind", ["permutation", "oob"])
def test_each_fold_is_measured_on_its_own_rows(kind, tmp_path):
    result = cross_validate(FOREST, FRAME, TWO, cv=SPLITS, return_estimator=True, return_indices=True)
    own_rows = [train if kind == "oob" else test for train, test in SPLITS]
    alone = [
        treedump.importance(model, kind, data=FRAME.iloc[rows], target=TWO[rows])[kind]
        for model, rows in zip(result["estimator"], own_rows, strict=True)
    ]
    FRAME.assign(answer=TWO).to_csv(path := tmp_path / "rows.csv", index=False)
    for table in (
        treedump.importance(pickle.dumps(result), kind, data=path, target="answer"),
        treedump.importance(result["estimator"], kind, data=FRAME, target=TWO, folds=SPLITS),
    ):
        assert_allclose(table[kind], np.mean(alone, axis=0))
        assert_allclose(table[f"{kind}_std"], np.std(alone, axis=0, ddof=1))


def test_other_rows_are_new_to_every_fold():
    result = cross_validate(FOREST, FRAME, TWO, cv=SPLITS, return_estimator=True, return_indices=True)
    given = {"data": FRAME[:50], "target": TWO[:50]}
    table = treedump.importance(result, "permutation", **given)
    assert_allclose(table, treedump.importance(result["estimator"], "permutation", **given))
    assert "taken for new rows" in " ".join(table.attrs["notes"])
    with pytest.raises(treedump.UsageError, match="for each of the 3 models"):
        treedump.importance(result, folds=SPLITS[:2])
    with pytest.raises(treedump.UsageError, match="folds, which only importance reads together"):
        treedump.load(result)


def test_lightgbms_folds():
    settings = {"objective": "regression", "verbose": -1, "num_threads": 1}
    result = lightgbm.cv(settings, lightgbm.Dataset(FRAME, NUMBER), 3, folds=SPLITS, return_cvbooster=True)
    folds = result["cvbooster"]
    for source in (result, folds):
        assert_allclose(treedump.importance(source)["weight"], np.mean(folds.feature_importance(), axis=0))
    assert_allclose(treedump.load(folds, pick=1).predict(FRAME)[:, 0], folds.predict(FRAME)[1])
    table = treedump.importance(folds, "permutation", data=FRAME, target=NUMBER)
    assert "does not say which rows" in " ".join(table.attrs["notes"])


def test_lightgbms_folds_in_their_own_file_or_in_a_folder(tmp_path):
    settings = {"objective": "regression", "verbose": -1, "num_threads": 1}
    result = lightgbm.cv(settings, lightgbm.Dataset(FRAME, NUMBER), 3, folds=SPLITS, return_cvbooster=True)
    folds, path = result["cvbooster"], tmp_path / "folds.json"
    folds.save_model(path, num_iteration=2)
    folds = lightgbm.CVBooster(model_file=path)
    assert_allclose(treedump.importance(path)["weight"], np.mean(folds.feature_importance(), axis=0))
    assert_allclose(treedump.load(path, pick=1).predict(FRAME)[:, 0], folds.predict(FRAME)[1])
    path.unlink()
    for number, booster in enumerate(folds.boosters):
        booster.save_model(tmp_path / f"{number}.txt")
    with pytest.raises(treedump.UsageError, match="give their files in place of the folder"):
        treedump.importance(tmp_path)


def test_rules_come_from_every_member_in_its_own_units():
    members = [("forest", FOREST), ("booster", BOOSTER), ("line", LogisticRegression())]
    vote = VotingClassifier(members, voting="soft").fit(FRAME, TWO)
    found, first_tree = treedump.rules(vote, top=1000).set_index(["tree", "node"]), 0
    assert set(found["output"]) == {"forest:yes", "booster"}
    for member in vote.estimators_[:2]:
        alone = treedump.rules(member, top=1000)
        alone = alone.assign(tree=alone["tree"] + first_tree).set_index(["tree", "node"])
        both = found.index.intersection(alone.index)
        assert len(both)
        assert_allclose(found.loc[both, ["support", "effect"]], alone.loc[both, ["support", "effect"]])
        first_tree += len(treedump.load(member).trees)
    assert list(treedump.interactions(vote, data=FRAME).columns) == ["feature_1", "feature_2", "count"]


def test_the_links_of_a_chain_are_not_folds():
    chain = ClassifierChain(FOREST).fit(FRAME, np.c_[NUMBER > 0, NUMBER > 1])
    with pytest.raises(treedump.UsageError, match="2 models; choose one"):
        treedump.importance(chain)


def test_the_command_takes_a_file_of_folds(tmp_path):
    result = cross_validate(FOREST, FRAME, TWO, cv=SPLITS, return_estimator=True, return_indices=True)
    (path := tmp_path / "folds.pkl").write_bytes(pickle.dumps(result))
    FRAME.assign(answer=TWO).to_csv(rows := tmp_path / "rows.csv", index=False)
    run("importance", path, "--data", rows, "--target", "answer", "-o", out := tmp_path / "out.csv")
    expected = treedump.importance(result, data=FRAME, target=TWO)
    assert_allclose(pd.read_csv(out, index_col=0).loc[expected.index, "permutation"], expected["permutation"])


def test_by_class_is_the_mean_of_the_folds_each_on_its_own_rows():
    folds = cross_validate(BOOSTER, FRAME, THREE, cv=SPLITS, return_estimator=True, return_indices=True)
    sizes = [
        abs(model.predict(FRAME.iloc[test], pred_contrib=True)).mean(axis=0).reshape(3, -1)[:, :-1].T
        for model, (_, test) in zip(folds["estimator"], SPLITS, strict=True)
    ]
    assert_allclose(treedump.class_importance(folds, "shap", data=FRAME), np.mean(sizes, axis=0), atol=1e-9)
    each = [treedump.class_importance(model) for model in folds["estimator"]]
    assert_allclose(treedump.class_importance(folds["estimator"]), np.mean(each, axis=0))


def test_classes_are_matched_by_label_where_a_fold_lacks_one():
    labels = np.array(["a", "b", "c"])[np.unique(THREE, return_inverse=True)[1]]
    whole = DecisionTreeClassifier(max_depth=3).fit(FRAME, labels)
    part = DecisionTreeClassifier(max_depth=3).fit(FRAME[labels != "a"], labels[labels != "a"])
    table = treedump.class_importance([part, whole])
    of_whole, of_part = map(treedump.class_importance, (whole, part))
    assert_allclose(table["a"], of_whole["a"])
    assert_allclose(table["c"], (of_whole["c"] + of_part["c"]) / 2)
    assert "The class 'a' has values in 1 of the 2 models." in table.attrs["notes"]
    with pytest.raises(treedump.UsageError, match="cannot be averaged by class"):
        treedump.class_importance([whole, DecisionTreeClassifier(max_depth=2).fit(FRAME, TWO)])


def test_the_order_of_the_columns_never_chooses_features():
    # Each column tells the classes apart, so no one shuffle changes the forest's AUC.
    answers = np.arange(60) % 2
    rows = pd.DataFrame(answers[:, None] + np.random.default_rng(0).random((60, 8)) / 2).add_prefix("x")
    forest = RandomForestClassifier(60, max_features=1, random_state=0).fit(rows, answers)
    with pytest.raises(treedump.UsageError, match=r"0 for every feature.*log_loss"):
        treedump.select_features(forest, "permutation", top=3, data=rows, target=answers)
    assert treedump.select_features(forest, "min_depth") == treedump.select_features(forest)


def test_a_live_model_that_can_be_iterated_is_one_model():
    booster = xgboost.train({"max_depth": 3}, xgboost.DMatrix(FRAME, NUMBER), 5)
    expected = booster.get_score(importance_type="total_gain")
    assert_allclose(
        treedump.importance(booster).loc[list(expected), "total_gain"], [*expected.values()], 1e-5
    )
    assert treedump.select_features(booster, top=1) == [max(expected, key=expected.get)]


@pytest.mark.parametrize(
    "holder", [list, tuple, iter, pd.Series, lambda some: dict(enumerate(some)).values()]
)
def test_a_plain_container_holds_several_models(holder):
    models = [treedump.load(BOOSTER.fit(FRAME.iloc[rows], TWO[rows])) for rows, _ in SPLITS]
    assert "total_gain_rank" in treedump.importance(holder(models)).columns
