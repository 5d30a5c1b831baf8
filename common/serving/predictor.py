"""What `load(workdir)` returns in every task."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

import numpy as np
from PIL import Image

from common.data.files import walk
from common.data.images import SUFFIXES, Source, has_more_frames
from common.errors import UserError
from common.system.parallel import attempt_each, chunks, thread_map
from common.system.progress import log, some_of

if TYPE_CHECKING:
    from common.config.shared import Settings
    from common.nn.compute import Variables
    from common.runs.folder import Folder

FIRST_FRAME_ONLY = "Only the first of its frames or pages was read."

Row = dict[str, Any]
Prepared = TypeVar("Prepared")


class Graph(NamedTuple):
    """A model as one function with plain kernels, for export."""

    function: Callable[[Any], dict[str, Any]]  # of a batch of uint8 pictures; it holds the weights
    shape: tuple[int, ...]  # of one picture
    about: dict[str, Any]  # what else a program needs, to prepare a picture and to read the outputs


class Predictor(ABC, Generic[Prepared]):
    columns: tuple[str, ...]  # the keys of a row
    later_columns: tuple[str, ...] = ()  # further keys, which follow `error` in CSV so that no column moves
    batch_size: int
    batches_ahead = 0  # how many may run beside the one that is waited for
    folder: "Folder[Any]"  # the model's; `Task.load` sets it

    @property
    def settings(self) -> "Settings":
        return self.folder.settings

    @property
    def weights(self) -> "Variables":
        """A copy of what training learned, as nested dictionaries of NumPy arrays."""
        return self.folder.load_arrays()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.settings.name!r} from {self.folder.path}>"

    @abstractmethod
    def prepare(self, image: Source) -> Prepared:
        """One picture as the model's input. Runs on threads, and raises UserError for a bad picture."""

    @abstractmethod
    def predict_prepared(self, inputs: Sequence[Prepared]) -> list[Row]:
        """A row for each of 1 to `batch_size` inputs."""

    def predict(self, images: Source | Iterable[Source]) -> list[Row]:
        """A row for each path, PIL image or uint8 array. Raises UserError if one cannot be read.

        The pictures of a folder, at any depth, get rows that also have `file`.
        """
        rows = []
        for is_folder, group in groupby(_as_many(images), _is_folder):
            files = find_pictures([Path(path).expanduser() for path in cast(Any, group)]) if is_folder else []
            for index, outcome in enumerate(self.stream(files or group)):
                if isinstance(outcome, UserError):
                    raise outcome
                rows.append(as_row(files[index], outcome) if files else outcome)
        return rows

    def file_rows(self, files: Sequence[Path]) -> Iterator[list[Row]]:
        """The command's rows for each file in turn. A picture has one."""
        return ([as_row(file, outcome)] for file, outcome in zip(files, self.stream(files), strict=True))

    def copy_frozen_weights(self, destination: Path) -> None:
        """Adds to a copy of the model's folder the weights that it only names. Most models have none."""

    def graph(self) -> Graph:
        raise UserError("This kind of model cannot be exported to ONNX. Use --format=folder.")

    def warm_up(self) -> None:
        """Compiles for one picture, so that the first real one does not wait."""
        self.predict(np.zeros((64, 64, 3), np.uint8))

    def stream(self, images: Source | Iterable[Source]) -> Iterator[Row | UserError]:
        """Rows as they are ready, in order, with an error in place of each picture that cannot be read."""
        prepared = attempt_each(self._prepare_with_note, _as_many(images), ahead=self.batch_size)
        for outcomes in thread_map(self._outcomes, chunks(prepared, self.batch_size), self.batches_ahead):
            yield from outcomes

    def _prepare_with_note(self, image: Source) -> tuple[Prepared, Row]:
        return self.prepare(image), {"note": FIRST_FRAME_ONLY} if has_more_frames(image) else {}

    def _outcomes(self, batch: Sequence[tuple[Prepared, Row] | UserError]) -> list[Row | UserError]:
        readable = [item[0] for item in batch if not isinstance(item, UserError)]
        rows = iter(self.predict_prepared(readable) if readable else [])
        return [item if isinstance(item, UserError) else next(rows) | item[1] for item in batch]


def find_pictures(paths: Sequence[Path]) -> list[Path]:
    """Files are taken as given; folders are searched, at any depth, for names that pictures have."""
    pictures: list[Path] = []
    for path in paths:
        if not _is_folder(path):
            pictures.append(path)
            continue
        files = list(walk(path))
        pictures += [file for file in files if file.suffix.lower() in SUFFIXES]
        if others := [file.name for file in files if file.suffix.lower() not in SUFFIXES]:
            log.info("Not named like pictures, so left out of %s: %s", path, some_of(others))
    if not pictures:
        raise UserError(f"There are no pictures in {some_of([str(path) for path in paths])}.")
    return pictures


def as_row(file: str | Path, outcome: Row | UserError) -> Row:
    return {"file": str(file)} | ({"error": str(outcome)} if isinstance(outcome, UserError) else outcome)


def _is_folder(source: Source) -> bool:
    """`Path` would raise for a name that is too long or forbidden, which the loader explains better."""
    return isinstance(source, str | os.PathLike) and os.path.isdir(os.path.expanduser(source))  # noqa: PTH111, PTH112


def _as_many(images: Any) -> Iterable[Source]:
    if hasattr(images, "__array__") and np.asarray(images).dtype.kind in "buif":  # also JAX and PyTorch
        images = np.asarray(images)
        return [images] if images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4) else images
    return [images] if isinstance(images, str | bytes | os.PathLike | Image.Image) else images
