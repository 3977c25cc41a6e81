"""Decide whether two models score every input alike: by a proof, or by rows on which they do not.

The verdict is about every float64 value, missing and infinite ones too, and every label, unseen ones too,
except for what `exclusions` lists. Statistics such as gains and covers take no part in it. These are no
difference:

- in trees: their order, swapped children, extra splits with copied subtrees, constant trees, and vector
  leaves against a tree for each output;
- in arithmetic: where the base score, weights, averaging and the link's scale are kept. Leaves may differ by
  2**-23 of their summed sizes, which is float32 rounding. A larger change is "different" even if the rounding
  of the whole sum could hide it, and a note says so;
- in outputs: two classes in one output or in two, a classifier against a regressor of its probabilities, and
  class labels against a file that stores none.

Under a median, a minimum or a maximum, and for linear leaves, only equal trees are proved the same.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np

from treedump.comparison.exclusions import Exclusion, exclusions
from treedump.comparison.gaps import Gaps, score_gaps, telling_rows
from treedump.comparison.largest_gap import LargestGap, largest_gap
from treedump.comparison.reasons import decision_cause, input_notes, outline_cause, output_notes, tree_cause
from treedump.comparison.shared_grid import SharedGrid, shared_grid
from treedump.errors import UsageError
from treedump.model import Model
from treedump.schema import Floats, Ints, Label, Outputs, rebuild_trees
from treedump.schema.thresholds import Inputs
from treedump.solver.bounds import budget_of
from treedump.solver.equivalence import Proof, prove
from treedump.solver.normal_form import normal_forms
from treedump.text import counted

Verdict: TypeAlias = Literal["same", "different", "unknown"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    """Whether two models, A and B, are one. "same" is proved, and "different" comes with rows."""

    verdict: Verdict
    """One of "same", "different" and "unknown"."""
    reason: str
    """Why, in a sentence."""
    rows: list[dict[str, Label | None]] = field(default_factory=list)
    """Up to three rows that show a difference, with every feature by name."""
    scores: list[tuple[list[float], list[float]]] = field(default_factory=list)
    """A's and B's scores for each of `rows`."""
    notes: tuple[str, ...] = ()
    """How the models were matched, and which inputs the verdict leaves out."""
    left_out: tuple[Exclusion, ...] = ()
    """Those inputs, for programs."""


def compare(a: Model, b: Model, *, inputs: Inputs | None = None) -> Comparison:
    """Compare two models on every input that both accept, or on just the float32 or short decimal ones."""
    if inputs not in (None, *get_args(Inputs)):
        raise UsageError(f"inputs must be 'float32' or 'decimal', not {inputs!r}.")
    if a.blocker() or b.blocker():
        return _compare_blocked(a, b, inputs)
    shared = shared_grid(a, b, inputs)
    notes = (*input_notes(a, b, shared, inputs), *output_notes(a.outputs, b.outputs))
    if a.blocker("label") or b.blocker("label"):
        notes += ("A model's labels cannot be computed, so only the scores are compared.",)
    if not shared.grid.n_ordinary.all():
        return Comparison(
            verdict="unknown",
            reason="For some categorical feature, no label is accepted by both models.",
            notes=notes,
        )
    decided, left_out = _decide(a, b, shared), exclusions(shared)
    if decided.verdict != "different":  # A difference stands, whatever was left out.
        notes += tuple(
            f"Not compared: {one.text('the first model', 'the second model')}." for one in left_out
        )
    return replace(decided, notes=(*notes, *decided.notes), left_out=left_out)


def gap_between(
    a: Model, b: Model, inputs: Inputs | None, verdict: Verdict, seconds: float
) -> LargestGap | None:
    """The largest difference of any score. None if the scores cannot be computed, or do not correspond."""
    if a.blocker() or b.blocker() or not have_same_columns(a.outputs, b.outputs):
        return None
    budget, shared = budget_of(seconds), shared_grid(a, b, inputs)
    if not shared.grid.n_ordinary.all() or (shared.matching.is_guess and verdict != "same"):
        return None
    return largest_gap(shared, budget, is_same=verdict == "same")


def _decide(a: Model, b: Model, shared: SharedGrid) -> Comparison:
    if not have_same_columns(a.outputs, b.outputs):
        counts = [len(model.outputs.score_names) for model in (a, b)]
        reason = f"The first model gives {counted(counts[0], 'score')} for a row, and the second {counts[1]}."
        return _different(shared, telling_rows(shared, None, _any_row), reason)
    if _have_other_labels(a.outputs, b.outputs):
        # Any row will do, but one whose two labels differ is better.
        cells = telling_rows(shared, None, lambda *scores: 1e-9 + _label_gaps(a, b)(*scores))
        return _different(
            shared, cells, f"The classes are {a.classes} in the first model and {b.classes} in the second."
        )

    proof = prove(shared.grid, normal_forms(a, b))
    if proof and proof.holds:
        return _same_scores(a, b, shared)
    if shared.matching.is_guess:
        return Comparison(
            verdict="unknown",
            reason="The features cannot be matched: one file has no feature names, "
            "and the other no column order. "
            "Give the names with --feature-names (feature_names= in Python).",
        )
    cause = tree_cause(proof) if proof else outline_cause(a, b)
    proof = proof or Proof()
    if len(cells := telling_rows(shared, proof.witnesses, partial(score_gaps, rounded=(a, b)))):
        return _different(shared, cells, f"{cause}.")
    if proof.is_refuted and len(cells := telling_rows(shared, proof.witnesses, score_gaps)):
        note = "The scores are so close that a library which adds in float32 may give equal ones."
        return replace(_different(shared, cells, f"{cause}."), notes=(note,))
    return Comparison(
        verdict="unknown", reason=f"{cause}, but a search found no row that scores differently."
    )


def _same_scores(a: Model, b: Model, shared: SharedGrid) -> Comparison:
    """The verdict once the trees are proved equal. Category labels and the decision may still differ."""
    if reason := decision_cause(a.outputs, b.outputs):
        cells = telling_rows(shared, None, _label_gaps(a, b))
        return (
            _different(shared, cells, reason) if len(cells) else Comparison(verdict="unknown", reason=reason)
        )
    rules = [model.blocker("label") for model in (a, b)]
    if rules[0] and rules[1] and rules[0] != rules[1]:
        reason = f"The scores are the same, but the labels may differ. In the first model, {rules[0].reason}"
        return Comparison(verdict="unknown", reason=f"{reason} In the second, {rules[1].reason}")
    labels = [model.features.unplaced_labels for model in (a, b)]
    if all(labels) and labels[0] != labels[1]:
        reason = "The trees are the same on category codes, but the labels of those codes differ."
        return Comparison(verdict="unknown", reason=reason)
    reason = "Proved: the two models give every input the same scores, to within float32 rounding."
    return Comparison(verdict="same", reason=reason)


def _compare_blocked(a: Model, b: Model, inputs: Inputs | None) -> Comparison:
    """The verdict when a model cannot score rows, so that what was not read may hide a difference.

    It is "same" only for one file twice, or for two files that hold nothing but equal trees, such as XGBoost
    dumps.
    """
    bare = replace(a, blockers=()), replace(b, blockers=())
    is_one_file = a.provenance.sha256 is not None and a.provenance.sha256 == b.provenance.sha256
    first, second = map(_tree_by_tree, bare)
    grid = shared_grid(first, second, inputs).grid
    proof = prove(grid, normal_forms(first, second)) if grid.n_ordinary.all() else None
    is_same = proof is not None and proof.holds
    if is_same and is_one_file and a.blockers == b.blockers:
        return Comparison(verdict="same", reason="The two files have the same SHA-256.")
    if all(one.blockers and all(blocker.is_absent for blocker in one.blockers) for one in (a, b)):
        sums = compare(*bare, inputs=inputs)
        if is_same or sums.verdict == "different":
            note = "The files hold only trees. Their objectives and base scores are not compared."
            return replace(sums, notes=(note, *sums.notes))
    if is_same or compare(*bare, inputs=inputs).verdict == "same":
        found = "The trees are the same, but"
    else:
        found = f"{tree_cause(proof) if proof else 'The trees could not be matched'}, and"
    blocked = a if a.blocker() else b
    reason = f"{found} {blocked.provenance.source} cannot score rows: {blocked.blockers[0].reason}"
    return Comparison(verdict="unknown", reason=reason)


def _tree_by_tree(model: Model) -> Model:
    """The model with a raw output for each tree, since a dump may not say which class a tree is for."""
    trees = model.trees
    apart = rebuild_trees(trees, output=trees.width * np.arange(len(trees)), weight=None, class_shares=None)
    outputs = Outputs(base=np.zeros(trees.width * len(trees)))
    return replace(model, trees=apart, outputs=outputs, members=())


def _different(shared: SharedGrid, cells: Ints, reason: str) -> Comparison:
    scores = list(zip(*(one.tolist() for one in shared.scores(cells)), strict=True))
    return Comparison(verdict="different", reason=reason, rows=shared.examples(cells), scores=scores)


def have_same_columns(a: Outputs, b: Outputs) -> bool:
    """Whether the scores correspond. A regressor's one score may stand for a binary classifier's two."""
    is_lone_score = a.width == b.width == 1 and not (a.classes and b.classes)
    return is_lone_score or len(a.score_names) == len(b.score_names)


def _have_other_labels(a: Outputs, b: Outputs) -> bool:
    if not (a.classes and b.classes) or a.placeholder_classes or b.placeholder_classes:
        return False
    # Some formats keep every label as text.
    spelled = [[list(map(str, labels)) for labels in outputs.classes] for outputs in (a, b)]
    return a.classes != b.classes and spelled[0] != spelled[1]


def _any_row(first: Floats, second: Floats) -> Floats:
    return np.ones(len(first))


def _label_gaps(a: Model, b: Model) -> Gaps:
    """A function that gives 1 for each row whose labels differ, and otherwise 0."""

    def gaps(first: Floats, second: Floats) -> Floats:
        if a.blocker("label") or b.blocker("label"):
            return np.zeros(len(first))
        pairs = zip(a.outputs.labels(first).tolist(), b.outputs.labels(second).tolist(), strict=True)
        return np.array([one != other for one, other in pairs], dtype=np.float64)

    return gaps
