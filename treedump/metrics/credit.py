"""Decide under which features the importance of a derived feature is reported.

Where the library defines it so, as CatBoost does for its counters, a derived feature's amount is shared among
the features that it is computed from. Any other, such as a principal component, stands under its own name.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treedump.schema import Features, Floats, Ints


@dataclass(frozen=True, eq=False)
class Credit:
    """Turns amounts for the features that splits read into amounts for the features that are reported."""

    features: Features
    read: Ints
    """The features that splits read. They are sorted, so the input features come first."""
    as_players: bool = False
    """The amounts are SHAP values, for which a library may have another rule."""

    @cached_property
    def reported(self) -> Ints:
        """The features that get an amount, sorted: inputs, and derived features that stand under their own
        names.
        """
        if not self.of_derived:
            return self.read
        shown = self.features.reported(self.read)
        return np.union1d(self.features.inputs_of(self.read), shown[shown >= self.features.count])

    @cached_property
    def of_derived(self) -> dict[int, dict[int, float]]:
        """For each derived feature that is read: the features that are credited for it, and their shares."""
        derived = self.read[self.read >= self.features.count].tolist()
        return {feature: self.features.credited(feature, as_player=self.as_players) for feature in derived}

    def share_out(self, amounts: Floats) -> Floats:
        """The amounts with a last axis over `reported`, from amounts whose last axis is over `read`."""
        if not self.of_derived:
            return amounts
        n_inputs = len(self.read) - len(self.of_derived)
        shared = np.zeros((*amounts.shape[:-1], len(self.reported)))
        shared[..., self.reported.searchsorted(self.read[:n_inputs])] = amounts[..., :n_inputs]
        for slot, shares in enumerate(self.of_derived.values(), start=n_inputs):
            owners = self.reported.searchsorted(list(shares))
            shared[..., owners] += amounts[..., slot, None] * list(shares.values())
        return shared

    @property
    def notes(self) -> list[str]:
        """A note for the result, if any derived feature stands under its own name."""
        own_names = self.reported[self.reported >= self.features.count]
        if not len(own_names):
            return []
        return [
            f"Derived features, such as {self.features.name(own_names[0])!r}, stand under their own names. "
            "Only permutation importance credits the input features that they are computed from."
        ]
