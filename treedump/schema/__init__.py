"""The one description of a tree model that every parser fills and everything else reads."""

from treedump.schema.arrays import Flags, Floats, Ints
from treedump.schema.build import build_trees, rebuild_trees, select_trees
from treedump.schema.features import UNSEEN, Categories, Encoding, Features, Label
from treedump.schema.outputs import Aggregation, Link, Outputs
from treedump.schema.provenance import Blocker, Bootstrap, Drift, Provenance, Stage, Training
from treedump.schema.trees import CategorySets, LinearModels, Precision, Trees

__all__ = [
    "UNSEEN",
    "Aggregation",
    "Blocker",
    "Bootstrap",
    "Categories",
    "CategorySets",
    "Drift",
    "Encoding",
    "Features",
    "Flags",
    "Floats",
    "Ints",
    "Label",
    "LinearModels",
    "Link",
    "Outputs",
    "Precision",
    "Provenance",
    "Stage",
    "Training",
    "Trees",
    "build_trees",
    "rebuild_trees",
    "select_trees",
]
