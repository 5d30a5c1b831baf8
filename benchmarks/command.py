"""A command's time and peak memory.

A child's peak starts at its parent's size, so the command is started by a small process: this file.
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Any


def measure(
    python_module: str, *flags: Any, environment: Mapping[str, str] | None = None
) -> tuple[dict, str]:
    """The `seconds` and `peak_megabytes`, and what the command printed."""
    words = [sys.executable, "-I", __file__, sys.executable, "-m", python_module, *map(str, flags)]
    output, _, cost = subprocess.check_output(words, env=environment, text=True).rpartition("\0")
    return json.loads(cost), output


if __name__ == "__main__":
    start = time.perf_counter()
    subprocess.run(sys.argv[1:], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 // 10**6
    print("\0" + json.dumps({"seconds": time.perf_counter() - start, "peak_megabytes": peak}))
