"""The geometry of one feature's effect on the raw output. `templates/drawings.html` draws it."""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.ticker import MaxNLocator

from treedump.metrics.dependence import by_covers
from treedump.metrics.dependence_lines import Lines
from treedump.model import Model
from treedump.report.labels import clipped
from treedump.report.terminal import number_text
from treedump.schema import Floats, Ints, Outputs
from treedump.schema.describe import output_names, threshold_text
from treedump.text import counted

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 330, 10, 140
_MISSING_ROOM = 56
_CATEGORY_LEFT, _MOST_CATEGORIES = 125, 8
_MOST_OUTPUTS, _MOST_STEPS = 4, 3
_FAR = 1e30
"""A threshold beyond this only parts missing or infinite values from the rest."""


@dataclass(frozen=True, kw_only=True)
class EffectChart:
    """Coordinates in a box of 340 by 170. A series is a position in `outputs`."""

    feature: str
    outputs: list[str]
    left: float
    right: float = _RIGHT
    top: float = _TOP
    bottom: float = _BOTTOM
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    paths: list[str] = field(default_factory=list)
    """One for each series."""
    dots: list[tuple[int, float, float]]
    """A series, x and y."""
    thresholds: list[float] = field(default_factory=list)
    caption: str


def effect_chart(model: Model, feature: int) -> EffectChart:
    """Steps along a numeric feature, or a row of dots for each category."""
    found, shown = by_covers(model, [feature]), _distinct_outputs(model.outputs)
    shown = shown[_widest(np.ptp(found.means[:, shown], axis=0), _MOST_OUTPUTS)]
    (lines,), raw, names = found.lines, found.means[:, shown], output_names(model.outputs)
    name, outputs = model.features.name(feature), [names[output] for output in shown]
    if (abs(lines.high) < _FAR).any() and np.isnan(lines.low).sum() <= 1:
        return _steps(model, name, outputs, lines, raw)
    return _categories(name, outputs, lines, raw)


def favoured_class(outputs: Outputs) -> str | None:
    """Of two classes, the one whose score rises with every raw output that a chart may show."""
    if [len(labels) for labels in outputs.classes] != [2]:
        return None
    rises = (outputs.slopes()[_distinct_outputs(outputs)] > 0).all(axis=0)
    return outputs.score_names[rises.argmax()] if rises.any() else None


def _distinct_outputs(outputs: Outputs) -> Ints:
    """Where two classes have a raw output each, the first only mirrors the second."""
    is_pair = outputs.count == 2 and len(outputs.classes) == 1 and outputs.plain_link is not None
    return np.array([1]) if is_pair else np.arange(outputs.count)


def _widest(sizes: Floats, count: int) -> Ints:
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def _scale(values: Floats, start: float, stop: float) -> tuple[Floats, list[tuple[float, str]]]:
    """Positions for these values, and round ticks among them."""
    low, high = float(values.min()), float(values.max())
    margin = 0.06 * (high - low) if high - low > 1e-9 * abs(high) else abs(high) / 2 or 1.0
    low, high = low - margin, high + margin
    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high))
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    texts = [number_text(tick) for tick in ticks]
    texts = texts if len(set(texts)) == len(texts) else [f"{tick:.7g}" for tick in ticks]
    places = np.interp(ticks, [low, high], [start, stop]).round(1).tolist()
    return np.interp(values, [low, high], [start, stop]).round(1), list(zip(places, texts, strict=True))


def _steps(model: Model, name: str, outputs: list[str], lines: Lines, raw: Floats) -> EffectChart:
    is_missing, is_drawn = np.isnan(lines.low), (lines.high > -_FAR) & (lines.low < _FAR)
    values, thresholds = raw[is_drawn], lines.high[is_drawn][:-1]
    heights, y_ticks = _scale(np.vstack([values, raw[is_missing]]), _BOTTOM, _TOP)
    right = _RIGHT - _MISSING_ROOM if is_missing.any() else _RIGHT
    places, x_ticks, spacing = _along(thresholds, right)
    ends = [*places.tolist(), right]
    paths = [
        f"M{_LEFT} {series[0]}"
        + "".join(dict.fromkeys(f"V{y}H{x}" for y, x in zip(series, ends, strict=True)))
        for series in heights[: len(values)].T.tolist()
    ]
    missing_at = _RIGHT - 12.0
    return EffectChart(
        feature=name,
        outputs=outputs,
        left=_LEFT,
        x_ticks=[*x_ticks, (missing_at, "missing")] if is_missing.any() else x_ticks,
        y_ticks=y_ticks,
        paths=paths,
        dots=[(series, missing_at, y) for series, y in enumerate(heights[len(values) :].ravel().tolist())],
        thresholds=np.unique(places.round()).tolist(),
        caption=_largest_steps(model, thresholds, np.diff(values, axis=0), outputs) + spacing,
    )


def _along(thresholds: Floats, right: float) -> tuple[Floats, list[tuple[float, str]], str]:
    """To scale, unless a few far thresholds would crowd the rest into a corner."""
    inner = np.quantile(thresholds, [0.1, 0.9], method="nearest")
    if len(thresholds) < 8 or np.ptp(inner) > 0.2 * np.ptp(thresholds):
        return *_scale(thresholds, _LEFT, right), ""
    places = np.linspace(_LEFT, right, len(thresholds) + 2)[1:-1].round(1)
    shown = np.linspace(0, len(thresholds) - 1, 4).astype(int)
    ticks = [(float(places[at]), number_text(float(thresholds[at]))) for at in shown]
    return places, ticks, " Thresholds are spaced evenly, not to scale."


def _largest_steps(model: Model, thresholds: Floats, jumps: Floats, outputs: list[str]) -> str:
    steps = []
    for at in _widest(abs(jumps).max(axis=1), _MOST_STEPS):
        output = int(abs(jumps[at]).argmax())
        below, number = threshold_text(thresholds[at], model.trees, model.provenance, brief=True).split()
        where = f"{'from' if below == '<' else 'above'} {number}"
        whose = f" for {outputs[output]}" if len(outputs) > 1 else ""
        steps.append(f"{jumps[at, output]:+.3g}{whose} {where}")
    return f"{counted(len(thresholds), 'threshold')}. Largest steps: {'; '.join(steps)}."


def _categories(name: str, outputs: list[str], lines: Lines, raw: Floats) -> EffectChart:
    values = raw
    shown = _widest(abs(values - np.median(values, axis=0)).max(axis=1), _MOST_CATEGORIES)
    shown = shown[np.argsort(-values[shown, 0], kind="stable")]
    places, x_ticks = _scale(values[shown], _CATEGORY_LEFT, _RIGHT)
    heights = np.linspace(_TOP, _BOTTOM, 2 * len(shown) + 1)[1::2].round(1).tolist()
    return EffectChart(
        feature=name,
        outputs=outputs,
        left=_CATEGORY_LEFT,
        x_ticks=x_ticks,
        y_ticks=[(y, clipped(lines.words[at], 20)) for y, at in zip(heights, shown, strict=True)],
        dots=[(series, float(x), heights[row]) for (row, series), x in np.ndenumerate(places)],
        caption=f"The {len(shown)} of {len(values):,} values that stand out most."
        if len(shown) < len(values)
        else "",
    )
