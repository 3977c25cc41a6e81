"""A tree, a forest or gradient boosting, as a model of the slots of its feature vector."""

import re
from typing import Any

import numpy as np

from treedump.errors import damaged_file, unknown_part
from treedump.model import Model
from treedump.parsers.ragged import Ragged, counting, refuse_trees
from treedump.parsers.spark.saved import SparkStage, SparkTable
from treedump.schema import (
    Argmax,
    Categories,
    CategorySets,
    ClassThresholds,
    Decision,
    Features,
    Flags,
    Floats,
    Ints,
    Outputs,
    Provenance,
    Threshold,
    Training,
    Trees,
    build_trees,
    link_steps,
)
from treedump.schema.arrays import index_among, offsets_of, owners_of
from treedump.schema.limits import MAX_OUTPUTS, check_expansion, check_limit
from treedump.schema.proportions import ratio

_BYTES_PER_CODE = 100
TREE_MODEL = re.compile(r"(DecisionTree|RandomForest|GBT)(Classification|Regression)Model")

_COLUMNS = frozenset(
    {"treeID", "id", "prediction", "impurity", "impurityStats", "rawCount", "gain", "leftChild", "rightChild"}
    | {"split.featureIndex", "split.leftCategoriesOrThreshold", "split.numCategories"}
)
# Besides the names of columns, and `thresholds`, these serve only training.
_PARAMETERS = re.compile(
    r"\w+Col|thresholds|bootstrap|cacheNodeIds|checkpointInterval|featureSubsetStrategy|impurity|lossType"
    r"|max(Bins|Depth|Iter|MemoryInMB)|min(InfoGain|InstancesPerNode|WeightFractionPerNode)|numTrees|seed"
    r"|stepSize|subsamplingRate|validationTol|pruneTree|intermediateStorageLevel"
)
_TREE_COLUMN, _WEIGHT_COLUMN = 0, 2  # In `treesMetadata`.
_REGRESSION_STATISTICS, _WEIGHT = 3, 0  # The weight, the sum and the sum of squares.


def read_tree_model(stage: SparkStage) -> Model:
    """Return the model in a stage that holds trees. Its features are the slots of its input vector."""
    if unknown := [name for name in stage.params.state if not _PARAMETERS.fullmatch(name)]:
        raise unknown_part(f"its {stage.name} has the unknown parameter {unknown[0]!r:.60}")
    is_boosted, classifies = stage.name.startswith("GBT"), "Classification" in stage.name
    n_classes = 0 if not classifies else 2 if is_boosted else stage.metadata.num_classes
    check_limit("classes", n_classes, MAX_OUTPUTS)
    loss = stage.params.text("lossType" if is_boosted else "impurity", None)
    if is_boosted and classifies and (loss or "logistic").lower() != "logistic":
        raise unknown_part(f"its lossType is {loss!r:.40}")
    trees = _trees(stage, n_shares=n_classes if classifies and not is_boosted else None)
    outputs = Outputs(
        base=np.zeros(trees.width),
        aggregation="sum" if is_boosted else "mean",
        steps=link_steps("sigmoid", 2) if is_boosted and classifies else (),
        decision=_decision(stage, trees) if classifies else Argmax(),
        classes=(tuple(range(n_classes)),) if classifies else (),
        placeholder_classes=classifies,
    )
    is_pooled = is_boosted and stage.version >= (3,)
    meaning = "all the trees' gain" if is_pooled else "each tree's gain, averaged over the trees"
    categories = dict.fromkeys(trees.set_features, Categories())
    return Model(
        trees=trees,
        features=Features(count=stage.metadata.num_features, categories=categories),
        outputs=outputs,
        provenance=Provenance(
            library="Spark ML",
            format="folder",
            version=stage.metadata.spark_version[:40] or None,
            estimator=stage.name,
            objective=loss,
            default_importance="impurity",
            default_importance_note=f"Spark's featureImportances is impurity: a share of {meaning}.",
        ),
        training=Training(
            cover_unit="weighted rows",
            gain_unit=f"decrease in {loss if classifies and not is_boosted else 'squared_error'}",
            impurity_rule="pooled" if is_pooled else "per_tree",
        ),
    )


def _trees(stage: SparkStage, n_shares: int | None) -> Trees:
    """Return a stage's trees.

    `n_shares` is the number of classes if nodes count the rows of each, else None.
    """
    table, is_lone = stage.table(), stage.name.startswith("DecisionTree")
    if unknown := sorted(set(table.columns.column_names) - _COLUMNS):
        raise unknown_part(f"its nodes have the unknown field {unknown[0]!r:.60}")
    weight = np.ones(1) if is_lone else _weights(stage)
    node = table.numbers("id", int)
    tree = np.zeros_like(node) if is_lone else table.numbers("treeID", int)
    if not len(node) or tree.min() < 0 or tree.max() >= len(weight):
        raise damaged_file(f"its nodes are not those of {len(weight):,} trees")
    sizes, order = np.bincount(tree, minlength=len(weight)), np.lexsort([node, tree])
    refuse_trees(node[order] != counting(sizes), lambda _: "some of its nodes are missing", tree[order])
    statistics, width = table.lists("impurityStats"), _REGRESSION_STATISTICS if n_shares is None else n_shares
    refuse_trees(statistics.sizes != width, lambda _: f"a node does not have {width} statistics", tree)
    sums = statistics.values.reshape(len(node), width)
    cover = sums[:, _WEIGHT] if n_shares is None else sums.sum(axis=1)
    splits, sets = _splits(table, tree)
    nodes: dict[str, Any] = splits | {
        "cover": cover,
        "gain": table.numbers("gain") * cover,
        "impurity": table.numbers("impurity"),
    }
    nodes["value"] = table.numbers("prediction") if n_shares is None else ratio(sums, cover[:, None])
    if "rawCount" in table.columns.column_names:
        nodes["count"] = table.numbers("rawCount")
    nodes = {name: values[order] for name, values in nodes.items()}
    is_boosted = stage.name.startswith("GBT")
    return build_trees(
        precision="float64",
        sizes=sizes,
        sets=sets,
        weight=weight if is_boosted else None,  # A forest's are all 1, and prediction does not read them.
        round=None if is_boosted else np.zeros(len(sizes), dtype=int),
        class_shares=None if n_shares is None else nodes["value"],
        **nodes,
    )


def _weights(stage: SparkStage) -> Floats:
    """Return each tree's weight. Releases name the columns differently, so they are read by position."""
    table = stage.table("treesMetadata")
    tree, weight = table.numbers(_TREE_COLUMN, int), table.numbers(_WEIGHT_COLUMN)
    if len(tree) != stage.metadata.num_trees or (np.sort(tree) != np.arange(len(tree))).any():
        raise damaged_file(f"it does not have a weight for each of its {stage.metadata.num_trees:,} trees")
    return np.asarray(weight[tree.argsort()])


def _splits(table: SparkTable, tree: Ints) -> tuple[dict[str, Any], CategorySets | None]:
    """Return the fields of `Trees` that route rows, and the category sets.

    Spark tests the smaller side of a category split, so any other value, NaN too, takes the larger.
    """
    left, right = table.numbers("leftChild", int), table.numbers("rightChild", int)
    tests, n_codes = table.lists("split.leftCategoriesOrThreshold"), table.numbers("split.numCategories", int)
    is_number, is_set = (left != -1) & (n_codes == -1), (left != -1) & (n_codes != -1)
    refuse_trees(is_number & (tests.sizes != 1), lambda _: "a split has no threshold", tree)
    refuse_trees(is_set & (n_codes < tests.sizes), lambda _: "a split lists more codes than there are", tree)
    threshold = np.full(len(left), np.nan)
    threshold[is_number] = tests.values[offsets_of(tests.sizes)[:-1][is_number]]
    is_turned = is_set & (tests.sizes > n_codes // 2)
    arrays = {
        "left": np.where(is_turned, right, left),
        "right": np.where(is_turned, left, right),
        "feature": table.numbers("split.featureIndex", int),
        "threshold": threshold,
        "missing_left": np.zeros(len(left), dtype=bool),
        "category_set": index_among(is_set),
    }
    return arrays, _smaller_sides(tests, n_codes, is_set, is_turned) if is_set.any() else None


def _smaller_sides(tests: Ragged, n_codes: Ints, is_set: Flags, is_turned: Flags) -> CategorySets:
    """Return each category split's set: the codes that it lists or, where `is_turned`, all the others."""
    owner = owners_of(offsets_of(tests.sizes))
    owner, codes = owner[is_set[owner]], tests.values[is_set[owner]]
    if not ((codes >= 0) & (codes < n_codes[owner]) & (codes % 1 == 0)).all():
        raise damaged_file("a split lists a code that its feature does not have")
    check_expansion("its category sets", _BYTES_PER_CODE * len(codes))
    # A turned split has a flag for each code, of which the unlisted ones stay set.
    n_flags, is_kept = np.where(is_turned, n_codes, 0), ~is_turned[owner]
    is_unlisted = np.ones(n_flags.sum(), dtype=bool)
    is_unlisted[offsets_of(n_flags)[owner[~is_kept]] + codes[~is_kept].astype(np.intp)] = False
    owners = np.append(owner[is_kept], owners_of(offsets_of(n_flags))[is_unlisted])
    members = np.append(codes[is_kept], counting(n_flags)[is_unlisted])
    return CategorySets.gathered(index_among(is_set)[owners], members, int(is_set.sum()))


def _decision(stage: SparkStage, trees: Trees) -> Decision:
    """Return the rule that chooses a label.

    The thresholds of two classes become one, unless rounding would then change the label of some leaf.
    """
    if (given := stage.params.array("thresholds", default=None)) is None:
        return Argmax()
    by_class = ClassThresholds(tuple(given.astype(float).tolist()))
    shares = np.empty((0, 2)) if trees.class_shares is None else trees.class_shares[trees.leaves]
    if len(given) != 2 or shares.shape[1] != 2 or not given.min() > 0:
        return by_class
    single = Threshold(float(given[1] / given.sum()))
    return single if np.array_equal(single.winners(shares), by_class.winners(shares)) else by_class
