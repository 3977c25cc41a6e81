"""A diff in words and small tables, for the terminal and the notebook alike."""

from collections.abc import Iterator, Sequence

import pandas as pd

from treedump.comparison import Diff
from treedump.comparison.challenge import Swap
from treedump.comparison.movement import Movement
from treedump.metrics.decision import DecisionRule
from treedump.metrics.validation.quality import HIGHER_IS_BETTER
from treedump.report.sections import Section
from treedump.report.summary import fact_text
from treedump.report.validation_tables import (
    INTERVALS,
    MEANINGS,
    decimal,
    largest_groups,
    of_sample,
    percent,
    positive_class,
    rate_columns,
    signed,
    title_of,
    with_interval,
)
from treedump.text import (
    ROW_COUNTING,
    bound_text,
    counted,
    distinct_texts,
    number_text,
    percent_text,
    row_text,
    value_text,
)

_FEATURES_IN_ROWS = 30


def sections(diff: Diff, top: int | None = 10, *, with_gap: bool = True) -> Iterator[Section]:
    """Every table of a diff, in the order in which people read them."""
    if diff.performance is not None:
        yield performance_table(diff)
    yield from decision_tables(diff)
    # Where the user's own rows show the difference, made-up ones are left to the page and to JSON.
    is_shown = diff.movement is not None and bool(diff.movement.flips)
    yield from model_tables(diff, top, with_gap=with_gap, with_rows=not is_shown)


def conclusion(diff: Diff) -> list[str]:
    """Which model is better on the rows, by AUC or else by RMSE."""
    figures = diff.performance or {}
    if (name := next((one for one in ("auc", "rmse") if one in figures), None)) is None:
        return []
    first, second = map(decimal, figures[name])
    winner = _winner(name, figures["differences"][name]["interval"])
    outcome = f"{winner} is better, beyond chance" if winner else "Neither is clearly better"
    rows = "rows" if diff.sampled_rows is None else "sampled rows"
    return [
        f"{outcome}: on {figures['rows']:,} {rows}, the {title_of(name)} is {first} for A and {second} for B."
    ]


def _winner(name: str, interval: Sequence[float]) -> str:
    if name == "bias" or interval[0] <= 0 <= interval[1]:
        return ""
    return "B" if (interval[0] > 0) == (name in HIGHER_IS_BETTER) else "A"


def performance_table(diff: Diff) -> Section:
    """Each measure for both models, their difference, and which model is better beyond chance."""
    figures = diff.performance or {}
    gaps = {name: figures["differences"][name] for name in MEANINGS if name in figures}
    numbers = {
        side: [with_interval(figures[name][at], figures["intervals"][name][at]) for name in gaps]
        for at, side in enumerate("AB")
    }
    numbers["B minus A"] = [with_interval(gap["value"], gap["interval"], signed) for gap in gaps.values()]
    winners = [_winner(name, gap["interval"]) or "-" for name, gap in gaps.items()]
    columns = {"Measure": list(map(title_of, gaps)), **numbers, "Better": winners}
    line = f"{INTERVALS} A model is called better only if the difference's interval leaves out 0."
    line = " ".join([line, *positive_class(figures.get("positive", [None])[0])])
    section = Section(f"Performance on {figures['rows']:,} rows", columns, [line], list(numbers))
    return of_sample(section, diff.sampled_rows)


def decision_tables(diff: Diff) -> Iterator[Section]:
    """What changes on the rows: scores and labels, the outcomes of those that flip, and rates by group."""
    if diff.movement is not None:
        texts = {side: rule.text for side, rule in zip("AB", diff.rules, strict=False) if rule is not None}
        is_shared = len(texts) == 2 and texts["A"] == texts["B"]
        yield _movement(
            diff.movement, [texts["A"]] if is_shared else [f"{side}: {text}" for side, text in texts.items()]
        )
    if diff.swaps:
        yield of_sample(_swaps(diff.swaps), diff.sampled_rows)
    if diff.groups is not None:
        yield from (of_sample(table, diff.sampled_rows) for table in _groups(diff.groups, diff.rules))


def _swaps(swaps: Sequence[Swap]) -> Section:
    numbers = {
        "Rows": [f"{swap.rows:,}" for swap in swaps],
        f"Outcome {swaps[1].after!r}": [
            with_interval(one.outcome_rate, (one.low, one.high), percent) for one in swaps
        ],
    }
    names = [
        f"{f'Swapped {swap.direction}, from' if swap.direction else 'From'} {swap.before!r} to {swap.after!r}"
        for swap in swaps
    ]
    return Section("Rows that get another decision from B", {"": names, **numbers}, (), list(numbers))


def _groups(groups: pd.DataFrame, rules: Sequence[DecisionRule | None]) -> Iterator[Section]:
    for attribute, both in groups.groupby("attribute", sort=False):
        sides = [largest_groups(both[both["model"] == side]) for side in "AB"]
        numbers = {"Rows": [f"{rows:,}" for rows in sides[0]["rows"]]}
        for side, table, rule in zip("AB", sides, rules, strict=True):
            columns = rate_columns(table, rule) or {
                "Mean score": list(map(decimal, table.get("mean_score", [])))
            }
            numbers |= {f"{side}: {title}": cells for title, cells in columns.items() if cells}
        yield Section(
            f"By {attribute}", {"Group": list(map(str, sides[0]["group"])), **numbers}, (), list(numbers)
        )


def gap_lines(diff: Diff) -> list[str]:
    """A sentence on the largest difference between the models' scores, if they are not the same."""
    if diff.verdict == "same" or not (gap := diff.gap):
        return []
    found, bound = number_text(gap.found), bound_text(gap.bound)
    if gap.proved:
        return [f"The largest difference between their scores on any input is {found} (proved)."]
    is_telling = bound != "inf" and not (bound == "1" and all(diff.facts["classes"]))
    limit = f"None differ by more than {bound}." if is_telling else "A larger difference may exist."
    return [f"A search found an input whose scores differ by {found}. {limit}"]


def model_tables(
    diff: Diff, top: int | None = 10, *, with_gap: bool = True, with_rows: bool = True
) -> Iterator[Section]:
    """What differs in the models themselves: their facts, the `top` shifts in importance, and examples.

    `with_gap` adds the input of the largest difference, which may take a search.
    """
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
    if diff.rows and with_rows:
        yield _rows(diff, with_gap)


def _rows(diff: Diff, with_gap: bool) -> Section:
    names = list(diff.rows[0])
    lines = []
    if len(names) > _FEATURES_IN_ROWS:
        lines.append(
            f"Some of the {len(names):,} features. The whole inputs are in --format json (.rows in Python)."
        )
        names = list(diff.importance.index[:_FEATURES_IN_ROWS])
    columns = {"": ["score in A", "score in B", *names]}
    examples = zip(diff.rows, diff.scores, strict=True)
    titled = {f"input {number}": example for number, example in enumerate(examples, start=1)}
    # A search that was cut short may have found less than the other inputs show.
    if with_gap and diff.gap and diff.gap_scores and _gap(diff.gap_scores) >= max(map(_gap, diff.scores)):
        titled = {"largest gap": (diff.gap.rows[0], diff.gap_scores), **titled}
    for title, (row, scores) in titled.items():
        columns[title] = [
            *_score_texts(*scores, diff.score_names),
            *(value_text(row[name]) for name in names),
        ]
    if len(diff.score_names) == 2 and all(diff.facts["classes"]) and "(" not in columns["input 1"][0]:
        lines.append(f"The scores are those for the class {diff.score_names[1]!r}.")
    return Section("Made-up inputs on which they differ", columns, lines)


def _gap(scores: tuple[list[float], list[float]]) -> float:
    """The largest difference between two models' scores. A lone score stands for the second of two."""
    return max(abs(a - b) for a, b in zip(scores[0][::-1], scores[1][::-1], strict=False))


def _score_texts(first: list[float], second: list[float], names: list[str]) -> list[str]:
    """Both models' figure for the score that differs most; of two classes, that is the second's."""
    column, suffix = -1, ""
    if len(first) == len(second) > 2 or (len(first) == len(second) == 2 and abs(sum(first) - 1) > 1e-6):
        column = max(range(len(first)), key=lambda at: abs(first[at] - second[at]))
        suffix = f" ({names[column]})"
    return [text + suffix for text in distinct_texts(first[column], second[column], digits=4)]


def _importance(diff: Diff, top: int | None) -> Section:
    frame = diff.importance.iloc[:top]
    columns = {
        "feature": list(frame.index),
        "share in A": list(map(percent_text, frame["share_a"])),
        "share in B": list(map(percent_text, frame["share_b"])),
        "shift": [f"{shift:+z.1%}" for shift in frame["shift"]],
        "rank in A": list(map(str, frame["rank_a"])),
        "rank in B": list(map(str, frame["rank_b"])),
    }
    title = f"The largest shifts in importance ({diff.importance_type})"
    return Section(title, columns, numeric=list(columns)[1:])


def _movement(movement: Movement, rules: Sequence[str]) -> Section:
    lines = [
        f"Scores move by {number_text(movement.mean)} on average, "
        f"and by at most {number_text(movement.largest)}, in {row_text(movement.largest_row)}."
    ]
    flips = movement.flips or ()
    if movement.flips is not None:
        lines.append(f"Labels that flip: {sum(flip.count for flip in flips):,}.")
        lines += rules
    columns: dict[str, list[object]] = {
        "label in A": [str(flip.before) for flip in flips],
        "label in B": [str(flip.after) for flip in flips],
        "rows": [flip.count for flip in flips],
        "first rows": [", ".join(map(str, flip.first_rows)) for flip in flips],
    }
    return Section(f"On {counted(movement.n_rows, 'row')} ({ROW_COUNTING})", columns if flips else {}, lines)
