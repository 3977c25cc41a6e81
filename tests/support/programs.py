"""The exact questions as mixed-integer programs for HiGHS, for a booster with one output and numeric splits.

This is Misic's formulation: a binary for each threshold says whether the feature is at most that, and each
leaf has a weight. Each function gives the best value that was found, and whether it is proved.
"""

from itertools import pairwise

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array


class Program:
    def __init__(self, model):
        self.trees, self.base = model.trees, model.outputs.base[0]
        self.is_binary, self.entries, self.ends, self.at_most = [], [], [], {}

    def variable(self, is_binary):
        self.is_binary.append(is_binary)
        return len(self.is_binary) - 1

    def require(self, terms, low, high):
        self.entries += [(len(self.ends), variable, weight) for variable, weight in terms.items()]
        self.ends.append((low, high))

    def raw(self, copied=None):
        """The raw output less its base, as weights of variables. A `copied` feature gets thresholds anew."""
        trees, terms = self.trees, {}
        keys = {one: (one, one == copied) for one in trees.used_features.tolist()}
        for feature, key in keys.items():
            if key not in self.at_most:
                thresholds = np.unique(trees.threshold[trees.feature == feature]).tolist()
                self.at_most[key] = own = {threshold: self.variable(True) for threshold in thresholds}
                for lower, upper in pairwise(thresholds):
                    self.require({own[lower]: 1, own[upper]: -1}, -np.inf, 0)

        def leaves(node):
            if (left := trees.left[node]) < 0:
                leaf = self.variable(False)
                terms[leaf] = trees.value[node, 0] * trees.weight[trees.tree[node]]
                return {leaf: 1}
            goes_left = self.at_most[keys[trees.feature[node]]][trees.threshold[node]]
            below, above = leaves(left), leaves(left + 1)
            self.require(below | {goes_left: -1}, -np.inf, 0)
            self.require(above | {goes_left: 1}, -np.inf, 1)
            return below | above

        for root in trees.roots:
            self.require(leaves(root), 1, 1)
        return terms

    def maximum(self, terms, seconds):
        rows, variables, weights = zip(*self.entries, strict=True)
        matrix = coo_array((weights, (np.int32(rows), np.int32(variables))))
        objective = np.bincount(list(terms), list(terms.values()), len(self.is_binary))
        solved = milp(
            -objective,
            constraints=LinearConstraint(matrix, *np.transpose(self.ends)),
            integrality=self.is_binary,
            bounds=Bounds(0, 1),
            options={"time_limit": seconds, "mip_rel_gap": 1e-6},
        )
        return (-np.inf if solved.fun is None else -solved.fun), solved.success


def _times(sign, terms):
    return {variable: sign * weight for variable, weight in terms.items()}


def highest_raw(model, sign=1, seconds=60):
    program = Program(model)
    found, is_proved = program.maximum(_times(sign, program.raw()), seconds)
    return found + sign * program.base, is_proved


def largest_raw_move(model, feature, seconds=60):
    program = Program(model)
    return program.maximum(_times(-1, program.raw()) | program.raw(feature), seconds)


def nearest_cost(model, row, scales, seconds=60):
    """The least sum of |change| / scale that takes the raw output across 0."""
    program, sign = Program(model), -np.sign(model.predict(row, "raw")[0, 0])
    program.require(_times(sign, program.raw()), 1e-6 - sign * program.base, np.inf)
    savings, dearest = {}, 0.0
    for (feature, _), at_most in program.at_most.items():
        ends = np.array([-np.inf, *at_most, np.inf])
        costs = abs(np.clip(row[feature], ends[:-1], ends[1:]) - row[feature]) / scales[feature]
        savings |= dict(zip(at_most.values(), np.diff(costs), strict=True))
        dearest += costs[-1]
    saved, is_proved = program.maximum(savings, seconds)
    return dearest - saved, is_proved
