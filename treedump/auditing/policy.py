"""What a reviewer demands of a model: the policy, read from a TOML file or a dict."""

import hashlib
import os
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from treedump.aliases import FilePath
from treedump.arguments import suggestion
from treedump.data.names import plain_spelling
from treedump.errors import UsageError
from treedump.evidence import InputFile, input_file
from treedump.metrics.decision import DecisionRule, decision_rule
from treedump.metrics.validation.quality import HIGHER_IS_BETTER, LOWER_IS_BETTER
from treedump.model import Model
from treedump.schema import Features, Label
from treedump.text import quoted

DIRECTIONS = {"increasing": 1, "decreasing": -1}
GIVE_NAMES = "Give all their names with --feature-names (feature_names= in Python)."
_TABLES = ("monotone", "bands", "minimum", "maximum")
_PLAIN_KEYS = ("forbidden", "protected", "positive", "threshold", "favourable", "trusted")


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A checked policy. docs/audit.md describes its keys."""

    forbidden: tuple[str, ...] = ()
    monotone: Mapping[str, int] = field(default_factory=dict)
    """1 where the score must not fall as the feature rises, and -1 where it must not rise."""
    protected: tuple[str, ...] = ()
    """Columns whose groups are compared. Each column with `bands` is among them."""
    bands: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    positive: Label | None = None
    """The one of two classes whose score the threshold, the directions and the figures are about."""
    threshold: float | None = None
    favourable: Label | None = None
    minimum: Mapping[str, float] = field(default_factory=dict)
    maximum: Mapping[str, float] = field(default_factory=dict)
    trusted: tuple[str, ...] = ()
    """Patterns of the names that a pickle may call beyond the known libraries."""
    source: str = "the policy"
    sha256: str | None = None

    def rule_for(self, model: Model) -> DecisionRule | None:
        """How the model's scores become decisions under this policy; None if they do not."""
        return decision_rule(model, self.threshold, self.favourable, self.positive)

    @property
    def audit_rules(self) -> tuple[str, ...]:
        """The keys that are set, of those that only an audit checks."""
        return tuple(key for key in ("forbidden", "monotone", "minimum", "maximum") if getattr(self, key))

    def evidence(self) -> tuple[InputFile, ...]:
        """The policy as an input of a report. An empty policy is none."""
        if self == Policy():
            return ()
        return (input_file("policy", self.source if self.sha256 else None, self.sha256),)

    def to_dict(self) -> dict[str, object]:
        """The entries that are set, as a policy's file has them."""
        entries = {key: getattr(self, key) for key in (*_PLAIN_KEYS, *_TABLES)}
        words = {sign: word for word, sign in DIRECTIONS.items()}
        entries["monotone"] = {name: words[sign] for name, sign in self.monotone.items()}
        return {key: entry for key, entry in entries.items() if entry not in (None, (), {})}

    def spelled_for(self, features: Features) -> "Policy":
        """The policy with each name as the model spells it, such as "loan_amount" for "loan amount"."""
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
                raise UsageError(
                    f"{self.source}: {name!r} could be {quoted(meant(name), 'or')}. "
                    f"Spell it as the model does."
                )
            if monotone.setdefault(meant(name)[0], direction) != direction:
                raise UsageError(
                    f"{self.source}: it says that {meant(name)[0]!r} is both increasing and decreasing."
                )
        forbidden = dict.fromkeys(one for name in self.forbidden for one in meant(name))
        return replace(self, forbidden=tuple(forbidden), monotone=monotone)


PolicySource: TypeAlias = Policy | Mapping[str, object] | FilePath | None


def read_policy(source: PolicySource) -> Policy:
    """Read a TOML file, or a dict of the same shape."""
    if source is None or isinstance(source, Policy):
        return source or Policy()
    if isinstance(source, Mapping):
        return _checked(source, "the policy")
    if not isinstance(source, str | os.PathLike):
        raise UsageError("policy must be a dict, or the path of a TOML file.")
    try:
        content = Path(source).read_bytes()
        entries = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{source}: cannot be read: {error.strerror or error}.") from error
    except UnicodeDecodeError:
        raise UsageError(f"{source}: it is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{source}: it is not valid TOML: {error}.") from None
    except RecursionError:
        raise UsageError(f"{source}: its brackets are nested too deeply for a policy.") from None
    if not entries:
        raise UsageError(f"{source}: the policy is empty, and would let any model pass.")
    return replace(_checked(entries, os.fspath(source)), sha256=hashlib.sha256(content).hexdigest())


def _checked(entries: Mapping[str, object], source: str) -> Policy:
    try:
        return replace(_policy(entries), source=source)
    except UsageError as error:
        error.cite(source)
        raise


def _policy(entries: Mapping[str, object]) -> Policy:
    for key in entries:
        if key not in (*_PLAIN_KEYS, *_TABLES):
            known = quoted([*_PLAIN_KEYS, *_TABLES], most=None)
            raise UsageError(f"the key {key!r} is unknown; a policy has {known}.")
    bands = {name: _edges(name, edges) for name, edges in _table(entries, "bands", "age = [25, 60]").items()}
    directions = _table(entries, "monotone", 'income = "increasing"')
    return Policy(
        forbidden=_names(entries, "forbidden", "sex"),
        monotone={name: _direction(name, word) for name, word in directions.items()},
        protected=tuple(dict.fromkeys([*_names(entries, "protected", "sex"), *bands])),
        bands=bands,
        threshold=_number("threshold", entries["threshold"]) if "threshold" in entries else None,
        positive=_label(entries, "positive"),
        favourable=_label(entries, "favourable"),
        minimum=_limits(entries, "minimum", HIGHER_IS_BETTER),
        maximum=_limits(entries, "maximum", LOWER_IS_BETTER),
        trusted=_names(entries, "trusted", "my_package.*"),
    )


def _label(entries: Mapping[str, object], key: str) -> Label | None:
    if not isinstance(label := entries.get(key), Label | None):
        raise UsageError(f'{key!r} must be one label of the model, such as 0 or "good".')
    return label


def _names(entries: Mapping[str, object], key: str, example: str) -> tuple[str, ...]:
    names = entries.get(key, [])
    if not isinstance(names, list | tuple | set) or not all(isinstance(name, str) for name in names):
        raise UsageError(f'{key!r} must be a list of names, such as ["{example}"].')
    return tuple(dict.fromkeys(names))


def _table(entries: Mapping[str, object], key: str, example: str) -> dict[str, object]:
    if not isinstance(table := entries.get(key, {}), Mapping):
        raise UsageError(f"{key!r} must be a table, with entries such as {example}.")
    for name, entry in table.items():
        # A feature may have such a name too, but then its entry is a direction.
        if name in _PLAIN_KEYS and str(entry).lower() not in DIRECTIONS:
            raise UsageError(
                f"{name!r} must come before the line [{key}], or TOML reads it as a part of that table."
            )
        if isinstance(entry, Mapping):
            raise UsageError(f"in {key!r}, put quotes around the name that starts with '{name}.'.")
    return {str(name): entry for name, entry in table.items()}


def _direction(name: str, word: object) -> int:
    if not isinstance(word, str) or word.lower() not in DIRECTIONS:
        raise UsageError(f"{name!r} must be 'increasing' or 'decreasing', not {word!r}.")
    return DIRECTIONS[word.lower()]


def _number(name: str, given: object) -> float:
    if isinstance(given, np.generic):
        given = given.item()
    if not isinstance(given, int | float) or isinstance(given, bool) or not abs(given) <= sys.float_info.max:
        raise UsageError(f"{name!r} takes numbers, not {given!r}.")
    return float(given)


def _edges(name: str, given: object) -> tuple[float, ...]:
    if not isinstance(given, list | tuple) or not given:
        raise UsageError(f"the bands of {name!r} must be a list of cut points, such as [25, 60].")
    return tuple(sorted({_number(name, edge) for edge in given}))


def _limits(entries: Mapping[str, object], key: str, figures: tuple[str, ...]) -> dict[str, float]:
    limits = _table(entries, key, f"{figures[0]} = 0.5")
    for name in limits:
        if name not in figures:
            raise UsageError(f"{key!r} takes {quoted(figures, most=None)}, not {name!r}.")
    return {name: _number(name, limit) for name, limit in limits.items()}


def encodings_of(name: str, names: Iterable[str]) -> list[int]:
    """The positions of the columns that look made from `name`, such as sex_male, sex=F and cat__sex_1."""
    pattern = re.compile(rf"(?:.*__|c\(|is_)?{re.escape(plain_spelling(name))}(?:[\W_].*)?", re.DOTALL)
    return [
        at for at, other in enumerate(names) if other != name and pattern.fullmatch(plain_spelling(other))
    ]


def unknown_feature(policy: Policy, name: str, features: Features, model_source: str) -> UsageError:
    """The error for a policy that names a feature which the model does not have, with the likely cause."""
    if not features.has_real_names:
        advice = f"The file names its features only {features.name(0)} and so on. {GIVE_NAMES}"
    elif not features.complete:
        advice = f"The file names only the features that its trees use. {GIVE_NAMES}"
    elif close := suggestion(name, features.all_names()):
        advice = close.strip()
    else:
        advice = "Check the spelling; a forbidden name may also be a column of --data."
    return UsageError(
        f"{model_source}: {policy.source} names {name!r}, which is not one of the model's features. {advice}"
    )
