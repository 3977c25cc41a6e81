"""Whatever a pickle hands to the makers of plain data, they make it or refuse it."""

import pickle
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treedump
from tests.support.mutations import OTHER_OBJECTS
from treedump.parsers.pickles import unpickle as machine
from treedump.parsers.pickles.objects import Objects

DATA = [
    np.zeros(2, [("a", "f8"), ("b", "u4", (8,))]),
    np.array(["a", None]),
    np.array(["ab"]),
    np.float32(1),
    pd.Series([1.0], pd.Index(["a"], dtype="string[pyarrow]")),
    pd.RangeIndex(2),
    slice(1, 2),
    b"\xff",
]


def variants(value):
    """The value, with each of its parts in turn dropped or replaced."""
    yield from OTHER_OBJECTS
    if type(value) in (tuple, list):
        for at, part in enumerate(value):
            yield value[:at]
            yield from (type(value)([*value[:at], new, *value[at + 1 :]]) for new in variants(part))
    elif type(value) is dict:
        yield from (value | {key: new} for key, part in value.items() for new in variants(part))


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_any_arguments_and_any_state(protocol, monkeypatch):
    seen = []

    class Noting(Objects):
        def call(self, target, args):
            seen.append((Objects.call, target, args))
            return super().call(target, args)

        def build(self, target, state):
            seen.append((Objects.build, target, state))
            return super().build(target, state)

    monkeypatch.setattr(machine, "Objects", Noting)
    machine.unpickle(pickle.dumps(DATA, protocol))
    assert len(seen) > len(DATA)
    for method, target, given in seen:
        for variant in variants(given):
            with suppress(treedump.TreedumpError):  # Any other exception fails the test.
                method(Objects(0), target, variant)


def with_label(stored):
    tree = DecisionTreeClassifier().fit([[0], [1]], np.array(["a", "LABEL"], dtype=object))
    return pickle.dumps(tree, 2).replace(b"X\5\0\0\0LABEL", stored)


@pytest.mark.parametrize("opcode", [pickle.SHORT_BINSTRING, pickle.SHORT_BINBYTES])
def test_labels_in_bytes_are_utf_8_or_refused(opcode):
    assert treedump.load(with_label(opcode + b"\5caf\xc3\xa9")).outputs.classes == (("café", "a"),)
    with pytest.raises(treedump.ModelFileError, match=r"not UTF-8 text: b'caf\\xe9'"):
        treedump.load(with_label(opcode + b"\4caf\xe9"))
