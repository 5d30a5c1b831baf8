"""The MLP and the CNN as a job for the shared training loop."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from common.data.batches import Plan
from common.nn.compute import Variables
from common.runs.folder import Metrics
from common.system import devices
from common.training import optimizers
from common.training.loop import Job, Phase
from common.training.step import Aux
from mnist.config import CnnSettings, MlpSettings
from mnist.data.sources import Digits
from mnist.models import classifier
from mnist.models.warping import distort


def build(
    settings: MlpSettings | CnnSettings, train: Digits, validation: Digits, classes: int, hidden: list[int]
) -> Job:
    """Labels are column numbers here."""
    network = classifier.network(settings, classes, hidden)
    score = classifier.scorer(settings, classes, hidden)
    plan = Plan(len(train.labels), settings.batch_size, settings.seed)
    steps = plan.steps(settings.epochs)

    def validate(variables: Variables) -> Metrics:
        scores = classifier.score_all(score, variables, validation.pictures)
        return {"accuracy": float(np.mean(scores.argmax(1) == validation.labels))}

    phase = Phase(
        loss=partial(loss, network, settings.label_smoothing, settings.distortion),
        optimizer=optimizers.build(settings.optimizer, steps),
        plan=plan,
        steps=steps,
        load=lambda step: train.take(devices.host_share(plan.rows(step))),
    )
    return Job(partial(initialize, network, train.pictures.shape[1:]), [phase], validate, "accuracy")


def initialize(network: nn.Module, shape: tuple[int, ...], key: PRNGKeyArray) -> Variables:
    # The default generator is compiled anew for each layer, which takes longer than an epoch of the MLP.
    key = jax.random.wrap_key_data(jnp.tile(jax.random.key_data(key), 2), impl="unsafe_rbg")
    return dict(network.init(key, jnp.zeros((1, *shape))))


def loss(
    network: nn.Module,
    smoothing: float,
    distortion: float,
    variables: Variables,
    batch: Digits,
    key: PRNGKeyArray,
) -> tuple[Array, Aux]:
    pictures = classifier.intensities(batch.pictures)
    if distortion:
        pictures = jax.vmap(distort, (0, 0, None))(pictures, jax.random.split(key, len(pictures)), distortion)
    logits, updates = network.apply(variables, pictures, training=True, mutable=["batch_stats"])
    targets = optax.smooth_labels(jax.nn.one_hot(batch.labels, logits.shape[1]), smoothing)
    accuracy = jnp.mean(logits.argmax(1) == batch.labels)
    return optax.softmax_cross_entropy(logits, targets).mean(), Aux({"accuracy": accuracy}, dict(updates))
