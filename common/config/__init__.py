"""Configs: the settings that all tasks share, and reading them from files and flags."""

import ast
import difflib
import json
import math
import pkgutil
import runpy
from collections.abc import Iterator, Mapping
from inspect import signature
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from common.errors import UserError

OPTIMIZERS = ("sgd", "adam", "adamw", "rmsprop", "adagrad", "muon")
SCHEDULES = ("constant", "exponential", "cosine", "linear")
PRECISIONS = ("auto", "float32", "bfloat16")
NAMED_SOURCES = ("demo", "coco", "flickr8k", "svhn", "mnist")  # any other source is a path
# Where data and weights lie does not affect the result; what they hold does, and has a fingerprint.
LOCATIONS = ("source", "weights", "revision", "init_from")


def base_config(task: str, source: str) -> ConfigDict:
    """What every run has. A task's defaults add to it."""
    return ConfigDict(
        {
            "task": task,
            "name": task,  # replaced by the config file's name
            "seed": 0,
            "deterministic": False,  # True: slower kernels that give a GPU the same bits every time
            "data": {"source": source},
            "log": {  # nothing here affects the result
                "every_steps": 50,
                "checkpoint_seconds": 120.0,
                "checkpoint_steps": 0,  # 0: by time only
                "profile_steps": 0,  # traces this many steps
                "repeats": "",  # the run whose config.json this one was started from
            },
        }
    )


def optimizer_config(**changes: Any) -> ConfigDict:
    settings = {
        "name": "adam",
        "learning_rate": 1e-3,
        "schedule": "constant",
        "warmup": 0.1,  # cosine and linear: the share of the steps spent rising from zero
        "decay_rate": 1.0,  # exponential: the factor for each `decay_steps` steps
        "decay_steps": 10_000,
        "momentum": 0.9,  # sgd
        "weight_decay": 0.0,  # decoupled; applies to matrices and kernels only
        "clip_norm": 0.0,  # 0: no clipping
    }
    config = ConfigDict(settings).lock()
    config.update(changes)
    return config


def add_training(config: ConfigDict, batch_size: int, epochs: float, **optimizer: Any) -> None:
    """Adds the settings of the training loop."""
    config.batch_size = batch_size  # over all devices and hosts
    config.epochs = float(epochs)
    config.optimizer = optimizer_config(**optimizer)
    config.average_decay = 0.0  # above 0, a moving average of the weights is validated and kept
    config.precision = "auto"  # of the computation: bfloat16 on accelerators, float32 on CPUs


def load(spec: str, overrides: Mapping[str, str], defaults: ConfigDict) -> ConfigDict:
    """Reads `FILE.py`, `FILE.py:VARIANT` or a run's `config.json`, and applies the overrides."""
    file, separator, variant = spec.rpartition(".py:")
    path = _find(file + ".py" if separator else spec)
    if path.suffix == ".json":
        config = from_json(path, defaults)
        if "method" in defaults:  # such a task has other settings for each of its methods
            defaults = pkgutil.resolve_name(f"{config.task}.config:default_config")(config.method)
        for key, _ in flatten(config):
            _setting(defaults, key)
        config.log.repeats = str(path.absolute().parent)
    else:
        config = _from_python(path, variant if separator else "")
        _check_task(config.get("task"), defaults.task, path)
        config.name = f"{path.stem}-{variant}" if separator else path.stem
    config.lock()
    for key, text in overrides.items():
        _override(config, key, text)
    check(config)
    return config


def from_json(path: Path, defaults: ConfigDict) -> ConfigDict:
    """Settings that the file lacks keep their defaults."""
    try:
        stored = json.loads(path.read_bytes())
        _check_task(stored.get("task"), defaults.task, path)
        config = ConfigDict(defaults.to_dict())
        config.update(_with_tuples(stored))
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not a valid config: {error}") from error
    return config.lock()


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping | ConfigDict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def with_absolute_paths(config: ConfigDict) -> ConfigDict:
    """A copy that means the same in any working directory."""
    copy = ConfigDict(config.to_dict()).lock()
    for key, value in flatten(config):
        is_name = key == "data.source" and value in NAMED_SOURCES
        if (
            key.rpartition(".")[2] in LOCATIONS
            and value
            and not is_name
            and Path(value).expanduser().exists()
        ):
            copy.update_from_flattened_dict({key: str(Path(value).expanduser().absolute())})
    return copy


def decisive_settings(config: ConfigDict) -> dict[str, Any]:
    """The settings that affect the result."""
    return {
        key: value
        for key, value in flatten(config)
        if key != "name" and not key.startswith("log.") and key.rpartition(".")[2] not in LOCATIONS
    }


def require(config: ConfigDict, key: str, holds: bool, expectation: str) -> None:
    if not holds:
        raise UserError(f"config.{key} is {config[key]!r}, but it must be {expectation}.")


def require_choice(config: ConfigDict, key: str, choices: Any) -> None:
    require(config, key, config[key] in choices, f"one of {', '.join(map(str, choices))}")


def check(config: ConfigDict) -> None:
    """Checks the shared settings, wherever in the config they stand, before any slow work starts."""
    for key, value in flatten(config):
        group, _, leaf = key.rpartition(".")
        if key in ("batch_size", "epochs", "log.every_steps") or leaf in ("learning_rate", "decay_steps"):
            require(config, key, 0 < value < math.inf, "above 0")
        elif key == "seed":
            require(config, key, 0 <= value < 2**32, "from 0 to 4294967295")
        elif leaf in ("warmup", "average_decay", "dropout", "label_smoothing"):
            require(config, key, not isinstance(value, float) or 0 <= value < 1, "at least 0 and below 1")
        elif leaf in ("weight_decay", "clip_norm", "checkpoint_steps", "profile_steps"):
            require(config, key, value >= 0, "at least 0")
        elif leaf == "precision":
            require_choice(config, key, PRECISIONS)
        elif group.endswith("optimizer") and leaf in ("name", "schedule"):
            require_choice(config, key, OPTIMIZERS if leaf == "name" else SCHEDULES)


def _find(name: str) -> Path:
    path = Path(name).expanduser()
    package = Path(__file__).parents[1]
    bundled = [*package.glob("bundled_configs/*.py")] or [*package.parent.glob("configs/*.py")]
    if path.is_file():
        return path
    for candidate in bundled:
        if path.parent in (Path("configs"), Path()) and candidate.name == path.name:
            return candidate
    names = ", ".join(sorted(candidate.name for candidate in bundled))
    raise UserError(f"There is no config file {name}. These come with optotype, under configs/: {names}.")


def _from_python(path: Path, variant: str) -> ConfigDict:
    get_config = runpy.run_path(str(path)).get("get_config") if path.suffix == ".py" else None
    if get_config is None:
        raise UserError(f"{path} is not a config: give a Python file with get_config(), or a config.json.")
    if variant and not signature(get_config).parameters:
        raise UserError(f"{path} has no variants. Remove ':{variant}'.")
    return get_config(variant) if variant else get_config()


def _check_task(found: str | None, expected: str, path: Path) -> None:
    if found is None:
        raise UserError(f"{path} names no task. Start it from {expected}.config.default_config().")
    if found != expected:
        raise UserError(f"{path} is for the task {found}, not {expected}. Use python -m {found}.COMMAND.")


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _setting(config: ConfigDict, key: str) -> Any:
    settings = dict(flatten(config))
    if key not in settings:
        similar = [name for name in settings if name.endswith(f".{key}") or name.startswith(f"{key}.")]
        similar = similar or difflib.get_close_matches(key, settings, cutoff=0.5) or list(settings)
        raise UserError(f"There is no setting config.{key}. Did you mean {' or '.join(similar)}?")
    return settings[key]


def _override(config: ConfigDict, key: str, text: str) -> None:
    current = _setting(config, key)
    try:
        config.update_from_flattened_dict({key: _parse(text, current)})
    except (ValueError, SyntaxError, TypeError, KeyError) as error:
        raise UserError(f"config.{key} takes a value like {current!r}, not {text!r}.") from error


def _parse(text: str, like: Any) -> Any:
    if isinstance(like, bool):
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    if isinstance(like, str | int | float):
        return type(like)(text)
    value = ast.literal_eval(text)
    if isinstance(like, tuple):
        return _with_tuples(list(value) if isinstance(value, list | tuple) else [value])
    return value
