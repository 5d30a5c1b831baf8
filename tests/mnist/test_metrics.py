import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import confusion_matrix, multilabel_confusion_matrix

from mnist.scoring import metrics


@pytest.mark.parametrize("one_against_rest", [True, False])
def test_tables_match_scikit_learn_even_with_a_label_that_the_model_lacks(one_against_rest):
    random = np.random.default_rng(0)
    classes, names = np.array([1, 4, 9]), np.array([1, 2, 4, 9])
    scores, labels = random.normal(size=(200, 3)), random.choice(names, 200)
    tables = metrics.tables(scores, labels, classes, one_against_rest)
    read = classes[scores.argmax(1)]
    says_yes = np.insert(scores > 0, 1, False, axis=1) if one_against_rest else read[:, None] == names
    counts = multilabel_confusion_matrix(labels[:, None] == names, says_yes)
    assert tables == {
        "labels": names.tolist(),
        "confusion": confusion_matrix(labels, read).tolist(),
        "false_negatives": counts[:, 1, 0].tolist(),
        "false_positives": counts[:, 0, 1].tolist(),
        "misclassifications": (counts[:, 1, 0] + counts[:, 0, 1]).tolist(),
    }


def test_closest_to_one_differs_from_the_highest_score():
    found = metrics.summary(np.array([[0.9, 1.5], [0.2, -1]]), np.array([3, 3]), np.array([3, 5]), 1, True)
    assert (found["accuracy"], found["accuracy_closest_to_one"]) == (0.5, 1)


def test_calibration_recovers_the_temperature_that_made_the_labels():
    random = np.random.default_rng(0)
    scores = random.normal(size=(20_000, 4))
    labels = random.multinomial(1, softmax(scores / 0.3, axis=1)).argmax(1)
    assert metrics.fit_temperature(scores, labels) == pytest.approx(0.3, rel=0.03)
    errors = [metrics.summary(scores, labels, np.arange(4), t, False)["calibration_error"] for t in (0.3, 1)]
    assert errors[0] < 0.01 and errors[1] > 0.2


def test_ten_right_answers_do_not_lead_to_certainty():
    scores = np.eye(10)
    confidence = metrics.probabilities(scores, metrics.fit_temperature(scores, np.arange(10))).max()
    assert 0.85 < confidence < 0.95
