from dataclasses import replace

import pytest
from rich.cells import cell_len

from tests.support.cli import run
from tests.support.corpus import case
from tests.support.made import named
from tests.support.sketches import Split, sketch
from tests.support.statistics import EXAMPLES, example, with_covers
from treedump.report.outline import outline
from treedump.schema import Categories

MODEL = EXAMPLES / "credit-xgboost.json"


def test_the_summary_says_what_the_file_holds():
    facts = run("show", MODEL, "--format", "json").json()
    assert (facts["trees"], facts["depth"], facts["categorical"]) == (60, 4, ["housing"])
    assert facts["sha256"] in run("show", MODEL).out


def test_the_summary_of_a_dump_says_what_it_lacks_until_it_is_given():
    dump = case("xgboost-3.2.0-poisson-dumpjson-*")
    assert "cannot predict" in run("show", dump.path).out
    hints = ["--objective", dump.hints["objective"], "--base-score", 0.5]
    assert run("show", dump.path, *hints, "--format", "json").json()["link"] == "exp"


def test_a_tree_is_a_list_of_questions():
    features = named("age", "city", categories={1: Categories(labels=("Oslo", "Rome"))})
    model = with_covers(
        sketch([Split(0, 30.5, 1.0, Split(1, frozenset([1]), 2.0, 3.0, True))], features), [4, 2, 1]
    )
    model = replace(model, training=replace(model.training, saw_missing={1: True}))
    assert list(outline(model, 0)) == [
        "Tree 0 of 1",
        "age <= 30.5?  (cover 7)",
        "├─ yes: leaf 1  (cover 4)",
        "└─ no*: city in {Rome}?  (cover 3)",
        "   ├─ yes or missing: leaf 2  (cover 2)",
        "   └─ no: leaf 3  (cover 1)",
    ]
    assert list(outline(model, 0, depth=0))[1:] == ["age <= 30.5?  (cover 7) ..."]


def test_a_trees_rows_are_those_of_the_node_table(tmp_path):
    expected = example(MODEL.name).nodes().query("tree == 3")
    rows = run("show", MODEL, "--tree", 3, "--format", "json").json()
    assert [(row["tree"], row["cover"]) for row in rows] == [(3, cover) for cover in expected["cover"]]
    assert len(run("show", MODEL, "--tree", 3).out.split("\n\n")[1].splitlines()) == 1 + len(expected)
    assert run("show", MODEL, "--tree", 3, "-o", tmp_path / "tree.parquet").code == 0


@pytest.mark.parametrize("command", ["rules", "interactions"])
def test_rows_supply_what_a_nameless_file_lacks(command):
    onnx = case("onnx-1.24.0-gb-cancer-*")
    rows = ["--data", onnx.path.with_name("data.csv"), "--target", onnx.table.columns[-1]]
    result = run(command, onnx.path, *rows, "--top", 2, "--format", "json")
    assert len(result.json()) == 2
    assert "recomputed" in result.err


@pytest.mark.parametrize(
    ("command", "words"), [("show", "trees"), ("rules", "support"), ("interactions", "gain")]
)
def test_tables_fit_a_narrow_terminal(command, words):
    out = run(command, MODEL, columns=40).out
    assert words in out
    assert max(map(cell_len, out.splitlines())) <= 40
