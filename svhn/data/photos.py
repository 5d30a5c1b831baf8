"""Annotated photos drawn from one or several prepared splits, and the choice of validation photos."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image

from common.data import images
from common.data.dataset import Dataset, Record, Split
from common.errors import UserError
from common.runs import seen
from svhn.data import annotations, boxes
from svhn.data.sources import OFFICIAL_COUNTS

# The report validates on this many photos for each leading digit.
VALIDATION_QUOTAS = {"train": 400, "extra": 200}

Rows = Int[np.ndarray, " rows"]
Label = tuple[str, boxes.Box]
Convert = Callable[["Photo"], Mapping[str, Any]]


class Photo(NamedTuple):
    """A photo with one of its numbers."""

    name: str
    content: bytes
    number: str
    digit_boxes: Float[np.ndarray, "digits 4"]
    other_boxes: Float[np.ndarray, "others 4"]  # of its other numbers

    @classmethod
    def of(cls, record: Record, place: int) -> Self:
        labels = annotations.apart(record["number"], record["digit_boxes"])
        number, digit_boxes = labels.pop(place)
        other_boxes = np.reshape([boxes.union(each) for _, each in labels], (-1, 4))
        return cls(record["name"], record["image"], number, digit_boxes, other_boxes)

    @property
    def box(self) -> boxes.Box:
        return boxes.union(self.digit_boxes)

    def decode(self) -> Image.Image:
        return images.load(self.content).image

    def crop(self) -> Image.Image:
        return boxes.crop(self.decode(), self.box)

    def digit_free_parts(self, size: tuple[int, int]) -> list[tuple[int, int, int, int]]:
        return boxes.digit_free_parts(boxes.union(np.vstack([self.digit_boxes, self.other_boxes])), size)


class Part(NamedTuple):
    split: Split
    rows: Rows
    place: int = 0  # which of each photo's numbers

    def arrays(self, key: Any, convert: Convert) -> tuple[dict[str, np.ndarray], Rows]:
        """The stacks, and this part's rows of them."""
        split, rows = self.split, self.rows
        if self.place:  # not every photo of the split has so many numbers
            split, rows, key = split.take(rows), np.arange(len(rows)), [key, self.place]
        return split.arrays(key, lambda record: convert(Photo.of(record, self.place))), rows


@dataclass(frozen=True)
class Photos:
    """Some rows of each of some splits, numbered through. Each photo comes with its first number."""

    parts: Sequence[Part]

    @classmethod
    def whole(cls, *splits: Split) -> Self:
        return cls([Part(split, np.arange(len(split))) for split in splits])

    def __len__(self) -> int:
        return sum(len(part.rows) for part in self.parts)

    def __add__(self, other: "Photos") -> "Photos":
        return Photos([*self.parts, *other.parts])

    def __getitem__(self, index: int) -> Photo:
        for split, rows, place in self.parts:
            if index < len(rows):
                return Photo.of(split[rows[index]], place)
            index -= len(rows)
        raise IndexError(index)

    def take(self, indices: Rows) -> "Photos":
        """In the order that they have here."""
        kept = np.isin(np.arange(len(self)), indices)
        masks = np.split(kept, np.cumsum([len(part.rows) for part in self.parts])[:-1])
        pairs = zip(self.parts, masks, strict=True)
        return Photos([part._replace(rows=part.rows[mask]) for part, mask in pairs])

    def once_per_number(self) -> "Photos":
        """These photos, and each of them again for every further number that it has."""
        further = []
        for part in self.parts:
            counts = np.array([len(numbers) for numbers in Photos([part]).numbers()], int)
            places = range(1, counts.max(initial=1))
            further += [Part(part.split, part.rows[counts > place], place) for place in places]
        return self + Photos(further)

    def labels(self) -> list[list[Label]]:
        """All the numbers of each photo."""
        return [
            [(number, boxes.union(each)) for number, each in annotations.apart(numbers, np.array(found))]
            for numbers, found in zip(self.column("number"), self.column("digit_boxes"), strict=True)
        ]

    def numbers(self) -> list[list[str]]:
        """The same without boxes, starting with the number that each photo comes with."""
        places = [part.place for part in self.parts for _ in part.rows]
        lists = map(str.split, self.column("number"))
        return [numbers[place:] + numbers[:place] for numbers, place in zip(lists, places, strict=True)]

    def column(self, field: str) -> list[Any]:
        columns = [(part.split.column(field), part.rows) for part in self.parts]
        return [values[row] for values, rows in columns for row in rows]

    def hashes(self) -> seen.Hashes:
        gather = self.arrays("hashes", lambda photo: {"content": seen.content_hash(photo.content)})
        return gather(np.arange(len(self)))["content"]

    def have_boxes(self) -> bool:
        """A table without boxes gives each picture one that covers it all."""
        sizes = [[width, height] for height, width, *_ in self.column("moments")]
        return any(
            found != [[0, 0, *size]] for found, size in zip(self.column("digit_boxes"), sizes, strict=True)
        )

    def arrays(self, key: Any, convert: Convert) -> Callable[[Rows], dict[str, np.ndarray]]:
        """A function that gathers rows of `convert`'s results, which are kept on disk (see Split.arrays)."""
        stacks, rows = zip(*(part.arrays(key, convert) for part in self.parts), strict=True)
        part_of, row_of = np.repeat(np.arange(len(stacks)), list(map(len, rows))), np.concatenate(rows)

        def gather(indices: Rows) -> dict[str, np.ndarray]:
            places = list(zip(part_of[indices].tolist(), row_of[indices].tolist(), strict=True))
            return {name: np.array([stacks[part][name][row] for part, row in places]) for name in stacks[0]}

        return gather


def partition(data: Dataset, folds: int, fold: int) -> dict[str, Photos]:
    """`train` and `validation` out of the source's `train` and `extra`, and `test` if it has that."""
    if "validation" in data:  # a table's, which keeps a photo's copies together as folds would not
        if folds:
            raise UserError("A table has its own validation split. Leave config.data.folds at 0.")
        return {
            name: Photos.whole(data[name]) for name in ("train", "validation", *{"test"} & set(data.splits))
        }
    parts: dict[str, list[Part]] = {"train": [], "validation": []}
    for name in filter(data.__contains__, VALIDATION_QUOTAS):
        numbers = data[name].column("number")
        held = in_fold(numbers, folds, fold) if folds else by_report_rule(numbers, name)
        parts["train"].append(Part(data[name], np.flatnonzero(~held)))
        parts["validation"].append(Part(data[name], np.flatnonzero(held)))
    splits = {name: Photos(pieces) for name, pieces in parts.items()}
    if not all(splits.values()):
        raise UserError(
            f"The data has {sum(map(len, splits.values()))} photos outside `test`, too few to train and "
            "validate on. Add a `train` folder or archive."
        )
    return splits | ({"test": Photos.whole(data["test"])} if "test" in data else {})


def by_report_rule(numbers: Sequence[str], split: str) -> Bool[np.ndarray, " photos"]:
    """A quota for each leading digit, scaled down with the split, and at most half of that digit's photos."""
    quota = np.ceil(VALIDATION_QUOTAS[split] * min(len(numbers) / OFFICIAL_COUNTS[split], 1))
    order, leading = _by_leading_digit(numbers)
    rank = np.arange(len(order)) - np.searchsorted(leading, leading)
    held = np.zeros(len(order), bool)
    held[order] = rank < np.minimum(quota, np.bincount(leading)[leading] // 2)
    held[order[0]] |= not held.any()
    return held


def in_fold(numbers: Sequence[str], folds: int, fold: int) -> Bool[np.ndarray, " photos"]:
    """Folds of equal size, with the leading digits spread evenly over them."""
    order, _ = _by_leading_digit(numbers)
    return np.isin(np.arange(len(order)), order[fold::folds])


def _by_leading_digit(numbers: Sequence[str]) -> tuple[Rows, Rows]:
    """The rows sorted by leading digit, and that digit. Ties are shuffled, but alike for every run."""
    leading = np.array([int(number[0]) for number in numbers])
    order = np.lexsort([np.random.default_rng(0).permutation(len(numbers)), leading])
    return order, leading[order]
