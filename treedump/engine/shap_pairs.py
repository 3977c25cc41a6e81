"""Exact path-dependent SHAP interaction values, from the same two passes as `shap.py` makes.

The interaction of two players is the integral over t of the second derivative in their probabilities. A
split's part of the first derivative is a product with one factor for each player above it. So it gives the
split's part of the second, once it is multiplied by that factor's relative *slope*:

    (1 - prior) / (t + (1 - t) * prior)    if the row follows all of that player's edges,
    -1 / (1 - t)                           if it does not.
"""

from typing import Any

import numpy as np

from treedump.engine.compiled import index, inlined, kernel
from treedump.engine.packing import Packed, fill_keys
from treedump.engine.rows import Rows
from treedump.engine.shap import LANES, CoverExplainer, ShapScratch, ascend, clear, descend, enter, hand_out
from treedump.engine.shap_plan import Partners, QuadratureRules, ShapStep, ShapSteps
from treedump.engine.simd import WIDTH, aligned, load, spread, store
from treedump.engine.threads import tracked_blocks
from treedump.schema import Floats, Ints


def write_with_pairs(
    explainer: CoverExplainer, rows: Rows, values: Floats, columns: Ints, halves: Floats, pair_columns: Ints
) -> None:
    """As `explainer.write`; and put half of each pair's interaction in `halves[row, pair_columns[pair]]`."""
    plan, n_points = explainer.plan, explainer.most_points
    partners = plan.partners[:]

    def write_block(start: int, stop: int) -> None:
        scratch = (
            aligned(len(pair_columns) * LANES),
            aligned((n_points + 1) * LANES),
            np.empty(2 * plan.depth * n_points),
        )
        more = (partners, scratch, values[start:stop], columns, halves[start:stop], pair_columns)
        _explain_pairs(*(explainer.arguments(rows[start:stop]) + more))

    list(tracked_blocks(write_block, len(rows), explainer.task_rows, "Explaining"))


@kernel
def _explain_pairs(
    parts: tuple[Any, ...],
    steps: ShapSteps,
    total: Ints,
    rules: QuadratureRules,
    matrix: Floats,
    positions: Ints,
    keys: Ints,
    arrays: tuple[Floats, ...],
    open_steps: Ints,
    partner_arrays: tuple[Ints, Ints, Ints],
    pair_scratch: tuple[Floats, Floats, Floats],
    values: Floats,
    columns: Ints,
    halves: Floats,
    pair_columns: Ints,
) -> None:
    packed, scratch, partners = Packed(*parts), ShapScratch(*arrays), Partners(*partner_arrays)
    pair_sums, integrand, slopes = pair_scratch
    for start in range(0, len(matrix), LANES):
        count = min(LANES, len(matrix) - start)
        fill_keys(packed, matrix, positions, start, start + count, keys, LANES)
        clear(scratch.sums)
        clear(pair_sums)
        for position in range(len(steps)):
            step = steps[position]
            depth = step["seat"] >> 1
            enter(packed, step, rules, keys, scratch, count)
            descend(step, scratch, count)
            open_steps[index(depth)] = position
            if depth:
                _set_slopes(step, steps[open_steps[index(depth - 1)]], rules, slopes)
            if np.isnan(step["left_value"] - step["right_value"]):
                continue
            for above in range(depth, depth - 1 - step["n_closed"], -1):
                closed = open_steps[index(above)]
                _set_integrand(steps[closed], rules, scratch, integrand, count)
                _credit_pairs(steps[closed], closed, partners, scratch.on_path, pair_scratch, count)
                ascend(steps[closed], total[closed], scratch, count)
        hand_out(scratch.sums, count, values, start, columns)
        hand_out(pair_sums, count, halves, start, pair_columns)


@inlined
def _set_slopes(step: ShapStep, parent: ShapStep, rules: QuadratureRules, slopes: Floats) -> None:
    """For the edge into a step, by point: how far the slope of a row that follows it exceeds any other's."""
    starts, points, _ = rules
    seat, n_points = step["seat"], step["n_points"]
    prior = parent["prior"] * (1 - parent["share"] if seat & 1 else parent["share"])
    for point in range(n_points):
        t = points[index(starts[index(n_points)] + point)]
        slopes[index(seat * n_points + point)] = 1 / ((1 - t) * (t + (1 - t) * prior))


@inlined
def _set_integrand(
    step: ShapStep, rules: QuadratureRules, scratch: ShapScratch, integrand: Floats, count: int
) -> None:
    """Half the split's part of the derivative, by point; then its integral with the slope -1 / (1 - t)."""
    (starts, points, _), (means, _, pulls, _, factors) = rules, scratch
    seat, n_points = step["seat"], step["n_points"]
    depth, below, size = seat >> 1, (seat | 1) + 1, n_points * LANES
    for lane in range(0, count, WIDTH):
        store(integrand, size + lane, spread(0.0))
    for point in range(n_points):
        slope = -1 / (1 - points[index(starts[index(n_points)] + point)])
        factor = factors[index(2 * (depth * n_points + point) + 1)] / 2
        for lane in range(0, count, WIDTH):
            at = point * LANES + lane
            gap = load(means, below * size + at) - load(means, (below + 1) * size + at)
            part = load(means, seat * size + at) * gap * (load(pulls, depth * LANES + lane) * factor)
            store(integrand, at, part)
            store(integrand, size + lane, load(integrand, size + lane) + part * slope)


@inlined
def _credit_pairs(
    step: ShapStep,
    position: int,
    partners: Partners,
    on_path: Floats,
    pair_scratch: tuple[Floats, Floats, Floats],
    count: int,
) -> None:
    (pair_sums, integrand, slopes), n_points = pair_scratch, step["n_points"]
    for entry in range(index(partners.offsets[position]), index(partners.offsets[position + 1])):
        seat, pair = partners.seat[entry], partners.pair[entry]
        if pair < 0:
            continue
        # Two vectors at a time, so that neither sum waits for its own last addition.
        for lane in range(0, count, 2 * WIDTH):
            first, second = spread(0.0), spread(0.0)
            for point in range(n_points):
                slope = slopes[index(seat * n_points + point)]
                first = first + load(integrand, point * LANES + lane) * slope
                second = second + load(integrand, point * LANES + lane + WIDTH) * slope
            for at, excess in ((lane, first), (lane + WIDTH, second)):
                part = load(integrand, n_points * LANES + at) + load(on_path, seat * LANES + at) * excess
                store(pair_sums, pair * LANES + at, load(pair_sums, pair * LANES + at) + part)
