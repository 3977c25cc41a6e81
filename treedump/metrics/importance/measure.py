"""Importances of any type, for one model or several."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from treedump.data.batches import set_aside
from treedump.errors import NotRecordedError, UnsupportedError, UsageError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.disagreement import disagreements
from treedump.metrics.importance.pooling import pool
from treedump.metrics.importance.split_totals import SplitTotals
from treedump.metrics.importance.types import TYPES, Job
from treedump.metrics.statistics import (
    RECOMPUTE,
    ModelSource,
    absent_statistics,
    check_choice,
    listed,
    model_notes,
    recomputed_notes,
    supplied,
)
from treedump.model import Model
from treedump.parsers.load import load

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_TYPES = tuple(name for name, kind in TYPES.items() if not kind.on_request)
_PERMUTATION_OPTIONS = ("metric", "higher_is_better", "features", "repeats", "oob", "sample")


def importance(
    model_or_models: ModelSource | Iterable[ModelSource],
    types: str | Iterable[str] | None = None,
    *,
    data: Any = None,
    target: Any = None,
    encoded: bool = False,
    seed: int = 0,
    **permutation: Any,
) -> pd.DataFrame:
    """A row for each feature, unused ones too, and a column for each type, in the library's own units.

    `types` is a name or a list. None gives all that the file and the data allow, except "oob" and
    "holdout_gain", which are right only on particular rows. A type that is named and cannot be
    computed is an error. `encoded` reports a pipeline's encoded columns instead of its inputs.
    Further keywords, such as `metric` and `repeats`, go to `permutation_importance`.

    Several models are matched by feature name. Each type is then their mean, with its standard
    deviation in `TYPE_std` and the mean's rank in `TYPE_rank`.

    `.attrs` holds "notes" for people, and the lists of types that are "absent" and "recomputed".
    """
    models = models_of(model_or_models)
    is_list = isinstance(types, Iterable) and not isinstance(types, str)
    required: list[Any] = [] if types is None else list(types) if is_list else [types]
    optional = DEFAULT_TYPES if types is None else ()
    table = measure(
        models, required, optional, data=data, target=target, encoded=encoded, seed=seed, **permutation
    )
    columns = {name: values for name, values in table.columns.items() if name not in table.facts["details"]}
    facts = {name: fact for name, fact in table.facts.items() if name not in ("details", "units")}
    return replace(
        table, columns=columns, notes=(*model_notes(*models), *table.notes), facts=facts
    ).to_frame()


def models_of(given: ModelSource | Iterable[ModelSource]) -> list[Model]:
    # Paths, open files and live forests are iterable too, and each is one model.
    is_one = isinstance(given, str | bytes | bytearray | memoryview) or hasattr(given, "read")
    is_several = isinstance(given, Iterable) and not is_one and not hasattr(given, "fit")
    sources: Any = given if is_several else [given]
    if not (models := list(map(load, sources))):
        raise UsageError("give a model, or a list of at least one.")
    return models


def measure(
    models: Sequence[Model],
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    data: Any = None,
    target: Any = None,
    encoded: bool = False,
    seed: int = 0,
    **permutation: Any,
) -> FeatureTable:
    """`importance` on plain arrays. An `optional` type that cannot be computed is left out, with a note."""
    for name in required:
        check_choice("an importance type", name, list(TYPES))
    if target is not None and data is None:
        raise UsageError("a target needs rows: give --data (data= in Python) too.")
    data = set_aside(data, target)
    given = {"data": data, "target": target}
    names = list(required)
    for name in required:
        if lacking := [need for need in TYPES[name].needs if given.get(need, True) is None]:
            options, keywords = (
                listed([f"--{one}" for one in lacking]),
                listed([f"{one}=" for one in lacking]),
            )
            raise UsageError(f"{name} needs {options} ({keywords} in Python).")
    names += [
        name for name in optional if all(given.get(need, True) is not None for need in TYPES[name].needs)
    ]
    for name in permutation:
        check_choice("an option of permutation", name, _PERMUTATION_OPTIONS)
    if permutation and "permutation" not in names:
        raise UsageError(
            f"{listed(list(permutation))}: for the permutation type only, which needs data and a target."
        )
    jobs = [
        Job(splits=SplitTotals(model, encoded), seed=seed, permutation=permutation, data=data, target=target)
        for model in models
    ]
    tables = [_measure_one(job, list(dict.fromkeys(names)), required) for job in jobs]
    table = (
        tables[0] if len(models) == 1 else pool(tables, [one.provenance.source for one in models], required)
    )
    return replace(table, notes=(*table.notes, *disagreements(table)))


def _measure_one(job: Job, names: list[str], required: Sequence[str]) -> FeatureTable:
    job = _with_statistics(job, names, required)
    model, columns = job.splits.model, {}
    unrecorded = [name for name in names if absent_statistics(model, TYPES[name].needs)]
    if unrecorded:
        lacking = listed([f"{name}s" for name in absent_statistics(model, _needs(unrecorded))], "or")
        remedy = f" {RECOMPUTE}" if job.data is None else ""
        job.notes.append(
            f"{model.provenance.source}: the file holds no {lacking}, "
            f"so there is no {listed(unrecorded, 'or')}.{remedy}"
        )
    for name in names:
        if name in unrecorded:
            continue
        try:
            if "target" in TYPES[name].needs and job.splits.features is not model.features:
                raise UnsupportedError(f"{name} is measured on a pipeline's inputs, not its encoded columns.")
            columns[name] = TYPES[name].compute(job)
        except (UnsupportedError, NotRecordedError) as error:
            if name in required:
                raise
            job.notes.append(f"{name} is left out. {error}")
    recomputed = [name for name in columns if model.training.recomputed & set(TYPES[name].needs)]
    return FeatureTable(
        features=job.splits.features,
        used=job.splits.used,
        columns=columns | job.details,
        idle={name: TYPES[name].unused for name in columns},
        notes=(*recomputed_notes(model, _needs(recomputed)), *_caveats(model, list(columns)), *job.notes),
        facts={
            "absent": [name for name in names if name not in columns],
            "recomputed": recomputed,
            "units": {name: TYPES[name].unit(model) for name in columns},
            "details": list(job.details),
        },
    ).with_rows(job.groups)


def _needs(names: Iterable[str]) -> list[str]:
    return [need for name in names for need in TYPES[name].needs]


def _with_statistics(job: Job, names: list[str], required: Sequence[str]) -> Job:
    """Recompute what the file lacks. Only a required type makes it an error if that cannot be done."""
    model = job.splits.model
    unmet = [name for name in required if absent_statistics(model, TYPES[name].needs)]
    model = supplied(model, _needs(unmet), job.data, listed(unmet))
    if job.data is not None:
        try:
            model = supplied(model, _needs(names), job.data, listed(names))
        except UnsupportedError as error:
            job.notes.append(f"Nothing is recomputed. {error}")
    return replace(job, splits=replace(job.splits, model=model))


def _caveats(model: Model, names: list[str]) -> Iterable[str]:
    source = model.provenance.source
    if model.trees.linear is not None and any("data" not in TYPES[name].needs for name in names):
        yield f"{source}: its leaves are linear models, whose terms the types from the splits do not see."
    if model.training.oblivious and {"weight", "split", "frequency", "cover"} & set(names):
        yield f"{source}: its trees are symmetric, and a level's split counts once for each of its nodes."
