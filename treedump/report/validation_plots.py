"""The ROC and calibration charts of one model, or of two."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from treedump.report.figures import CLASS_COLOURS, GREY, new_figure, plain_ticks

Records = Sequence[Mapping[str, float]]
_SIZE = (3.9, 3.2)
_DASHES = ("-", "--")
"""So that two models can be told apart on paper."""


def roc_figure(curves: Mapping[str, Records]) -> Figure:
    """A chart of ROC curves: `roc_points` for each model, under its name in the legend."""
    with new_figure(*_SIZE) as figure:
        axes = figure.subplots()
        for (name, points), colour, dashes in zip(curves.items(), CLASS_COLOURS, _DASHES, strict=False):
            x, y = ([0, *(point[f"{side}_positive_rate"] for point in points)] for side in ("false", "true"))
            axes.plot(x, y, dashes, color=colour, label=name)
        axes.set(
            xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), xlabel="False positive rate", ylabel="True positive rate"
        )
        axes.legend(loc="lower right")
        _finish(axes, 0)
    return figure


def calibration_figure(tables: Mapping[str, Records]) -> Figure:
    """A chart of mean outcome against mean score: a `calibration_table` for each model, under its name."""
    with new_figure(*_SIZE) as figure:
        axes = figure.subplots()
        for (name, bands), colour, dashes in zip(tables.items(), CLASS_COLOURS, _DASHES, strict=False):
            x, y, low, high = (
                [band[key] for band in bands] for key in ("predicted", "actual", "low", "high")
            )
            axes.vlines(x, low, high, color=colour, alpha=0.5, linewidth=1)
            axes.plot(x, y, f"o{dashes}", color=colour, markersize=3.5, linewidth=1, label=name)
        axes.set(xlabel="Mean score", ylabel="Mean outcome")
        if len(tables) > 1:
            axes.legend(loc="upper left")
        _finish(axes, x[0])
    return figure


def _finish(axes: Axes, on_diagonal: float) -> None:
    """Add the grid, and the diagonal, which goes through the point (`on_diagonal`, `on_diagonal`)."""
    axes.axline((on_diagonal, on_diagonal), slope=1, color=GREY, linewidth=0.8, linestyle=":")
    axes.grid()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(plain_ticks())
    axes.locator_params(nbins=5)
