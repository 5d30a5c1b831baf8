import numpy as np
import pytest
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve

from common.runs import uncertainty
from svhn.scoring import calibration, metrics


def test_scores_of_a_small_case():
    truths = ["137", "007", "5", "123456", "123456", "20"]
    readings = ["17", "007", "", "12345+", "12345", "20"]
    scores = metrics.score(truths, readings, np.array([0.5, 0.9, 0.0, 0.8, 0.7, 0.6]), max_digits=5)
    assert scores["sequence_accuracy"] == 2 / 6
    assert scores["slot_accuracy"] == 22 / 30
    assert scores["slot_floor"] == 11 / 30
    assert scores["accuracy_by_length"] == {"1": 0, "2": 1, "3": 0.5, "6": 0}
    assert scores["coverage_at_98"] == 1 / 6
    assert (scores["no_number"], scores["too_long"], scores["past_limit"]) == (1 / 6, 1 / 6, 2 / 6)


def test_a_reader_that_only_flags_scores_nothing_though_its_confidence_is_honest():
    scores = metrics.score(["1234567"] * 4, ["12345+"] * 4, np.ones(4), max_digits=5)
    assert scores["sequence_accuracy"] == scores["slot_accuracy"] == scores["coverage_at_98"] == 0
    assert (scores["too_long"], scores["calibration_error"]) == (1, 0)


def test_curves_equal_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    confidences = rng.integers(1, 97, 500) / 97
    correct = rng.random(500) < confidences**0.5
    precision, _, thresholds = precision_recall_curve(correct, confidences)
    coverage, accuracy = metrics.coverage_curve(correct, confidences)
    np.testing.assert_allclose(accuracy[::-1], precision[:-1])
    np.testing.assert_allclose(coverage[::-1], (confidences >= thresholds[:, None]).mean(axis=1))
    counts, claimed, found = uncertainty.reliability(correct, confidences)
    np.testing.assert_allclose([found, claimed], calibration_curve(correct, confidences, n_bins=15))
    np.testing.assert_array_equal(counts, np.histogram(confidences, 15, (0, 1))[0])


def test_calibration_mends_an_overconfident_reader():
    rng = np.random.default_rng(0)
    evidence = rng.normal(4, 4, (6000, 2))
    correct = rng.random(6000) < expit(evidence @ [0.3, 0.1] - 0.5)
    weights = calibration.fit([*map(tuple, evidence[:3000]), ()], [*correct[:3000], False])
    peer = LogisticRegression(C=1e6).fit(evidence[:3000], correct[:3000])
    assert weights == pytest.approx([*peer.intercept_, *peer.coef_[0]], abs=0.01)
    calibrated = np.array([calibration.confidence(weights, tuple(row)) for row in evidence[3000:]])
    assert uncertainty.calibration_error(correct[3000:], calibrated) < 0.03
    assert uncertainty.calibration_error(correct[3000:], expit(evidence[3000:, 0])) > 0.1


def test_a_few_photos_that_are_all_right_do_not_make_everything_certain():
    weights = calibration.fit([(3.0,), (5.0,)], [True, True])
    assert calibration.confidence(weights, (0.0,)) < 0.6
    assert calibration.confidence(weights, ()) == 0
