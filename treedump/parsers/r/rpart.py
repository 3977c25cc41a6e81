"""The package rpart, with its surrogate splits, and with rows that stop at an inner node."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treedump.errors import UnsupportedError, damaged_file, unknown_part
from treedump.model import Model
from treedump.parsers.predicates import SURROGATES_NOTE, DerivedTests, Predicate, listed, surrogates_name
from treedump.parsers.r.calls import variable_classes
from treedump.parsers.r.objects import RObject, whole
from treedump.parsers.r.splits import Nodes, factors, with_third_branches
from treedump.schema import (
    Argmax,
    Blocker,
    CategorySets,
    ClassThresholds,
    Features,
    Floats,
    Ints,
    Outputs,
    Provenance,
    Training,
    build_trees,
)
from treedump.schema.limits import budget, check_expansion

_BYTES_PER_LEVEL, _BYTES_PER_SPLIT = 100, 400
_METHODS = ("anova", "class", "poisson", "exp")
_LEFT, _ABSENT = 1, 2  # In `csplit`, where 3 is right.
_WITH_MAJORITY = 2  # The `usesurrogate` under which a row that no split can place follows most others.
_LOSS_BLOCKER = Blocker(
    "label", "its loss matrix has several costs for one true class, so treedump gives scores but no labels."
)
_SHARE_ROUNDING = 1e-9
_TIE_MARGIN = 1e-12  # Of classes whose losses differ only by rounding, the first is chosen.


class _SplitRow(NamedTuple):
    """A row of the matrix `splits`: a split, a rival to it, or a surrogate."""

    name: str
    n_rows: float
    n_levels: float
    improve: float
    cut: float
    """A threshold or, for a factor, a row of `csplit`."""
    agreement: float


@dataclass(frozen=True)
class _Splits:
    """What it takes to read a row of `splits`: the features, and the matrix `csplit` of factors' sides."""

    features: Features
    positions: dict[str, int]
    level_sides: Floats

    def test(self, row: _SplitRow) -> Predicate:
        """Return a split's test, which is true for the rows that go left."""
        if (feature := self.positions.get(row.name)) is None:
            raise damaged_file(f"a split reads {row.name!r:.60}, which is not in its formula")
        if row.n_levels in (-1, 1) and not math.isnan(row.cut):
            return Predicate(feature, row.n_levels == -1, (math.nextafter(row.cut, -math.inf),))
        labels = self.features.labels(feature)
        if labels is None or not (1 <= row.cut <= len(self.level_sides) and row.cut.is_integer()):
            raise damaged_file(f"a split on {row.name!r:.60} has no threshold or levels")
        sides = self.level_sides[int(row.cut) - 1, : len(labels)]
        budget().spend("category sets", _BYTES_PER_LEVEL * len(sides))
        left, absent = (frozenset(map(float, np.flatnonzero(sides == way))) for way in (_LEFT, _ABSENT))
        return Predicate(feature, False, members=left, undecided=absent)

    def name(self, tests: list[Predicate]) -> str:
        """Return the name of the derived feature that joins a split's test with its surrogates'."""
        first, *others = (self.features.name(test.feature) for test in tests)
        if (members := tests[0].members) is not None:
            labels = self.features.labels(tests[0].feature) or ()
            first = f"{first} in {{{listed([str(labels[int(code)]) for code in sorted(members)])}}}"
        return surrogates_name(first, others)


def read_rpart(fit: RObject) -> Model:
    """Return an `rpart` object's tree. A split with surrogates reads a derived feature."""
    if (method := fit["method"].text()) not in _METHODS:
        raise unknown_part(f"its method is {method!r:.40}")
    names = [name.strip("`") for name in fit["terms"].attribute("term.labels").texts()]
    if not names:
        raise damaged_file("its formula has no features")
    for name, kind in variable_classes(fit["terms"]).items():
        if kind.startswith("nmatrix") and kind != "nmatrix.1" and name.strip("`") in names:
            raise UnsupportedError(
                f"its formula has {name!r:.60}, a term of several columns, which treedump does not read."
            )
    levels = fit.attribute("xlevels")
    categories = factors({at: levels[name] for at, name in enumerate(names)}, "error")
    inputs = Features(count=len(names), names=tuple(names), categories=categories)
    level_sides = fit["csplit"].matrix() if fit["csplit"] else np.empty((0, 0))
    splits = _Splits(inputs, {name: at for at, name in enumerate(names)}, level_sides)
    nodes, classes = _statistics(fit, method)
    decision = _decision(fit, nodes["value"]) if classes else Argmax()
    derived = DerivedTests()
    nodes, sets = _with_splits(fit, nodes, splits, derived)
    derivations, numbers = derived.finished(names)
    nodes["feature"] = numbers[nodes["feature"]]
    importances = fit["variable.importance"].by_name()
    return Model(
        trees=build_trees(precision="float64", sets=sets, linear=None, **nodes),
        features=replace(inputs, derived=derivations),
        outputs=Outputs(
            base=np.zeros(len(classes) or 1),
            aggregation="mean",
            classes=(tuple(classes),) if classes else (),
            decision=decision or Argmax(),
        ),
        blockers=() if decision else (_LOSS_BLOCKER,),
        training=Training(
            cover_unit="weighted rows",
            gain_unit=f"rpart's improvement for {method}",
            saw_missing=_saw_missing(fit, splits),
        ),
        provenance=Provenance(
            library="R",
            format="R",
            estimator="rpart",
            objective=method,
            notes=(SURROGATES_NOTE,) if derived else (),
            strict_thresholds=True,
            stored_importances={"variable.importance": importances} if importances else {},
            default_importance="stored" if importances else None,
            default_importance_note=(
                "rpart's variable.importance is the type 'stored': total_gain, plus credit for surrogates."
            ),
        ),
    )


def _statistics(fit: RObject, method: str) -> tuple[Nodes, list[str]]:
    """Return each node's value, count and cover, and the classes."""
    frame = fit["frame"]
    value = frame["yval"].numbers()
    nodes = {
        "value": value,
        "count": frame["n"].numbers(len(value)),
        "cover": frame["wt"].numbers(len(value)),
    }
    if method != "class":
        return nodes, []
    # The columns are the label, a count and then a probability for each class, and the node's share.
    levels, table = fit.attribute("ylevels").texts(), frame["yval2"].matrix()
    n_classes = table.shape[1] // 2 - 1  # Levels at the end that no row had are left out.
    if len(table) != len(value) or table.shape[1] % 2 or not 0 < n_classes <= len(levels):
        raise frame["yval2"].wrong("a count and a probability for each class")
    return nodes | {"value": table[:, 1 + n_classes : -1]}, levels[:n_classes]


def _decision(fit: RObject, shares: Floats) -> Argmax | ClassThresholds | None:
    """The rule that gives each node the label that the file stores for it, if there is one."""
    labels, n_classes = whole(fit["frame"]["yval"].numbers() - 1, "yval"), shares.shape[1]
    chosen = shares[np.arange(len(labels)), labels.clip(0, n_classes - 1)]
    if not (chosen < shares.max(axis=1) - _SHARE_ROUNDING).any():
        return Argmax()
    # A row of the loss matrix holds the costs of mistaking that class for each other one.
    costs = fit["parms"]["loss"].matrix(n_classes).max(axis=1)
    if len(costs) != n_classes or not ((costs > 1e-100) & np.isfinite(costs)).all():
        return None
    decision = ClassThresholds(tuple(((1 + _TIE_MARGIN * np.arange(n_classes)) / costs).tolist()))
    return decision if (decision.winners(shares) == labels).all() else None


def _saw_missing(fit: RObject, splits: _Splits) -> dict[int, bool]:
    """The features that had fewer rows at some node than a rival had. Of others it is not known."""
    inner = _inner_nodes(_heap_numbers(fit["frame"], len(fit["frame"]["n"].numbers())))
    names: set[str] = set()
    for candidates, _ in _own_rows(fit, inner):
        most = max(row.n_rows for row in candidates)
        names |= {row.name for row in candidates if row.n_rows < most}
    return {at: True for name, at in splits.positions.items() if name in names}


def _inner_nodes(heap: list[int]) -> Ints:
    numbers = set(heap)
    return np.flatnonzero([2 * number in numbers and 2 * number + 1 in numbers for number in heap])


def _own_rows(fit: RObject, inner: Ints) -> Iterator[tuple[list[_SplitRow], list[_SplitRow]]]:
    """For each inner node, its split with the rivals after it, and its surrogates."""
    if not len(inner):
        return
    frame, table, start = fit["frame"], fit["splits"].matrix(len(_SplitRow._fields) - 1), 0
    check_expansion("its splits", _BYTES_PER_SPLIT * len(table))
    rows = [
        _SplitRow(name, *row) for name, row in zip(fit["splits"].axis_names(0), table.tolist(), strict=False)
    ]
    counts = (frame[name].integers(len(frame["n"].numbers()))[inner] for name in ("ncompete", "nsurrogate"))
    for n_rivals, n_surrogates in zip(*counts, strict=True):
        stop = start + 1 + n_rivals + n_surrogates
        if min(n_rivals, n_surrogates) < 0 or stop > len(rows):
            raise fit["splits"].wrong("the splits of its nodes")
        yield rows[start : stop - n_surrogates], rows[stop - n_surrogates : stop]
        start = stop


def _heap_numbers(frame: RObject, count: int) -> list[int]:
    """Return rpart's number for each node. The root is 1, and the children of k are 2k and 2k + 1."""
    stored = frame.attribute("row.names")
    if not stored.is_text:
        numbers = stored.numbers()
        is_compact = len(numbers) == 2 and np.isnan(numbers[0])  # R's short form of 1, 2, 3 and so on.
        heap = list(range(1, count + 1)) if is_compact else whole(numbers, stored.path).tolist()
    else:
        heap = [int(text) if text.isdecimal() and len(text) < 10 else 0 for text in stored.texts()]
    if len(heap) != count or heap[:1] != [1] or len(set(heap)) < count:
        raise stored.wrong("the numbers of its nodes")
    return heap


def _with_splits(
    fit: RObject, nodes: Nodes, splits: _Splits, derived: DerivedTests
) -> tuple[Nodes, CategorySets]:
    """Return `nodes` with the arrays that route rows, and the category sets.

    Each of the file's n nodes gets a spare leaf, n places on, for the rows that stop at it.
    """
    frame, count = fit["frame"], len(nodes["count"])
    heap, use = _heap_numbers(frame, count), fit["control"]["usesurrogate"].integer()
    position = {number: at for at, number in enumerate(heap)}
    inner = _inner_nodes(heap)
    if 2 * len(inner) + 1 != count:
        raise damaged_file("its nodes do not form a tree")
    scale = frame["dev"].numbers(count) if fit["method"].text() == "anova" else np.ones(count)
    nodes = {
        name: np.concatenate([array, array]) for name, array in (nodes | {"file_id": np.array(heap)}).items()
    }
    left, right, third, category_set, decided = np.full((5, 2 * count), -1)
    feature, missing_left = np.zeros(2 * count, dtype=int), np.zeros(2 * count, dtype=bool)
    threshold, gain = np.zeros((2, 2 * count))
    sets: list[frozenset[float]] = []
    for node, ((own, *_), surrogates) in zip(inner.tolist(), _own_rows(fit, inner), strict=True):
        tests = [splits.test(row) for row in (own, *(surrogates if use else ()))]
        test = derived.with_surrogates(tests, splits.name(tests)) if len(tests) > 1 else tests[0]
        children = [position[2 * heap[node]], position[2 * heap[node] + 1]]
        children = children if test.start or test.members is not None else children[::-1]
        left[node], right[node] = children
        feature[node], gain[node] = test.feature, own.improve * scale[node]
        n_left, n_right = nodes["count"][children]
        stops = use < _WITH_MAJORITY or n_left == n_right
        missing_left[node] = not stops and n_left > n_right
        if stops:
            third[node] = count + node
            for name in ("count", "cover"):
                nodes[name][count + node] = max(nodes[name][node] - nodes[name][children].sum(), 0)
        if test.members is None:
            threshold[node] = test.edges[0]
            continue
        category_set[node] = len(sets)
        sets.append(test.members | test.undecided if missing_left[node] else test.members)
        if stops and test.undecided:
            decided[node] = len(sets)
            sets.append(
                frozenset(map(float, range(len(splits.features.labels(test.feature) or ())))) - test.undecided
            )
    nodes |= {"left": left, "right": right, "feature": feature, "threshold": threshold, "gain": gain}
    nodes |= {"missing_left": missing_left, "category_set": category_set}
    return with_third_branches(nodes, np.array([2 * count]), third, decided), CategorySets.of(sets)
