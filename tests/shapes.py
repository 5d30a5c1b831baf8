"""Checks the product's jaxtyping annotations on every call that a test makes in its own process.

Only dtypes and shapes count, since JAX takes NumPy's arrays for its own. mypy checks the other types.
jaxtyping's own import hook would wrap every function, and stop at the first mismatch.
"""

import ast
import functools
import inspect
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder, SourceFileLoader
from types import UnionType
from typing import Any, Union, get_args, get_origin

from jaxtyping import AbstractArray, AnnotationError, jaxtyped

PACKAGES = ("captioning", "common", "launch", "mnist", "svhn")

mismatches = {}  # a message for each annotation that has failed


def install():
    assert not sys.modules.keys() & PACKAGES, "Install this before the product is imported."
    sys.meta_path.insert(0, _Finder())


def checked(function):
    """Within one call, an axis's name means one size. Each record has names of its own."""
    hints = {name: hint for name, hint in function.__annotations__.items() if _has_arrays(hint)}
    if not hints:
        return function
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapped(*arguments, **options):
        result = function(*arguments, **options)
        values = signature.bind(*arguments, **options).arguments | {"return": result}
        with jaxtyped("context"):
            for name, hint in hints.items():
                if name in values and (fault := _fault(values[name], hint)):
                    mismatches[f"{function.__module__}.{function.__qualname__}, {name}"] = fault
        return result

    return wrapped


def _is_array(hint):
    return isinstance(hint, type) and issubclass(hint, AbstractArray)


def _fields(hint):
    is_record = isinstance(hint, type) and (issubclass(hint, tuple) or hasattr(hint, "__dataclass_fields__"))
    return inspect.get_annotations(hint) if is_record else {}


def _has_arrays(hint):
    return _is_array(hint) or any(map(_has_arrays, [*get_args(hint), *_fields(hint).values()]))


@functools.cache
def _of_any_library(hint):
    return hint.dtype[Any, hint.dim_str]


def _fault(value, hint):
    """What is wrong, or nothing."""
    origin, inner = get_origin(hint), get_args(hint)
    if _is_array(hint):
        with suppress(AnnotationError):  # an axis is computed from one that has no size yet
            if not hasattr(value, "shape") or isinstance(value, _of_any_library(hint)):
                return ""
        return f"{value.dtype}{list(value.shape)} is no {hint.dtype.__name__}[{hint.dim_str}] in this call"
    if origin in (Union, UnionType):
        options = [option for option in inner if option is not type(None)]
        return "" if any(not _fault(value, option) for option in options) else _fault(value, options[0])
    if _fields(hint) and isinstance(value, hint):
        with jaxtyped("context"):
            return _first((getattr(value, name, None), field) for name, field in _fields(hint).items())
    if origin is tuple and isinstance(value, tuple) and ... not in inner:
        return _first(zip(value, inner, strict=True))
    if origin in (dict, Mapping, list, tuple, Sequence) and isinstance(value, Mapping | list | tuple):
        items, item_hint = (value.values(), inner[-1]) if isinstance(value, Mapping) else (value, inner[0])
        for item in items:
            with jaxtyped("context"):  # a collection's arrays may differ in size
                if fault := _fault(item, item_hint):
                    return fault
    return ""


def _first(pairs):
    return next(filter(None, (_fault(value, hint) for value, hint in pairs if _has_arrays(hint))), "")


class _Loader(SourceFileLoader):
    def get_code(self, name):
        """Never from the bytecode cache, which the commands use."""
        tree = ast.parse(self.get_data(self.path), self.path)
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                decorator = ast.parse(f"__import__({__name__!r}, fromlist=['_']).checked", mode="eval").body
                node.decorator_list.append(ast.increment_lineno(decorator, node.lineno - 1))
        return compile(tree, self.path, "exec", dont_inherit=True)


class _Finder:
    def find_spec(self, name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name.partition(".")[0] in PACKAGES else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec
