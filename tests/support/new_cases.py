"""Write fixtures with the installed libraries: a model file, rows on its thresholds, and their answers.

    python -m tests.support.new_cases [GLOB ...]

Each entry of `RECIPES` makes one case. Every answer comes from the library, after it has read the file back.
treedump only says where the thresholds are.
"""

import json
import sys
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import catboost
import joblib
import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pandas as pd
import skl2onnx
import sklearn
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import treedump
from tests.support.boosters import TARGETS, TOWNS, X, edge_rows, frame
from tests.support.corpus import CORPUS
from tests.support.training import library_scores

N_ROWS, N_SHAP_ROWS = 80, 4
WITH_BLANKS = pd.DataFrame(X, columns=frame().columns)
COMPLETE = WITH_BLANKS.fillna(0)
WITH_LABELS = WITH_BLANKS.assign(town=frame().town)


def save_sklearn(estimator, path):
    joblib.dump(estimator, path, compress=3)


def sklearn_answers(path, rows):
    estimator = joblib.load(path)
    last = estimator[-1] if hasattr(estimator, "steps") else estimator
    scores = library_scores(estimator, rows)
    return {
        "output": scores,
        "labels": _labels(estimator.predict(rows), scores) if hasattr(last, "classes_") else None,
        "importance": {"impurity": last.feature_importances_}
        if hasattr(last, "feature_importances_")
        else {},
    }


def xgboost_answers(path, rows):
    booster, matrix = xgboost.Booster(model_file=path), xgboost.DMatrix(rows, enable_categorical=True)
    kinds = ("weight", "gain", "cover", "total_gain", "total_cover")
    scores = {kind: booster.get_score(importance_type=kind) for kind in kinds}
    return {
        "output": booster.predict(matrix),
        "raw": booster.predict(matrix, output_margin=True),
        "shap": booster.predict(matrix, pred_contribs=True),
        "importance": {kind: [found.get(name, 0) for name in rows] for kind, found in scores.items()},
    }


def lightgbm_answers(path, rows):
    booster = lightgbm.Booster(model_file=path)
    return {
        "output": booster.predict(rows),
        "raw": booster.predict(rows, raw_score=True),
        "shap": booster.predict(rows, pred_contrib=True),
        "importance": {
            "weight": booster.feature_importance("split"),
            "total_gain": booster.feature_importance("gain"),
        },
    }


def catboost_answers(path, rows):
    model = catboost.CatBoost().load_model(str(path), format=path.suffix[1:])
    is_classifier = len(model.classes_) > 0
    return {
        "output": model.predict(rows, "Probability" if is_classifier else "RawFormulaVal"),
        "raw": model.predict(rows, "RawFormulaVal"),
        "importance": {"prediction_values_change": model.get_feature_importance()},
    }


def save_onnx(estimator, path):
    types = [("input", FloatTensorType([None, X.shape[1]]))]
    if isinstance(estimator, lightgbm.LGBMModel):
        graph = onnxmltools.convert_lightgbm(estimator, initial_types=types)
    elif isinstance(estimator, xgboost.XGBModel):
        estimator.get_booster().feature_names = None  # The converter knows only f0, f1 and so on.
        graph = onnxmltools.convert_xgboost(estimator, initial_types=types)
    else:
        graph = skl2onnx.to_onnx(estimator, X[:1].astype(np.float32), options={"zipmap": False})
    onnx.save(graph, path)


def onnx_answers(path, rows):
    session = onnxruntime.InferenceSession(path)
    *labels, scores = session.run(None, {session.get_inputs()[0].name: rows.to_numpy(np.float32)})
    return {"output": scores, "labels": _labels(labels[0], scores) if labels else None, "importance": {}}


def _labels(predicted, scores):
    """None stands for a tie, which rounding may break either way."""
    ordered = np.sort(scores, axis=1)
    return np.where(np.isclose(ordered[:, -1], ordered[:, -2]), None, predicted)


class Library(NamedTuple):
    name: str
    version: str
    save: Callable
    """Takes a fitted estimator and a path, whose extension chooses the format."""
    answers: Callable
    """Takes that path and a table of rows, and returns fields of `expected.json`."""


SKLEARN = Library("sklearn", sklearn.__version__, save_sklearn, sklearn_answers)
XGBOOST = Library("xgboost", xgboost.__version__, xgboost.XGBModel.save_model, xgboost_answers)
LIGHTGBM = Library(
    "lightgbm", lightgbm.__version__, lambda model, path: model.booster_.save_model(path), lightgbm_answers
)
CATBOOST = Library(
    "catboost",
    catboost.__version__,
    lambda model, path: model.save_model(str(path), format=path.suffix[1:]),
    catboost_answers,
)
SKL2ONNX = Library("onnx", f"skl2onnx-{skl2onnx.__version__}", save_onnx, onnx_answers)
ONNXMLTOOLS = Library("onnx", f"onnxmltools-{onnxmltools.__version__}", save_onnx, onnx_answers)


class Recipe(NamedTuple):
    library: Library
    title: str
    extension: str
    estimator: object
    table: pd.DataFrame
    target: str
    """A key of `TARGETS`."""

    @property
    def name(self):
        return f"{self.library.name}-{self.library.version}-{self.title}-{self.extension}"


_SMALL = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
_XGBOOST = _SMALL | {"enable_categorical": True}
_LIGHTGBM = _SMALL | {"verbose": -1, "min_data_per_group": 5}
_CATBOOST = _SMALL | {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
_FOREST = ensemble.RandomForestClassifier(**_SMALL)
_HISTOGRAM = ensemble.HistGradientBoostingClassifier(max_iter=4, max_depth=3)
_ENCODER = make_column_transformer((OneHotEncoder(), ["town"]), remainder=StandardScaler())
_PIPELINE = make_pipeline(_ENCODER, ensemble.GradientBoostingRegressor(**_SMALL))
_NO_BLANKS = COMPLETE.assign(town=WITH_LABELS.town)

RECIPES = [
    Recipe(SKLEARN, "forest-blanks", "joblib", _FOREST, WITH_BLANKS, "classes"),
    Recipe(SKLEARN, "histogram-labels", "joblib", _HISTOGRAM, WITH_LABELS, "binary"),
    Recipe(SKLEARN, "boosting-pipeline", "joblib", _PIPELINE, _NO_BLANKS, "real"),
    Recipe(XGBOOST, "classes-blanks", "ubj", xgboost.XGBClassifier(**_XGBOOST), WITH_BLANKS, "classes"),
    Recipe(XGBOOST, "real-blanks", "json", xgboost.XGBRegressor(**_XGBOOST), WITH_BLANKS, "real"),
    Recipe(LIGHTGBM, "classes-labels", "txt", lightgbm.LGBMClassifier(**_LIGHTGBM), WITH_LABELS, "classes"),
    Recipe(LIGHTGBM, "real-blanks", "txt", lightgbm.LGBMRegressor(**_LIGHTGBM), WITH_BLANKS, "real"),
    Recipe(CATBOOST, "real-blanks", "json", catboost.CatBoostRegressor(**_CATBOOST), WITH_BLANKS, "real"),
    Recipe(
        CATBOOST,
        "binary-counters",
        "cbm",
        catboost.CatBoostClassifier(cat_features=("town",), **_CATBOOST),
        WITH_LABELS,
        "binary",
    ),
    Recipe(SKL2ONNX, "forest", "onnx", _FOREST, COMPLETE, "classes"),
    Recipe(ONNXMLTOOLS, "xgb-blanks", "onnx", xgboost.XGBClassifier(**_SMALL), WITH_BLANKS, "binary"),
    Recipe(ONNXMLTOOLS, "lgbm-blanks", "onnx", lightgbm.LGBMRegressor(**_LIGHTGBM), WITH_BLANKS, "real"),
]


def rows_for(path, table):
    """Rows like the training table's, with values on and beside the file's thresholds."""
    rows = pd.DataFrame(edge_rows(treedump.load(path), N_ROWS), columns=table.columns)
    if isinstance(table.town.dtype, pd.CategoricalDtype):
        rows["town"] = pd.Categorical.from_codes(np.arange(N_ROWS) % len(TOWNS), TOWNS)
    return rows if table.isna().any(axis=None) else rows.fillna(dict.fromkeys(rows.select_dtypes(float), 0))


def write_case(recipe, corpus):
    """Train, save and score one model, and put its folder into `corpus` once it is whole."""
    library, estimator = recipe.library, sklearn.clone(recipe.estimator)
    estimator.fit(recipe.table, TARGETS[recipe.target])
    with TemporaryDirectory(dir=corpus) as temporary:
        (folder := Path(temporary, recipe.name)).mkdir()
        library.save(estimator, path := folder / f"model.{recipe.extension}")
        rows = rows_for(path, recipe.table)
        if library.name == "onnx":  # A graph with one input has no names for its columns.
            rows.columns = [f"f{position}" for position in range(rows.shape[1])]
        answers = library.answers(path, rows)
        for key in answers.keys() & {"output", "raw"}:
            answers[key] = answers[key].reshape(N_ROWS, -1)
        if "shap" in answers:  # By row, output and feature, with the base value last.
            answers["shap"] = answers["shap"].reshape(N_ROWS, -1, rows.shape[1] + 1)[:N_SHAP_ROWS]
        facts = {"library": library.name, "version": library.version, "estimator": type(estimator).__name__}
        expected = facts | {"n_features": rows.shape[1]} | answers
        (folder / "expected.json").write_text(json.dumps(expected, default=np.ndarray.tolist) + "\n")
        rows.to_csv(folder / "data.csv", index=False)
        return folder.rename(corpus / recipe.name)


def main(patterns, corpus=CORPUS):
    """Write the cases whose names match, except those that are there already."""
    chosen = [one for one in RECIPES if any(fnmatch(one.name, pattern) for pattern in patterns or ["*"])]
    if not chosen:
        sys.exit("No case matches. The cases are:\n" + "\n".join(one.name for one in RECIPES))
    for recipe in chosen:
        is_there = (corpus / recipe.name).exists()
        print(f"kept {recipe.name}" if is_there else f"wrote {write_case(recipe, corpus).name}")


if __name__ == "__main__":
    main(sys.argv[1:])
