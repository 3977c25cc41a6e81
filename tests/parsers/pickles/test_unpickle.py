"""Data comes back as data, objects as records, and no pickle can do harm."""

import collections
import io
import pickle
import pickletools
import struct
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import treedump
from treedump.parsers import pickles
from treedump.parsers.pickles import unpickle as machine
from treedump.parsers.pickles.unpickle import unpickle
from treedump.parsers.record import Record
from treedump.parsers.source import Source
from treedump.schema.limits import size_budget

PROTOCOLS = range(6)
TEXT = st.sampled_from(["", "age", "año 数据", "a\\b\r\n'", "x" * 300])
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(TEXT, inner),
    max_leaves=12,
)
PADDED = np.dtype([("flag", "u1"), ("value", ">f8"), ("bits", "<u4", (8,))], align=True)
ARRAYS = [
    np.arange(600.0).reshape(20, 30),
    np.asfortranarray(np.arange(6).reshape(2, 3)),
    np.arange(120).reshape(4, 5, 6).transpose(1, 0, 2),
    np.arange(4, dtype=">i2"),
    np.array(["año", "数据"]),
    np.array([b"ab", b"c"]),
    np.asfortranarray(np.array([["a", 1], [None, 2.5]], dtype=object)),
    np.ones(3, dtype=PADDED),
    np.zeros((0, 8), dtype=np.uint32),
]


def through_joblib(value):
    stream = io.BytesIO()
    joblib.dump(value, stream)
    return stream.getvalue()


WRITERS = [*(lambda value, p=p: pickle.dumps(value, p) for p in PROTOCOLS), through_joblib]


@given(PLAIN, st.sampled_from(PROTOCOLS))
def test_plain_data_comes_back(value, protocol):
    data = pickle.dumps([value, value], protocol)
    assert pickles.recognises(Source(data))
    assert unpickle(data).root == unpickle(pickletools.optimize(data)).root == [value, value]


@pytest.mark.parametrize("write", WRITERS)
def test_arrays_come_back(write):
    dates = np.array(["2020-01-01"], dtype="datetime64[ns]")
    unread, *arrays = unpickle(write([dates, *ARRAYS, *ARRAYS])).root
    assert isinstance(unread, Record)
    for found, wanted in zip(arrays, ARRAYS * 2, strict=True):
        assert_array_equal(found, wanted)


@pytest.mark.parametrize("write", WRITERS)
def test_containers_and_scalars_become_plain(write):
    value = [
        collections.OrderedDict(a=np.float32(0.5)),
        slice(1, None),
        {3},
        bytearray(b"\xff"),
        np.str_("é"),
    ]
    assert unpickle(write(value)).root == [{"a": 0.5}, slice(1, None), [3], b"\xff", "é"]


@pytest.mark.parametrize("write", WRITERS[2:])
@pytest.mark.parametrize("kind", [pd.Index, pd.Series])
@pytest.mark.parametrize("dtype", [None, object, "string[python]", "string[pyarrow]"])
def test_pandas_holders_of_names_become_arrays(write, kind, dtype):
    names = kind(["skipped", "age", "año"], dtype=dtype)[1:]
    assert [one.tolist() for one in unpickle(write([names, names])).root] == [["age", "año"]] * 2


def test_protocol_0_with_windows_line_ends():
    data = pickle.dumps({"x": ARRAYS[0]}, 0).replace(b"\n", b"\r\n")
    assert_array_equal(unpickle(data).root["x"], ARRAYS[0])


def test_pickles_in_a_row_are_all_read():
    assert unpickle(pickle.dumps("first") + pickle.dumps("second")).root == ["first", "second"]


def array_pickle(shape, dtype, content):
    class Forged:
        def __reduce__(self):
            return *np.zeros(1).__reduce__()[:2], (1, shape, dtype, False, content)

    return pickle.dumps(Forged())


def dtype_pickle(*state):
    class Forged:
        def __reduce__(self):
            return np.dtype, ("V8", False, True), (3, "|", None, *state, 1, 0)

    return array_pickle((1,), Forged(), bytes(8))


def doubling(levels):
    value = []
    for _ in range(levels):
        value = [value, value]
    return pickle.dumps(value)


HARMFUL = {
    "a huge memo index": b"\x80\x02Nr\xff\xff\xff\x7f.",
    "a huge string": b"\x80\x04\x8e" + struct.pack("<Q", 2**40) + b"abc.",
    "a huge bytearray": b"\x80\x02c__builtin__\nbytearray\nJ\xff\xff\xff\x7f\x85R.",
    "a huge shape": array_pickle((2**40,), np.dtype("f8"), bytes(8)),
    "a huge empty shape": array_pickle((2**40, 0), np.dtype("f8"), b""),
    "pointers from bytes": array_pickle((1,), np.dtype(object), b"\x41" * 8),
    "too few objects": array_pickle((9,), np.dtype(object), [1]),
    "text beyond Unicode": array_pickle((1,), np.dtype("U1"), b"\xff" * 4),
    "a pointer in a record": dtype_pickle(("a",), {"a": (np.dtype(object), 0)}, 8),
    "a field past the record": dtype_pickle(("a",), {"a": (np.dtype("f8"), 2**20)}, 8),
    "a deep key": b"\x80\x02})" + b"\x85" * 100_000 + b"Ns.",
    "deep lists": b"\x80\x02" + b"]" * 50_000 + b"a" * 49_999 + b".",
    "lists that double": doubling(60),
    "a list within itself": b"\x80\x02]q\x00h\x00a.",
    "an empty stack": b"\x80\x02R.",
    "an unknown protocol": b"\x80\x05\x80\x09N.",
}


@pytest.mark.parametrize("name", HARMFUL)
def test_harmful_pickles_are_refused(name):
    with pytest.raises(treedump.ModelFileError) as caught:
        treedump.load(HARMFUL[name])
    assert "memory" not in str(caught.value)


def test_compression_buys_a_limited_number_of_objects(monkeypatch):
    monkeypatch.setattr(machine, "STEP_ALLOWANCE", 1000)
    data = b"\x80\x02(" + b"}" * 2000 + b"l."
    with size_budget(len(data)):
        assert len(unpickle(data).root) == 2000
    with size_budget(50), pytest.raises(treedump.ModelFileError, match="too many objects"):
        unpickle(data)


@pytest.mark.parametrize("write", WRITERS[3:])
def test_large_arrays_are_not_copied(write):
    data = write([np.zeros(2**19)])
    tracemalloc.start()
    try:
        unpickle(data)
        assert tracemalloc.get_traced_memory()[1] < len(data) / 4
    finally:
        tracemalloc.stop()
