"""MOJO files: what goes beyond the scores, which the corpus tests hold to H2O's own."""

import re
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treedump
from tests.support.cli import run
from tests.support.containers import as_folder, as_zip
from tests.support.corpus import case, cases, edited
from treedump.parsers.h2o import tree_bytes

PLATT, STACK = case("h2o*platt*"), case("h2o*stack-binary-cat*")


def with_setting(fixture, line, path="model.ini"):
    def change(files):
        name = next(name for name in files if re.fullmatch(path, name))
        others = re.sub(rf"(?m)^{line.split()[0]} = .*\n", "", files[name].decode())
        files[name] = others.replace("[info]\n", f"[info]\n{line}\n").encode()

    return edited(fixture, change)


@pytest.mark.parametrize("fixture", cases("h2o*platt*", "h2o*isotonic*"), ids=str)
def test_calibration_is_a_further_output_that_is_stored_too(fixture, tmp_path):
    treedump.save(fixture.load(), tmp_path / "model.parquet")
    for model in (fixture.load(), treedump.load(tmp_path / "model.parquet")):
        found, wanted = model.predict(fixture.rows, "calibrated"), np.array(fixture.expected["calibrated"])
        assert_allclose(found[:, -wanted.shape[1] :], wanted, atol=1e-9)


def test_calibration_on_the_command_line_and_in_other_jobs(tmp_path):
    data = PLATT.path.parent / "data.csv"
    assert run("predict", PLATT.path, data, "--kind", "calibrated").code == 0
    assert "no calibrated output" in run("predict", STACK.path, data, "--kind", "calibrated").err
    other = treedump.load(with_setting(PLATT, "calib_glm_beta = [-5.0, 2.0]"))
    assert "calibrated" in treedump.diff(PLATT.load(), other).reason
    conversion = treedump.save(PLATT.load(), tmp_path / "model.onnx")
    assert "calibrated" in " ".join(conversion.notes + conversion.dropped)


@pytest.mark.parametrize("fixture", [one for one in cases("h2o*") if one.expected["shap"]], ids=str)
def test_shap_values(fixture):
    wanted = np.array(fixture.expected["shap"])[:, 0]
    found = treedump.explain(fixture.load(), fixture.rows[: len(wanted)])
    columns = [fixture.rows.columns.get_loc(name) for name in found.feature_names]
    assert_allclose(found.values[:, :, 0], wanted[:, columns], atol=1e-4)


def test_an_importance_that_the_trees_do_not_give_is_shown_as_stored():
    table = treedump.importance(PLATT.load(), "stored")
    wanted = PLATT.expected["listed_importance"]
    assert_allclose(table["stored"][PLATT.rows.columns], wanted, rtol=1e-6)
    assert "H2O's relative_importance, as the file has it" in " ".join(table.attrs["notes"])
    with pytest.raises(treedump.NotRecordedError, match="stores no importances"):
        treedump.importance(STACK.load(), "stored")


def test_an_isolation_forest_without_a_contamination_has_no_labels():
    fixture = case("h2o*isolation-cat*")
    assert_allclose(
        fixture.load().predict(fixture.rows, "raw").ravel(), np.ravel(fixture.expected["mean_length"])
    )
    with pytest.raises(treedump.TreedumpError, match="no outlier labels"):
        fixture.load().predict(fixture.rows, "label")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("temperature = 2", "unknown setting 'temperature'"),
        ("mojo_version = 1.50", "mojo_version is '1.50'"),
        ("algo = upliftdrf", "kind 'upliftdrf'"),
        ("calib_method = beta", "unknown kind 'beta'"),
        ("endianness = BIG_ENDIAN", "big-endian"),
        ("n_trees = 7", "lacks the trees of round 6"),
        ("link_function = cloglog", "link 'cloglog'"),
        ("_genmodel_encoding = Eigen", "categorical_encoding is Eigen"),
    ],
)
def test_what_could_change_an_answer_is_named(line, words):
    with pytest.raises(treedump.TreedumpError, match=words):
        treedump.load(with_setting(PLATT, line)).predict(PLATT.rows)


def test_a_stack_with_a_neural_network_is_analysed_but_not_scored():
    model = treedump.load(with_setting(STACK, "algo = deeplearning", ".*XRT_1/model.ini"))
    assert [member.name for member in model.members] == ["GBM_1", "DRF_1"]
    with pytest.raises(treedump.UnsupportedError, match=r"XRT_1.*deeplearning"):
        model.predict(STACK.rows)


def test_a_base_model_that_the_metalearner_does_not_use_may_be_absent():
    files = {}
    edited(STACK, files.update)
    final = next(name for name in files if re.fullmatch("models/GLM/.*/model.ini", name))
    files[final] = re.sub(rb"\nbeta = .*", b"\nbeta = [0.6, 0.0, 0.2, -0.1]", files[final])
    whole = treedump.load(as_zip(files))
    files["model.ini"] = files["model.ini"].replace(b"base_model1 = DRF_1\n", b"")
    pruned = treedump.load(as_zip(files))
    assert [member.name for member in pruned.members] == ["GBM_1", "XRT_1"]
    assert_allclose(pruned.predict(STACK.rows), whole.predict(STACK.rows), rtol=1e-12)


def test_an_unpacked_mojo_is_one_model(tmp_path):
    unpacked = {}
    edited(STACK, unpacked.update)
    folder = as_folder({f"stack/{name}": content for name, content in unpacked.items()}, tmp_path)
    assert_array_equal(treedump.load(folder).predict(STACK.rows), STACK.load().predict(STACK.rows))
    assert len(run("audit", folder, "--format", "json").json()) == 1


def one_tree(content):
    description = (
        "[info]\nalgo = gbm\nalgorithm = GBM\nh2o_version = 3.46\nmojo_version = 1.40\nsupervised = true\n"
        "n_features = 1\nn_classes = 1\nn_trees = 1\ndistribution = gaussian\n[columns]\nx\ny\n[domains]\n"
    )
    return treedump.load(as_zip({"model.ini": description, "trees/t00_000.bin": content}))


def chain(depth, width):
    """Split k sends x < k to the next split, and any other x to a leaf of k."""
    content = struct.pack("<BHBfff", 0xF0, 0, 2, 1, 0, 1)
    for k in range(2, depth + 1):
        header = struct.pack("<BHBf", 0xC0 | width - 1, 0, 2, k) + len(content).to_bytes(width, "little")
        content = header + content + struct.pack("<f", k)
    return content


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_lengths_of_every_width(width):
    rows = np.array([[np.nan], [0.5], [1], [np.nextafter(3, 0)], [3], [99]])
    assert one_tree(chain(5, width)).predict(rows).ravel().tolist() == [0, 0, 1, 2, 3, 5]


def test_a_lone_leaf():
    assert one_tree(b"\0\xff\xff" + struct.pack("<f", 2.5)).predict(np.zeros((1, 1))) == 2.5


def test_trees_that_do_not_fill_their_bytes_or_are_too_deep(monkeypatch):
    for content in (chain(3, 1) + b"\0", chain(3, 1)[:-1], b""):
        with pytest.raises(treedump.ModelFileError, match="tree 0: its nodes do not fit"):
            one_tree(content)
    monkeypatch.setattr(tree_bytes, "MAX_DEPTH", 3)
    with pytest.raises(treedump.ModelFileError, match="deeper than"):
        one_tree(chain(5, 1))
