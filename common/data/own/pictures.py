"""A source's readable pictures, each with its label and its split."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from common.data import images
from common.data.archives import Reader
from common.data.dataset import Counted, Note, OwnData, Skipped
from common.data.files import Files
from common.data.own import copies
from common.data.own.listing import Kind, Listed, list_pictures
from common.data.own.locating import shown
from common.data.own.tables import Row
from common.errors import UserError
from common.system.parallel import attempt_each
from common.system.progress import bar, log, some_of

HELD_OUT_SHARE = 0.1  # for validation, and as much again for the test split
FEWEST_HELD_OUT = 2
SLACK = 0.5  # by which a share may be off, so that added pictures seldom move the others
MOST_VERSIONS = 8  # of one picture

Label = TypeVar("Label")
Numbers = Int[np.ndarray, " count"]  # one for each picture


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
    content_hash: bytes
    answer: str  # the numbers or the class that it shows; empty for captions, which differ among copies
    has_more_frames: bool


def read(
    files: Files, kind: Kind, parse: Callable[[Sequence[Row]], Label], default_split: str = ""
) -> tuple[list[Picture[Label]], list[Note]]:
    """`parse` makes a label of a picture's rows. Those with no split go to `default_split`, if it is set."""
    listing = list(list_pictures(files, kind))
    listed = [item for item in listing if isinstance(item, Listed)]
    notes: list[Note] = [OwnData(), *(item for item in listing if not isinstance(item, Listed))]
    labels = [parse(item.rows) for item in listed]  # a mistake in the table shows before the slow part
    outcomes = bar(attempt_each(partial(_look, kind), listed), "Checking", total=len(listed), unit="picture")
    pictures, looks = [], []
    for item, label, look in zip(listed, labels, outcomes, strict=True):
        if isinstance(look, UserError):
            notes.append(Skipped(str(look).removesuffix(".")))
        else:
            pictures.append(Picture(item.name, item.split or default_split, label, item.read, look.size))
            looks.append(look)
    if pictures and not all(picture.split == default_split != "" for picture in pictures):
        try:
            splits, leaked = _split([picture.split for picture in pictures], looks, not default_split)
        except UserError as error:
            reasons = [note.reason for note in notes if isinstance(note, Skipped)]
            raise UserError(f"{error} Skipped: {some_of(reasons, 3)}." if reasons else str(error)) from None
        pictures = [replace(picture, split=split) for picture, split in zip(pictures, splits, strict=True)]
        notes += [Counted(split, "images_with_copy_in_train") for split in splits[leaked]]
    animated = (picture for picture, look in zip(pictures, looks, strict=True) if look.has_more_frames)
    return pictures, notes + [Counted(picture.split, "images_read_as_first_frame") for picture in animated]


def _split(given: list[str], looks: Sequence[_Look], may_hold_out: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's split, and whether it is held out although train has a copy."""
    answers = {look.content_hash: look.answer for look in looks}  # identical files, whatever their labels
    alike = copies.groups(np.stack([look.thumbnail for look in looks]))
    groups = _numbered(zip(alike, (answers[look.content_hash] for look in looks), strict=True))
    splits = np.array([split or "train" for split in given], object)
    if may_hold_out and "validation" not in splits and "train" in splits:
        names = ["validation"] if any(given) else ["validation", "test"]
        files = _numbered(look.content_hash for look in looks)
        units = _numbered(np.where(_is_crowded(groups, files), -1 - files, groups))
        splits = _hold_out(splits, names, units, looks, 0 if _is_crowded(alike, files).any() else SLACK)
    return splits, np.isin(groups, groups[splits == "train"]) & (splits != "train")


def _is_crowded(groups: Numbers, files: Numbers) -> Bool[np.ndarray, " count"]:
    """Whether a picture is among so many look-alikes that they are a fixed camera's frames, not copies."""
    versions = np.bincount(groups[np.unique(files, return_index=True)[1]])
    return versions[groups] > max(MOST_VERSIONS, versions.sum() * HELD_OUT_SHARE / 2)


def _hold_out(
    splits: np.ndarray, names: list[str], groups: Numbers, looks: Sequence[_Look], slack: float
) -> np.ndarray:
    """Moves whole groups out of train: those of the lowest random ranks, and then those of the highest."""
    sizes = np.bincount(groups[splits == "train"])
    order, ranks = np.flatnonzero(sizes), _group_ranks(groups, looks)
    if len(order) <= FEWEST_HELD_OUT * len(names):
        raise UserError(
            f"There are only {len(order)} different pictures to train on, too few to hold any out. "
            f"Give at least {FEWEST_HELD_OUT * len(names) + 1}."
        )
    # A group that would fill half of a held-out split stays in train, as long as enough others are left.
    fitting = max(HELD_OUT_SHARE * sizes.sum() / 2, np.sort(sizes[order])[FEWEST_HELD_OUT * len(names)])
    order = order[sizes[order] <= fitting]
    order = order[np.argsort(ranks[order])]
    usual, splits = HELD_OUT_SHARE * sizes[order].sum(), splits.copy()
    for name in names:
        ranked, distances = (order, ranks) if name == "validation" else (order[::-1], 1 - ranks)
        drawn = sizes[ranked] @ (distances[ranked] < HELD_OUT_SHARE)
        wanted = np.clip(drawn, usual * (1 - slack), usual * (1 + slack))
        count = max((sizes[ranked].cumsum() <= wanted).sum(), FEWEST_HELD_OUT)
        splits[np.isin(groups, ranked[:count]) & (splits == "train")] = name
    log.info("Held out by the pictures' content: %s", " and ".join(names))
    return splits


def _group_ranks(groups: Numbers, looks: Sequence[_Look]) -> Float[np.ndarray, " groups"]:
    """Uniform in 0..1, and fixed by a group's own pixels: adding to a large set moves no other picture."""
    ranks = {(group, _random_rank(look.thumbnail)) for group, look in zip(groups, looks, strict=True)}
    return np.bincount(*zip(*sorted(ranks), strict=True)) % 1  # the least would favour large groups


def _random_rank(thumbnail: UInt8[np.ndarray, "16 16 3"]) -> float:
    return int.from_bytes(sha256(thumbnail.tobytes()).digest()[:6]) / 2**48


def _look(kind: Kind, item: Listed) -> _Look:
    content = item.read()
    # Without its colour profile, whose rounding could move a picture to another split on another machine.
    picture = images.load(content, 8 * copies.SIDE, shown(item.name), use_profile=False)
    answers = {row.digits(kind.target) for row in item.rows if not kind.columns[kind.target].is_text}
    return _Look(
        picture.full_size,
        copies.thumbnail(picture.image),
        sha256(content).digest(),
        " ".join(sorted(answers)),
        images.has_more_frames(content),
    )


def _numbered(keys: Iterable[Hashable]) -> Numbers:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
