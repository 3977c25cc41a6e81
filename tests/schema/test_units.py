import pytest

import treedump
from tests.support.corpus import CORPUS
from treedump.schema.describe import output_phrases


@pytest.mark.parametrize(
    ("case", "raw", "score"),
    [
        ("lightgbm-2.1.2-py2-binary-nan-text", "the log-odds of class 1", "the probability of class 1"),
        ("h2o-3.30.1.3-xgboost-poisson-nan-sparse-mojo", "the log of the prediction", "the prediction"),
        ("h2o-3.46.0.11-isolation-contamination-mojo", "the raw output", "the anomaly score"),
    ],
)
def test_sentences_name_the_unit_and_the_class(case, raw, score):
    model = treedump.load(next((CORPUS / case).glob("model*")))
    assert output_phrases(model.trees, model.outputs, "raw")[-1] == raw
    assert output_phrases(model.trees, model.outputs, "score")[-1] == score
