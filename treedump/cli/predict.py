"""treedump predict: each row's scores, labels or leaves."""

from functools import partial
from typing import Annotated

from typer import Option

from treedump.cli.options import DataPath, Keep, Loader, ModelPath, Scheduler, Target, kept_names
from treedump.cli.output import Output
from treedump.data.cluster import connected
from treedump.data.dataset import Dataset
from treedump.data.export import Columns
from treedump.model import Model
from treedump.progress import track
from treedump.report.caption import Caption
from treedump.schema.describe import output_phrases
from treedump.schema.provenance import ResultKind
from treedump.text import listed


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
    target: Target = None,
    scheduler: Scheduler = None,
) -> None:
    """Score rows as the library that wrote the model did.

    A terminal shows the first 100 rows. A pipe gets all, as CSV unless --format says otherwise.

    Example: treedump predict model.txt rows.csv --keep age -o scores.csv
    """
    loaded = load(model)
    loaded.require(kind)
    names = loaded.output_names(kind)
    kept = kept_names(keep, names)
    with connected(scheduler):
        batches = loaded.map_batches(
            partial(_score, loaded, kind), Dataset(data, target, kept=kept), len(names)
        )
        output.stream(track(batches, "Scoring"), Caption([loaded], _legend(loaded, kind)))


def _legend(model: Model, kind: ResultKind) -> list[str]:
    if kind not in ("raw", "score"):
        return []
    return [f"Each line has {listed(output_phrases(model.trees, model.outputs, kind), most=3)}."]


def _score(model: Model, kind: ResultKind, batch: Dataset) -> Columns:
    from treedump.data.frames import kept_columns

    return kept_columns(batch) | dict(
        zip(model.output_names(kind), model.predict(batch, kind).T, strict=True)
    )
