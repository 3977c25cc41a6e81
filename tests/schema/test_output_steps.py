"""What each output step says of its directions and bounds must hold for what it computes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PowerTransformer

import treedump
from tests.support.made import model_of, random_trees
from treedump.rewrite.combine.final import FinalModel
from treedump.schema import Argmax, Features, Outputs, Threshold
from treedump.schema.links import LINKS
from treedump.schema.output_steps import (
    Affine,
    Link,
    Mix,
    Normalize,
    OutputStep,
    PiecewiseLinear,
    SideBySide,
    apply_steps,
    bounds_through,
    slopes_through,
    width_after,
)
from treedump.schema.wrapper_steps import InversePower, Mean, NotReplayed, Vote
from treedump.writers import native

ZIGZAG = PiecewiseLinear(np.array([-1.0, 0.0, 2.0]), np.array([0.5, 0.0, 1.0]))
FINAL = FinalModel(model_of(random_trees(0, most_splits=6), Features(count=4)))
# Each takes four values.
CHAINS = {
    **{name: (Link(name),) for name in LINKS if name != "mean_variance"},
    "mean_variance": (Mean((1.0, 1.0)), Link("mean_variance")),
    "falling": (Affine(-2.0, 1.0),),
    "zigzag": (ZIGZAG,),
    **{f"shares, else {kind}": (Normalize(kind),) for kind in ("equal", "zero", "nan")},
    "mix": (Mix(np.array([[1.0, 0], [-2, 1], [0, 0], [3, -1]]), np.array([0.5, 0])),),
    "mean": (Mean((1.0, -0.25, 0.0, 2.0)),),
    "vote": (Vote(Argmax()),),
    "vote for the last": (Vote(Argmax(ties_to_last=True)),),
    "vote at a threshold": (Mean((1.0,) * 4), Vote(Threshold(0.25, inclusive=True, positive=0))),
    "vote of two": (Mean((1.0, 1.0)), Vote(Threshold(0.25))),
    "box-cox": (InversePower("box-cox", 0.5),),
    "yeo-johnson": (InversePower("yeo-johnson", -0.5),),
    "not replayed": (NotReplayed(2),),
    "final with a blank": (FinalModel(model_of(random_trees(0, n_features=3), Features(count=3)), (1,)),),
    "final": (FINAL, Link("sigmoid")),
    "calibrated folds": (
        SideBySide((2, 2), ((Link("softmax"), ZIGZAG), (Affine(-1.0), Link("sigmoid")))),
        Mean((1.0, 2.0)),
        Normalize(),
    ),
}
POINTS = arrays(np.float64, (3, 4), elements=st.integers(-12, 12).map(lambda whole: whole / 4))
each_chain = pytest.mark.parametrize("steps", CHAINS.values(), ids=CHAINS)


def test_every_kind_of_step_is_tested():
    kinds = {kind for kind in OutputStep.__subclasses__() if kind.__module__.startswith("treedump.")}
    assert {type(step) for steps in CHAINS.values() for step in steps} == kinds


@each_chain
@settings(max_examples=25, derandomize=True, deadline=None)
@given(POINTS)
@np.errstate(all="ignore")
def test_values_keep_to_their_slopes_and_bounds(steps, points):
    low, middle, high = np.sort(points, axis=0)
    moved = np.where(np.eye(4, dtype=bool), high, middle)
    values = apply_steps(steps, np.vstack([middle, moved, low]))
    assert values.shape[1] == width_after(steps, 4)
    assert_array_equal(apply_steps(steps, middle[None]), values[:1])  # No row depends on its batch.

    least, most = bounds_through(steps, low, high)
    assert not ((values < least - 1e-12) | (values > most + 1e-12)).any()
    slopes, change = slopes_through(steps, 4), values[1:5] - values[0]
    assert not (slopes * change < -1e-12).any()
    assert not (abs(change[slopes == 0]) > 1e-12).any()


@each_chain
def test_a_stored_step_gives_the_same_scores(steps):
    model = model_of(random_trees(1, n_trees=8, n_outputs=4), Features(count=4), Outputs(base=np.zeros(4)))
    model = replace(model, outputs=replace(model.outputs, steps=steps))
    rows = np.random.default_rng(0).normal(size=(30, 4))
    assert_array_equal(treedump.load(native.encode(model)).predict(rows), model.predict(rows))


def test_a_mean_of_votes_is_exact():
    votes = np.tri(11, 10, -1)
    assert Mean((1.0,) * 10).apply(votes)[:, 0].tolist() == [count / 10 for count in range(11)]


@pytest.mark.parametrize("method", ["box-cox", "yeo-johnson"])
@pytest.mark.parametrize("power", [-0.2, 0.0, 0.7, 2.0, 2.2])
def test_the_inverse_of_a_power_transform(method, power):
    transformer = PowerTransformer(method, standardize=False).fit([[1.0], [2.0], [4.0]])
    transformer.lambdas_[:] = power
    given = np.linspace(0.1 if method == "box-cox" else -3, 3, 11)[:, None]
    with np.errstate(all="ignore"):
        assert_allclose(InversePower(method, power).apply(transformer.transform(given)), given, atol=1e-12)


@pytest.mark.parametrize("scales", [(2.0, 2.0, 2.0), (2.0, 2.0, 3.0)])
@pytest.mark.parametrize("n_rows", [0, 5])
def test_each_branch_takes_its_own_outputs(scales, n_rows):
    step = SideBySide((2, 2, 2), tuple((Affine(scale), Link("softmax")) for scale in scales))
    values = np.random.default_rng(0).normal(size=(n_rows, 6))
    parts = zip(scales, np.hsplit(values, 3), strict=True)
    expected = np.hstack([Link("softmax").apply(scale * own) for scale, own in parts])
    np.testing.assert_array_equal(step.apply(values), expected)
