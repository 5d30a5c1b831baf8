"""From a picture to the pixels that the encoder sees."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, UInt8
from PIL.Image import Resampling

from common.data import images


class Framing(Protocol):
    """How an encoder wants its pictures: squashed to `resize` pixels square, then cropped to `crop`."""

    @property
    def resize(self) -> int: ...
    @property
    def crop(self) -> int: ...
    @property
    def resample(self) -> Resampling: ...


class Encoding(NamedTuple):
    """A frozen encoder, as the feature cache sees it."""

    name: str
    key: tuple[Any, ...]  # JSON-like: the weights' fingerprint, then all that affects features but `grid`
    framing: Framing
    grid: int
    encode: Callable[[Any, Any], dict[str, Any]]  # from `params` and pixels to half-precision features
    params: Any


def squash(source: images.Source, side: int, spec: Framing) -> images.Picture:
    # Decoding at twice the size that is needed leaves the resampling filter its say.
    picture = images.load(source, at_least=2 * side)
    return picture._replace(image=picture.image.resize((side, side), spec.resample))


def pixels(source: images.Source, side: int, spec: Framing) -> UInt8[np.ndarray, "side side 3"]:
    """At the side `spec.crop`, this is the plain view, which evaluation and prediction use."""
    return np.asarray(squash(source, side, spec).image)


def crop_and_flip(
    pixels: UInt8[np.ndarray, "side side 3"], crop: int, draws: Float[np.ndarray, " 3"]
) -> UInt8[np.ndarray, "crop crop 3"]:
    """`draws` are uniform in [0, 1): the top, the left, and whether to flip."""
    top, left = (draws[:2] * (len(pixels) - crop + 1)).astype(int)
    return pixels[top : top + crop, left : left + crop][:, :: -1 if draws[2] < 0.5 else 1]


def view_draws(seed: int, view: int, count: int) -> Float[np.ndarray, "count 3"]:
    """A fixed view of each picture. Successive views alternate the flip, so two views show both sides."""
    draws = np.random.default_rng([seed, 1, view]).random((count, 3))
    draws[:, 2] = (np.random.default_rng([seed, 0]).random(count) + view / 2) % 1
    return draws
