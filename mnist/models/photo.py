"""A network that finds the digit in a small view of a picture, cuts it out, and reads the close-up."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from common.nn.compute import PLAIN, Compute
from common.nn.convolution import Maps
from common.nn.layers import BatchNorm, Conv
from mnist.data import resampling
from mnist.data.framing import CLOSE_UP, MARGIN, NO_DIGIT, VIEW
from mnist.models.networks import Pictures

GRID = VIEW // 8  # of the finder's cells
QUIETEST = 0.002  # a contrast below this is not amplified further
TYPICAL_SIZE = 0.3
SURROUNDINGS = 3  # the side of the finder's second view, in digits
RIVAL = 0.15  # with this share of the finder's heat elsewhere, there is a second character

Mask = Bool[Array, "_batch close close"]


class Proposals(NamedTuple):
    """Each cell's guess. Places and sizes are shares of the picture."""

    heat: Float[Array, "batch cells"]  # logits of which cell holds the digit
    centres: Float[Array, "batch cells 2"]
    log_sizes: Float[Array, "batch cells"]
    light: Float[Array, "batch cells"]  # the logit that the ink is lighter than the paper
    has_one: Float[Array, " batch"]  # the logit that the picture shows one character


class Sighting(NamedTuple):
    scores: Float[Array, "batch 11"]  # log-probabilities of the digits, and of there being none
    boxes: Float[Array, "batch 3"]  # centre (y, x) and size
    is_light: Bool[Array, " batch"]
    has_one: Bool[Array, " batch"]
    strokes: Float[Array, "batch side side"]  # the close-up's character alone, in MNIST's pen
    ink: Float[Array, "batch side side"]  # the close-up itself, from 0 for paper to 1


class Layer(nn.Module):
    channels: int
    kernel: int
    stride: int
    compute: Compute

    @nn.compact
    def __call__(self, x: Maps, training: bool) -> Maps:
        x = Conv(self.channels, self.kernel, self.stride, use_bias=False, compute=self.compute)(x)
        return nn.relu(BatchNorm(not training, momentum=0.9, dtype=self.compute.dtype)(x))


class Finder(nn.Module):
    width: int
    compute: Compute

    @nn.compact
    def __call__(self, views: Pictures, training: bool = False) -> Proposals:
        def layer(x: Maps, channels: float, kernel: int = 3, stride: int = 1) -> Maps:
            return Layer(int(channels * self.width), kernel, stride, self.compute)(x, training)

        x = layer(layer(_fold(_contrasts(views), 4), 1, kernel=1), 1, kernel=2)
        fine = layer(layer(x, 1.5, stride=2), 1.5)
        coarse = layer(layer(fine, 2, stride=2), 2)
        whole = jnp.concatenate([coarse.reshape(-1, 16, 2 * self.width).max(1), coarse.mean((1, 2))], -1)
        whole = nn.relu(nn.Dense(2 * self.width)(whole))
        context = nn.Dense(8 * self.width)(coarse + whole[:, None, None])
        x = layer(jnp.concatenate([fine, _unfold(context, 2)], -1), 2, kernel=1)
        cells = nn.Dense(5, kernel_init=nn.initializers.zeros)(x).reshape(-1, GRID**2, 5)
        log_sizes = cells[..., 3] + np.log(TYPICAL_SIZE).item()
        centres = cell_centres()[None] + cells[..., 1:3] / GRID
        has_one = nn.Dense(1, kernel_init=nn.initializers.zeros)(whole)[:, 0]
        return Proposals(cells[..., 0], centres, log_sizes, cells[..., 4], has_one)


class Reader(nn.Module):
    width: int
    compute: Compute

    @nn.compact
    def __call__(self, close_ups: Pictures, inside: Mask, training: bool = False) -> tuple[Array, Array]:
        """Logits of the classes and of the strokes. The ink must be light."""

        def layer(x: Maps, channels: int, kernel: int = 3, stride: int = 1) -> Maps:
            return Layer(channels * self.width, kernel, stride, self.compute)(x, training)

        x = _levelled(close_ups) * inside
        fine = layer(layer(_fold(x[..., None], 2), 1), 1)
        medium = layer(layer(fine, 2, stride=2), 2)
        coarse = layer(layer(medium, 4, stride=2), 4)
        head = nn.Dense(NO_DIGIT + 1, kernel_init=nn.initializers.zeros)
        classes = head(coarse.reshape(-1, 16 * 4 * self.width))
        x = nn.relu(nn.Dense(16)(fine) + _unfold(nn.Dense(64)(medium), 2))
        return classes, _unfold(nn.Dense(4)(x), 2)[..., 0]


class PhotoNetwork(nn.Module):
    """Takes square pictures whose side is a multiple of `VIEW`."""

    width: int
    compute: Compute = PLAIN

    def setup(self) -> None:
        self.finder, self.reader = Finder(self.width, self.compute), Reader(self.width, self.compute)

    def __call__(self, pictures: Pictures) -> Float[Array, "batch 11"]:
        return self.look(pictures).scores

    def look(self, pictures: Pictures) -> Sighting:
        found = self.finder(view(pictures))
        centres, sizes, _ = _vote(found)
        # The finder looks again from closer, where a small or fine digit shows all its strokes.
        sides = (SURROUNDINGS * sizes).clip(max=1)
        middles = centres.clip(sides[:, None] / 2, 1 - sides[:, None] / 2)
        centres, sizes, is_light = _vote(self.finder(cut(pictures, middles, sides, VIEW)[0]))
        centres, sizes = middles + (centres - 0.5) * sides[:, None], sizes * sides
        close_ups, inside = cut(pictures, centres, MARGIN * sizes)
        close_ups = jnp.where(is_light[:, None, None], close_ups, -close_ups)
        logits, strokes = self.reader(close_ups, inside)
        # `has_one` learns only from characters that stand together. Those far apart split the heat.
        is_elsewhere = jnp.abs(found.centres - centres[:, None]).max(-1) > 0.6 * sizes[:, None]
        is_as_large = found.log_sizes > jnp.log(0.6 * sizes)[:, None]  # unlike a blot
        rivalry = (jax.nn.softmax(found.heat) * is_elsewhere * is_as_large).sum(1)
        has_one = jnp.minimum(found.has_one, 100 * (RIVAL - rivalry))
        read = jax.nn.log_softmax(logits) + jax.nn.log_sigmoid(has_one)[:, None]
        none = jnp.logaddexp(read[:, NO_DIGIT], jax.nn.log_sigmoid(-has_one))
        scores = jnp.concatenate([read[:, :NO_DIGIT], none[:, None]], 1)
        boxes = jnp.concatenate([centres, sizes[:, None]], 1)
        return Sighting(
            scores, boxes, is_light, has_one > 0, jax.nn.sigmoid(strokes) * inside, _levelled(close_ups)
        )

    def practise(
        self, views: Pictures, close_ups: Float[Array, "more close close"], inside: Mask
    ) -> tuple[Proposals, Array, Array]:
        """In training, each part has pictures of its own."""
        return self.finder(views, True), *self.reader(close_ups, inside, True)


def _vote(found: Proposals) -> tuple[Float[Array, "batch 2"], Float[Array, " batch"], Bool[Array, " batch"]]:
    """Centres, sizes and polarities by the best cell and its neighbours, whatever a second peak says."""
    gaps = np.abs(cell_centres()[:, None] - cell_centres()[None]).max(-1)
    is_best = (found.heat == found.heat.max(1, keepdims=True)).astype(jnp.float32)
    votes = jax.nn.softmax(found.heat) * (is_best @ (gaps < 1.5 / GRID).astype(np.float32))
    votes /= votes.sum(1, keepdims=True)
    sizes = jnp.exp((votes * found.log_sizes).sum(1))
    return (votes[..., None] * found.centres).sum(1), sizes, (votes * found.light).sum(1) > 0


def cell_centres() -> Float[np.ndarray, "cells 2"]:
    return (np.indices((GRID, GRID), np.float32).reshape(2, -1).T + 0.5) / GRID


def view(pictures: Float[Any, "batch side side"]) -> Float[Any, "batch view view"]:
    side = pictures.shape[1]
    columns = np.eye(VIEW, dtype=np.float32).repeat(side // VIEW, 0) * (VIEW / side) ** 2
    rows = sum(pictures[:, first :: side // VIEW] for first in range(side // VIEW))
    return rows @ columns


def cut(
    pictures: Float[Any, "batch side side"],
    centres: Float[Any, "batch 2"],
    sides: Float[Any, " batch"],
    pixels: int = CLOSE_UP,
) -> tuple[Float[Any, "batch close close"], Bool[Any, "batch close close"]]:
    """Square close-ups, and which of their pixels lie within the picture. Takes NumPy's arrays too."""
    length = pictures.shape[1]
    y, x = (centres[:, axis, None] + sides[:, None] * resampling.steps(pixels) for axis in (0, 1))
    rows, columns = (resampling.weights(length * at, length * sides / pixels, length) for at in (y, x))
    inside = (abs(y - 0.5) < 0.5)[:, :, None] & (abs(x - 0.5) < 0.5)[:, None]
    return rows @ pictures @ columns.mT, inside


def _levelled(close_ups: Pictures) -> Pictures:
    """From 0 for paper to 1 for ink, as they are in the middle, which a dark table seldom reaches."""
    middle = close_ups[:, CLOSE_UP // 5 : -(CLOSE_UP // 5), CLOSE_UP // 5 : -(CLOSE_UP // 5)]
    paper, ink = middle.min((1, 2), keepdims=True), middle.max((1, 2), keepdims=True)
    return ((close_ups - paper) / (ink - paper + QUIETEST)).clip(-0.3, 1.3)


def _contrasts(views: Pictures) -> Maps:
    """The picture, and its detail against the local contrast, which shows faint ink beside a dark table."""
    gaps = np.arange(VIEW)[:, None] - np.arange(VIEW)
    bell = np.exp(-((gaps / 2.5) ** 2), dtype=np.float32)
    bell /= bell.sum(0)

    def blur(planes: Pictures) -> Pictures:
        return ((planes @ bell).mT @ bell).mT

    spread = views.max((1, 2), keepdims=True) - views.min((1, 2), keepdims=True)
    views = (views - views.mean((1, 2), keepdims=True)) / (spread + QUIETEST)
    detail = views - blur(views)
    detail /= blur(jnp.abs(detail)) + 0.015
    return jnp.stack([3 * views, detail, jnp.abs(detail)], -1)


def _fold(x: Maps, block: int) -> Maps:
    """Each block of pixels becomes one pixel's channels."""
    _, side, _, channels = x.shape
    blocks = x.reshape(-1, side // block, block, side // block, block * channels).swapaxes(2, 3)
    return blocks.reshape(-1, side // block, side // block, block**2 * channels)


def _unfold(x: Maps, block: int) -> Maps:
    _, side, _, channels = x.shape
    blocks = x.reshape(-1, side, side, block, channels // block).swapaxes(2, 3)
    return blocks.reshape(-1, side * block, side * block, channels // block**2)
