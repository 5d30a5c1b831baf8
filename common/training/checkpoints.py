"""Checkpoints of the training state. This is the only module that knows Orbax."""

from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from common.errors import UserError
from common.system import devices, runtime


def describe_kept(step: int) -> str:
    return f"The checkpoint of step {step} is kept." if step else "No checkpoint had been saved."


class Checkpoints:
    """Keeps the latest checkpoint, and removes the one before only when the new one is whole."""

    def __init__(self, folder: Path) -> None:
        if any("\ud800" <= letter <= "\udfff" for letter in str(folder.absolute())):  # as odd bytes decode
            raise UserError(f"Checkpoints need a UTF-8 path, unlike {str(folder)!a}. Give another --workdir.")
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(folder.absolute(), options=options)

    def latest_step(self) -> int:
        return self._manager.latest_step() or 0

    def save(self, step: int, state: Any) -> None:
        kept = self.latest_step()
        try:
            if step != kept:
                self._manager.save(step, args=ocp.args.StandardSave(state), force=True)
        except (OSError, ValueError) as error:  # TensorStore's failures are ValueErrors
            if runtime.is_lost_peer(error):
                raise
            cause = getattr(error, "strerror", None) or str(error).partition(" [")[0].rpartition(": ")[2]
            raise UserError(
                f"Could not save step {step} in {self._manager.directory} ({cause}). {describe_kept(kept)} "
                "If the disk is full, free some space. Then run again to resume."
            ) from error

    def restore(self, shapes: Any) -> Any:
        """The latest state, on the devices of this process, whichever devices saved it."""
        replicated = devices.sharding(split=False)
        target = jax.tree.map(lambda s: jax.ShapeDtypeStruct(s.shape, s.dtype, sharding=replicated), shapes)
        return self._manager.restore(self.latest_step(), args=ocp.args.StandardRestore(target))

    def close(self) -> None:
        self._manager.close()
