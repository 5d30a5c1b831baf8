"""The record of a training run: `metrics.jsonl` and TensorBoard events."""

import json
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util
from tensorboardX import SummaryWriter

from common import devices
from common.run import Run

HISTORY_FILE = "metrics.jsonl"


def read(run: Run) -> list[dict[str, Any]]:
    path = run.folder / HISTORY_FILE
    lines = path.read_text().split("\n")[:-1] if path.exists() else []  # a kill may have cut the last line
    return [json.loads(line) for line in lines]


class History:
    """Continues the record after `step`, dropping whatever a killed run logged past its checkpoint."""

    def __init__(self, run: Run, step: int) -> None:
        kept = [row for row in read(run) if row["step"] <= step]
        run.write(HISTORY_FILE, "".join(json.dumps(row) + "\n" for row in kept).encode())
        self._path = run.folder / HISTORY_FILE
        self._started = time.monotonic() - (kept[-1]["seconds"] if kept else 0)
        self._events = SummaryWriter(
            str(run.folder / "tensorboard"), purge_step=step + 1, write_to_disk=devices.is_lead()
        )

    def add(self, step: int, epoch: float, phase: str, split: str, metrics: Mapping[str, Any]) -> None:
        scalars = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
        seconds = round(time.monotonic() - self._started, 2)
        row = {"step": step, "epoch": round(epoch, 4), "seconds": seconds, "phase": phase, "split": split}
        if devices.is_lead():
            with self._path.open("a") as file:
                file.write(json.dumps(row | scalars) + "\n")
        for name, value in scalars.items():
            self._events.add_scalar(f"{split}/{name}", value, step)

    def add_weights(self, step: int, params: Mapping[str, Any]) -> None:
        if not devices.is_lead():
            return
        for name, array in traverse_util.flatten_dict(dict(params), sep="/").items():
            values = np.asarray(array).ravel()
            self._events.add_histogram(name, values[:: len(values) // 20_000 + 1], step, bins=40)

    def close(self) -> None:
        self._events.close()
