"""What a target tells `convert.py`, which itself knows no format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from numpy.typing import NDArray

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.schema import Floats
from treedump.schema.thresholds import Inputs
from treedump.text import quoted
from treedump.writers import TARGETS

if TYPE_CHECKING:
    import pandas as pd

FOR_READING = "The file is for people to read. It cannot be loaded as a model."

Option: TypeAlias = str | int | Sequence[str]
"""The value of one of a format's own options."""


@dataclass(frozen=True)
class Request:
    """What the caller asked of a format."""

    extension: str
    """Of the file to write, in lower case."""
    options: Mapping[str, Any]
    """Those of `Target.options` that the caller gave."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial:
    """What a file gave for some rows, in the engine that runs it."""

    engine: str
    scores: Floats
    """In the type that the file gives them."""
    labels: NDArray[Any] | None
    tolerance: float
    """The relative error that the engine's arithmetic allows."""
    remark: str = ""
    """A sentence on how the trial differs from real use."""


@dataclass(frozen=True, kw_only=True)
class Writer:
    """The steps that write one format.

    `prepare` and `encode` refuse a model by an UnsupportedError whose text is a clause, such as "its leaves
    are linear models". `convert.py` puts the file's name before it, and the formats that would work after it.
    """

    check_options: Callable[[Mapping[str, Any]], object] = lambda options: None
    """Raises UsageError for what would fail for any model: an option's value, or a missing package."""
    prepare: Callable[[Model, Inputs | None], Model] = lambda model, inputs: model
    """Rewrites the source into a model with the same scores that the format can hold."""
    encode: Callable[[Model, Request], bytes]
    read_back: Callable[[Model], Mapping[str, Any] | None] = lambda prepared: {}
    """Gives the keywords with which `load` reads the file, to prove it the same; or None if it cannot."""
    trial: Callable[[Model, Request, bytes, pd.DataFrame], Trial] | None = None
    """Runs a file that cannot be read back on the given rows."""
    guarantee: str = ""
    """What to say in place of the proof's own terms. A file that is neither read back nor run needs one."""
    conditions: Callable[[Model, Request], Iterable[str]] = lambda source, request: ()
    """Sentences that end the guarantee: how rows must be given for it to hold."""
    caveats: Callable[[Model, Model, Request], Iterable[str]] = lambda source, copy, request: ()
    """Sentences for the file's user. The copy is the file as it reads back, or else the prepared model."""
    dropped: Callable[[Model, Model], Iterable[str]] = lambda source, copy: ()
    """Phrases for what the source holds and the copy does not."""
    scores_rows: bool = True
    """False for a table or a drawing, which is no remedy when another format refuses a model."""
    keeps_label_lists: bool = False
    """Like LightGBM's own file, it stores category labels without committing to their columns."""

    def prepared(self, model: Model, inputs: Inputs | None) -> Model:
        """`prepare` the model, unless the file would tie labels to a column that may be the wrong one."""
        kinds = model.features.categories
        doubted = [model.features.name(at) for at in sorted(kinds) if kinds[at].may_be_misplaced]
        if doubted and self.scores_rows and not self.keeps_label_lists:
            labelled = ",".join(model.features.name(at) for at in sorted(kinds) if kinds[at].from_dtype)
            raise UnsupportedError(
                "LightGBM does not record which columns had pandas' category type, and the labels that fit "
                f"{quoted(doubted)} fit another column too. Name those columns with --category-columns "
                f"(category_columns= in load); the unconfirmed guess is {labelled!r}"
            )
        return self.prepare(model, inputs)


def writer_of(format: str) -> Writer:
    """A format's `Writer`. Its module is imported only now, since some are slow to import."""
    return cast(Writer, import_module(f"treedump.writers.{TARGETS[format].module}").WRITER)
