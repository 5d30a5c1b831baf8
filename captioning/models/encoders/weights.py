"""Finds pretrained weights, on the model hub or on disk, and loads them as an encoder's parameters."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub as hub
import jax
import numpy as np
import safetensors
from flax.traverse_util import flatten_dict

from captioning.models.encoders.checkpoint import Checkpoint, Params
from captioning.models.encoders.spec import SPECS
from common.errors import UserError

DEFAULT_WEIGHTS = {
    **{f"resnet{depth}": f"timm/resnet{depth}.tv_in1k" for depth in (18, 34, 50, 101, 152)},
    "vgg16": "timm/vgg16.tv_in1k",
    "siglip": "google/siglip-base-patch16-224",
}
FILE_NAME = "model.safetensors"
HUB_TIMEOUT_SECONDS = 8


@dataclass(frozen=True)
class Weights:
    """A safetensors file, the hub commit that it came from (empty for a local file), and its SHA-256."""

    path: Path
    revision: str
    fingerprint: str


def locate(name_or_path: str, revision: str = "") -> Weights:
    """Finds a safetensors file, a folder with a model.safetensors, or a model on the hub.

    A model in the hub's local cache is used without asking the hub for a newer one.
    """
    path = Path(name_or_path).expanduser()
    if path.is_dir():
        path /= FILE_NAME
    if path.is_file():
        return Weights(path.absolute(), "", _sha256(path))
    if path.suffix == ".safetensors" or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name_or_path):
        raise UserError(f"No weights at {path}: give a .safetensors file, or a hub name such as owner/model.")

    cached = hub.try_to_load_from_cache(name_or_path, FILE_NAME, revision=revision or None)
    path = Path(cached if isinstance(cached, str) else _download(name_or_path, revision or None))
    # The hub's cache links snapshots/<commit>/<file> to blobs/<SHA-256>.
    blob = path.readlink().name if path.is_symlink() else ""
    return Weights(path, path.parent.name, blob if re.fullmatch("[0-9a-f]{64}", blob) else _sha256(path))


def load(architecture: str, weights: Weights) -> Params:
    """The `params` collection of `SPECS[architecture].module()`, as float32 NumPy arrays."""
    if architecture not in DEFAULT_WEIGHTS:
        raise UserError(f"The {architecture} encoder takes no pretrained weights: leave them unset.")
    stored = weights.path.resolve()  # deleting only the hub's link would bring the same file back
    try:
        with safetensors.safe_open(stored, "numpy") as file:
            params = _convert(architecture, Checkpoint(file.keys(), file.get_tensor))
    except (safetensors.SafetensorError, OSError) as error:
        raise UserError(
            f"{stored} is not a readable safetensors file ({error}): delete it and fetch it again."
        ) from error
    except (KeyError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{weights.path} does not fit {architecture} ({cause}): "
            f"use weights like those of {DEFAULT_WEIGHTS[architecture]}."
        ) from error
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(params)):
        raise UserError(f"{stored} holds values that are not finite: delete it and fetch it again.")
    return params


def _convert(architecture: str, checkpoint: Checkpoint) -> Params:
    spec = SPECS[architecture]
    module = spec.module()
    params = module.convert(checkpoint)
    # A deeper ResNet has every tensor of a shallower one, so only the leftovers give it away.
    if checkpoint.unread:
        raise ValueError(f"it also has '{min(checkpoint.unread)}'")
    images = jax.ShapeDtypeStruct((1, spec.crop, spec.crop, 3), np.uint8)
    expected = jax.eval_shape(lambda images: module.init(jax.random.key(0), images), images)["params"]
    found = flatten_dict(params, sep=".")
    for name, array in flatten_dict(expected, sep=".").items():
        if found[name].shape != array.shape:
            raise ValueError(f"{name} has shape {found[name].shape}, not {array.shape}")
    return params


def _download(name: str, revision: str | None) -> str:
    try:
        # The download retries for a long time when there is no network; this one request does not.
        hub.get_hf_file_metadata(
            hub.hf_hub_url(name, FILE_NAME, revision=revision), timeout=HUB_TIMEOUT_SECONDS
        )
        return hub.hf_hub_download(name, FILE_NAME, revision=revision)
    except Exception as error:  # the hub passes on the errors of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"Could not get {FILE_NAME} of {name} at revision {revision or 'main'} from the model hub "
            f"({cause}): check the name, the revision and the network, "
            "or give the path of a local .safetensors file."
        ) from error


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Could not read {path} ({error.strerror}): check its permissions.") from error
