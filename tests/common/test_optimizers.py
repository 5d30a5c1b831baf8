import jax
import numpy as np
import optax
import pytest

from common.config import optimizer_config
from common.training import optimizers

GRADIENTS = np.random.default_rng(0).normal(size=(5, 3, 2))


def by_the_textbook(name, rate, decay):
    weights, first, second = np.ones((3, 2)), 0.0, 0.1 if name == "adagrad" else 0.0
    for step, gradient in enumerate(GRADIENTS, 1):
        if name == "sgd":
            direction = first = 0.9 * first + gradient
        elif name == "rmsprop":
            second = 0.99 * second + 0.01 * gradient**2
            direction = gradient / np.sqrt(second)
        elif name == "adagrad":
            second = second + gradient**2
            direction = gradient / np.sqrt(second)
        else:
            first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
            direction = first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
        weights = weights - rate * (direction + decay * weights)
    return weights


def descend(**settings):
    optimizer = optimizers.build(optimizer_config(learning_rate=0.01, **settings), len(GRADIENTS))
    params = {"kernel": np.ones((3, 2), np.float32)}
    state, update = optimizer.init(params), jax.jit(optimizer.update)
    for gradient in GRADIENTS:
        changes, state = update({"kernel": gradient}, state, params)
        params = optax.apply_updates(params, changes)
    return params["kernel"]


@pytest.mark.parametrize("name", ["sgd", "adam", "adamw", "rmsprop", "adagrad"])
def test_updates_match_float64_formulas(name):
    decay = 0.1 if name == "adamw" else 0.0
    np.testing.assert_allclose(
        descend(name=name, weight_decay=decay), by_the_textbook(name, 0.01, decay), 1e-5
    )


def test_clipping_bounds_the_step():
    expected = 1 - 0.01 * sum(0.1 * gradient / np.linalg.norm(gradient) for gradient in GRADIENTS)
    np.testing.assert_allclose(descend(name="sgd", momentum=0.0, clip_norm=0.1), expected, 1e-6)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"schedule": "constant"}, [1, 1, 1, 1]),
        ({"schedule": "linear"}, [1 / 11, 1, 2 / 3, 0]),
        ({"schedule": "cosine"}, [1 / 11, 1, 0.75, 0]),
        ({"schedule": "exponential", "decay_rate": 0.5, "decay_steps": 20}, [1, 0.5**0.5, 0.25, 1 / 32]),
    ],
)
def test_schedules(settings, expected):
    schedule = optimizers.schedule(optimizer_config(learning_rate=1.0, **settings), 100)
    np.testing.assert_allclose([schedule(step) for step in (0, 10, 40, 100)], expected, atol=1e-6)


def test_muon_orthogonalises_kernels_and_leaves_the_rest_to_adam():
    """Newton-Schulz acts on each singular value alone, so here it is a polynomial on those of an SVD."""
    random = np.random.default_rng(1)
    shapes = {"conv": {"kernel": (3, 3, 2, 4), "bias": (4,)}, "wide": {"kernel": (3, 7), "embedding": (5, 3)}}
    params = {
        layer: {name: random.normal(size=shape) for name, shape in named.items()}
        for layer, named in shapes.items()
    }
    gradients = [jax.tree.map(lambda like: random.normal(size=like.shape), params) for _ in range(3)]

    def with_lookahead(gradient, mean, beta, step):  # Nesterov's momentum, without its bias towards zero
        return beta * mean / (1 - beta ** (step + 1)) + (1 - beta) * gradient / (1 - beta**step)

    def by_hand(path, weights, *history):
        beta, mean, square = 0.95 if path[-1].key == "kernel" else 0.9, 0.0, 0.0
        for step, gradient in enumerate(history, 1):
            mean, square = beta * mean + (1 - beta) * gradient, 0.999 * square + 0.001 * gradient**2
            direction = with_lookahead(gradient, mean, beta, step)
            if path[-1].key == "kernel":
                matrix = direction.reshape(-1, weights.shape[-1])
                left, values, right = np.linalg.svd(matrix, full_matrices=False)
                values /= np.linalg.norm(values)
                for _ in range(5):
                    values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
                direction = 0.2 * max(matrix.shape) ** 0.5 * (left * values @ right).reshape(weights.shape)
            else:
                direction /= np.sqrt(square / (1 - 0.999**step))
            weights = weights - 0.1 * (direction + 0.3 * weights * (weights.ndim > 1))
        return weights

    expected = jax.tree.map_with_path(by_hand, params, *gradients)
    optimizer = optimizers.build(optimizer_config(name="muon", learning_rate=0.1, weight_decay=0.3), 3)
    state, update = optimizer.init(params), jax.jit(optimizer.update)
    for gradient in gradients:
        changes, state = update(gradient, state, params)
        params = jax.tree.map(np.add, params, changes)
    jax.tree.map(lambda found, right: np.testing.assert_allclose(found, right, atol=1e-5), params, expected)
