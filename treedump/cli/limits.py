"""The options that `bounds` and `counterfactual` share."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from treedump.arguments import feature_position
from treedump.cli.options import split_list
from treedump.errors import UsageError

if TYPE_CHECKING:
    from treedump.model import Model

WithinTexts = Annotated[
    list[str] | None,
    Option(
        "--within",
        metavar="NAME=VALUES",
        help="A range such as age=18..25, or values such as housing=rent,own.",
    ),
]
Label = Annotated[
    str | None, Option("--label", metavar="CLASS", help="Whose score is meant.", show_default="the last")
]
Seconds = Annotated[
    float, Option("--seconds", metavar="N", min=0, help="When a search stops and gives its best.")
]


def assignments(model: "Model", option: str, texts: list[str] | None) -> dict[str, str]:
    """What follows the name in each NAME=VALUE. Either may hold an equals sign too."""
    found = {}
    for text in texts or ():
        if "=" not in text:
            raise UsageError(f"{option} takes NAME=VALUE, not {text!r}.")
        names = (
            text[:at] for at, letter in enumerate(text) if letter == "=" and text[:at] in model.feature_names
        )
        name = max(names, key=len, default=text.partition("=")[0])
        if name in found:
            raise UsageError(f"{option} names {name!r} twice.")
        found[name] = text[len(name) + 1 :]
    return found


def number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{option} needs a number here, not {text!r}.") from None


def read_within(model: "Model", texts: list[str] | None) -> dict[str, Any]:
    from treedump.space.readings import is_text

    within: dict[str, Any] = {}
    for name, text in assignments(model, "--within", texts).items():
        feature = feature_position(name, model.feature_names, model.provenance.source)
        if is_text(model.features.categories.get(feature)):
            within[name] = split_list(text)
        elif ".." in text:
            within[name] = tuple(number("--within", end) if end else None for end in text.split("..", 1))
        else:
            within[name] = [number("--within", item) for item in split_list(text)]
    return within
