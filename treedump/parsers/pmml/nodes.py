"""The binary nodes of a file's trees, gathered one at a time and then turned into arrays."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias
from xml.etree.ElementTree import Element

import numpy as np

from treedump.errors import damaged_file
from treedump.parsers.pmml.document import as_number, not_read, required
from treedump.parsers.predicates import Predicate
from treedump.schema import CategorySets, Flags, Floats, Ints, Label, Precision, Trees, build_trees
from treedump.schema.arrays import spans
from treedump.schema.limits import MAX_OUTPUTS, check_expansion, check_limit
from treedump.schema.proportions import ratio

LeafKind: TypeAlias = Literal["number", "mirrored", "shares", "vote"]
"""A "mirrored" leaf holds its number and the negative of that."""

_SPLIT_FIELDS = ("place", "left", "feature", "threshold", "missing_left", "category_set", "is_added")
_LEAF_FIELDS = ("place", "score", "count", "file_id")
_SHARE_FIELDS = ("place", "class", "share")
# Packing a row into bytes is the quickest way that Python has to add it to a table of numbers.
_pack_split, _pack_leaf, _pack_share = (
    struct.Struct(f"{len(names)}d").pack for names in (_SPLIT_FIELDS, _LEAF_FIELDS, _SHARE_FIELDS)
)
_BYTES_PER_NODE, _BYTES_PER_MEMBER, _BYTES_PER_LEAF_VALUE, _SHARES_GROWTH = 250, 50, 24, 6
"""What building the trees takes in memory; the last is a multiple of the packed shares."""
_MOST_ID_DIGITS = 9  # So that a node's id fits in 32 bits.


@dataclass(eq=False)
class Classes:
    """The target's labels: those that it declares, or else those that the leaves mention."""

    data_type: str = "string"
    is_declared: bool = False
    labels: dict[Label, int] = field(default_factory=dict)
    _by_text: dict[str, int] = field(default_factory=dict)

    def position(self, text: str) -> int:
        """Return the position of the class that a text names, adding it if none were declared."""
        if (found := self._by_text.get(text)) is None:
            label = self._typed(text)
            if self.is_declared and label not in self.labels:
                raise not_read(f"the class {text!r:.40} beside those of its target")
            check_limit("classes", len(self.labels), MAX_OUTPUTS)
            found = self._by_text[text] = self.labels.setdefault(label, len(self.labels))
        return found

    def _typed(self, text: str) -> Label:
        if self.data_type == "boolean":
            return text.lower() in ("true", "1")
        if self.data_type not in ("integer", "float", "double"):
            return text
        value = as_number(text)
        return int(value) if self.data_type == "integer" and value.is_integer() else value


class NodeTable:
    """Collects splits and leaves. A node's place is its position among the nodes of all trees."""

    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        self.roots: list[int] = []
        self.has_other_labels = False
        """Some leaf's label is not its likeliest class."""
        self._n_nodes = self._n_members = 0
        self._splits, self._leaves, self._shares = bytearray(), bytearray(), bytearray()
        self._sets: dict[frozenset[float], int] = {}

    def start_tree(self) -> int:
        """Begin a tree, and return the place of its root."""
        needed = _BYTES_PER_NODE * self._n_nodes + _BYTES_PER_MEMBER * self._n_members
        check_expansion("its trees", needed + _SHARES_GROWTH * len(self._shares))
        self.roots.append(self._n_nodes)
        self._n_nodes += 1
        return self.roots[-1]

    def split(self, place: int, test: Predicate, missing: bool, is_added: bool = False) -> tuple[int, int]:
        """Add a split, and return the places of the sides where its test holds and where it fails.

        `missing` is the outcome for a missing value. The test has one edge, or members; with neither, it
        parts present values from missing ones.
        """
        feature, holds_left, edges, members, _, _ = test
        left, category_set = self._n_nodes, -1
        self._n_nodes = left + 2
        if members is not None:
            self._n_members += 0 if members in self._sets else len(members)
            holds_left, category_set = not holds_left, self._sets.setdefault(members, len(self._sets))
        edge = edges[0] if edges else math.inf
        self._splits += _pack_split(place, left, feature, edge, missing == holds_left, category_set, is_added)
        return (left, left + 1) if holds_left else (left + 1, left)

    def leaf(self, place: int, node: Element, classifies: bool, count: float | None = None) -> None:
        """Add a leaf with the node's score. `count` replaces the node's own `recordCount`."""
        score, name = node.get("score"), node.get("id")
        if not classifies:
            value = as_number(required(node, "score") if score is None else score)
        else:
            value = self._distribution(place, node, None if score is None else self.classes.position(score))
        if count is None:
            count = math.nan if (text := node.get("recordCount")) is None else as_number(text)
        file_id = int(name) if name and name.isdecimal() and len(name) <= _MOST_ID_DIGITS else -1
        self._leaves += _pack_leaf(place, value, count, file_id)

    def _distribution(self, place: int, node: Element, label: int | None) -> int:
        """Keep a leaf's shares, and return the class that it votes for."""
        shares, are_counts, position_of = {}, True, self.classes.position
        for one in node.findall("ScoreDistribution"):
            if probability := one.get("probability"):
                are_counts = False
            share = as_number(probability or one.get("recordCount") or required(one, "recordCount"))
            shares[position_of(one.get("value") or required(one, "value"))] = share
        if not shares and label is not None:
            shares = {label: 1.0}
        if not (total := sum(shares.values())) > 0:
            raise not_read("a leaf without a class or a distribution")
        for position, share in shares.items():
            self._shares += _pack_share(place, position, share / total if are_counts else share)
        if label is None:
            return max(shares, key=shares.__getitem__)
        self.has_other_labels |= shares.get(label, 0) < max(shares.values())
        return label

    @staticmethod
    def count_left_over(node: Element, children: list[Element]) -> float:
        """The training rows that entered none of the children, or NaN if the file does not say."""
        if (total := node.get("recordCount")) is None:
            return math.nan
        rest = as_number(total) - sum([as_number(child.get("recordCount", "nan")) for child in children])
        return rest if rest >= 0 else math.nan

    @cached_property
    def _columns(self) -> dict[str, Floats]:
        """Each field of the splits and the leaves, by place. -1 stands where a node has none."""
        columns = {}
        for rows, names in ((self._splits, _SPLIT_FIELDS), (self._leaves, _LEAF_FIELDS)):
            places, *fields = np.frombuffer(rows).reshape(-1, len(names)).T
            for name, values in zip(names[1:], fields, strict=True):
                columns[name] = np.full(self._n_nodes, -1.0)
                columns[name][places.astype(np.intp)] = values
        return columns

    def _class_shares(self) -> Floats:
        places, positions, values = np.frombuffer(self._shares).reshape(-1, len(_SHARE_FIELDS)).T
        shares = np.zeros((self._n_nodes, len(self.classes.labels)))
        shares[places.astype(np.intp), positions.astype(np.intp)] = values
        return shares

    def trees(
        self, chosen: Sequence[int], kind: LeafKind, precision: Precision, numbers: Ints, **per_tree: Any
    ) -> Trees:
        """Return the `chosen` trees.

        `numbers` gives each feature's final number, and `per_tree` their weights, outputs and rounds.
        """
        offsets = np.array([*self.roots, self._n_nodes])
        roots, sizes = offsets[list(chosen)], np.diff(offsets)[list(chosen)]
        places = spans(roots, sizes)
        nodes = {name: values[places] for name, values in self._columns.items()}
        first, is_leaf = np.repeat(roots, sizes), nodes["left"] < 0
        left = np.where(is_leaf, -1, nodes["left"].astype(np.int64) - first)
        feature = np.full(len(places), -1)
        feature[~is_leaf] = numbers[nodes["feature"][~is_leaf].astype(np.intp)]
        value: Floats | Flags = nodes["score"]
        if kind == "mirrored":
            value = np.column_stack([nodes["score"], -nodes["score"]])
        elif kind != "number":
            check_expansion("its leaves", _BYTES_PER_LEAF_VALUE * self._n_nodes * len(self.classes.labels))
            votes = value[:, None] == np.arange(len(self.classes.labels))
            value = votes if kind == "vote" else self._class_shares()[places]
        # Some writers count 1 for every leaf, and put shares in its distribution.
        counts = nodes["count"][is_leaf]
        has_counts = (counts >= 0).all() and not np.isin(counts, (0, 1)).all()
        has_ids = (nodes["file_id"][is_leaf] >= 0).all()
        trees = build_trees(
            precision=precision,
            sizes=sizes,
            left=left,
            right=left + 1,
            feature=feature,
            threshold=nodes["threshold"],
            missing_left=nodes["missing_left"] == 1,
            is_added=nodes["is_added"] == 1,
            category_set=nodes["category_set"].astype(np.int32),
            sets=CategorySets.of(self._sets),
            value=value,
            cover=np.where(is_leaf, nodes["count"], 0) if has_counts else None,
            file_id=np.where(is_leaf & has_ids, nodes["file_id"].astype(np.int64), places - first),
            **per_tree,
        )
        if trees.cover is None:
            return trees
        cover = trees.sum_up(trees.cover.copy())
        if not np.isfinite(cover).all():
            raise damaged_file("its counts of records are not finite")
        if kind != "shares":
            return replace(trees, cover=cover)
        by_class = trees.sum_up(trees.value * trees.cover[:, None])
        return replace(trees, cover=cover, class_shares=ratio(by_class, cover[:, None]))
