"""Members that are folded as one ensemble give what they give when they are folded one by one."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import treedump
from tests.support.training import FRAME, THREE, X
from treedump.parsers.estimators import together
from treedump.parsers.sklearn import pipeline

pytestmark = pytest.mark.filterwarnings("ignore")

FOREST = RandomForestClassifier(3, max_depth=4, random_state=0)
LIGHTGBM = LGBMClassifier(n_estimators=3, min_child_samples=5, verbose=-1, n_jobs=1)
WRAPPERS = [
    OneVsRestClassifier(LIGHTGBM),
    OneVsRestClassifier(XGBClassifier(n_estimators=3, max_depth=3, n_jobs=1)),
    CalibratedClassifierCV(FOREST, cv=3),
    BaggingClassifier(FOREST, 3, random_state=0),
]


@pytest.mark.parametrize("numbers", [StandardScaler(), PCA(2)], ids=["folded", "derived"])
@pytest.mark.parametrize("wrapper", WRAPPERS, ids=lambda one: type(one).__name__)
def test_a_pipeline_before_alike_members_is_folded_once(wrapper, numbers, monkeypatch):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["region"]), remainder=numbers)
    fitted = make_pipeline(encoder, wrapper).fit(FRAME, THREE)
    folds, fold = [], pipeline.fold_into
    monkeypatch.setattr(pipeline, "fold_into", lambda *given: folds.append(given) or fold(*given))
    model = treedump.load(fitted)
    assert len(folds) == 1
    monkeypatch.setattr(together, "_can_join", lambda model: False)
    apart = treedump.load(fitted)

    # Rows on the folded thresholds, where the steps are only a scaler and an encoder.
    rows = np.tile(X, (2, 1))
    for row, node in enumerate(apart.trees.splits[: len(rows) // 2]):
        feature, threshold = apart.trees.feature[node], apart.trees.threshold[node]
        if feature < 3:
            rows[[2 * row, 2 * row + 1], feature] = threshold, np.nextafter(threshold, np.inf)
    rows = pd.DataFrame(rows, columns=FRAME.columns)
    assert_allclose(model.predict(rows), fitted.predict_proba(rows), atol=1e-5)
    for own, other in zip(model.member_models, apart.member_models, strict=True):
        pd.testing.assert_frame_equal(treedump.importance(own), treedump.importance(other))


def test_each_member_keeps_its_own_record_of_blanks():
    rows = pd.DataFrame({"a": np.arange(90) % 3.0, "b": np.arange(90) % 2.0})
    target = (rows["a"] > 0).astype(int)
    rows.loc[89, "a"] = np.nan  # The last of the three copies is not fitted on this row.
    columns = make_column_transformer(("passthrough", ["a", "b"]))
    fitted = make_pipeline(columns, CalibratedClassifierCV(LIGHTGBM, cv=3)).fit(rows, target)
    members = treedump.load(fitted).member_models
    assert [member.training.saw_missing[0] for member in members] == [True, True, False]
