"""What a conversion changed, found by holding the file, as it reads back, against its source."""

from collections.abc import Iterable, Iterator
from typing import Any

from treedump.model import Model
from treedump.writers.sets import labelled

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
    yield from _about_outputs(source, copy)
    yield from _about_statistics(source, copy)


def _about_inputs(source: Model, copy: Model) -> Iterator[str]:
    before, after = source.features, copy.features
    if before.has_real_names and after.has_real_names:
        pairs = zip(before.all_names(), after.all_names(), strict=True)
        if renamed := [f"{old!r} is now {new!r}" for old, new in pairs if old != new]:
            yield f"The format cannot hold some characters in names: {_some(renamed)}."
    if not before.complete or not before.ordered:
        yield (
            f"The source names only the features that it uses, so the file takes just these {before.count:,} "
            f"columns, in this order: {_some(before.all_names())}. Give --feature-names for your own layout."
        )
    takes_codes = copy.provenance.library == "ONNX"
    for feature, labels in labelled(source).items():
        is_text = any(isinstance(label, str) for label in labels)
        has_labels = after.labels(feature) is not None
        if (takes_codes and has_labels) or (
            is_text and not has_labels and not before.categories[feature].hashed
        ):
            codes = _some(f"{code} for {label!r}" for code, label in enumerate(labels))
            others = "" if before.categories[feature].unseen == "error" else "; and -1 for any other label"
            yield f"Give {before.name(feature)!r} as a code: {codes}{others}."
        elif not is_text and not has_labels:
            yield f"Give {before.name(feature)!r} as plain numbers, not as a column of categories."
    if before.unplaced_labels and not (after.unplaced_labels or labelled(copy)):
        yield "Give categories as codes, as the source does not say which columns its labels are for."
    used = [feature for feature in source.trees.used_features.tolist() if feature not in before.fills]
    if (
        before.rejects_missing is not None
        and after.rejects_missing is None
        and before.rejects_missing[used].any()
    ):
        yield "The source refuses missing values; the file scores them, and those scores mean nothing."
    if before.sparse_is_missing != after.sparse_is_missing:
        meanings = ("zero", "missing") if after.sparse_is_missing else ("missing", "zero")
        yield "An absent entry of a sparse matrix was {} and is now {}.".format(*meanings)


def _about_outputs(source: Model, copy: Model) -> Iterator[str]:
    before, after = source.outputs, copy.outputs
    if before.classes and not after.classes:
        yield "It is a regressor whose outputs are the probabilities of the classes."
    if after.classes and not before.classes:
        yield "It is a classifier, whose probabilities are the scores."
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
    if copy.provenance.library == "LightGBM" and after.count is None:
        yield "LightGBM's own SHAP values need row counts, which the source lacks."


def _some(items: Iterable[str], most: int = 12) -> str:
    texts = list(items)
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
