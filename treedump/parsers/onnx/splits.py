"""ONNX's seven kinds of test, as the schema's one split rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.errors import UnsupportedError, damaged_file
from treedump.schema import CategorySets, Flags, Floats, Ints, Precision
from treedump.schema.thresholds import step

# The first seven are numbered as in TreeEnsemble.
LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = range(8)
_MASK_BITS = 32  # The runtime holds a set of small whole numbers as a bit mask.


@dataclass(frozen=True, eq=False, kw_only=True)
class Branches:
    """A test for each node, and the nodes that follow when it is true and when it is false."""

    mode: Ints
    feature: Ints
    value: Floats
    """At a leaf, its first weight."""
    true: Ints
    false: Ints
    missing_true: Flags
    members: tuple[Ints, Floats]
    """The node and the value of each member of a MEMBER test."""


def drift_of(branches: Branches) -> tuple[str, ...]:
    """Return a sentence for each way in which ONNX Runtime routes these tests against the specification."""
    drift = []
    if ((branches.mode == NEQ) & ~branches.missing_true).any():
        drift.append(
            "ONNX Runtime sends a missing value down the true branch of BRANCH_NEQ, as treedump does; "
            "the specification says the false one."
        )
    _, members = branches.members
    if ((members < 0) | (members > _MASK_BITS)).any():
        drift.append(
            "ONNX Runtime truncates a fraction before it looks for it in a set that has members outside "
            "0 to 32. The specification and treedump do not; whole numbers are routed alike."
        )
    return tuple(drift)


def split_rule(branches: Branches, precision: Precision) -> tuple[dict[str, NDArray[Any]], CategorySets]:
    """Return the tests as node arrays for `build_trees`, and their category sets."""
    if precision == "float32" and branches.value.dtype == np.float64:
        raise UnsupportedError("its thresholds are doubles but its input is not, which ONNX Runtime refuses.")
    mode, threshold = branches.mode, branches.value.astype(np.float64)
    false, missing_true, category_set, sets = _collapse_sets(branches, threshold, precision)
    swapped = (mode == GT) | (mode == GTE) | (mode == NEQ)
    strict = np.flatnonzero((mode == LT) | (mode == GTE))
    # Nothing is below -inf, so that split sends every number to its other side.
    never = strict[threshold[strict] == -np.inf]
    threshold[strict] = step(threshold[strict], precision, -np.inf)
    threshold[never], swapped[never] = np.inf, ~swapped[never]
    arrays = {
        "left": np.where(swapped, false, branches.true),
        "right": np.where(swapped, branches.true, false),
        "feature": branches.feature,
        "threshold": threshold,
        "missing_left": (missing_true | (mode == NEQ)) != swapped,
        "category_set": category_set,
    }
    return arrays, sets


def _collapse_sets(
    branches: Branches, value: Floats, precision: Precision
) -> tuple[Ints, Flags, Ints, CategorySets]:
    """Make one set split of each chain of EQ tests that share their feature and their true child."""
    mode, true, feature = branches.mode, branches.true, branches.feature
    false, missing_true = branches.false.copy(), branches.missing_true.copy()
    tests = np.flatnonzero((mode >= EQ) & (mode != LEAF))
    after = false[tests]
    is_pair = (mode[tests] == EQ) & (mode[after] == EQ) & (feature[after] == feature[tests])
    goes_on = is_pair & (true[after] == true[tests])
    _refuse_lookalikes(branches, tests[is_pair & ~goes_on], precision)
    category_set = np.full(len(mode), -1, dtype=np.int32)
    category_set[tests] = np.arange(len(tests))
    link, follower = np.flatnonzero(goes_on), category_set[after[goes_on]]
    head = np.arange(len(tests))
    head[follower] = link
    for _ in range(len(link).bit_length()):
        head = head[head]
    if np.isin(head, follower).any() or len(np.unique(follower)) < len(follower):
        raise damaged_file("a chain of BRANCH_EQ nodes has a cycle or two starts")
    false[tests[head[~goes_on]]] = after[~goes_on]

    # The runtime merges neighbouring tests of small whole numbers into a bit mask, and drops their flags.
    tested = value[tests]
    is_bit = _is_bit(tested, precision)
    takes_missing = missing_true[tests]
    takes_missing[follower[is_bit[link] & is_bit[follower]]] = False
    missing_true[tests[head[takes_missing]]] = True

    single = (mode[tests] != MEMBER) & ~np.isnan(tested)
    holders, members = branches.members
    owner = np.concatenate([head[single], category_set[holders]])
    sets = CategorySets.gathered(owner, np.concatenate([tested[single], members]), len(tests))
    return false, missing_true, category_set, sets


def _is_bit(tested: Floats, precision: Precision) -> Flags:
    return np.asarray((tested >= 1) & (tested <= np.finfo(precision).bits) & (tested == np.floor(tested)))


def _refuse_lookalikes(branches: Branches, first: Ints, precision: Precision) -> None:
    """Refuse two EQ tests whose true branches look alike, if only the second takes missing values.

    The runtime may merge such tests, and then drops the second one's flag.
    """
    second = branches.false[first]
    pair = np.stack([first, second])
    is_lost = _is_bit(branches.value[pair], precision).all(axis=0)
    is_lost &= branches.missing_true[second] & ~branches.missing_true[first]
    one, other = branches.true[pair]
    is_lost &= (branches.mode[one] == branches.mode[other]) & (branches.value[one] == branches.value[other])
    is_lost &= (branches.feature[one] == branches.feature[other]) | (branches.mode[one] == LEAF)
    if is_lost.any():
        raise UnsupportedError(
            f"two BRANCH_EQ tests of column {branches.feature[first[is_lost.argmax()]]} have similar "
            "branches but differ on missing values, so the answer depends on whether the runtime merges them."
        )
