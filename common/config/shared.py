"""The settings that all tasks have.

A stored run that lacks a setting gets its default, so a new setting's default is what runs did before it.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from common.config.fields import (
    Count,
    Incidental,
    Location,
    Must,
    Natural,
    NonNegative,
    Positive,
    Section,
    Share,
)
from common.errors import UserError

if TYPE_CHECKING:
    from ml_collections import ConfigDict


HUB_PREFIX = "hf://"


class Data(Section):
    source: Annotated[str, Location()] = ""
    columns: str = ""  # a table's own titles, such as image=jpg


class Log(Section):
    every_steps: Count = 50
    checkpoint_seconds: Annotated[float, Must("at least 0", lambda seconds: seconds >= 0)] = 120.0
    checkpoint_steps: Natural = 0  # 0: by time only
    profile_steps: Natural = 0  # traces this many steps
    repeats: Annotated[str, Location()] = ""  # the run whose config.json this one was started from


class Optimizer(Section):
    name: Literal["sgd", "adam", "adamw", "rmsprop", "adagrad", "muon"] = "adam"
    learning_rate: Positive = 1e-3
    schedule: Literal["constant", "exponential", "cosine", "linear"] = "constant"
    warmup: Share = 0.1  # cosine and linear: the share of the steps spent rising from zero
    decay_rate: Positive = 1.0  # exponential: the factor for each `decay_steps` steps
    decay_steps: Count = 10_000
    momentum: Share = 0.9  # sgd
    weight_decay: NonNegative = 0.0  # decoupled; applies to matrices and kernels only
    clip_norm: NonNegative = 0.0  # 0: no clipping


class Settings(Section):
    """What every run has."""

    # In order, the prefix of each phase's `epochs`, `batch_size` and `optimizer`.
    PHASES: ClassVar[tuple[str, ...]] = ()
    # For a model that has no record of its terms, as none of format version 1 has.
    USUAL_TERMS: ClassVar[str] = "The terms of all the data and weights that it learned from apply."

    task: str = ""
    name: Annotated[str, Incidental()] = "run"  # a config file gives its own
    seed: Annotated[int, Must("from 0 to 4294967295", lambda seed: 0 <= seed < 2**32)] = 0
    deterministic: bool = False  # True: slower kernels that give a GPU the same bits every time
    data: Data = Data()
    log: Annotated[Log, Incidental()] = Log()

    @classmethod
    def defaults_for(cls, values: Mapping[str, Any]) -> Self:
        """A task with several kinds of settings chooses among them here."""
        return cls()

    @classmethod
    def read(cls, values: Mapping[str, Any], origin: object = "The config", lenient: bool = False) -> Self:
        """Not yet checked. Settings that `values` lacks have their defaults."""
        found, expected = values.get("task"), cls().task
        if found is None:
            raise UserError(f"{origin} names no task. Start it from {expected}.config.default_config().")
        if found != expected:
            raise UserError(
                f"{origin} is for the task {found}, not {expected}. Use python -m {found}.COMMAND."
            )
        return cls.defaults_for(values).updated(values, ignore_unknown=lenient)

    def checked(self) -> Self:
        super().checked()
        for key, path in self._paths().items():
            if not (key == "data.source" and path.startswith(HUB_PREFIX)):
                as_path(path, f"config.{key}")
        return self

    def decisive(self) -> dict[str, Any]:
        """The settings that affect the result."""
        return {leaf.key: leaf.value for leaf in self.leaves() if not leaf.mark(Incidental)}

    def with_absolute_paths(self) -> Self:
        """A copy that means the same in any working directory."""
        paths = {key: Path(path).expanduser().absolute() for key, path in self._paths().items()}
        return self.updated({key: path for key, path in paths.items() if path.exists()})

    def without_local_paths(self) -> Self:
        """A copy for other people to see, with only the last part of each absolute path."""
        paths = {key: Path(path) for key, path in self._paths().items()}
        return self.updated({key: path.name for key, path in paths.items() if path.is_absolute()})

    def _paths(self) -> dict[str, str]:
        return {
            leaf.key: leaf.value
            for leaf in self.leaves()
            if (location := leaf.mark(Location)) and leaf.value not in ("", *location.names)
        }


class LoopSettings(Settings):
    """Of a run that uses the training loop."""

    PHASES: ClassVar[tuple[str, ...]] = ("",)

    batch_size: Count = 128  # over all devices and hosts
    epochs: Positive = 10.0
    optimizer: Optimizer = Optimizer()
    average_decay: Share = 0.0  # above 0, a moving average of the weights is validated and kept
    # Of the computation. `auto` is bfloat16 on accelerators, and float32 on CPUs.
    precision: Literal["auto", "float32", "bfloat16"] = "auto"


def optimizer_config(**changes: Any) -> "ConfigDict":
    """For a config file that replaces `config.optimizer` whole."""
    return Optimizer().updated(changes).to_config()


def as_path(path: object, role: str) -> Path:
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", str(path)):  # `Path` leaves one slash of the two
        raise UserError(
            f"{role} is an address ({path}), but it must be a path. Mount the bucket (as gcsfuse does) or a "
            "shared disk, or use a local folder and copy it."
        )
    return Path(str(path)).expanduser().absolute()
