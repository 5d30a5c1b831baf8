"""What `load(workdir)` returns in every task."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from PIL import Image

from common.data.images import Source
from common.errors import UserError
from common.system.parallel import attempt_each, chunks, thread_map

Row = dict[str, Any]
Prepared = TypeVar("Prepared")


class Predictor(ABC, Generic[Prepared]):
    columns: tuple[str, ...]  # the keys of a row
    later_columns: tuple[str, ...] = ()  # further keys, which follow `error` in CSV so that no column moves
    batch_size: int
    batches_ahead = 0  # how many may run beside the one that is waited for

    @abstractmethod
    def prepare(self, image: Source) -> Prepared:
        """One picture as the model's input. Runs on threads, and raises UserError for a bad picture."""

    @abstractmethod
    def predict_prepared(self, inputs: Sequence[Prepared]) -> list[Row]:
        """A row for each of 1 to `batch_size` inputs."""

    def predict(self, images: Source | Iterable[Source]) -> list[Row]:
        """A row for each path, PIL image or uint8 array. Raises UserError if one cannot be read."""
        rows = []
        for outcome in self.stream(images):
            if isinstance(outcome, UserError):
                raise outcome
            rows.append(outcome)
        return rows

    def warm_up(self) -> None:
        """Compiles for one picture, so that the first real one does not wait."""
        self.predict(np.zeros((64, 64, 3), np.uint8))

    def stream(self, images: Source | Iterable[Source]) -> Iterator[Row | UserError]:
        """Rows as they are ready, in order, with an error in place of each picture that cannot be read."""
        prepared = attempt_each(self.prepare, _as_many(images), ahead=self.batch_size)
        for outcomes in thread_map(self._outcomes, chunks(prepared, self.batch_size), self.batches_ahead):
            yield from outcomes

    def _outcomes(self, batch: Sequence[Prepared | UserError]) -> list[Row | UserError]:
        readable = [item for item in batch if not isinstance(item, UserError)]
        rows = iter(self.predict_prepared(readable) if readable else [])
        return [item if isinstance(item, UserError) else next(rows) for item in batch]


def _as_many(images: Any) -> Iterable[Source]:
    if hasattr(images, "__array__") and np.asarray(images).dtype.kind in "buif":  # also JAX and PyTorch
        images = np.asarray(images)
        return [images] if images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4) else images
    return [images] if isinstance(images, str | bytes | os.PathLike | Image.Image) else images
