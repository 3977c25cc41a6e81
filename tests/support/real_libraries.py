"""Score a converted file in the library that it was written for."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd

import treedump

EXTENSIONS = {"xgboost": ".json", "ubjson": ".ubj", "lightgbm": ".txt", "onnx": ".onnx", "sklearn": ".pkl"}


def convert(model, folder, target, **options):
    """Save for one of `EXTENSIONS`, and give the path."""
    return treedump.save(model, folder / f"converted{EXTENSIONS[target]}", **options).path


def real_scores(path, rows):
    """`rows` is a frame with every feature, in order and in the caller's terms."""
    score = {".json": _xgboost, ".ubj": _xgboost, ".txt": _lightgbm, ".onnx": _onnx, ".pkl": _sklearn}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.asarray(score[path.suffix](path, rows.copy())).reshape(len(rows), -1)


def assert_same_scores(got, want):
    """To float32 rounding. Boosters give only the second of two classes."""
    width = min(got.shape[1], want.shape[1]) if {got.shape[1], want.shape[1]} == {1, 2} else None
    got, want = (got[:, -1:], want[:, -1:]) if width else (got, want)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=2e-6 * max(1, np.abs(want).max()))


def _codes(column, labels, unseen):
    code = {label: position for position, label in enumerate(labels)}
    return [np.nan if pd.isna(value) else code.get(value, unseen) for value in column]


def _xgboost(path, rows):
    import xgboost

    booster, features = xgboost.Booster(model_file=path), treedump.load(path).features
    labels = {one: features.labels(one) for one in features.categories if features.labels(one)}
    rows.columns = booster.feature_names or [f"f{one}" for one in range(rows.shape[1])]
    # XGBoost refuses an unseen label in a frame, so then the rows hold codes.
    as_frame = labels and all(rows.iloc[:, one].dropna().isin(known).all() for one, known in labels.items())
    as_frame = as_frame and all(str(label).isascii() for known in labels.values() for label in known)
    for one, known in labels.items():
        column = rows.iloc[:, one]
        shuffled = pd.Categorical(column, categories=known[::-1]) if as_frame else None
        rows[rows.columns[one]] = shuffled if as_frame else _codes(column, known, -1)
    return booster.inplace_predict(rows if as_frame else rows.to_numpy(float), validate_features=False)


def _lightgbm(path, rows):
    import lightgbm

    booster = lightgbm.Booster(model_file=path)
    if not booster.pandas_categorical:
        return booster.predict(rows.to_numpy(float))
    features = treedump.load(path).features
    for position, name in enumerate(rows):
        is_labelled = features.labels(position) or not pd.api.types.is_numeric_dtype(rows[name])
        rows[name] = rows[name].astype("category" if is_labelled else float)
    return booster.predict(rows)


def _onnx(path, rows):
    import onnx
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    if session.get_inputs()[0].name != "input":
        return session.run(
            None, {one.name: _onnx_column(rows[one.name], one) for one in session.get_inputs()}
        )[-1]
    categories = json.loads(session.get_modelmeta().custom_metadata_map.get("treedump.categories", "{}"))
    for feature, known in categories.items():
        if known.get("labels"):
            name = rows.columns[int(feature)]
            rows[name] = _codes(rows[name], known["labels"], -1)
    (matrix,) = session.get_inputs()
    number = np.float64 if matrix.type == "tensor(double)" else np.float32
    return session.run(None, {matrix.name: rows.to_numpy(float).astype(number)})[-1]


def _onnx_column(column, declared):
    if declared.type == "tensor(string)":
        return column.astype(object).fillna("").map(str).to_numpy(object)[:, None]
    return column.to_numpy(float).astype(np.float64 if "double" in declared.type else np.float32)[:, None]


def _sklearn(path, rows):
    estimator = pickle.loads(path.read_bytes())
    rows = rows.where(
        rows.notna(), np.nan
    )  # pandas 2 reads empty text as None, which is a label to an imputer.
    rows.columns = getattr(estimator, "feature_names_in_", range(rows.shape[1]))
    method = next(name for name in ("predict_proba", "score_samples", "predict") if hasattr(estimator, name))
    scores = getattr(estimator, method)(rows)
    return np.hstack(scores) if isinstance(scores, list) else scores
