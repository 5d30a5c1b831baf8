"""What the model is given for a picture: cached features, or pixels to encode."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from captioning.config import Encoder
from captioning.data import feature_cache, views
from captioning.data.feature_cache import CachedView
from captioning.data.views import Encoding, Framing
from common.data.dataset import Dataset, Split

DECODED_BYTES = 256 << 20  # of pictures kept in memory between steps

Rows = Int[np.ndarray, " batch"]
Draws = Float[np.ndarray, "batch 3"]  # uniform random numbers, which choose each picture's view


def fill_cache(data: Dataset, frozen: Encoding, settings: Encoder) -> None:
    """All that a run will need at once, so that a disk too small for it is found before training."""
    held_out = [CachedView(frozen, split) for name, split in data.splits.items() if name != "train"]
    feature_cache.fill(
        held_out + (_training_views(data["train"], frozen, settings) if settings.cache else [])
    )


def for_evaluation(split: Split, spec: Framing, frozen: Encoding | None) -> Callable[[Rows], Any]:
    if frozen is None:
        return lambda rows: np.stack([views.pixels(split[row]["image"], spec.crop, spec) for row in rows])
    plain = CachedView(frozen, split)
    feature_cache.fill([plain])
    return lambda rows: feature_cache.read([plain] * len(rows), rows)


def for_training(
    split: Split, spec: Framing, frozen: Encoding | None, settings: Encoder
) -> Callable[[Rows, Draws], Any]:
    if frozen is None or not settings.cache:
        return _fresh_views(split, spec, augment=settings.views > 0)
    cached = _training_views(split, frozen, settings)
    feature_cache.fill(cached)
    return lambda rows, draws: feature_cache.read([cached[int(d * len(cached))] for d in draws[:, 0]], rows)


def _training_views(split: Split, frozen: Encoding, settings: Encoder) -> list[CachedView]:
    augmented = [CachedView(frozen, split, (settings.view_seed, view)) for view in range(settings.views)]
    return augmented or [CachedView(frozen, split)]


def _fresh_views(split: Split, spec: Framing, augment: bool) -> Callable[[Rows, Draws], Any]:
    side = spec.resize if augment else spec.crop

    @lru_cache(maxsize=DECODED_BYTES // (3 * side**2))
    def squashed(row: int) -> np.ndarray:
        return views.pixels(split[row]["image"], side, spec)

    def load(rows: Rows, draws: Draws) -> np.ndarray:
        pictures = [squashed(row) for row in rows.tolist()]
        if augment:
            pictures = [views.crop_and_flip(p, spec.crop, d) for p, d in zip(pictures, draws, strict=True)]
        return np.stack(pictures)

    return load
