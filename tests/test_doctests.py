"""Every example in a docstring runs, with `treedump` imported, in a folder that has `examples/`."""

import doctest
import inspect
import shutil
from importlib import import_module
from pathlib import Path

import pytest

import treedump

ROOT = Path(__file__).parents[1]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "treedump").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_print_what_they_show(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TREEDUMP_THREADS", "1")  # Restored afterwards, whatever an example sets.
    result = doctest.testmod(
        import_module(name), extraglobs={"treedump": treedump}, optionflags=doctest.NORMALIZE_WHITESPACE
    )
    assert result.attempted
    assert not result.failed


def test_every_public_function_has_an_example():
    functions = [one for name in treedump.__all__ if inspect.isfunction(one := getattr(treedump, name))]
    assert [one.__name__ for one in functions if ">>> " not in one.__doc__] == []
