from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager

from treedump.report.fonts import fonts_for
from treedump.report.plots import save_class_plot, save_importance_plot

NAMES = [r"$\frac{a$ and $b$", "<b>&", "plain"]
FRAME = pd.DataFrame({"total_gain": [1.0, 3.0, 2.0], "min_depth": [0.0, 1.0, np.nan]}, index=NAMES)


def texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_importances_are_sorted_and_names_stay_text(tmp_path):
    assert save_importance_plot(FRAME, tmp_path / "plot.svg") == []
    drawn = texts(tmp_path / "plot.svg")
    assert [text for text in drawn if text in NAMES] == [NAMES[1], NAMES[2], NAMES[0]]
    assert {"total_gain", "min_depth"} <= set(drawn)


def test_the_heat_map_has_the_top_features_of_many(tmp_path):
    frame = pd.DataFrame({"$a$": np.linspace(0, 0.5, 2000), 7: 0.0}).rename(index="f{}".format)
    save_class_plot(frame, tmp_path / "plot.svg")
    drawn = set(texts(tmp_path / "plot.svg"))
    assert {"f1999", "f1980", "$a$", "7", "50%"} <= drawn
    assert "f1979" not in drawn


def test_the_user_is_told_of_characters_that_no_font_has(tmp_path, monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    (note,) = save_importance_plot(FRAME.rename(index={"plain": "年龄"}), tmp_path / "plot.PNG")
    assert "No installed font has 年龄" in note
    assert (tmp_path / "plot.PNG").read_bytes().startswith(b"\x89PNG")


def test_an_installed_font_is_found():
    if not any("CJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("no Chinese font is installed")
    families, lacking = fonts_for("age 年龄")
    assert (len(families), lacking) == (2, "")
