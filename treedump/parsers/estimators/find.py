"""Find the tree models in what a pickle holds, and note what stands around each."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.estimators.beside import Beside, pairs
from treedump.parsers.estimators.layout import LIBRARIES, as_sklearn, delegate_of, parser_of
from treedump.parsers.options import Options
from treedump.parsers.record import Record, too_many_objects
from treedump.schema import Blocker
from treedump.schema.limits import budget

MAX_NESTING = 200
MAX_REVISITS = 1000
VISIT_ALLOWANCE = 200_000  # And beyond that, one container for this many bytes of the file:
_BYTES_PER_VISIT = 20

_WRAPPER_MODULES = re.compile(r"sklearn\.(calibration|ensemble|multi|compose|model_selection)")
_HOLDERS = frozenset({Record, dict, list, tuple, np.ndarray})
_PLAIN_PACKAGES = ("types", "argparse", "collections")  # Their classes add no behaviour to what they hold.


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps of a pipeline before its last."""

    steps: list[tuple[str, object]]


@dataclass(frozen=True, eq=False)
class Custom:
    """An instance of a class whose code is not in the file."""

    holder: Record


Layer: TypeAlias = Steps | Beside | Custom | Blocker


@dataclass(frozen=True)
class Place:
    """A value within a pickle, the keys that lead to it, and the layers around it from the outside in."""

    value: Any
    path: tuple[str, ...] = ()
    layers: tuple[Layer, ...] = ()
    depth: int = 0

    @property
    def name(self) -> str:
        """What `--pick` calls it: its keys joined by dots, or else its class."""
        return ".".join(self.path) or self.value.name

    @property
    def last_steps(self) -> Steps | None:
        """The steps of the innermost pipeline around it, if there is one."""
        return next((layer for layer in reversed(self.layers) if isinstance(layer, Steps)), None)

    def inner(self, value: object, key: object = None, layer: Layer | None = None) -> "Place":
        """Return the place of a value within this one, behind one more key and layer."""
        path = self.path if key is None else (*self.path, str(key)[:80])
        return Place(value, path, self.layers if layer is None else (*self.layers, layer), self.depth + 1)


def is_wrapper(record: Record) -> bool:
    """Whether the record is a wrapper that treedump knows, with fitted trees somewhere within it."""
    plain = as_sklearn(record)
    if plain.package != "sklearn" or not _WRAPPER_MODULES.match(plain.module):
        return False
    if parser_of(plain) or delegate_of(plain):
        return False
    from treedump.parsers.estimators import nested  # Most files have no wrapper, and start sooner.

    return next(nested.ensembles_in(record, nested.Position(Options())), None) is not None


def find_models(root: object) -> list[Place]:
    """Return the place of every tree model in a pickle's content, fitted or not, nearest first."""
    found, queue = [], deque([Place(root)])
    first_visits: dict[int, Steps | None] = {id(root): None}
    revisits, most_visits = 0, max(VISIT_ALLOWANCE, budget().stored_bytes // _BYTES_PER_VISIT)
    while queue:
        place = queue.popleft()
        if isinstance(place.value, Record) and (
            parser_of(as_sklearn(place.value)) or is_wrapper(place.value)
        ):
            found.append(place)
            continue
        if place.depth > MAX_NESTING:
            raise ModelFileError(f"it is nested more than {MAX_NESTING} levels deep.")
        for inner in _within(place):
            if id(inner.value) not in first_visits:
                if len(first_visits) >= most_visits:
                    raise too_many_objects()
                first_visits[id(inner.value)] = inner.last_steps
                queue.append(inner)
            # An estimator on its own and the same one at the end of a pipeline are two models.
            elif isinstance(inner.value, Record) and first_visits[id(inner.value)] is not inner.last_steps:
                if (revisits := revisits + 1) > MAX_REVISITS:
                    raise ModelFileError(
                        f"its pipelines share their parts more than {MAX_REVISITS:,} times, which is over "
                        "the limit."
                    )
                queue.append(inner)
    return found


def _within(place: Place) -> Iterator[Place]:
    if isinstance(place.value, Record):
        return _within_record(place, place.value)
    beside = Beside(place.value)
    return (place.inner(value, key, beside) for key, value in pairs(place.value) if _may_hold_models(value))


def _may_hold_models(value: Any) -> bool:
    if (kind := type(value)) in (dict, list, tuple):
        return not _HOLDERS.isdisjoint(map(type, value.values() if kind is dict else value))
    return kind in _HOLDERS


def _within_record(place: Place, record: Record) -> Iterator[Place]:
    if delegate := delegate_of(record):
        yield place.inner(delegate.value, layer=None if delegate.steps is None else Steps(delegate.steps))
    elif (record.package, record.name) == ("lightgbm", "CVBooster"):
        yield place.inner(record.get("boosters"))
    elif record.package in (*LIBRARIES, "imblearn"):
        yield from _parts(_behind_unknown(place, record), record)
    elif record.package != "pandas":
        layer = None if record.package in _PLAIN_PACKAGES else Custom(record)
        yield from _parts(place.inner(record, layer=layer), record)


def _behind_unknown(place: Place, wrapper: Record) -> Place:
    """The place within an unknown estimator, which blocks scoring.

    The columns that reach its trees may not be the caller's, so no outer layer applies.
    """
    blocker = Blocker(
        "leaf",
        f"the trees are inside a {wrapper.name}, which treedump cannot reproduce. They can be analysed, but "
        "rows cannot be scored.",
    )
    return replace(place, layers=(blocker,))


def _parts(place: Place, record: Record) -> Iterator[Place]:
    yield place.inner(record.state)
    yield place.inner(record.args[0] if len(record.args) == 1 else record.args)
