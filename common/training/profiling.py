"""A trace of a few training steps, for XProf or Perfetto."""

from pathlib import Path
from typing import Any

import jax

from common.system import devices
from common.system.progress import log

WARM_UP_STEPS = 10  # most compilation is over by then


class Profiler:
    """Traces `steps` steps once, on the first host. With 0 it does nothing."""

    def __init__(self, folder: Path, steps: int) -> None:
        self._folder, self._steps = folder, steps if devices.is_lead() else 0
        self._seen, self._is_tracing = 0, False

    def after_step(self, outputs: Any) -> None:
        self._seen += 1
        if self._steps and self._seen in (WARM_UP_STEPS, WARM_UP_STEPS + self._steps):
            jax.block_until_ready(outputs)
            if self._is_tracing:
                self.close()
            else:
                jax.profiler.start_trace(self._folder, create_perfetto_trace=True)
                self._is_tracing = True

    def close(self) -> None:
        if self._is_tracing:
            self._is_tracing = False
            jax.profiler.stop_trace()
            log.info("Profile: %s", self._folder)
