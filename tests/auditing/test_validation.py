"""Performance, groups, stability and evidence, held against scikit-learn, SciPy and fairlearn."""

import hashlib
import json
import pickle
from functools import cache
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from lightgbm import LGBMRegressor
from scipy import stats
from sklearn import metrics
from sklearn.model_selection import FixedThresholdClassifier

import treedump
from tests.support.auditing import alarms, classifier, loans, of_check
from tests.support.cli import run
from treedump.metrics.validation.estimates import chance_of_so_few, ratio_interval
from treedump.metrics.validation.stability import stability_of

pytestmark = pytest.mark.usefixtures("without_search")
ROWS, TARGET = loans(1500, seed=1)
PEOPLE = ROWS.assign(
    sex=np.where(ROWS.noise > 0, "m", "f"),
    district=np.where(ROWS.debt > 0.45, "east", "west"),
    default=TARGET,
)


@cache
def trained():
    estimator = classifier("lightgbm").fit(*loans())
    return estimator, treedump.load(estimator), estimator.predict_proba(ROWS)[:, 1]


def audited(data=PEOPLE, baseline=None, **policy):
    return treedump.audit(trained()[1], data=data, target="default", baseline=baseline, policy=policy)


def test_the_figures_are_scikit_learns_at_the_policys_threshold():
    scores = trained()[2]
    threshold = float(np.sort(scores)[1000])  # A row lies on it.
    found, labels = audited(threshold=threshold).performance, scores >= threshold
    expected = {
        "auc": metrics.roc_auc_score(TARGET, scores),
        "gini": 2 * metrics.roc_auc_score(TARGET, scores) - 1,
        "ks": stats.ks_2samp(scores[TARGET == 1], scores[TARGET == 0]).statistic,
        "brier": metrics.brier_score_loss(TARGET, scores),
        "log_loss": metrics.log_loss(TARGET, scores),
        "accuracy": metrics.accuracy_score(TARGET, labels),
        "precision": metrics.precision_score(TARGET, labels),
        "recall": metrics.recall_score(TARGET, labels),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["confusion"]["rows"] == metrics.confusion_matrix(TARGET, labels).tolist()
    wilson = stats.binomtest(int((labels == TARGET).sum()), len(labels)).proportion_ci(method="wilson")
    assert found["intervals"]["accuracy"] == pytest.approx(wilson)
    top, is_top = found["lift"][0], scores >= found["lift"][0]["lowest_score"]
    assert (top["rows"], top["lift"]) == pytest.approx((is_top.sum(), TARGET[is_top].mean() / TARGET.mean()))
    assert found["calibration"][-1]["predicted"] == pytest.approx(scores[is_top].mean())


def test_without_a_policy_the_threshold_is_the_models_own():
    estimator = FixedThresholdClassifier(classifier("forest"), threshold=0.2).fit(*loans())
    found = treedump.audit(estimator, data=ROWS, target=TARGET).performance
    assert found["confusion"]["rows"] == metrics.confusion_matrix(TARGET, estimator.predict(ROWS)).tolist()


def test_several_classes_and_regressions_get_their_own_figures():
    grades, amounts = np.digitize(ROWS.debt + ROWS.late / 9, [0.3, 0.5]), ROWS.debt * 9 + ROWS.late
    kept = ROWS.drop(columns="late")
    estimator = classifier("forest").fit(kept[:700], grades[:700])
    found, scores = (
        treedump.audit(estimator, data=kept, target=grades).performance,
        estimator.predict_proba(kept),
    )
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(grades, scores, multi_class="ovr"))
    assert found["brier"] == pytest.approx(np.square(scores - np.eye(3)[grades]).sum(axis=1).mean())

    estimator = LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1).fit(kept, amounts)
    found, scores = treedump.audit(estimator, data=kept, target=amounts).performance, estimator.predict(kept)
    draws = np.random.default_rng(0).integers(len(kept), size=(300, len(kept)))
    for name, metric in (("r2", metrics.r2_score), ("rmse", metrics.root_mean_squared_error)):
        assert found[name] == pytest.approx(metric(amounts, scores))
        spread = np.std([metric(amounts.to_numpy()[draw], scores[draw]) for draw in draws])
        assert np.ptp(found["intervals"][name]) == pytest.approx(2 * 1.96 * spread, rel=0.15)
    assert ("performance",) in alarms(treedump.audit(estimator, data=kept, target=amounts / 1000))


def delong_parts(scores):
    wins = np.sign(scores[TARGET == 1, None] - scores[TARGET == 0]) / 2 + 0.5
    return wins.mean(axis=1), wins.mean(axis=0)


def test_the_errors_of_an_auc_and_of_a_difference_are_delongs():
    forest = classifier("forest", max_depth=3).fit(*loans())
    first, second = delong_parts(trained()[2]), delong_parts(forest.predict_proba(ROWS)[:, 1])
    found = treedump.diff(trained()[1], forest, data=ROWS, target=TARGET).performance
    own = np.sqrt(sum(part.var(ddof=1) / len(part) for part in first))
    paired = np.sqrt(sum((a - b).var(ddof=1) / len(a) for a, b in zip(first, second, strict=True)))
    assert found["auc"] == pytest.approx([first[0].mean(), second[0].mean()])
    assert np.ptp(found["intervals"]["auc"][0]) == pytest.approx(2 * stats.norm.ppf(0.975) * own)
    assert found["differences"]["auc"]["standard_error"] == pytest.approx(paired)


def test_shuffled_labels_are_a_warning():
    shuffled = PEOPLE.assign(default=np.random.default_rng(0).permutation(TARGET))
    assert alarms(audited(shuffled)) == [("performance",)]


@pytest.mark.parametrize(
    ("limits", "verdict"),
    [
        ({"minimum": {"auc": 0.7}, "maximum": {"brier": 0.2}}, "pass"),
        ({"minimum": {"auc": 0.95}}, "fail"),
        ({"maximum": {"brier": 0.01}}, "fail"),
        ({"minimum": {"r2": 0.1}}, "incomplete"),
        ({"protected": ["religion"]}, "incomplete"),
    ],
)
def test_the_policy_sets_limits(limits, verdict):
    assert audited(**limits).verdict == verdict
    assert treedump.audit(trained()[1], policy=limits).verdict == "incomplete"


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({"threshold": 30}, "between 0 and 1"),
        ({"threshold": "0.3"}, "takes numbers"),
        ({"favourable": "good"}, "must be '0' or '1'"),
        ({"minimum": {"brier": 0.1}}, "'minimum' takes 'auc'"),
        ({"minimum": {"threshold": 0.1}}, "must come before"),
        ({"bands": {"age": 25}}, "must be a list"),
        ({"bands": {"sex": [1]}}, "does not hold numbers"),
    ],
)
def test_a_mistake_in_the_policy_is_refused(policy, words):
    with pytest.raises(treedump.TreedumpError, match=words):
        audited(**policy)


def test_bad_rows_are_refused_by_name():
    with pytest.raises(treedump.DataError, match="the baseline: the rows lack the column 'debt'"):
        audited(baseline=ROWS.drop(columns="debt"))
    with pytest.raises(treedump.DataError, match="'sex' holds lists"):
        audited(PEOPLE.assign(sex=[[1]] * len(ROWS)), protected=["sex"])


def test_groups_agree_with_fairlearn():
    table = audited(threshold=0.3, protected=["sex", "district"], bands={"age": [25, 60]}).groups
    bands = pd.cut(
        ROWS.age, [0, 25, 60, 999], right=False, labels=["under 25", "25 to under 60", "60 and over"]
    )
    labels = (trained()[2] >= 0.3).astype(int)
    figures = {
        "rows": fair.count,
        "positive_rate": fair.selection_rate,
        "false_positive_rate": fair.false_positive_rate,
        "false_negative_rate": fair.false_negative_rate,
        "accuracy": metrics.accuracy_score,
    }
    for attribute, values in (("sex", PEOPLE.sex), ("district", PEOPLE.district), ("age", bands.astype(str))):
        own = table[table.attribute == attribute].set_index("group")
        frame = fair.MetricFrame(metrics=figures, y_true=TARGET, y_pred=labels, sensitive_features=values)
        np.testing.assert_allclose(own.loc[frame.by_group.index, list(figures)], frame.by_group)
        for column, chosen in (("positive_ratio", labels), ("negative_ratio", 1 - labels)):
            expected = fair.demographic_parity_ratio(TARGET, chosen, sensitive_features=values)
            assert own[column].min() == pytest.approx(expected)


def test_a_wide_gap_is_a_warning_unless_the_group_is_small():
    assert alarms(audited(threshold=0.3, favourable=0, protected=["sex", "district"])) == [
        ("groups", "district")
    ]
    tiny = PEOPLE.assign(sex=PEOPLE.sex.mask(trained()[2] >= np.sort(trained()[2])[-3], "x"))
    finding = of_check(audited(tiny, favourable=0, protected=["sex"]), "groups")[0]
    assert (finding.severity, finding.details["group"], finding.details["ratio"]) == ("info", "x", 0)


def by_groups(*sizes):
    """The audit of groups of these sizes, each as (rows decided 0, rows decided 1)."""
    rows = PEOPLE.iloc[[trained()[2].argmin(), trained()[2].argmax()] * len(sizes)]
    people = rows.assign(district=np.repeat(list("abc")[: len(sizes)], 2)).iloc[
        np.repeat(np.arange(len(rows)), np.ravel(sizes))
    ]
    return treedump.audit(trained()[1], data=people, policy={"protected": ["district"], "favourable": 0})


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([(10, 0), (700, 300), (540, 460)], ("warning", "b")),  # A lucky handful hides no gap.
        ([(1, 0), (10, 990), (10, 990)], ("info", "b")),  # One person makes none,
        ([(1, 9), (5, 995)], ("info", "a")),  # nor does one in ten.
    ],
)
def test_a_small_group_neither_hides_nor_makes_a_gap(sizes, expected):
    finding = of_check(by_groups(*sizes), "groups")[0]
    assert (finding.severity, finding.details["reference"]) == expected


def test_the_chance_of_a_gap_is_fishers():
    for hits, rows, other_hits, other_rows in ((0, 10, 9, 12), (17, 42, 782, 1192), (40, 50, 30, 30)):
        table = [[hits, rows - hits], [other_hits, other_rows - other_hits]]
        expected = stats.fisher_exact(table, alternative="less").pvalue
        assert chance_of_so_few(hits, rows, other_hits, other_rows) == pytest.approx(expected)


def test_groups_that_could_not_be_tested_do_not_pass():
    assert (
        audited(PEOPLE.assign(sex=ROWS.index // 3), bands={"sex": list(range(500))}).verdict == "incomplete"
    )
    regressor = LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1).fit(ROWS, TARGET)
    policy = {"protected": ["sex"], "favourable": "low"}
    assert treedump.audit(regressor, data=PEOPLE, policy=policy).verdict == "incomplete"


def test_an_inverted_target_is_named_and_meets_no_minimum_ks():
    report = audited(PEOPLE.assign(default=1 - TARGET), minimum={"ks": 0.2})
    assert report.verdict == "fail"
    assert all("wrong way round" in one.message for one in of_check(report, "performance"))


def test_two_swapped_classes_are_a_warning_though_the_mean_auc_is_good():
    grades = np.digitize(ROWS.debt, np.quantile(ROWS.debt, [0.2, 0.4, 0.6, 0.8]))
    estimator = classifier("lightgbm").fit(ROWS, grades)
    report = treedump.audit(estimator, data=ROWS, target=np.array([4, 1, 2, 3, 0])[grades])
    (finding,) = of_check(report, "performance")
    assert (finding.severity, report.performance["auc"] > 0.6) == ("warning", True)
    assert "may be mixed up" in finding.message


def test_spellings_of_one_group_are_counted_together():
    spelled = PEOPLE.assign(sex=PEOPLE.sex.where(PEOPLE.index % 4 > 0, PEOPLE.sex.str.upper() + " "))
    pd.testing.assert_frame_equal(
        audited(spelled, protected=["sex"]).groups, audited(protected=["sex"]).groups
    )


def test_a_class_without_rows_and_a_tiny_baseline_are_not_checked():
    grades = np.digitize(ROWS.debt, [0.3, 0.5])
    estimator, kept = classifier("forest").fit(ROWS, grades), grades < 2
    report = treedump.audit(estimator, data=ROWS[kept], target=grades[kept], baseline=ROWS[:20])
    reasons = " ".join(one.reason for one in report.unchecked)
    assert "No row is of class '2'" in reasons
    assert "a large shift can go unseen" in reasons


def test_the_interval_of_a_ratio_covers_the_truth():
    hits = np.random.default_rng(0).binomial([60, 400], [0.4, 0.65], (1000, 2)).astype(float)
    ends = np.array([ratio_interval(pair, np.array([60.0, 400.0]), 1) for pair in hits])[..., 0]
    assert np.mean((ends[:, 0] < 0.4 / 0.65) & (ends[:, 1] > 0.4 / 0.65)) == pytest.approx(0.95, abs=0.02)


def test_files_in_batches_give_the_figures_of_all_their_rows(tmp_path):
    people = PEOPLE.assign(sex=PEOPLE.sex.mask(ROWS.late > 2), children=(ROWS.age % 3).mask(ROWS.index == 0))
    for part in range(3):
        people[500 * part : 500 * (part + 1)].to_csv(tmp_path / f"{part}.csv", index=False)
    policy = {"protected": ["sex", "children", "age"]}
    whole = audited(people, **policy)
    assert whole.groups.group.tolist()[:7] == ["f", "m", "(blank)", 0, 1, 2, "(blank)"]
    for target in ("default", TARGET):
        parts = treedump.audit(trained()[1], data=tmp_path, target=target, policy=policy)
        pd.testing.assert_frame_equal(parts.groups, whole.groups)
        assert parts.performance["auc"] == pytest.approx(whole.performance["auc"])


def test_past_the_limit_the_figures_come_from_a_sample_and_say_so(monkeypatch):
    assert audited().sampled_rows is None
    monkeypatch.setattr("treedump.metrics.validation.outcomes.MOST_ROWS", 900)
    report = audited(protected=["sex"])
    forest = classifier("forest").fit(*loans())
    result = treedump.diff(trained()[1], forest, data=PEOPLE, target="default", policy={"protected": ["sex"]})
    for one in (report, result):  # Performance, groups, and the confusion matrix or the swaps.
        assert (one.sampled_rows, one._repr_html_().count("(a sample)")) == (900, 3)
    assert "sampled rows" in of_check(report, "groups")[0].message
    assert "On 900 rows, drawn at random from 1,500" in of_check(report, "performance")[0].message
    assert report.performance["auc"] == pytest.approx(metrics.roc_auc_score(TARGET, trained()[2]), abs=0.03)


def test_psi_names_the_feature_behind_a_shift_in_the_score():
    baseline, now = loans(3000, seed=2)[0], PEOPLE.assign(debt=ROWS.debt * 1.7)
    report = audited(now, baseline)
    edges = [-np.inf, *np.quantile(baseline.debt, np.arange(1, 10) / 10, method="inverted_cdf"), np.inf]
    before, after = (
        pd.cut(rows.debt, edges).value_counts(normalize=True, sort=False) for rows in (baseline, now)
    )
    table = report.stability
    assert table.index[:2].tolist() == ["score", "debt"]
    assert table.psi["debt"] == pytest.approx(((after - before) * np.log(after / before)).sum())
    assert table.score_shift["debt"] == pytest.approx(table.score_shift["score"], rel=0.15)
    assert {("stability",), ("stability", "debt")} <= set(alarms(report))
    assert audited(now).stability.index[0] == "debt"


def test_psi_sees_new_blanks_labels_and_a_constant_that_moves():
    ones, codes = np.ones(500), np.arange(500.0) % 4
    assert stability_of(codes, codes).psi == 0
    for baseline, now in ((ones, 0 * ones), (codes, np.where(codes, codes, np.nan))):
        assert stability_of(baseline, now).psi > 1
    capped = np.minimum(np.arange(500.0), 20)
    assert stability_of(capped, capped / 2).psi > 1
    assert stability_of(codes, np.where(codes, codes, -1), is_categorical=True).psi > 1


def test_swaps_count_decisions_at_the_policys_threshold():
    forest = classifier("forest").fit(*loans())
    policy = {"threshold": 0.3, "favourable": 0, "protected": ["sex"]}
    result = treedump.diff(trained()[1], forest, data=PEOPLE, target="default", policy=policy)
    is_in = (trained()[2] >= 0.3) & (forest.predict_proba(ROWS)[:, 1] < 0.3)
    swap = result.swaps[0]
    assert (swap.direction, swap.rows, swap.outcome_rate) == (
        "in",
        is_in.sum(),
        pytest.approx(TARGET[is_in].mean()),
    )
    assert {flip.after: flip.count for flip in result.movement.flips}[0] == is_in.sum()
    assert (result.importance_type, result.groups.model.tolist()) == ("shap", ["A", "A", "B", "B"])


@pytest.mark.parametrize("policy", [None, {"threshold": 0.3, "favourable": 0, "minimum": {"auc": 0.99}}])
def test_classes_in_another_order_are_compared_by_name(policy):
    rows, target = loans()
    first, second = (classifier("forest", n_estimators=2, max_depth=None, min_samples_leaf=1) for _ in "ab")
    first.fit(rows, target), second.fit(rows, 1 - target)
    second.classes_ = second.classes_[::-1]
    result = treedump.diff(first, second, data=ROWS, target=TARGET, policy=policy)
    labels = [one.predict(ROWS) for one in (first, second)]  # They differ where the two trees tie.
    if policy:
        labels = [first.predict_proba(ROWS)[:, 1] >= 0.3, second.predict_proba(ROWS)[:, 0] >= 0.3]
    n_flips = (labels[0] != labels[1]).sum()
    assert (
        sum(flip.count for flip in result.movement.flips) == sum(one.rows for one in result.swaps) == n_flips
    )
    assert result.performance["recall"] == pytest.approx(
        [metrics.recall_score(TARGET, one) for one in labels]
    )
    assert result.gap is None
    assert any("does not check the policy's 'minimum'" in note for note in result.notes) == bool(policy)


class Annotation:
    pass


def test_the_policy_can_trust_a_class():
    estimator = classifier("forest").fit(*loans(200))
    estimator.note_ = Annotation()
    for trusted, verdict in ((["*test_validation.*"], "pass"), (["other.*"], "fail")):
        assert treedump.audit(pickle.dumps(estimator), policy={"trusted": trusted}).verdict == verdict


def test_json_carries_the_version_and_each_files_digest(tmp_path):
    model, data, policy = (tmp_path / name for name in ("model.pkl", "rows.csv", "policy.toml"))
    model.write_bytes(pickle.dumps(trained()[0]))
    PEOPLE.to_csv(data, index=False)
    policy.write_text('threshold = 0.3\nprotected = ["sex"]\n')
    (folder := tmp_path / "earlier").mkdir()
    ROWS.to_parquet(folder / "a.parquet")

    def digest(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()

    options = ("--data", data, "--target", "default", "--policy", policy, "--format", "json")
    of_folder = hashlib.sha256(f"{digest(folder / 'a.parquet')}  a.parquet\n".encode()).hexdigest()
    for command, expected in (
        (("audit", model, "--baseline", folder), [digest(model), digest(data), of_folder, digest(policy)]),
        (("diff", model, model), [digest(model), digest(model), digest(data), digest(policy)]),
    ):
        document = json.loads(run(*command, *options).out)
        assert document["treedump_version"] == version("treedump")
        assert [one["sha256"] for one in document["inputs"]] == expected
        assert document["performance"]["rows"] == len(ROWS)


def test_a_faulty_cell_of_the_baseline_is_said_to_be_there():
    with pytest.raises(treedump.DataError, match=r"^the baseline: row 0 "):
        audited(baseline=PEOPLE.assign(debt="much"))
