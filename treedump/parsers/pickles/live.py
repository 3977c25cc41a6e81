"""A live estimator takes the same road as a file: it is pickled, and read back as records."""

import io
import pickle
from types import FunctionType
from typing import Any

from treedump.errors import UsageError


class _NamingPickler(pickle.Pickler):
    def persistent_id(self, obj: Any) -> tuple[str, str] | None:
        """Store classes and functions by name alone, so that lambdas and local classes pass too."""
        return (str(obj.__module__), obj.__name__) if isinstance(obj, type | FunctionType) else None


def pickled(live: Any) -> bytes:
    stream = io.BytesIO()
    try:
        _NamingPickler(stream, protocol=5).dump(live)
    except Exception as error:  # An object's own __getstate__ may raise anything.
        raise UsageError(f"it is not a path, a file or a model that can be pickled ({error}).") from None
    return stream.getvalue()
