import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge

from mnist.solvers import ridge
from tests.mnist.solvers.targets import signs

LAMBDAS = np.float32([0, 0.01, 1, 100])
pytestmark = pytest.mark.filterwarnings("error")


def reference(features, targets, penalty):
    # The tolerance discards directions that exist only through rounding the features to float32.
    model = Ridge(float(penalty)) if penalty else LinearRegression(tol=1e-6)
    return model.fit(features.astype(np.float64), targets.astype(np.float64))


# More rows than columns; fewer; and several ragged chunks and bands.
@pytest.mark.parametrize(
    ("rows", "width", "seeds"), [(80, 12, 5), (8, 12, 5), (ridge.CHUNK_ROWS + 70, 210, 1)]
)
def test_path_matches_scikit_learn(random_problem, rows, width, seeds):
    for seed in range(seeds):
        features, labels = random_problem(seed, rows, width)
        unseen = np.random.default_rng(seed).normal(features.mean(0), features.std(0), (20, width))
        path = ridge.fit(features, signs(labels), LAMBDAS)
        for penalty, weights, bias in zip(LAMBDAS, *map(np.asarray, path), strict=True):
            expected = reference(features, signs(labels), penalty).predict(unseen)
            assert_allclose(unseen @ weights + bias, expected, atol=2e-3 * np.abs(expected).max())


def test_vmap_over_problems_gives_each_its_own_solution():
    random = np.random.default_rng(0)
    features, targets = random.integers(256, size=(2, 40, 5), dtype=np.uint8), random.normal(size=(2, 40, 3))
    both = jax.vmap(ridge.fit)(features, targets, LAMBDAS[:2])
    for index in range(2):
        expected = reference(features[index], targets[index], LAMBDAS[index])
        assert_allclose(both.weights[index], expected.coef_.T, atol=1e-7)


def test_float64_input_resolves_columns_that_barely_differ():
    random = np.random.default_rng(0)
    signal = random.normal(size=(300, 8))
    features, targets = random.normal(size=(300, 1)) + 1e-4 * signal, signal[:, :2] - signal[:, 2:4]
    with jax.enable_x64(True):
        assert_allclose(ridge.fit(features, targets, 0.0).scores(features), targets, atol=1e-5)


def test_merged_moments_give_the_fit_on_all_rows():
    random = np.random.default_rng(0)
    features, targets = random.normal(size=(40, 5)), random.normal(size=(40, 3))
    features[30:] += 3
    targets[30:] -= 1

    @jax.jit
    def fit(features, targets):
        parts = ridge.moments(features[:30], targets[:30]), ridge.moments(features[30:], targets[30:])
        return ridge.solve(ridge.factorise(ridge.merge(*parts)), 1.0).scores(features)

    assert_allclose(fit(features, targets), reference(features, targets, 1).predict(features), atol=1e-5)


def test_mnist_scores_match_a_float64_solve(real_mnist):
    (train, labels), (test, test_labels) = (
        (pictures.reshape(-1, 784) / np.float32(255), labels)
        for pictures, labels in (real_mnist["train"], real_mnist["test"])
    )
    scores = ridge.fit(train, signs(labels, 10), 1.0).scores(test)
    assert_allclose(scores, reference(train, signs(labels, 10), 1).predict(test), atol=1e-3)
    assert np.mean(scores.argmax(1) == test_labels) >= 0.86


@pytest.fixture
def fit_without_float64(monkeypatch):
    monkeypatch.setattr(ridge, "_diagonalise_in_float64", ridge._diagonalise_twice)
    return jax.jit(lambda *problem: ridge.fit.__wrapped__(*problem))


def test_the_decomposition_without_float64_matches_scikit_learn(random_problem, fit_without_float64):
    features, labels = random_problem(0, 900, 300)
    path = fit_without_float64(features, signs(labels), LAMBDAS)
    for penalty, scores in zip(LAMBDAS, path.scores(features), strict=True):
        expected = reference(features, signs(labels), penalty).predict(features)
        assert_allclose(scores, expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize("platforms", [["tpu"], ["cuda"], ["cuda", "tpu"], ["cpu"]])
def test_a_wide_problem_lowers_everywhere_and_needs_float64_only_on_a_cpu(platforms):
    """Above 256 columns, a TPU's `eigh` is traced while lowering, where float64 is off."""
    problem = np.zeros((8, 300), "f4"), np.zeros((8, 3), "f4"), LAMBDAS
    module = jax.export.export(ridge.fit, platforms=platforms)(*problem).mlir_module()
    assert ("300x300xf64" in module) == (platforms == ["cpu"])
