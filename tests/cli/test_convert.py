import shutil

import pytest

import treedump
from tests.support.cli import run
from tests.support.corpus import case


@pytest.fixture
def source(tmp_path):
    return shutil.copy(case("lightgbm-4.0.0-wine-named-text").path, tmp_path / "wine.txt")


def test_it_prints_the_guarantee_and_what_was_dropped(source, tmp_path):
    result = run("convert", source, tmp_path / "wine.onnx")
    assert result.code == 0
    assert "Proved for every input" in result.out
    assert "Its input, 'input', is a float64 matrix of 13 columns: alcohol" in result.out
    assert "Not carried over: gains" in result.out
    assert treedump.diff(treedump.load(source), treedump.load(tmp_path / "wine.onnx")).verdict == "same"


def test_a_float32_target_asks_for_inputs(source, tmp_path):
    result = run("convert", source, tmp_path / "wine", "--to", "xgboost")
    assert (result.code, (tmp_path / "wine").exists()) == (2, False)
    assert "--inputs" in result.err
    result = run(
        "convert", source, tmp_path / "wine", "--to", "xgboost", "--inputs", "decimal", "--format", "json"
    )
    assert "six significant digits" in result.json()["guarantee"]


def test_only_force_replaces_a_file_and_nothing_replaces_the_source(source, tmp_path):
    other, before = tmp_path / "tree.dot", source.read_bytes()
    other.write_text("kept")
    assert (run("convert", source, other).code, other.read_text()) == (2, "kept")
    assert run("convert", source, other, "--force", "--tree", "2").code == 0
    assert other.read_text().startswith("digraph tree_2")
    assert (run("convert", source, source, "--force").code, source.read_bytes()) == (2, before)


def test_a_query_takes_its_options(source, tmp_path):
    options = ("--dialect", "sqlite", "--table", "main.wines", "--keep", "id,day")
    result = run("convert", source, tmp_path / "wine.sql", *options)
    assert (result.code, "in SQLite" in result.out, "returns id, day, " in result.out) == (0, True, True)
    assert 'FROM "main"."wines"' in (tmp_path / "wine.sql").read_text()


def test_a_folder_gives_a_manifest_and_fails_if_any_model_does(source, tmp_path):
    assert "--to" in run("convert", tmp_path, tmp_path / "out").err
    assert run("convert", tmp_path, tmp_path / "out", "--to", "onnx").code == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["manifest.json", "wine.onnx"]
    result = run("convert", tmp_path, tmp_path / "out", "--to", "xgboost", "--force")
    assert result.code == 2
    assert "--inputs" in result.err
