import pytest

from treedump.auditing.audit import FILE_CHECKS


@pytest.fixture
def without_search(monkeypatch):
    """Leave out the one slow check, which never raises an alarm about a model that has splits."""
    monkeypatch.delitem(FILE_CHECKS, "sensitivity")
