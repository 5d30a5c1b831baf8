"""From `config.data.source` to a prepared data set."""

from collections.abc import Collection, Iterator
from functools import partial

from ml_collections import ConfigDict

from captioning.data import coco, flickr8k, photos, scenes
from captioning.data.photos import Photo
from common import dataset, images
from common.errors import UserError
from common.files import Files

SPLITS = ("train", "validation", "test")
READER_VERSION = 1  # raise it when a reader's output changes, so that no stale copy is used


def prepare(source: str, settings: ConfigDict, splits: Collection[str] = SPLITS) -> dataset.Dataset:
    """Downloads and prepares only what `splits` need."""
    if source == "demo":
        count = settings.demo_scenes
        key = [READER_VERSION, count]
        return dataset.prepare("scenes", key, photos.FIELDS, lambda: photos.examples(_demo(count)))

    karpathy = settings.coco_splits == "karpathy"
    if source == "coco":
        files = Files.remote(source, coco.remotes(karpathy, splits))
    else:
        files = Files.remote(source, flickr8k.REMOTES) if source == "flickr8k" else Files.local(source)

    def read() -> Iterator[dataset.Example | dataset.Skipped]:
        listed = _list_photos(files, karpathy)
        wanted = [photo for photo in listed if photo.split in splits]
        if not wanted:
            found = ", ".join(dict.fromkeys(photo.split for photo in listed)) or "none"
            raise UserError(f"{source} has no {' or '.join(splits)} split. It has: {found}.")
        return photos.examples(wanted)

    with files:
        key = [READER_VERSION, files.signature, karpathy, sorted(splits)]
        return dataset.prepare("captions", key, photos.FIELDS, read)


def _list_photos(files: Files, karpathy: bool) -> list[Photo]:
    if flickr8k.CAPTIONS in files:
        return flickr8k.read(files)
    if karpathy:
        return coco.read_karpathy_splits(files)
    if coco.TRAIN_CAPTIONS in files or coco.VAL_CAPTIONS in files:
        return coco.read_report_splits(files)
    raise UserError(
        f"{files.label} has no captions: it needs {coco.TRAIN_CAPTIONS} or {flickr8k.CAPTIONS}. "
        "Give the folder that holds both the captions and the photos, unpacked or as archives."
    )


def _demo(count: int) -> list[Photo]:
    def encoded(scene: scenes.Scene) -> bytes:
        return images.encode(scenes.draw(scene))

    held_out = min(max(count // 8, 2), 250)
    return [
        Photo(split, f"{split}-{index}", f"Scene {index}", [scene.caption], partial(encoded, scene))
        for split, size in zip(SPLITS, (count, held_out, held_out), strict=True)
        for index in range(size)
        for scene in [scenes.scene(split, index)]
    ]
