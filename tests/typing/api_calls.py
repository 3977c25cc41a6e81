"""The API as a user writes it. mypy checks this file; nothing runs it.

A `type: ignore` marks a mistake that the types must catch, since mypy reports one that is not needed.
"""

from pathlib import Path
from typing import Any, assert_type

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

import treedump


def load_and_predict(frame: pd.DataFrame, array: NDArray[np.float32]) -> None:
    model = treedump.load(Path("model.txt"), trees="all", feature_names=["age", "income"])
    assert_type(model, treedump.Model)
    assert_type(model.feature_names, list[str])
    assert_type(model.nodes(), pd.DataFrame)
    assert_type(model.predict(frame), NDArray[Any])
    assert_type(model.predict(array, "raw"), NDArray[Any])
    assert_type(model.predict([[30, 1.5]], "label"), NDArray[Any])
    assert_type(model.predict({"age": 30, "housing": "rent"}), NDArray[Any])
    assert_type(model.predict(treedump.DataFile("rows.csv", decimal=",")), NDArray[Any])
    model.predict(3)  # type: ignore[call-overload]
    model.predict(frame, "probability")  # type: ignore[call-overload]


def rank(model: treedump.Model, frame: pd.DataFrame, test: NDArray[np.intp]) -> None:
    assert_type(treedump.importance(model, "shap", data=frame), pd.DataFrame)
    treedump.importance([model, "other.json"], data=frame, target=frame["y"], folds=[(test, test)], repeats=3)
    treedump.class_importance(b"...", "permutation", data="rows.csv", target="y", metric="auc")
    treedump.permutation_importance(lambda rows: rows["age"] > 30, frame, [0, 1], features=["a", ["b", "c"]])
    assert_type(treedump.select_features(model, top=5), list[str])
    treedump.importance(model, repeat=3)  # type: ignore[call-arg]
    treedump.importance(3)  # type: ignore[arg-type]


def explain(model: treedump.Model, frame: pd.DataFrame) -> None:
    explanation = treedump.explain(model, frame, background="approved.csv", output="score")
    assert_type(explanation.reasons(top=3), pd.DataFrame)
    assert_type(treedump.partial_dependence(model, ["age", "income"]), pd.DataFrame)
    assert_type(treedump.plot_dependence(model, "age", of_class=1), Figure)
    assert_type(treedump.plot_tree(model, 0, data=frame, target="y"), Figure)
    assert_type(treedump.rules(model, top=5), pd.DataFrame)
    assert_type(treedump.interactions(model, by="shap", data=frame), pd.DataFrame)


def review(model: treedump.Model, frame: pd.DataFrame) -> None:
    span = treedump.score_range(model, within={"age": (18, 25), "housing": ["rent"]})
    assert_type(span.high.found, float)
    assert_type(treedump.largest_move(model, "age").proved, bool)
    treedump.counterfactual(model, frame, frozen=["age"], directions={"income": "increasing"})
    report = treedump.audit(model, data=frame, target="y", policy={"forbidden": ["sex"]})
    treedump.write_page(model, report, "audit.html")
    treedump.write_diff_page(treedump.diff(model, "other.onnx", data=frame), Path("diff.html"))
    treedump.save(model, "model.sql", dialect="sqlite")
