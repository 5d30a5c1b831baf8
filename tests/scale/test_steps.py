"""What the loop costs between log steps."""

import logging
import re
from collections import Counter

import jax
import numpy as np
import pytest
from jax._src.array import ArrayImpl

from common.training import loop
from tests.scale.cases import CASES, train_here

pytestmark = pytest.mark.usefixtures("unoptimised")

EVERY = 5
LONGER = {
    "captioning": {"epochs": 3, "data.buckets": 4, "data.max_words": 20, "self_critical.epochs": 1},
    "svhn": {"epochs": 2, "validations": 1},
    "mnist": {"epochs": 3},
}


@pytest.mark.parametrize("task", CASES)
def test_steps_compile_a_few_times_and_transfer_nothing_until_logged(
    task, tmp_path, monkeypatch, caplog, request
):
    done, transfers, compile_step = [], set(), loop.compile_step

    def counting(*arguments):
        train_step = compile_step(*arguments)

        def watched_step(*arguments):
            state, scalars = train_step(*arguments)
            done.append(1)
            return state, {name: Watched(value) for name, value in scalars.items()}

        return watched_step

    class Watched:
        """A step's result, which can be waited for, and otherwise only be read through NumPy."""

        def __init__(self, array):
            self.array, self.block_until_ready = array, array.block_until_ready

        def __array__(self, *_, **__):
            transfers.add(len(done))
            return np.asarray(self.array)

    # JAX's transfer guard ignores the CPU, so this watches the property that copies an array to the host.
    value = ArrayImpl._value
    monkeypatch.setattr(ArrayImpl, "_value", property(lambda a: transfers.add(len(done)) or value.fget(a)))
    monkeypatch.setattr(loop, "compile_step", counting)
    jax.clear_caches()
    jax.config.update("jax_log_compiles", True)  # the context manager would miss other threads
    request.addfinalizer(lambda: jax.config.update("jax_log_compiles", False))
    with caplog.at_level(logging.WARNING):
        train_here(task, tmp_path, LONGER[task] | {"log.every_steps": EVERY})

    rows = [line for line in (tmp_path / "metrics.jsonl").read_text().splitlines() if '"loss"' in line]
    logged = {int(re.search(r"\d+", row)[0]) for row in rows}
    rewarded = set(range(len(done) - 13, len(done))) if task == "captioning" else set()
    assert transfers == {0} | logged | rewarded and len(logged) < len(done) / 2
    compiled = Counter(re.findall(r"Compiling (?:jit\()?(\w+)", caplog.text))
    # The scenes' captions have two lengths, and the second phase has its own step and its sampler.
    assert compiled["train_step"] == (3 if task == "captioning" else 1)
    # Once for each shape of batch and each user of the function, however often the run validates.
    name, most = {"captioning": ("generate", 4), "svhn": ("_probabilities", 1), "mnist": ("score", 3)}[task]
    assert 0 < compiled[name] <= most
