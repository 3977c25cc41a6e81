"""Options of the form NAME=VALUE, with which `bounds` and `counterfactual` limit a feature."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from treedump.arguments import feature_position
from treedump.cli.options import split_list
from treedump.errors import UsageError

if TYPE_CHECKING:
    from treedump.model import Model
    from treedump.space.within import Limit

WithinTexts = Annotated[
    list[str] | None,
    Option(
        "--within",
        metavar="NAME=VALUES",
        help="Limit a feature: age=18..25, age=65.. or housing=rent,own. Repeat it for more.",
    ),
]


def assignments(model: "Model", option: str, texts: list[str] | None) -> dict[str, str]:
    """The value of each NAME=VALUE, by name. A name or a value may hold an equals sign too."""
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
    """The number in `text`, which is part of the value of `option`."""
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{option} needs a number here, not {text!r}.") from None


def read_within(model: "Model", texts: list[str] | None) -> "dict[str, Limit]":
    """The values of --within, as the argument `within` of the Python functions takes them."""
    from treedump.space.readings import is_text

    within: dict[str, Limit] = {}
    for name, text in assignments(model, "--within", texts).items():
        feature = feature_position(name, model.feature_names, model.provenance.source)
        if is_text(model.features.categories.get(feature)):
            within[name] = split_list(text)
        elif ".." in text:
            low, high = (number("--within", end) if end else None for end in text.split("..", 1))
            within[name] = low, high
        else:
            within[name] = [number("--within", item) for item in split_list(text)]
    return within
