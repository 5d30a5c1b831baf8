"""Our side of the encoders' rows: pooled features from JPEG files, computed as the feature cache's are."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.worker import Facts, Work
from captioning.data import feature_cache, views
from captioning.models import features
from captioning.models.encoders import weights
from captioning.models.encoders.spec import declaration
from common.data import hub
from common.system import devices, inference

PHOTOS = {"resnet50": 128, "siglip": 32}


def photos(data: Path, folder: Path, name: str) -> None:
    (folder / "weights.safetensors").symlink_to(hub.locate(declaration(name).weights).path)
    for photo in sorted((data / "flickr8k").rglob("*.jpg"))[: PHOTOS[name]]:
        (folder / photo.name).symlink_to(photo)


def encode(folder: Path, name: str) -> Work:
    (spec, params, _, _), files = weights.pretrained(name), sorted(folder.glob("*.jpg"))
    extract = partial(
        features.Extractor(spec, 0, devices.compute("float32")).frozen, devices.replicate_locally(params)
    )

    def load(rows: np.ndarray) -> np.ndarray:
        return np.stack([views.pixels(files[row], spec.crop, spec) for row in rows])

    def work() -> Facts:
        found = inference.map_rows(extract, load, np.arange(len(files)), feature_cache.encoder_batch_size())
        return {"photos": len(files), "norm": np.linalg.norm(found["pooled"].astype(float))}

    return work
