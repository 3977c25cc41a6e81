"""A rule is read back from its words alone, and must select the rows that reach its node."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_diabetes
from sklearn.tree import DecisionTreeRegressor

import treedump
from tests.support.corpus import case
from tests.support.made import AWKWARD, model_of, named, random_trees
from tests.support.sketches import Split, sketch
from tests.support.statistics import EXAMPLES, example, reaches, with_covers
from treedump.metrics.wording import rule_text
from treedump.schema import Categories
from treedump.schema.describe import threshold_text
from treedump.schema.thresholds import cast, step
from treedump.space.conditions import Conditions

SIGNS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


def selects(rule, rows, precision):
    chosen = np.ones(len(rows), dtype=bool)
    for clause in re.split(r" and (?![^(]*\))", rule) if "(" in rule or " or " not in rule else [rule]:
        first, *others = clause.strip("()").split(" or ")
        column = rows[next(word for word in first.split() if word in rows)]
        if column.dtype.kind in "fi":
            column = column.astype(precision)
        passes = np.all([_passes(test, column) for test in first.split(" and ") if test], axis=0)
        chosen &= np.any([passes, *(_is_one_of(column, other) for other in others)], axis=0)
    return chosen


def _is_one_of(column, text):
    if text == "missing":
        return column.isna()
    items = text.strip("{}").split(", ")
    return column.isin(np.array(items, column.dtype) if column.dtype.kind == "f" else items)


def _passes(test, column):
    if found := re.fullmatch(r"\S+ is (not |none of |one of |present)?(.*)", test):
        if found[1] == "present":
            return column.notna()
        matches = _is_one_of(column, found[2])
        return column.notna() & ~matches if found[1] in ("not ", "none of ") else matches
    words = [
        column if word == column.name else SIGNS.get(word) or column.dtype.type(word) for word in test.split()
    ]
    return np.all([words[at](words[at - 1], words[at + 1]) for at in range(1, len(words), 2)], axis=0)


@given(
    st.integers(0, 1000),
    st.sampled_from(["float32", "float64"]),
    st.booleans(),
    st.sampled_from(["other", "missing", "error"]),
    st.sampled_from(["missing", "filled", "refused"]),
)
def test_the_words_for_any_node_select_exactly_its_rows(seed, precision, is_strict, unseen, blank):
    labels = ("red", "green", "blue", "pink")
    features = named(
        "colour",
        "a",
        "b",
        categories={0: Categories(labels=labels, unseen=unseen)},
        missing_markers={2: (2.0, 2.0)},
        fills={2: 1.0} if blank == "filled" else {},
        rejects_missing=np.array([False, False, blank != "missing"]),
    )
    model = model_of(random_trees(seed, precision, n_features=3, n_trees=1, most_splits=10), features)
    model = replace(model, provenance=replace(model.provenance, strict_thresholds=is_strict))
    random = np.random.default_rng(seed)
    numbers = np.array([*AWKWARD, np.nan, 70], precision)
    numbers = np.concatenate([numbers, np.nextafter(numbers, 4)])
    colours = [*labels, None] + ["teal"] * (unseen != "error")
    rows = pd.DataFrame(
        {"colour": random.choice(colours, 300), **{name: random.choice(numbers, 300) for name in "ab"}}
    )
    rows = rows.dropna(subset="b") if blank == "refused" else rows
    conditions = Conditions(model, 99)
    for node in range(model.trees.n_nodes):
        rule, expected = conditions.of(node), reaches(model, rows, node)
        if not all(one.passes.any() for one in rule.values()):
            assert not expected.any()
            continue
        text = rule_text(rule)
        assert (selects(text, rows, precision) == expected).all() if text else expected.all(), text


@pytest.mark.parametrize(
    "name",
    [
        "xgboost-3.4.1-binary-nan-named-json",
        "xgboost-3.2.0-binary-cat-nan-json",
        "lightgbm-4.7.0-binary-cat-wide-nan-text",
        "sklearn-1.10.0-tree-binary-cat-nan-pickle5",
        "sklearn-1.10.0-gb-multi-onehot-pickle5",
    ],
)
def test_the_rules_of_real_files_select_exactly_their_rows(name):
    model, rows = case(name).load(), case(name).rows
    trees, found = model.trees, treedump.rules(model)
    assert len(found) > 3
    for rule in found.itertuples():
        node = trees.roots[rule.tree] + rule.node
        assert (selects(rule.rule, rows, trees.precision) == reaches(model, rows, node)).all(), rule.rule


@given(
    st.floats(-1e9, 1e9).filter(lambda value: abs(value) > 1e-20) | st.sampled_from([1e-35, -1e-35, 0.0]),
    st.integers(1, 17),
    st.integers(-1, 1),
    st.sampled_from(["float32", "float64"]),
)
def test_a_brief_threshold_is_exact_for_seven_digits(number, digits, nudge, precision):
    threshold = cast(float(f"{number:.{digits}g}"), precision)
    threshold = float(step(threshold, precision, nudge * np.inf) if nudge else threshold)
    model = model_of(random_trees(0, precision, n_features=1, n_trees=1, most_splits=1), named("x"))
    sign, shown = threshold_text(threshold, model.trees, model.provenance, brief=True).split()
    near = [float(f"{float(shown) * (1 + steps * 1e-7):.7g}") for steps in range(-12, 13)]
    values = cast([*near, round(threshold, 2), 0, 1e-9, -1e-9], precision)
    assert (SIGNS[sign](values, cast(float(shown), precision)) == (values <= threshold)).all()


def test_people_are_shown_short_rules():
    first = treedump.rules(EXAMPLES / "credit-lightgbm.txt").iloc[0]
    assert first["rule"].startswith("(loan_amount <= 14250.000000000002 or missing) and")
    assert first["brief"] == "loan_amount <= 14250* and late_payments <= 1.5* and debt_ratio <= 0.395*"


def test_rows_give_true_support_where_the_file_has_only_hessians():
    model, rows = example("credit-xgboost.json"), pd.read_csv(EXAMPLES / "credit.csv")
    assert "hessian" in " ".join(treedump.rules(model).attrs["legend"])
    for rule in treedump.rules(model, data=rows, top=5).itertuples():
        assert rule.support == pytest.approx(selects(rule.rule, rows, "float32").mean())


def test_support_and_effect_are_those_of_the_training_rows():
    rows, target = load_diabetes(return_X_y=True, as_frame=True)
    model = treedump.load(DecisionTreeRegressor(max_depth=4, random_state=0).fit(rows, target))
    found = treedump.rules(model, max_conditions=4, min_support=0.05)
    assert (found["support"] * found["effect"] ** 2).is_monotonic_decreasing
    for rule in found.itertuples():
        chosen = selects(rule.rule, rows, "float32")
        assert rule.support == pytest.approx(chosen.mean())
        assert rule.support >= 0.05
        assert rule.effect == pytest.approx(target[chosen].mean() - target.mean())


def test_conditions_are_merged_and_repeats_are_dropped():
    features = named("age", "city", categories={1: Categories(labels=("Oslo", "Rome, Italy"))})
    trees = [
        Split(0, 30, 0.0, Split(0, limit, Split(1, frozenset([1]), 9.0, 0.0, missing_left=True), 0.0))
        for limit in (45, 46)
    ]
    found = treedump.rules(with_covers(sketch(trees, features), [1] * 8))["rule"]
    assert found[0] == '30 < age <= 45 and (city is "Rome, Italy" or missing)'
    assert not found.str.contains("46").any()


def test_rules_need_covers():
    with pytest.raises(treedump.NotRecordedError, match="--data"):
        treedump.rules(sketch([Split(0, 0.5, 0.0, 1.0)]))


@pytest.mark.parametrize(
    ("threshold", "text"), [(1.9999994, "< 2"), (55.500007, "<= 55.5"), (1.2345671, "<= 1.234567")]
)
def test_a_brief_threshold_takes_the_shorter_of_its_neighbours(threshold, text):
    model = treedump.load(EXAMPLES / "credit-lightgbm.txt")
    assert threshold_text(threshold, model.trees, model.provenance, brief=True) == text
