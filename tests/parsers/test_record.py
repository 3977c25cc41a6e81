"""A record's attributes come back in the type that was asked for, or are refused by name."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import treedump
from treedump.parsers.record import Record


def holding(value):
    return Record("sklearn", "Forest", state={"part": value})


@pytest.mark.parametrize(
    ("reader", "arguments", "value", "expected"),
    [
        ("integer", (), 3, 3),
        ("number", (), 3, 3.0),
        ("number", (), np.array(0.5), 0.5),
        ("number", (1.5,), None, 1.5),
        ("flag", (), "warn", True),
        ("flag", (True,), 0, False),
        ("text", (None,), "gini", "gini"),
        ("sequence", (str,), np.array(["a", "b"]), ["a", "b"]),
        ("array", ("integers",), [1, 2], np.array([1, 2])),
        ("array", (), np.array([0.5], dtype=object), np.array([0.5])),
        ("array", ("numbers", (None, 2)), np.ones((3, 2), "f4"), np.ones((3, 2), "f4")),
    ],
)
def test_values_of_the_right_type(reader, arguments, value, expected):
    assert_array_equal(getattr(holding(value), reader)("part", *arguments), expected, strict=True)


@pytest.mark.parametrize(
    ("reader", "arguments", "value"),
    [
        ("integer", (), 0.5),
        ("integer", (0,), "3"),
        ("number", (), 10**400),
        ("number", (), None),
        ("flag", (), np.ones(2)),
        ("text", (), b"gini"),
        ("record", (), {}),
        ("mapping", (), []),
        ("sequence", (str,), "ab"),
        ("sequence", (Record,), [None]),
        ("array", (), [[1], 2]),
        ("array", ("integers",), np.ones(2)),
        ("array", ("numbers", (None, 2)), np.ones((2, 3))),
    ],
)
def test_values_of_another_type(reader, arguments, value):
    with pytest.raises(treedump.ModelFileError, match=r"'part' of its Forest.* damaged"):
        getattr(holding(value), reader)("part", *arguments)


def test_an_unknown_class_is_not_called_damage():
    with pytest.raises(treedump.ModelFileError, match=r"is a cupy\.ndarray, which .* array of numbers\.$"):
        holding(Record("cupy", "ndarray")).array("part")
