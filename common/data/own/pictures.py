"""A source's readable pictures, each with its label and its split."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import compress
from typing import Any, Generic, TypeVar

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


@dataclass(slots=True)
class Picture(Generic[Label]):
    name: str
    split: str
    label: Label
    read: Reader
    size: tuple[int, int] = (0, 0)  # as displayed
    content_hash: bytes = b""


# One array holds these for all pictures, in a third of the memory that objects would take.
LOOK = np.dtype(
    [
        ("thumbnail", np.uint8, (copies.SIDE, copies.SIDE, 3)),
        ("file", "S16"),
        ("has_more_frames", bool),
        ("answer", int),
    ]
)
Looks = np.ndarray


def read(
    files: Files, kind: Kind, parse: Callable[[Sequence[Row]], Label], default_split: str = ""
) -> tuple[list[Picture[Label]], list[Note]]:
    """`parse` makes a label of a picture's rows. Those with no split go to `default_split`, if it is set."""
    notes: list[Note] = [OwnData()]
    listed, answers = [], []
    for item in list_pictures(files, kind, is_strict=not default_split):  # its rows are not kept
        if isinstance(item, Listed):  # a mistake in the table shows now, before the slow part
            listed.append(Picture(item.name, item.split or default_split, parse(item.rows), item.read))
            answers.append(_answer(kind, item.rows))
        else:
            notes.append(item)
    outcomes = bar(attempt_each(_look, listed), "Checking", total=len(listed), unit="picture")
    pictures, looks = list[Picture[Label]](), np.empty(len(listed), LOOK)
    for picture, answer, outcome in zip(listed, _numbered(answers), outcomes, strict=True):
        if isinstance(outcome, UserError):
            notes.append(Skipped(str(outcome).removesuffix(".")))
        else:
            picture.size, look = outcome
            looks[len(pictures)] = (*look, answer)
            picture.content_hash = bytes(looks["file"][len(pictures)])
            pictures.append(picture)
    looks = looks[: len(pictures)]
    if pictures and not all(picture.split == default_split != "" for picture in pictures):
        try:
            splits, leaked = _split([picture.split for picture in pictures], looks, not default_split)
        except UserError as error:
            reasons = [note.reason for note in notes if isinstance(note, Skipped)]
            raise UserError(f"{error} Skipped: {some_of(reasons, 3)}." if reasons else str(error)) from None
        for picture, split in zip(pictures, splits, strict=True):
            picture.split = split
        notes += [Counted(split, "images_with_copy_in_train") for split in splits[leaked]]
    animated = compress(pictures, looks["has_more_frames"])
    return pictures, notes + [Counted(picture.split, "images_read_as_first_frame") for picture in animated]


def _split(given: list[str], looks: Looks, may_hold_out: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's split, and whether it is held out although train has a copy."""
    _, first, files = np.unique(looks["file"], return_index=True, return_inverse=True)
    alike = copies.groups(looks["thumbnail"])
    groups = _numbered(zip(alike, looks["answer"][first[files]], strict=True))  # identical files are one
    splits = np.array([split or "train" for split in given], object)
    if may_hold_out and "validation" not in splits and "train" in splits:
        names = ["validation"] if any(given) else ["validation", "test"]
        units = _numbered(np.where(_is_crowded(groups, files), -1 - files, groups))
        splits = _hold_out(splits, names, units, looks, 0 if _is_crowded(alike, files).any() else SLACK)
    return splits, np.isin(groups, groups[splits == "train"]) & (splits != "train")


def _is_crowded(groups: Numbers, files: Numbers) -> Bool[np.ndarray, " count"]:
    """Whether a picture is among so many look-alikes that they are a fixed camera's frames, not copies."""
    versions = np.bincount(groups[np.unique(files, return_index=True)[1]])
    return versions[groups] > max(MOST_VERSIONS, versions.sum() * HELD_OUT_SHARE / 2)


def _hold_out(
    splits: np.ndarray, names: list[str], groups: Numbers, looks: Looks, slack: float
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


def _group_ranks(groups: Numbers, looks: Looks) -> Float[np.ndarray, " groups"]:
    """Uniform in 0..1, and fixed by a group's own pixels: adding to a large set moves no other picture."""
    ranks = set(zip(groups, map(_random_rank, looks["thumbnail"]), strict=True))
    return np.bincount(*zip(*sorted(ranks), strict=True)) % 1  # the least would favour large groups


def _random_rank(thumbnail: UInt8[np.ndarray, "16 16 3"]) -> float:
    return int.from_bytes(sha256(thumbnail.tobytes()).digest()[:6]) / 2**48


def _answer(kind: Kind, rows: Sequence[Row]) -> str:
    """The numbers or the class that a picture shows. Captions say nothing, since they differ among copies."""
    if kind.columns[kind.target].is_text:
        return ""
    is_word = any(letter.isalpha() for row in rows for letter in row.text(kind.target))
    return " ".join(sorted({(row.text if is_word else row.digits)(kind.target) for row in rows}))


def _look(item: Picture[Any]) -> tuple[tuple[int, int], tuple[np.ndarray, bytes, bool]]:
    content = item.read()
    # Without its colour profile, whose rounding could move a picture to another split on another machine.
    image, size = images.load(content, 8 * copies.SIDE, shown(item.name), use_profile=False)
    return size, (copies.thumbnail(image), sha256(content).digest()[:16], images.has_more_frames(content))


def _numbered(keys: Iterable[Hashable]) -> Numbers:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)
