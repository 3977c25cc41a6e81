"""Explanations of pipelines and wrappers as a whole, against the libraries' own scores."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import treedump
from tests.support.shapley import against_background
from tests.support.sketches import Split, sketch

pytestmark = pytest.mark.filterwarnings("ignore")

_random = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "town": _random.choice(list("abcde"), 240),
        "x": _random.normal(size=240),
        "y": _random.normal(size=240),
    },
    index=[f"id{at}" for at in range(240)],
)
NUMBER = ROWS.x * ROWS.y + ROWS.town.isin(["a", "c"]) * (1 + ROWS.x) + _random.normal(0, 0.3, 240)
TWO, THREE = np.where(NUMBER > 0.4, "yes", "no"), np.digitize(NUMBER, [0, 1])
ROWS.loc[ROWS.index[1::7], "x"] = np.nan


def encoded(*steps):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((encoder, ["town"]), remainder=numbers), *steps)


def forest(kind=ensemble.RandomForestClassifier):
    return kind(4, max_depth=5, random_state=0)


def lgbm(kind=LGBMClassifier):
    return kind(n_estimators=5, min_child_samples=5, verbose=-1, n_jobs=1)


def named(*members):
    return [(f"m{at}", member) for at, member in enumerate(members)]


REGRESSORS = named(forest(ensemble.RandomForestRegressor), lgbm(LGBMRegressor), Ridge())
LINEAR = {
    "a one-hot pipeline": (encoded(forest()), TWO),
    "a soft vote of forests": (
        encoded(
            ensemble.VotingClassifier(
                named(forest(), forest(ensemble.ExtraTreesClassifier)), voting="soft", weights=[1, 3]
            )
        ),
        THREE,
    ),
    "a vote with a linear member": (encoded(ensemble.VotingRegressor(REGRESSORS)), NUMBER),
    "a linear stack": (
        encoded(ensemble.StackingRegressor(REGRESSORS[:2], Ridge(), cv=2, passthrough=True)),
        NUMBER,
    ),
}
CURVED = {
    "a sigmoid": (encoded(lgbm()), TWO),
    "a softmax": (encoded(lgbm()), THREE),
    "a calibration": (CalibratedClassifierCV(encoded(forest()), cv=2), TWO),
    "an isotonic calibration": (CalibratedClassifierCV(encoded(lgbm()), method="isotonic", cv=2), THREE),
    "a soft vote": (
        encoded(ensemble.VotingClassifier(named(forest(), lgbm(), LogisticRegression()), voting="soft")),
        TWO,
    ),
    "a stack of trees": (
        encoded(ensemble.StackingClassifier(named(forest(), lgbm()), forest(), cv=2)),
        THREE,
    ),
    "PCA": (encoded(PCA(3), lgbm()), TWO),
    "counters": (
        CatBoostClassifier(
            8, depth=3, cat_features=["town"], verbose=0, thread_count=1, allow_writing_files=False
        ),
        TWO,
    ),
}
HARD = {
    "a hard vote": (encoded(ensemble.VotingClassifier(named(forest(), lgbm(), LogisticRegression()))), THREE)
}


@cache
def fitted(name):
    estimator, target = (LINEAR | CURVED | HARD)[name]
    estimator.fit(ROWS, target)
    scorer = getattr(estimator, "predict_proba", estimator.predict)
    return treedump.load(estimator), lambda rows: scorer(rows).reshape(len(rows), -1)


@pytest.mark.parametrize("name", LINEAR)
def test_through_linear_steps_the_values_are_shapleys_of_the_score(name):
    (model, scorer), background = fitted(name), ROWS[20:50]
    found = treedump.explain(model, ROWS[:3], background=background, output="score", interactions=True)
    for at in range(3):
        values, matrix, base = against_background(scorer, ROWS[at : at + 1], background)
        assert_allclose(found.values[at], values, atol=1e-10)
        assert_allclose(found.interactions[at], matrix, atol=1e-10)
        assert_allclose(found.base_values, base, atol=1e-10)
    assert not found.is_rescaled


@pytest.mark.parametrize("name", sorted({*CURVED} - {"PCA"}))
def test_raw_values_are_shapleys_of_the_input_features(name):
    model, background = fitted(name)[0], ROWS[20:50]
    values, _, _ = against_background(lambda rows: model.predict(rows, "raw"), ROWS[1:2], background)
    assert_allclose(treedump.explain(model, ROWS[1:2], background=background).values[0], values, atol=1e-10)


@pytest.mark.parametrize("background", [None, ROWS[:50]], ids=["covers", "background"])
@pytest.mark.parametrize("name", [*LINEAR, *CURVED, *HARD])
def test_values_add_up_to_the_score_and_say_if_they_are_rescaled(name, background):
    model, scorer = fitted(name)
    found = treedump.explain(model, ROWS, background=background, output="score", interactions=True)
    expected = model.predict(ROWS) if name in HARD else scorer(ROWS)
    assert_allclose(found.base_values + found.values.sum(axis=1), expected, atol=1e-9)
    assert_allclose(found.interactions.sum(axis=2), found.values, atol=1e-9)
    if background is not None:
        assert_allclose(found.base_values, expected[: len(background)].mean(axis=0), atol=1e-9)
    assert any("rescaled" in note for note in found.notes) == (name not in LINEAR)
    assert_allclose(
        treedump.explain(model, ROWS, background=background).in_scores().values, found.values, atol=1e-9
    )
    if model.classes:
        assert_allclose(found.values.sum(axis=2), 0, atol=1e-9)
        assert found.unit == ("share of the votes" if name in HARD else "probability")


def test_a_soft_vote_with_a_linear_member_beside_a_forest_gives_probabilities():
    vote = ensemble.VotingClassifier(named(lgbm(), forest(), LogisticRegression()), voting="soft")
    real = encoded(vote).fit(ROWS, TWO)
    assert treedump.explain(real, ROWS[:2], output="score").unit == "probability"
    assert_allclose(treedump.to_sklearn(real).predict_proba(ROWS), real.predict_proba(ROWS), atol=1e-9)


def test_pairs_of_a_vote_are_ranked_by_its_score():
    model = fitted("a soft vote")[0]
    halves = treedump.explain(model, ROWS, output="score", interactions=True).pair_values
    ranked = treedump.interactions(model, by="shap", data=ROWS)
    assert_allclose(ranked["shap"], -np.sort(-2 * abs(halves).mean(axis=(0, 2))))


def test_the_raw_outputs_of_members_do_not_pass_for_classes():
    real = CalibratedClassifierCV(encoded(lgbm()), cv=2).fit(ROWS, np.where(TWO == "yes", 1, 0))
    found, curve = treedump.explain(real, ROWS[:2]), treedump.partial_dependence(real, "y", output="raw")
    assert not any(name.isdigit() for name in found.output_names)
    for notes in (found.notes, curve.attrs["notes"]):
        assert any("members, before they are combined" in note for note in notes)
    assert (
        "members' raw outputs"
        in treedump.plot_dependence(real, "y", output="raw").axes[0].texts[-1].get_text()
    )
    assert not any("members" in note for note in found.in_scores().notes)


def test_a_row_at_the_base_value_gets_the_slope_there():
    """Its features cancel out, so there is no secant."""
    model = sketch([Split(0, 0, 0.0, 1.0), Split(1, 0, 0.0, -1.0)], link="sigmoid")
    found = treedump.explain(model, np.ones((1, 3)), background=-np.ones((1, 3)), output="score")
    assert_allclose(found.values[0, :, -1], [0.25, -0.25, 0], atol=1e-8)


@pytest.mark.parametrize("feature", ["town", "x"])
@pytest.mark.parametrize("name", ["a linear stack", "a calibration", "PCA", "counters"])
def test_dependence_over_rows_is_the_mean_score(name, feature):
    (model, scorer), rows = fitted(name), ROWS[:40]
    found = treedump.partial_dependence(model, feature, data=rows, output="score", points=6)
    if feature == "town":
        found, values = found.set_index("value").loc[list("abcde")], "abcde"
    else:
        values = (found["low"].clip(lower=-9) + found["high"].clip(upper=9)) / 2
    expected = [scorer(rows.assign(**{feature: value}))[:, -1].mean() for value in values]
    assert_allclose(found.iloc[:, -1], expected, atol=1e-6)


def test_reasons_are_the_adverse_features_of_the_whole_model_in_words():
    model, approved = fitted("a calibration")[0], ROWS[TWO == "no"]
    rows = ROWS.assign(town=ROWS.town.mask(ROWS.index == "id0", "never seen"))
    found = treedump.explain(model, rows, background=approved)
    reasons, values = found.reasons(top=2), found.in_scores().values[:, :, 1]
    assert reasons.index.equals(ROWS.index)
    assert found.to_frame().index.unique().equals(ROWS.index)
    assert found.data.loc["id0", "town"] == "never seen"
    strongest = -np.sort(-values)[:, :2]
    assert_allclose(reasons[["shap_1", "shap_2"]], np.where(strongest > 1e-13, strongest, np.nan))
    words = set(reasons["reason_1"].dropna())
    assert f"town is a, not the typical {approved.town.mode()[0]}" in words
    assert any(one.startswith("x is ") and ", above the typical " in one for one in words)
    low = found.reasons(top=3, of_class="no", adverse="low")
    assert low["feature_1"].equals(reasons["feature_1"])
    assert "x is missing" in {*found.reasons(of_class="no")["reason_1"], *words}


def test_importance_by_class_of_a_calibration_is_that_of_its_probabilities():
    model = fitted("an isotonic calibration")[0]
    expected = abs(treedump.explain(model, ROWS, output="score").values).mean(axis=0)
    assert_allclose(treedump.class_importance(model, "shap", data=ROWS), expected)
