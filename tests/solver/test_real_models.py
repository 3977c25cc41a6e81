"""The original library confirms every answer, also behind preprocessing, derived features and members."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler

import treedump
from tests.support.corpus import case
from tests.support.made import named
from tests.support.sketches import Split, sketch
from tests.support.statistics import EXAMPLES
from treedump.data.cityhash import category_hash
from treedump.schema import Categories
from treedump.solver import search

LOANS = pd.read_csv(EXAMPLES / "credit.csv").dropna()
NUMBERS, TARGET = ["income", "debt_ratio", "loan_amount", "age"], LOANS["default"]


def forest():
    return RandomForestClassifier(8, max_depth=3, random_state=0)


def encoded():
    return make_column_transformer((OneHotEncoder(), ["housing"]), (StandardScaler(), NUMBERS))


ESTIMATORS = {
    "pipeline": lambda: make_pipeline(encoded(), forest()),
    "box-cox": lambda: make_pipeline(PowerTransformer("box-cox"), forest()),
    "pca": lambda: make_pipeline(StandardScaler(), PCA(3), forest()),
    "calibrated": lambda: CalibratedClassifierCV(forest(), cv=2),
    "vote with a linear member": lambda: make_pipeline(
        StandardScaler(), VotingClassifier([("a", forest()), ("b", LogisticRegression())], voting="soft")
    ),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_answers_hold_in_the_library(name):
    rows = LOANS[[*NUMBERS, "housing"] if name == "pipeline" else NUMBERS]
    estimator = ESTIMATORS[name]().fit(rows, TARGET)
    model, scores = treedump.load(estimator), estimator.predict_proba(rows)[:, 1]

    def chances(some):
        return estimator.predict_proba(pd.DataFrame(some))[:, 1]

    span, move = treedump.score_range(model, seconds=0.1), treedump.largest_move(model, "income", seconds=0.1)
    assert span.low.bound <= scores.min() <= scores.max() <= span.high.bound
    assert chances(span.low.rows + span.high.rows) == pytest.approx(
        [span.low.found, span.high.found], abs=1e-6
    )
    assert np.diff(chances(move.rows))[0] == pytest.approx(move.found, abs=1e-6)
    assert abs(chances(rows.assign(income=rows["income"].to_numpy()[::-1])) - scores).max() <= move.bound

    found = treedump.counterfactual(model, rows[:3], threshold=0.3, data=rows, frozen=["age"], seconds=0.3)
    assert ((chances(found.rows) >= 0.3) != (scores[:3] >= 0.3)).all()
    assert found.scores[:, 1] == pytest.approx(chances(found.rows), abs=1e-6)
    assert not found.proved.any() or name not in ("pca", "vote with a linear member")


def test_advice_can_be_followed():
    rows = LOANS.drop(columns="default").astype({"housing": "category", "sex": "category"})
    booster = LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1).fit(rows, TARGET)
    given = rows[5:25]
    found = treedump.counterfactual(
        booster,
        given,
        data=rows,
        frozen=["sex", "age"],
        directions={"years_employed": "increasing"},
        within={"late_payments": (0, 2)},
        steps={"income": 500},
    )
    new = found.rows
    assert found.proved.all()
    assert (booster.predict(new) != booster.predict(given)).all()
    assert new.dtypes.equals(given.dtypes)
    assert new[["sex", "age"]].equals(given[["sex", "age"]])
    assert (new["years_employed"] >= given["years_employed"]).all()
    assert ((new["late_payments"] <= 2) | (new["late_payments"] == given["late_payments"])).all()
    assert ((new["income"] % 500 == 0) | (new["income"] == given["income"])).all()
    assert new["debt_ratio"].equals(new["debt_ratio"].round(2))
    assert all(new[name].between(rows[name].min(), rows[name].max()).all() for name in NUMBERS)


AFTER_IMPUTER = {
    "trees": lambda: [forest()],
    "pca": lambda: [PCA(), forest()],
    "calibrated": lambda: [CalibratedClassifierCV(forest(), cv=2)],
}


@pytest.mark.parametrize("name", AFTER_IMPUTER)
@pytest.mark.parametrize("code", [-1, 4])
def test_advice_never_changes_an_imputers_code_or_writes_one(name, code, tmp_path):
    """The imputer writes the code's neighbour, so that no split needs to know of the code."""
    late = np.array([0, 1, 2, 3, 5, 6, 7, code] * 25)
    rows = pd.DataFrame({"late": late, "other": np.arange(len(late)) % 3})
    imputer = SimpleImputer(missing_values=code, strategy="constant", fill_value=code + 1)
    fitted = make_pipeline(imputer, *AFTER_IMPUTER[name]()).fit(rows, late > 3)
    treedump.save(fitted, tmp_path / "model.parquet")
    found = treedump.counterfactual(tmp_path / "model.parquet", rows[:8], data=rows, seconds=0.3)
    assert found.rows["late"].eq(code).tolist() == [False] * 7 + [True]
    assert np.isfinite(found.cost[:7]).all()


def test_advice_never_changes_a_label_that_means_missing():
    rows = pd.DataFrame({"home": ["own", "own", "rent", "?"] * 20})
    imputer = SimpleImputer(missing_values="?", strategy="most_frequent")
    fitted = make_pipeline(imputer, OneHotEncoder(), forest()).fit(rows, rows["home"] == "rent")
    found = treedump.counterfactual(fitted, rows[1:4], data=rows)
    assert found.changes == [{"home": ("own", "rent")}, {"home": ("rent", "own")}, {}]


def test_rows_never_need_a_label_that_is_known_only_by_its_hash():
    features = named("colour", categories={0: Categories(labels=(category_hash("teal"),), hashed=True)})
    model = sketch([Split(0, frozenset([0]), 5.0, 1.0)], features)
    high = treedump.score_range(model).high
    assert (model.predict(high.rows)[0, 0], high.found, high.proved) == (1, 1, False)
    assert high.bound == pytest.approx(5, abs=1e-4)
    high = treedump.score_range(model, within={"colour": ["teal", "red"]}).high
    assert (high.rows, high.found, high.proved) == ([{"colour": "teal"}], 5, True)


THREE_WAYS = sketch([Split(0, 1.5, 0.0, 1.0), Split(1, 2.5, 0.0, 0.5), Split(2, 3.5, 0.0, 0.5)])
WHOLE = {"threshold": 1.0, "steps": dict.fromkeys("xyz", 1), "scales": dict.fromkeys("xyz", 1)}


def test_further_answers_change_other_features():
    found = treedump.counterfactual(
        THREE_WAYS, pd.DataFrame({"x": 0, "y": 0, "z": 0}, ["ann"]), answers=3, **WHOLE
    )
    assert found.changes == [{"x": (0, 2)}, {"y": (0, 3), "z": (0, 4)}]
    assert (found.rows.index.tolist(), found.cost.tolist()) == (["ann", "ann"], [2, 7])


@pytest.mark.parametrize(
    ("options", "cut", "is_above"),
    [
        ({"from_class": 1}, 0.5, True),
        ({"from_class": "below", "threshold": 0.2}, 0.2, False),
        ({"from_class": 1, "threshold": 0.8, "of_class": 0}, 0.2, True),
        ({"from_class": "above", "threshold": 2}, 2, True),
    ],
)
def test_advice_can_be_kept_to_the_rows_with_one_decision(options, cut, is_above):
    model, rows = treedump.load(EXAMPLES / "credit-lightgbm.txt"), LOANS[:30]
    chosen = (np.asarray(model.predict(rows))[:, 1] >= cut) == is_above
    found = treedump.counterfactual(model, rows, **options)
    assert found.positions.tolist() == np.flatnonzero(chosen).tolist()
    assert found.rows.index.equals(rows.index[chosen])


def test_a_step_may_reach_far_beyond_the_last_threshold():
    found = treedump.counterfactual(THREE_WAYS, [[0, 0, 0]], threshold=1, frozen=["y"], steps={"x": 500})
    assert found.changes == [{"x": (0, 500)}]


def test_a_row_without_an_answer_is_unchanged_and_says_so():
    found = treedump.counterfactual(
        THREE_WAYS, {"x": np.nan, "y": 0, "z": 0}, frozen="y", **WHOLE | {"threshold": 1.7}
    )
    assert (found.cost.tolist(), found.proved.tolist(), found.changes) == ([np.inf], [True], [{}])


def test_a_search_that_is_short_of_memory_gives_the_same_answer(monkeypatch):
    model = treedump.load(EXAMPLES / "credit-xgboost.json")
    expected = treedump.largest_move(model, "age")
    monkeypatch.setattr(search, "_MOST_BYTES", 5000)
    found = treedump.largest_move(model, "age")
    assert expected.proved
    assert (found.proved, found.found) == (True, pytest.approx(expected.found, abs=1e-4))


def test_trees_that_are_too_large_to_pair_give_the_same_move(monkeypatch):
    model = treedump.load(RandomForestClassifier(3, max_depth=5, random_state=0).fit(LOANS[NUMBERS], TARGET))
    expected = treedump.largest_move(model, "debt_ratio")
    monkeypatch.setattr("treedump.solver.layout._MOST_PAIRED_LEAVES", 0)
    assert treedump.largest_move(model, "debt_ratio").found == pytest.approx(expected.found, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"within": {"agee": (1, 2)}}, "no feature 'agee'"),
        ({"within": {"age": (30, 20)}}, "the lower first"),
        ({"within": {"age": ["old"]}}, "takes numbers"),
        ({"within": {"housing": ["boat"]}}, "no label 'boat'"),
        ({"of_class": "maybe"}, "no score for 'maybe'"),
        ({"output": "label"}, "output"),
        ({"seconds": -1}, "seconds"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(options, words):
    with pytest.raises(treedump.UsageError, match=words):
        treedump.score_range(EXAMPLES / "credit-lightgbm.txt", **options)


def test_a_regressor_needs_a_threshold():
    with pytest.raises(treedump.UsageError, match="give a threshold"):
        treedump.counterfactual(THREE_WAYS, [[0, 0, 0]])


def test_an_answer_that_time_cut_short_holds_plain_numbers():
    move = treedump.largest_move(EXAMPLES / "credit-lightgbm.txt", "income", seconds=0)
    assert (type(move.found), type(move.bound), move.proved is False) == (float, float, True)


@pytest.mark.parametrize(("x", "is_proved"), [(1.0, True), (-5.0, False)])
def test_advice_is_not_proved_where_a_label_that_nobody_spelled_may_be_cheaper(x, is_proved):
    features = named("colour", "x", categories={0: Categories(labels=(category_hash("teal"),), hashed=True)})
    model = sketch([Split(0, frozenset([0]), 5.0, 0.0), Split(1, 1.25, 0.0, 5.0)], features)
    row, options = pd.DataFrame({"colour": ["red"], "x": [x]}), {"threshold": 3, "scales": {"x": 1}}
    assert treedump.counterfactual(model, row, **options).proved[0] == is_proved
    assert treedump.counterfactual(model, row, frozen=["colour"], **options).proved[0]


def test_advice_is_not_proved_while_a_formula_reads_a_number_that_may_change():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["x", "y"])
    forest = RandomForestClassifier(3, max_depth=2, random_state=0)
    model = treedump.load(make_pipeline(PCA(), forest).fit(rows, rows["x"] + rows["y"] > 0))
    for options in ({}, {"data": rows}, {"within": {"x": (-3, 3), "y": (-3, 3)}}):
        assert not treedump.counterfactual(model, rows[:3], **options).proved.any()
    assert treedump.counterfactual(model, rows[:3], frozen=["x", "y"]).proved.all()


def test_behind_counters_the_search_finds_cheaper_advice_than_trial_alone(monkeypatch):
    model, loans = treedump.load(EXAMPLES / "lending/challenger.cbm"), EXAMPLES / "lending/training.csv"
    rows = pd.read_csv(EXAMPLES / "lending/holdout.csv")[:40]
    found = treedump.counterfactual(model, rows, from_class=1, data=loans)
    monkeypatch.setattr("treedump.solver.advice.nearest._WORK_WITHOUT_PROOF", 0)
    by_trial = treedump.counterfactual(model, rows, from_class=1, data=loans)
    assert (np.asarray(model.predict(found.rows))[:, 1] <= 0.5).all()
    assert (found.cost <= by_trial.cost).all()
    assert (found.cost < by_trial.cost).any()
    assert not found.proved.any()


def test_advice_names_the_class_that_wins_among_three():
    model, rows = treedump.load(EXAMPLES / "iris-forest.pkl"), pd.read_csv(EXAMPLES / "iris.csv")
    found = treedump.counterfactual(model, rows[::50], data=rows)
    assert (
        found.winners == np.array(model.outputs.classes[0])[model.predict(found.rows).argmax(axis=1)].tolist()
    )


@pytest.mark.parametrize("label", [2, 2.0, "2"])
def test_within_finds_a_hashed_label_in_any_spelling(label):
    features = named("floor", categories={0: Categories(labels=(category_hash("2"),), hashed=True)})
    model = sketch([Split(0, frozenset([0]), 5.0, 1.0)], features)
    assert treedump.score_range(model, within={"floor": [label]}).low.found == 5


def test_diff_spells_another_models_label_as_catboost_would():
    def model(**kind):
        return sketch(
            [Split(0, frozenset([0]), 5.0, 1.0)], named("floor", categories={0: Categories(**kind)})
        )

    hashed = model(labels=(category_hash("2"),), hashed=True)
    assert treedump.diff(hashed, model(labels=(2.0,))).gap.found == 0


def test_a_gap_without_time_lays_out_nothing(monkeypatch):
    monkeypatch.delattr("treedump.solver.summing.leaf_table")
    gap = treedump.diff(THREE_WAYS, sketch([Split(2, 3.5, 0.0, 0.5)]), seconds=0).gap
    assert gap.found <= 1.5 <= gap.bound


def test_a_feature_with_labels_takes_no_step():
    source = case("lightgbm-*-unicode-cat-text")
    model = source.load()
    name = model.feature_names[min(model.features.categories)]
    with pytest.raises(treedump.UsageError, match="takes no step"):
        treedump.counterfactual(model, source.rows[:1], steps={name: 1})
