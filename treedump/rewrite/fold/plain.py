"""Move a model's own way of reading a feature into a derived feature, so that models can share inputs."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from treedump.model import Model
from treedump.rewrite.fold.deriving import Feed, Numbering
from treedump.schema.build import rebuild_trees
from treedump.schema.features import Features
from treedump.schema.thresholds import widen
from treedump.schema.transforms import TO_FLOAT32, Computation, reading
from treedump.schema.trees import Trees


def read_plainly(model: Model, chains: Mapping[int, tuple[Computation, ...]]) -> Model:
    """The model with float64 trees, and with no marker, fill or rounding on the inputs in `chains`.

    Such an input goes through its chain, and then through its old reading. With empty chains the scores stay
    as they were. A `Lookup` in a chain can turn the codes of another list of labels into this model's.
    """
    trees, features = model.trees, model.features
    is_narrow = trees.precision == "float32"
    exact = _read_by_value(trees, features)
    used = {*trees.used_features.tolist(), *exact}
    # A rounding follows the cast to float32, so it cannot stay with an input that is read as float64.
    rounded = [at for at, one in features.categories.items() if is_narrow and one.rounding != "exact"]
    chains = dict.fromkeys(rounded, ()) | dict(chains)

    def feed(feature: int) -> Feed:
        chain: tuple[Computation, ...] = (TO_FLOAT32,) if is_narrow else ()
        if feature in chains:
            chain = chains[feature] + reading(features.domain(feature), trees.precision)
        # A widened threshold does the work of a cast, and codes are the same in both precisions.
        can_skip_cast = feature not in exact or features.labels(feature) is not None
        is_idle = feature not in used or (chain == (TO_FLOAT32,) and can_skip_cast)
        return Feed(features.name(feature), feature, () if is_idle else chain)

    numbering = Numbering(features.count)
    holders = numbering.compute([feed(feature) for feature in range(features.count)])
    for derivation in features.derived:
        numbering.keep(derivation, [holders[source] for source in derivation.sources])
        holders += numbering.compute([feed(len(holders) + at) for at in range(len(derivation.names))])
    holder, encoding = np.array(holders), features.encoding
    return replace(
        model,
        trees=rebuild_trees(
            trees,
            precision="float64",
            feature=holder[trees.feature],
            threshold=widen(trees.threshold) if is_narrow else trees.threshold,
            linear=trees.linear and replace(trees.linear, feature=holder[trees.linear.feature]),
        ),
        features=replace(
            _without_reading(features, chains.keys()),
            encoding=encoding and replace(encoding, feature=holder[encoding.feature]),
            refused={numbering.number(at): ranges for at, ranges in features.refused.items()},
            derived=numbering.finished(features.all_names()),
        ),
        members=(),
    )


def _read_by_value(trees: Trees, features: Features) -> set[int]:
    """The features that something other than a threshold reads."""
    found = {source for derivation in features.derived for source in derivation.sources}
    found.update(trees.set_features)
    if trees.linear is not None:
        found.update(trees.linear.feature.tolist())
    return found


def _without_reading(features: Features, inputs: Collection[int]) -> Features:
    rejects_missing = features.rejects_missing
    if rejects_missing is not None:
        rejects_missing = rejects_missing.copy()
        rejects_missing[[at for at in inputs if at in features.fills]] = False
    plain = {
        at: replace(one, rounding="exact", unseen="other" if one.unseen == "missing" else one.unseen)
        for at, one in features.categories.items()
        if at in inputs
    }
    return replace(
        features,
        categories={**features.categories, **plain},
        missing_markers={at: one for at, one in features.missing_markers.items() if at not in inputs},
        fills={at: one for at, one in features.fills.items() if at not in inputs},
        rejects_missing=rejects_missing,
    )
