"""The notes of a conversion, found by comparing the written file's model (the `copy`) with its source."""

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
_MOST_NEEDED = 60
_STATISTICS = {
    "gain": "gains",
    "cover": "covers",
    "count": "row counts",
    "impurity": "impurities",
    "class_shares": "the nodes' class shares",
    "seed": "bootstrap seeds",
}


def dropped(source: Model, copy: Model) -> Iterator[str]:
    """Phrases for what the source holds and the copy does not."""
    for name, words in _STATISTICS.items():
        if getattr(source.trees, name) is not None and getattr(copy.trees, name) is None:
            yield words
    classes = source.outputs.classes
    if classes and not source.outputs.placeholder_classes and classes != copy.outputs.classes:
        yield f"class labels (the classes are, in order, {needed(source.outputs.score_names)})"
    if source.features.encoding is not None:
        yield "the preprocessing as separate steps (its effect is folded into the splits)"
    if (source.training.rounds_in_file or 0) > source.trees.round.max() + 1:
        yield "the rounds after the best one"
    if source.outputs.calibration and not copy.outputs.calibration:
        yield "the calibrated probabilities, which are a further output beside the scores"
    if source.members:
        yield "the separate members, which are merged into one ensemble"
    if source.training.monotone and not copy.training.monotone:
        yield "the monotone constraints, as a setting"
    yield "the training settings, so do not train it further"


def differences(
    source: Model, copy: Model, *, takes: Literal["labels", "codes", "columns"] = "labels"
) -> Iterator[str]:
    """Notes on how the file must be used, and on where it behaves unlike its source.

    `takes` is how the file's runtime takes a categorical feature: as "labels" in a category column; only as
    "codes", though the file lists the labels; or as the caller's own "columns", which the file encodes.
    """
    yield from _about_inputs(source, copy)
    if takes != "columns" or source.features.unplaced_labels:
        yield from _about_categories(source, copy, takes_labels=takes != "codes")
    yield from _about_outputs(source, copy)
    yield from _about_statistics(source, copy)


def about_computing(model: Model) -> Iterator[str]:
    """Notes for a file that computes the model's preprocessing itself, as SQL and ONNX do."""
    if model.features.scalings:
        yield (
            "It scales numbers in float64. The source scales float32 columns in float32, "
            "so a float32 row within rounding of a threshold may go the other way."
        )
    if derived_names(model.trees, model.features):
        yield (
            "It computes derived features with its own rounding, "
            "so a row within the last digit of a threshold on one may go the other way."
        )
    if model.outputs.calibration:
        yield "It gives the source's scores, but not its separate calibrated probabilities."
    if blocker := model.blocker("label"):
        yield f"It gives the source's scores, but no labels: {blocker.reason}"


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
            f"columns, in this order: {needed(before.all_names())}. For another layout, give "
            "--feature-names (feature_names= in load)."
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
        yield f"The source reads an absent entry of a sparse matrix as {was}, but the file reads it as {now}."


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
    """A note that tells the user which code to give for each of a feature's labels."""
    return f"Give {name!r} as a code: {_codes(labels, has_unseen)}."


def _codes(labels: tuple[Label, ...], has_unseen: bool) -> str:
    codes = needed(f"{code} for {label!r}" for code, label in enumerate(labels))
    return f"{codes}; and -1 for any other label" if has_unseen else codes


def _about_outputs(source: Model, copy: Model) -> Iterator[str]:
    before, after = source.outputs, copy.outputs
    if before.classes and not after.classes:
        yield "The file is a regressor whose outputs are the probabilities of the classes."
    if after.classes and not before.classes:
        yield "The file is a classifier, whose probabilities are the source's scores."
    if before.decision != after.decision:
        if rule := decision_text(before):
            yield f"The file does not hold the rule for labels, so apply it to the scores yourself. {rule}"
        elif before.classes and after.classes:
            yield "Where classes tie exactly, the file may predict another of them than the source does."
    if blocker := source.blocker("label"):
        yield f"Its scores are the source's, but its labels may not be: {blocker.reason}"
    if before.plain_link is None:
        yield "Raw outputs and SHAP values are on another scale, as the output steps are now in the leaves."
    elif link_of(before).scale != link_of(after).scale:
        yield "Raw outputs and SHAP values are on another scale, as the link's factor is now in the leaves."


def _about_statistics(source: Model, copy: Model) -> Iterator[str]:
    before, after = source.trees, copy.trees
    n_copies = before.width // after.width if after.width < before.width else 1
    n_copies *= copy.outputs.count // source.outputs.count if after.width == 1 else 1
    if n_copies > 1:
        yield f"Each tree became {n_copies:,}, one per output, which multiplies split counts and covers."
    if len(after.splits) > n_copies * len(before.splits):
        yield (
            "Splits that the format lacks each became several, over copies of their subtrees. "
            "Total gain and cover stay the same, but split counts grow and SHAP values can shift."
        )
    has_gains = before.gain is not None and after.gain is not None
    if has_gains and source.training.gain_unit != copy.training.gain_unit:
        yield "Gains keep the source's scale, so they cannot be compared with this library's own."


def some(items: Iterable[str], most: int = MOST_LISTED) -> str:
    """The first few items as a list in a sentence, with a count of the rest."""
    return listed(list(items), most=most)


def needed(items: Iterable[str]) -> str:
    """A list without which the file cannot be used, such as its columns. Only a very long one is cut."""
    return some(items, _MOST_NEEDED)
