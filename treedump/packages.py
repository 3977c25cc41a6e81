"""Say which optional package a job lacks, in a way that helps however treedump was installed."""

from importlib.util import find_spec

from treedump.errors import UsageError
from treedump.text import listed

_INSTALLED_AS = {"sklearn": "scikit-learn", "distributed": '"dask[dataframe,distributed]"'}


def require_packages(job: str, *modules: str) -> None:
    """Raise a UsageError, whose subject is `job`, with the command that installs the missing modules."""
    if missing := [_INSTALLED_AS.get(module, module) for module in modules if find_spec(module) is None]:
        raise UsageError(f"{job} needs {listed(missing)}. Run: pip install {' '.join(missing)}")
