"""Reads a PyTorch checkpoint's layers in Flax's layout."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from jaxtyping import Float

Params = dict[str, Any]


class Checkpoint:
    """Hands out each tensor once, so that what an architecture did not use can be seen in `unread`."""

    def __init__(self, names: Iterable[str], read: Callable[[str], np.ndarray]) -> None:
        self.unread = set(names)
        self._read = read
        self._stored_names: dict[str, str] = {}

    def __contains__(self, layer: str) -> bool:
        return f"{layer}.weight" in self.unread

    def take(self, name: str) -> Float[np.ndarray, "..."]:
        return self._stored(name).astype(np.float32, copy=False)

    def discard(self, *prefixes: str) -> None:
        self.unread = {name for name in self.unread if not name.startswith(prefixes)}

    def drop_prefix(self, *prefixes: str) -> None:
        """Drops the prefix that a model's names have when it was saved as part of a larger one."""
        for prefix in prefixes:
            self._stored_names |= {
                name.removeprefix(prefix): self._stored_names.get(name, name) for name in self.unread
            }
            self.unread = {name.removeprefix(prefix) for name in self.unread}

    def matrix(self, layer: str) -> Float[np.ndarray, "inputs outputs"]:
        """Of a linear layer, or of a convolution that covers its whole input."""
        weight = self.take(f"{layer}.weight")
        return weight.reshape(len(weight), -1).T

    def dense(self, layer: str) -> Params:
        return {"kernel": self.matrix(layer), "bias": self.take(f"{layer}.bias")}

    def conv(self, layer: str) -> Params:
        return {"kernel": self._kernel(layer), "bias": self.take(f"{layer}.bias")}

    def layer_norm(self, layer: str) -> Params:
        return {"scale": self.take(f"{layer}.weight"), "bias": self.take(f"{layer}.bias")}

    def conv_with_batch_norm(self, conv: str, norm: str, epsilon: float = 1e-5) -> Params:
        """One convolution that does the work of both: a frozen batch norm only scales and shifts."""
        scale = self.take(f"{norm}.weight") / np.sqrt(self.take(f"{norm}.running_var") + epsilon)
        bias = self.take(f"{norm}.bias") - scale * self.take(f"{norm}.running_mean")
        self.discard(f"{norm}.num_batches_tracked")
        return {"kernel": self._kernel(conv) * scale, "bias": bias}

    def _kernel(self, layer: str) -> Float[np.ndarray, "height width inputs outputs"]:
        return self.take(f"{layer}.weight").transpose(2, 3, 1, 0)

    def _stored(self, name: str) -> np.ndarray:
        self.unread.remove(name)
        return self._read(self._stored_names.get(name, name))


class StoredPrecision(Checkpoint):
    """For weights that never learn: matrices stay in half precision if they came so."""

    def matrix(self, layer: str) -> Float[np.ndarray, "inputs outputs"]:
        return self._stored(f"{layer}.weight").T
