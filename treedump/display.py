"""Let a result show itself in a notebook, though the code that draws it is in a higher layer."""

from collections.abc import Callable
from typing import Any

render: Callable[[Any], str]
"""Makes a result's HTML. The package's `__init__` sets it."""
draw: Callable[..., Any]
"""Makes an explanation's Matplotlib Figure. It is set likewise."""


class Displayed:
    def _repr_html_(self) -> str:
        return render(self)  # noqa: F821
