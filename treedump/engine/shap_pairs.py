"""Exact path-dependent SHAP interaction values, from the two passes of `shap_passes.py`.

The interaction of two players is the integral over t of the second derivative in their probabilities. A
split's part of the first derivative is a product with one factor for each player above it. So it gives the
split's part of the second, once it is multiplied by that factor's relative *slope*:

    (1 - prior) / (t + (1 - t) * prior)    if the row follows all of that player's edges,
    -1 / (1 - t)                           if it strays from them.
"""

from typing import Any

import numpy as np

from treedump.engine.compiled import index, inlined, kernel, skips_compiling, uncompiled
from treedump.engine.packing import Packed, fill_keys
from treedump.engine.rows import Rows
from treedump.engine.shap import CoverExplainer
from treedump.engine.shap_passes import (
    IN_DERIVATIVE,
    QuadratureRules,
    ShapScratch,
    ascend,
    clear,
    copy_out,
    descend,
    enter,
)
from treedump.engine.shap_plan import Partners, ShapStep, ShapSteps
from treedump.engine.simd import BLOCK_LANES, lane_vectors, load_lanes, store_lanes, zero_lanes
from treedump.engine.threads import tracked_blocks
from treedump.schema import Floats, Ints


def write_with_pairs(
    explainer: CoverExplainer, rows: Rows, values: Floats, columns: Ints, halves: Floats, pair_columns: Ints
) -> None:
    """Do as `explainer.write`, and put half of each interaction in `halves[row, pair_columns[pair]]`."""
    plan, n_points = explainer.plan, explainer.most_points
    partners, n_sums = plan.partners[:], len(columns) + len(pair_columns) + n_points + 1

    def arguments(start: int, stop: int, n_lanes: int = BLOCK_LANES) -> tuple[Any, ...]:
        slopes = np.empty((2 * plan.n_levels, n_points))
        rest = (partners, slopes, values[start:stop], columns, halves[start:stop], pair_columns)
        return explainer.arguments(rows[start:stop], n_lanes, n_sums, rest)

    def write_block(start: int, stop: int) -> None:
        _explain_pairs(*arguments(start, stop))

    n_lanes, seconds = explainer.uncompiled_block(len(rows), n_sums)
    # A step costs about twice what it does without pairs, and a third more for each of its partners.
    if skips_compiling(_explain_pairs, seconds * (2 + len(plan.partners.pair) / (3 * len(plan.steps) + 1))):
        uncompiled(_explain_pairs)(*arguments(0, len(rows), n_lanes))
    else:
        list(tracked_blocks(write_block, len(rows), explainer.task_rows, "Explaining"))


@kernel
def _explain_pairs(
    packed_parts: tuple[Any, ...],
    steps: ShapSteps,
    total: Ints,
    rules: QuadratureRules,
    matrix: Floats,
    positions: Ints,
    keys: Ints,
    scratch_parts: tuple[Floats, Floats, Floats, Floats],
    step_at: Ints,
    space: Floats,
    partner_parts: tuple[Ints, Ints, Ints],
    slopes: Floats,
    values: Floats,
    columns: Ints,
    halves: Floats,
    pair_columns: Ints,
) -> None:
    packed, scratch, partners = Packed(*packed_parts), ShapScratch(*scratch_parts), Partners(*partner_parts)
    n_totals, n_sums, n_lanes = len(columns), len(columns) + len(pair_columns), space.shape[1]
    sums, pair_sums, integrand = space[:n_totals], space[n_totals:n_sums], space[n_sums:]
    for start in range(0, len(matrix), n_lanes):
        count = min(n_lanes, len(matrix) - start)
        fill_keys(packed, matrix, positions, start, start + count, keys, n_lanes)
        clear(space, count)
        for position in range(len(steps)):
            step = steps[position]
            depth = np.int64(step["frame"] >> 1)
            enter(packed, step, rules, keys, scratch, count)
            descend(step, scratch, count)
            step_at[depth] = position
            if depth:
                _set_slopes(step, steps[step_at[index(depth - 1)]], rules, slopes)
            if np.isnan(step["left_value"] - step["right_value"]):
                continue
            for n_up in range(step["n_finished"] + 1):
                above = step_at[index(depth - n_up)]
                _set_integrand(steps[above], rules, scratch, integrand, count)
                _credit_pairs(steps[above], above, partners, scratch, integrand, slopes, pair_sums, count)
                ascend(steps[above], scratch, sums, total[above], count)
        copy_out(sums, count, values, start, columns)
        copy_out(pair_sums, count, halves, start, pair_columns)


@inlined
def _set_slopes(step: ShapStep, parent: ShapStep, rules: QuadratureRules, slopes: Floats) -> None:
    """For the edge into a step, by point: the slope of a row that follows it, less a straying row's."""
    starts, points, _ = rules
    frame, n_points = step["frame"], step["n_points"]
    prior = parent["prior"] * (1 - parent["share"] if frame & 1 else parent["share"])
    for point in range(n_points):
        t = points[index(starts[n_points] + point)]
        slopes[frame, point] = 1 / ((1 - t) * (t + (1 - t) * prior))


@inlined
def _set_integrand(
    step: ShapStep, rules: QuadratureRules, scratch: ShapScratch, integrand: Floats, count: int
) -> None:
    """Write half the split's part of the derivative at each point; and after those, its straying integral.

    That is its integral with the slope of a row that strays, which is the same for every partner.
    """
    (starts, points, _), (stack, _, pulls, factors) = rules, scratch
    frame, n_points = step["frame"], step["n_points"]
    depth, left, right = frame >> 1, (frame | 1) + 1, (frame | 1) + 2
    for lanes in lane_vectors(count):
        store_lanes(integrand, (n_points, lanes), 0.0)
    for point in range(n_points):
        slope = -1 / (1 - points[index(starts[n_points] + point)])
        factor = factors[depth, point, IN_DERIVATIVE] / 2
        for lanes in lane_vectors(count):
            reach, pull = load_lanes(stack, (frame, point, lanes)), load_lanes(pulls, (depth, lanes))
            gap = load_lanes(stack, (left, point, lanes)) - load_lanes(stack, (right, point, lanes))
            part, straying = reach * gap * (pull * factor), load_lanes(integrand, (n_points, lanes))
            store_lanes(integrand, (point, lanes), part)
            store_lanes(integrand, (n_points, lanes), straying + part * slope)


@inlined
def _credit_pairs(
    step: ShapStep,
    position: int,
    partners: Partners,
    scratch: ShapScratch,
    integrand: Floats,
    slopes: Floats,
    pair_sums: Floats,
    count: int,
) -> None:
    """Add the split's part of the second derivative to the pair that it makes with each of its partners."""
    n_points = step["n_points"]
    for entry in range(index(partners.offsets[position]), index(partners.offsets[position + 1])):
        frame, pair = index(partners.frame[entry]), partners.pair[entry]
        if pair < 0:
            continue
        for lanes in lane_vectors(count):
            if_following = zero_lanes()
            for point in range(n_points):
                if_following = if_following + load_lanes(integrand, (point, lanes)) * slopes[frame, point]
            straying = load_lanes(integrand, (n_points, lanes))
            part = straying + load_lanes(scratch.follows, (frame, lanes)) * if_following
            store_lanes(pair_sums, (pair, lanes), load_lanes(pair_sums, (pair, lanes)) + part)
