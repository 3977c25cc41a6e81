"""Reports name the steps, members and derived features that a model has."""

import re
from dataclasses import replace

import numpy as np
import pytest

import treedump
from tests.support.made import named
from tests.support.sketches import Split, sketch
from tests.support.whole_models import whole_model
from treedump.auditing.findings import Report
from treedump.report.outline import outline
from treedump.report.summary import summary


def test_derived_features_are_shown_by_name(tmp_path):
    model = whole_model("pca")
    facts = summary(model)
    assert (facts["features"], facts["used_features"], facts["derived_features"]) == (3, 3, ["pca0", "pca1"])
    assert list(outline(model, 0))[1].startswith("pca")
    assert set(model.nodes()["feature"].dropna()) == {"pca0", "pca1"}
    assert 'label="pca' in treedump.save(model, tmp_path / "tree.dot").path.read_text()


def test_a_tree_is_shown_as_its_member_has_it():
    model = whole_model("calibrated")
    heading, *lines = outline(model, 4)
    assert heading.startswith(f"Tree 4 of 6, in the member {model.members[1].name!r}")
    assert lines == list(outline(model.member_models[1], 1))[1:]
    facts = summary(model)
    assert (facts["link"], len(facts["members"])) == (None, 2)
    assert "sigmoid" in facts["output_steps"]


@pytest.mark.parametrize(("kind", "words"), [("pca", "Derived features"), ("calibrated", "Output steps")])
def test_pages_and_notebooks_show_the_whole_model(tmp_path, kind, words):
    model = whole_model(kind)
    treedump.write_page(model, Report(provenance=model.provenance, findings=()), tmp_path / "page.html")
    for text in ((tmp_path / "page.html").read_text(encoding="utf-8"), model._repr_html_()):
        assert words in text
        assert not re.search(r"\b(nan|None)\b", text)


def test_a_marker_has_a_side_even_where_blanks_are_refused():
    refusing = named("age", rejects_missing=np.array([True]))
    marked = replace(refusing, missing_markers={0: (-999.0, -999.0)})
    lines = [list(outline(sketch([Split(0, 1.0, 0, 1)], one), 0))[-1] for one in (refusing, marked)]
    assert lines == ["└─ no: leaf 1", "└─ no*: leaf 1"]
