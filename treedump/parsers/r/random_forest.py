"""The package randomForest."""

import numpy as np

from treedump.errors import ModelFileError, damaged_file, unknown_part
from treedump.model import Model
from treedump.parsers.r.objects import RObject, whole
from treedump.parsers.r.splits import checked_features, factor_sets, factors, votes
from treedump.parsers.ragged import counting
from treedump.schema import (
    Argmax,
    Categories,
    ClassThresholds,
    Features,
    Floats,
    Outputs,
    Provenance,
    build_trees,
)
from treedump.schema.output_steps import Affine

_LEAF = -1


def read_random_forest(fit: RObject) -> Model:
    """Return a `randomForest` object's model. A classifier's scores are the shares of its votes."""
    forest, kind = fit["forest"], fit["type"].text()
    if not forest:
        raise ModelFileError(
            f"{fit.path} holds no trees: it was fitted with keep.forest = FALSE, or no target."
        )
    if kind not in ("classification", "regression"):
        raise unknown_part(f"its type is {kind!r:.40}")
    names = fit["importance"].axis_names(0) or fit["importance"].names
    is_masked = forest["ncat"].numbers(len(names) or None) > 1
    levels = dict(enumerate(forest["xlevels"].elements()[: len(is_masked)])) if forest["xlevels"] else {}
    categories = dict.fromkeys(np.flatnonzero(is_masked).tolist(), Categories()) | factors(levels, "error")

    sizes, status = forest["ndbigtree"].integers(), forest["nodestatus"].numbers()
    n_rows = len(status) // max(len(sizes), 1)
    if not len(sizes) or n_rows * len(sizes) != len(status) or sizes.min() < 1 or sizes.max() > n_rows:
        raise damaged_file("the sizes of its trees do not fit its nodes")
    tree_starts = np.repeat(np.arange(len(sizes)) * n_rows, sizes)
    rows = tree_starts + counting(sizes)

    def of_nodes(name: str) -> Floats:
        return np.asarray(forest[name].numbers(len(status))[rows])

    is_split, classes = status[rows] != _LEAF, fit["classes"].texts() if kind == "classification" else []
    if kind == "classification":
        treemap = forest["treemap"].numbers(2 * len(status))
        children = treemap[rows + tree_starts], treemap[rows + tree_starts + n_rows]
        value = votes(whole(of_nodes("nodepred"), "nodepred") - 1, ~is_split, len(classes))
    else:
        children, value = (of_nodes("leftDaughter"), of_nodes("rightDaughter")), of_nodes("nodepred")
    left, right = (np.where(is_split, whole(side, "a child") - 1, -1) for side in children)
    if (is_split & (left < 0)).any():
        raise damaged_file("a split has no left child")
    feature = checked_features(whole(of_nodes("bestvar"), "bestvar") - 1, is_split, len(is_masked))
    threshold = of_nodes("xbestsplit")
    category_set, sets = factor_sets(feature, threshold, is_split, is_masked, categories)
    trees = build_trees(
        precision="float64",
        sizes=sizes,
        left=left,
        right=right,
        feature=feature,
        threshold=threshold,
        missing_left=np.zeros(len(rows), dtype=bool),
        value=value,
        category_set=category_set,
        sets=sets,
        file_id=counting(sizes) + 1,
        round=np.zeros(len(sizes), dtype=int),
    )
    everywhere = np.ones(len(is_masked), dtype=bool)
    features = Features(
        count=len(is_masked),
        names=tuple(names) or None,
        categories=categories,
        rejects_missing=everywhere,
        rejects_infinity=everywhere,
    )
    provenance = Provenance(
        library="R",
        format="R",
        estimator="randomForest",
        objective=kind,
        stored_importances=_importances(fit["importance"], features.all_names()),
        default_importance="stored",
        default_importance_note="randomForest's importance is the type 'stored'; varUsed is 'weight'.",
    )
    return Model(trees=trees, features=features, outputs=_outputs(fit, classes), provenance=provenance)


def _outputs(fit: RObject, classes: list[str]) -> Outputs:
    if not classes:
        shift, scale = fit["coefs"].numbers(2).tolist() if fit["coefs"] else (0.0, 1.0)
        steps = (Affine(scale, shift),) if fit["coefs"] else ()
        return Outputs(base=np.zeros(1), aggregation="mean", steps=steps)
    cutoff = fit["forest"]["cutoff"].numbers(len(classes))
    return Outputs(
        base=np.zeros(len(classes)),
        aggregation="mean",
        classes=(tuple(classes),),
        decision=Argmax() if (cutoff == cutoff[0]).all() else ClassThresholds(tuple(cutoff.tolist())),
    )


def _importances(stored: RObject, names: list[str]) -> dict[str, dict[str, float]]:
    """Return each column of `importance` by its title. The last, which every forest has, comes first."""
    titles = stored.axis_names(1)
    if not titles or len(table := stored.matrix(len(titles))) != len(names):
        return {}
    columns = zip(titles[::-1], table.T[::-1].tolist(), strict=True)
    return {title: dict(zip(names, values, strict=True)) for title, values in columns}
