import hashlib
import json
import shutil

import pytest

import treedump
from tests.support.corpus import case

PATTERNS = {
    "a.txt": "lightgbm-*-unicode-cat-text",
    "a.json": "xgboost-3.2.0-binary-cat-nan-json",
    "old/manifest.pkl": "sklearn-*-gb-multi-onehot-*",
    "hashes.cbm": "catboost-*-multi-onehot-cbm",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models" / "old").mkdir(parents=True)
    for name, pattern in PATTERNS.items():
        shutil.copy(case(pattern).path, tmp_path / "models" / name)
    (tmp_path / "models" / "rows.csv").write_text("a,b\n1,2\n")
    return tmp_path / "models"


def test_each_model_gets_a_file_or_an_error(folder):
    out = folder / "served"
    treedump.save_all(folder, out, "sql", dialect="sqlite")
    manifest = json.loads((out / "manifest.json").read_text())
    entries = {entry["source"]: entry for entry in manifest["models"]}
    assert {name: entry["output"] for name, entry in entries.items()} == {
        "a.json": "a.json.sql",
        "a.txt": "a.txt.sql",
        "hashes.cbm": None,
        "old/manifest.pkl": "old/manifest.sql",
    }
    assert "only by their hashes" in entries.pop("hashes.cbm")["error"]
    assert (manifest["options"], manifest["left_out"]) == ({"dialect": "sqlite"}, ["rows.csv"])
    for name, entry in entries.items():
        assert entry["source_sha256"] == hashlib.sha256((folder / name).read_bytes()).hexdigest()
        assert entry["sha256"] == hashlib.sha256((out / entry["output"]).read_bytes()).hexdigest()
        assert "in SQLite" in entry["guarantee"]
    assert len(treedump.save_all(folder, out, "treedump").models) == len(PATTERNS)


def test_nothing_is_written_over_without_leave(folder, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "hashes.parquet").write_text("mine")
    with pytest.raises(treedump.UsageError, match="exists already"):
        treedump.save_all(folder, tmp_path / "out", "treedump", replace=False)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["hashes.parquet"]
    with pytest.raises(treedump.UsageError, match="holds the models themselves"):
        treedump.save_all(folder, folder, "xgboost")


def test_a_failed_model_s_earlier_file_cannot_pass_for_current(folder, tmp_path):
    out, good = tmp_path / "out", (folder / "a.txt").read_bytes()
    for stale in ("a.txt.parquet.stale", "a.txt.parquet.2.stale"):
        (folder / "a.txt").write_bytes(good)
        treedump.save_all(folder, out, "treedump")
        earlier = (out / "a.txt.parquet").read_bytes()
        (folder / "a.txt").write_bytes(good[:500])
        manifest = treedump.save_all(folder, out, "treedump")
        (entry,) = [entry for entry in manifest.models if entry.error]
        assert (entry.stale_output, manifest.left_over) == (stale, ())
        assert entry.error.endswith(f"renamed to {stale}.")
        assert not (out / "a.txt.parquet").exists()
        assert (out / stale).read_bytes() == earlier


def test_files_whose_model_is_gone_are_listed(folder, tmp_path):
    treedump.save_all(folder, tmp_path / "out", "treedump")
    (folder / "a.txt").unlink()  # The file of a.json then takes the shorter name.
    manifest = treedump.save_all(folder, tmp_path / "out", "treedump")
    assert manifest.left_over == ("a.json.parquet", "a.txt.parquet")


def test_a_mistyped_option_renames_nothing(folder, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "hashes.sql").write_text("mine")
    with pytest.raises(treedump.UsageError, match="no SQL dialect"):
        treedump.save_all(folder, tmp_path / "out", "sql", dialect="sqlit")
    with pytest.raises(treedump.UnsupportedError, match=r"The earlier .*hashes\.sql is unchanged"):
        treedump.save(folder / "hashes.cbm", tmp_path / "out" / "hashes.sql")
    assert [path.read_text() for path in (tmp_path / "out").glob("*.sql")] == ["mine"]


def test_the_manifest_keeps_the_notes_from_reading_each_source(tmp_path):
    (tmp_path / "models").mkdir()
    treedump.save(case("xgboost-3.2.0-binary-cat-nan-json").load(), tmp_path / "models" / "one.parquet")

    def read(path):
        return treedump.load(path).noting("The file lacks the levels of 'term'.")

    (entry,) = treedump.save_all(tmp_path / "models", tmp_path / "out", "onnx", read=read).models
    assert entry.notes[0] == "The file lacks the levels of 'term'."
