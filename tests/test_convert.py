import csv
import json
import shutil
import subprocess
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import treedump
from tests.support.corpus import case
from tests.support.ensembles_to_convert import ensemble
from tests.support.real_libraries import assert_same_scores, convert, real_scores
from tests.support.sketches import Split, sketch
from treedump.rewrite import expand
from treedump.schema import Features, build_trees
from treedump.writers import lightgbm as lightgbm_writer

ODD_NAMES = ("a b", "a_b", "x[0]<1", '=say("\\N")', "年龄\n", "", "&amp;")


def stump(threshold):
    """A float64 model that scores 1 up to the threshold, and 2 above it."""
    splits = {"feature": [0] * 3, "threshold": [threshold] * 3, "missing_left": [0] * 3}
    trees = build_trees(
        precision="float64", sizes=[3], left=[1, -1, -1], right=[2, -1, -1], value=[0, -99, -98], **splits
    )
    return replace(ensemble(0), trees=trees, features=Features(count=1))


@pytest.fixture(scope="module")
def oddly_named():
    return replace(ensemble(1, kinds=["number", "equal"]), features=Features(count=7, names=ODD_NAMES))


def test_float64_into_float32_must_say_which_inputs_to_serve(tmp_path):
    with pytest.raises(
        treedump.UnsupportedError, match=r"--inputs float32.*can be written as.*lightgbm, onnx"
    ):
        convert(stump(0.555), tmp_path, "xgboost")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("inputs", "score"), [("decimal", 1), ("float32", 2)])
def test_a_decimal_and_its_float32_need_different_thresholds(tmp_path, inputs, score):
    """0.555 is below the threshold and float32(0.555) above it, but XGBoost sees them as one."""
    conversion = treedump.save(stump(0.5550000001), tmp_path / "model.json", inputs=inputs)
    assert real_scores(conversion.path, pd.DataFrame([0.555])).item() == score
    assert {"decimal": "six significant digits", "float32": "every float32 input"}[
        inputs
    ] in conversion.guarantee


def test_a_float32_model_comes_back_from_float64_without_being_asked(tmp_path):
    model = case("xgboost-3.4.1-binary-nan-named-json").load()
    back = convert(convert(model, tmp_path, "lightgbm"), tmp_path, "xgboost")
    assert treedump.diff(model, treedump.load(back)).verdict == "same"


@pytest.mark.parametrize(
    ("pattern", "target", "message"),
    [
        ("lightgbm-*-reg-linear-*", "onnx", "linear models.*written as lightgbm, sql or treedump"),
        ("sklearn-*-ada-diabetes-*", "xgboost", "median.*written as onnx, sql, sklearn or treedump"),
        ("sklearn-*-gb-reg-ordinal-*", "lightgbm", "unseen label of 'city' differently from a missing value"),
        ("catboost-*-multi-onehot-cbm", "onnx", "only by their hashes"),
        ("xgboost-*-hinge-*", "sklearn", "link function 'step'"),
    ],
)
def test_a_refusal_names_the_cause_and_the_targets_that_can(tmp_path, pattern, target, message):
    with pytest.raises(treedump.UnsupportedError, match=message):
        convert(case(pattern).load(), tmp_path, target, inputs="float32")


def test_a_model_that_cannot_score_names_the_one_target(tmp_path):
    dump = treedump.load(b"booster[0]:\n0:leaf=1\n")
    with pytest.raises(treedump.UnsupportedError, match=r"give its objective.*only as treedump"):
        convert(dump, tmp_path, "onnx")


def test_the_guarantee_names_the_zero_band_only_where_it_changes_a_score(tmp_path):
    def converted(threshold):
        model = sketch([Split(0, 2.0, Split(1, threshold, 1, 2), 3)])
        conversion, rows = (
            treedump.save(model, tmp_path / "model.txt"),
            np.outer([-1e-45, 0, 1e-45], [0, 1, 0]),
        )
        is_exact = (real_scores(conversion.path, pd.DataFrame(rows)) == model.predict(rows)).all()
        return is_exact, conversion.guarantee.partition("rounding.")[2]

    exception = " The exceptions are nonzero numbers within 1e-35 of 0 in 'y', which the file reads as 0."
    assert converted(0.0) == converted(-5e-46) == (False, exception)
    assert converted(0.5) == (True, "")


def test_the_guarantee_names_what_only_the_file_refuses(tmp_path):
    guarantee = treedump.save(case("sklearn-0.19.2-py2-rf-*").load(), tmp_path / "model.onnx").guarantee
    assert "exceptions" not in guarantee
    fractions = sketch([Split(0, 1.0, [0.5, 0.5], [0.1, 0.9])], None, "float32", base=[0, 0])
    assert "infinite values, which the file refuses" in treedump.save(fractions, tmp_path / "m.pkl").guarantee


def test_a_wrong_file_is_never_put_in_place(tmp_path, monkeypatch):
    path = tmp_path / "model.txt"
    path.write_text("kept")
    monkeypatch.setattr(lightgbm_writer, "in_float64", lambda model: model)  # Copies float32 thresholds.
    with pytest.raises(treedump.UnsupportedError, match="could not be proved the same"):
        treedump.save(case("xgboost-3.4.1-binary-nan-named-json").load(), path)
    assert path.read_text() == "kept"


def test_copies_of_subtrees_have_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(expand, "NODE_ALLOWANCE", 0)
    monkeypatch.setattr(expand, "GROWTH_LIMIT", 0)
    with pytest.raises(treedump.UnsupportedError, match="copies of subtrees would take more than"):
        convert(ensemble(0), tmp_path, "onnx")


def test_the_source_is_never_written_over(tmp_path):
    source = shutil.copy(case("xgboost-3.4.1-binary-nan-named-json").path, tmp_path / "model.json")
    (tmp_path / "link.json").symlink_to(source)
    with pytest.raises(treedump.UsageError, match="own file"):
        treedump.save(treedump.load(source), tmp_path / "link.json")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("model.bin", {}, "extension names no format"),
        ("model.json", {"format": "pmml"}, "no format 'pmml'"),
        ("model.json", {"inputs": "half"}, "inputs must be"),
        ("model.json", {"tree": 1}, "only for the dot format"),
        ("model.dot", {"tree": 1}, "no tree 1"),
        ("absent/model.txt", {}, "cannot be written"),
    ],
)
def test_mistakes_get_a_message(tmp_path, name, options, message):
    with pytest.raises(treedump.UsageError, match=message):
        treedump.save(stump(1), tmp_path / name, **options)


def test_class_fractions_become_a_regressor_and_the_result_says_so(tmp_path):
    conversion = treedump.save(case("sklearn-0.19.2-py2-rf-*").load(), tmp_path / "model.json")
    assert "regressor whose outputs are the probabilities" in str(conversion)
    assert any("class labels" in text for text in conversion.dropped)


def test_names_that_a_target_cannot_hold_are_respelled(tmp_path, oddly_named):
    conversion = treedump.save(oddly_named, tmp_path / "model.txt")
    booster = lightgbm.Booster(model_file=conversion.path)
    assert booster.dump_model()["feature_names"] == [
        "a_b_",
        "a_b",
        "x[0]<1",
        "=say(__N_)",
        "年龄_",
        "_",
        "&amp;",
    ]
    assert "'a b' is now 'a_b_'" in str(conversion)

    booster = xgboost.Booster(model_file=convert(oddly_named, tmp_path, "xgboost"))
    assert booster.feature_names[:4] == ["a b", "a_b", "x_0__1", ODD_NAMES[3]]
    rows = pd.DataFrame(np.eye(7), columns=booster.feature_names)
    assert_same_scores(booster.predict(xgboost.DMatrix(rows))[:, None], oddly_named.predict(np.eye(7)))
    assert treedump.load(convert(oddly_named, tmp_path, "onnx")).feature_names == list(ODD_NAMES)


def test_xgboost_finds_labels_of_any_script(tmp_path):
    if xgboost.__version__ < "3.4":
        pytest.skip("Before 3.4 the Python package garbles labels beyond ASCII.")
    source = case("lightgbm-*-unicode-cat-text")
    model = source.load()
    rows = source.rows.astype(dict.fromkeys(source.rows.select_dtypes("float"), np.float32))
    for feature in model.features.categories:
        name, labels = rows.columns[feature], model.features.labels(feature)
        rows[name] = pd.Categorical(rows[name].where(rows[name].isin(labels)), categories=sorted(labels))
    booster = xgboost.Booster(model_file=convert(model, tmp_path, "xgboost", inputs="float32"))
    assert_same_scores(booster.inplace_predict(rows, validate_features=False)[:, None], model.predict(rows))


def test_a_dump_is_what_xgboost_dumps_of_the_converted_model(tmp_path):
    model = case("xgboost-3.2.0-binary-cat-nan-json").load()
    conversion = treedump.save(model, tmp_path / "dump.json", "xgboost-dump")
    assert "--objective binary:logistic --base-score 0.5" in str(conversion)
    booster = xgboost.Booster(model_file=convert(model, tmp_path, "xgboost"))

    def read(text):
        return json.loads(text, parse_float=lambda digits: np.float32(digits).item())

    theirs = [read(tree) for tree in booster.get_dump(dump_format="json", with_stats=True)]
    assert read(conversion.path.read_text()) == theirs


def test_the_node_table_keeps_names_as_text(tmp_path, oddly_named):
    named = replace(oddly_named, features=Features(count=7, names=("=1+1", *ODD_NAMES[1:])))
    with treedump.save(named, tmp_path / "nodes.csv").path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == named.trees.n_nodes
    assert {row["feature"] for row in rows} == {"", "'=1+1", "&amp;"}
    assert (rows[0]["left"], rows[-1]["left"]) == ("1", "")


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed.")
def test_graphviz_draws_names_as_text(tmp_path):
    name = 'a"\\N&amp;<b>'
    path = treedump.save(
        replace(stump(0.5), features=Features(count=1, names=(name,))), tmp_path / "tree.dot"
    ).path
    drawing = json.loads(subprocess.run(["dot", "-Tjson", path], capture_output=True, check=True).stdout)
    texts = [step["text"] for node in drawing["objects"] for step in node["_ldraw_"] if "text" in step]
    assert texts == [f"{name} <= 0.5", "-99", "-98"]
