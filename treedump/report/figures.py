"""What all Matplotlib figures share: a style, fonts, and how they are written to a file or a page."""

import io
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter

from treedump.aliases import FilePath
from treedump.files import replacing
from treedump.report.fonts import fonts_for
from treedump.report.labels import clipped
from treedump.schema import Outputs

BLUE, RED, GREY, PALE, INK = "#2f74c0", "#d6334a", "#9aa3ad", "#e3e7eb", "#39424c"
LOW_TO_HIGH = LinearSegmentedColormap.from_list("value", [BLUE, "#8c4fb5", RED]).with_extremes(bad=GREY)
CLASS_COLOURS = ("#2f74c0", "#e8882b", "#2e9c6a", "#c2497d", "#7a5cc4", "#2aa6b8", "#9a7b2d", "#5d6b7a")
LABEL_COLOURS = ("#17866d", "#e07b12", "#1fa9cf", "#7a4a21", "#b39b00")
"""For categories. They differ from the colours of `LOW_TO_HIGH`, since categories have no order."""
NAME_WIDTH = 36

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "grid.color": PALE,
    "legend.frameon": False,
    "figure.titleweight": "bold",
}


class Chart(Figure):
    """A figure that keeps its style whenever it is drawn, and shows itself in a notebook without pyplot."""

    lacking = ""
    """The characters of its text that no installed font has."""
    notes: tuple[str, ...] = ()
    """What the user should be told when it is saved."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save the figure as Matplotlib does, in treedump's style."""
        with _styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=192)
        return picture.getvalue(), {"width": round(96 * self.get_figwidth())}


@contextmanager
def _styled() -> Iterator[None]:
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@contextmanager
def new_figure(width: float, height: float, names: Iterable[str] = ()) -> Iterator[Chart]:
    """A figure to draw on within the block. `width` is in inches, besides the room for `names`."""
    with _styled():
        room = 0.08 * max(map(len, names), default=0)
        figure = Chart(figsize=(width + room, height), dpi=150, layout="constrained")
        yield figure
        texts = figure.findobj(Text)
        families, figure.lacking = fonts_for("".join(text.get_text() for text in texts).replace("\n", ""))
        for text in texts:
            text.set_fontfamily([*families, "sans-serif"])


def save_figure(figure: Figure, path: FilePath) -> list[str]:
    """Write a PNG or an SVG file, as the path's suffix says. Returns notes for the user."""
    kind = Path(path).suffix.lower().removeprefix(".")
    with replacing(path) as draft:
        figure.savefig(draft, format=kind)
    notes, lacking = list(getattr(figure, "notes", ())), getattr(figure, "lacking", "")
    if lacking and kind == "png":
        notes.append(
            f"No installed font has {clipped(lacking, 20)}, so the plot shows boxes there. "
            "Install one, such as Noto Sans CJK, or write an SVG."
        )
    return notes


def svg_of(figure: Figure) -> str:
    """An `<svg>` element to stand in a page. Its text is escaped, and it is the same on every run."""
    picture = io.StringIO()
    with rc_context({"svg.hashsalt": "treedump"}):
        figure.savefig(picture, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return picture.getvalue()[picture.getvalue().index("<svg") :]


def add_title(figure: Figure, title: str, subtitle: str = "") -> None:
    """Put a title at the top left, with a line of smaller print below it."""
    heading = figure.suptitle(f"{title}\n" if subtitle else title, x=0.012, ha="left", fontsize=11)
    if subtitle:
        place: dict[str, Any] = {"xycoords": heading, "annotation_clip": False, "in_layout": False}
        figure.axes[0].annotate(subtitle, (0, 0), va="bottom", fontsize=8.5, color="#66707b", **place)


def top_title(what: str, n_shown: int, n_features: int) -> str:
    """The title `what`, with how many of the features are shown if that is not all of them."""
    return what if n_shown == n_features else f"{what}: the top {n_shown} of {n_features:,} features"


def short_names(names: Iterable[object], width: int = NAME_WIDTH) -> list[str]:
    """The names, each cut to `width` characters."""
    return [clipped(name, width) for name in names]


def grid_shape(n_panels: int, most_across: int) -> tuple[int, int]:
    """How many panels go down and how many across."""
    down = math.ceil(n_panels / most_across)
    return down, math.ceil(n_panels / down)


def panels_of(
    figure: Figure, count: int, down: int, across: int, *, share: Literal["x", "y"] = "y"
) -> list[Axes]:
    """`count` panels in a grid of `down` by `across`, which `share` one of their axes."""
    panels = list(figure.subplots(down, across, sharex=share == "x", sharey=share == "y", squeeze=False).flat)
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def name_rows(axes: Axes, names: list[str]) -> None:
    """Label the y axis with these names, from the top down, at heights 0, 1 and so on."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def plain_ticks() -> FuncFormatter:
    """A formatter that writes ticks in full, such as 20,000, in place of an offset or a power of ten."""
    return FuncFormatter(lambda value, _: f"{round(value, 12) + 0:,.10g}".replace("-", "\N{MINUS SIGN}"))


def output_title(outputs: Outputs, name: str) -> str:
    """An output's name, with "class" before a bare label. Empty for a lone output that is no class's."""
    if len(outputs.classes) == 1 and name in outputs.score_names:
        return f"class {clipped(name, NAME_WIDTH)}"
    return "" if name in ("raw", "score") else clipped(name, NAME_WIDTH)
