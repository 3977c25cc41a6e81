import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import treedump
from tests.support.auditing import alarms, chances, classifier, loans, of_check
from tests.support.made import named, stumps
from tests.support.sketches import Split, sketch
from treedump.auditing.policy import read_policy

pytestmark = pytest.mark.usefixtures("without_search")
NO_SEX = {"forbidden": ["sex"]}


@pytest.fixture(scope="module")
def people():
    rows, target = loans(1000)
    is_male = rows.noise > 0
    rows["noise"] = np.random.default_rng(1).normal(size=len(rows))
    rows = rows.assign(
        sex=np.where(is_male, "m", "f"), height=165 + 14 * is_male + 6 * rows.noise[::-1].to_numpy()
    )
    return rows, target | is_male & (rows.late > 1)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({"forbiden": ["x"]}, "'forbiden' is unknown"),
        ({"forbidden": "x"}, "must be a list"),
        ({"forbidden": ["w"]}, "'w', which is not one of the model's features"),
        ({"monotone": ["x"]}, "must be a table"),
        ({"monotone": {"x": "up"}}, "'increasing' or 'decreasing'"),
        ({"monotone": {"w": "increasing"}}, "'w', which is not one of the model's features"),
        ({"monotone": {"forbidden": ["x"]}}, "must come before"),
        ("absent.toml", "absent.toml: cannot be read"),
    ],
)
def test_a_mistake_in_a_policy_is_an_error(policy, words):
    with pytest.raises(treedump.UsageError, match=words):
        treedump.audit(sketch([Split(0, 1.0, 0.0, 1.0)]), policy=policy)


def test_a_policy_file_may_come_from_windows(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text('forbidden = ["größe"]\n[monotone]\nx = "Decreasing"\n', "utf-8-sig", newline="\r\n")
    assert (read_policy(path).forbidden, read_policy(path).monotone) == (("größe",), {"x": -1})


def test_an_empty_policy_file_does_not_open_the_gate(tmp_path):
    (tmp_path / "policy.toml").touch()
    with pytest.raises(treedump.UsageError, match="empty"):
        read_policy(tmp_path / "policy.toml")


def test_a_forbidden_feature_is_found_through_a_pipeline(people):
    encoder = make_column_transformer((OneHotEncoder(), ["sex"]), remainder="passthrough")
    estimator = make_pipeline(encoder, classifier("forest")).fit(*people)
    (finding,) = of_check(treedump.audit(estimator, policy=NO_SEX), "forbidden-feature")
    assert (finding.severity, finding.certainty, finding.features) == ("error", "proved", ("sex",))
    assert [row["sex"] for row in finding.rows] == ["f", "m"]
    assert np.ptp(chances(estimator, finding)) == pytest.approx(finding.effect)


def test_a_forbidden_feature_is_found_in_dummy_columns(people):
    rows, target = people
    estimator = classifier("xgboost").fit(pd.get_dummies(rows, drop_first=True), target)
    (finding,) = of_check(treedump.audit(estimator, policy=NO_SEX), "forbidden-feature")
    assert (finding.severity, finding.features) == ("error", ("sex", "sex_m"))


def test_proxies_are_named_though_the_model_lacks_the_feature(people):
    rows, target = people
    report = treedump.audit(
        classifier("lightgbm").fit(rows.drop(columns="sex"), target), data=rows, policy=NO_SEX
    )
    assert alarms(report) == [("forbidden-feature", "height")]
    assert list(report.findings[0].details["proxies"]) == ["height"]
    assert report.verdict == "review"


def test_a_policy_may_spell_a_name_as_the_rows_may():
    """LightGBM stores "net pay" as net_pay."""
    model = stumps(named("net_pay", "age"), [0, 0])
    report = treedump.audit(model, policy={"forbidden": ["Net pay"], "monotone": {"AGE": "decreasing"}})
    errors = {one.check: one.features for one in report.findings if one.severity == "error"}
    assert errors == {"forbidden-feature": ("net_pay",), "monotone": ("age",)}


def test_endless_brackets_are_refused(tmp_path):
    (tmp_path / "policy.toml").write_text("forbidden=" + "[" * 5000 + "]" * 5000)
    with pytest.raises(treedump.UsageError, match="nested too deeply"):
        treedump.audit(stumps(named("a"), [0]), policy=tmp_path / "policy.toml")
