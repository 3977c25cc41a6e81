"""Converted files give the source's scores in the real libraries, whatever the trees."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import treedump
from tests.support.ensembles_to_convert import NAMES, OUTPUTS, ensemble, rows_for
from tests.support.real_libraries import EXTENSIONS, assert_same_scores, convert, real_scores


@pytest.mark.parametrize("target", EXTENSIONS)
@settings(max_examples=20)
@given(
    seed=st.integers(0, 10**6),
    task=st.sampled_from(list(OUTPUTS)),
    precision=st.sampled_from(["float32", "float64"]),
    unseen=st.sampled_from(["other", "missing", "error"]),
    kinds=st.lists(st.sampled_from(NAMES), min_size=1, max_size=4),
    marker=st.sampled_from([-999.0, 0.0, 2.0]),
    inputs=st.sampled_from(["float32", "decimal"]),
)
def test_real_library_agrees(tmp_path, target, seed, task, precision, unseen, kinds, marker, inputs):
    if target == "lightgbm" and unseen == "other":
        unseen = "missing"  # LightGBM cannot tell the two apart.
    model = ensemble(seed, task=task, precision=precision, unseen=unseen, kinds=kinds, marker=marker)
    path = convert(model, tmp_path, target, inputs=inputs)
    is_narrowed = precision == "float64" and treedump.load(path).trees.precision == "float32"
    rows = rows_for(model, seed, inputs=inputs if is_narrowed or target == "sklearn" else None)
    assert_same_scores(real_scores(path, rows), model.predict(rows))


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6), unseen=st.sampled_from(["other", "missing", "error"]))
def test_an_onnx_matrix_takes_codes(tmp_path, seed, unseen):
    model = ensemble(seed, unseen=unseen)
    rows = rows_for(model, seed)
    assert_same_scores(
        real_scores(convert(model, tmp_path, "onnx", layout="matrix"), rows), model.predict(rows)
    )


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), task=st.sampled_from(list(OUTPUTS)))
def test_covers_of_copied_subtrees_still_add_up(tmp_path, seed, task):
    model = ensemble(seed, task=task, kinds=["number", "marked", "coded"])
    copy = treedump.load(convert(model, tmp_path, "xgboost"))
    left, splits = copy.trees.left[copy.trees.splits], copy.trees.splits
    np.testing.assert_allclose(
        copy.trees.cover[splits], copy.trees.cover[left] + copy.trees.cover[left + 1], rtol=1e-6
    )


@pytest.mark.parametrize("target", ["xgboost", "lightgbm", "onnx", "sklearn"])
def test_a_missing_value_that_is_filled_parts_from_the_marker(tmp_path, target):
    model = ensemble(3, kinds=["marked"], marker=0.0)
    features = replace(
        model.features,
        missing_markers={1: (0.0, 0.0)},
        fills={1: 0.555},
        rejects_missing=np.arange(len(NAMES)) == 1,
    )
    model, rows = replace(model, features=features), rows_for(model, 0, inputs="float32")
    assert_same_scores(
        real_scores(convert(model, tmp_path, target, inputs="float32"), rows), model.predict(rows)
    )
