"""A diff in words and small tables, for the terminal and the notebook alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from treedump.comparison import Diff
from treedump.comparison.movement import Movement
from treedump.report.labels import value_text
from treedump.report.summary import fact_text
from treedump.report.terminal import number_text

_FEATURES_IN_ROWS = 30


@dataclass(frozen=True)
class Section:
    title: str
    columns: dict[str, list[Any]] = field(default_factory=dict)
    lines: Sequence[str] = ()


def sections(diff: Diff, top: int | None = 10) -> Iterator[Section]:
    facts = {"file": diff.sources, **diff.facts}
    sides = {
        side: ["none" if pair[at] is None else fact_text(pair[at]) for pair in facts.values()]
        for at, side in enumerate("AB")
    }
    changed = (("added", diff.added), ("dropped", diff.dropped))
    lines = [f"Features {verb}: {fact_text(names)}" for verb, names in changed if names]
    yield Section("The models", {"": list(facts), **sides}, lines)
    if diff.verdict != "same" and diff.importance["shift"].any():
        yield _importance(diff, top)
    if diff.movement is not None:
        yield _movement(diff.movement)
    if diff.rows:
        yield _rows(diff)


def _rows(diff: Diff) -> Section:
    names = list(diff.rows[0])
    lines = []
    if len(names) > _FEATURES_IN_ROWS:
        lines.append(
            f"Some of the {len(names):,} features. The whole rows are in --format json (.rows in Python)."
        )
        names = list(diff.importance.index[:_FEATURES_IN_ROWS])
    columns = {"": ["score in A", "score in B", *names]}
    for number, (row, scores) in enumerate(zip(diff.rows, diff.scores, strict=True), start=1):
        columns[f"row {number}"] = [
            *_score_texts(*scores, diff.score_names),
            *(value_text(row[name]) for name in names),
        ]
    return Section("Rows that show it", columns, lines)


def _score_texts(first: list[float], second: list[float], names: list[str]) -> list[str]:
    """The score that differs most, with enough digits to show that. Of two classes, it is the second's."""
    column, suffix = -1, ""
    if len(first) == len(second) > 2 or (len(first) == len(second) == 2 and abs(sum(first) - 1) > 1e-6):
        column = max(range(len(first)), key=lambda at: abs(first[at] - second[at]))
        suffix = f" ({names[column]})"
    pair = first[column], second[column]
    digits = next((count for count in range(4, 18) if len({f"{one:.{count}g}" for one in pair}) == 2), 4)
    return [f"{one:.{digits + 1}g}{suffix}" for one in pair]


def _importance(diff: Diff, top: int | None) -> Section:
    frame = diff.importance.iloc[:top]
    columns = {
        "feature": list(frame.index),
        "share in A": [f"{share:.1%}" for share in frame["share_a"]],
        "share in B": [f"{share:.1%}" for share in frame["share_b"]],
        "shift": [f"{shift:+z.1%}" for shift in frame["shift"]],
        "rank in A": list(frame["rank_a"]),
        "rank in B": list(frame["rank_b"]),
    }
    return Section(f"The largest shifts in {diff.importance_type}", columns)


def _movement(movement: Movement) -> Section:
    lines = [
        f"Scores move by {number_text(movement.mean)} on average, "
        f"and by at most {number_text(movement.largest)} (row {movement.largest_row + 1:,})."
    ]
    flips = movement.flips or ()
    if movement.flips is not None:
        lines.append(f"Labels that flip: {sum(flip.count for flip in flips):,}.")
    columns: dict[str, list[Any]] = {
        "label in A": [str(flip.before) for flip in flips],
        "label in B": [str(flip.after) for flip in flips],
        "rows": [flip.count for flip in flips],
        "first rows": [", ".join(str(row + 1) for row in flip.first_rows) for flip in flips],
    }
    return Section(f"On {movement.n_rows:,} rows of data, counted from 1", columns if flips else {}, lines)
