"""The record of a training run: `metrics.jsonl` and TensorBoard events."""

import json
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util
from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog

from common.runs.folder import Folder
from common.system import devices

HISTORY_FILE = "metrics.jsonl"


def read(run: Folder[Any]) -> list[dict[str, Any]]:
    path = run.path / HISTORY_FILE
    lines = path.read_text().split("\n")[:-1] if path.exists() else []  # a kill may have cut the last line
    return [json.loads(line) for line in lines]


class History:
    """Continues the record after `step`, dropping whatever a killed run logged past its checkpoint."""

    def __init__(self, run: Folder[Any], step: int) -> None:
        kept = [row for row in read(run) if row["step"] <= step]
        run.write(HISTORY_FILE, "".join(json.dumps(row) + "\n" for row in kept).encode())
        self._path = run.path / HISTORY_FILE
        self._started = time.monotonic() - (kept[-1]["seconds"] if kept else 0)
        if devices.is_lead():
            # Not `SummaryWriter`, whose thread dies on a full disk and leaves the training waiting for it.
            (run.path / "tensorboard").mkdir(exist_ok=True)
            self._events = EventsWriter(str(run.path / "tensorboard/events"))
            self._write(step + 1, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, epoch: float, phase: str, split: str, metrics: Mapping[str, Any]) -> None:
        if not devices.is_lead():
            return
        scalars = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
        seconds = round(time.monotonic() - self._started, 2)
        row = {"step": step, "epoch": round(epoch, 4), "seconds": seconds, "phase": phase, "split": split}
        with self._path.open("a") as file:
            file.write(json.dumps(row | scalars) + "\n")
        for name, value in scalars.items():
            self._write(step, summary=summary.scalar(f"{split}/{name}", value))

    def add_weights(self, step: int, params: Mapping[str, Any]) -> None:
        if not devices.is_lead():
            return
        for name, array in traverse_util.flatten_dict(dict(params), sep="/").items():
            values = np.asarray(array).ravel()
            self._write(step, summary=summary.histogram(name, values[:: len(values) // 20_000 + 1], 40))

    def close(self) -> None:
        if devices.is_lead():
            self._events.close()

    def _write(self, step: int, **content: Any) -> None:
        self._events.write_event(Event(wall_time=time.time(), step=step, **content))
        self._events.flush()
