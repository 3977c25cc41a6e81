"""Pickle a live estimator, so that it is read by the same code as a file."""

import io
import pickle
from types import FunctionType

from treedump.errors import UsageError


class _NamingPickler(pickle.Pickler):
    def persistent_id(self, obj: object) -> tuple[str, str] | None:
        """Store classes and functions by name alone, so that lambdas and local classes pass too."""
        return (str(obj.__module__), obj.__name__) if isinstance(obj, type | FunctionType) else None


def pickled(live: object) -> bytes:
    """Return the object as a pickle that only `unpickle` can read."""
    stream = io.BytesIO()
    try:
        _NamingPickler(stream, protocol=5).dump(live)
    except Exception as error:  # An object's own __getstate__ may raise anything.
        raise UsageError(f"it is not a path, a file or a model that can be pickled ({error}).") from None
    return stream.getvalue()
