"""Take rows to their leaves one split at a time. A *walker* is one row in one tree."""

from typing import Any

from treedump.engine.compiled import index, inlined, lean_kernel, pasted
from treedump.engine.leaves import Leaves, add_leaves
from treedump.engine.packing import Packed, fill_keys, next_node, step_of
from treedump.engine.simd import append_if, each, prefetch
from treedump.schema import Floats, Ints


@lean_kernel
def walk_rows(
    packed_parts: tuple[Any, ...],
    leaf_parts: tuple[Any, ...],
    roots: Ints,
    values: Floats,
    columns: Ints,
    lanes: int,
    keys: Ints,
    work: Ints,
    sums: Floats,
    reached: Ints,
) -> None:
    """Add each row's weighted leaves to `sums` or, if that is empty, write its leaves to `reached`.

    `lanes` rows, a power of two, go down all the trees together. `roots` has the first node of each walker,
    tree by tree, and `work` has two words for each. `keys` must start as zeros.
    """
    packed, leaves, n_walkers = Packed(*packed_parts), Leaves(*leaf_parts), index(len(roots))
    for start in range(0, len(values), lanes):
        stop = min(start + lanes, len(values))
        fill_keys(packed, values, columns, start, stop, keys, lanes)
        for walker in each(n_walkers):
            work[walker] = roots[walker]
        walk(packed, keys, lanes, index(lanes - 1), work, work[n_walkers:], n_walkers)
        for tree in range(index(len(leaves.weight))):
            record(
                leaves, tree, work[tree * index(lanes) :], index(stop - start), index(start), sums, reached
            )


@inlined
def walk(packed: Packed, keys: Ints, lanes: int, lane_mask: int, at: Ints, waiting: Ints, count: int) -> None:
    """Move `count` walkers from the nodes in `at` to leaves. Walker i reads the lane `i & lane_mask`.

    All move a level at a time, so that they wait for memory together.
    """
    for walker in each(count):
        waiting[walker] = walker
        prefetch(packed.nodes, 2 * at[walker])
    while count:
        n_kept = index(0)
        for turn in each(count):
            walker = waiting[turn]
            n_kept = append_if(step_of(packed, at[walker]) != 0, walker, waiting, n_kept)
        count = n_kept
        for turn in each(count):
            walker = waiting[turn]
            at[walker] = node = next_node(packed, at[walker], keys, lanes, walker & lane_mask)
            prefetch(packed.nodes, 2 * node)


@pasted
def record(
    leaves: Leaves, tree: int, at: Ints, count: int, first_row: int, sums: Floats, reached: Ints
) -> None:
    """Add the leaves `at` of one tree to `sums` or, if that is empty, write them to `reached`."""
    if len(sums):
        add_leaves(leaves, tree, at, count, sums, first_row)
    else:
        for lane in each(count):
            reached[first_row + lane, tree] = at[lane]
