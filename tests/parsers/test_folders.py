"""The model in an archive or a folder, MLflow's among them, and what lies beside it."""

import gzip
import json
import pickle
import struct
import zlib

import numpy as np
import pytest
import xgboost
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import treedump
from tests.support.cli import run
from tests.support.containers import as_folder, as_tar, as_zip
from tests.support.corpus import case, cases

ROWS = np.random.default_rng(0).normal(size=(40, 3))
TREE, OTHER = (DecisionTreeRegressor(max_depth=3).fit(ROWS, ROWS[:, column]) for column in (0, 1))
PICKLED = pickle.dumps(TREE)
CLUTTER = {
    "README": b"The champion.",
    "requirements.txt": b"scikit-learn==1.6\n",
    "metrics.json": b'{"auc": NaN}',
    "schema.json": b'{"columns": []}',
    "train.csv.gz": gzip.compress(b"a,b\n1,2\n"),
    "columns.pkl": pickle.dumps(["a", "b", np.arange(3)]),
    "._model.pkl": b"\0\5\x16\7",
    ".git/old.pkl": PICKLED,
}
MLFLOW = case("*mlflow*sklearn*")
any_container = pytest.mark.parametrize("pack", [as_zip, as_tar, as_folder])


def assert_is(model, estimator):
    assert_array_equal(model.predict(ROWS)[:, 0], estimator.predict(ROWS))


def manifest(flavours, columns=None):
    inputs = json.dumps([{"type": "double", "name": name} for name in columns or ()])
    return yaml.safe_dump(
        {"flavors": flavours, "signature": {"inputs": inputs} if columns else None}
    ).encode()


@any_container
def test_the_one_model_is_found(pack, tmp_path):
    model = treedump.load(pack(CLUTTER | {"v1/model": PICKLED, "code/inference.py": b""}, tmp_path))
    assert_is(model, TREE)
    assert "'code/inference.py') is not run" in model.provenance.notes[0]


@any_container
def test_several_models_need_a_pick(pack, tmp_path):
    packed = pack({"a.pkl": PICKLED, "b.pkl": pickle.dumps({"x": TREE, "y": OTHER})}, tmp_path)
    with pytest.raises(treedump.UsageError, match=r"2 models.*'a\.pkl' or 'b\.pkl'"):
        treedump.load(packed)
    assert_is(treedump.load(packed, pick="a.pkl"), TREE)
    assert_is(treedump.load(packed, pick="b.pkl:y"), OTHER)


def test_a_pick_reaches_into_the_only_file():
    assert_is(treedump.load(as_zip({"b.pkl": pickle.dumps({"x": TREE, "y": OTHER})}), pick="y"), OTHER)


def test_a_damaged_model_is_never_passed_over():
    with pytest.raises(treedump.ModelFileError, match=r"^model: new\.pkl: its pickle breaks off"):
        treedump.load(as_zip(CLUTTER | {"new.pkl": PICKLED[:-9]}))
    with pytest.raises(treedump.UsageError, match="2 models"):
        treedump.load(as_zip({"old.pkl": PICKLED, "new.pkl": PICKLED[:-9]}))


@pytest.mark.parametrize(
    "neighbour",
    [
        pickle.dumps(StandardScaler().fit(ROWS)),
        pickle.dumps(LinearRegression().fit(ROWS, ROWS[:, 0])),
        pickle.dumps(np.loadtxt),
        b"version https://git-lfs.github.com/spec/v1\n",
        b"\7\0\1\2 steps in another tool's format",
    ],
    ids=["scaler", "linear model", "code", "pointer", "unknown"],
)
def test_a_neighbour_that_may_be_part_of_the_model_stops_scoring(neighbour):
    packed = as_zip({"model.pkl": PICKLED, "other.pkl": neighbour})
    with pytest.raises(treedump.UnsupportedError, match=r"other\.pkl.*--pick 'model\.pkl'"):
        treedump.load(packed).predict(ROWS)
    assert_is(treedump.load(packed, pick="model.pkl"), TREE)


def test_archives_within_archives_are_limited():
    packed = PICKLED
    for _ in range(3):
        packed = as_zip({"inner": packed})
    assert_is(treedump.load(packed), TREE)
    with pytest.raises(treedump.ModelFileError, match="more than 3 archives"):
        treedump.load(as_zip({"inner": packed}))


@pytest.mark.parametrize(
    ("flavour", "field", "pattern"),
    [
        ("sklearn", "pickled_model", "sklearn*skops"),
        ("xgboost", "data", "xgboost-3*ubj"),
        ("lightgbm", "data", "lightgbm-4*-text"),
        ("catboost", "data", "catboost-1*cbm"),
        ("onnx", "data", "onnx*"),
    ],
)
def test_every_mlflow_flavour(flavour, field, pattern):
    inner = next(one for one in cases(pattern) if "-ctr-" not in one.name)
    flavours = {flavour: {field: "m"}, "python_function": {"loader_module": f"mlflow.{flavour}"}}
    files = {"MLmodel": manifest(flavours), "m": inner.path.read_bytes(), "extra.pkl": PICKLED}
    model = treedump.load(as_zip({f"run/model/{name}": content for name, content in files.items()}))
    assert_array_equal(model.predict(inner.rows), inner.load().predict(inner.rows))


def test_the_signature_names_the_columns():
    model, names = MLFLOW.load(), MLFLOW.expected["features"]
    assert model.feature_names == names
    assert_allclose(model.predict(MLFLOW.rows[names[::-1]]), MLFLOW.expected["output"])


@pytest.mark.parametrize("columns", [["a", "b"], [0, 1, 2], ["a", "a", "b"]])
def test_a_signature_that_does_not_fit_names_nothing(columns):
    files = {"MLmodel": manifest({"sklearn": {"pickled_model": "m"}}, columns), "m": PICKLED}
    assert treedump.load(as_zip(files)).feature_names == ["f0", "f1", "f2"]


def test_mlflow_with_code_of_its_own_is_analysed_but_not_scored():
    files = {"MLmodel": manifest({"python_function": {"loader_module": "mine"}}), "artifacts/m": PICKLED}
    with pytest.raises(treedump.UnsupportedError, match="PythonModel, whose custom code"):
        treedump.load(as_zip(files)).predict(ROWS)
    assert_is(treedump.load(as_zip(files), pick="artifacts/m"), TREE)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (manifest({"pytorch": {}, "python_function": {}}), "flavour is 'pytorch'"),
        (manifest({"xgboost": {"data": "../outside"}}), "holds no file"),
        (b"flavors: [", "not YAML"),
    ],
)
def test_mlflow_folders_that_are_refused(text, words):
    with pytest.raises(treedump.ModelFileError, match=words):
        treedump.load(as_zip({"MLmodel": text}))


@pytest.mark.parametrize(
    "command",
    [
        ["show"],
        ["importance"],
        ["rules"],
        ["interactions"],
        ["predict", MLFLOW.path.parent / "data.csv"],
        ["explain", MLFLOW.path.parent / "data.csv"],
        ["diff", MLFLOW.path],
        ["convert", "out.onnx"],
        ["audit", "--html", "out.html"],
    ],
    ids=lambda command: command[0],
)
def test_every_command_takes_a_folder(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(command[0], MLFLOW.path, *command[1:])
    assert result.code == 0, result.err


def test_an_audit_of_a_folder_passes_over_what_is_no_model(tmp_path):
    files = CLUTTER | {"tree.pkl": PICKLED, "scaler.pkl": pickle.dumps(StandardScaler().fit(ROWS))}
    files |= {f"run/{path.name}": path.read_bytes() for path in MLFLOW.path.iterdir()}
    folder = as_folder(files | {"rows.zip": as_zip({"rows.csv": b"a,b"})}, tmp_path)
    result = run("audit", folder, "--format", "json")
    assert [one["model"] for one in result.json()] == [str(folder / "run"), str(folder / "tree.pkl")]
    assert result.code == 0
    assert "scaler.pkl" in result.err
    assert run("audit", folder / "tree.pkl", folder / "scaler.pkl").code == 2
    (folder / "linear.pkl").write_bytes(pickle.dumps(LinearRegression().fit(ROWS, ROWS[:, 0])))
    assert run("audit", folder).code == 2


@pytest.mark.parametrize("start", [b"\x80\x04", b"x\x9c", b"\x1f\x8b\x08", b"}q\0"])
def test_a_base_score_that_spells_a_signature(start):
    old = case("xgboost-0.90-binary-nan-bin")  # It stores the base score as log-odds.
    content, head = old.path.read_bytes(), start + b"\0\x99@"[len(start) - 1 :]
    shift = struct.unpack("<f", head)[0] - struct.unpack_from("<f", content)[0]
    for stored in (head + content[4:], zlib.compress(head + content[4:], 0)):
        assert_allclose(
            treedump.load(stored).predict(old.rows, "raw"),
            old.load().predict(old.rows, "raw") + shift,
            atol=1e-4,
        )


def test_a_written_estimator_without_row_counts_says_so(tmp_path):
    booster = xgboost.XGBRegressor(n_estimators=2).fit(ROWS, ROWS[:, 0])
    assert "no row counts" in " ".join(treedump.save(treedump.load(booster), tmp_path / "a.pkl").notes)
    assert "no row counts" not in " ".join(treedump.save(treedump.load(TREE), tmp_path / "b.pkl").notes)
