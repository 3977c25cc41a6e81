"""treedump bounds: the range of the score, or one feature's largest move."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from treedump.api.exact import largest_move, score_range
from treedump.cli.limits import WithinTexts, read_within
from treedump.cli.options import Class, Kind, Loader, ModelPath, Seconds
from treedump.cli.output import Output
from treedump.report.caption import Caption, first_of, print_legend
from treedump.report.terminal import note, print_table, say
from treedump.schema.describe import output_phrases
from treedump.text import bound_text, number_text, quoted, value_text

if TYPE_CHECKING:
    from treedump.model import Model
    from treedump.solver.bounds import Extreme

_FEATURES_SHOWN = 40
_DIGITS = 4
"""A proof holds to 1e-4."""


def bounds(
    model: ModelPath,
    load: Loader,
    output: Output,
    vary: Annotated[
        str | None, Option(metavar="FEATURE", help="Find how far this feature alone can move the score.")
    ] = None,
    within: WithinTexts = None,
    kind: Kind = "score",
    label: Class = None,
    seconds: Seconds = 10,
) -> None:
    """Find the range of the score, or one feature's largest move.

    Each answer comes with inputs that reach it, and is either proved or has a bound that no input passes.

    Example: treedump bounds model.txt --vary age --within income=20000..60000
    """
    loaded = load(model)
    options: dict[str, Any] = {
        "within": read_within(loaded, within),
        "output": kind,
        "of_class": label,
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
        Caption([loaded]),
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
    names, phrases = model.output_names(kind), output_phrases(model.trees, model.outputs, kind)
    what = dict(zip(names, phrases, strict=True)).get(label or names[-1], f"the output for {label!r}")
    for question, answer in answers.items():
        subject = {
            "low": f"The lowest value of {what}",
            "high": f"The highest value of {what}",
            "move": f"The largest move of {what} by {vary!r} alone",
        }[question]
        if answer.proved:
            say(f"{subject} is {number_text(answer.found, _DIGITS)} (proved).")
        else:
            found = number_text(answer.found, _DIGITS)
            bound = bound_text(answer.bound, _DIGITS, is_upper=question != "low")
            say(f"{subject} that was found is {found}. Not proved: the bound is {bound}.")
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
        print_legend(
            [first_of(len(read), len(model.used_inputs), "features in use", "--format json has all.")]
        )
