import os

import pytest
from hypothesis import HealthCheck, settings

# The training libraries spin on every core otherwise, which only slows small models down.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Or a test's route would depend on the tests before it. The fixture `either_way` also tries the other.
os.environ.setdefault("TREEDUMP_COMPILE", "always")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=["always", "never"], ids=["compiled", "uncompiled"])
def either_way(request, monkeypatch):
    """Run a test with compiled kernels, and again with the same kernels uncompiled."""
    monkeypatch.setenv("TREEDUMP_COMPILE", request.param)
