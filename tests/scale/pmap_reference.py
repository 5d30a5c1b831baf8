"""Prints how far one of our steps is from plain data parallelism with `jax.pmap`. Run it on four devices."""

import json
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from captioning.models.decoders.recurrent import Recurrent
from captioning.models.decoding import Decoding
from captioning.models.model import Model
from captioning.text.vocabulary import Vocabulary
from captioning.training import cross_entropy
from common.nn import layers
from common.system import devices
from common.training import step
from mnist.data.sources import Digits
from mnist.models.networks import Mlp
from mnist.training import job
from svhn.models.six_heads import SixHeads
from svhn.training import six_heads

RANDOM, KEY, RATE = np.random.default_rng(0), jax.random.key(0), 0.5


class Normed(nn.Module):
    norm: object

    @nn.compact
    def __call__(self, x):
        return nn.Dense(2)(nn.relu(self.norm(use_running_average=False, name="norm")(nn.Dense(5)(x))))


def normed_loss(norm, variables, batch, _):
    outputs, updates = Normed(norm).apply(variables, batch, mutable="batch_stats")
    return jnp.square(outputs - batch[:, :2]).mean(), step.Aux({}, dict(updates))


def error(initialize, batch, loss, shard_loss=None, weigh=lambda shard: 1.0):
    """As a share of the step's own size."""
    variables = jax.tree.map(
        lambda s: RANDOM.uniform(0.01, 0.1, s.shape).astype(s.dtype), dict(jax.eval_shape(initialize, KEY))
    )

    def plain(shard):
        def shard_value(params):
            return (shard_loss or loss)(variables | {"params": params}, shard, KEY)

        share = weigh(shard) / jax.lax.psum(weigh(shard), "data")
        gradients, aux = jax.grad(shard_value, has_aux=True)(variables["params"])
        gradients = jax.lax.psum(jax.tree.map(lambda g: share * g, gradients), "data")
        params = jax.tree.map(lambda p, g: p - RATE * g, variables["params"], gradients)
        return variables | aux.updates | {"params": params}

    shards = jax.tree.map(lambda rows: rows.reshape(4, -1, *rows.shape[1:]), batch)
    expected = jax.tree.map(lambda copies: copies[0], jax.device_get(jax.pmap(plain, "data")(shards)))
    state = jax.device_put(
        step.initial_state(0, variables, optax.sgd(RATE), 0), devices.sharding(split=False)
    )
    state, _ = step.compile_step(loss, optax.sgd(RATE), 0, 0)(state, devices.to_global_batch(batch), {})
    before, wanted, found = (
        np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])
        for tree in (variables, expected, state.variables)
    )
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted - before))


def main():
    pictures, labels = RANDOM.integers(256, size=(8, 50, 50), dtype=np.uint8), RANDOM.integers(5, size=(8, 6))
    rows = RANDOM.normal(size=(8, 3)).astype(np.float32)
    mlp, heads = Mlp(5, (6,), jnp.float32), SixHeads(dropout=0.0)
    decoder = Recurrent(vocabulary_size=12, embedding=4, hidden=6, freeze_statistics=True)
    model = Model(None, decoder, Decoding(Vocabulary.special, 5))
    mask = np.arange(6) <= np.arange(8)[:, None, None]  # the devices' counts differ
    errors = {
        "batch norm": error(
            lambda key: Normed(layers.BatchNorm).init(key, rows),
            rows,
            partial(normed_loss, layers.BatchNorm),
            partial(normed_loss, partial(nn.BatchNorm, axis_name="data")),
        ),
        "captioning": error(
            lambda key: model.initialize_decoder(key, {"pooled": rows}),
            {"inputs": {"pooled": rows}, "tokens": labels[:, None] + 4, "mask": mask},
            cross_entropy.loss(model, 0.1),
            weigh=lambda shard: shard["mask"].sum(),
        ),
        "svhn": error(
            lambda key: heads.init(key, pictures),
            {"crops": pictures, "length": labels[:, 0], "digits": labels[:, 1:]},
            partial(six_heads.loss, heads),
        ),
        "mnist": error(
            partial(job.initialize, mlp, (4, 4)),
            Digits(pictures[:, :4, :4], labels[:, 0]),
            partial(job.loss, mlp, 0.1, 0),
        ),
    }
    print(json.dumps(errors))


if __name__ == "__main__":
    main()
