"""Models that are more than a bare ensemble."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import treedump

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["age", "debt", "income"])
TARGET = np.where(ROWS["age"] + ROWS["debt"] > 0, "yes", "no")


@cache
def whole_model(kind):
    booster = GradientBoostingClassifier(n_estimators=3, max_depth=2, random_state=0)
    estimators = {
        "pca": make_pipeline(StandardScaler(), PCA(2), booster),
        "calibrated": CalibratedClassifierCV(booster, cv=2),
    }
    return treedump.load(estimators[kind].fit(ROWS, TARGET))
