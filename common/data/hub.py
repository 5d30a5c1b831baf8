"""Finds a pretrained model's files, on the model hub or on disk."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import numpy as np
import safetensors

from common.errors import UserError, first_line
from common.system.progress import byte_size, log

WEIGHTS_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"
TIMEOUT_SECONDS = 8
LARGE_BYTES = 1 << 20  # the size of a larger download is stated first


@dataclass(frozen=True)
class Weights:
    """Safetensors files, and their SHA-256. `name` and `revision` are the hub's, and empty on disk."""

    files: tuple[Path, ...]
    name: str
    revision: str
    fingerprint: str
    prefix: str = ""  # of the files' names, where they share a folder with others

    @property
    def path(self) -> Path:
        return self.files[0]

    def beside(self, file_name: str) -> Path:
        """Another file of the same model."""
        if self.name:
            return fetch(self.name, file_name, self.revision)
        return self.path.with_name(self.prefix + file_name)

    @contextmanager
    def open(self) -> Iterator[tuple[list[str], Callable[[str], np.ndarray]]]:
        """The tensors' names, and a function that reads one."""
        with ExitStack() as stack:
            holders: dict[str, Any] = {}
            for path in self.files:
                stored = path.resolve()  # deleting only the hub's link would bring the same file back
                try:
                    file = stack.enter_context(safetensors.safe_open(stored, "numpy"))
                except (safetensors.SafetensorError, OSError) as error:
                    raise UserError(
                        f"{stored} is not a readable safetensors file ({error}): "
                        "delete it and fetch it again."
                    ) from error
                holders |= dict.fromkeys(file.keys(), file)
            yield list(holders), lambda name: holders[name].get_tensor(name)


def locate(name_or_path: str, revision: str = "") -> Weights:
    """Finds a safetensors file, or a model with one or several, in a folder or on the hub."""
    path = Path(name_or_path).expanduser().absolute()
    if path.is_dir():
        is_sharded = (path / INDEX_FILE).is_file() and not (path / WEIGHTS_FILE).is_file()
        path /= INDEX_FILE if is_sharded else WEIGHTS_FILE
    if path.is_file():
        name = revision = ""
    elif path.suffix == ".safetensors" or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name_or_path):
        raise UserError(f"No weights at {path}: give a .safetensors file, or a hub name such as owner/model.")
    else:
        name = name_or_path
        path = fetch(name, WEIGHTS_FILE, revision, otherwise=INDEX_FILE)
        revision = path.parent.name  # the hub's cache links snapshots/<commit>/<file> to blobs/<SHA-256>
    if path.name != INDEX_FILE:
        return Weights((path,), name, revision, fingerprint_of([path], is_cached=bool(name)))
    shards = sorted({Path(shard).name for shard in read_json(path).get("weight_map", {}).values()})
    if not shards:
        raise UserError(f"{path} lists no weights: delete it and fetch it again.")
    files = tuple(map(Weights((path,), name, revision, "").beside, shards))
    return Weights(files, name, revision, fingerprint_of(files, is_cached=bool(name)))


def locate_exactly(name: str, revision: str, fingerprint: str) -> Weights:
    """The newest revision serves as well if it has the same weights, for a mirror may keep no other."""
    is_cached = partial(hub.try_to_load_from_cache, name, "config.json")
    errors = []
    for candidate in sorted((revision, "main"), key=lambda each: not is_cached(revision=each)):
        try:
            if (found := locate(name, candidate)).fingerprint == fingerprint:
                return found
        except UserError as error:
            errors.append(error)
    raise (errors or [UserError(f"{name} no longer has the weights that this model was trained with.")])[0]


def fingerprint_of(files: Sequence[Path], is_cached: bool = False) -> str:
    digests = [_sha256(file, is_cached) for file in files]
    return digests[0] if len(digests) == 1 else hashlib.sha256(" ".join(digests).encode()).hexdigest()


def fetch(name: str, file_name: str, revision: str = "", otherwise: str = "") -> Path:
    """A model's file or, if it has none, `otherwise`. The hub is not asked about a file in its cache."""
    for candidate in filter(None, (file_name, otherwise)):
        cached = hub.try_to_load_from_cache(name, candidate, revision=revision or None)
        if isinstance(cached, str):
            return Path(cached)
    try:
        # The download retries for a long time when there is no network; this one request does not.
        url = hub.hf_hub_url(name, file_name, revision=revision or None)
        size = hub.get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS).size or 0
        if size > LARGE_BYTES:
            log.info("Downloading %s of %s (%s), once", file_name, name, byte_size(size))
        return Path(hub.hf_hub_download(name, file_name, revision=revision or None))
    except Exception as error:  # the hub passes on the errors of whichever HTTP library it uses
        if otherwise and isinstance(error, hub.errors.EntryNotFoundError):
            return fetch(name, otherwise, revision)
        cause = first_line(error)
        raise UserError(
            f"Could not get {file_name} of {name} at revision {revision or 'main'} from the model hub "
            f"({cause}): check the name, the revision and the network."
        ) from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        cause = getattr(error, "strerror", error)
        raise UserError(f"Could not read {path} ({cause}): fetch the model's whole folder again.") from error


def _sha256(path: Path, is_cached: bool) -> str:
    if is_cached and path.is_symlink() and re.fullmatch("[0-9a-f]{64}", path.readlink().name):
        return path.readlink().name
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Could not read {path} ({error.strerror}): check that it is there.") from error
