import jax
import numpy as np
import pytest

from common.data.batches import Plan
from common.system.inference import map_examples


@pytest.mark.parametrize("seed", range(5))
def test_an_epoch_uses_each_example_at_most_once_in_a_few_shapes(seed):
    random = np.random.default_rng(seed)
    count, batch_size = int(random.integers(200, 900)), int(random.integers(8, 40))
    lengths = random.poisson(12, count) + 1
    plan = Plan(count, batch_size, seed, lengths, buckets=4)
    steps = range(plan.steps_per_epoch, 2 * plan.steps_per_epoch)
    rows = np.concatenate([plan.rows(step) for step in steps])
    assert len(set(rows)) == len(rows) > count - batch_size
    assert all(plan.padded_length(step) >= lengths[plan.rows(step)].max() for step in steps)
    assert 1 < len({plan.padded_length(step) for step in steps}) <= 4


def test_a_batch_depends_on_seed_and_step_alone():
    walked = Plan(100, 10, 0)
    batches = [walked.rows(step).tolist() for step in range(40)]
    assert Plan(100, 10, 0).rows(37).tolist() == batches[37]
    assert Plan(100, 10, 1).rows(37).tolist() != batches[37] != batches[27]


@pytest.mark.parametrize(("count", "batch_size"), [(512, 128), (300, 64), (50, 8), (3, 8)])
def test_the_batch_shrinks_to_fit_a_small_set(count, batch_size):
    assert len(Plan(count, 128, 0).rows(5)) == batch_size


@pytest.mark.parametrize("count", [1, 8, 21])
def test_evaluation_sees_every_example_once(count):
    outputs = map_examples(jax.jit(lambda batch: {"twice": 2 * batch}), lambda rows: rows, count, 8)
    np.testing.assert_array_equal(outputs["twice"], 2 * np.arange(count))
