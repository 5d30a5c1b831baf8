"""One side of a comparison, in a process of its own. It needs only the standard library, as peers do.

A side is a function of the folder that holds the row's inputs. It sets up, and returns the work to time.
The work returns facts to show. `seconds` and `peak_megabytes` stand in for those of this process, `flop`
counts a plain implementation's arithmetic, and `reached` says whether a goal was met.
"""

import json
import os
import pkgutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common.system.allocator import reuse_freed_memory

Facts = dict[str, Any]
Work = Callable[[], Facts]


def peak_megabytes() -> int:
    """From Linux's own record: `getrusage` would count the parent's memory too."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 // 10**6


def main(function: str, inputs: str, *options: str) -> None:
    """Answers each line of standard input with a round of work."""
    reuse_freed_memory()  # our commands do this, so the peers get it too
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    work = pkgutil.resolve_name(function)(Path(inputs), *options)
    print("{}", file=replies)
    for _ in sys.stdin:
        start = time.perf_counter()
        facts = work()
        measured = {"seconds": time.perf_counter() - start, "peak_megabytes": peak_megabytes()}
        print(json.dumps(measured | facts, default=float), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
