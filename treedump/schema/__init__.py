"""The one description of a tree model that every parser fills and everything else reads."""

from treedump.schema.arrays import Flags, Floats, Ints
from treedump.schema.build import build_trees, rebuild_trees, select_trees
from treedump.schema.categories import UNSEEN, Categories, Label
from treedump.schema.decisions import Argmax, ClassThresholds, Decision, HighOutliers, Outliers, Threshold
from treedump.schema.features import Domain, Encoding, Features
from treedump.schema.links import LinkName
from treedump.schema.output_steps import link_steps
from treedump.schema.outputs import Aggregation, Outputs
from treedump.schema.provenance import Blocker, Bootstrap, Drift, Provenance, Stage, Training
from treedump.schema.trees import CategorySets, LinearModels, Precision, Trees
