import numpy as np
import pytest
from sklearn import metrics

from treedump.metrics.performance import METRICS, GroundTruth
from treedump.schema import Outputs

RANDOM = np.random.default_rng(0)


def evaluated(name, target, scores, n_outputs, classes=()):
    truth = GroundTruth(target.reshape(len(target), -1), Outputs(base=np.zeros(n_outputs), classes=classes))
    return METRICS[name].prepare(truth)(scores)


@pytest.mark.parametrize(("n_classes", "n_outputs"), [(2, 1), (2, 2), (4, 4)])
def test_metrics_of_classes_are_scikit_learns_even_with_ties(n_classes, n_outputs):
    target = RANDOM.integers(n_classes, size=300)
    scores = RANDOM.multinomial(8, np.full(n_classes, 1 / n_classes), 300) / 8
    expected = {
        "auc": metrics.roc_auc_score(target, scores if n_classes > 2 else scores[:, 1], multi_class="ovr"),
        "accuracy": metrics.accuracy_score(target, scores.argmax(axis=1)),
        "log_loss": metrics.log_loss(target, scores),
    }
    found = {
        name: evaluated(name, target, scores, n_outputs, (tuple(range(n_classes)),)) for name in expected
    }
    assert found == pytest.approx(expected)


def test_several_labels_are_evaluated_side_by_side():
    target, scores = RANDOM.integers(2, size=(300, 3)), RANDOM.random((300, 3))
    expected = {
        "auc": metrics.roc_auc_score(target, scores),
        "accuracy": metrics.accuracy_score(target, scores > 0.5),
        "log_loss": metrics.log_loss(target.ravel(), scores.ravel()),
    }
    assert {name: evaluated(name, target, scores, 3, ((0, 1),) * 3) for name in expected} == pytest.approx(
        expected
    )


@pytest.mark.parametrize("n_targets", [1, 3])
def test_metrics_of_numbers_are_scikit_learns(n_targets):
    target, scores = RANDOM.normal(size=(2, 300, n_targets)) * np.arange(1, n_targets + 1)
    expected = {
        "rmse": metrics.root_mean_squared_error(target, scores),
        "mae": metrics.mean_absolute_error(target, scores),
        "r2": metrics.r2_score(target, scores),
    }
    assert {name: evaluated(name, target, scores, n_targets) for name in expected} == pytest.approx(expected)
