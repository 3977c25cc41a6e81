"""What stands in for an object of a pickle, so that no code from the file runs."""

from dataclasses import dataclass, field
from typing import Any

from treedump.errors import ModelFileError


@dataclass(eq=False, repr=False, slots=True)
class Record:
    """An instance of `module.name`. Arrays, scalars and built-in containers inside it are real ones."""

    module: str
    name: str
    args: tuple[Any, ...] = ()
    state: Any = field(default_factory=dict)
    """What `__setstate__` would get: nearly always the dict of attributes."""

    __iter__ = None  # Or Python would try to iterate by `__getitem__`.

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.state.get(attribute, default) if isinstance(self.state, dict) else default

    def __getitem__(self, attribute: str) -> Any:
        if not isinstance(self.state, dict) or attribute not in self.state:
            raise ModelFileError(
                f"its {self.name} has no '{attribute}': it is not fitted, or the file is damaged."
            )
        return self.state[attribute]

    def __repr__(self) -> str:
        return f"<{self.module}.{self.name}>"
