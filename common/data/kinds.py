"""The kinds of field that a record can have, and how TFDS stores each."""

import json
from typing import Any, Literal, NamedTuple

import numpy as np
import tensorflow_datasets as tfds


class Tensor(NamedTuple):
    """A numeric field. The shape may be empty, and its first size may be None."""

    shape: tuple[int | None, ...]
    dtype: type


Field = Literal["image", "text", "texts"] | Tensor  # encoded bytes, a str, a list of str, or numbers


def is_small(field: Field) -> bool:
    return len(field.shape) < 2 or None in field.shape if isinstance(field, Tensor) else field != "image"


def feature(field: Field) -> Any:
    if isinstance(field, Tensor):
        # Without an encoding, TFDS stores every pixel as an int64 of its own.
        encoding = "bytes" if field.shape and None not in field.shape else "none"
        return tfds.features.Tensor(shape=field.shape, dtype=field.dtype, encoding=encoding)
    if field == "image":
        return tfds.features.Image()
    return tfds.features.Text() if field == "text" else tfds.features.Sequence(tfds.features.Text())


def content(value: Any, field: Field) -> bytes:
    if isinstance(field, Tensor):
        return np.asarray(value, field.dtype).tobytes()
    return value if field == "image" else json.dumps(value).encode()


def restore(value: Any, field: Field) -> Any:
    if isinstance(field, Tensor):
        return np.asarray(value, field.dtype).reshape([-1 if size is None else size for size in field.shape])
    if field == "image":
        return value
    return value.decode() if field == "text" else [text.decode() for text in value]
