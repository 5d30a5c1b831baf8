"""A frozen encoder's features on disk, computed once and shared between configs."""

import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
from jaxtyping import Int, UInt8

from captioning.data import views
from common.data.dataset import Split
from common.system import cache, devices
from common.system.inference import map_rows
from common.system.parallel import thread_map
from common.system.progress import bar, byte_size, log

CACHE_VERSION = 2  # raise it when preprocessing or an encoder changes its output
CHUNK = 256  # pictures in a file, and so the most work that an interruption loses
CPU_BATCH_SIZE = 8
ACCELERATOR_BATCH_SIZE = 128

Features = dict[str, np.ndarray]


class CachedView:
    """One view of every picture in a split. `view` is a seed and a number, or None for the plain view."""

    def __init__(self, encoder: views.Encoding, split: Split, view: tuple[int, int] | None = None) -> None:
        self.encoder, self.split = encoder, split
        fingerprint, *settings = encoder.key
        key = cache.digest(CACHE_VERSION, split.column("content"), fingerprint, [*settings, view])
        self.folder = cache.root() / "features" / f"{encoder.name}-{split.name}-{key}"
        self._hold = cache.Hold(self.folder)
        self.chunks = range(math.ceil(len(split) / CHUNK))
        pixels = jax.ShapeDtypeStruct((1, encoder.framing.crop, encoder.framing.crop, 3), np.uint8)
        shapes = jax.eval_shape(encoder.encode, encoder.params, pixels)
        self.shapes = {name: array.shape[1:] for name, array in shapes.items()}
        self._draws = views.view_draws(*view, len(split)) if view else None

    def read_into(self, features: Features, position: int, row: int) -> None:
        # Plain reads, because mapped files would make resident memory grow with the data set.
        chunk, index = divmod(row, CHUNK)
        for name, array in features.items():
            path, target = self._path(name, chunk), array[position]
            descriptor = os.open(path, os.O_RDONLY)
            try:
                if os.preadv(descriptor, [target], index * target.nbytes) != target.nbytes:
                    raise OSError(f"{path} is damaged. Delete it, and it will be computed again.")
            finally:
                os.close(descriptor)

    def rows_of(self, chunk: int) -> Int[np.ndarray, " rows"]:
        return np.arange(chunk * CHUNK, min((chunk + 1) * CHUNK, len(self.split)))

    def has(self, chunk: int) -> bool:
        return all(Path(self._path(name, chunk)).exists() for name in self.shapes)

    def compute(self, chunk: int, params: Any, wait: bool) -> bool:
        """Returns False if another process is computing the chunk and `wait` is False."""
        try:
            with cache.lock_for(self.folder / f"{chunk:05}").acquire(blocking=wait):
                if not self.has(chunk):
                    cache.remove_leftovers(self.folder, f"*-{chunk:05}.float16")
                    encode = partial(self.encoder.encode, params)
                    features = map_rows(encode, self._pixels, self.rows_of(chunk), encoder_batch_size())
                    for name, array in features.items():
                        cache.write_atomically(Path(self._path(name, chunk)), array.tobytes())
        except filelock.Timeout:
            return False
        return True

    def _path(self, name: str, chunk: int) -> str:
        # The pooled files do not depend on the grid's size, so configs with any grid, or none, share them.
        size = self.encoder.grid if name == "grid" else ""
        return f"{self.folder}/{name}{size}-{chunk:05}.float16"

    def _pixels(self, rows: Int[np.ndarray, " batch"]) -> UInt8[np.ndarray, "batch crop crop 3"]:
        spec = self.encoder.framing

        def pixels(row: int) -> UInt8[np.ndarray, "crop crop 3"]:
            encoded = self.split[row]["image"]
            if self._draws is None:
                return views.pixels(encoded, spec.crop, spec)
            return views.crop_and_flip(views.pixels(encoded, spec.resize, spec), spec.crop, self._draws[row])

        return np.stack(list(thread_map(pixels, rows)))


def encoder_batch_size() -> int:
    per_device = CPU_BATCH_SIZE if jax.default_backend() == "cpu" else ACCELERATOR_BATCH_SIZE
    return per_device * jax.local_device_count()


def fill(cached: Sequence[CachedView]) -> None:
    """Computes the missing chunks. Processes that share a cache folder share the work."""
    missing = [(view, chunk) for view in cached for chunk in view.chunks if not view.has(chunk)]
    if not missing:
        return
    encoder = cached[0].encoder
    count = sum(len(view.rows_of(chunk)) for view, chunk in missing)
    size = count * sum(2 * math.prod(shape) for shape in cached[0].shapes.values())
    log.info(
        "Encoding %s views into %s of features in %s", f"{count:,}", byte_size(size), cached[0].folder.parent
    )
    cache.require_space(size, "The feature cache")
    params = devices.replicate_locally(encoder.params)
    with bar(None, "Encoding", total=count, unit="view") as progress:
        for wait in (False, True):
            busy = []
            for view, chunk in missing:
                if view.compute(chunk, params, wait):
                    progress.update(len(view.rows_of(chunk)))
                else:
                    busy.append((view, chunk))
            missing = busy


def read(cached: Sequence[CachedView], rows: Int[np.ndarray, " batch"]) -> Features:
    """The features of picture `rows[i]` in the view `cached[i]`."""
    features = {name: np.empty((len(rows), *shape), np.float16) for name, shape in cached[0].shapes.items()}
    for position, (view, row) in enumerate(zip(cached, rows.tolist(), strict=True)):
        view.read_into(features, position, row)
    return features
