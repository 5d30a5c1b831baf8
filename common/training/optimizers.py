"""Optimisers and learning-rate schedules, built from `config.optimizer`."""

from typing import Any

import jax
import optax

from common.config.shared import Optimizer


def schedule(settings: Optimizer, steps: int) -> optax.Schedule:
    peak = settings.learning_rate
    if settings.schedule == "constant":
        return optax.constant_schedule(peak)
    if settings.schedule == "exponential":
        return optax.exponential_decay(peak, settings.decay_steps, settings.decay_rate)
    warmup = int(settings.warmup * steps)
    rise = optax.linear_schedule(peak / (warmup + 1), peak, warmup)
    if settings.schedule == "cosine":
        fall = optax.cosine_decay_schedule(peak, steps - warmup)
    else:
        fall = optax.linear_schedule(peak, 0.0, steps - warmup)
    return optax.join_schedules([rise, fall], [warmup])


def build(settings: Optimizer, steps: int) -> optax.GradientTransformation:
    parts = [_direction(settings)]
    if settings.clip_norm:
        parts.insert(0, optax.clip_by_global_norm(settings.clip_norm))
    if settings.weight_decay:
        parts.append(optax.add_decayed_weights(settings.weight_decay, mask=_matrices))
    return optax.chain(*parts, optax.scale_by_learning_rate(schedule(settings, steps)))


def _direction(settings: Optimizer) -> optax.GradientTransformation:
    match settings.name:
        case "sgd":
            return optax.trace(settings.momentum)
        case "adam" | "adamw":  # decay is decoupled for every optimiser, so these differ in name only
            return optax.scale_by_adam()
        case "rmsprop":  # PyTorch's constants
            return optax.scale_by_rms(decay=0.99, eps=1e-8, eps_in_sqrt=False)
        case "adagrad":  # TensorFlow's starting value
            return optax.scale_by_rss(initial_accumulator_value=0.1)
        case "muon":
            return _muon()
    raise ValueError(f"Unknown optimiser {settings.name!r}")


def _matrices(params: Any) -> Any:
    return jax.tree.map(lambda array: array.ndim > 1, params)


def _muon() -> optax.GradientTransformation:
    """Orthogonalised momentum for kernels and Adam for the rest, scaled to share one learning rate."""

    def layout(path: Any, array: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        if getattr(path[-1], "key", None) != "kernel":
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(array.ndim - 1)), array.ndim - 1)

    # A rate of -1 leaves the direction as it is; `build` applies the schedule.
    return optax.contrib.muon(
        -1.0,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=lambda params: jax.tree.map_with_path(layout, params),
    )
