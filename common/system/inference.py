"""Running a compiled function over examples, each exactly once, on all devices."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from common.system import devices
from common.system.parallel import thread_map
from common.system.progress import bar


def apply_padded(function: Callable[[Any], Any], batch: Any, size: int | None = None) -> Any:
    """Applies `function` to NumPy rows on this host's devices, and returns NumPy rows.

    The batch is padded to `size`, or else to a power of two, so that few shapes are compiled.
    """
    count = len(jax.tree.leaves(batch)[0])
    size = size or 1 << (count - 1).bit_length()
    size += -size % jax.local_device_count()
    if size > count:
        batch = jax.tree.map(lambda rows: rows[np.minimum(np.arange(size), count - 1)], batch)
    outputs = function(jax.device_put(batch, devices.sharding(split=True, local=True)))
    return jax.tree.map(lambda rows: rows[:count], jax.device_get(outputs))


def batches_ahead() -> int:
    """A second batch fills the gaps in the first. On several devices, their exchanges could deadlock."""
    return int(jax.local_device_count() == 1)


def map_batches(function: Callable[[Any], Any], batches: Iterable[Any], size: int) -> Any:
    """The joined outputs. Every batch is padded to `size`, so one shape is compiled."""
    outputs = thread_map(lambda batch: apply_padded(function, batch, size), batches, batches_ahead())
    return jax.tree.map(lambda *parts: np.concatenate(parts), *outputs)


def map_rows(
    function: Callable[[Any], Any],
    load: Callable[[Int[np.ndarray, " batch"]], Any],
    rows: Int[np.ndarray, " count"],
    batch_size: int,
    description: str | None = None,
) -> Any:
    """`function(load(rows))`, a batch at a time, on this host."""
    size = min(batch_size, len(rows))
    groups = [rows[start : start + size] for start in range(0, len(rows), size)]
    batches = thread_map(load, groups, ahead=2)
    shown = bar(batches, description, total=len(groups), leave=False) if description else batches
    return map_batches(function, shown, size)


def map_examples(
    function: Callable[[Any], Any],
    load: Callable[[Int[np.ndarray, " batch"]], Any],
    count: int,
    batch_size: int,
    description: str = "Evaluating",
) -> Any:
    """The outputs for examples 0 to `count`, in order. Hosts share the work and all get the result."""
    rows = np.minimum(np.arange(count + -count % jax.process_count()), count - 1)
    outputs = map_rows(function, load, devices.host_share(rows), batch_size, description)
    return jax.tree.map(lambda joined: joined[:count], devices.gather_from_hosts(outputs))
