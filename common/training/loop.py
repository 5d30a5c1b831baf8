"""The one training loop."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import PRNGKeyArray

from common.config.shared import LoopSettings
from common.data.batches import Batch, Plan, prefetch
from common.errors import UserError
from common.nn.compute import Variables
from common.runs.folder import CHECKPOINT_FOLDER, MODEL_FILE, Folder, Metrics
from common.runs.history import History
from common.system import devices
from common.system.progress import bar, log
from common.training import stopping
from common.training.checkpoints import Checkpoints, describe_kept
from common.training.profiling import Profiler
from common.training.step import Loss, Scalars, State, compile_step, initial_state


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
    load_pretrained: Callable[[Variables], Variables] = dict
    # Collections that join the variables wherever those are used, but are never trained, averaged or saved.
    frozen: Variables = field(default_factory=dict)


def fit(job: Job, run: Folder[Any]) -> Variables:
    """Trains, or resumes, to the end. Returns the run's best model, with the frozen collections."""
    with (
        closing(Checkpoints(run.path / CHECKPOINT_FOLDER)) as checkpoints,
        closing(History(run, checkpoints.latest_step())) as history,
        closing(Profiler(run.path / "profile", run.settings.log.profile_steps)) as profiler,
        stopping.StopRequests() as stop_requests,
    ):
        training = _Training(job, run, checkpoints, history, profiler, stop_requests)
        model = training.run_phases()
    if devices.is_lead():  # other hosts might read an older file from their view of a shared disk
        notes, model = run.model.notes(), run.model.load_arrays()
        log.info("Keeping step %d, with validation %s %.4f", notes["step"], job.select_by, notes["score"])
    return training.local_frozen | devices.replicate_locally(devices.from_lead(model))


@dataclass
class _Training:
    job: Job
    run: Folder[LoopSettings]
    checkpoints: Checkpoints
    history: History
    profiler: Profiler
    stop_requests: stopping.StopRequests
    saved_at: float = 0.0

    @cached_property
    def local_frozen(self) -> Variables:
        return devices.replicate_locally(self.job.frozen)

    @cached_property
    def frozen(self) -> Variables:
        if jax.process_count() == 1:
            return self.local_frozen
        return jax.make_array_from_process_local_data(
            devices.sharding(split=False), jax.device_get(self.job.frozen)
        )

    def has_best(self) -> bool:
        return devices.is_lead() and (self.run.model.path / MODEL_FILE).exists()

    def run_phases(self) -> Variables:
        """Returns the last model."""
        settings, done = self.run.settings, self.checkpoints.latest_step()
        ends = list(accumulate(phase.steps for phase in self.job.phases))
        if done > ends[-1]:
            raise UserError(
                f"{self.run.path} has a checkpoint of step {done}, but this run has {ends[-1]} steps. "
                "Use its model as it is, or give another --workdir."
            )
        if done:
            log.info("Resuming from step %d of %d", done, ends[-1])
        self.saved_at = time.monotonic()
        state: State | None = None
        for phase, end in zip(self.job.phases, ends, strict=True):
            if end < done:
                continue
            start = end - phase.steps
            begin = partial(
                initial_state, start, optimizer=phase.optimizer, average_decay=settings.average_decay
            )
            if done > start:
                state = self.checkpoints.restore(jax.eval_shape(begin, jax.eval_shape(self.first_variables)))
            else:
                variables = jax.device_get(state.model if state else self.first_variables())
                state = jax.jit(begin, out_shardings=devices.sharding(split=False))(variables)
            if done < end:
                state = self.run_phase(phase, state, start, max(done - start, 0))
        assert state is not None
        if not devices.from_lead(np.array(self.has_best())):
            log.warning(
                "%s was missing, so the last checkpoint takes the place of the best model.", MODEL_FILE
            )
            self.validate(state, done, phase.steps / phase.plan.steps_per_epoch, phase.name)
        return jax.device_get(state.model)

    def first_variables(self) -> Variables:
        key = jax.random.split(jax.random.key(self.run.settings.seed))[0]
        return self.job.load_pretrained(dict(jax.jit(self.job.initialize)(key)))

    def run_phase(self, phase: Phase, state: State, offset: int, first: int) -> State:
        settings = self.run.settings
        train_step = compile_step(phase.loss, phase.optimizer, settings.seed, settings.average_decay)
        pending: list[Scalars] = []  # stays on the devices until it is logged
        logged_at, waited = time.monotonic(), 0.0
        with (
            prefetch(phase.load, first, phase.steps) as batches,
            bar(None, phase.name, total=phase.steps, initial=first, unit="step") as progress,
        ):
            for done in range(first + 1, phase.steps + 1):
                asked_at, batch = time.monotonic(), next(batches)
                waited += time.monotonic() - asked_at
                if phase.prepare:
                    batch = phase.prepare(self.frozen | state.variables, batch, done - 1)
                state, scalars = train_step(state, batch, self.frozen)
                # One step ahead keeps the devices busy; more would only delay the answer to a signal.
                jax.block_until_ready(pending[-1:])
                pending.append(scalars)
                progress.update()
                self.profiler.after_step(scalars)

                step, last = offset + done, done == phase.steps
                validate = last or done % (phase.validate_every or phase.plan.steps_per_epoch) == 0
                save = last or (
                    settings.log.checkpoint_steps > 0 and step % settings.log.checkpoint_steps == 0
                )
                is_logged = validate or save or step % settings.log.every_steps == 0
                overdue = time.monotonic() - self.saved_at > settings.log.checkpoint_seconds
                stop_signal, overdue = self.stop_requests.poll(step, is_logged, overdue)
                if not (is_logged or stop_signal or overdue):
                    continue

                epoch, means = done / phase.plan.steps_per_epoch, self.means(pending, step)
                seconds = time.monotonic() - logged_at
                rate = len(pending) * phase.plan.batch_size / seconds
                speed = {"examples_per_second": rate, "input_share": waited / seconds}
                self.history.add(step, epoch, phase.name, "train", means | speed)
                progress.set_postfix_str(f"loss {means['loss']:.3f}, {rate:,.0f} examples/s", refresh=False)
                if validate:
                    score = self.validate(state, step, epoch, phase.name)
                    progress.clear()
                    summary = f"loss {means['loss']:.3f}, validation {self.job.select_by} {score:.4f}"
                    log.info("%s epoch %.4g: %s, %.0f examples/s", phase.name, epoch, summary, rate)
                if save or stop_signal or overdue:
                    self.save(state, step)
                if last:  # no later step would notice a signal that came meanwhile
                    stop_signal, _ = self.stop_requests.poll(step, is_logged)
                if stop_signal:
                    log.warning("Stopped, and saved step %d. Run the same command to resume.", step)
                    stopping.stop(stop_signal)
                pending, logged_at, waited = [], time.monotonic(), 0.0
        return state

    def means(self, pending: list[Scalars], step: int) -> dict[str, float]:
        rows = jax.device_get(pending)
        finite = np.isfinite([row["loss"] for row in rows])
        if not finite.all():
            raise self.diverged(step - len(rows) + 1 + int(finite.argmin()))
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    def validate(self, state: State, step: int, epoch: float, phase: str) -> float:
        model = self.finite_copy(state.model, step)
        metrics = self.job.validate(self.local_frozen | devices.replicate_locally(model))
        self.history.add(step, epoch, phase, "validation", metrics)
        self.history.add_weights(step, model["params"])
        score = float(metrics[self.job.select_by])
        # The best score is stored with its model, so the two cannot disagree after a kill.
        if not self.has_best() or score >= self.run.model.notes()["score"]:
            self.run.model.save_arrays(model, step=step, score=score)
        return score

    def save(self, state: State, step: int) -> None:
        self.finite_copy(state, step)
        self.checkpoints.save(step, state)
        self.saved_at = time.monotonic()

    def finite_copy(self, tree: Variables | State, step: int) -> Variables:
        """A step's loss is computed before its update, so a finite loss does not vouch for the weights."""
        copy = jax.tree.map(np.array, jax.device_get(tree))
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(copy)):
            raise self.diverged(step)
        return copy

    def diverged(self, step: int) -> UserError:
        kept = describe_kept(self.checkpoints.latest_step())
        return UserError(
            f"Training diverged: the loss or the weights are not finite at step {step}. {kept} "
            "Start a new run with a lower config.optimizer.learning_rate, or with config.optimizer.clip_norm."
        )
