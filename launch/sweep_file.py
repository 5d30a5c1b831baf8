"""A sweep's TOML file: what it may hold, and the arms that its variants and its grid make."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from common.config import flatten
from common.errors import UserError
from common.system import cache

MOST_SEEDS = 1000
LONGEST_FOLDER_NAME = 200  # in bytes

Changes = Mapping[str, Any]  # by dotted setting


class Arm(NamedTuple):
    """A variant at one point of the grid: a row of the comparison."""

    name: str
    variant: str
    folder: Path  # within the sweep's
    changes: Changes


@dataclass(frozen=True)
class Sweep:
    task: str
    config: str
    seeds: int
    variants: Mapping[str, Changes] = field(default_factory=dict)
    grid: Mapping[str, list[Any]] = field(default_factory=dict)

    def arms(self) -> Iterator[Arm]:
        """The first is the baseline."""
        for variant, changes in (self.variants or {"": {}}).items():
            for values in product(*self.grid.values()):
                point = dict(zip(self.grid, values, strict=True))
                parts = [f"{key}={value}" for key, value in point.items()]
                name = ", ".join(filter(None, [variant, *parts]))
                yield Arm(name, variant, Path(variant, *map(_folder_name, parts)), {**changes, **point})


def read(path: Path) -> Sweep:
    """The settings' own values are left to the task to check."""
    bundled = Path(__file__).with_name("sweeps") / path.name
    if not path.exists() and path.parent in (Path("launch/sweeps"), Path()) and bundled.is_file():
        path = bundled
    try:
        return _checked(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise UserError(f"{path} is not TOML in UTF-8: {error}") from error
    except UserError as error:
        raise UserError(f"In {path}, {error}") from error


def _checked(values: dict[str, Any]) -> Sweep:
    if unknown := values.keys() - Sweep.__annotations__:
        raise UserError(f"{min(unknown)} is none of task, config, seeds, [variants] and [grid].")
    task, config, seeds = map(values.get, ("task", "config", "seeds"))
    _require("task", task, isinstance(task, str), 'text, such as "captioning"')
    _require("config", config, isinstance(config, str), 'text, such as "configs/demo.py"')
    is_count = type(seeds) is int and 0 < seeds <= MOST_SEEDS
    _require("seeds", seeds, is_count, f"a whole number from 1 to {MOST_SEEDS}, without quotes")
    grid = _settings("grid", values.get("grid", {}))
    for key, options in grid.items():
        is_axis = isinstance(options, list) and 0 < len(options) == len(set(map(str, options)))
        _require(f"grid.{key}", options, is_axis, "a list of different values")
        _require(f"grid.{key}", options, dict not in map(type, options), "a list of values, not of tables")
    listed, variants = values.get("variants", {}), {}
    _require("variants", listed, isinstance(listed, dict) and bool(listed or grid), "a table of variants")
    for name, changes in listed.items():
        is_plain = name.isprintable() and "/" not in name and not name.startswith((".", "comparison."))
        fits = 0 < len(os.fsencode(name)) <= LONGEST_FOLDER_NAME
        _require("a variant's name", name, is_plain and fits, "one that a new folder can have")
        variants[name] = _settings(f"variants.{name}", changes)
        if both := variants[name].keys() & grid:
            raise UserError(f"both the grid and the variant {name} set {min(both)}. Remove one.")
    return Sweep(values["task"], values["config"], values["seeds"], variants, grid)


def _settings(key: str, table: Any) -> dict[str, Any]:
    _require(key, table, isinstance(table, dict), "a table of settings")
    for name, value in table.items():
        if isinstance(value, dict):
            _require(f"{key}.{name}", value, bool(_settings(f"{key}.{name}", value)), "given a value")
    return dict(flatten(table))


def _require(key: str, value: Any, holds: bool, expectation: str) -> None:
    if not holds:
        raise UserError(f"{key} is {'missing' if value is None else repr(value)}. It must be {expectation}.")


def _folder_name(text: str) -> str:
    name = quote(text.replace(", ", ","), safe="=,[]+")
    return name if len(name) <= LONGEST_FOLDER_NAME else f"{name[:100]}-{cache.digest(text)}"
