"""Typed settings: frozen records whose annotations say what each value may be, and what it means."""

import ast
import difflib
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self, dataclass_transform
from typing import get_args as arguments_of
from typing import get_origin as origin_of

from common.errors import UserError

if TYPE_CHECKING:
    from ml_collections import ConfigDict


class Must(NamedTuple):
    be: str
    holds: Callable[[Any], bool]


class Incidental:
    """Marks a setting, or a section, that may change while a run stays the same run."""


@dataclass(frozen=True)
class Location(Incidental):
    """A path, unless it is one of `names`. What lies there has a fingerprint, which does affect the run."""

    names: tuple[str, ...] = ()


class Text(str):
    """A value as it was typed on a command line."""


def at_least(limit: float) -> Must:
    return Must(f"at least {limit}", lambda value: limit <= value < math.inf)


ABOVE_ZERO = Must("above 0", lambda value: 0 < value < math.inf)
Count = Annotated[int, ABOVE_ZERO]
Natural = Annotated[int, at_least(0)]
Positive = Annotated[float, ABOVE_ZERO]
NonNegative = Annotated[float, at_least(0)]
Share = Annotated[float, Must("at least 0 and below 1", lambda value: 0 <= value < 1)]
Options = Mapping[str, Any]  # of any names, for a part that the user wrote

_KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class Leaf(NamedTuple):
    key: str
    value: Any
    declared: Any
    marks: tuple[Any, ...]  # its own annotations, and those of the sections around it

    def mark(self, kind: type) -> Any:
        return next((mark for mark in self.marks if isinstance(mark, kind)), None)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Section:
    """Subclasses are frozen dataclasses, in which every field has a default. Keys may be dotted."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    def __getitem__(self, key: str) -> Any:
        return reduce(getattr, key.split("."), self)

    def leaves(self, prefix: str = "", marks: tuple[Any, ...] = ()) -> Iterator[Leaf]:
        for field in fields(self):  # type: ignore[arg-type]
            key, value, own = prefix + field.name, self[field.name], marks + _split(field.type)[1]
            if isinstance(value, Section):
                yield from value.leaves(f"{key}.", own)
            else:
                yield Leaf(key, value, field.type, own)

    def updated(self, values: Mapping[str, Any], ignore_unknown: bool = False) -> Self:
        """A copy with these values, which are not yet checked."""
        leaves, settings = {leaf.key: leaf for leaf in self.leaves()}, self
        for key, value in flatten(values):
            options = next((name for name in leaves if key.startswith(f"{name}.")), "")
            if key in leaves:
                settings = _with(settings, key, _converted(value, leaves[key]))
            elif options and isinstance(leaves[options].value, Mapping):
                settings = _with(settings, key, _plain(value))
            elif not ignore_unknown:
                similar = [name for name in leaves if name.endswith(f".{key}") or name.startswith(f"{key}.")]
                similar = similar or difflib.get_close_matches(key, leaves, cutoff=0.5) or list(leaves)
                raise UserError(f"There is no setting config.{key}. Did you mean {' or '.join(similar)}?")
        return settings

    def checked(self) -> Self:
        """Subclasses add the checks that involve several settings."""
        for leaf in self.leaves():
            expectation = _unmet(leaf.declared, leaf.value)
            self.require(leaf.key, not expectation, expectation)
        return self

    def require(self, key: str, holds: bool, expectation: str) -> None:
        if not holds:
            raise UserError(f"config.{key} is {self[key]!r}, but it must be {expectation}.")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)  # type: ignore[call-overload]

    def to_config(self) -> "ConfigDict":
        from ml_collections import ConfigDict  # here, so that `--help` and `predict` do not wait for it

        return ConfigDict(self.to_dict())


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _split(declared: Any) -> tuple[Any, tuple[Any, ...]]:
    kind, *marks = arguments_of(declared) if origin_of(declared) is Annotated else [declared]
    return kind, tuple(marks)


def _with(section: Any, key: str, value: Any) -> Any:
    name, _, rest = key.partition(".")
    if isinstance(section, Section):
        return replace(section, **{name: _with(section[name], rest, value) if rest else value})  # type: ignore[type-var]
    options = section if isinstance(section, Mapping) else {}
    return {**options, name: _with(options.get(name), rest, value) if rest else value}


def _plain(value: Any) -> Any:
    if isinstance(value, Text):
        try:
            return _plain(ast.literal_eval(value))
        except (ValueError, SyntaxError, TypeError):
            return str(value)
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _converted(value: Any, leaf: Leaf) -> Any:
    kind = type(leaf.value)
    if isinstance(value, Text) and kind in _KINDS:
        try:
            return _TRUTHS[value.lower()] if kind is bool else kind(str(value))
        except (ValueError, KeyError):
            raise UserError(f"config.{leaf.key} takes a value like {leaf.value!r}, not {value!r}.") from None
    plain = _plain(value)
    if kind is tuple and isinstance(value, Text) and not isinstance(plain, tuple):
        return (plain,)
    return float(plain) if kind is float and type(plain) is int else plain


def _unmet(declared: Any, value: Any) -> str:
    """What the value should be, or nothing if it is that."""
    kind, marks = _split(declared)
    inner = arguments_of(kind)
    if origin_of(kind) is Literal:
        expectation = "" if value in inner else f"one of {', '.join(inner)}"
    elif origin_of(kind) is tuple:
        if not isinstance(value, tuple) or (... not in inner and len(value) != len(inner)):
            return "a list" if ... in inner else f"a list of {len(inner)}"
        expectation = next(filter(None, (_unmet(inner[0], item) for item in value)), "")
        expectation = expectation and f"a list in which each is {expectation}"
    elif kind in _KINDS:
        expectation = "" if type(value) is kind or (kind, type(value)) == (float, int) else _KINDS[kind]
    else:
        expectation = "" if isinstance(value, Mapping) else "a dictionary"
    return expectation or next((m.be for m in marks if isinstance(m, Must) and not m.holds(value)), "")
