"""From `config.data.source` to a prepared data set."""

from collections.abc import Iterator, Sequence
from functools import partial

from captioning.config import Data
from captioning.data import coco, flickr8k, own, photos, scenes
from captioning.data.photos import Photo
from common.data import dataset, images
from common.data.files import Files
from common.data.own.locating import is_table
from common.errors import UserError

SPLITS = ("train", "validation", "test")


def prepare(
    source: str, settings: Data, one_of: Sequence[str] = (), default_split: str = ""
) -> dataset.Dataset:
    """With `one_of`, downloads and prepares only the first of those splits that the source has.

    With `default_split`, a source that names no splits goes whole into that one.
    """
    if source == "demo":
        count = settings.demo_scenes
        return dataset.prepare("scenes", count, photos.FIELDS, lambda: photos.examples(_demo(count)))

    karpathy = settings.coco_splits == "karpathy"
    if source == "coco":
        files = Files.remote(source, coco.remotes(karpathy, one_of[:1] or SPLITS))
    else:
        files = (
            Files.remote(source, flickr8k.REMOTES)
            if source == "flickr8k"
            else Files.local(source, settings.columns)
        )

    def read() -> Iterator[dataset.Item]:
        published = _published_photos(files, karpathy)
        listed, notes = own.read(files, default_split) if published is None else (published, [])
        found = dict.fromkeys(photo.split for photo in listed)
        wanted = [split for split in one_of if split in found][:1] if one_of else SPLITS
        if listed and not wanted:
            raise UserError(f"{source} has no {' or '.join(one_of)} split. It has: {', '.join(found)}.")
        yield from notes
        yield from photos.examples([photo for photo in listed if photo.split in wanted])

    with files:
        key = [files.signature, karpathy, one_of, default_split]
        return dataset.prepare("captions", key, photos.FIELDS, read)


def _published_photos(files: Files, karpathy: bool) -> list[Photo] | None:
    """None unless the files are laid out as COCO 2014 or Flickr8k is."""
    if is_table(files):
        return None
    is_coco = karpathy or coco.TRAIN_CAPTIONS in files or coco.VAL_CAPTIONS in files
    if flickr8k.CAPTIONS in files:
        if is_coco and not karpathy:
            raise UserError(f"{files.label} holds both COCO and Flickr8k. Give the folder of one of them.")
        return flickr8k.read(files)
    if is_coco:
        return coco.read_karpathy_splits(files) if karpathy else coco.read_report_splits(files)
    return None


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
