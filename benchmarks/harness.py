"""Runs the sides of a row in turn, and compares their times."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import jax
import numpy as np

from benchmarks.worker import Facts
from common.errors import UserError

PATIENCE_SECONDS = 30  # a side that has worked this long is not run again, unless it has only compiled
SLOW_SECONDS = 55  # a first round this long is the only one


class Contestant:
    def __init__(self, python: str, words: Sequence[str], compiled: Path) -> None:
        self.name, self.rounds, self.busy = words[0], list[Facts](), 0.0
        start = time.perf_counter()
        self.process = subprocess.Popen(
            [python, "-m", "benchmarks.worker", *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(compiled)},
        )
        self._reply()
        self.start_seconds = time.perf_counter() - start

    def wants_another_round(self) -> bool:
        return self.busy < (SLOW_SECONDS if len(self.rounds) < 2 else PATIENCE_SECONDS)

    def work(self) -> None:
        time.sleep(0.3)  # until the other side's threads stop spinning
        start = time.perf_counter()
        print(file=self.process.stdin, flush=True)
        self.rounds.append(self._reply())
        self.busy += time.perf_counter() - start

    def summary(self) -> Facts:
        first, *later = (each["seconds"] for each in self.rounds)
        times = {"seconds": statistics.median(later or [first]), "first_seconds": first}
        return self.rounds[-1] | times | {"start_seconds": self.start_seconds, "rounds": len(self.rounds)}

    def _reply(self) -> Facts:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise UserError(f"{self.name} stopped, as shown above.")
        return json.loads(line)


def compare(sides: Mapping[str, tuple[str, Sequence[str]]], compiled: Path, rounds: int) -> dict[str, Facts]:
    """A side is a Python and the worker's arguments. Ours is the first, and `compiled` starts empty."""
    with ExitStack() as stack:
        running = {}
        for name, (python, words) in sides.items():
            running[name] = Contestant(python, words, compiled)
            stack.enter_context(running[name].process)
        for _ in range(1 + rounds):
            for contestant in filter(Contestant.wants_another_round, running.values()):
                contestant.work()
    ours, *peers = results = [contestant.summary() for contestant in running.values()]
    for peer in peers if ours.get("reached", True) else ():
        peer["our_speedup"] = peer["seconds"] / ours["seconds"]
        peer["our_first_speedup"] = peer["seconds"] / ours["first_seconds"]
    if flop := next((side.pop("flop") for side in results if "flop" in side), None):
        rate = matrix_product_rate()
        for side in results:
            side["share_of_product_rate"] = flop / side["seconds"] / rate
        ours["product_gigaflops"] = rate / 1e9
    return dict(zip(running, results, strict=True))


def matrix_product_rate(size: int = 2048) -> float:
    """The best that NumPy or JAX does here in float32, in floating-point operations a second."""
    matrix, times = np.ones((size, size), np.float32), []
    for factor in (jax.device_put(matrix), matrix):
        for _ in range(8):
            start = time.perf_counter()
            jax.block_until_ready(factor @ factor)
            times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)
