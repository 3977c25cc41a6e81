"""What a reviewer demands of a model."""

import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from treedump.arguments import suggestion
from treedump.data.names import plain_spelling
from treedump.errors import UsageError
from treedump.schema import Features
from treedump.text import quoted

DIRECTIONS = {"increasing": 1, "decreasing": -1}
_KEYS = ("forbidden", "monotone")


@dataclass(frozen=True, kw_only=True)
class Policy:
    forbidden: tuple[str, ...] = ()
    monotone: Mapping[str, int] = field(default_factory=dict)
    """1 where the score must not fall as the feature rises, and -1 where it must not rise."""
    source: str = "the policy"

    def spelled_for(self, features: Features) -> "Policy":
        """With the model's own spelling of each name that differs from it as a column's name may."""
        if not (self.forbidden or self.monotone):
            return self
        names, alike = set(features.all_names()), defaultdict(list)
        for name in features.all_names():
            alike[plain_spelling(name)].append(name)

        def meant(name: str) -> list[str]:
            return [name] if name in names else alike.get(plain_spelling(name), [name])

        monotone: dict[str, int] = {}
        for name, direction in self.monotone.items():
            if len(meant(name)) > 1:
                raise UsageError(f"{self.source}: {name!r} could be {quoted(meant(name), 'or')}.")
            if monotone.setdefault(meant(name)[0], direction) != direction:
                raise UsageError(f"{self.source}: it gives {meant(name)[0]!r} both directions.")
        forbidden = dict.fromkeys(one for name in self.forbidden for one in meant(name))
        return replace(self, forbidden=tuple(forbidden), monotone=monotone)


PolicySource: TypeAlias = Policy | Mapping[str, Any] | str | os.PathLike[str] | None


def read_policy(source: PolicySource) -> Policy:
    """Read a TOML file, or a dict of the same shape."""
    if source is None or isinstance(source, Policy):
        return source or Policy()
    if isinstance(source, Mapping):
        return _checked(source, "the policy")
    if not isinstance(source, str | os.PathLike):
        raise UsageError("policy must be a dict, or the path of a TOML file.")
    try:
        entries = tomllib.loads(Path(source).read_text("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{source}: cannot be read: {error.strerror or error}.") from error
    except UnicodeDecodeError:
        raise UsageError(f"{source}: it is not UTF-8 text; save it as that.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{source}: it is not valid TOML: {error}.") from None
    except RecursionError:
        raise UsageError(f"{source}: its brackets are nested too deeply for a policy.") from None
    if not entries:
        raise UsageError(f"{source}: it is empty, and would let any model pass.")
    return _checked(entries, os.fspath(source))


def _checked(entries: Mapping[str, Any], source: str) -> Policy:
    for key in entries:
        if key not in _KEYS:
            raise UsageError(
                f"{source}: the key {key!r} is unknown; a policy has 'forbidden' and 'monotone'."
            )
    forbidden, monotone = entries.get("forbidden", []), entries.get("monotone", {})
    if not isinstance(forbidden, list | tuple | set) or not all(isinstance(name, str) for name in forbidden):
        raise UsageError(f"{source}: 'forbidden' must be a list of feature names, such as [\"sex\"].")
    if not isinstance(monotone, Mapping):
        raise UsageError(
            f"{source}: 'monotone' must be a table, with entries such as income = \"increasing\"."
        )
    for name, direction in monotone.items():
        if name == "forbidden" and isinstance(direction, list):
            raise UsageError(f"{source}: 'forbidden' must come before the line [monotone].")
        if isinstance(direction, Mapping):
            raise UsageError(
                f"{source}: in 'monotone', put quotes around the name that starts with '{name}.'."
            )
        if not isinstance(direction, str) or direction.lower() not in DIRECTIONS:
            raise UsageError(f"{source}: {name!r} must be 'increasing' or 'decreasing', not {direction!r}.")
    return Policy(
        forbidden=tuple(dict.fromkeys(forbidden)),
        monotone={str(name): DIRECTIONS[direction.lower()] for name, direction in monotone.items()},
        source=source,
    )


def encodings_of(name: str, names: Iterable[str]) -> list[int]:
    """The positions of the columns that look made from `name`, such as sex_male, sex=F and cat__sex_1."""
    pattern = re.compile(rf"(?:.*__|c\(|is_)?{re.escape(plain_spelling(name))}(?:[\W_].*)?", re.DOTALL)
    return [
        at for at, other in enumerate(names) if other != name and pattern.fullmatch(plain_spelling(other))
    ]


def unknown_feature(policy: Policy, name: str, features: Features, model_source: str) -> UsageError:
    if not features.has_real_names:
        advice = (
            f"Its features have no names but {features.name(0)} and so on; give them with --feature-names."
        )
    elif not features.complete:
        advice = "Its file names only those that the trees use; give them all with --feature-names."
    elif close := suggestion(name, features.all_names()):
        advice = close.strip()
    else:
        advice = "Check the spelling; a forbidden name may also be a column of --data."
    return UsageError(
        f"{model_source}: {policy.source} names {name!r}, which is not one of its features. {advice}"
    )
