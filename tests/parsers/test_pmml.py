"""PMML: every shape of node scores as the standard says, and what is not read is refused by name."""

import random
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treedump
from tests.support.corpus import case, cases
from tests.support.pmml import (
    ROWS,
    answers,
    compound,
    document,
    ensemble,
    frame,
    random_tree,
    simple,
    stump,
    tree,
)

LOW = simple("x", "lessThan", 1)


def scores(model, **columns):
    rows = frame(
        [
            {"x": 0, "y": 0, "c": "a"} | dict(zip(columns, row, strict=True))
            for row in zip(*columns.values(), strict=True)
        ]
    )
    return treedump.load(model if isinstance(model, bytes) else document(model)).predict(rows)[:, 0].tolist()


def derived(expression):
    field = f'<DerivedField name="z" optype="continuous" dataType="double">{expression}</DerivedField>'
    return stump(simple("z", "lessOrEqual", 1), heads=f"<LocalTransformations>{field}</LocalTransformations>")


def test_random_trees_score_as_the_standard_says():
    rows, n_scored = frame(ROWS), 0
    for seed in range(250):
        text = random_tree(random.Random(seed))
        model, wanted = treedump.load(document(text)), np.array(answers(text), dtype=float)
        if model.blocker():
            assert "returnNullPrediction" in text
            continue
        needed = [name for at, name in enumerate("xyc") if not model.features.domain(at).accepts_blank]
        is_accepted = rows[needed].notna().all(axis=1).to_numpy()
        assert_array_equal(model.predict(rows[is_accepted])[:, 0], wanted[is_accepted], f"seed {seed}")
        n_scored += 1
    assert n_scored > 200


def test_surrogates_add_no_nodes():
    inner = '<Node score="0">TEST</Node>'
    for level in range(200):
        left, right = (
            compound("surrogate", [simple(one, name, level) for one in "xy"])
            for name in ("lessThan", "greaterOrEqual")
        )
        leaf = f'<Node id="a" score="1">{left}</Node>'
        inner = f'<Node id="b" defaultChild="a">TEST{leaf}{inner.replace("TEST", right)}</Node>'
    model = treedump.load(
        document(tree(inner.replace("TEST", "<True/>"), 'missingValueStrategy="defaultChild"'))
    )
    assert model.trees.n_nodes == 401
    assert model.predict(frame([(None, 199, "a"), (None, 198, "a"), (199, 0, "a")]))[:, 0].tolist() == [
        0,
        1,
        0,
    ]


def test_a_third_branch_counts_for_no_importance():
    pmml = case("pmml-rpmml-2.6-gbm-*")
    n_nodes = pmml.path.read_text().count('operator="isMissing"')
    assert treedump.importance(pmml.load(), "weight")["weight"].sum() == n_nodes
    assert treedump.importance(pmml.load(), "roots")["roots"].sum() == len(pmml.load().trees)


@pytest.mark.parametrize(
    "case", [one for one in cases("pmml-*") if one.expected.get("stored_importance")], ids=str
)
def test_stored_importance(case):
    found = treedump.importance(case.load(), "stored")["stored"].reindex(case.rows.columns, fill_value=0)
    assert_allclose(found, case.expected["stored_importance"]["importance"])


@pytest.mark.parametrize(("leaves", "median"), [([1, 8, 2], 2), ([1, 8, 2, 4], 3)])
def test_an_even_median_is_the_mean_of_the_middle_two(leaves, median):
    assert scores(ensemble("median", [stump(LOW, leaf) for leaf in leaves]), x=[0]) == [median]


def test_a_target_clips_before_it_rescales():
    targets = '<Targets><Target min="-1" max="2" rescaleFactor="10" rescaleConstant="1"/></Targets>'
    assert_allclose(scores(ensemble("sum", [stump(LOW, 5, 0.25)], targets), x=[0, 1]), [21, 3.5])


@pytest.mark.parametrize(
    ("expression", "low", "high"),
    [
        ('<Apply function="-"><Constant>3</Constant><FieldRef field="x"/></Apply>', 2, 1.99),
        ('<Apply function="ln"><FieldRef field="x"/></Apply>', 2.7, 2.8),
        ('<FieldRef field="x" mapMissingTo="1"/>', None, 1.5),
        (
            '<NormContinuous field="x"><LinearNorm orig="2" norm="0"/>'
            '<LinearNorm orig="6" norm="2"/></NormContinuous>',
            4,
            4.01,
        ),
        (
            '<Discretize field="x" defaultValue="2"><DiscretizeBin binValue="0">'
            '<Interval closure="openClosed" leftMargin="3" rightMargin="4"/></DiscretizeBin></Discretize>',
            4,
            3,
        ),
    ],
)
def test_derived_fields(expression, low, high):
    assert scores(derived(expression), x=[low, high]) == [0, 1]


def test_an_unknown_function_stops_only_prediction():
    model = treedump.load(document(derived('<Apply function="erf"><FieldRef field="x"/></Apply>')))
    assert "the function 'erf'" in model.blocker().reason
    assert treedump.importance(model, "weight")["weight"].sum() == 1


def test_invalid_labels():
    text = document(stump(simple("c", "notEqual", "a")))
    with pytest.raises(treedump.DataError, match="other"):
        scores(text, c=["other"])
    for treatment, wanted in (("asIs", 0), ("asMissing", 1)):
        edited = text.replace(
            b'Field name="c"/>', b'Field name="c" invalidValueTreatment="%b"/>' % treatment.encode()
        )
        assert scores(edited, c=["other"]) == [wanted]


def test_a_namespace_prefix_and_a_comment_change_nothing():
    text = re.sub(rb"<(/?)", rb"<\1p:", document(stump(LOW))).replace(b"xmlns", b"xmlns:p")
    assert scores(b"<!-- a model -->\n" + text, x=[0, 1]) == [0, 1]


def test_a_long_file_is_read_across_chunks():
    assert scores(ensemble("sum", [stump(LOW, 1, 2)] * 1000), x=[0, 1]) == [1000, 2000]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (b"<PMML", b'<!DOCTYPE PMML [<!ENTITY a "b">]><PMML', "DOCTYPE"),
        (b'"sum"', b'"selectFirst"', "selectFirst"),
        (b"<Segment><True/>", b"<Segment><False/>", "only some rows"),
        (b"<TreeModel ", b'<TreeModel missingValueStrategy="aggregateNodes" ', "aggregateNodes"),
        (b"<TreeModel ", b'<TreeModel x-new="1" ', "x-new"),
        (b"TreeModel", b"NeuralNetwork", "NeuralNetwork"),
        (b"</TreeModel>", b"<LocalTransformations/></TreeModel>", "LocalTransformations"),
        (
            LOW.encode(),
            b'<CompoundPredicate booleanOperator="or">' * 60 + b"</CompoundPredicate>" * 60,
            "limit of 50",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(old, new, named):
    with pytest.raises(treedump.TreedumpError, match=named):
        treedump.load(document(ensemble("sum", [stump(LOW)])).replace(old, new))
