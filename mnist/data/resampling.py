"""Resampling as a matrix, for NumPy's arrays and JAX's alike."""

from typing import Any

import numpy as np
from jaxtyping import Float


def weights(
    places: Float[Any, "batch new"], reach: Float[Any, " batch"], length: int
) -> Float[Any, "batch new length"]:
    """Triangular filters around `places`, which are in pixels from the edge and stop at the last ones."""
    gaps = places.clip(0.5, length - 0.5)[..., None] - (np.arange(length, dtype=np.float32) + 0.5)[None, None]
    triangles = (1 - abs(gaps) / reach.clip(1)[:, None, None]).clip(0)
    return triangles / triangles.sum(-1, keepdims=True)


def steps(count: int) -> Float[np.ndarray, "1 count"]:
    """The centres of `count` pixels that run from -0.5 to 0.5."""
    return (np.arange(count, dtype=np.float32)[None] + 0.5) / count - 0.5
