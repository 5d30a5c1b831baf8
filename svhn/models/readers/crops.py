"""Readers that take the picture as the number's crop."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import UInt8
from PIL import Image

from common.data import images
from common.nn.compute import Variables
from svhn.models import decoding
from svhn.models.readers.base import Reading, in_batches, log_odds, read_views


class CropReader:
    """Runs a `ColumnReader`."""

    takes_crops = True
    batch_size = 16

    def __init__(self, network: nn.Module, size: tuple[int, int], max_digits: int) -> None:
        self.network, self.size, self.max_digits = network, size, max_digits
        self._compiled = jax.jit(self._probabilities)

    def prepare(self, image: images.Source) -> UInt8[np.ndarray, "height width"]:
        picture = images.load(image, at_least=4 * max(self.size)).image
        return np.asarray(picture.convert("L").resize(self.size[::-1], Image.Resampling.BILINEAR))

    def read(self, variables: Variables, inputs: Sequence[np.ndarray]) -> list[list[Reading]]:
        outputs = in_batches(partial(self._compiled, variables), inputs, self.batch_size)
        best = (decoding.most_probable(readings, self.max_digits) for readings in self._decode(outputs))
        return [[Reading(number, (log_odds(probability),))] if number else [] for number, probability in best]

    def _probabilities(self, variables: Variables, crops: jax.Array) -> Any:
        return read_views(self.network, variables, crops)

    def _decode(self, outputs: Any) -> list[decoding.Readings]:
        return [decoding.from_views(views) for views in outputs]


class ReportReader(CropReader):
    """Runs `SixHeads`."""

    batch_size = 64

    def _probabilities(self, variables: Variables, crops: jax.Array) -> Any:
        return jax.tree.map(nn.softmax, self.network.apply(variables, crops))

    def _decode(self, outputs: Any) -> list[decoding.Readings]:
        return list(map(decoding.from_slots, *outputs))
