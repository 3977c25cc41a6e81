"""Link the nodes of a dump by their ids, and join them into arrays."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from treedump.errors import ModelFileError, damaged_file
from treedump.parsers.ragged import code_lists
from treedump.parsers.xgboost.dump_syntax import DumpNode
from treedump.parsers.xgboost.saved import XGBoostNodes
from treedump.schema import Flags, Floats

_NUMERIC, _CATEGORICAL, _INDICATOR, _LEFT_INDICATOR = range(4)
_NAN = float("nan")
# What an overflow gives on x86 and on ARM. A float is dumped with too few digits to spell these.
_OVERFLOWS = (-(2**31), 1 - 2**31, 2**31 - 1)


@dataclass(frozen=True, eq=False)
class Dumped:
    """The trees of a dump, and what its splits show about the features."""

    nodes: XGBoostNodes
    names: list[str]
    """The features' names in order of first use. `nodes.feature` indexes this list."""
    presence_only: list[int]
    """Indicator features for which a row may hold only 1 or nothing. Their splits see 1 as the code 0."""
    has_indicators: bool
    overflowed: list[str]
    """The integer features that have a threshold which did not fit the 32 bits that it was dumped in."""


class _DumpCollector:
    def __init__(self) -> None:
        self.sizes: list[int] = []
        self.links = array("i")  # Each node's id, left, right, feature, default_left and kind.
        self.numbers = array("d")  # Its condition, gain and cover.
        self.leaves = array("d")
        self.widths: set[int] = set()
        self.codes: list[list[int]] = []
        self.features: dict[str, int] = {}

    def add_tree(self, nodes: list[DumpNode]) -> None:
        nodes.sort(key=lambda node: node.nodeid != 0)
        position = {node.nodeid: at for at, node in enumerate(nodes)}
        if 0 not in position or len(position) < len(nodes):
            raise damaged_file(f"tree {len(self.sizes)} has no node 0, or repeats a node")
        for node in nodes:
            cover = _NAN if node.cover is None else node.cover
            if node.leaf is not None and node.split is None:
                values = node.leaf if isinstance(node.leaf, list) else [node.leaf]
                self.widths.add(len(values))
                self.leaves.extend(values)
                self.links.extend((node.nodeid, -1, -1, 0, 0, _NUMERIC))
                self.numbers.extend((0, 0, cover))
            else:
                self.add_split(node, position, cover)
        self.sizes.append(len(nodes))

    def add_split(self, node: DumpNode, position: dict[int, int], cover: float) -> None:
        condition, missing = node.split_condition, node.missing
        if node.split is None or (condition is None) != (missing is None):
            raise self.fault(node, "it is neither a complete split nor a leaf")
        if node.yes not in position or node.no not in position:
            raise self.fault(node, f"its children are {node.yes} and {node.no}, but the tree lacks one")
        if missing not in (None, node.yes, node.no):
            raise self.fault(node, f"missing values go to {missing}, which is not its child")
        left, right, kind = node.yes, node.no, _NUMERIC
        if condition is None:
            left, right, missing, condition = node.no, node.yes, node.no, 0.5
            kind = _LEFT_INDICATOR if node.yes < node.no else _INDICATOR
        elif isinstance(condition, list):
            self.codes.append(condition)
            left, right, kind, condition = node.no, node.yes, _CATEGORICAL, 0.0
        name = node.split if isinstance(node.split, str) else f"f{node.split}"
        feature = self.features.setdefault(name, len(self.features))
        self.links.extend((node.nodeid, position[left], position[right], feature, missing == left, kind))
        self.numbers.extend((condition, _NAN if node.gain is None else node.gain, cover))

    def fault(self, node: DumpNode, what: str) -> ModelFileError:
        return ModelFileError(
            f"tree {len(self.sizes)}, node {node.nodeid}: {what}. The file is cut short or damaged."
        )


def join_trees(trees: Iterable[list[DumpNode]]) -> Dumped:
    """Join the node lists of all the trees, checking that every split has both its children."""
    found = _DumpCollector()
    for nodes in trees:
        found.add_tree(nodes)
    if len(found.widths) != 1 or 0 in found.widths:
        raise damaged_file("its leaves do not all have the same number of values")
    (width,) = found.widths
    file_id, left, right, feature, default_left, kind = np.frombuffer(found.links, np.intc).reshape(-1, 6).T
    exact_condition = np.frombuffer(found.numbers)[::3]
    condition, gain, cover = np.frombuffer(found.numbers).astype(np.float32).reshape(-1, 3).T
    value = np.zeros((len(left), width), np.float32)
    value[left < 0] = np.frombuffer(found.leaves).reshape(-1, width)

    # An indicator's threshold is not dumped, only that "no" is the way of a missing value. Where "yes" is
    # the left child, 1 goes there if training left the zeros out, and 0 goes there if it did not.
    presence_only = np.unique(feature[kind == _LEFT_INDICATOR])
    condition[(kind >= _INDICATOR) & np.isin(feature, presence_only)] = -0.5
    joined = XGBoostNodes(
        sizes=np.array(found.sizes),
        left=left,
        right=right,
        feature=feature,
        condition=condition,
        default_left=default_left.astype(bool),
        value=value if width > 1 else value[:, 0],
        gain=_if_recorded(gain, left >= 0, "gain"),
        cover=_if_recorded(cover, np.ones(len(left), bool), "cover"),
        is_categorical=kind == _CATEGORICAL if found.codes else None,
        codes=code_lists(found.codes) if found.codes else None,
        file_id=file_id,
    )
    names, has_indicators = list(found.features), bool((kind >= _INDICATOR).any())
    overflowed = np.unique(feature[np.isin(exact_condition, _OVERFLOWS)])
    return Dumped(joined, names, presence_only.tolist(), has_indicators, [names[at] for at in overflowed])


def _if_recorded(values: Floats, needed: Flags, name: str) -> Floats | None:
    is_absent = np.isnan(values[needed])
    if is_absent.any() and not is_absent.all():
        raise ModelFileError(f"some nodes have a {name} and others do not. The file is cut short or damaged.")
    return None if is_absent.all() else values
