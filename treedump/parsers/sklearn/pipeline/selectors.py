"""Steps that keep some columns. Most store the scores and not the choice, so it is made again here."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.parsers.sklearn import parse_record, recognises_record
from treedump.parsers.sklearn.pipeline.flow import Flow, UnreplayableError, finite_only, phrase
from treedump.schema import Flags, Floats
from treedump.schema.transforms import Reject


def _scores(step: Record) -> Floats:
    scores = np.asarray(step["scores_"], dtype=np.result_type(step["scores_"], np.float32))
    return np.where(np.isnan(scores), np.finfo(scores.dtype).min, scores)


def _k_best(step: Record, k: Any) -> Flags:
    """Of equal scores, the later columns win."""
    rank = np.argsort(np.argsort(_scores(step), kind="stable"))
    return np.asarray(rank >= (0 if k == "all" else len(rank) - k))


def _percentile(step: Record, percent: Any) -> Flags:
    """Of the scores that equal the cut, the earlier columns fill the places that are left."""
    scores = _scores(step)
    if percent in (0, 100):
        return np.full(len(scores), percent == 100)
    cut = np.percentile(scores, 100 - percent)
    kept = scores > cut
    kept[np.flatnonzero(scores == cut)[: int(len(scores) * percent / 100) - kept.sum()]] = True
    return np.asarray(kept)


def _false_discoveries(step: Record, alpha: Any) -> Flags:
    """The Benjamini-Hochberg procedure."""
    ordered = np.sort(step["pvalues_"])
    passing = ordered[ordered <= alpha / len(ordered) * np.arange(1, len(ordered) + 1)]
    return np.asarray(step["pvalues_"] <= passing.max(initial=-1))


# By GenericUnivariateSelect's mode: the class that does the same, its parameter, and the rule.
_UNIVARIATE: dict[str, tuple[str, str, Callable[[Record, Any], Flags]]] = {
    "k_best": ("SelectKBest", "k", _k_best),
    "percentile": ("SelectPercentile", "percentile", _percentile),
    "fpr": ("SelectFpr", "alpha", lambda step, alpha: step["pvalues_"] < alpha),
    "fwe": ("SelectFwe", "alpha", lambda step, alpha: step["pvalues_"] < alpha / len(step["pvalues_"])),
    "fdr": ("SelectFdr", "alpha", _false_discoveries),
}
UNIVARIATE_SELECTORS = ("GenericUnivariateSelect", *(name for name, _, _ in _UNIVARIATE.values()))


def univariate(step: Record, flow: Flow) -> Flow:
    if step.name == "GenericUnivariateSelect":
        kept = _UNIVARIATE[step["mode"]][2](step, step["param"])
    else:
        kept = next(
            rule(step, step[option]) for name, option, rule in _UNIVARIATE.values() if name == step.name
        )
    return _keep(flow, kept).then(finite_only(step))


def by_variance(step: Record, flow: Flow) -> Flow:
    kept = np.asarray(step["variances_"]) > step["threshold"]
    return _keep(flow, kept).then(finite_only(step, missing_allowed_from=(0, 22)))


def by_support(step: Record, flow: Flow) -> Flow:
    estimator = step.get("estimator_") or step["estimator"]
    return _keep(flow, np.asarray(step["support_"], dtype=bool)).then(_input_check(estimator))


def by_model(step: Record, flow: Flow) -> Flow:
    estimator = step.get("estimator_") or step["estimator"]
    is_default = step.get("importance_getter", "auto") == "auto"
    scores = _importances(estimator, step.get("norm_order", 1)) if is_default else None
    if scores is None:
        raise UnreplayableError(phrase(step, f"with the importances of its {estimator.name}"))
    kept = ~(scores < _cut(step.get("threshold"), estimator, scores))
    if step.get("max_features") is not None:
        kept[np.argsort(-scores, kind="stable")[step.get("max_features_", step["max_features"]) :]] = False
    return _keep(flow, kept).then(_input_check(estimator))


def _input_check(estimator: Record) -> Reject:
    """A selector refuses what its estimator would. Of an unfitted one, nothing is known."""
    if estimator.package != "sklearn" or estimator.get("n_features_in_") is None:
        return Reject()
    if recognises_record(estimator) and parse_record(estimator, Options()).features.rejects_missing is None:
        return Reject()
    return Reject(missing=True, infinity=True)


def _importances(estimator: Record, norm_order: float) -> Floats | None:
    """The size of a linear model's coefficients, or `feature_importances_`, which is not stored."""
    if isinstance(weights := estimator.get("coef_"), np.ndarray):
        return np.abs(weights) if weights.ndim == 1 else np.linalg.norm(weights, norm_order, axis=0)
    if estimator.package != "sklearn" or not recognises_record(estimator):
        return None
    model = parse_record(estimator, Options())
    trees, rule = model.trees, model.training.impurity_rule
    if trees.gain is None or trees.cover is None or model.provenance.default_importance != "impurity":
        return None
    divisors = trees.cover[trees.roots] if rule == "per_root_cover" else np.bincount(trees.tree, trees.gain)
    factors = np.divide(1, divisors, out=np.zeros(len(trees)), where=divisors > 0)
    factors = {"pooled": np.ones(len(trees)), "per_tree_weighted": factors * trees.weight}.get(rule, factors)
    gains = (trees.gain * factors[trees.tree])[trees.splits]
    return np.asarray(np.bincount(trees.feature[trees.splits], gains, model.features.count) / gains.sum())


def _cut(threshold: str | float | None, estimator: Record, scores: Floats) -> float:
    """A number, "mean" or "median", or a multiple of one of those such as "1.25*mean"."""
    if threshold is None:
        # An L1 penalty already sets the unwanted coefficients to zero.
        ratio = estimator.get("l1_ratio_", estimator.get("l1_ratio"))
        takes_ratio = "ElasticNet" in estimator.name or "LogisticRegression" in estimator.name
        is_all_l1 = takes_ratio and isinstance(ratio, int | float) and bool(np.isclose(ratio, 1))
        is_sparse = estimator.get("penalty") == "l1" or "Lasso" in estimator.name or is_all_l1
        threshold = 1e-5 if is_sparse else "mean"
    if not isinstance(threshold, str):
        return float(threshold)
    factor, _, average = threshold.rpartition("*")
    return float(factor or 1) * float(np.median(scores) if average.strip() == "median" else np.mean(scores))


def _keep(flow: Flow, kept: Flags) -> Flow:
    return flow.take(
        position for position, keeps in zip(range(len(flow.columns)), kept, strict=True) if keeps
    )
