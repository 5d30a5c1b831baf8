"""Hashes of what a run was trained on, so that an evaluation can tell how much of it is not new."""

import hashlib
from typing import Any

import numpy as np
from jaxtyping import UInt64

from common.runs.folder import Folder, Metrics
from common.system.progress import log

SEEN_FILE = "seen.safetensors"

Hashes = UInt64[np.ndarray, " _count"]


def content_hash(content: bytes) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(content).digest()[:8]))


def read(folder: Folder[Any]) -> dict[str, Hashes]:
    """Empty for a model folder, which does not tell what it was trained on."""
    return folder.load_arrays(SEEN_FILE) if folder.is_run else {}


def count(pictures: Hashes, trained_on: Hashes | None, split: str) -> Metrics:
    repeated = None if trained_on is None else int(np.isin(pictures, trained_on).sum())
    if repeated and split != "train":
        log.warning(
            "%d of the %d %s pictures were trained on, which flatters the scores.",
            repeated,
            len(pictures),
            split,
        )
    return {"images": len(pictures), "images_trained_on": repeated}
