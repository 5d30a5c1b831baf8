"""Ridge, SVM and kernel ridge: choosing lambda or C on held-out pictures, then fitting on all of them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from threadpoolctl import threadpool_limits

from common.nn.compute import Variables
from common.system.progress import log, some_of
from mnist.config import KernelSettings, Settings, SvmSettings
from mnist.data.sources import Digits
from mnist.models import classifier, kernel
from mnist.solvers import ridge, svm
from mnist.solvers.linear import Linear, one_against_rest

KERNEL_SAMPLE = 1000  # pictures from which the kernel's width is set


class Problem(NamedTuple):
    features: Float[Array, "rows width"]
    targets: Float[Array, "rows classes"]


class Choice(NamedTuple):
    """The outcome of a path of lambda or C."""

    accuracies: Float[Array, " path"]  # on the held-out rows
    position: int | Array
    held_out: Linear  # fitted without those rows
    final: Linear  # fitted with them


class Solved(NamedTuple):
    variables: Variables  # "params" is the final model, and "held_out" the one that validation scores
    selection: dict  # JSON-like: each lambda or C with its validation accuracy, and the choice


def solve(settings: Settings, train: Digits, validation: Digits, classes: int) -> Solved:
    """Labels are column numbers here. Paths run from the strongest penalty, which therefore wins a tie."""
    variables: Variables = {}
    if isinstance(settings, KernelSettings):
        sample = classifier.intensities(train.pictures[:: -(-len(train.pictures) // KERNEL_SAMPLE)])
        options, key = settings.kernel, jax.random.key(settings.seed)
        fourier = kernel.draw_map(key, sample, options.features, options.gamma, options.deskew)
        variables["fourier"] = fourier._asdict()
    fitting, held_out = (
        Problem(
            classifier.features(settings, variables, part.pictures), one_against_rest(part.labels, classes)
        )
        for part in (train, validation)
    )
    # LAPACK's threads spin while they wait. On a busy machine they made a path of C four times slower.
    with threadpool_limits(1, "blas"):
        if isinstance(settings, SvmSettings):
            name, values = "C", sorted({*map(float, settings.svm.costs), settings.svm.cost} - {0})
            choice, outcome = choose_cost(
                fitting, held_out, values, settings.svm.cost, settings.svm.max_steps
            )
        else:
            name, values = "lambda", sorted(map(float, settings[settings.method].lambdas), reverse=True)
            choice, outcome = jax.block_until_ready(choose_lambda(fitting, held_out, jnp.array(values))), {}
    chosen, accuracies = values[int(choice.position)], np.asarray(choice.accuracies, float).round(6).tolist()
    log.info("%s = %g, with validation accuracy %.4f", name, chosen, accuracies[int(choice.position)])
    return Solved(
        variables | {"params": choice.final._asdict(), "held_out": choice.held_out._asdict()},
        {"name": name, "values": values, "accuracies": accuracies, "chosen": chosen, **outcome},
    )


@jax.jit
def choose_lambda(fitting: Problem, held_out: Problem, lambdas: Float[Array, " path"]) -> Choice:
    moments = ridge.moments(*fitting)
    path = ridge.solve(ridge.factorise(moments), lambdas)
    accuracies = _accuracies(path, held_out)
    best = accuracies.argmax()
    final = ridge.solve(ridge.factorise(ridge.merge(moments, ridge.moments(*held_out))), lambdas[best])
    return Choice(accuracies, best, path.at(best), final)


def choose_cost(
    fitting: Problem, held_out: Problem, costs: list[float], fixed: float, max_steps: int
) -> tuple[Choice, dict]:
    path = svm.fit(*fitting, jnp.array(costs), max_steps=max_steps)
    accuracies = _accuracies(path.model, held_out)
    best = costs.index(fixed) if fixed else int(accuracies.argmax())
    everything = jax.tree.map(lambda *parts: jnp.concatenate(parts), fitting, held_out)
    final = svm.fit(*everything, costs[best], start=path.model.at(best), max_steps=max_steps)
    outcomes = [*zip(costs, path.converged, strict=True), (costs[best], final.converged)]
    if unfinished := sorted({cost for cost, converged in outcomes if not converged.all()}):
        log.warning(
            "The SVM did not converge at C = %s. Use a lower C, or raise config.svm.max_steps.",
            some_of([f"{cost:g}" for cost in unfinished]),
        )
    outcome = {"objective": float(final.objective.sum()), "converged": bool(final.converged.all())}
    return Choice(accuracies, best, path.model.at(best), final.model), outcome


def _accuracies(path: Linear, problem: Problem) -> Float[Array, " path"]:
    return jnp.mean(path.scores(problem.features).argmax(-1) == problem.targets.argmax(-1)[None], axis=1)
