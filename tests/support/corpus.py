"""The fixtures: model files from many library versions, each with the answers that its writer gave."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import treedump
from tests.support.containers import as_zip
from treedump.parsers.source import opened

CORPUS = Path(__file__).parent.parent / "fixtures" / "corpus"


@dataclass(frozen=True)
class Case:
    name: str
    corpus: Path = CORPUS

    def __str__(self):
        return self.name

    @property
    def path(self):
        return next((self.corpus / self.name).glob("model*"))

    @cached_property
    def expected(self):
        return json.loads((self.corpus / self.name / "expected.json").read_bytes())

    @property
    def table(self):
        """The features, and then the target."""
        table = pd.read_csv(
            self.corpus / self.name / "data.csv", engine="pyarrow"
        )  # It rounds numbers correctly.
        # In pandas 2 it gives None for blank text, which scikit-learn takes for a label.
        return table.where(table.notna(), np.nan)

    @property
    def rows(self):
        return self.table.iloc[:, : self.expected["n_features"]]

    @property
    def hints(self):
        """The keywords of `load` that supply what a dump lacks."""
        return {name: value for name, value in (self.expected.get("needs") or {}).items() if value}

    def load(self, **options):
        return treedump.load(self.path, **(self.hints | options))


def cases(*patterns):
    """The cases whose names match any of these globs; all of them by default."""
    folders = {folder for pattern in patterns or ["*"] for folder in CORPUS.glob(pattern) if folder.is_dir()}
    assert folders, f"no fixture matches {patterns}"
    return [Case(folder.name) for folder in sorted(folders)]


def case(pattern):
    """The one case whose name matches."""
    (found,) = cases(pattern)
    return found


def edited(case, change):
    """A case's archive or folder as a zip, after `change(files)` has had its way with the dict of files."""
    with opened(case.path if case.path.is_dir() else case.path.read_bytes()) as source:
        files = {name: source.read(name) for name in source.files}
    change(files)
    return as_zip(files)
