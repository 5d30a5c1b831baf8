"""Which examples make up each training step, and the pipeline that loads them ahead of time.

A batch is a function of the seed and the step. A checkpoint therefore needs no iterator state, and a run
can resume on any number of devices or hosts.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import grain
import jax
import numpy as np
from jaxtyping import Int

from common.errors import UserError
from common.system import devices
from common.system.parallel import thread_count
from common.system.progress import log

FEWEST_STEPS = 4  # in an epoch: a small set gets a smaller batch, or it would hardly be trained on
SMALLEST_BATCH = 8

Batch = Any  # a pytree of arrays that share their first axis


class Plan:
    """Each epoch is a fresh shuffle in full batches; the few examples left over differ every time.

    Given `lengths`, a batch holds examples of similar length and is padded to one of `buckets` sizes.
    """

    def __init__(
        self,
        count: int,
        batch_size: int,
        seed: int,
        lengths: Int[np.ndarray, " count"] | None = None,
        buckets: int = 1,
    ) -> None:
        fitting = max((1 << count.bit_length() - 1) // FEWEST_STEPS, SMALLEST_BATCH)
        if count < FEWEST_STEPS * batch_size and fitting < batch_size:
            batch_size = fitting
            log.info("There are only %d training examples, so the batch size is %d", count, batch_size)
        if jax.process_count() > 1 and batch_size % jax.device_count():
            raise UserError(
                f"With {count} examples a batch has {batch_size}, which {jax.device_count()} devices "
                "on several hosts cannot share. Train so small a set in one process."
            )
        self.count, self.batch_size, self.seed = count, batch_size, seed
        self.steps_per_epoch = max(count // batch_size, 1)
        self._padded_lengths = np.zeros(count, int) if lengths is None else _round_up(lengths, buckets)
        self._epoch = lru_cache(maxsize=2)(self._shuffle)

    def steps(self, epochs: float) -> int:
        return max(round(epochs * self.steps_per_epoch), 1)

    def rows(self, step: int) -> Int[np.ndarray, " batch"]:
        """The global batch. A host loads `devices.host_share` of it."""
        epoch, position = divmod(step, self.steps_per_epoch)
        return self._epoch(epoch)[position]

    def padded_length(self, step: int) -> int:
        return int(self._padded_lengths[self.rows(step)].max())

    def random(self, step: int) -> np.random.Generator:
        """For choices made on the host. Draw for the global batch, then take this host's share."""
        return np.random.default_rng([self.seed, 1, step])

    def _shuffle(self, epoch: int) -> Int[np.ndarray, "steps batch"]:
        random = np.random.default_rng([self.seed, 0, epoch])
        rows = np.resize(random.permutation(self.count), self.steps_per_epoch * self.batch_size)
        rows = rows[np.argsort(self._padded_lengths[rows], kind="stable")]
        return random.permutation(rows.reshape(self.steps_per_epoch, self.batch_size))


def _round_up(lengths: Int[np.ndarray, " count"], buckets: int) -> Int[np.ndarray, " count"]:
    limits = np.quantile(lengths, np.arange(1, buckets + 1) / buckets, method="higher")
    return limits[np.searchsorted(limits, lengths)]


@contextmanager
def prefetch(load: Callable[[int], Batch], start: int, stop: int) -> Iterator[Iterator[Batch]]:
    """The batches of steps `start` to `stop`, already on the devices."""
    threads = max(thread_count() // 2, 1)  # the other cores are busy with the step itself
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads + 1)
    steps = grain.MapDataset.range(start, stop)
    iterator = iter(steps.map(load).map(devices.to_global_batch).to_iter_dataset(options))
    try:
        yield iterator
    finally:
        iterator.close()
