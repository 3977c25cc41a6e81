"""The files that treedump writes, in the engines that serve them, against other converters' files."""

import tempfile
import warnings
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import orbital
import pandas as pd
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType as BoosterInput
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import treedump
from benchmarks.harness import make_data, race, trained
from treedump.schema.thresholds import widen

N_ROWS, NAMES = 50_000, [f"x{column}" for column in range(20)]


def table(n_rows, n_classes=0, seed=0):
    rows, target = make_data(n_rows, len(NAMES), n_classes, seed)
    frame = pd.DataFrame(rows, columns=NAMES)
    towns = np.array([f"town {number}" for number in range(12)], dtype=object)
    return frame.assign(
        town=pd.Series(towns[np.digitize(rows[:, 0], np.linspace(-2, 2, 11))], dtype=object)
    ), target


def fitted(name, estimator, n_classes=0, columns=NAMES):
    rows, target = table(10_000, n_classes, seed=1)
    return trained(f"serving-{name}", lambda: estimator.fit(rows[columns], target))


def encoded(last, *on_numbers):
    numbers = make_pipeline(*on_numbers) if on_numbers else "passthrough"
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((numbers, NAMES), (encoder, ["town"])), last)


def written(estimator, extension):
    with tempfile.TemporaryDirectory() as folder:
        return treedump.save(estimator, Path(folder, f"model{extension}")).path.read_bytes()


def nested_case(estimator):
    """The query that one would write by hand for a regressor or a forest, on rows without blanks."""
    model = treedump.load(estimator)
    trees, outputs = model.trees, model.outputs
    thresholds = (widen(trees.threshold) if trees.precision == "float32" else trees.threshold).tolist()

    def text(node, position):
        if (left := trees.left[node]) < 0:
            return f"{trees.value[node, position] * trees.weight[trees.tree[node]]:.17e}"
        test = f"{model.feature_names[trees.feature[node]]} <= {thresholds[node]:.17e}"
        return f"CASE WHEN {test} THEN {text(left, position)} ELSE {text(left + 1, position)} END"

    divisor = len(trees) if outputs.aggregation == "mean" else 1
    sums = (" + ".join(text(root, position) for root in trees.roots) for position in range(trees.width))
    return (
        f"SELECT {', '.join(f'({total}) / {divisor} + {outputs.base[0]:.17e}' for total in sums)} FROM input"
    )


def in_duckdb(threads):
    connection, rows = duckdb.connect(config={"threads": threads}), table(N_ROWS)[0][NAMES].astype(float)
    connection.register("given", rows)
    connection.execute("CREATE TABLE input AS FROM given")
    cases = {
        "boosting, 100 trees of depth 3": (fitted("gb", GradientBoostingRegressor(max_features=5)), True),
        "forest, 30 trees of depth 8": (fitted("rf", RandomForestClassifier(30, max_depth=8), 2), True),
        "XGBoost, 300 trees of depth 6": (fitted("xgb", xgboost.XGBRegressor(n_estimators=300)), False),
        "LightGBM, 100 trees of 31 leaves": (fitted("lgbm", lightgbm.LGBMRegressor(verbose=-1)), False),
    }
    for case, (estimator, is_for_orbital) in cases.items():

        def runner(query):
            return lambda: list(connection.execute(query).fetchnumpy().values())[-1].astype(float)

        peers = {"nested CASE": runner(nested_case(estimator))}
        if is_for_orbital:
            types = dict.fromkeys(NAMES, orbital.types.DoubleColumnType())
            pipeline = orbital.parse_pipeline(make_pipeline(estimator), features=types)
            peers["orbital"] = runner(orbital.export_sql("input", pipeline, dialect="duckdb"))
        # orbital does not round an input to float32, which is no matter for rows that came from float32.
        yield race("SQL in DuckDB", case, 1, runner(written(estimator, ".sql").decode()), peers)


def session_runner(data, rows, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(data, options)
    kinds = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}
    feed = {
        one.name: np.ascontiguousarray(rows[NAMES if one.name == "input" else [one.name]], kinds[one.type])
        for one in session.get_inputs()
    }
    return lambda: session.run(None, feed)[-1]


def in_onnx_runtime(threads):
    rows, columns = table(N_ROWS)[0], [*NAMES, "town"]
    matrix = [("input", FloatTensorType([None, len(NAMES)]))]
    by_name = [
        (name, (StringTensorType if name == "town" else FloatTensorType)([None, 1])) for name in columns
    ]
    booster_matrix = [("input", BoosterInput([None, len(NAMES)]))]

    def forest():
        return RandomForestClassifier(50, max_depth=8)

    booster = fitted("xgb", xgboost.XGBRegressor(n_estimators=300))
    unnamed = booster.get_booster().copy()
    unnamed.feature_names = None
    leafwise = fitted("lgbm", lightgbm.LGBMRegressor(verbose=-1))
    cases = {
        "XGBoost": (
            booster,
            "onnxmltools",
            onnxmltools.convert_xgboost(unnamed, initial_types=booster_matrix),
        ),
        "LightGBM": (
            leafwise,
            "onnxmltools",
            onnxmltools.convert_lightgbm(leafwise, initial_types=booster_matrix),
        ),
    }
    pipelines = {
        "forest": fitted("forest", forest(), 2),
        "one-hot and forest": fitted("one-hot", encoded(forest()), 2, columns),
        "calibrated forest": fitted(
            "calibrated", encoded(CalibratedClassifierCV(forest(), cv=3)), 2, columns
        ),
        "PCA and forest": fitted("pca", encoded(forest(), StandardScaler(), PCA(10)), 2, columns),
    }
    for case, estimator in pipelines.items():
        types = matrix if case == "forest" else by_name
        cases[case] = (
            estimator,
            "skl2onnx",
            skl2onnx.to_onnx(estimator, initial_types=types, options={"zipmap": False}),
        )
    for case, (estimator, peer, proto) in cases.items():
        ours = session_runner(written(estimator, ".onnx"), rows, threads)
        theirs = session_runner(proto.SerializeToString(), rows, threads)
        # The peers compute in float32 throughout, so a few rows reach other leaves than in the library.
        is_alike = np.isclose(ours(), theirs(), atol=1e-4).all(axis=1)
        assert is_alike.mean() > 0.99, case
        yield race(
            "ONNX Runtime",
            case,
            1,
            lambda run=ours, at=is_alike: run()[at],
            {peer: lambda run=theirs, at=is_alike: run()[at]},
        )


def run(threads):
    with warnings.catch_warnings(action="ignore"):
        yield from in_duckdb(threads)
        yield from in_onnx_runtime(threads)
