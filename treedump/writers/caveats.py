"""What any conversion can change, found by holding the file, as it reads back, against its source."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from treedump.data.spellings import as_number
from treedump.model import Model
from treedump.rewrite.leaves import link_of
from treedump.rewrite.sets import labelled
from treedump.schema import Label
from treedump.schema.describe import decision_text, derived_names
from treedump.text import listed

MOST_LISTED = 12
_STATISTICS = {
    "gain": "gains",
    "cover": "covers",
    "count": "row counts",
    "impurity": "impurities",
    "class_shares": "the nodes' class shares",
    "seed": "bootstrap seeds",
}


def dropped(source: Model, copy: Model) -> Iterator[str]:
    for name, words in _STATISTICS.items():
        if getattr(source.trees, name) is not None and getattr(copy.trees, name) is None:
            yield words
    classes = source.outputs.classes
    if classes and not source.outputs.placeholder_classes and classes != copy.outputs.classes:
        yield f"class labels (the classes are, in order, {some(source.outputs.score_names)})"
    if source.features.encoding is not None:
        yield "the preprocessing steps, which are folded into the splits"
    if (source.training.rounds_in_file or 0) > source.trees.round.max() + 1:
        yield "the rounds after the best one"
    if source.outputs.calibration and not copy.outputs.calibration:
        yield "the calibrated probabilities, which are a further output beside the scores"
    if source.members:
        yield "the division into members"
    if source.training.monotone and not copy.training.monotone:
        yield "the declared monotone directions"
    yield "the training settings, so it is not for further training"


def differences(
    source: Model, copy: Model, *, takes: Literal["labels", "codes", "columns"] = "labels"
) -> Iterator[str]:
    """Sentences on what a user of the file must know.

    A format that keeps lists of labels, but whose runtimes take only codes, `takes` "codes". One that
    encodes the caller's columns itself takes "columns".
    """
    yield from _about_inputs(source, copy)
    if takes != "columns" or source.features.unplaced_labels:
        yield from _about_categories(source, copy, takes_labels=takes != "codes")
    yield from _about_outputs(source, copy)
    yield from _about_statistics(source, copy)


def about_computing(model: Model) -> Iterator[str]:
    """Sentences for a file that computes the model's preprocessing itself."""
    if model.features.scalings:
        yield "It scales numbers in float64, as the source does for float64 columns and not for float32 ones."
    if derived_names(model.trees, model.features):
        yield (
            "It computes derived features with its own rounding, "
            "so a row within the last digit of a threshold on one may go the other way."
        )
    if model.outputs.calibration:
        yield "It gives the scores, and not the source's further, calibrated output."
    if blocker := model.blocker("label"):
        yield f"It gives the source's scores, and no labels: {blocker.reason}"


def numeral_labels(
    model: Model, counts: Callable[[str], bool] = lambda label: True
) -> dict[str, tuple[str, str]]:
    """By feature name, a text label that spells a number, and a spelling of that number that is no label.

    Such a pair, like "12" and "12.0", is where an engine's matching of labels can surprise its user. Only
    labels for which `counts` is true are looked at.
    """
    found = {}
    for feature in model.used_inputs.tolist():
        known = model.features.categories.get(feature)
        if known is None or known.hashed:
            continue
        texts = (label for label in known.labels or () if isinstance(label, str) and counts(label))
        pairs = ((label, other) for label in texts for other in _respelled(label))
        if pair := next((pair for pair in pairs if pair[1] not in known.codes), None):
            found[model.features.name(feature)] = pair
    return found


def _respelled(label: str) -> list[str]:
    """The usual ways to write the number that a label spells. Empty if it spells none."""
    if (number := as_number(label)) is None:
        return []
    return [f"{int(number)}.0", str(int(number))] if number % 1 == 0 else [repr(number), f"{number!r}0"]


def _about_inputs(source: Model, copy: Model) -> Iterator[str]:
    before, after = source.features, copy.features
    if before.has_real_names and after.has_real_names:
        pairs = zip(before.all_names(), after.all_names(), strict=True)
        if renamed := [f"{old!r} is now {new!r}" for old, new in pairs if old != new]:
            yield f"The format cannot hold some characters in names: {some(renamed)}."
    if not before.complete or not before.ordered:
        yield (
            f"The source names only the features that it uses, so the file takes just these {before.count:,} "
            f"columns, in this order: {some(before.all_names())}. Give --feature-names for your own layout."
        )
    domains = [(before.domain(one), after.domain(one)) for one in source.trees.used_features.tolist()]
    now_scored = {
        "missing values": any(new.accepts_blank and not old.accepts_blank for old, new in domains),
        "unseen labels": any(old.unseen == "error" and new.unseen != "error" for old, new in domains),
    }
    if refused := [kind for kind, is_scored in now_scored.items() if is_scored]:
        yield f"The source refuses {listed(refused)}. The file scores them, but those scores mean nothing."
    if before.sparse_is_missing != after.sparse_is_missing:
        was, now = ("zero", "missing") if after.sparse_is_missing else ("missing", "zero")
        yield f"An absent entry of a sparse matrix was {was} and is now {now}."


def _about_categories(source: Model, copy: Model, takes_labels: bool) -> Iterator[str]:
    before, after = source.features, copy.features
    for feature, known in sorted(before.categories.items()):
        name, labels, kept = repr(before.name(feature)), known.labels, after.labels(feature)
        is_text = any(isinstance(label, str) for label in labels or ())
        if labels is None or known.hashed:
            if before.arrays_hold_codes and not after.arrays_hold_codes and not before.unplaced_labels:
                yield f"Give {name} as its codes, not as a column of categories."
        elif (is_text and kept is None) or (kept and not takes_labels):
            yield give_as_code(before.name(feature), labels, known.unseen != "error")
        elif kept is None:
            yield f"Give {name} as plain numbers ({some(map(str, labels), 3)}), not as codes or categories."
        elif kept == tuple(range(len(kept))) or before.arrays_hold_codes == after.arrays_hold_codes:
            continue
        elif after.arrays_hold_codes:
            yield f"Give {name} as a column of categories, or in an array as a code: {_codes(kept, True)}."
        else:
            yield f"Give {name} as its labels, even in an array, where the source took their codes."
    if before.unplaced_labels and not (after.unplaced_labels or labelled(copy)):
        yield "Give categories as codes, as the source does not say which columns its labels are for."


def give_as_code(name: str, labels: tuple[Label, ...], has_unseen: bool) -> str:
    return f"Give {name!r} as a code: {_codes(labels, has_unseen)}."


def _codes(labels: tuple[Label, ...], has_unseen: bool) -> str:
    codes = some(f"{code} for {label!r}" for code, label in enumerate(labels))
    return f"{codes}; and -1 for any other label" if has_unseen else codes


def _about_outputs(source: Model, copy: Model) -> Iterator[str]:
    before, after = source.outputs, copy.outputs
    if before.classes and not after.classes:
        yield "It is a regressor whose outputs are the probabilities of the classes."
    if after.classes and not before.classes:
        yield "It is a classifier, whose probabilities are the scores."
    if before.decision != after.decision:
        if rule := decision_text(before):
            yield f"It holds the scores but not the decision, so make the labels yourself. {rule}"
        elif before.classes and after.classes:
            yield "Where two classes have exactly equal scores, it chooses the other label."
    if blocker := source.blocker("label"):
        yield f"Only its scores are the source's, not its labels: {blocker.reason}"
    if before.plain_link is None:
        yield "Raw outputs and SHAP values are on another scale, as the output steps are now in the leaves."
    elif link_of(before).scale != link_of(after).scale:
        yield "Raw outputs and SHAP values are on another scale, as the link's factor is now in the leaves."


def _about_statistics(source: Model, copy: Model) -> Iterator[str]:
    before, after = source.trees, copy.trees
    n_copies = before.width // after.width if after.width < before.width else 1
    n_copies *= copy.outputs.count // source.outputs.count if after.width == 1 else 1
    if n_copies > 1:
        yield f"Each tree became {n_copies}, one per output, which multiplies split counts and covers."
    if len(after.splits) > n_copies * len(before.splits):
        yield (
            "Some splits became several, over copies of their subtrees. Copies share their gain and cover, "
            "but split counts grow, and SHAP values can shift."
        )
    has_gains = before.gain is not None and after.gain is not None
    if has_gains and source.training.gain_unit != copy.training.gain_unit:
        yield "Gains are the source's own, and not on the scale of this library's."


def some(items: Iterable[str], most: int = MOST_LISTED) -> str:
    return listed(list(items), most=most)
