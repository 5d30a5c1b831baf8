"""A source's readable pictures, each with its label and its split."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import UInt8

from common.data import images
from common.data.dataset import Skipped, Watched
from common.data.files import Files, Reader
from common.data.own import copies
from common.data.own.listing import Kind, Listed, list_pictures
from common.data.own.tables import Row
from common.errors import UserError
from common.system.parallel import attempt_each
from common.system.progress import bar, log, some_of

HELD_OUT_SHARE = 0.1  # for validation, and as much again for the test split
FEWEST_HELD_OUT = 2

Label = TypeVar("Label")


@dataclass(frozen=True)
class Picture(Generic[Label]):
    name: str
    split: str
    label: Label
    read: Reader
    size: tuple[int, int]  # as displayed


class _Look(NamedTuple):
    size: tuple[int, int]
    thumbnail: UInt8[np.ndarray, "16 16 3"]


def read(
    files: Files, kind: Kind, parse: Callable[[Sequence[Row]], Label], unsplit: str = ""
) -> tuple[list[Picture[Label]], list[Skipped | Watched]]:
    """`parse` makes a label of a picture's rows. Those with no split go to `unsplit`, if it is set."""
    listing = list(list_pictures(files, kind))
    listed = [item for item in listing if isinstance(item, Listed)]
    notes = [item for item in listing if not isinstance(item, Listed)]
    labels = [parse(item.rows) for item in listed]  # a mistake in the table shows before the slow part
    looks = bar(attempt_each(_look, listed), "Checking", total=len(listed), unit="picture")
    pictures, thumbnails = [], []
    for item, label, look in zip(listed, labels, looks, strict=True):
        if isinstance(look, UserError):
            notes.append(Skipped(str(look).removesuffix(".")))
        else:
            pictures.append(Picture(item.name, item.split or unsplit, label, item.read, look.size))
            thumbnails.append(look.thumbnail)
    if unsplit or not pictures:
        return pictures, notes
    try:
        splits = assign_splits([picture.split for picture in pictures], np.stack(thumbnails))
    except UserError as error:
        reasons = [note.reason for note in notes if isinstance(note, Skipped)]
        raise UserError(f"{error} Skipped: {some_of(reasons, 3)}." if reasons else str(error)) from None
    return [replace(picture, split=split) for picture, split in zip(pictures, splits, strict=True)], notes


def assign_splits(given: Sequence[str], thumbnails: copies.Thumbnails) -> list[str]:
    """Keeps the given splits, and holds out by content those that are lacking, with copies kept together.

    A photo's lot depends on its own pixels, so that adding photos to a large set moves none of the others.
    """
    splits, groups = np.array([split or "train" for split in given], object), copies.groups(thumbnails)
    held_out = ["validation"] if any(given) else ["validation", "test"]
    if "validation" not in given and "train" in splits:
        lots = np.ones(groups.max() + 1)
        np.minimum.at(lots, groups, [_lot(thumbnail) for thumbnail in thumbnails])
        order = np.unique(groups[splits == "train"])
        order = order[np.argsort(lots[order])]
        if len(order) <= FEWEST_HELD_OUT * len(held_out):
            raise UserError(
                f"There are only {len(order)} different pictures to train on, too few to hold any out. "
                f"Give at least {FEWEST_HELD_OUT * len(held_out) + 1}."
            )
        ends = {"validation": (order, lots[order]), "test": (order[::-1], 1 - lots[order])}
        for name in held_out:
            ranked, distances = ends[name]
            usual = HELD_OUT_SHARE * len(order)
            count = max(
                int(np.clip((distances < HELD_OUT_SHARE).sum(), usual / 2, usual * 1.5)), FEWEST_HELD_OUT
            )
            splits[np.isin(groups, ranked[:count]) & (splits == "train")] = name
        log.info("Held out by the pictures' content: %s", " and ".join(held_out))
    if leaked := np.isin(groups[splits != "train"], groups[splits == "train"]).sum():
        log.warning("%d held-out pictures have a copy in the train split, which flatters the scores.", leaked)
    return splits.tolist()


def _look(item: Listed) -> _Look:
    picture = images.load(item.read(), at_least=8 * copies.SIDE, name=item.name)
    return _Look(picture.full_size, copies.thumbnail(picture.image))


def _lot(thumbnail: UInt8[np.ndarray, "16 16 3"]) -> float:
    return int.from_bytes(hashlib.sha256(thumbnail.tobytes()).digest()[:6]) / 2**48
