"""treedump predict"""

from functools import partial
from typing import Annotated, Any

from typer import Option

from treedump.cli.options import DataPath, IdleTarget, Keep, Loader, ModelPath, Scheduler, split_list
from treedump.cli.output import Output
from treedump.data.cluster import connected
from treedump.data.dataset import Dataset
from treedump.errors import UsageError
from treedump.model import Model
from treedump.progress import track
from treedump.schema.provenance import ResultKind


def predict(
    model: ModelPath,
    data: DataPath,
    load: Loader,
    output: Output,
    kind: Annotated[
        ResultKind,
        Option(
            "--kind", help="Scores, raw outputs, class labels, each tree's leaf, or H2O's calibrated output."
        ),
    ] = "score",
    keep: Keep = None,
    target: IdleTarget = None,
    scheduler: Scheduler = None,
) -> None:
    """Score rows as the library that wrote the model did.

    Example: treedump predict model.txt rows.csv -o scores.csv
    """
    loaded = load(model)
    loaded.require(kind)
    kept, names = tuple(name for names in keep or () for name in split_list(names)), loaded.output_names(kind)
    if clashes := set(kept) & set(names):
        raise UsageError(f"--keep {min(clashes)}: the result has a column of that name.")
    with connected(scheduler):
        batches = loaded.map_batches(
            partial(_score, loaded, kind), Dataset(data, target, kept=kept), len(names)
        )
        output.stream(track(batches, "Scoring"))


def _score(model: Model, kind: ResultKind, batch: Dataset) -> dict[str, Any]:
    from treedump.data.frames import kept_columns

    return kept_columns(batch) | dict(
        zip(model.output_names(kind), model.predict(batch, kind).T, strict=True)
    )
