"""What every target owes: a refusal for what it cannot hold, and a caveat for what it loses."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import treedump
from tests.support.real_libraries import assert_same_scores, real_scores
from tests.support.sketches import Split, sketch
from tests.support.whole_models import ROWS, whole_model
from treedump.rewrite import leaves
from treedump.schema import Threshold
from treedump.schema.output_steps import apply_steps, link_steps
from treedump.schema.outputs import PlainLink
from treedump.writers import TARGETS, Target
from treedump.writers.protocol import Writer

LIBRARIES = ["xgboost", "xgboost-dump", "lightgbm", "sklearn"]


def test_a_new_target_needs_only_its_module_and_its_line(tmp_path, monkeypatch):
    writer = Writer(
        encode=lambda model, request: f"{len(model.trees)} {request.options['flavour']}".encode(),
        read_back=lambda model: None,
        guarantee="It was not checked.",
        caveats=lambda source, copy, request: ["Run it."],
    )
    monkeypatch.setitem(sys.modules, "treedump.writers.query", SimpleNamespace(WRITER=writer))
    monkeypatch.setitem(TARGETS, "query", Target("query", (".query",), options=("flavour",)))
    model = sketch([Split(0, 0.555, 1, 2)])
    conversion = treedump.save(model, tmp_path / "model.query", flavour="plain")
    assert conversion.path.read_text() == "1 plain"
    assert (conversion.guarantee, conversion.notes) == ("It was not checked.", ("Run it.",))
    with pytest.raises(treedump.UsageError, match="only for the query format"):
        treedump.save(model, tmp_path / "model.txt", flavour="plain")
    with pytest.raises(treedump.UsageError, match="no format has the option 'flavor'"):
        treedump.save(model, tmp_path / "model.query", flavor="plain")
    with pytest.raises(treedump.UnsupportedError, match="treedump or query"):
        treedump.save(model, tmp_path / "model.json")


def test_choosing_a_format_imports_no_target():
    code = "import sys, treedump.convert; print(*(name for name in sys.modules if '.writers.' in name))"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True)
    assert imported.stdout.split() == ["treedump.writers.protocol"]


@pytest.mark.parametrize("format", LIBRARIES)
@pytest.mark.parametrize(
    ("kind", "reason"), [("pca", r"derived features .*'pca0'"), ("calibrated", r"steps after the trees")]
)
def test_a_library_refuses_more_than_a_bare_ensemble(tmp_path, format, kind, reason):
    with pytest.raises(treedump.UnsupportedError, match=rf"{reason}.* as onnx, sql or treedump\."):
        treedump.save(whole_model(kind), tmp_path / "model", format, inputs="float32")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["pca", "calibrated"])
def test_the_treedump_format_takes_the_whole_model(tmp_path, kind):
    model = whole_model(kind)
    copy = treedump.load(treedump.save(model, tmp_path / "model.parquet").path)
    np.testing.assert_array_equal(copy.predict(ROWS), model.predict(ROWS))


@pytest.mark.parametrize("name", ["model.json", "model.txt", "model.pkl"])
def test_a_lost_threshold_is_stated(tmp_path, name):
    model = sketch([Split(0, 1.0, -1.0, -0.5)], None, "float32", link="sigmoid", classes=(("no", "yes"),))
    model = replace(model, outputs=replace(model.outputs, decision=Threshold(0.3, inclusive=True)))
    conversion, rows = treedump.save(model, tmp_path / name), 2 * np.eye(3)
    assert "The label is 'yes' where the score of that class is at least 0.3." in str(conversion)
    assert_same_scores(real_scores(conversion.path, pd.DataFrame(rows)), model.predict(rows))


@pytest.mark.parametrize("name", ["identity", "sigmoid", "exp", "isolation"])
@pytest.mark.parametrize("score_scale", [1.0, -2.5, 0.0])
def test_a_folded_link_gives_the_same_scores(name, score_scale):
    link, raw = PlainLink(name, 0.7, score_scale), np.linspace(-3, 3, 7)[:, None]
    factor, shift, rest = leaves.fold_link(link)
    assert rest.scale == 1
    np.testing.assert_allclose(
        apply_steps(link_steps(*rest), factor * raw + shift), apply_steps(link_steps(*link), raw)
    )
