"""Rows with their targets, in memory: all of them, or a sample drawn while they stream past."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.data.batches import map_batches, set_aside
from treedump.data.columns import find_columns
from treedump.data.targets import is_column_name, read_target
from treedump.engine.rows import Rows
from treedump.errors import DataError
from treedump.model import Model

_Parts = tuple[pd.DataFrame, ...]


class Labelled(NamedTuple):
    rows: Any
    target: NDArray[Any]
    """Shape (rows, targets)."""
    n_given: int
    """How many rows there were before sampling."""


def labelled_rows(model: Model, data: Any, target: Any, sample: int | None = None, seed: int = 0) -> Labelled:
    """`Rows` for a model, with the target as `read_target` gives it."""
    model.require("leaf")
    found = _gather(
        partial(_encode, model), partial(read_target, outputs=model.outputs), data, target, sample, seed
    )
    return found._replace(rows=_as_rows(found.rows))


def sampled_rows(model: Model, data: Any, size: int, seed: int = 0) -> tuple[Rows, int]:
    """At most `size` rows, and how many there were."""
    batches = map_batches(partial(_read_batch, partial(_encode, model), None), data)
    (rows,), _, n_given = _sample(batches, size, seed)
    return _as_rows(rows), n_given


def labelled_table(data: Any, target: Any, sample: int | None = None, seed: int = 0) -> Labelled:
    """A DataFrame of the columns other than the target, with the target's values as they are."""
    return _gather(partial(_other_columns, target), _target_as_given, data, target, sample, seed)


def _encode(model: Model, batch: Any) -> pd.DataFrame:
    rows = model.read_rows(batch)
    return pd.DataFrame(rows.values, columns=rows.features, copy=False)


def _as_rows(encoded: pd.DataFrame) -> Rows:
    return Rows(np.ascontiguousarray(encoded.to_numpy()), encoded.columns.to_numpy(np.intp))


def _target_positions(frame: pd.DataFrame, target: str | list[str]) -> list[int]:
    names = [target] if isinstance(target, str) else target
    positions = find_columns(frame.columns.tolist(), names)
    if None in positions:
        raise DataError(f"there is no target column {names[positions.index(None)]!r}.")
    return [position for position in positions if position is not None]


def _other_columns(target: Any, batch: Any) -> pd.DataFrame:
    frame = pd.DataFrame(batch.toarray() if hasattr(batch, "tocsr") else batch)
    if not is_column_name(frame, target):
        return frame
    return frame.drop(columns=frame.columns[_target_positions(frame, target)])


def _target_as_given(data: Any, target: Any) -> NDArray[Any]:
    if is_column_name(data, target):
        frame = pd.DataFrame(data)
        target = frame.iloc[:, _target_positions(frame, target)]
    values = np.asarray(target)
    if values.ndim not in (1, 2) or len(values) != data.shape[0]:
        raise DataError(f"there are {data.shape[0]:,} rows, but the target has the shape {values.shape}.")
    if pd.isna(values).any():
        raise DataError("the target is missing in some rows.")
    return values if values.ndim == 2 else values[:, None]


def _gather(
    read_rows: Callable[[Any], pd.DataFrame],
    read_answers: Callable[..., NDArray[Any]],
    data: Any,
    target: Any,
    sample: int | None,
    seed: int,
) -> Labelled:
    """A named target is read with each batch; given values are matched to the rows afterwards."""
    is_named = is_column_name(data, target)
    work = partial(_read_batch, read_rows, partial(read_answers, target=target) if is_named else None)
    (rows, *named), positions, n_given = _sample(map_batches(work, set_aside(data, target)), sample, seed)
    answers = named[0].to_numpy() if is_named else read_answers(np.empty((n_given, 0)), target)[positions]
    return Labelled(rows, answers, n_given)


def _read_batch(
    read_rows: Callable[[Any], pd.DataFrame], read_answers: Callable[[Any], NDArray[Any]] | None, batch: Any
) -> _Parts:
    answers = () if read_answers is None else (pd.DataFrame(read_answers(batch)),)
    return read_rows(batch), *answers


def _sample(batches: Iterable[_Parts], size: int | None, seed: int) -> tuple[_Parts, NDArray[np.intp], int]:
    """The chosen rows in their order, their positions, and how many there were to choose from.

    Each row draws a number, and the `size` lowest win. So the choice does not depend on the batches.
    """
    generator, n_given, bar = np.random.default_rng([seed, 1]), 0, 1.0
    held: list[_Parts] = []
    for parts in batches:
        n_rows = len(parts[0])
        draws = pd.DataFrame({"draw": generator.random(n_rows), "position": np.arange(n_rows) + n_given})
        held.append(_at_most((draws, *parts), bar))
        n_given += n_rows
        if size is not None and sum(len(one[0]) for one in held) > 1.25 * size:
            held = [_lowest(held, size)]
            bar = held[0][0]["draw"].max()
    if not n_given:
        raise DataError("there are no rows.")
    draws, *chosen = _lowest(held, size or n_given)
    return tuple(chosen), draws["position"].to_numpy(), n_given


def _lowest(held: list[_Parts], size: int) -> _Parts:
    joined = held[0] if len(held) == 1 else tuple(pd.concat(parts) for parts in zip(*held, strict=True))
    draws = joined[0]["draw"].to_numpy()
    return _at_most(joined, np.partition(draws, size - 1)[size - 1] if len(draws) > size else 1)


def _at_most(parts: _Parts, bar: float) -> _Parts:
    """The rows whose draw, in the first part, does not exceed `bar`."""
    return parts if bar == 1 else tuple(part.iloc[parts[0]["draw"].to_numpy() <= bar] for part in parts)
