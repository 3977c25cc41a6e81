"""Measure importances of any types, for one model or for several."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from treedump.arguments import check_choice
from treedump.data.dataset import Dataset
from treedump.errors import NotRecordedError, UnsupportedError, UsageError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.averaging import averaged
from treedump.metrics.importance.by_member import differ, left_out_notes, mean_shares, tree_members
from treedump.metrics.importance.disagreement import disagreements
from treedump.metrics.importance.selection import why_no_ranking
from treedump.metrics.importance.split_totals import SplitTotals
from treedump.metrics.importance.types import TYPES, DetailedValues, Measurement
from treedump.metrics.permutation.options import Shuffling
from treedump.metrics.statistics import (
    RECOMPUTE,
    STATISTICS,
    absent_statistics,
    recomputed_notes,
    with_statistics,
)
from treedump.model import Fold, Model
from treedump.text import listed, number_text

DEFAULT_TYPES = tuple(name for name, kind in TYPES.items() if not kind.on_request)


def measure(
    models: Sequence[Model | Fold],
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    data: Dataset | None = None,
    encoded: bool = False,
    seed: int = 0,
    **permutation: Any,
) -> FeatureTable:
    """The table of `treedump.importance`, in plain arrays.

    A `required` type that cannot be computed is an error. An `optional` one is left out, with a note.
    """
    given = {"data": data, "target": data and data.target}

    def lacking(name: str) -> list[str]:
        return [need for need in TYPES[name].needs if need in given and given[need] is None]

    for name in required:
        check_choice("an importance type", name, list(TYPES))
        if needs := lacking(name):
            options, keywords = listed([f"--{one}" for one in needs]), listed([f"{one}=" for one in needs])
            raise UsageError(f"{name} needs {options} ({keywords} in Python).")
    names = [name for name in dict.fromkeys([*required, *optional]) if not lacking(name)]
    shuffling = Shuffling.of(permutation | {"seed": seed})
    if permutation and "permutation" not in names:
        raise UsageError(
            f"{listed(list(permutation))} can be set for the permutation type only, which needs --data and "
            "--target (data= and target= in Python)."
        )
    folds = [one if isinstance(one, Fold) else Fold(one) for one in models]
    jobs = [
        Measurement(splits=SplitTotals(one.model, encoded), data=data, shuffling=shuffling) for one in folds
    ]
    notes: list[str] = []
    if data is not None and any(one.is_of_several or one.test is not None for one in folds):
        from treedump.metrics.importance.folds import own_rows

        rows, notes = own_rows(folds, data)
        jobs = [
            replace(job, data=test, training_data=train)
            for job, (test, train) in zip(jobs, rows, strict=True)
        ]
    tables = [_measure_model(job, names, required) for job in jobs]
    sources = [one.model.provenance.source for one in folds]
    table = tables[0] if len(models) == 1 else averaged(tables, sources, required)
    notes += _baseline_notes([baseline for one in tables for baseline in one.facts["baselines"]])
    notes += filter(None, (why_no_ranking(table, name) for name in names if name in table.columns))
    return replace(table, notes=(*table.notes, *notes, *disagreements(table)))


def _baseline_notes(baselines: list[tuple[str, float]]) -> Iterable[str]:
    """For each metric, a sentence with the range of its values over the models, before any shuffle."""
    for metric in dict(baselines):
        values = [value for name, value in baselines if name == metric]
        span = " to ".join(dict.fromkeys(map(number_text, (min(values), max(values)))))
        yield f"permutation is how far {metric} worsens from its value before the shuffle ({span})."


def _measure_model(job: Measurement, names: list[str], required: Sequence[str]) -> FeatureTable:
    """One model's table. If its members differ, the types that rest on gains or covers are measured
    for each."""
    model = job.splits.model
    apart = [name for name in names if set(TYPES[name].needs) & set(STATISTICS)]
    if not apart or not differ(model):
        return _measure_pooled(job, names, required)

    def measured(one: Model, own: list[str]) -> FeatureTable:
        splits = replace(job.splits, model=one)
        return _measure_pooled(replace(job, splits=splits), own, [name for name in required if name in own])

    members, weights = tree_members(model)
    tables = [measured(member, apart) for member in members]
    whole = measured(model, [name for name in names if name not in apart])
    table = mean_shares(model, whole, tables, weights)
    found = [name for name in apart if name in table.columns]
    order = [*(name for name in names if name in table.columns), *table.facts["details"]]
    facts = {
        "absent": [name for name in names if name not in table.columns],
        "recomputed": [name for name in found if any(name in one.facts["recomputed"] for one in tables)],
        "units": {**table.facts["units"], **dict.fromkeys(found, "shares")},
        "shares": found,
    }
    notes = left_out_notes(model)
    if found:
        notes.append(
            f"{model.provenance.source}: its members differ, so for {listed(found)}, each member's values "
            "are scaled to sum to 1, and the table has their weighted mean."
        )
    return replace(
        table,
        columns={name: table.columns[name] for name in order},
        facts={**table.facts, **facts},
        notes=tuple(dict.fromkeys([*notes, *table.notes])),
    )


def _measure_pooled(job: Measurement, names: list[str], required: Sequence[str]) -> FeatureTable:
    """One model's table, with all its trees taken together."""
    model, notes = _recomputed(job, names, required)
    job = replace(job, splits=replace(job.splits, model=model))
    found: dict[str, DetailedValues] = {}
    unrecorded = [name for name in names if absent_statistics(model, TYPES[name].needs)]
    if unrecorded:
        lacking = listed([f"{name}s" for name in absent_statistics(model, _needs(unrecorded))], "or")
        remedy = f" {RECOMPUTE}" if job.data is None else ""
        notes.append(
            f"{model.provenance.source}: the file holds no {lacking}, "
            f"so there is no {listed(unrecorded, 'or')}.{remedy}"
        )
    for name in names:
        if name in unrecorded:
            continue
        try:
            if "target" in TYPES[name].needs and job.splits.features is not model.features:
                raise UnsupportedError(f"{name} is measured on a pipeline's inputs, not its encoded columns.")
            result = TYPES[name].compute(job)
        except (UnsupportedError, NotRecordedError) as error:
            if name in required:
                raise
            notes.append(f"{name} is left out. {error}")
        else:
            found[name] = result if isinstance(result, DetailedValues) else DetailedValues(result)
            notes += found[name].notes
    columns = {name: result.values for name, result in found.items()}
    details = {name: values for result in found.values() for name, values in result.details.items()}
    recomputed = [name for name in columns if model.training.recomputed & set(TYPES[name].needs)]
    return FeatureTable(
        features=job.splits.features,
        used=job.splits.used,
        columns=columns | details,
        idle={name: TYPES[name].unused for name in columns},
        notes=(*recomputed_notes(model, _needs(recomputed)), *_caveats(job.splits, list(columns)), *notes),
        facts={
            "absent": [name for name in names if name not in columns],
            "recomputed": recomputed,
            "units": {name: TYPES[name].unit(model) for name in columns},
            "details": list(details),
            "baselines": [result.baseline for result in found.values() if result.baseline],
        },
    ).with_rows({label: row for result in found.values() for label, row in result.groups.items()})


def _needs(names: Iterable[str]) -> list[str]:
    return [need for name in names for need in TYPES[name].needs]


def _recomputed(job: Measurement, names: list[str], required: Sequence[str]) -> tuple[Model, list[str]]:
    """The model with the gains and covers that its file lacks recomputed from the rows, and any note.

    If they cannot be recomputed, that is an error only where a required type needs them.
    """
    model = job.splits.model
    unmet = [name for name in required if absent_statistics(model, TYPES[name].needs)]
    model = with_statistics(model, _needs(unmet), job.data, listed(unmet))
    if job.data is not None:
        try:
            model = with_statistics(model, _needs(names), job.data, listed(names))
        except UnsupportedError as error:
            return model, [f"Nothing is recomputed. {error}"]
    return model, []


def _caveats(splits: SplitTotals, names: list[str]) -> Iterable[str]:
    model, source = splits.model, splits.model.provenance.source
    yield from splits.credit.notes
    if set(names) - {"permutation"}:
        yield from left_out_notes(model)
        if len(model.members) > 1 and not differ(model):
            yield (
                f"{source}: its members' trees are taken together. Only permutation importance also measures "
                "how their scores are combined."
            )
    has_linear_leaves = any(one.trees.linear is not None for one in tree_members(model)[0] or [model])
    if has_linear_leaves and any("data" not in TYPES[name].needs for name in names):
        yield f"{source}: its leaves are linear models. The types that count splits leave out their terms."
    if model.training.oblivious and {"weight", "split", "frequency", "cover"} & set(names):
        yield f"{source}: its trees are symmetric, and a level's split counts once for each of its nodes."
