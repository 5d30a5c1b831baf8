"""A noisy linear regression, for the real loop and run folder."""

from typing import Annotated

import jax
import numpy as np

from common.config import shared
from common.config.fields import Incidental, Location, Section
from common.config.shared import Log, LoopSettings, Optimizer
from common.data.batches import Plan
from common.runs import history
from common.runs import run as runs
from common.training import loop, optimizers
from common.training.step import Aux

X = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
TRUTH = np.array([1.0, -2.0, 0.5], np.float32)


class Crash(Exception):
    pass


class Data(shared.Data):
    source: Annotated[str, Location(("demo", "mnist"))] = "demo"


class Later(Section):
    epochs: float = 0.0
    batch_size: int = 16
    optimizer: Optimizer = Optimizer(schedule="linear")


class Toy(LoopSettings):
    PHASES = ("", "a_second.", "third.")

    task: str = "toy"
    data: Data = Data(source="demo")
    batch_size: int = 16
    epochs: float = 3.0
    optimizer: Optimizer = Optimizer(learning_rate=0.2, schedule="cosine")
    average_decay: float = 0.5
    log: Annotated[Log, Incidental()] = Log(checkpoint_steps=6, every_steps=2)
    a_second: Later = Later()
    third: Later = Later()
    weights: float = 1.0
    source: str = "the teacher"


def toy_config(**changes):
    return Toy().updated(changes)


def loss(variables, batch, key):
    noise = 0.01 * jax.random.normal(key, (len(batch),))
    error = ((batch @ (variables["params"]["w"] - variables["teacher"]["w"]) + noise) ** 2).mean()
    return error, Aux({}, {"stats": {"calls": variables["stats"]["calls"] + 1}})


def fit(folder, config=None, hook=lambda phase, step, batch: batch, scores=None):
    config = config or toy_config()
    plan = Plan(len(X), config.batch_size, config.seed)
    steps = plan.steps(config.epochs)
    phases = [
        loop.Phase(
            loss,
            optimizers.build(config.optimizer, steps),
            plan,
            steps,
            lambda step: X[plan.rows(step)],
            name,
            prepare=lambda _, batch, step, name=name: hook(name, step, batch),
        )
        for name in ("first", "second")
    ]
    job = loop.Job(
        lambda key: {"params": {"w": jax.random.normal(key, (3,))}, "stats": {"calls": np.float32(0)}},
        phases,
        lambda model: {
            "fit": next(scores) if scores else -float(abs(model["params"]["w"] - model["teacher"]["w"]).sum())
        },
        "fit",
        frozen={"teacher": {"w": TRUTH}},
    )
    with runs.start(config, folder, {"data": "toy"}) as run:
        return jax.device_get(loop.fit(job, run)), run


def losses(run):
    return [(row["step"], row["loss"]) for row in history.read(run) if row["split"] == "train"]
