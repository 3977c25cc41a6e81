"""Combine the importances of several models into their mean, its spread and its rank.

Features are matched by name, whatever its case and spacing: `a b` and LightGBM's `a_b` are one name, and so
are `x<1` and `x_1` at the same position. A model without names is matched by position if its width leaves no
doubt.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from treedump.data.names import spelled_alike
from treedump.errors import UnsupportedError, UsageError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.types import TYPES
from treedump.model import Model
from treedump.schema import Features, Floats, Ints
from treedump.schema.proportions import ranks, ratio, shares
from treedump.text import listed, quoted


def averaged(tables: Sequence[FeatureTable], sources: Sequence[str], required: Sequence[str]) -> FeatureTable:
    """One table, with the types that all of `tables` have. A feature that a model lacks counts as unused
    there.
    """
    tables = [table.flat() for table in tables]
    notes = [text for table in tables for text in table.notes]
    features, places = _match(tables, sources, notes)
    used = np.unique(np.concatenate(places))
    names = [
        name for name in tables[0].columns if name in TYPES and all(name in one.columns for one in tables)
    ]

    mixed = [name for name in names if _mixes_gains(name, tables)]
    if mixed:
        reason = "some models' gains are stored and others' recomputed, and the two cannot be averaged"
        if refused := [name for name in mixed if name in required]:
            raise UnsupportedError(
                f"There is no {listed(refused, 'or')}: {reason}. Use prediction_change or shap."
            )
        notes.append(f"There is no {listed(mixed, 'or')}: {reason}.")
    names = [name for name in names if name not in mixed]
    as_shares = [name for name in names if len({one.facts["units"][name] for one in tables}) > 1]
    if as_shares:
        notes.append(
            f"The models' units differ for {listed(as_shares)}, so each model's shares are compared."
        )

    columns: dict[str, Floats] = {}
    idle: dict[str, float] = {}
    for name in names:
        kind = TYPES[name]
        values = _side_by_side(tables, name, used, places, kind.unused)
        mean, spread = _mean_and_spread(shares(values) if name in as_shares else values)
        strength = -mean if kind.less_is_more else mean
        idle_rank = float(ranks(np.append(strength, kind.unused))[-1])
        columns |= {name: mean, f"{name}_std": spread, f"{name}_rank": ranks(strength)}
        idle |= {name: kind.unused, f"{name}_std": kind.unused, f"{name}_rank": idle_rank}

    facts = {
        "absent": list(dict.fromkeys([*(name for one in tables for name in one.facts["absent"]), *mixed])),
        "recomputed": [name for name in names if any(name in one.facts["recomputed"] for one in tables)],
        "shares": as_shares,
        "details": [],
    }
    return FeatureTable(
        features=features,
        used=used,
        columns=columns,
        idle=idle,
        notes=tuple(dict.fromkeys(notes)),
        facts=facts,
    )


def averaged_by_class(tables: Sequence[FeatureTable], models: Sequence[Model]) -> FeatureTable:
    """The mean of the `models`' tables by class, with classes matched by label.

    A fold may have had no row of a rare class. That class's mean is over the other folds.
    """
    tables = [table.flat() for table in tables]
    sources = [model.provenance.source for model in models]
    notes = [text for table in tables for text in table.notes]
    features, places = _match(tables, sources, notes)
    used = np.unique(np.concatenate(places))
    labels = _shared_classes(tables, models)
    facts = {
        key: ", ".join(dict.fromkeys(table.facts[key] for table in tables))
        for key in ("method", "metric", "unit")
        if key in tables[0].facts
    }
    as_shares = len({(table.facts.get("metric"), table.facts.get("unit")) for table in tables}) > 1
    if as_shares:
        facts["unit"] = "shares"
        notes.append("The models' units differ, so each model's values for a class are scaled to sum to 1.")
    columns = {}
    for label in labels:
        values = _side_by_side(tables, label, used, places, 0.0)
        is_measured = ~np.isnan(values).any(axis=0)
        values = values[:, is_measured]
        columns[label] = _mean_and_spread(shares(values) if as_shares else values)[0]
        if not is_measured.all():
            notes.append(
                f"The class {label!r} has values in {is_measured.sum()} of the {len(tables)} models."
            )
    return FeatureTable(
        features=features,
        used=used,
        columns=columns,
        idle={label: np.nan for label, values in columns.items() if np.isnan(values).any()},
        notes=tuple(dict.fromkeys(notes)),
        facts=facts,
    )


def _shared_classes(tables: Sequence[FeatureTable], models: Sequence[Model]) -> list[Hashable]:
    """The classes of the model that has most, which must include every other's.

    A model that only numbers its classes must have them all, since its numbers do not say which one it lacks.
    """
    fullest = max(range(len(tables)), key=lambda at: len(tables[at].columns))
    labels = list(tables[fullest].columns)
    for table, model in zip(tables, models, strict=True):
        are_positions = model.outputs.placeholder_classes or models[fullest].outputs.placeholder_classes
        if set(table.columns) - set(labels) or (are_positions and len(table.columns) < len(labels)):
            raise UsageError(
                f"{model.provenance.source}: its classes ({quoted(table.columns)}) are not those of "
                f"{models[fullest].provenance.source} ({quoted(labels)}), so the two cannot be averaged by "
                "class. Give one model at a time."
            )
    return labels


def _side_by_side(
    tables: Sequence[FeatureTable], column: Hashable, used: Ints, places: Sequence[Ints], unused: float
) -> Floats:
    """Shape (used features, tables): each table's `column`, or NaN where it has no such column."""
    values = np.full((len(used), len(tables)), unused)
    for position, (table, place) in enumerate(zip(tables, places, strict=True)):
        if column in table.columns:
            values[np.searchsorted(used, place), position] = table.columns[column]
        else:
            values[:, position] = np.nan
    return values


def _match(
    tables: Sequence[FeatureTable], sources: Sequence[str], notes: list[str]
) -> tuple[Features, list[Ints]]:
    """All the models' features together, and where each model's used ones are among them. Adds to `notes`."""
    spaces, used = [table.features for table in tables], [table.used for table in tables]
    if not any(space.has_real_names for space in spaces):
        if len({space.name(0) for space in spaces if space.count}) > 1:
            notes.append("The models have only placeholder names, so features are matched by position.")
        return max(spaces, key=lambda space: space.count), used
    named = spelled_alike([space.all_names() for space in spaces if space.has_real_names])
    each_named = iter(named)
    names = [
        next(each_named) if space.has_real_names else _borrowed(space, source, named, notes)
        for space, source in zip(spaces, sources, strict=True)
    ]
    positions = {name: at for at, name in enumerate(dict.fromkeys(name for some in names for name in some))}
    if n_partial := len(positions) - len(set.intersection(*map(set, names))):
        notes.append(
            f"Some features ({n_partial:,} of {len(positions):,}) are not in every model. "
            "Where one is not, it counts as unused."
        )
    places: list[Ints] = [
        np.array([positions[some[feature]] for feature in indices.tolist()], dtype=np.intp)
        for some, indices in zip(names, used, strict=True)
    ]
    return Features(count=len(positions), names=tuple(positions)), places


def _borrowed(space: Features, source: str, named: list[list[str]], notes: list[str]) -> list[str]:
    """Names for a model that has none, from the others, if their columns can only be its own."""
    if {name for some in named for name in some}.issuperset(space.all_names()):
        return space.all_names()
    fitting = {
        tuple(some)
        for some in named
        if len(some) == space.count or (len(some) > space.count and not space.complete)
    }
    if len(fitting) != 1:
        raise UsageError(
            f"{source}: it has no feature names, and its columns cannot be told from the other models'. "
            "Name them with feature_names= in Python, or in a copy: "
            "treedump convert MODEL named.parquet --feature-names A,B"
        )
    notes.append(f"{source}: it has no feature names, so it is matched with the others by position.")
    return list(fitting.pop())


def _mixes_gains(name: str, tables: Sequence[FeatureTable]) -> bool:
    return "gain" in TYPES[name].needs and len({name in table.facts["recomputed"] for table in tables}) > 1


def _mean_and_spread(values: Floats) -> tuple[Floats, Floats]:
    """Each row's mean and sample standard deviation, over its entries that are numbers."""
    count = np.isfinite(values).sum(axis=1).astype(np.float64)
    mean = ratio(np.nansum(values, axis=1), count, otherwise=np.nan)
    squares = np.nansum(np.square(values - mean[:, None]), axis=1)
    return mean, np.sqrt(ratio(squares, count - 1, otherwise=np.nan))
