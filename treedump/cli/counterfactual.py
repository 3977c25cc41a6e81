"""treedump counterfactual: the least change that gets each row another decision."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from typer import Option

from treedump.cli.limits import WithinTexts, assignments, number, read_within
from treedump.cli.options import (
    Class,
    DataPath,
    Keep,
    Loader,
    ModelPath,
    Seconds,
    Target,
    all_items,
    kept_names,
    rows_option,
)
from treedump.cli.output import Output
from treedump.data.dataset import DataFile, Dataset
from treedump.errors import UsageError
from treedump.report.caption import Caption
from treedump.report.terminal import note, say
from treedump.schema.describe import output_phrases
from treedump.text import ROW_COUNTING, distinct_texts, value_text

if TYPE_CHECKING:
    from treedump.solver.advice.counterfactuals import Adviser

_ROWS_AT_ONCE = 50
"""A row takes milliseconds, so answers are written long before a batch of the file is done."""


def counterfactual(
    model: ModelPath,
    data: DataPath,
    load: Loader,
    output: Output,
    threshold: Annotated[
        float | None, Option(metavar="SCORE", help="Cross this score, not the model's own decision.")
    ] = None,
    label: Class = None,
    from_class: Annotated[
        str | None,
        Option(
            "--from", metavar="CLASS", help="Only rows with this decision; or above or below --threshold."
        ),
    ] = None,
    frozen: Annotated[list[str] | None, Option(metavar="A,B", help="Features that must not change.")] = None,
    increasing: Annotated[
        list[str] | None, Option(metavar="A,B", help="Features that may only increase.")
    ] = None,
    decreasing: Annotated[
        list[str] | None, Option(metavar="A,B", help="Features that may only decrease.")
    ] = None,
    within: WithinTexts = None,
    reference: Annotated[
        DataFile | None, rows_option("--data", "Real rows, whose ranges and labels new values stay within.")
    ] = None,
    scale: Annotated[
        list[str] | None,
        Option(metavar="NAME=X", help="The change that costs 1.", show_default="a standard deviation"),
    ] = None,
    step: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=X",
            help="New values are multiples of this.",
            show_default="the last decimal place in the rows",
        ),
    ] = None,
    cost: Annotated[
        Literal["distance", "count"],
        Option(help="What to minimise: the scaled size of the changes, or their number."),
    ] = "distance",
    answers: Annotated[int, Option(metavar="N", min=1, help="The most answers for one row.")] = 1,
    seconds: Seconds = 10,
    keep: Keep = None,
    target: Target = None,
) -> None:
    """Find the least change that gets each row another decision.

    Steps and scales come from --data. Without it, DATA takes its place if it has 100 rows or more.
    --seconds is for each row. People get a sentence
    for each answer; CSV and JSON have row, cost, proved, both scores, the advice, and the changed row.

    Example: treedump counterfactual model.txt declined.csv --data rows.csv --frozen age
    """
    from treedump.metrics.label_texts import with_label_texts
    from treedump.solver.advice.answers import COLUMNS
    from treedump.solver.advice.costs import Rules
    from treedump.solver.advice.counterfactuals import Adviser
    from treedump.solver.advice.decisions import boundary_of

    usual = Dataset(reference or data, target)
    loaded = with_label_texts(load(model), usual)
    if both := set(all_items(increasing)) & set(all_items(decreasing)):
        raise UsageError(f"{min(both)!r} cannot be both increasing and decreasing. Use --frozen.")
    kept = kept_names(keep, ("row", *COLUMNS))
    directions: dict[str, Literal["increasing", "decreasing"]] = {}
    directions.update((name, "increasing") for name in all_items(increasing))
    directions.update((name, "decreasing") for name in all_items(decreasing))
    scales, steps = (
        {name: number(option, text) for name, text in assignments(loaded, option, texts).items()}
        for option, texts in (("--scale", scale), ("--step", step))
    )
    rules = Rules(
        frozen=all_items(frozen),
        directions=directions,
        within=read_within(loaded, within),
        scales=scales,
        steps=steps,
        may_be_few=reference is None,
    )
    boundary = boundary_of(loaded, threshold, label)
    adviser = Adviser(
        boundary, rules, usual, cost=cost, answers=answers, seconds=seconds, from_class=from_class
    )
    tables = _tables(adviser, Dataset(data, target, kept=kept))
    if output.kind == "table":
        legend = [] if kept else [f"{ROW_COUNTING.capitalize()}."]
        if not boundary.has_many_sides:
            phrase = output_phrases(loaded.trees, loaded.outputs, "score")[boundary.score.weights.argmax()]
            legend.append(f"The score is {phrase}.")
        if from_class is None:
            sides = "CLASS" if threshold is None else "above or --from below"
            legend.append(f"Every row is answered, whatever its decision. To choose, give --from {sides}.")
        _show(tables, kept, Caption([loaded], legend), 0.5 if boundary.level is None else boundary.level)
    else:
        output.stream(tables)
    if adviser.has_few_rows:
        note(
            "These rows are too few to show which values are usual, so the advice may go outside them. "
            "Give more rows with --data."
        )


def _tables(adviser: "Adviser", data: Dataset) -> Iterator[dict[str, Any]]:
    """For each answer: the row's position, the figures, the words, and then the changed row."""
    from treedump.data.frames import kept_columns
    from treedump.solver.advice.counterfactuals import batches_of

    model, n_before = adviser.boundary.model, 0
    for batch in batches_of(model, data):
        kept = kept_columns(batch)
        for found in adviser.advise_in_parts(batch, _ROWS_AT_ONCE):
            table = {name: values[found.positions] for name, values in kept.items()}
            table["row"] = n_before + found.positions
            table |= {str(name): column.to_numpy() for name, column in found.to_frame().items()}
            yield table | {
                name: values for name, values in adviser.columns_of(found).items() if name not in table
            }
        n_before += len(batch.rows)


def _show(tables: Iterator[dict[str, Any]], kept: tuple[str, ...], caption: Caption, level: float) -> None:
    """Print a sentence for each answer, as the answers come. No score is rounded onto the `level`."""
    from treedump.solver.advice.answers import COLUMNS

    first = list(islice(tables, 1))  # Rows that cannot be read are refused before the heading is printed.
    n_answers = 0
    with caption.around():
        for table in chain(first, tables):
            n_answers += len(table["row"])
            answers = zip(*(table[name] for name in ("row", *COLUMNS)), strict=True)
            for at, (row, cost, is_proved, before, after, advice) in enumerate(answers):
                who = ", ".join(f"{name} {value_text(table[name][at])}" for name in kept) or f"Row {row}"
                if np.isinf(cost):
                    say(f"{who} scores {distinct_texts(before, level, digits=4)[0]}: {advice}.")
                else:
                    old, new, _ = distinct_texts(before, after, level, digits=4)
                    doubt = "" if is_proved else " A smaller change may exist."
                    say(f"{who} scores {old}. To score {new}, {advice}.{doubt}")
        if not n_answers:
            say("There is no such row.")
