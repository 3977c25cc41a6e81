"""Make `mlflow` and `ranger.rds` from the loans. Needs MLflow, LightGBM, and R with ranger."""

import shutil
import subprocess
from pathlib import Path

import mlflow.lightgbm
import pandas as pd
from lightgbm import LGBMClassifier

HERE = Path(__file__).parent
LOANS = HERE.parent / "lending" / "training.csv"
FEATURES = ["Seniority", "Home", "Records", "Job", "Income", "Amount"]
LABELLED = ["Home", "Records", "Job"]
RANGER = """
files <- commandArgs(trailingOnly = TRUE)
loans <- na.omit(read.csv(files[1], stringsAsFactors = TRUE))
loans$default <- factor(loans$default)
forest <- ranger::ranger(default ~ Seniority + Home + Records + Job + Income + Amount, loans, num.trees = 20,
    max.depth = 4, probability = TRUE, respect.unordered.factors = "order", oob.error = FALSE, seed = 1)
saveRDS(forest, files[2])
"""


def main():
    loans = pd.read_csv(LOANS, dtype=dict.fromkeys(LABELLED, "category"))
    booster = LGBMClassifier(n_estimators=30, num_leaves=8, verbose=-1).fit(loans[FEATURES], loans["default"])
    shutil.rmtree(HERE / "mlflow", ignore_errors=True)
    mlflow.lightgbm.save_model(booster.booster_, HERE / "mlflow", pip_requirements=["lightgbm"])

    subprocess.run(["Rscript", "-", LOANS, HERE / "ranger.rds"], input=RANGER, text=True, check=True)


if __name__ == "__main__":
    main()
