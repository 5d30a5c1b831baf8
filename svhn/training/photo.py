"""Training the detector and the reader together. The reader learns "no number" on the detector's mistakes."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from einops import rearrange, reduce
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from common.data.batches import Batch
from common.nn.compute import Variables
from common.training.step import Aux
from svhn.models import detector
from svhn.models.decoding import BLANK
from svhn.models.finder import Finder, reading_window
from svhn.models.readers.photos import PhotoReader
from svhn.training import columns, scenes
from svhn.training.base import Mixture, Recipe

SCENES_PER_MISTAKE = 4  # the reader gets the worst false alarm of this many scenes
BOX_WEIGHT = 2.0


def recipe(reader: PhotoReader, mixture: Mixture) -> Recipe:
    def initialize(key: PRNGKeyArray) -> Variables:
        def both(finder: Finder) -> None:
            finder.detect(jnp.zeros((1, 32, 32)))
            finder(jnp.zeros((1, *reader.size)))

        return dict(reader.network.init(key, method=both))

    load = scenes.Scenes(mixture, reader.max_digits + columns.SPARE_DIGITS).batch
    return Recipe(initialize, partial(loss, reader.network, reader.size), load)


def loss(
    network: Finder, size: tuple[int, int], variables: Variables, batch: Batch, key: PRNGKeyArray
) -> tuple[Array, Aux]:
    tone_key, shift_key, degrade_key, dropout_key = jax.random.split(key, 4)
    pictures = columns.retone(tone_key, batch["scenes"].astype(jnp.float32))
    box, group = batch["box"] / scenes.ZOOM, math.gcd(len(pictures), SCENES_PER_MISTAKE)
    others = batch.get("other_boxes", jnp.zeros((len(box), 0, 4))) / scenes.ZOOM
    every_box = jnp.concatenate([box[:, None], others], axis=1)

    def both(finder: Finder) -> dict[str, Array]:
        # Stacked, most cells have other cells around them, as in a real photo, and not the padding.
        pattern = "(stack scene) (y dy) (x dx) -> stack (scene y) x"
        stacks = reduce(pictures, pattern, "mean", scene=group, dy=scenes.ZOOM, dx=scenes.ZOOM)
        scores, offsets = (
            rearrange(output, "stack (scene row) ... -> (stack scene) row ...", scene=group)
            for output in finder.detect(stacks, train=True)
        )
        owner, mistakes = false_alarms(
            *jax.lax.stop_gradient((scores, detector.to_boxes(offsets))), every_box, group
        )
        windows = reading_window(jnp.concatenate([shift(shift_key, box), mistakes])) * scenes.ZOOM
        crops = [cut(pictures, windows[: len(box)], size), cut(pictures[owner], windows[len(box) :], size)]
        logits = finder(columns.degrade(degrade_key, jnp.concatenate(crops)), train=True)
        digits = jnp.pad(batch["digits"], ((0, len(mistakes)), (0, 0)), constant_values=BLANK)
        reading_loss = columns.ctc_loss(logits, digits)
        return {"reading_loss": reading_loss, **detection_losses(scores, offsets, box, others)}

    losses, updates = network.apply(
        variables, method=both, rngs={"dropout": dropout_key}, mutable="batch_stats"
    )
    return jnp.stack(list(losses.values())).sum(), Aux(losses, dict(updates))


def detection_losses(
    scores: Float[Array, "batch rows columns"],
    offsets: Float[Array, "batch rows columns 4"],
    box: Float[Array, "batch 4"],
    others: Float[Array, "batch others 4"],
) -> dict[str, Array]:
    """The four cells around the number's centre must find it, and the next ones may.

    So may the cells on the photo's other numbers. Those can be cut off here, and have scenes of their own.
    """
    centres, box = detector.cell_centres(*scores.shape[1:]), box[:, None, None]
    distance = abs((box[..., :2] + box[..., 2:]) / 2 - centres).max(axis=-1) / detector.STRIDE
    near, close = distance < 1, distance < 1.4
    # 1 for the sizes that this level is meant for, falling to 0 for those that another level serves.
    height = box[..., 3] - box[..., 1]
    fit = 1 - (jnp.log(jnp.maximum(detector.SIZES[0] / height, height / detector.SIZES[1])) / 0.4).clip(0, 1)
    around = jnp.concatenate([centres - detector.STRIDE, centres + detector.STRIDE], axis=-1)
    on_another = touches(around[None], others)
    presence = optax.sigmoid_binary_cross_entropy(scores, near * fit) * (near | ~(close | on_another))
    error = abs(offsets - detector.to_offsets(box, centres)).sum(axis=-1)
    return {
        "presence_loss": presence.sum() / (4 * len(scores)),
        "box_loss": BOX_WEIGHT * (error * close).sum() / close.sum(),
    }


def touches(
    windows: Float[Array, "#batch rows columns 4"], numbers: Float[Array, "batch numbers 4"]
) -> Bool[Array, "batch rows columns"]:
    window, box = windows[..., None, :], numbers[:, None, None]
    return ((window[..., 2:] >= box[..., :2]) & (window[..., :2] <= box[..., 2:])).all(-1).any(-1)


def false_alarms(
    scores: Float[Array, "batch rows columns"],
    found: Float[Array, "batch rows columns 4"],
    numbers: Float[Array, "batch numbers 4"],
    group: int,
) -> tuple[Int[Array, " groups"], Float[Array, "groups 4"]]:
    """In each group of scenes, the best detection whose window shows none of any number: scene and box."""
    apart = ~touches(reading_window(found), numbers)
    cells = scores[0].size
    best = jnp.where(apart, scores, -jnp.inf).reshape(-1, group * cells).argmax(axis=1)
    groups = jnp.arange(len(best))
    return groups * group + best // cells, found.reshape(len(best), -1, 4)[groups, best]


def shift(key: PRNGKeyArray, box: Float[Array, "batch 4"]) -> Float[Array, "batch 4"]:
    """Boxes as inexact as the detector's."""
    width, height = box[:, 2:3] - box[:, 0:1], box[:, 3:4] - box[:, 1:2]
    errors = jax.random.truncated_normal(key, -2.2, 2.2, box.shape) * np.array([0.17, 0.075, 0.17, 0.075])
    moved = box + errors * jnp.minimum(height, 2.5 * width)
    return jnp.concatenate(
        [moved[:, :2], jnp.maximum(moved[:, 2:], moved[:, :2] + width.clip(max=height) / 2)], 1
    )


def cut(
    pictures: Float[Array, "batch height width"], windows: Float[Array, "batch 4"], size: tuple[int, int]
) -> Float[Array, "batch rows columns"]:
    """Resizes each window as Pillow does, with the picture's edge extended."""

    def weights(axis: int) -> Array:
        low, high, count = windows[:, axis, None], windows[:, 2 + axis, None], size[1 - axis]
        step, length = (high - low) / count, pictures.shape[2 - axis]
        points = (low + (np.arange(count) + 0.5) * step).clip(0.5, length - 0.5)
        tent = jax.nn.relu(1 - abs(points[..., None] - np.arange(length) - 0.5) / step[..., None].clip(1))
        return tent / tent.sum(axis=-1, keepdims=True)

    return jnp.einsum("brh,bhw,bkw->brk", weights(1), pictures, weights(0))
