"""Reading and writing the files of a run folder, or of a model folder."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Self

import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from common.config.loading import S
from common.config.shared import as_path
from common.errors import UserError
from common.nn.compute import Variables
from common.runs import manifest as manifests
from common.system import cache, devices

MODEL_FOLDER, MODEL_FILE = "model", "model.safetensors"
CHECKPOINT_FOLDER = "checkpoints"
RESULTS_FILE = "results.json"

Metrics = dict[str, Any]
Results = dict[str, Metrics]  # by split


@dataclass(frozen=True)
class Folder(Generic[S]):
    """With several hosts, only the first writes; on the others the writing methods do nothing."""

    path: Path
    settings: S
    manifest: Mapping[str, Any]

    @classmethod
    def open(cls, path: str | os.PathLike[str], kind: type[S]) -> Self:
        folder = as_path(path, "The folder")
        return cls(folder, *manifests.read(folder, kind))

    @property
    def is_run(self) -> bool:
        return self.manifest["format"] == manifests.RUN_FORMAT

    @property
    def model(self) -> Self:
        """All that prediction needs, and nothing that is private to the run."""
        is_apart = self.is_run and self.manifest["format_version"] > 1
        if not is_apart:
            return self
        manifest = {"format": manifests.MODEL_FORMAT, "format_version": self.manifest["format_version"]}
        return replace(self, path=self.path / MODEL_FOLDER, manifest=manifest)

    def digest(self) -> str:
        """Of the model's settings and weights. Some settings leave a run the same, yet change its answers."""
        return cache.digest(self.settings.without_local_paths().to_dict(), self.weights_digest())

    def weights_digest(self) -> str:
        with self._reading(MODEL_FILE), (self.path / MODEL_FILE).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def write(self, name: str, content: bytes) -> None:
        if devices.is_lead():
            cache.write_atomically(self.path / name, content)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, as_json(value))

    def read_json(self, name: str) -> Any:
        with self._reading(name):
            return json.loads((self.path / name).read_bytes())

    def save_arrays(self, tree: Mapping[str, Any], name: str = MODEL_FILE, **notes: Any) -> None:
        """Saves nested dictionaries of arrays, together with small JSON-like notes."""
        flat = traverse_util.flatten_dict(dict(tree), sep="/")
        arrays = {key: np.asarray(array, order="C") for key, array in flat.items()}
        self.write(name, safetensors.numpy.save(arrays, {"notes": json.dumps(notes)}))

    def load_arrays(self, name: str = MODEL_FILE) -> Variables:
        with self._reading(name):
            arrays = safetensors.numpy.load_file(self.path / name)
        if name == MODEL_FILE:  # the ready models are stored in half precision
            arrays = {key: a.astype(np.float32) if a.dtype == np.float16 else a for key, a in arrays.items()}
        return traverse_util.unflatten_dict(arrays, sep="/")

    def notes(self, name: str = MODEL_FILE) -> dict[str, Any]:
        with self._reading(name), safetensors.safe_open(self.path / name, "numpy") as file:
            return json.loads(file.metadata()["notes"])

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise UserError(
                f"{self.path} has no {name}. Run its train command to finish it, or copy the folder again."
            ) from error
        except (ValueError, safetensors.SafetensorError) as error:
            raise UserError(f"{self.path / name} is damaged ({error}). Restore it from a copy.") from error


def as_json(value: Any) -> bytes:
    """A file's name need not be valid UTF-8; its odd bytes become JSON's escapes."""
    return (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode(errors="backslashreplace")
