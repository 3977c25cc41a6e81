import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import shap
from lightgbm import LGBMClassifier
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import treedump
from tests.support.cli import run
from tests.support.statistics import EXAMPLES
from treedump.report.figures import svg_of

TOWN, COST = "<b>town</b>", "$\\cost$"
_random = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {TOWN: pd.Categorical(_random.choice(["$a$", "b", None], 200)), COST: _random.normal(size=200)}
)
TARGET = (ROWS[COST] > 0.3) ^ (ROWS[TOWN] == "b")
ROWS.loc[::8, COST] = np.nan


@pytest.fixture(scope="module")
def model():
    estimator = LGBMClassifier(n_estimators=5, min_child_samples=5, min_data_per_group=5, verbose=-1)
    return treedump.load(estimator.fit(ROWS, TARGET))


def words(figure):
    assert isinstance(figure, Figure)
    return " | ".join(text.strip() for text in ElementTree.fromstring(svg_of(figure)).itertext())


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("beeswarm", {}, [TOWN, "$a$", "log-odds", "missing"]),
        ("bar", {"of_class": False}, [COST, "probability", "class False", "rescaled"]),
        ("waterfall", {"row": 8}, [f"{COST} = missing", "log-odds", "probability"]),
        ("dependence", {"feature": TOWN}, ["$a$", "missing", "log-odds", COST]),
        ("dependence", {"feature": COST}, ["$a$", "missing"]),
    ],
)
def test_plots_have_units_and_labels_as_plain_text(model, kind, options, expected):
    drawn = words(treedump.explain(model, ROWS).plot(kind, **options))
    assert [one for one in expected if one not in drawn] == []


def test_the_bars_of_a_waterfall_lead_from_the_base_value_to_the_score(model):
    found = treedump.explain(model, ROWS, output="score")
    bars = found.plot("waterfall", row=3).axes[0].patches
    assert bars[0].get_xy()[0, 0] == pytest.approx(found.base_values[1])
    assert bars[-1].get_xy()[2, 0] == pytest.approx(model.predict(ROWS)[3, 1])


def test_a_long_question_in_a_tree_keeps_its_labels():
    status = pd.Categorical(["Not_Verified", "Source_Verified"] * 50)
    rows = pd.DataFrame({"verification_status_of_income": status})
    estimator = LGBMClassifier(n_estimators=1, verbose=-1).fit(rows, status.codes)
    drawn = words(treedump.plot_tree(estimator))
    assert "{Not_Verified}" in drawn or "{Source_Verified}" in drawn


def test_long_labels_in_a_beeswarm_keep_clear_of_the_features_names():
    roles = pd.Categorical([f"Manufacturing_Director_{at % 5}" for at in range(400)])
    rows = pd.DataFrame({"role": roles, "pay": np.arange(400.0)})
    estimator = LGBMClassifier(n_estimators=9, verbose=-1).fit(rows, (rows.pay > 360) & (roles.codes > 0))
    figure = treedump.explain(estimator, rows).plot("beeswarm")
    figure.draw_without_rendering()
    axes = figure.axes[0]
    starts = [text.get_window_extent().x0 for text in axes.texts if text.get_text().startswith("Manu")]
    assert len(starts) == 5
    assert min(starts) >= axes.get_window_extent().x0


def test_wrong_arguments_are_refused(model):
    found = treedump.explain(model, ROWS)
    for kind, options in [
        ("pie", {}),
        ("waterfall", {"row": 200}),
        ("bar", {"row": 1}),
        ("dependence", {"feature": "x"}),
    ]:
        with pytest.raises(treedump.UsageError):
            found.plot(kind, **options)


@pytest.mark.parametrize("data", [None, ROWS], ids=["covers", "rows"])
@pytest.mark.parametrize("features", [TOWN, COST, [COST, TOWN]], ids=str)
def test_dependence_has_units_labels_and_blanks(model, features, data):
    drawn = words(
        treedump.plot_dependence(model, features, data=data, output="score", individual=data is not None)
    )
    assert "probability" in drawn
    assert "missing" in drawn
    assert ("$a$" in drawn) == (features != COST)


def test_a_trees_leaves_count_the_rows_and_their_classes(model):
    drawn = words(treedump.plot_tree(model, data=ROWS, target=TARGET, depth=6))
    leaves = model.predict(ROWS, "leaf")[:, 0]
    for leaf in np.unique(leaves):
        share = TARGET[leaves == leaf].mean()
        assert f"n = {(leaves == leaf).sum()}" in drawn
        assert f"{max(share, 1 - share):.0%} class" in drawn


def test_without_rows_a_tree_has_the_files_class_shares(tmp_path):
    assert run("show", EXAMPLES / "iris-forest.pkl", "--tree", 0, "--plot", tmp_path / "tree.svg").code == 0
    assert "100% class 0" in (tmp_path / "tree.svg").read_text()


def test_results_show_themselves_in_a_notebook(model):
    found = pickle.loads(pickle.dumps(treedump.explain(model, ROWS[:1], background=ROWS, output="score")))
    assert "data:image/png" in found._repr_html_()
    assert "rescaled" in found._repr_html_()
    assert found.plot("bar")._repr_png_()[0].startswith(b"\x89PNG")


def test_shap_gets_its_own_kind_of_explanation(model):
    found = treedump.explain(model, ROWS)
    theirs = found.to_shap()
    assert isinstance(theirs, shap.Explanation)
    assert_allclose(theirs.values.sum(axis=1) + theirs.base_values, model.predict(ROWS, "raw")[:, 0])
    assert_array_equal(theirs[:, COST].data, ROWS[COST])
    assert list(theirs.display_data[:, 0] == "b") == list(ROWS[TOWN] == "b")
    assert found.in_scores().to_shap()[:, :, "True"].shape == (200, 2)


def test_features_that_are_blank_in_every_row_are_drawn(model):
    found = treedump.explain(model, ROWS.assign(**{TOWN: None, COST: np.nan}))
    assert all("missing" in words(found.plot(kind)) for kind in ("beeswarm", "waterfall", "dependence"))
