"""From a source's name or path to a prepared data set."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

import numpy as np

from common.data import dataset, images
from common.data.dataset import Dataset, Example, Field, Skipped, Tensor
from common.data.download import Remote
from common.data.files import Files
from common.errors import UserError
from common.system.parallel import thread_map
from common.system.progress import bar
from svhn.data import own
from svhn.data.annotations import Annotation, join
from svhn.data.boxes import Box
from svhn.data.digit_struct import read_digit_struct
from svhn.data.synthetic.numbers import house_number

FIELDS: Mapping[str, Field] = {
    "name": "text",
    "image": "image",
    "number": "text",
    "digit_boxes": Tensor((None, 4), np.float32),
    "moments": Tensor((4,), np.float64),  # height, width, and the mean of the pixels and of their squares
}
OFFICIAL_COUNTS = {"train": 33_402, "test": 13_068, "extra": 202_353}
OFFICIAL_ARCHIVES = {  # bytes and checksum
    "train": (404_141_560, "md5:a649f4cb15c35520e8a8c342d4c0005a"),
    "test": (276_555_967, "md5:790d9c8d42f1fcbd219b59956c853a81"),
    "extra": (1_955_489_752, "md5:606f41243d71ca4d5fe66dbaf1f02bee"),
}
ANNOTATIONS = "digitStruct.mat"
OFFICIAL_URL = "http://ufldl.stanford.edu/housenumbers"
# Raise it when the generator's pictures change, so that the cached ones are made again.
GENERATOR_VERSION = 1


def prepare(source: str, extra: bool, demo_size: int, default_split: str = "", columns: str = "") -> Dataset:
    """With `default_split`, a table that names no splits goes whole into that one."""
    if source == "demo":
        return _generated("svhn_demo", {"train": demo_size, "test": max(demo_size // 5, 1)})
    wanted = [split for split in OFFICIAL_COUNTS if extra or split != "extra"]
    if source == "svhn":
        remotes = [Remote(f"{OFFICIAL_URL}/{s}.tar.gz", *OFFICIAL_ARCHIVES[s]) for s in wanted]
        files = Files.remote(source, remotes)
    else:
        files = Files.local(source, columns)

    def read() -> Iterator[dataset.Item]:
        if files.root is None or ANNOTATIONS in files:
            yield from _read(files, wanted)
            return
        for item in own.read(files, default_split):
            yield item if isinstance(item, dataset.Note) else Example(item[0], _record(*item[1:]))

    with files:
        return dataset.prepare("svhn", [files.signature, extra, default_split], FIELDS, read)


def synthetic(count: int) -> dataset.Split:
    """Generated photos to train on. None of them is in the `demo` source."""
    return _generated("svhn_synthetic", {"synthetic": count})["synthetic"]


def _generated(name: str, sizes: Mapping[str, int]) -> Dataset:
    def generate() -> Iterator[Example]:
        for split, size in sizes.items():
            for index in bar(range(size), f"Drawing {split} numbers"):
                photo, number, digit_boxes = house_number(np.random.default_rng([index, *split.encode()]))
                content = images.encode(photo, "JPEG", quality=90)
                yield Example(split, _record(Annotation(f"{split}/{index}", number, digit_boxes), content))

    return dataset.prepare(name, [GENERATOR_VERSION, sizes], FIELDS, generate)


def _read(files: Files, wanted: list[str]) -> Iterator[Example | Skipped]:
    paths = files.paths()
    found: dict[str, PurePosixPath] = {}
    for path in paths:
        if path.name == ANNOTATIONS:
            split = path.parent.name if path.parent.name in OFFICIAL_COUNTS else "train"
            if found.setdefault(split, path) != path:
                raise UserError(f"{found[split]} and {path} both give {split}. Point at a folder with one.")
    if not found.keys() & wanted:
        raise UserError(
            f"{files.label} has no digitStruct.mat for {' or '.join(wanted)}. "
            "Give SVHN in format 1: train.tar.gz and test.tar.gz, "
            "or the folders that they unpack to."
        )
    for split in filter(found.__contains__, wanted):
        path = found[split]
        annotations = read_digit_struct(Path(path), None if Path(path).is_file() else files.read(str(path)))
        present = {p.name for p in paths if p.parent == path.parent and p.suffix.lower() in images.SUFFIXES}
        yield from _read_split(files, split, path.parent, annotations, present)


def _read_split(
    files: Files, split: str, folder: PurePosixPath, annotations: list[Annotation], present: set[str]
) -> Iterator[Example | Skipped]:
    by_photo = defaultdict(list)
    for annotation in annotations:
        by_photo[annotation.name].append(annotation)

    def read(annotation: Annotation) -> Example | Skipped:
        name = f"{split}/{annotation.name}"
        if annotation.name not in present:
            return Skipped(f"{name} is annotated but missing")
        if not all(_has_area(each.digit_boxes) for each in by_photo[annotation.name]):
            return Skipped(f"{name} has an empty box")
        content = files.read(str(folder / annotation.name))
        try:
            return Example(split, _record(annotation._replace(name=name), content))
        except UserError as error:
            return Skipped(str(error).removesuffix("."))

    yield from bar(thread_map(read, map(join, by_photo.values())), f"Preparing {split}", total=len(by_photo))
    for name in sorted(present - by_photo.keys()):
        yield Skipped(f"{split}/{name} has no annotation")


def _has_area(corners: Box) -> bool:
    return bool(np.isfinite(corners).all() and (corners[:, 2:].max(0) > corners[:, :2].min(0)).all())


def _record(annotation: Annotation, content: bytes) -> dataset.Record:
    photo = images.load(content, name=annotation.name).image
    counts, levels = np.reshape(photo.histogram(), (3, 256)).sum(axis=0), np.arange(256)
    moments = [photo.height, photo.width, *(np.average(levels**n, weights=counts) for n in (1, 2))]
    return annotation._asdict() | {"image": content, "moments": np.array(moments)}
