"""Sources, compression, names, and files that are no models."""

import bz2
import gzip
import hashlib
import io
import lzma
import pickle
import zipfile
import zlib

import lz4.frame
import onnx
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import treedump
from tests.support.corpus import case
from tests.support.training import FRAME
from treedump.schema import limits

UNNAMED = case("sklearn-0.20.4-gb-wine*")
NAMED = case("xgboost-3.4.1-binary-nan-named-json")
PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "lz4": lz4.frame.compress,
    "zlib": zlib.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def zipped(name, content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO])
def test_bytes_and_files_give_what_the_path_gives(wrap):
    model = treedump.load(wrap(NAMED.path.read_bytes()))
    assert_array_equal(model.predict(NAMED.rows), NAMED.load().predict(NAMED.rows))
    assert model.provenance.sha256 == hashlib.sha256(NAMED.path.read_bytes()).hexdigest()


def test_a_model_passes_through():
    model = NAMED.load()
    assert treedump.load(model) is model
    assert model.provenance.source == str(NAMED.path)


def test_a_live_onnx_model():
    graph = case("onnx-1.24.0-gb-cancer*")
    assert_array_equal(
        treedump.load(onnx.load(graph.path)).predict(graph.rows), graph.load().predict(graph.rows)
    )


def test_the_extension_means_nothing(tmp_path):
    (tmp_path / "model.onnx").write_bytes(UNNAMED.path.read_bytes())
    assert treedump.load(tmp_path / "model.onnx").provenance.library == "scikit-learn"


@pytest.mark.parametrize("codec", PACKERS)
def test_compression_around_any_format(codec):
    packed = PACKERS[codec](NAMED.path.read_bytes())
    assert_array_equal(treedump.load(packed).predict(NAMED.rows), NAMED.load().predict(NAMED.rows))
    with pytest.raises(treedump.ModelFileError, match=f"{codec} stream cannot be unpacked"):
        treedump.load(packed[:-40])


@pytest.mark.parametrize("pack", [*PACKERS.values(), lambda data: zipped("schema.json", data)])
def test_a_bomb_is_refused(pack, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE", 2**20)
    with pytest.raises(treedump.ModelFileError, match="limit for a file of this size"):
        treedump.load(pack(bytes(3 * 2**20)))


def test_a_bomb_of_short_numbers_is_refused_sooner():
    with pytest.raises(treedump.ModelFileError, match="limit for a file of this size"):
        treedump.load(zlib.compress(b'{"learner":[' + b"0," * 2**23, 1))


def test_layers_of_compression_are_limited():
    data = b"x"
    for _ in range(4):
        data = gzip.compress(data)
    with pytest.raises(treedump.ModelFileError, match="compressed more than 3 times"):
        treedump.load(data)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>\n<html>", "web page"),
        (FRAME.to_csv().encode(), "table of data"),
        (b"cost,age\r\n1,2\r\n", "table of data"),
        (FRAME.to_parquet(), "Parquet"),
        (b'{"name": "settings"}', "JSON"),
        (zipped("readme.txt", "hello"), "archive with no tree model"),
        (pickle.dumps(FRAME), "DataFrame from pandas, which has no trees"),
        (pickle.dumps([1.5]).decode("latin-1").encode(), "saved as text"),
        (b"[" * 100_000, "JSON|nested"),
        (bytes(500), "not a model in any format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unrecognised_file_is_called_what_it_is(content, words, tmp_path):
    (tmp_path / "model.pkl").write_bytes(content)
    with pytest.raises(treedump.ModelFileError, match=rf"model\.pkl: .*({words})"):
        treedump.load(tmp_path / "model.pkl")


def test_paths_that_are_no_files(tmp_path):
    with pytest.raises(treedump.ModelFileError, match="is a folder"):
        treedump.load(tmp_path)
    with pytest.raises(treedump.ModelFileError, match=r"absent\.pkl: cannot be read"):
        treedump.load(tmp_path / "absent.pkl")
    with NAMED.path.open() as text, pytest.raises(treedump.UsageError, match="mode 'rb'"):
        treedump.load(text)


def test_names_for_a_file_that_has_none():
    names = list("abcdefghijklm")
    model = UNNAMED.load(feature_names=names)
    shuffled = UNNAMED.rows.set_axis(names, axis=1)[names[::-1]]
    assert_array_equal(model.predict(shuffled), UNNAMED.load().predict(UNNAMED.rows))


@pytest.mark.parametrize(
    ("fixture", "names", "words"),
    [
        (UNNAMED, ["a", "b"], "has 13 features"),
        (UNNAMED, ["a"] * 13, "repeats"),
        (UNNAMED, "abcdefghijklm", "must be a list"),
        (NAMED, list(NAMED.rows.columns)[::-1], "but the file has it at"),
    ],
)
def test_names_that_do_not_fit(fixture, names, words):
    with pytest.raises(treedump.UsageError, match=words):
        fixture.load(feature_names=names)
