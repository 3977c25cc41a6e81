"""treedump counterfactual"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from typer import Option

from treedump.cli.limits import Label, Seconds, WithinTexts, assignments, number, read_within
from treedump.cli.options import DataPath, IdleTarget, Loader, ModelPath, rows_option, split_list
from treedump.cli.output import Output
from treedump.data.dataset import DataFile, Dataset
from treedump.errors import UsageError
from treedump.report.labels import value_text
from treedump.report.terminal import note, say
from treedump.text import listed

if TYPE_CHECKING:
    from treedump.solver.advice.counterfactuals import Adviser, Counterfactuals

_ROWS_AT_ONCE = 50
"""A row takes milliseconds, so answers are written long before a batch of the file is done."""
_COLUMNS = ("row", "cost", "proved", "score_before", "score_after", "advice")


def counterfactual(
    model: ModelPath,
    data: DataPath,
    load: Loader,
    output: Output,
    threshold: Annotated[
        float | None, Option(metavar="SCORE", help="Cross this score, not the model's own decision.")
    ] = None,
    label: Label = None,
    frozen: Annotated[list[str] | None, Option(metavar="A,B", help="Features that must not change.")] = None,
    increasing: Annotated[
        list[str] | None, Option(metavar="A,B", help="Features that may only grow.")
    ] = None,
    decreasing: Annotated[
        list[str] | None, Option(metavar="A,B", help="Features that may only shrink.")
    ] = None,
    within: WithinTexts = None,
    reference: Annotated[
        DataFile | None, rows_option("Rows that give ranges, scales and steps, in place of DATA.")
    ] = None,
    scale: Annotated[list[str] | None, Option(metavar="NAME=X", help="The change that costs 1.")] = None,
    step: Annotated[
        list[str] | None, Option(metavar="NAME=X", help="New values are multiples of this.")
    ] = None,
    cost: Annotated[
        Literal["distance", "count"], Option(help="The size of the changes, or their number.")
    ] = "distance",
    answers: Annotated[int, Option(metavar="N", min=1, help="The most answers for one row.")] = 1,
    seconds: Seconds = 10,
    keep: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns to name the rows by, such as an ID.")
    ] = None,
    target: IdleTarget = None,
) -> None:
    """Say what would get each row the other decision, with the least change.

    Example: treedump counterfactual model.txt declined.csv --data loans.csv --frozen age
    """
    from treedump.metrics.label_texts import with_label_texts
    from treedump.solver.advice.costs import Rules
    from treedump.solver.advice.counterfactuals import Adviser
    from treedump.solver.advice.decisions import boundary_of

    usual = Dataset(reference or data, target)
    loaded = with_label_texts(load(model), usual)
    if both := set(_names(increasing)) & set(_names(decreasing)):
        raise UsageError(f"{min(both)!r} cannot be both increasing and decreasing. Use --frozen.")
    if clashes := set(_names(keep)) & set(_COLUMNS):
        raise UsageError(f"--keep {min(clashes)}: the result has a column of that name.")
    directions: dict[str, Any] = dict.fromkeys(_names(increasing), "increasing") | dict.fromkeys(
        _names(decreasing), "decreasing"
    )
    scales, steps = (
        {name: number(option, text) for name, text in assignments(loaded, option, texts).items()}
        for option, texts in (("--scale", scale), ("--step", step))
    )
    rules = Rules(
        frozen=_names(frozen),
        directions=directions,
        within=read_within(loaded, within),
        scales=scales,
        steps=steps,
        may_be_few=reference is None,
    )
    adviser = Adviser(
        boundary_of(loaded, threshold, label), rules, usual, cost=cost, answers=answers, seconds=seconds
    )
    tables = _tables(adviser, Dataset(data, target, kept=tuple(_names(keep))))
    if output.kind == "table":
        _show(tables, _names(keep))
    else:
        output.stream(tables)
    if adviser.has_few_rows:
        note("These rows are too few to say which values are usual. For that, give more with --data.")


def _names(texts: list[str] | None) -> list[str]:
    return [name for text in texts or () for name in split_list(text)]


def _tables(adviser: "Adviser", data: Dataset) -> Iterator[dict[str, Any]]:
    """For each answer: the row's number from 1, the figures, the words, and then the changed row."""
    from treedump.data.frames import kept_columns
    from treedump.solver.advice.counterfactuals import batches_of

    model, n_before = adviser.boundary.model, 0
    for batch in batches_of(model, data):
        kept = kept_columns(batch)
        for found in adviser.advise_in_parts(batch, _ROWS_AT_ONCE):
            figures = (
                n_before + found.positions + 1,
                found.cost,
                found.proved,
                *found.scores.T,
                _advice(found),
            )
            table = {name: values[found.positions] for name, values in kept.items()} | dict(
                zip(_COLUMNS, figures, strict=True)
            )
            yield table | {
                name: values for name, values in adviser.columns_of(found).items() if name not in table
            }
        n_before += len(batch.rows)


def _advice(found: "Counterfactuals") -> list[str]:
    texts = []
    for changes, cost, is_proved, winner in zip(
        found.changes, found.cost, found.proved, found.winners, strict=True
    ):
        if np.isinf(cost):
            texts.append("no allowed change would do" if is_proved else "no change was found that would do")
        else:
            text = listed([_change_text(name, *change) for name, change in changes.items()])
            texts.append(
                text
                if winner is None
                else f"{text} (the class {winner!r} then wins, and the scores are its own)"
            )
    return texts


def _change_text(name: str, old: Any, new: Any) -> str:
    is_number = not isinstance(old, str | bool) and not isinstance(new, str | bool)
    verb = ("raise" if new > old else "lower") if is_number else "change"
    return f"{verb} {name} from {value_text(old)} to {value_text(new)}"


def _show(tables: Iterable[dict[str, Any]], kept: list[str]) -> None:
    for table in tables:
        for at, (row, cost, is_proved, before, after, advice) in enumerate(
            zip(*map(table.__getitem__, _COLUMNS), strict=True)
        ):
            who = ", ".join(f"{name} {value_text(table[name][at])}" for name in kept) or f"Row {row}"
            if np.isinf(cost):
                say(f"{who} scores {before:.4g}: {advice}.")
            else:
                doubt = "" if is_proved else " A smaller change may exist."
                say(f"{who} scores {before:.4g}. To score {after:.4g}, {advice}.{doubt}")
