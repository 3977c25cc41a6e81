"""The algorithms that are made of H2O's own trees: GBM, random forests and isolation forests."""

from dataclasses import replace

import numpy as np

from treedump.errors import damaged_file
from treedump.model import Model
from treedump.parsers.h2o.description import Mojo
from treedump.parsers.h2o.tree_bytes import read_trees
from treedump.schema import Blocker, Floats, HighOutliers, LinkName, Outputs, Training, Trees, link_steps
from treedump.schema.output_steps import Affine, Mix, Normalize

LINKS: dict[str | None, LinkName] = {"identity": "identity", "logit": "sigmoid", "log": "exp"}
_TWO_CLASSES = ("bernoulli", "quasibinomial", "modified_huber")
# Files before 3.26 name only the distribution.
_LINK_OF_DISTRIBUTION: dict[str | None, str] = {
    **dict.fromkeys(("gaussian", "laplace", "quantile", "huber"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "log"),
    **dict.fromkeys(_TWO_CLASSES, "logit"),
}


def read_gbm(mojo: Mojo) -> Model:
    """Return a GBM, with a blocker if its distribution is unknown."""
    settings, trees = mojo.settings, read_trees(mojo)
    count, distribution = settings.n_trees_per_class, settings.distribution
    link = LINKS.get(settings.link_function or _LINK_OF_DISTRIBUTION.get(distribution))
    log_ratios = np.log(_class_ratios(mojo))
    if distribution == "multinomial" and count > 1:
        outputs = Outputs(base=log_ratios, steps=link_steps("softmax"))
    elif distribution == "multinomial" and mojo.classes:  # One tree's sum m stands for (m, -m).
        base = settings.init_f - np.diff(log_ratios) / 2
        outputs = Outputs(base=base, steps=link_steps("sigmoid", -2))
    elif link == "sigmoid" and distribution in _TWO_CLASSES and mojo.classes:
        outputs = Outputs(base=settings.init_f + np.diff(log_ratios), steps=link_steps(link))
    elif link is not None and not mojo.classes:
        outputs = Outputs(base=np.array([settings.init_f]), steps=link_steps(link))
    else:
        unknown = f"the distribution {distribution!r:.40} with the link {settings.link_function!r:.40}"
        model = _model(mojo, trees, Outputs(base=np.full(count, settings.init_f)))
        return replace(model, blockers=(Blocker("score", f"treedump does not know {unknown}."),))
    return _model(
        mojo, trees, replace(outputs, classes=mojo.classes, placeholder_classes=mojo.classes == ((0, 1),))
    )


def read_forest(mojo: Mojo) -> Model:
    """Return a random forest, or extremely randomised trees."""
    trees, count, ratios = read_trees(mojo), mojo.settings.n_trees_per_class, _class_ratios(mojo)
    outputs = Outputs(base=np.zeros(count), aggregation="mean", classes=mojo.classes)
    if outputs.is_binary:  # Its leaves hold the first class's probability.
        trees = replace(trees, value=1 - trees.value)
        balance = Mix(np.array([[-ratios[0], ratios[1]]]), np.array([ratios[0], 0]))
    else:
        balance = Mix(np.diag(ratios), np.zeros(len(ratios)))
    if (ratios != 1).any():
        outputs = replace(outputs, steps=(balance, Normalize("zero")))
    elif count > 1:
        outputs = replace(outputs, steps=(Normalize("zero"),))
    return _model(mojo, trees, outputs)


def read_isolation_forest(mojo: Mojo) -> Model:
    """Return an isolation forest. Its raw output is a row's mean path length, and a short one scores high."""
    settings = mojo.settings
    spread = settings.max_path_length - settings.min_path_length
    scale = (
        Affine(-settings.n_trees / spread, settings.max_path_length / spread) if spread > 0 else Affine(0, 1)
    )
    threshold = settings.default_threshold if settings.output_anomaly_flag else np.inf
    outputs = Outputs(base=np.zeros(1), aggregation="mean", steps=(scale,), decision=HighOutliers(threshold))
    trees = read_trees(mojo)
    model = _model(mojo, replace(trees, gain=None), outputs)  # Its trees were fitted to no target.
    if settings.output_anomaly_flag:
        return model
    reason = "it was trained without a contamination, so it has scores but no outlier labels."
    return replace(model, blockers=(Blocker("label", reason, is_absent=True),))


def _class_ratios(mojo: Mojo) -> Floats:
    """What each class's probability is multiplied by, to undo the balancing of the training rows."""
    settings = mojo.settings
    if settings.n_trees_per_class not in (settings.n_classes, 1 if settings.n_classes == 2 else None):
        raise damaged_file(
            f"it has {settings.n_trees_per_class} trees a round for {settings.n_classes} classes"
        )
    if not settings.balance_classes or not mojo.classes:
        return np.ones(settings.n_classes)
    prior, trained = (
        np.array(settings.prior_class_distrib or []),
        np.array(settings.model_class_distrib or []),
    )
    if not len(prior) == len(trained) == settings.n_classes:
        raise damaged_file("it balances its classes, but does not have the share of each")
    return np.where((prior != 0) & (trained != 0), prior / trained, 1.0)


def _model(mojo: Mojo, trees: Trees, outputs: Outputs) -> Model:
    has_gains = trees.gain is not None
    return Model(
        trees=trees,
        features=mojo.features(),
        outputs=outputs,
        provenance=mojo.provenance(mojo.settings.distribution, has_gains=has_gains),
        training=Training(
            cover_unit=None if trees.cover is None else "weighted rows",
            gain_unit="decrease in squared_error" if has_gains else None,
        ),
    )
