"""treedump bounds"""

from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from treedump.api.exact import largest_move, score_range
from treedump.cli.limits import Label, Seconds, WithinTexts, read_within
from treedump.cli.options import Loader, ModelPath
from treedump.cli.output import Output
from treedump.report.labels import value_text
from treedump.report.terminal import note, print_table, say
from treedump.text import quoted

if TYPE_CHECKING:
    from treedump.model import Model
    from treedump.solver.bounds import Extreme

_FEATURES_SHOWN = 40


def bounds(
    model: ModelPath,
    load: Loader,
    output: Output,
    vary: Annotated[
        str | None, Option(metavar="FEATURE", help="Find how far this feature alone can move the score.")
    ] = None,
    within: WithinTexts = None,
    kind: Annotated[
        Literal["score", "raw"], Option(help="The score, or the raw output before the link.")
    ] = "score",
    label: Label = None,
    seconds: Seconds = 10,
) -> None:
    """Find the lowest and highest score of any input, or the largest move that one feature can cause.

    Example: treedump bounds model.pkl --vary sex --within age=18..25
    """
    loaded = load(model)
    options: dict[str, Any] = {
        "within": read_within(loaded, within),
        "output": kind,
        "label": label,
        "seconds": seconds,
    }
    if vary is None:
        span = score_range(loaded, **options)
        answers = {"low": span.low, "high": span.high}
    else:
        answers = {"move": largest_move(loaded, vary, **options)}
    table: dict[str, list[Any]] = {"question": list(answers)}
    table |= {name: [getattr(one, name) for one in answers.values()] for name in ("found", "bound", "proved")}
    documents = {name: one.to_dict() for name, one in answers.items()}
    output.emit(
        table,
        show=lambda: _show(loaded, answers, vary, kind, label),
        document=documents.get("move", documents),
    )
    if not all(one.proved for one in answers.values()):
        _note_hashed_labels(loaded, options["within"] or {})


def _note_hashed_labels(model: "Model", named: Collection[str]) -> None:
    kinds, read = model.features.categories, model.used_inputs.tolist()
    hashed = [model.features.name(one) for one in read if one in kinds and kinds[one].hashed]
    if unnamed := [name for name in hashed if name not in named]:
        note(
            f"The file keeps only hashes of the labels of {quoted(unnamed, most=8)}, so no row above can "
            "use them and the truth may be far from what was found. List them with --within NAME=A,B."
        )


def _show(
    model: "Model",
    answers: dict[str, "Extreme"],
    vary: str | None,
    kind: Literal["score", "raw"],
    label: str | None,
) -> None:
    names, noun = model.output_names(kind), "score" if kind == "score" else "raw output"
    what = f"{noun} of {label or names[-1]!r}" if len(names) > 1 else noun
    for question, answer in answers.items():
        subject = {
            "low": f"The lowest {what}",
            "high": f"The highest {what}",
            "move": f"The largest move of the {what} by {vary!r} alone",
        }[question]
        if answer.proved:
            say(f"{subject} is {answer.found:.5g} (proved).")
        else:
            say(f"{subject} found is {answer.found:.5g}. Not proved: the bound is {answer.bound:.5g}.")
    rows = [row for answer in answers.values() for row in answer.rows]
    read = [model.features.name(feature) for feature in model.used_inputs[:_FEATURES_SHOWN].tolist()]
    shown = list(dict.fromkeys([vary, *read] if vary else read))
    titles = ("from", "to") if vary else ("lowest", "highest")
    say()
    print_table(
        {"feature": shown}
        | {title: [value_text(row[name]) for name in shown] for title, row in zip(titles, rows, strict=True)}
    )
    if len(read) < len(model.used_inputs):
        say("The whole rows are in --format json.")
