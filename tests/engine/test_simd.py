"""The vector operations, compiled with bounds checks for this CPU and for one without vector extensions."""

import pytest

from tests.engine.test_compiled import python

JOB = """
import numpy as np
from treedump.engine.compiled import kernel, uncompiled
from treedump.engine.simd import below, disjoint, load, look_up, store

@kernel
def work(table, positions, words, found, at):
    store(found, 0, look_up(table, 16, positions, 0))
    store(found, 8, look_up(table, 64, positions, at[0]))
    store(found, 16, look_up(table, 0, positions, 8))
    store(found, at[1], load(table, at[2]))
    return below(words, at[3], 60), disjoint(words, at[4], 5)

table, words = np.arange(64) + 0.5, np.arange(70, dtype=np.int32)
positions = np.uint16([0, 15, 7, 8, 1, 9, 3, 3, 63, 16, 31, 32, 47, 48, 0, 15])
last = np.array([8, 24, 56, 54, 6])
found = np.zeros((2, 32))
bits = work(table, positions, words, found[0], last)
assert bits == uncompiled(work)(table, positions, words, found[1], last)
assert (found[0] == found[1]).all()
for one_more in np.eye(len(last), dtype=int):
    try:
        work(table, positions, words, found[0], last + one_more)
    except IndexError:
        print("caught")
"""


@pytest.mark.parametrize("cpu", [None, "generic"])
def test_vectors_mean_what_numpy_says_and_one_item_past_the_end_is_caught(cpu, tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CPU_NAME", raising=False)
    (tmp_path / "job.py").write_text(JOB)
    settings = {"NUMBA_BOUNDSCHECK": "1"} | ({"NUMBA_CPU_NAME": cpu} if cpu else {})
    assert python("job.py", cwd=tmp_path, **settings).stdout == "caught\n" * 5
