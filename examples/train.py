"""Make the files in this folder. Needs scikit-learn, XGBoost, LightGBM and skl2onnx."""

import pickle
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import skl2onnx
import xgboost
from skl2onnx.common.data_types import FloatTensorType
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

HERE = Path(__file__).parent


def make_loans(count, seed):
    """Made-up loan applications, and whether each one defaulted."""
    random = np.random.default_rng(seed)
    loans = pd.DataFrame(
        {
            "income": random.lognormal(10.7, 0.45, count).round(-2),
            "debt_ratio": random.beta(2, 4, count).round(2),
            "late_payments": random.poisson(0.7, count),
            "loan_amount": random.lognormal(9.3, 0.6, count).round(-2),
            "years_employed": random.gamma(2, 3, count).round(),
            "age": random.integers(21, 70, count),
            "housing": random.choice(["mortgage", "own", "rent"], count),
            "sex": random.choice(["female", "male"], count),
        }
    )
    risk = 4 * loans.debt_ratio + 0.8 * loans.late_payments - 1.3 * np.log(loans.income / loans.loan_amount)
    risk += 0.7 * (loans.housing == "rent") - 0.09 * loans.years_employed - 1.6
    return loans.assign(default=(random.logistic(size=count) < risk).astype(int))


def main():
    make_loans(1000, seed=1).to_csv(HERE / "credit.csv", index=False)
    loans = make_loans(6000, seed=0)
    target = loans.pop("default")

    encode = ColumnTransformer(
        [("labels", OneHotEncoder(handle_unknown="ignore"), ["housing", "sex"])], remainder="passthrough"
    )
    forest = RandomForestClassifier(30, max_depth=6, min_samples_leaf=20, random_state=0)
    (HERE / "credit-forest.pkl").write_bytes(pickle.dumps(make_pipeline(encode, forest).fit(loans, target)))

    allowed = loans.drop(columns="sex").astype({"housing": "category"})
    directions = [-1, 1, 0, 0, 0, 0, 0]
    lightgbm.LGBMClassifier(n_estimators=60, num_leaves=12, monotone_constraints=directions, verbose=-1).fit(
        allowed, target
    ).booster_.save_model(HERE / "credit-lightgbm.txt")
    xgboost.XGBClassifier(n_estimators=60, max_depth=4, learning_rate=0.1, enable_categorical=True).fit(
        allowed, target
    ).save_model(HERE / "credit-xgboost.json")

    numbers = allowed.drop(columns="housing")
    join = ColumnTransformer([("numbers", "passthrough", list(numbers))])
    boosted = make_pipeline(join, GradientBoostingClassifier(n_estimators=40, random_state=0)).fit(
        numbers, target
    )
    inputs = [(name, FloatTensorType([None, 1])) for name in numbers]
    graph = skl2onnx.convert_sklearn(boosted, "credit", inputs)
    (HERE / "credit.onnx").write_bytes(graph.SerializeToString())

    iris = load_iris(as_frame=True)
    rows, _, species, _ = train_test_split(iris.data, iris.target, random_state=42)
    rows.assign(species=species).to_csv(HERE / "iris.csv", index=False)
    forest = RandomForestClassifier(100, random_state=42).fit(rows, species)
    (HERE / "iris-forest.pkl").write_bytes(pickle.dumps(forest))


if __name__ == "__main__":
    main()
