"""Starting from an earlier run."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from captioning.config import Settings
from captioning.text.vocabulary import FIRST_WORD
from common.nn.compute import Variables
from common.runs.folder import Folder
from common.system import devices
from common.system.progress import log

# The settings that decide the weights' shapes and meaning.
ARCHITECTURE = (
    "encoder.name",
    "encoder.options",
    "encoder.grid",
    "model.decoder",
    "model.options",
    "model.cell",
    "model.attention",
    "model.image",
    "model.embedding",
    "model.hidden",
    "model.layers",
    "model.heads",
    "model.tie_embeddings",
    "model.rank",
)
# Their defaults suit the small decoders. Left at those, they follow an adapter's own.
ADAPTER_SETTINGS = ("precision", "batch_size", "data.captions_per_picture", "encoder.views")
EPOCHS = 20
ADAPTER_EPOCHS, ADAPTER_PICTURES = 2, 128  # an adapter trains for at least so many of each


def adopt_architecture(settings: Settings, parent: Folder[Settings]) -> Settings:
    unset = [key for key in ADAPTER_SETTINGS if settings[key] == Settings()[key]]
    keys = [*ARCHITECTURE, *(unset if parent.settings.is_adapter else ())]
    changed = {key: parent.settings[key] for key in keys if settings[key] != parent.settings[key]}
    if "batch_size" in changed:
        changed["batch_size"] += -changed["batch_size"] % jax.device_count()
    if changed:
        log.info("Taken from %s: %s", parent.path, ", ".join(f"{k}={v}" for k, v in changed.items()))
    return settings.updated(changed)


def with_epochs(settings: Settings, pictures: int) -> Settings:
    if settings.epochs:
        return settings
    devices.check_batch_size(settings.batch_size, "batch_size")
    epochs = max(ADAPTER_EPOCHS, round(ADAPTER_PICTURES / pictures)) if settings.is_adapter else EPOCHS
    return settings.updated({"epochs": epochs})


def inherit(fresh: Variables, parent: Variables) -> Variables:
    """The parent's decoder, with rows for the new words."""

    def grow(new: Any, old: Any) -> Any:
        if new.shape == old.shape:
            return old
        # A new word is as likely as it is frequent in the new captions, and is otherwise an average word.
        axis = int(np.argmax(np.subtract(new.shape, old.shape)))
        old, added = jnp.moveaxis(old, axis, 0), jnp.moveaxis(new, axis, 0)[old.shape[axis] :]
        rows = added if new.ndim == 1 else old[FIRST_WORD:].mean(0)[None] + 0.1 * added
        return jnp.moveaxis(jnp.concatenate([old, rows]), 0, axis)

    decoder = {name: value for name, value in parent["params"].items() if name != "encoder"}
    return jax.tree.map(grow, fresh, {**parent, "params": decoder})
