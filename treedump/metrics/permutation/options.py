"""The options of permutation importance, which the API, the importance type and the command share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from treedump.arguments import check_choice, check_count
from treedump.errors import UsageError
from treedump.metrics.performance import METRICS

MetricFunction: TypeAlias = Callable[..., Any]
Group: TypeAlias = str | int | Iterable[str | int]
Candidates: TypeAlias = int | Iterable[Group] | Mapping[str, Group]

TRY_LOG_LOSS = "--metric log_loss (metric= in Python) sees smaller changes in a classifier's scores."
"""The remedy where no shuffle moves the metric."""


@dataclass(frozen=True)
class Shuffling:
    """The checked options of `permutation_importance`, whose docstring says what each means."""

    metric: str | MetricFunction | None = None
    higher_is_better: bool | None = None
    features: Candidates | None = None
    repeats: int = 5
    seed: int = 0
    oob: bool = False
    sample: int | None = None

    def __post_init__(self) -> None:
        if self.metric is not None and not callable(self.metric):
            check_choice("a metric", self.metric, list(METRICS))
        if self.higher_is_better is not None and not callable(self.metric):
            raise UsageError(
                "higher_is_better applies only when the metric is a function. Leave it out for a named "
                "metric."
            )
        check_count("repeats", self.repeats)
        check_count("seed", self.seed, least=0)
        if self.sample is not None:
            check_count("sample", self.sample, least=2)

    @staticmethod
    def of(keywords: Mapping[str, Any]) -> "Shuffling":
        """The options from keyword arguments, of which an unknown one is refused."""
        for name in keywords:
            check_choice("an option of permutation", name, list(Shuffling.__annotations__))
        return Shuffling(**keywords)
