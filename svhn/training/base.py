"""What a kind of model hands to the training loop."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import PRNGKeyArray

from common.data.batches import Batch, Plan
from common.nn.compute import Variables
from common.system import devices
from common.training.step import Loss
from svhn.data.photos import Photos, Rows


class Recipe(NamedTuple):
    initialize: Callable[[PRNGKeyArray], Variables]
    loss: Loss
    load: Callable[[int], Batch]


class Mixture:
    """The training photos' numbers, then generated ones. An epoch takes all the former and some of these."""

    def __init__(self, real: Photos, pool: Photos, share: float, batch_size: int, seed: int) -> None:
        real = real.once_per_number()
        self.real, self.photos = real, real + pool
        self.plan = Plan(round(len(real) / (1 - share)), batch_size, seed)

    def rows(self, step: int) -> Rows:
        """This host's rows of `photos`."""
        rows = self.plan.rows(step)
        if len(self.photos) > len(self.real):
            drawn = self.plan.random(step).integers(len(self.real), len(self.photos), len(rows))
            rows = np.where(rows < len(self.real), rows, drawn)
        return devices.host_share(rows)
