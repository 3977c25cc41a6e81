"""Turn an XGBoost dump into a `Model`. A dump has only the trees, so scoring needs the caller's hints."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treedump.errors import UsageError
from treedump.model import Model
from treedump.parsers.boosting import gain_unit, numbered_classes
from treedump.parsers.options import Options
from treedump.parsers.xgboost.assemble import AS_CODES, BOOSTER_IMPORTANCE_NOTE
from treedump.parsers.xgboost.dump_nodes import Dumped, join_trees
from treedump.parsers.xgboost.dump_syntax import read_trees
from treedump.parsers.xgboost.objectives import NEWEST, OBJECTIVES, outputs_of, start_margins
from treedump.parsers.xgboost.saved import XGBoostNodes
from treedump.parsers.xgboost.splits import build, features_split_at_minus_infinity
from treedump.schema import Blocker, Categories, Features, Ints, Outputs, Provenance, Training
from treedump.schema.limits import MAX_FEATURES, MAX_OUTPUTS, check_limit
from treedump.text import counted, quoted

_LEAVES_SAMPLED = 1000


def read_dump(data: bytes, options: Options) -> Model:
    """Read a text or JSON dump. Without an objective and a base score, the model has a blocker."""
    name, margin, listed = read_trees(data)
    dumped = join_trees(listed)
    features, place = _place_features(dumped.names, options.feature_names)
    nodes = replace(dumped.nodes, feature=place[dumped.nodes.feature])
    n_trees, width = len(nodes.sizes), 1 if nodes.value.ndim == 1 else nodes.value.shape[1]
    outputs, blockers = _outputs(options, margin, width, n_trees)
    if dumped.overflowed:
        reason = (
            f"some thresholds of {quoted(dumped.overflowed)} are lost, because XGBoost dumps those of an "
            "integer column in 32 bits. Use the file that save_model writes."
        )
        blockers = (Blocker("leaf", reason), *blockers)
    rounds, output = np.divmod(np.arange(n_trees), outputs.count // width)
    trees = build(nodes, NEWEST, output, rounds)
    presence = dict.fromkeys(place[dumped.presence_only].tolist(), Categories(labels=(1,), unseen="error"))
    return Model(
        trees=trees,
        features=replace(
            features,
            categories=dict.fromkeys(trees.set_features, AS_CODES) | presence,
            rejects_infinity=features_split_at_minus_infinity(trees, features.count),
            sparse_is_missing=True,
        ),
        outputs=outputs,
        blockers=blockers,
        provenance=Provenance(
            library="XGBoost",
            format=name,
            estimator="Booster",
            objective=options.objective,
            notes=(
                *_notes(dumped, can_predict=not blockers, n_groups=outputs.count // width),
                *_release_notes(options, outputs.count),
            ),
            default_importance="weight",
            default_importance_note=BOOSTER_IMPORTANCE_NOTE,
            strict_thresholds=True,
        ),
        training=Training(
            cover_unit=None if trees.cover is None else "hessian",
            gain_unit=None if trees.gain is None else gain_unit(options.objective),
        ),
    )


def _place_features(used: list[str], given: Sequence[str] | None) -> tuple[Features, Ints]:
    """The model's features, and the place among them of each name that the splits use."""
    is_numbered = all(re.fullmatch(r"f(?:0|[1-9][0-9]{0,17})", name) for name in used)
    known = {name: position for position, name in enumerate(given or ())}
    if given is not None and all(name in known for name in used):
        features, place = Features(count=len(given), names=tuple(given)), [known[name] for name in used]
    elif is_numbered:
        place = [int(name[1:]) for name in used]
        features = Features(count=max(place, default=-1) + 1, complete=False)
        check_limit("features", features.count, MAX_FEATURES)
    elif given is None:
        features = Features(count=len(used), names=tuple(used), complete=False, ordered=False)
        place = list(range(len(used)))
    else:
        absent = next(name for name in used if name not in known)
        raise UsageError(f"it splits on {absent!r}, which feature_names does not have.")
    return features, np.array(place or [0], np.int32)


def _outputs(
    options: Options, margin: float | None, width: int, n_trees: int
) -> tuple[Outputs, tuple[Blocker, ...]]:
    if options.objective is not None and options.objective not in OBJECTIVES:
        raise UsageError(
            f"{options.objective!r} is not one of XGBoost's objectives: {', '.join(OBJECTIVES)}."
        )
    objective = OBJECTIVES.get(options.objective or "")
    base_score = _base_score(options)
    count = _count_outputs(options, base_score, width, n_trees)
    needs_classes = objective is not None and objective.classifies == "among outputs" and count < 2
    lacking = {
        'objective (such as "binary:logistic")': objective is None,
        "base_score": base_score is None and margin is None,
        "num_class": needs_classes,
    }
    if objective is None or any(lacking.values()):
        reason = (
            f"a dump holds only the trees; to predict, give its {' and '.join(filter(lacking.get, lacking))}"
            f"{', and num_class if it has several classes' if objective is None and count == 1 else ''}. "
            "Use the option of that name, such as --base-score (base_score= in Python). The booster's "
            "save_config() shows the value."
        )
        outputs = Outputs(base=np.zeros(count))
        is_multiclass = (options.num_class or 0) > 1 and count > 1
        blocker = Blocker("raw", reason, is_absent=True)
        return numbered_classes(outputs) if is_multiclass else outputs, (blocker,)
    if base_score is None:
        return outputs_of(objective, np.full(count, margin, np.float64)), ()
    margins = start_margins(objective, base_score * (count // len(base_score)), NEWEST)
    if not np.isfinite(margins).all():
        raise UsageError(f"base_score={options.base_score} is not a possible score of {options.objective}.")
    return outputs_of(objective, margins), ()


def _base_score(options: Options) -> list[float] | None:
    if options.base_score is None:
        return None
    try:
        return [float(number) for number in np.ravel(options.base_score)] or None
    except (TypeError, ValueError):
        raise UsageError(
            f"base_score must be a number or a list of them, not {options.base_score!r}."
        ) from None


def _count_outputs(options: Options, base_score: list[float] | None, width: int, n_trees: int) -> int:
    n_classes = options.num_class or 1
    if not isinstance(n_classes, int | np.integer) or not 0 < n_classes <= MAX_OUTPUTS:
        raise UsageError(f"num_class must be a whole number up to {MAX_OUTPUTS:,}, not {n_classes!r}.")
    if n_classes == 2 and (options.objective or "").startswith("binary:"):
        n_classes = 1  # Two classes share one output.
    counts = {int(n_classes), len(base_score or [0]), width} - {1}
    if len(counts) > 1:
        raise UsageError("num_class, the length of base_score and the width of the leaves do not agree.")
    count = max(counts, default=1)
    if n_trees % (count // width):
        raise UsageError(
            f"it has {counted(n_trees, 'tree')}, which cannot make whole rounds of {count:,}, one for each "
            "output. Check num_class."
        )
    return count


def _has_six_digits(nodes: XGBoostNodes) -> bool:
    """Whether the dump was written with six significant digits, as old releases did.

    That is so if no leaf needs a seventh digit, and yet some need more than four, which rules out round
    values.
    """
    leaves = nodes.value[nodes.left < 0].ravel()[:_LEAVES_SAMPLED]

    def fits(digits: int) -> bool:
        return all(np.float32(f"{leaf:.{digits}g}") == leaf for leaf in leaves)

    return fits(6) and not fits(4)


def _release_notes(options: Options, n_outputs: int) -> list[str]:
    """Notes for the two objectives whose scores depend on the release, which a dump does not name."""
    if options.objective == "reg:quantileerror" and n_outputs > 1:
        return [
            "Each row's quantiles are left unsorted, as before XGBoost 3.4. Releases 3.4 and later sort them."
        ]
    if options.objective == "binary:logitraw" and options.base_score is not None:
        return [
            "base_score is read as log-odds. For a model from before XGBoost 1.3.1 it was a probability, "
            "so give its logit."
        ]
    return []


def _notes(dumped: Dumped, *, can_predict: bool, n_groups: int) -> tuple[str, ...]:
    notes = []
    if dumped.overflowed:
        notes.append(f"Some thresholds of {quoted(dumped.overflowed)} overflowed in the dump, and are wrong.")
    if _has_six_digits(dumped.nodes):
        notes.append(
            "This dump rounds numbers to six digits, so a row very near a threshold may take a different "
            "branch than in the original model."
        )
    if can_predict:
        in_turn = ", and that each round has one tree for each output" if n_groups > 1 else ""
        notes.append(
            "A dump does not say how its trees combine. Scores assume that the booster was not "
            f"dart{in_turn}."
        )
    if can_predict and dumped.has_indicators:
        notes.append(
            "Give the indicator features of its feature map as 1 where they are present, and otherwise "
            "leave them blank."
        )
    return tuple(notes)
