"""Training the crop reader: each step cuts shifted, turned and retoned crops from stored surroundings."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt8
from PIL import Image

from common.data.batches import Batch
from common.nn.compute import Variables
from common.training.step import Aux
from svhn.data import boxes
from svhn.data.photos import Photo
from svhn.models import decoding
from svhn.models.readers.crops import CropReader
from svhn.training import columns, warp
from svhn.training.base import Mixture, Recipe

# Each side of a crop lies this far outside the box, as a share of the box's size.
MARGINS = (-0.03, 0.3)
STORED_MARGIN = 0.35


def recipe(reader: CropReader, mixture: Mixture) -> Recipe:
    stored_size = (reader.size[1] * 3 // 2, reader.size[0] * 3 // 2)
    slots = reader.max_digits + columns.SPARE_DIGITS

    def convert(photo: Photo) -> dict[str, Any]:
        picture = photo.decode().convert("L")
        region = np.array(boxes.pixels_within(boxes.grow(photo.box, STORED_MARGIN), picture.size))
        scale = stored_size / (region[2:] - region[:2])
        return {
            "surroundings": np.asarray(picture.resize(stored_size, Image.Resampling.BICUBIC, tuple(region))),
            "box": ((photo.box - np.tile(region[:2], 2)) * np.tile(scale, 2)).astype(np.float32),
            "digits": decoding.encode([photo.number], slots)[0],
        }

    gather = mixture.photos.arrays(["grey surroundings", stored_size, STORED_MARGIN, slots], convert)
    return Recipe(
        lambda key: dict(reader.network.init(key, jnp.zeros((1, *reader.size)))),
        partial(loss, reader.network, reader.size),
        lambda step: gather(mixture.rows(step)),
    )


def cut(
    key: PRNGKeyArray,
    surroundings: UInt8[Array, "batch height width"],
    box: Float[Array, "batch 4"],
    size: tuple[int, int],
) -> Float[Array, "batch rows columns"]:
    margin_key, grid_key = jax.random.split(key)
    margins = jax.random.uniform(margin_key, box.shape, minval=MARGINS[0], maxval=MARGINS[1])
    extent = box[:, 2:] - box[:, :2]
    # Like a real crop, the window stops at the photo's edge.
    low = jnp.maximum(box[:, :2] - margins[:, :2] * extent, 0)[:, None, None]
    high = jnp.minimum(box[:, 2:] + margins[:, 2:] * extent, np.array(surroundings.shape[2:0:-1]))[
        :, None, None
    ]
    grid = warp.random_grid(grid_key, len(box), size, turn=0.12, shear=0.1, elastic=0.035)
    return warp.sample(surroundings, low + (grid + 1) / 2 * (high - low))


def loss(
    network: nn.Module, size: tuple[int, int], variables: Variables, batch: Batch, key: PRNGKeyArray
) -> tuple[Array, Aux]:
    cut_key, tone_key, degrade_key, dropout_key = jax.random.split(key, 4)
    crops = cut(cut_key, batch["surroundings"], batch["box"], size)
    crops = columns.degrade(degrade_key, columns.retone(tone_key, crops))
    logits, updates = network.apply(
        variables, crops, train=True, rngs={"dropout": dropout_key}, mutable="batch_stats"
    )
    return columns.ctc_loss(logits, batch["digits"]), Aux({}, dict(updates))
