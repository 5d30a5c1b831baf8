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
