"""A damaged file of any format gives a model that works, or one error."""

import pytest

import treedump
from tests.support.corpus import cases
from tests.support.mutations import stored_bytes, trials


@pytest.mark.parametrize("case", cases(), ids=str)
def test_mutants_never_crash(case):
    for name, trial in trials(case.path, case.hints, rounds=8):
        error = trial()
        assert error is None or len(str(error)) < 2000, name


# A dump declares no length, so one that is cut between two trees is a sound dump of fewer trees.
@pytest.mark.parametrize("case", [case for case in cases() if "dumptext" not in case.name], ids=str)
def test_a_file_that_is_cut_short_is_refused(case):
    data = stored_bytes(case.path)
    for share in (0.1, 0.5):
        if case.name.endswith("-text") and b"end of trees" in data[: int(len(data) * share)]:
            continue  # Only LightGBM's settings are lost.
        with pytest.raises(treedump.ModelFileError):
            treedump.load(data[: int(len(data) * share)], **case.hints)
