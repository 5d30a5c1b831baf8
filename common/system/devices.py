"""Devices and hosts. Batches are split along one `data` axis, and everything else is replicated."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from common.errors import UserError
from common.nn.compute import Compute


def describe() -> str:
    kinds = Counter(device.device_kind for device in jax.devices())
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return ", ".join(f"{count} x {kind}" for kind, count in kinds.items()) + hosts


def is_lead() -> bool:
    return jax.process_index() == 0


def is_one_cpu() -> bool:
    """Then regrouping a batch's rows moves nothing between devices."""
    return jax.default_backend() == "cpu" and jax.device_count() == 1


def compute(precision: str) -> Compute:
    """What suits this host's devices."""
    on_cpu = jax.default_backend() == "cpu"
    if precision == "auto":
        precision = "float32" if on_cpu else "bfloat16"
    return Compute(jnp.dtype(precision).type, "cpu" if on_cpu else "xla")


@cache
def sharding(*, split: bool, local: bool = False) -> NamedSharding:
    """Rows split over the devices, or a copy on each; of this host, or of all hosts."""
    # By host, so that each holds the rows that `host_share` gives it. A TPU pod lists its chips by position.
    by_host = sorted(jax.local_devices() if local else jax.devices(), key=lambda device: device.process_index)
    mesh = Mesh(np.array(by_host), ("data",))
    return NamedSharding(mesh, PartitionSpec("data") if split else PartitionSpec())


def replicate_locally(tree: Any) -> Any:
    """A copy on each of this host's devices, for evaluation and prediction."""
    return jax.device_put(jax.device_get(tree), sharding(split=False, local=True))


def check_batch_size(batch_size: int, setting: str) -> None:
    count = jax.device_count()
    if batch_size % count:
        raise UserError(
            f"A batch of {batch_size} cannot be shared evenly among {count} devices. "
            f"Set config.{setting} to a multiple of {count}, such as {batch_size + -batch_size % count}."
        )


def host_share(rows: np.ndarray) -> np.ndarray:
    """This host's part of a global batch."""
    return np.split(rows, jax.process_count())[jax.process_index()]


def to_global_batch(share: Any) -> Any:
    """Puts this host's part of a batch on its devices, as its part of global arrays.

    A small set's batch may have too few rows to split. Every device then computes all of them.
    """
    divides = len(jax.tree.leaves(share)[0]) % jax.local_device_count() == 0
    return jax.make_array_from_process_local_data(sharding(split=divides), share)


def from_global_batch(array: jax.Array) -> np.ndarray:
    """This host's rows of a global array."""
    if jax.process_count() == 1:
        return np.asarray(array)
    split = jax.device_put(array, sharding(split=True))
    shards = sorted(split.addressable_shards, key=lambda shard: shard.index[0].start or 0)
    return np.concatenate(jax.device_get([shard.data for shard in shards]))


def gather_from_hosts(tree: Any) -> Any:
    """Joins each host's equally shaped NumPy arrays along their first axis."""
    return multihost_utils.process_allgather(tree, tiled=True) if jax.process_count() > 1 else tree


def gather_lists(items: Sequence[Any]) -> list[Any]:
    """Joins each host's JSON-like items."""
    if jax.process_count() == 1:
        return list(items)
    text = json.dumps(items).encode()
    longest = gather_from_hosts(np.array([len(text)], np.int32)).max()
    texts = gather_from_hosts(np.frombuffer(text.ljust(longest), np.uint8)[None])
    return [item for row in texts for item in json.loads(row.tobytes())]


def from_lead(tree: Any) -> Any:
    """The first host's NumPy arrays. The others give arrays of the same shapes."""
    return multihost_utils.broadcast_one_to_all(tree) if jax.process_count() > 1 else tree


def wait_for_all_hosts(name: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)
