"""What a conversion changed, found by holding the file, as it reads back, against its source."""

from collections.abc import Iterable, Iterator
from typing import Any

from treedump.model import Model
from treedump.rewrite.sets import labelled
from treedump.schema import Label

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
        yield f"class labels (the classes are, in order, {_some(source.outputs.score_names)})"
    if source.features.encoding is not None:
        yield "the preprocessing steps, which are folded into the splits"
    if (source.training.rounds_in_file or 0) > source.trees.round.max() + 1:
        yield "the rounds after the best one"
    if source.training.monotone and not copy.training.monotone:
        yield "the declared monotone directions"
    yield "the training settings, so it is not for further training"


def differences(source: Model, copy: Model, hints: dict[str, Any]) -> Iterator[str]:
    """Sentences on what a user of the file must know."""
    if hints:
        options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in hints.items())
        yield (
            "A dump holds no objective, base score, number of classes, labels or list of features. "
            f"Its leaves add up to the margin, base included; to predict, give {options}."
        )
    yield from _about_inputs(source, copy)
    yield from _about_categories(source, copy)
    yield from _about_outputs(source, copy)
    yield from _about_statistics(source, copy)
    if not hints:
        yield from _about_the_library(source, copy)


def _about_inputs(source: Model, copy: Model) -> Iterator[str]:
    before, after = source.features, copy.features
    if copy.provenance.library == "ONNX":
        yield (
            f"Its input, 'input', is a {copy.trees.precision} matrix of {after.count:,} columns: "
            f"{_some(after.all_names())}. "
            f"Its last output, 'scores', has the columns {_some(copy.outputs.score_names)}."
        )
    if before.has_real_names and after.has_real_names:
        pairs = zip(before.all_names(), after.all_names(), strict=True)
        if renamed := [f"{old!r} is now {new!r}" for old, new in pairs if old != new]:
            yield f"The format cannot hold some characters in names: {_some(renamed)}."
    if not before.complete or not before.ordered:
        yield (
            f"The source names only the features that it uses, so the file takes just these {before.count:,} "
            f"columns, in this order: {_some(before.all_names())}. Give --feature-names for your own layout."
        )
    used = [feature for feature in source.trees.used_features.tolist() if feature not in before.fills]
    if (
        before.rejects_missing is not None
        and after.rejects_missing is None
        and before.rejects_missing[used].any()
    ):
        yield "The source refuses missing values; the file scores them, and those scores mean nothing."


def _about_categories(source: Model, copy: Model) -> Iterator[str]:
    before, after, library = source.features, copy.features, copy.provenance.library
    for feature, known in sorted(before.categories.items()):
        name, labels, kept = repr(before.name(feature)), known.labels, after.labels(feature)
        is_text = any(isinstance(label, str) for label in labels or ())
        if labels is None or known.hashed:
            if before.arrays_hold_codes and not after.arrays_hold_codes and not before.unplaced_labels:
                yield f"Give {name} as its codes, not as a column of categories."
        elif (is_text and kept is None) or (kept and library == "ONNX"):
            yield f"Give {name} as a code: {_codes(labels, known.unseen != 'error')}."
        elif kept is None:
            yield f"Give {name} as plain numbers ({_some(map(str, labels), 3)}), not as codes or categories."
        elif kept == tuple(range(len(kept))) or before.arrays_hold_codes == after.arrays_hold_codes:
            continue
        elif after.arrays_hold_codes:
            yield f"Give {name} as a column of categories, or in an array as a code: {_codes(kept, True)}."
        else:
            yield f"Give {name} as its labels, even in an array, where the source took their codes."
    numbered = [one for one, labels in labelled(copy).items() if labels and not isinstance(labels[0], str)]
    if numbered and library == "XGBoost":
        names = _some(repr(before.name(one)) for one in numbered)
        yield f"In a category column, the labels of {names} must have the type int64."
    if before.unplaced_labels and not (after.unplaced_labels or labelled(copy)):
        yield "Give categories as codes, as the source does not say which columns its labels are for."


def _codes(labels: tuple[Label, ...], has_unseen: bool) -> str:
    codes = _some(f"{code} for {label!r}" for code, label in enumerate(labels))
    return codes + "; and -1 for any other label" * has_unseen


def _about_outputs(source: Model, copy: Model) -> Iterator[str]:
    before, after = source.outputs, copy.outputs
    if before.classes and not after.classes:
        yield "It is a regressor whose outputs are the probabilities of the classes."
    if after.classes and not before.classes:
        yield "It is a classifier, whose probabilities are the scores."
    if before.classes and after.classes and before.ties_to_last != after.ties_to_last:
        yield "Where two classes have exactly equal scores, it chooses the other label."
    if before.outlier_below is not None and after.outlier_below is None:
        yield f"It gives only scores. An outlier is a row that scores below {before.outlier_below!r}."
    if blocker := source.blocker("label"):
        yield f"Only its scores are the source's, not its labels: {blocker.reason}"
    if before.link_scale != after.link_scale:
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
    if (
        before.gain is not None
        and after.gain is not None
        and source.training.gain_unit != copy.training.gain_unit
    ):
        yield "Gains are the source's own, and not on the scale of this library's."


def _about_the_library(source: Model, copy: Model) -> Iterator[str]:
    """What the target's own library will do with the file. None opens a dump."""
    trees, library = copy.trees, copy.provenance.library
    if source.features.sparse_is_missing != copy.features.sparse_is_missing:
        meanings = ("zero", "missing") if copy.features.sparse_is_missing else ("missing", "zero")
        yield "An absent entry of a sparse matrix was {} and is now {}.".format(*meanings)
    if library == "LightGBM" and (trees.count is None or not trees.count.all()):
        yield "LightGBM's own SHAP values will not work: they need a count of rows in every node."
    if library == "LightGBM" and trees.gain is None:
        yield "LightGBM's own importances will be 0, as it counts only splits that have a gain."
    if library == "XGBoost" and trees.cover is None:
        yield "XGBoost's own SHAP values will not work: they need covers, which the source lacks."


def _some(items: Iterable[str], most: int = 12) -> str:
    texts = list(items)
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
