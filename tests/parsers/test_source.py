"""Archives and folders give the same files, within one budget, and nothing from outside themselves."""

import gzip
import zipfile

import pytest
from numpy.testing import assert_array_equal

import treedump
from tests.support.containers import as_folder, as_tar, as_zip
from tests.support.corpus import case
from treedump.parsers import source as sources
from treedump.parsers.source import opened
from treedump.schema import limits

FILES = {"MLmodel": b"flavors:", "data/model.gz": gzip.compress(b"trees"), "data/deep/part-0": b"rows"}


any_container = pytest.mark.parametrize("pack", [as_zip, as_tar, as_folder])


@any_container
def test_files_are_listed_read_and_opened(pack, tmp_path):
    with opened(pack(FILES, tmp_path)) as source:
        assert {name: source.read(name) for name in source.files} == FILES
        assert source.open("data/model.gz").data == b"trees"
        assert set(source.open("data").files) == {"model.gz", "deep/part-0"}
        assert source.open("data").open("deep").read("part-0") == b"rows"
        with pytest.raises(treedump.ModelFileError, match="no file or folder 'dat'"):
            source.open("dat")


@any_container
def test_an_archive_within_another(pack, tmp_path):
    with opened(pack({"inner.zip": as_zip(FILES, None)}, tmp_path)) as source:
        assert source.open("inner.zip").read("MLmodel") == b"flavors:"


@any_container
def test_skops_reads_from_any_container(pack, tmp_path):
    skops = case("*tree-wine-named-strings-skops")
    with zipfile.ZipFile(skops.path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    model = treedump.load(pack(files, tmp_path))
    assert_array_equal(model.predict(skops.rows), skops.load().predict(skops.rows))


@pytest.mark.parametrize("pack", [as_tar, as_folder])
def test_links_are_not_followed(pack, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "private").write_text("not the model's")
    (as_folder(FILES, tmp_path) / "file").symlink_to(tmp_path / "outside" / "private")
    (tmp_path / "folder" / "more").symlink_to(tmp_path / "outside")
    with opened(pack(FILES, tmp_path)) as source:
        assert set(source.files) == set(FILES)
        with pytest.raises(treedump.ModelFileError, match="no file"):
            source.read("../outside/private")


@any_container
def test_all_files_share_one_budget(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE", 3 * 2**20)
    files = dict.fromkeys("ab", gzip.compress(bytes(2 * 2**20)))
    with opened(pack(files, tmp_path)) as source:
        assert len(source.open("a").data) == 2 * 2**20
        with pytest.raises(treedump.ModelFileError, match="over 3 MB"):
            source.open("b")


def test_the_budget_follows_the_source_and_ends_with_it(monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE", 10)
    with opened(b"12345"):
        limits.check_expansion("its leaves", 500)
        with pytest.raises(treedump.ModelFileError, match="its leaves would take"):
            limits.check_expansion("its leaves", 501)
    assert limits.budget().limit == 10


@pytest.mark.parametrize("pack", [as_tar, as_folder])
def test_too_many_files(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILES", 2)
    with pytest.raises(treedump.ModelFileError, match="more than 2 files"):
        treedump.load(pack(FILES, tmp_path))


def test_a_tar_archive_that_is_cut_within_a_file(tmp_path):
    whole = gzip.decompress(as_tar({"model": b"x" * 9000}, tmp_path))
    with pytest.raises(treedump.ModelFileError, match="tar archive cannot be unpacked"):
        treedump.load(whole[:6000])
