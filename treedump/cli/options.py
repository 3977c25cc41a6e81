"""Arguments and options that several commands share, so that each has one name, default and help.

A path that a command writes is declared with `writable=True`; it is then never one of the inputs.
"""

import csv
from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from typer import Argument, Option
from typer.models import OptionInfo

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
_ROWS = "Rows: a CSV, TSV, Parquet or Excel file, or a folder of them."


def rows_option(name: str, purpose: str) -> OptionInfo:
    """An option for a parameter of the type `DataFile`. Its command gets the options of `RowFormat` too."""
    return cast(OptionInfo, Option(name, metavar="FILE", parser=DataFile, help=purpose))


ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model's file, archive or folder.")]
ModelPaths = Annotated[list[Path], Argument(metavar="MODEL...", help="Models: files, archives or folders.")]
DataPath = Annotated[DataFile, Argument(metavar="DATA", parser=DataFile, help=_ROWS)]
Data = Annotated[DataFile | None, rows_option("--data", _ROWS)]
Target = Annotated[
    str | None,
    Option(
        "--target",
        metavar="COLUMN",
        help="The column of true answers. It is skipped if columns match by position.",
    ),
]
Keep = Annotated[
    list[str] | None,
    Option("--keep", metavar="A,B", help="Columns to copy into the result, such as an ID. Text stays text."),
]
Top = Annotated[
    int | None,
    Option(
        "--top", metavar="K", min=1, help="Give only the first K.", show_default=f"{TERMINAL_ROWS} in a table"
    ),
]
Kind = Annotated[
    Literal["raw", "score"],
    Option("--kind", help="Raw outputs, such as log-odds, or scores, such as probabilities."),
]
Class = Annotated[
    str | None,
    Option(
        "--class",
        metavar="NAME",
        help="The class or output that is meant.",
        show_default="the last",
    ),
]
Tree = Annotated[int | None, Option("--tree", metavar="N", min=0, help="The tree to print or draw, from 0.")]
Seconds = Annotated[
    float, Option("--seconds", metavar="N", min=0, help="When a search stops, and gives the best it found.")
]
Inputs = Annotated[
    Literal["float32", "decimal"] | None,
    Option("--inputs", help="Prove it only for float32 values, or for decimal numbers of up to six digits."),
]
PolicyFile = Annotated[
    Path | None,
    Option("--policy", metavar="FILE", help="A TOML file of rules, protected columns and the threshold."),
]
Plot = Annotated[
    Path | None, Option("--plot", metavar="FILE", writable=True, help="Also draw a .png or .svg file.")
]
Page = Annotated[
    Path | None, Option("--html", metavar="FILE", writable=True, help="Also write a page that works offline.")
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The seed of every random choice.")]
Encoded = Annotated[
    bool,
    Option("--encoded", help="Report a pipeline's encoded columns instead of its inputs."),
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


def all_items(texts: list[str] | None) -> list[str]:
    """The items of an option that takes a list, and may be repeated."""
    return [item for text in texts or () for item in split_list(text)]


def kept_names(texts: list[str] | None, taken: Collection[str]) -> tuple[str, ...]:
    """The columns that --keep names. None may have a name that the result has `taken`."""
    names = tuple(all_items(texts))
    if clashes := set(names) & set(taken):
        raise UsageError(f"--keep {min(clashes)}: the result has a column of that name.")
    return names


@dataclass(frozen=True)
class RowFormat:
    """The options that settle what a data file leaves in doubt."""

    separator: Annotated[
        str | None,
        _format_option(metavar="CHAR", help="The character between cells, such as ';', or 'tab'."),
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, _format_option(help="The decimal mark. The other one groups thousands.")
    ] = None
    header: Annotated[
        bool | None,
        _format_option(
            "--header/--no-header",
            help="Whether there is a line of names. Without one, columns are in the model's order, "
            "and are called 0, 1 and so on.",
        ),
    ] = None

    def applied_to(self, file: DataFile) -> DataFile:
        """The file, which must exist, with these options."""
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
        str | None, _model_option(metavar="A,B", help="Names for a file that has none, quoted as in CSV.")
    ] = None
    levels: Annotated[
        list[str] | None,
        _model_option(
            metavar="NAME=A,B", help="A factor's levels, for an R file that lacks them; or 'none'."
        ),
    ] = None
    category_columns: Annotated[
        str | None,
        _model_option(metavar="A,B", help="A LightGBM model's pandas category columns, if unclear."),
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
        """Load a model without printing its notes."""
        from treedump.parsers.load import load

        return load(path, **self._keywords())

    def folds(self, path: Path) -> "list[Fold]":
        """Load every model of a file of cross-validation folds, or else its one model, and print notes."""
        from treedump.parsers.load import load_folds

        folds = load_folds(path, **self._keywords())
        for fold in folds:
            notes(fold.model.provenance.cited_notes)
        return folds

    def _keywords(self) -> dict[str, Any]:
        names = None if self.feature_names is None else split_list(self.feature_names)
        categories = None if self.category_columns is None else split_list(self.category_columns)
        return asdict(self) | {
            "feature_names": names,
            "category_columns": categories,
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
