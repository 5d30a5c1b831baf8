"""The one training loop."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import jax
import numpy as np
import optax
from jaxtyping import PRNGKeyArray

from common import devices
from common.batches import Batch, Plan, prefetch
from common.checkpoints import Checkpoints
from common.errors import UserError
from common.history import History
from common.progress import bar, log
from common.run import CHECKPOINT_FOLDER, MODEL_FILE, Metrics, Run, Variables
from common.step import Loss, Scalars, State, compile_step, initial_state


@dataclass(frozen=True)
class Phase:
    """A stretch of training. Its steps count from 0, and it starts from the last phase's final model."""

    loss: Loss
    optimizer: optax.GradientTransformation
    plan: Plan
    steps: int
    load: Callable[[int], Batch]  # this host's share of a step's batch, as NumPy arrays
    name: str = "train"
    validate_every: int = 0  # steps; 0 means every epoch. The last step is always validated.
    prepare: Callable[[Variables, Batch, int], Batch] | None = None  # work on a batch outside the gradient


@dataclass(frozen=True)
class Job:
    initialize: Callable[[PRNGKeyArray], Variables]  # is compiled
    phases: Sequence[Phase]
    validate: Callable[[Variables], Metrics]  # on validation data, never on test data
    select_by: str  # the model with the highest value of this metric is kept
    # Puts in pretrained weights. It is not compiled, which would copy them into the program.
    graft: Callable[[Variables], Variables] = dict


def fit(job: Job, run: Run) -> Variables:
    """Trains, or resumes, to the end. Returns the best model, which is also the run's model file."""
    with (
        closing(Checkpoints(run.folder / CHECKPOINT_FOLDER)) as checkpoints,
        closing(History(run, checkpoints.latest_step())) as history,
        _deferred_signals() as signals,
    ):
        _Training(job, run, checkpoints, history, signals).run_phases()
    devices.wait_for_all_hosts("best model")
    notes = run.notes()
    log.info("Keeping step %d, with validation %s %.4f", notes["step"], job.select_by, notes["score"])
    return devices.replicate_locally(run.load_arrays())


@dataclass
class _Training:
    job: Job
    run: Run
    checkpoints: Checkpoints
    history: History
    signals: list[int]
    saved_at: float = 0.0

    def run_phases(self) -> None:
        config, done = self.run.config, self.checkpoints.latest_step()
        ends = list(accumulate(phase.steps for phase in self.job.phases))
        if done:
            log.info("Resuming from step %d of %d", done, ends[-1])
        self.saved_at = time.monotonic()
        state: State | None = None
        for phase, end in zip(self.job.phases, ends, strict=True):
            if end < done:
                continue
            start = end - phase.steps
            begin = partial(
                initial_state, start, optimizer=phase.optimizer, average_decay=config.average_decay
            )
            if done > start:
                state = self.checkpoints.restore(jax.eval_shape(begin, jax.eval_shape(self.first_variables)))
            else:
                variables = jax.device_get(state.model if state else self.first_variables())
                state = jax.jit(begin, out_shardings=devices.sharding(split=False))(variables)
            if done < end:
                state = self.run_phase(phase, state, start, max(done - start, 0))

    def first_variables(self) -> Variables:
        key = jax.random.split(jax.random.key(self.run.config.seed))[0]
        return self.job.graft(dict(jax.jit(self.job.initialize)(key)))

    def run_phase(self, phase: Phase, state: State, offset: int, first: int) -> State:
        config = self.run.config
        train_step = compile_step(phase.loss, phase.optimizer, config.seed, config.average_decay)
        pending: list[Scalars] = []  # stays on the devices until it is logged
        logged_at = time.monotonic()
        with (
            prefetch(phase.load, first, phase.steps) as batches,
            bar(None, phase.name, total=phase.steps, initial=first, unit="step") as progress,
        ):
            for done, batch in enumerate(batches, first + 1):
                if phase.prepare:
                    batch = phase.prepare(state.variables, batch, done - 1)
                state, scalars = train_step(state, batch)
                # One step ahead keeps the devices busy; more would only delay the answer to a signal.
                jax.block_until_ready(pending[-1:])
                pending.append(scalars)
                progress.update()

                step, last = offset + done, done == phase.steps
                validate = last or done % (phase.validate_every or phase.plan.steps_per_epoch) == 0
                save = last or (config.log.checkpoint_steps > 0 and step % config.log.checkpoint_steps == 0)
                # Hosts must stop at the same step, so several of them act on a signal at the next log step.
                signalled = bool(self.signals) and jax.process_count() == 1
                if not (validate or save or signalled or step % config.log.every_steps == 0):
                    continue

                epoch = done / phase.plan.steps_per_epoch
                means = self.means(pending, step)
                rate = len(pending) * phase.plan.batch_size / (time.monotonic() - logged_at)
                self.history.add(step, epoch, phase.name, "train", means | {"examples_per_second": rate})
                progress.set_postfix_str(f"loss {means['loss']:.3f}, {rate:,.0f} examples/s", refresh=False)
                if validate:
                    score = self.validate(state, step, epoch, phase.name)
                    progress.clear()
                    summary = f"loss {means['loss']:.3f}, validation {self.job.select_by} {score:.4f}"
                    log.info("%s epoch %.4g: %s, %.0f examples/s", phase.name, epoch, summary, rate)
                self.save_if_due(state, step, save)
                pending, logged_at = [], time.monotonic()
        return state

    def means(self, pending: list[Scalars], step: int) -> dict[str, float]:
        rows = jax.device_get(pending)
        finite = np.isfinite([row["loss"] for row in rows])
        if not finite.all():
            raise self.diverged(step - len(rows) + 1 + int(finite.argmin()))
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    def validate(self, state: State, step: int, epoch: float, phase: str) -> float:
        model = self.finite_copy(state.model, step)
        metrics = self.job.validate(devices.replicate_locally(model))
        self.history.add(step, epoch, phase, "validation", metrics)
        self.history.add_weights(step, model["params"])
        score = float(metrics[self.job.select_by])
        # The best score is stored with its model, so the two cannot disagree after a kill.
        best = self.run.notes()["score"] if (self.run.folder / MODEL_FILE).exists() else -math.inf
        if score >= best:
            self.run.save_arrays(model, step=step, score=score)
        return score

    def save_if_due(self, state: State, step: int, due: bool) -> None:
        overdue = time.monotonic() - self.saved_at > self.run.config.log.checkpoint_seconds
        wishes = devices.gather_from_hosts(np.array([[overdue, max(self.signals, default=0)]], np.int32))
        overdue, signal_number = wishes.max(axis=0)
        if due or overdue or signal_number:
            self.finite_copy(state, step)
            self.checkpoints.save(step, state)
            self.saved_at = time.monotonic()
        if signal_number:
            log.warning("Stopped, and saved step %d. Run the same command to resume.", step)
            raise (
                KeyboardInterrupt if signal_number == signal.SIGINT else SystemExit(128 + int(signal_number))
            )

    def finite_copy(self, tree: Variables | State, step: int) -> Variables:
        """A step's loss is computed before its update, so a finite loss does not vouch for the weights."""
        copy = jax.tree.map(np.array, jax.device_get(tree))
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(copy)):
            raise self.diverged(step)
        return copy

    def diverged(self, step: int) -> UserError:
        saved = self.checkpoints.latest_step()
        kept = f"The checkpoint of step {saved} is kept." if saved else "No checkpoint had been saved."
        return UserError(
            f"Training diverged: the loss or the weights are not finite at step {step}. {kept} "
            "Start a new run with a lower config.optimizer.learning_rate, or with config.optimizer.clip_norm."
        )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects SIGTERM and Ctrl-C so that the loop can save first. A second Ctrl-C stops at once."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
