"""Features that the policy forbids: whether the model reads them, and which others could stand in for them.

A feature is read if a split or a linear leaf reads it, also through a pipeline's encoders or a derived
feature. Columns that were encoded before the model saw them are matched by name (`sex_male`, `sex=F`), as a
hint.

A proxy is a used feature with a high maximal correlation to the forbidden one (see
`auditing/association.py`). Several features that only reveal it together are not found.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treedump.auditing.association import associations
from treedump.auditing.findings import Finding, Result, Row, Unchecked
from treedump.auditing.moves import MoveFinder
from treedump.auditing.policy import GIVE_NAMES, encodings_of, unknown_feature
from treedump.auditing.profile import Profile
from treedump.auditing.real_rows import RealRows
from treedump.auditing.subject import Subject
from treedump.solver.search import Budget
from treedump.text import counted, listed

POSSIBLE_PROXY, LIKELY_PROXY = 0.3, 0.5
"""From the first correlation a proxy is named, and from the second that is a warning."""
_MOST_ROWS = 10_000


def forbidden_feature(subject: Subject, profile: Profile | None) -> Iterator[Result]:
    """For each forbidden name, yield its uses or a proof that it has none, and then its proxies."""
    model = subject.model
    for name in subject.policy.forbidden:
        own = [subject.positions[name]] if name in subject.positions else []
        made = encodings_of(name, subject.positions)
        is_in_data = profile is not None and name in profile.counts.forbidden
        if not (own or made or is_in_data):
            raise unknown_feature(subject.policy, name, model.features, model.provenance.source)
        own_slots, made_slots = (
            [slot for feature in features if (slot := subject.slot_of(feature)) is not None]
            for features in (own, made)
        )
        if own:
            # Beside "age" itself, "age_of_car" is another matter; only an indicator may be its encoding.
            made_slots = [slot for slot in made_slots if _is_indicator(subject, slot)]
        for slot in own_slots + made_slots:
            yield _use(
                subject, name, slot, is_certain=slot in own_slots or not own, real=RealRows.of(profile)
            )
        if not own_slots + made_slots:
            yield _absence(subject, name, bool(own or made))
        if profile is not None and is_in_data:
            yield from _proxies(subject, profile, name, own_slots + made_slots)
        else:
            yield Unchecked(
                check="forbidden-feature",
                reason=f"Other features may be proxies for {name!r}, which only rows can show.",
                remedy=f"Give --data with a column {name!r}.",
            )


def _is_indicator(subject: Subject, slot: int) -> bool:
    """Whether the slot's thresholds are those of a column of zeros and ones."""
    thresholds = subject.thresholds[slot]
    return bool(len(thresholds) and thresholds[0] >= 0 and thresholds[-1] <= 1 and len(thresholds) <= 2)


def _absence(subject: Subject, name: str, is_feature: bool) -> Finding | Unchecked:
    if blocked := subject.blocked("forbidden-feature", "leaf"):
        return replace(blocked, is_required=True)
    if not is_feature and not subject.model.features.has_real_names:
        return Unchecked(
            check="forbidden-feature",
            reason=f"The model's features have no names, so any of them may be {name!r}.",
            remedy=GIVE_NAMES,
            is_required=True,
        )
    return Finding(
        check="forbidden-feature",
        severity="info",
        certainty="proved",
        message=f"The model does not read the forbidden feature {name!r}.{subject.caveat}",
        features=(name,),
    )


def _use(subject: Subject, name: str, slot: int, is_certain: bool, real: RealRows | None) -> Finding:
    used, n_splits = subject.name(slot), len(subject.model.trees.fitted_among(subject.splits_on(slot)))
    what = f"the forbidden feature {name!r}"
    if used != name:
        what = f"{used!r}, which by its name encodes {what}"
    ways = [counted(n_splits, "split")] if n_splits else []
    if fed := subject.fed_slots.get(int(subject.features[slot])):
        ways.append(counted(len(fed), "derived feature"))
    message = f"The model reads {what}, in {listed(ways or ['linear terms'])}."
    details: dict[str, float | None] = {"splits": n_splits}
    effect = None
    rows: tuple[Row, ...] = ()
    if not subject.model.blocker("raw"):
        moves = MoveFinder(subject)
        (move,) = moves.climbed(np.array([slot]))
        if moves.search_work and not move.is_proved:
            move = moves.searched(slot, Budget(work=moves.search_work), move)
        example = moves.example(slot, move, real)
        effect, rows, details["found"] = example.size, example.rows, move.found
        details["bound"] = move.bound if np.isfinite(move.bound) else None
        message += f" Changing it alone {example.words}"
    return Finding(
        check="forbidden-feature",
        severity="error" if is_certain else "warning",
        certainty="proved" if used == name else "hint",
        message=message,
        features=tuple(dict.fromkeys([name, used])),
        effect=effect,
        rows=rows,
        details=details,
    )


def _proxies(subject: Subject, profile: Profile, name: str, direct: list[int]) -> Iterator[Finding]:
    sample = profile.counts.sample
    slots = np.setdiff1d(
        np.flatnonzero(subject.is_read & (subject.features < subject.model.features.count)), direct
    )
    values = sample.given[:_MOST_ROWS, profile.plan.features.searchsorted(subject.features[slots])]
    forbidden = sample.forbidden[:_MOST_ROWS, profile.counts.forbidden.index(name)]
    strengths = associations(forbidden, values, subject.is_discrete[slots])
    proxies = {
        subject.name(slots[at]): float(strengths[at])
        for at in np.argsort(-strengths)
        if strengths[at] >= POSSIBLE_PROXY
    }
    if proxies:
        shown = listed(
            [f"{proxy!r} (correlation {strength:.2f})" for proxy, strength in proxies.items()], most=5
        )
        yield Finding(
            check="forbidden-feature",
            severity="warning" if strengths.max() >= LIKELY_PROXY else "info",
            certainty="observed",
            message=f"The model reads {shown}, which may stand in for the forbidden feature {name!r}.",
            features=(*proxies, name),
            details={"proxies": proxies},
        )
