"""Hashes of what a run was trained on, so that an evaluation can tell how much of it is not new."""

import hashlib

import numpy as np
from jaxtyping import UInt64

from common.system.progress import log
from common.runs.run import Metrics

SEEN_FILE = "seen.safetensors"

Hashes = UInt64[np.ndarray, " count"]


def content_hash(content: bytes) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(content).digest()[:8]))


def count(pictures: Hashes, trained_on: Hashes, split: str) -> Metrics:
    repeated = int(np.isin(pictures, trained_on).sum())
    if repeated and split != "train":
        log.warning(
            "%d of the %d %s pictures were trained on, which flatters the scores.",
            repeated,
            len(pictures),
            split,
        )
    return {"images": len(pictures), "images_trained_on": repeated}
