"""Replay the feature selectors. Most store their scores and not their choice, so it is made again here."""

import math
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np

from treedump.parsers.options import Options
from treedump.parsers.record import Record, damaged
from treedump.parsers.sklearn import parse_record, recognises_record
from treedump.parsers.sklearn.pipeline.fitted_columns import ranking_estimator, stored_names
from treedump.parsers.sklearn.pipeline.flow import Flow, UnreplayableError, finite_only, is_word, phrase
from treedump.parsers.sklearn.release import version_of
from treedump.schema import Flags, Floats
from treedump.schema.impurity import impurity_shares
from treedump.schema.transforms import Reject


def _k_best(scores: Floats, k: float) -> Flags:
    """Flag the k best scores. Of equal scores, the later columns win."""
    rank = np.argsort(np.argsort(scores, kind="stable"))
    return np.asarray(rank >= len(rank) - k)


def _percentile(scores: Floats, percent: float) -> Flags:
    """Flag the best `percent` of the scores. Of those that equal the cut, the earlier columns win."""
    if not 0 < percent < 100 or not len(scores):
        return np.full(len(scores), percent >= 100)
    cut = np.percentile(scores, 100 - percent)
    kept = scores > cut
    kept[np.flatnonzero(scores == cut)[: int(len(scores) * percent / 100) - kept.sum()]] = True
    return np.asarray(kept)


def _false_discoveries(p_values: Floats, alpha: float) -> Flags:
    """The Benjamini-Hochberg procedure."""
    ordered = np.sort(p_values)
    passing = ordered[ordered <= alpha / max(len(ordered), 1) * np.arange(1, len(ordered) + 1)]
    return np.asarray(p_values <= passing.max(initial=-1))


class _Selection(NamedTuple):
    mode: str
    """What GenericUnivariateSelect calls it."""
    parameter: str
    statistic: str
    choose: Callable[[Floats, float], Flags]


UNIVARIATE = {
    "SelectKBest": _Selection("k_best", "k", "scores_", _k_best),
    "SelectPercentile": _Selection("percentile", "percentile", "scores_", _percentile),
    "SelectFpr": _Selection("fpr", "alpha", "pvalues_", np.less),
    "SelectFwe": _Selection("fwe", "alpha", "pvalues_", lambda p, alpha: p < alpha / max(len(p), 1)),
    "SelectFdr": _Selection("fdr", "alpha", "pvalues_", _false_discoveries),
}


def univariate(step: Record, flow: Flow) -> Flow:
    """Replay a class of `UNIVARIATE`, or GenericUnivariateSelect, which acts as one of them."""
    if selection := UNIVARIATE.get(step.name):
        parameter = selection.parameter
    elif selection := next((one for one in UNIVARIATE.values() if one.mode == step.text("mode")), None):
        parameter = "param"
    else:
        raise UnreplayableError(phrase(step, f"in the mode {step.text('mode')[:40]!r}"))
    values = flow.numbers(step, selection.statistic)
    if selection.statistic == "scores_":
        values = np.where(np.isnan(values), np.finfo(values.dtype).min, values)
    setting = math.inf if is_word(step.get(parameter), "all") else step.number(parameter)
    return _keep(step, flow, selection.choose(values, setting), finite_only(step))


def by_variance(step: Record, flow: Flow) -> Flow:
    """Replay a VarianceThreshold."""
    kept = flow.numbers(step, "variances_") > step.number("threshold")
    return _keep(step, flow, kept, finite_only(step, missing_allowed_from=(0, 22)))


def by_support(step: Record, flow: Flow) -> Flow:
    """Replay a selector that stores its choice in `support_`: RFE, RFECV or SequentialFeatureSelector."""
    return _keep(step, flow, flow.numbers(step, "support_") != 0, _input_check(ranking_estimator(step)))


def by_model(step: Record, flow: Flow) -> Flow:
    """Replay a SelectFromModel, by computing its estimator's importances again."""
    estimator = ranking_estimator(step)
    is_default = is_word(step.get("importance_getter", "auto"), "auto")
    scores = _importances(estimator, step.number("norm_order", 1)) if is_default else None
    if scores is None:
        raise UnreplayableError(phrase(step, f"with the importances of its {estimator.name}"))
    if len(scores) != len(flow.columns) or not len(scores):
        raise flow.misfit(step, "estimator_")
    kept = ~(scores < _cut(step, estimator, scores))
    if step.get("max_features") is not None:
        most = step.integer("max_features" if step.get("max_features_") is None else "max_features_")
        kept[np.argsort(-scores, kind="stable")[most:]] = False
    return _keep(step, flow, kept, _input_check(estimator))


def _input_check(estimator: Record) -> Reject:
    """A selector refuses what its estimator would. Of an unfitted one, nothing is known."""
    if estimator.package != "sklearn" or estimator.get("n_features_in_") is None:
        return Reject()
    if recognises_record(estimator) and parse_record(estimator, Options()).features.rejects_missing is None:
        return Reject()
    return Reject(missing=True, infinity=True)


def _importances(estimator: Record, norm_order: float) -> Floats | None:
    """The size of a linear model's coefficients, or `feature_importances_`, which is not stored."""
    if isinstance(stored := estimator.get("coef_"), np.ndarray):
        weights = estimator.array("coef_", shape=(None,) if stored.ndim == 1 else (None, None))
        if weights.ndim == 1:
            return np.asarray(np.abs(weights))
        return np.linalg.norm(weights, norm_order, axis=0) if weights.size else None
    if estimator.package in ("xgboost", "lightgbm"):
        return _booster_importances(estimator)
    if estimator.package == "catboost":
        return estimator.array("_prediction_values_change", default=None)
    if estimator.package != "sklearn" or not recognises_record(estimator):
        return None
    model = parse_record(estimator, Options())
    trees, rule = model.trees, model.training.impurity_rule
    if trees.gain is None or trees.cover is None or model.provenance.default_importance != "impurity":
        return None
    shares = impurity_shares(trees, rule)[trees.splits]
    return np.bincount(trees.feature[trees.splits], shares, model.features.count).astype(np.float64)


def _booster_importances(estimator: Record) -> Floats | None:
    """XGBoost gives float32 shares, by default of the mean gain. LightGBM gives totals, by default counts."""
    is_xgboost = estimator.package == "xgboost"
    parser = import_module(f"treedump.parsers.{estimator.package}")
    if not parser.recognises_record(estimator):
        return None
    model = parser.parse_record(estimator, Options(trees="all" if is_xgboost else "default"))
    # Releases that have no `importance_type` count splits.
    has_choice = is_xgboost and "importance_type" in estimator.state
    kind, trees = estimator.text("importance_type", "gain" if has_choice else "weight"), model.trees
    amounts = {"weight": np.ones(trees.n_nodes), "gain": trees.gain, "cover": trees.cover}
    if (amount := amounts.get(kind.removeprefix("total_").replace("split", "weight"))) is None:
        return None
    splits = trees.splits if is_xgboost or trees.gain is None else trees.splits[trees.gain[trees.splits] > 0]
    totals = np.bincount(trees.feature[splits], amount[splits], model.features.count).astype(np.float64)
    if not is_xgboost:
        return totals
    if kind in ("gain", "cover"):
        totals /= np.maximum(np.bincount(trees.feature[splits], minlength=len(totals)), 1)
    shares = totals.astype(np.float32)
    return np.asarray(shares / (shares.sum() or 1))


def _cut(step: Record, estimator: Record, scores: Floats) -> float:
    """The importance that a column must reach: a number, "mean", "median", or a multiple like "1.25*mean"."""
    if (threshold := step.get("threshold")) is None:
        # An L1 penalty already sets the unwanted coefficients to zero.
        ratio = estimator.get("l1_ratio_", estimator.get("l1_ratio"))
        takes_ratio = "ElasticNet" in estimator.name or "LogisticRegression" in estimator.name
        is_all_l1 = takes_ratio and isinstance(ratio, int | float) and 1 - 1e-5 <= ratio <= 1
        is_sparse = is_word(estimator.get("penalty"), "l1") or "Lasso" in estimator.name or is_all_l1
        return 1e-5 if is_sparse else float(np.mean(scores))
    if not isinstance(threshold, str):
        return step.number("threshold")
    factor, _, average = threshold.rpartition("*")
    try:
        times = float(factor or 1)
    except ValueError:
        raise damaged(step.naming("threshold"), "a multiple of the mean or the median") from None
    return times * float(np.median(scores) if average.strip() == "median" else np.mean(scores))


def _keep(step: Record, flow: Flow, kept: Flags, check: Reject) -> Flow:
    """Keep the flagged columns.

    They take the common type of all the columns, unless the step gives a frame.
    """
    gives_frame = is_word(step.mapping("_sklearn_output_config", {}).get("transform"), "pandas")
    # From 1.3, one that takes and gives a frame does not look at its values.
    is_unchecked = gives_frame and stored_names(step) and version_of(step) >= (1, 3, 0)
    whole = (flow.as_frame() if gives_frame else flow.as_matrix()).then(Reject() if is_unchecked else check)
    return whole.take(np.flatnonzero(kept).tolist())
