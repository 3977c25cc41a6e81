from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from matplotlib import font_manager

import treedump
from tests.support.statistics import EXAMPLES
from treedump.report.figures import save_figure
from treedump.report.fonts import fonts_for
from treedump.report.plots import class_figure

NAMES = [r"$\frac{a$ and $b$", "<b>&", "plain"]
FRAME = pd.DataFrame({"total_gain": [1.0, 3.0, 2.0], "min_depth": [0.0, 1.0, np.nan]}, index=NAMES)


def texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_importances_are_sorted_and_names_stay_text(tmp_path):
    assert save_figure(treedump.plot_importance(FRAME), tmp_path / "plot.svg") == []
    drawn = texts(tmp_path / "plot.svg")
    assert [text for text in drawn if text in NAMES] == [NAMES[1], NAMES[2], NAMES[0]]
    assert {"total_gain", "min_depth"} <= set(drawn)


def test_the_heat_map_has_the_top_features_of_many(tmp_path):
    frame = pd.DataFrame({"$a$": np.linspace(0, 0.5, 2000), 7: 0.0}).rename(index="f{}".format)
    save_figure(class_figure(frame, 20), tmp_path / "plot.svg")
    drawn = set(texts(tmp_path / "plot.svg"))
    assert {"f1999", "f1980", "$a$", "7", "50.0%"} <= drawn
    assert "f1979" not in drawn


def test_a_whole_table_is_drawn_as_its_kind_asks():
    forest = EXAMPLES / "iris-forest.pkl"
    bars = treedump.plot_importance(treedump.importance([forest, forest]), top=2)
    assert [axes.get_title("left") for axes in bars.axes] == ["total_gain", "weight", "prediction_change"]
    table = treedump.class_importance(forest)
    (image,) = treedump.plot_importance(table, top=2).axes[0].images
    np.testing.assert_array_equal(image.get_array(), table.loc[table.sum(axis=1).nlargest(2).index])
    with pytest.raises(treedump.UsageError, match="takes the table"):
        treedump.plot_importance(forest)


def test_a_class_with_small_values_keeps_its_strongest_feature():
    frame = pd.DataFrame({"large": [9.0, 8, 7, 0], "small": [0, 0, 0, 0.1]}, index=list("abcd"))
    assert [text.get_text() for text in class_figure(frame, 3).axes[0].get_yticklabels()] == list("abd")


def test_each_panel_of_a_beeswarm_has_its_own_classes_features():
    rows = pd.DataFrame(np.eye(7).repeat(20, axis=0)).add_prefix("x")
    booster = LGBMClassifier(n_estimators=1, verbose=-1, n_jobs=1).fit(rows, np.arange(7).repeat(20))
    panels = treedump.explain(booster, rows).plot(top=1).axes[:7]
    assert [axes.get_yticklabels()[0].get_text() for axes in panels] == list(rows)
    axes = treedump.explain(booster, rows).plot(of_class=3).axes[0]
    assert axes.get_yticklabels()[0].get_text() == "x3"


def test_a_notebook_shows_an_error_without_treedumps_frames():
    with pytest.raises(treedump.UsageError) as caught:
        treedump.select_features("model.txt", 15)
    own_line, message = caught.value._render_traceback_()
    assert "test_plots.py" in own_line
    assert message.endswith("write top=15.")


def test_the_user_is_told_of_characters_that_no_font_has(tmp_path, monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    (note,) = save_figure(
        treedump.plot_importance(FRAME.rename(index={"plain": "年龄"})), tmp_path / "plot.PNG"
    )
    assert "No installed font has 年龄" in note
    assert (tmp_path / "plot.PNG").read_bytes().startswith(b"\x89PNG")


def test_an_installed_font_is_found():
    if not any("CJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("no Chinese font is installed")
    families, lacking = fonts_for("age 年龄")
    assert (len(families), lacking) == (2, "")
