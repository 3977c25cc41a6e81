"""Arguments and options that several commands share, so that each has one name everywhere.

A path that a command writes is declared with `writable=True`; it is then never one of the inputs.
"""

import csv
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from treedump.data.dataset import DataFile
from treedump.errors import UsageError
from treedump.report.terminal import notes

if TYPE_CHECKING:
    from treedump.model import Fold, Model

TERMINAL_ROWS = 20
"""How many rows of a ranking people are shown, unless --top says otherwise."""

OUTPUT, READING, READING_ROWS, RUNNING = "Output", "Reading the model", "Reading the rows", "Running"
"""Sections of the help."""

_model_option = partial(Option, rich_help_panel=READING)
_format_option = partial(Option, rich_help_panel=READING_ROWS)
_ROWS = "CSV, TSV, Parquet or Excel, or a folder of them"


def rows_option(purpose: str, name: str = "--data") -> Any:
    """For a parameter of the type `DataFile`. A command that has one gets the options of `RowFormat`."""
    return Option(name, metavar="FILE", parser=DataFile, help=purpose)


ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model's file, archive or folder.")]
ModelPaths = Annotated[list[Path], Argument(metavar="MODEL", help="Models: files, archives or folders.")]
DataPath = Annotated[DataFile, Argument(metavar="DATA", parser=DataFile, help=f"Rows: {_ROWS}.")]
Data = Annotated[DataFile | None, rows_option(f"Rows: {_ROWS}.")]
Target = Annotated[str | None, Option("--target", metavar="COLUMN", help="The column with the true answers.")]
IdleTarget = Annotated[
    str | None,
    Option("--target", metavar="COLUMN", help="A column to leave out when features match by position."),
]
Keep = Annotated[
    list[str] | None,
    Option("--keep", metavar="A,B", help="Columns of the data to copy into the result, such as an ID."),
]
Top = Annotated[int | None, Option("--top", metavar="K", min=1, help="Give only the first K.")]
Plot = Annotated[
    Path | None, Option("--plot", metavar="FILE", writable=True, help="Draw a .png or .svg file too.")
]
Page = Annotated[
    Path | None, Option("--html", metavar="FILE", writable=True, help="Write a page that works offline, too.")
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The seed of every random choice.")]
Encoded = Annotated[
    bool,
    Option("--encoded", help="Report a pipeline's encoded columns, and not the columns that it is given."),
]
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", min=1, help="Use N threads, not all cores.", rich_help_panel=RUNNING),
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.", rich_help_panel=RUNNING),
]


def split_list(text: str) -> list[str]:
    """Read `a,b,"c,d"` as three items."""
    return [item.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for item in row]


@dataclass(frozen=True)
class RowFormat:
    """The options that settle what a data file leaves in doubt."""

    separator: Annotated[
        str | None,
        _format_option(metavar="CHAR", help="What stands between cells, such as ';' or 'tab'."),
    ] = None
    decimal: Annotated[Literal[".", ","] | None, _format_option(help="The decimal mark.")] = None
    header: Annotated[
        bool | None, _format_option("--header/--no-header", help="Whether there is a line of names.")
    ] = None

    def applied_to(self, file: DataFile) -> DataFile:
        if not Path(file).exists():
            raise UsageError(f"{file.path}: there is no such file or folder.")
        separator = "\t" if self.separator in ("tab", "\\t") else self.separator
        return DataFile(file.path, separator=separator, decimal=self.decimal, header=self.header)


@dataclass(frozen=True)
class Loader:
    """The options that say how to read a model. Call it with a path."""

    trees: Annotated[
        Literal["default", "all"],
        _model_option(help="'all' keeps the rounds after the best one.", show_default=False),
    ] = "default"
    pick: Annotated[
        str | None, _model_option(metavar="NAME", help="Which model, in a file that holds several.")
    ] = None
    feature_names: Annotated[
        str | None, _model_option(metavar="A,B", help="Names for a file that has none.")
    ] = None
    levels: Annotated[
        list[str] | None,
        _model_option(
            metavar="NAME=A,B", help="A factor's levels, for an R file that lacks them; or 'none'."
        ),
    ] = None
    objective: Annotated[
        str | None, _model_option(metavar="NAME", help="A dump's objective, such as binary:logistic.")
    ] = None
    base_score: Annotated[
        str | None, _model_option(metavar="X,Y", help="A dump's base score, or one for each output.")
    ] = None
    num_class: Annotated[
        int | None, _model_option(metavar="N", min=1, help="A dump's number of classes.")
    ] = None

    def __call__(self, path: Path) -> "Model":
        """Load a model, and tell the user what a reader of any result should know about it."""
        model = self.quietly(path)
        notes(model.provenance.cited_notes)
        return model

    def quietly(self, path: Path) -> "Model":
        from treedump.parsers.load import load

        return load(path, **self._keywords())

    def folds(self, path: Path) -> "list[Fold]":
        """As a call does, but a file of cross-validation folds gives all its models."""
        from treedump.parsers.load import load_folds

        folds = load_folds(path, **self._keywords())
        for fold in folds:
            notes(fold.model.provenance.cited_notes)
        return folds

    def _keywords(self) -> dict[str, Any]:
        names = None if self.feature_names is None else split_list(self.feature_names)
        return asdict(self) | {
            "feature_names": names,
            "base_score": self._base_score(),
            "levels": self._levels(),
        }

    def _levels(self) -> dict[str, list[str]] | None:
        if not self.levels:
            return None
        factors = [factor.partition("=") for factor in self.levels if factor != "none"]
        if not all(labels for _, _, labels in factors):
            raise UsageError("--levels takes NAME=A,B,C, once for each factor, or 'none'.")
        return {name: split_list(labels) for name, _, labels in factors}

    def _base_score(self) -> float | list[float] | None:
        if self.base_score is None:
            return None
        try:
            scores = [float(item) for item in self.base_score.strip("[]").split(",")]
        except ValueError:
            raise UsageError(f"--base-score takes numbers, not {self.base_score!r}.") from None
        return scores[0] if len(scores) == 1 else scores
