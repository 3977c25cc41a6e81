"""Prove that two models are equal: pair their trees, show that each pair differs by a constant, and add those
up.

Say that A is the trees a0 and a1 with a base of 0, and B is b0 = a1 - 2 and b1 = a0 with a base of 2. Pairs
in the files' order fail, as a0 - b0 varies. On sample rows a0 varies like b1, and a1 like b0, so those are
paired next. A walk shows that they differ by 0 and by 2 everywhere, and with the bases that adds up to 0.

A term of A - B is *open* until it is *settled*, as part of a group whose sum is constant. Terms that find no
partner are tried all together: by a walk if they are few, and else by the search with bounds.
"""

from dataclasses import dataclass, field

import numpy as np

from treedump.engine.rows import with_derived
from treedump.schema import Flags, Floats, Ints
from treedump.solver.constancy import ROUNDING, GroupSums, add_up
from treedump.solver.extremes import exceeds
from treedump.solver.normal_form import NormalForm, are_equal
from treedump.solver.search import Budget
from treedump.solver.summing import sum_of_two
from treedump.solver.terms import Difference, difference_of
from treedump.space.grid import Grid

_SPARE_STEPS, _STEPS_PER_NODE = 30_000_000, 100
"""A walk may take so many steps, and so many more for each node. Trees of one shape need about five."""
_BOUNDING_WORK = 2e8
"""What the search by bounds may take, for the terms that no walk settles: a second or two."""
_SAMPLE_ROWS = 128
"""The rows on which terms must vary alike, to be tried as a pair."""
_MOST_PARTNERS = 16
"""The most look-alikes that one term is tried with."""
_MOST_WITNESSES = 32
"""The most groups of each kind that are walked again, for rows that show a difference."""
_PATIENCE = 200_000
"""The steps for which such a walk looks for a larger difference, once it has found one."""
_WILD_LEAF = 4
"""A leaf of more than this many times its tree's median size allows no more for rounding than that."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Proof:
    """What comparing the trees showed. With neither `holds` nor `is_refuted`, it showed nothing."""

    holds: bool = False
    """The models' scores are equal for every input, up to float32 rounding of the leaves."""
    is_refuted: bool = False
    """The models differ by more than rounding, so unequal scores need no further excuse."""
    unpaired: tuple[Ints, Ints] = field(default_factory=lambda: (np.arange(0), np.arange(0)))
    """The trees of each model that have no equal in the other."""
    witnesses: Ints | None = None
    """Rows of cells at which those trees disagree, with -1 where any cell will do."""


def prove(grid: Grid, forms: tuple[NormalForm, NormalForm]) -> Proof | None:
    """Compare the grid's two models. None if they aggregate their trees, or score the result, differently."""
    if not are_equal(forms[0].outline, forms[1].outline):
        return None
    settlement = _Settlement(grid, forms)
    settlement.settle_whole_trees()
    settlement.settle_constants()
    settlement.settle(settlement.pairs(settlement.difference.output))
    if (
        settlement.is_open.any()
    ):  # A tree alone may be constant where rows can go, or its partner be elsewhere.
        settlement.settle(np.flatnonzero(settlement.is_open)[:, None])
        clusters = _lookalikes(grid, settlement.difference, settlement.is_open)
        for shift in range(_MOST_PARTNERS):
            settlement.settle(settlement.pairs(clusters, shift))
    varies = settlement.settle_remainders()

    is_settled, cancels_out = not settlement.is_open.any(), settlement.cancels_out()
    if is_settled and cancels_out:
        return Proof(holds=True)
    # Where a score follows several outputs their changes can cancel, and so can unlike formulas of linear
    # leaves. A place on the grid need not hold a real row if features are derived.
    outputs = forms[0].outputs
    can_cancel = outputs.has_link("sorted") or (outputs.has_link("softmax") and varies.all())
    is_exact = outputs.plain_link is not None and not any(model.features.derived for model in grid.models)
    is_refuted = is_settled or (
        varies.any() and is_exact and not can_cancel and not settlement.difference.terms.formula.any()
    )
    is_second = settlement.difference.is_second
    tree = settlement.difference.tree - np.where(is_second, len(grid.models[0].trees), 0)
    return Proof(
        is_refuted=bool(is_refuted),
        unpaired=(
            np.unique(tree[settlement.is_open & ~is_second]),
            np.unique(tree[settlement.is_open & is_second]),
        ),
        witnesses=settlement.witnesses(),
    )


class _Settlement:
    """Which terms are still open, and for each output the range that the settled ones' sum lies in.

    That range, from `low` to `high`, starts as the difference of the bases. It is as wide as rounding allows.
    """

    def __init__(self, grid: Grid, forms: tuple[NormalForm, NormalForm]) -> None:
        self.grid, self.forms, self.difference = grid, forms, difference_of(grid, forms)
        self.is_additive = forms[0].outputs.is_additive
        self.is_open = np.ones(len(self.difference.output), dtype=np.bool_)
        self.rows_that_differ: list[Ints] = []
        self.most_steps = _SPARE_STEPS + _STEPS_PER_NODE * len(self.difference.terms.values)
        first, second = forms[0].outputs.base, forms[1].outputs.base
        # A base score that a format keeps in float32 before the link's inverse is off by this much.
        slack = ROUNDING * (abs(first) + abs(second) + (2 if forms[0].outputs.steps else 0))
        self.low: Floats = first - second - slack
        self.high: Floats = first - second + slack

    def pairs(self, clusters: Ints, shift: int = 0) -> Ints:
        """Shape (pairs, 2): in each cluster, the first model's i-th open term and the second's (i +
        shift)-th.

        `clusters` has a number for each term, such as its output.
        """
        sides = []
        for on_side in (~self.difference.is_second, self.difference.is_second):
            terms = np.flatnonzero(self.is_open & on_side)
            sides.append(terms[np.argsort(clusters[terms], kind="stable")])
        first, second = clusters[sides[0]], clusters[sides[1]]
        start, own_start = np.searchsorted(second, first), np.searchsorted(first, first)
        count = np.searchsorted(second, first, side="right") - start
        own_count = np.searchsorted(first, first, side="right") - own_start
        rank = (np.arange(len(first)) - own_start + shift) % np.maximum(count, own_count)
        return np.column_stack([sides[0][rank < count], sides[1][(start + rank)[rank < count]]])

    def settle(self, groups: Ints, width: int = 1) -> GroupSums:
        """Settle each group of terms whose sum is constant.

        With `width`, a term stands for so many in a row.
        """
        sums = add_up(
            self.grid, self.difference.trees, self.difference.terms, groups, self.most_steps, width=width
        )
        outputs = self.difference.output[groups[:, :1]] + np.arange(width)
        closes = sums.is_constant
        if self.is_additive:
            np.add.at(self.low, outputs[closes], sums.highest[closes])
            np.add.at(self.high, outputs[closes], sums.lowest[closes])
        else:
            # A median or an extreme needs the trees to be equal one by one, base score and vote included.
            is_zero = (sums.highest + self.low[outputs] <= 0) & (sums.lowest + self.high[outputs] >= 0)
            votes = self.difference.vote[groups]
            closes &= is_zero.all(axis=1) & (votes[:, 0] == votes[:, -1]) & (groups.shape[1] == 2)
        self.is_open[groups[closes][:, :, None] + np.arange(width)] = False
        return sums

    def settle_whole_trees(self) -> None:
        """Where both models have vector leaves, settle pairs of trees for all their outputs in one walk."""
        width = len(self.low)
        if width > 1 and all(form.value.shape[1] == width for form in self.forms):
            pairs = self.pairs(self.difference.output)
            self.settle(pairs[self.difference.output[pairs[:, 0]] == 0], width)

    def settle_constants(self) -> None:
        """Settle the trees with one value, which are padding or a base score and would put the others out of
        step.
        """
        self.settle(np.flatnonzero(self.is_open & self.difference.has_one_value)[:, None])

    def settle_remainders(self) -> Flags:
        """Try all the open terms of an output together. Returns for each output whether their sum varies."""
        varies = np.zeros(len(self.low), dtype=np.bool_)
        remainders = self._remainders() if self.is_additive else []
        self.most_steps = _SPARE_STEPS // max(len(remainders), 1)
        for terms in remainders:
            sums = self.settle(terms[None, :])
            varies[self.difference.output[terms[0]]] = sums.varies[0]
            if not sums.varies[0] and not sums.finished[0] and not self.difference.terms.formula.any():
                self._settle_by_bounds(terms, Budget(work=_BOUNDING_WORK / len(remainders)))
        return varies

    def _settle_by_bounds(self, terms: Ints, budget: Budget) -> None:
        """Settle many terms at once, if the search shows that their sum stays within rounding of a
        constant."""
        difference, (first, second) = self.difference, (model.trees for model in self.grid.models)
        offsets, every = np.append(first.roots, second.offsets + first.n_nodes), difference.terms
        values, slack = np.zeros(len(difference.trees.left)), 0.0
        for term in terms.tolist():
            nodes = np.arange(*offsets[difference.tree[term] :][:2])
            leaves = nodes[difference.trees.left[nodes] < 0]
            own = every.values[every.start[term] + every.stride[term] * leaves]
            values[leaves] += own
            # One wild leaf must not excuse a difference elsewhere.
            slack += ROUNDING * min(abs(own).max(), _WILD_LEAF * np.median(abs(own)))
        total = sum_of_two(self.grid, difference.trees, values, 0.0)
        constant = total.at(self.grid.middle_rows(1)[0])
        for signed, level in ((total, constant), (-total, -constant)):
            row, is_ruled_out = exceeds(self.grid, difference.trees, signed, level + slack, budget)
            if not is_ruled_out:
                if row is not None:
                    self.rows_that_differ.append(row[None])
                return
        self.low[difference.output[terms[0]]] += constant - slack
        self.high[difference.output[terms[0]]] += constant + slack
        self.is_open[terms] = False

    def cancels_out(self) -> bool:
        """Whether the settled terms leave the scores alone. A softmax ignores what all outputs share."""
        if not self.is_additive:
            return bool(np.isin(np.flatnonzero(self.low * self.high > 0), self.difference.output).all())
        if self.forms[0].outputs.has_link("softmax"):
            return bool(self.low.max() <= self.high.min())
        return bool(self.low.max() <= 0 <= self.high.min())

    def witnesses(self) -> Ints:
        """Rows at which the open terms are highest and lowest: in pairs, alone, and all of an output
        together.
        """
        pairs, alone = self.pairs(self.difference.output), np.flatnonzero(self.is_open)[:, None]
        batches = [
            pairs[:_MOST_WITNESSES],
            alone[:_MOST_WITNESSES],
            *(one[None] for one in self._remainders()[:_MOST_WITNESSES]),
        ]
        trees, terms, rows = self.difference.trees, self.difference.terms, list(self.rows_that_differ)
        for groups in batches:
            budget = (
                _SPARE_STEPS + _STEPS_PER_NODE * len(trees.left) if groups.shape[1] <= 2 else self.most_steps
            )
            sums = add_up(self.grid, trees, terms, groups, budget, patience=_PATIENCE)
            rows += [sums.at_highest, sums.at_lowest]
        return np.concatenate(rows)

    def _remainders(self) -> list[Ints]:
        """The open terms of each output that has any."""
        terms = np.flatnonzero(self.is_open)
        terms = terms[np.argsort(self.difference.output[terms], kind="stable")]
        return np.split(terms, _starts_of_groups(self.difference.output[terms])) if len(terms) else []


def _lookalikes(grid: Grid, difference: Difference, is_open: Flags) -> Ints:
    """Number the open terms so that those which vary alike over a sample of rows share a number.

    This only proposes pairs, for trees that are in another order. The search decides.
    """
    random = np.random.default_rng(0)
    cells, (a, b) = random.integers(grid.n_cells, size=(_SAMPLE_ROWS, len(grid))), grid.models
    first, second = (
        one.predictor.leaves(with_derived(grid.rows(cells, side), one.features))
        for side, one in enumerate((a, b))
    )
    chosen, terms = np.flatnonzero(is_open), difference.terms
    is_second, output = difference.is_second[chosen], difference.output[chosen]
    leaves = np.hstack([first, second.astype(np.int64) + a.trees.n_nodes])[:, difference.tree[chosen]]
    values = difference.terms.values[terms.start[chosen] + terms.stride[chosen] * leaves]
    # A term's key is a random weighted sum of its values, so terms that vary alike have all but equal keys.
    weights = random.standard_normal(_SAMPLE_ROWS)
    weights -= weights.mean()  # So that a constant makes no difference.
    keys = np.where(is_second, -1, 1) * (weights @ values)
    slack = 2 * ROUNDING * (abs(weights) @ abs(values))

    # Terms of one output are in one cluster as long as the ranges around their keys overlap.
    order = np.lexsort([keys - slack, output])
    reach = np.concatenate(
        [
            np.maximum.accumulate(one)
            for one in np.split((keys + slack)[order], _starts_of_groups(output[order]))
        ]
    )
    is_apart = ((keys - slack)[order][1:] > reach[:-1]) | (np.diff(output[order]) > 0)
    clusters = np.full(len(is_open), -1)
    clusters[chosen[order]] = np.concatenate([[0], np.cumsum(is_apart)])[: len(chosen)]
    return clusters


def _starts_of_groups(values: Ints) -> Ints:
    """The positions at which sorted values change."""
    return 1 + np.flatnonzero(np.diff(values))
