import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from mnist.solvers import svm
from tests.mnist.solvers.targets import signs

COSTS = np.float32([0.01, 1, 30])
pytestmark = pytest.mark.filterwarnings("error")


def objective(features, targets, cost, weights, bias):
    weights, bias = np.asarray(weights, np.float64), np.asarray(bias, np.float64)
    hinges = np.maximum(1 - targets * (features @ weights + bias), 0)
    return (np.sum(weights**2, 0) + bias**2) / 2 + cost * np.sum(hinges**2, 0)


def least_objective(features, labels, cost):
    peer = LinearSVC(C=float(cost), dual=False, tol=1e-10, max_iter=10_000).fit(features, labels)
    return objective(features, signs(labels), cost, peer.coef_.T, peer.intercept_)


# Separable, with fewer rows than columns; and large enough for a subsample and several chunks.
@pytest.mark.parametrize(("rows", "width"), [(24, 30), (svm.CHUNK_ROWS + 200, 12)])
def test_path_reaches_the_objective_of_scikit_learn(random_problem, rows, width):
    for seed in range(4):
        features, labels = random_problem(seed, rows, width)
        path = jax.device_get(svm.fit(features, signs(labels), COSTS))
        assert path.converged.all()
        for cost, weights, bias, claimed in zip(COSTS, *path.model, path.objective, strict=True):
            reached = objective(features, signs(labels), cost, weights, bias)
            assert np.all(reached <= least_objective(features, labels, cost) * (1 + 1e-6))
            assert_allclose(claimed, reached, rtol=1e-4)


@pytest.mark.parametrize(("scale", "offset", "cost"), [(1, 100, 1), (255, 0, 1), (1, 0, 1e4)])
def test_badly_scaled_features_and_an_absent_class(scale, offset, cost):
    random = np.random.default_rng(0)
    features = np.float32(random.random((300, 40)) * scale + offset)
    labels = np.argmax(features[:, :3] + random.normal(0, 0.3 * scale, (300, 3)), axis=1)
    solution = jax.device_get(svm.fit(features, np.eye(4)[labels], float(cost)))
    reached = objective(features, signs(labels, 4), cost, *solution.model)
    assert solution.converged[:3].all()
    assert np.all(reached[:3] <= least_objective(features, labels, cost) * (1 + 1e-4))
    assert reached[3] <= 0.5  # what a bias of -1 alone would reach


def test_a_vector_of_targets_is_refused():
    with pytest.raises(ValueError, match="rows, classes"):
        svm.fit(np.ones((5, 2)), np.ones(5), 1.0)


def test_under_vmap_each_problem_says_whether_it_converged():
    random = np.random.default_rng(0)
    features, labels = np.float32(random.normal(size=(3, 50, 4))), np.arange(50) % 3
    features[..., :3] += 2 * np.eye(3)[labels]
    features[2, 0, 0] = np.nan
    # At a tiny C every row violates the margin, so one step solves it and a second confirms that.
    costs = np.float32([1e-3, 100, 1])
    solution = jax.vmap(lambda x, cost: svm.fit(x, signs(labels), cost, max_steps=2))(features, costs)
    assert np.asarray(solution.converged).tolist() == [[True] * 3, [False] * 3, [False] * 3]
    assert_allclose(solution.objective[0], least_objective(features[0], labels, costs[0]), rtol=1e-5)


def test_mnist_objective_is_no_worse_than_liblinears(real_mnist):
    (train, labels), (test, test_labels) = (
        (pictures.reshape(-1, 784) / np.float32(255), labels)
        for pictures, labels in (real_mnist["train"], real_mnist["test"])
    )
    with threadpool_limits(1, "blas"):
        solution = jax.block_until_ready(svm.fit(train, signs(labels, 10), 1.0))
    assert solution.converged.all()
    assert objective(train, signs(labels, 10), 1, *solution.model).sum() <= 42_592.6
    assert np.mean(solution.model.scores(test).argmax(1) == test_labels) >= 0.918
