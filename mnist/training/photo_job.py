"""The photo network as a job for the shared training loop. Every step has new scenes."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from common.data.batches import Plan
from common.errors import UserError
from common.nn.compute import Variables
from common.runs.folder import Metrics
from common.system import devices
from common.training import optimizers
from common.training.loop import Job, Phase
from common.training.step import Aux
from mnist.config import PhotoSettings
from mnist.data import framing
from mnist.data.description import are_framed
from mnist.data.framing import NO_DIGIT
from mnist.data.sources import Digits
from mnist.data.synthetic import glyphs, scenes
from mnist.data.synthetic.scenes import CloseUps, Views
from mnist.models import classifier, finding, photo
from mnist.models.photo import PhotoNetwork, Proposals, Sighting
from mnist.training import job

CLOSE_UPS = 4  # for each view, since reading is harder to learn than finding


class Batch(NamedTuple):
    views: Views
    close_ups: tuple[Any, ...]  # the parts of `CloseUps`, with a second axis of `CLOSE_UPS`


def build(settings: PhotoSettings, train: Digits, validation: Digits, parent: Variables | None) -> Job:
    """Pictures that are framed as MNIST's only lend their handwriting. Others are also shown as they are."""
    network, score = classifier.photo_network(settings), classifier.scorer(settings, NO_DIGIT + 1, [])
    plan = Plan(len(train.labels), settings.batch_size, settings.seed)
    steps = plan.steps(settings.epochs)
    found = None if are_framed(train.pictures) else finding.look(train.pictures)
    framed = train.pictures if found is None else finding.frames(found)
    usable = (train.labels != NO_DIGIT) & framed.any((1, 2))
    if not usable.any():
        raise UserError("No digit was found in the training pictures. For other things, use mnist_cnn.py.")
    shapes = glyphs.collect(framed[usable], train.labels[usable], settings.photo.drawn, settings.seed)

    def load(step: int) -> Batch:
        random, rows = plan.random(step), plan.rows(step)
        views = scenes.views(random, shapes, len(rows))
        close_ups = scenes.close_ups(random, shapes, CLOSE_UPS * len(rows))
        if found is not None:
            _put_in_own(random, views, close_ups, train.take(rows), Sighting(*(part[rows] for part in found)))
        grouped = tuple(part.reshape(len(rows), CLOSE_UPS, *part.shape[1:]) for part in close_ups)
        return jax.tree.map(
            lambda part: part[devices.host_share(np.arange(len(rows)))], Batch(views, grouped)
        )

    def validate(variables: Variables) -> Metrics:
        scores = classifier.score_all(score, variables, validation.pictures, settings)
        return {"accuracy": float(np.mean(scores.argmax(1) == validation.labels))}

    optimizer = optimizers.build(settings.optimizer, steps)
    # The validation pictures may be of one kind, so they must not prefer an early model to the last.
    phase = Phase(
        partial(loss, network, settings.label_smoothing), optimizer, plan, steps, load, validate_every=steps
    )
    initialize = partial(job.initialize, network, (framing.VIEW, framing.VIEW))
    return Job(initialize, [phase], validate, "accuracy", lambda fresh: parent or fresh)


def _put_in_own(
    random: np.random.Generator, views: Views, close_ups: CloseUps, own: Digits, found: Sighting
) -> None:
    """They replace a quarter of the close-ups and of the views."""
    pictures, count = classifier.canvases(own.pictures) / np.float32(255), len(own.labels)
    _, boxes, is_light, was_found, *_ = map(np.asarray, found)
    centres, sizes = boxes[:, :2], boxes[:, 2]
    shifts, sides = scenes.misplaced(random, sizes[:, None, None])
    cuts, inside = photo.cut(pictures, centres + shifts[..., 0] * sizes[:, None], sides.ravel() * sizes)
    cuts = np.where(is_light[:, None, None], cuts, -cuts)
    for part, values in zip(
        close_ups, CloseUps(cuts, inside, own.labels, 0 * cuts, own.labels < 0), strict=True
    ):
        part[:count] = values
    has_one = was_found | (own.labels != NO_DIGIT)
    seen = Views(photo.view(pictures), boxes, is_light, was_found, has_one)
    for part, values in zip(views, seen, strict=True):
        part[: count // 4] = values[: count // 4]


def loss(
    network: PhotoNetwork, smoothing: float, variables: Variables, batch: Batch, key: PRNGKeyArray
) -> tuple[Array, Aux]:
    views, close_ups = batch.views, CloseUps(*(part.reshape(-1, *part.shape[2:]) for part in batch.close_ups))
    (found, logits, strokes), updates = network.apply(
        variables,
        views.pictures,
        close_ups.pictures,
        close_ups.inside,
        method="practise",
        mutable=["batch_stats"],
    )
    targets = optax.smooth_labels(jax.nn.one_hot(close_ups.labels, NO_DIGIT + 1), smoothing)
    retracing = optax.sigmoid_binary_cross_entropy(strokes, close_ups.strokes) * close_ups.inside
    parts = _finding_losses(found, views) | {
        "reading_loss": optax.softmax_cross_entropy(logits, targets).mean(),
        "retracing_loss": jnp.mean(retracing.mean((1, 2)) * close_ups.has_strokes),
    }
    accuracy = jnp.mean(logits.argmax(1) == close_ups.labels)
    return jnp.stack(list(parts.values())).sum(), Aux(parts | {"accuracy": accuracy}, dict(updates))


def _finding_losses(found: Proposals, views: Views) -> dict[str, Float[Array, ""]]:
    centres, sizes = views.boxes[:, None, :2], views.boxes[:, 2:]
    # The cells near the digit's centre should be hot, and each of them should know its box.
    spread = 0.4 / photo.GRID + 0.04 * sizes
    near = jax.nn.softmax(-0.5 * jnp.square(photo.cell_centres()[None] - centres).sum(-1) / spread**2)
    shift = jnp.abs(found.centres - centres).sum(-1) / (sizes + 0.05)
    box = near * (shift + jnp.abs(found.log_sizes - jnp.log(sizes)))
    light = near * optax.sigmoid_binary_cross_entropy(found.light, views.is_light[:, None])
    # Among several characters, any is as good as the one that the box belongs to.
    heat = optax.softmax_cross_entropy(found.heat, near) * jnp.where(views.has_one, 1, 0.3)
    return {
        "box_loss": jnp.mean((heat + (3 * box + light).sum(1)) * views.has_glyph),
        "presence_loss": 2 * optax.sigmoid_binary_cross_entropy(found.has_one, views.has_one).mean(),
    }
