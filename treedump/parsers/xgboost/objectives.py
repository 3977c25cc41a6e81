"""How each XGBoost objective starts its margins from `base_score`, and turns them into scores."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from treedump.parsers.xgboost.saved import Version
from treedump.schema import Floats, Label, LinkName, Outputs, link_steps

NEWEST: Version = (3, 4)
"""The newest release whose rules are known."""


class Objective(NamedTuple):
    """What an objective does with the margins, and whether they stand for classes."""

    link: LinkName = "identity"
    start: Literal["as is", "logit", "log", "expectiles"] = "as is"
    """How `base_score` becomes a margin."""
    classifies: Literal["no", "each output", "among outputs"] = "no"


OBJECTIVES = {
    "binary:logistic": Objective("sigmoid", "logit", "each output"),
    "binary:hinge": Objective("step", "as is", "each output"),
    "binary:logitraw": Objective(),
    "multi:softprob": Objective("softmax", "as is", "among outputs"),
    "multi:softmax": Objective("softmax", "as is", "among outputs"),
    "reg:logistic": Objective("sigmoid", "logit"),
    "count:poisson": Objective("exp", "log"),
    "reg:gamma": Objective("exp", "log"),
    "reg:tweedie": Objective("exp", "log"),
    "survival:cox": Objective("exp", "log"),
    "survival:aft": Objective("exp", "log"),
    "reg:expectileerror": Objective("expectiles", "expectiles"),
    "reg:quantileerror": Objective(),
    "reg:linear": Objective(),
    "reg:squarederror": Objective(),
    "reg:squaredlogerror": Objective(),
    "reg:pseudohubererror": Objective(),
    "reg:absoluteerror": Objective(),
    "rank:pairwise": Objective(),
    "rank:ndcg": Objective(),
    "rank:map": Objective(),
}
_EPSILON = np.float32(1e-6)


def objective_in(version: Version, name: str, n_outputs: int) -> Objective:
    """Return the rules of the objective `name` as that release of XGBoost had them."""
    objective = OBJECTIVES[name]
    if version < (1,):  # The margin itself was stored.
        return objective._replace(start="as is")
    # The binary format has no patch number, so its 1.3 is taken for 1.3.1 or later.
    if name == "binary:logitraw" and (version < (1, 3) or version == (1, 3, 0)):
        return objective._replace(start="logit")
    if name == "reg:quantileerror" and n_outputs > 1 and version >= (3, 4):
        return objective._replace(link="sorted")
    return objective


def start_margins(objective: Objective, base_score: Sequence[float], version: Version) -> Floats:
    """Return the margin that each output starts from, given its base score.

    It is computed in float32, like XGBoost's, which matters for a probability close to 0 or 1.
    """
    score = np.array(base_score, np.float32)
    with np.errstate(all="ignore"):
        if objective.start == "logit":
            if version >= (3, 2) and ((score >= 0) & (score <= 1)).all():
                score = score.clip(_EPSILON, 1 - _EPSILON)
            margin = -np.log(1 / score - 1, dtype=np.float64)
        elif objective.start == "log":
            margin = np.log(score, dtype=np.float64)
        elif objective.start == "expectiles":
            gaps = np.maximum(np.diff(score) - _EPSILON, _EPSILON).astype(np.float64)
            margin = np.concatenate([score[:1], gaps + np.log(-np.expm1(-gaps))])
        else:
            margin = score
    return np.asarray(margin.astype(np.float32), np.float64)


def outputs_of(objective: Objective, margins: Floats) -> Outputs:
    """Return the `Outputs` of an objective that starts from these margins. Any classes are numbered."""
    classes: tuple[tuple[Label, ...], ...] = ()
    if objective.classifies == "each output":
        classes = ((0, 1),) * len(margins)
    elif objective.classifies == "among outputs":
        classes = (tuple(range(len(margins))),)
    return Outputs(
        base=margins, steps=link_steps(objective.link), classes=classes, placeholder_classes=bool(classes)
    )
