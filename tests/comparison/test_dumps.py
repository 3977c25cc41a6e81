"""Dumps that were given no objective or base score."""

import json

import numpy as np
import pytest
import xgboost

import treedump


@pytest.fixture(scope="module")
def booster():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    return xgboost.XGBClassifier(n_estimators=2, max_depth=2).fit(rows, rows.argmax(axis=1)).get_booster()


@pytest.fixture
def trees(booster):
    return [json.loads(tree) for tree in booster.get_dump(dump_format="json")]


def dump_of(trees):
    return treedump.load(json.dumps(trees).encode())


def test_one_dump_in_two_syntaxes(booster, trees):
    text = "".join(f"booster[{at}]:\n{tree}" for at, tree in enumerate(booster.get_dump(with_stats=True)))
    result = treedump.diff(treedump.load(text.encode()), dump_of(trees))
    assert result.verdict == "same"
    assert "base scores are not compared" in result.notes[0]


def test_trees_in_another_order_may_belong_to_other_classes(trees):
    assert treedump.diff(dump_of(trees), dump_of(trees[::-1])).verdict == "unknown"


def test_a_moved_threshold(booster, trees):
    before = dump_of(trees)
    trees[4]["split_condition"] += 0.01
    result = treedump.diff(before, after := dump_of(trees))
    assert (result.verdict, result.reason) == ("different", "Tree 4 differs.")
    assert (before.predict(result.rows, "leaf") != after.predict(result.rows, "leaf")).any(axis=1).all()
    assert treedump.diff(booster, after).reason.startswith("Tree 4 differs, and")


def test_a_model_against_its_own_dump(booster, trees):
    result = treedump.diff(booster, dump_of(trees))
    assert result.verdict == "unknown"
    assert result.reason.startswith("The trees are the same, but")
    assert "give its objective" in result.reason
