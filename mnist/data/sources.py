"""From `config.data.source` to a prepared data set, and from its splits to arrays."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Shaped, UInt8

from common.data import dataset, images
from common.data.dataset import Dataset, Example, Field, Record, Split, Tensor
from common.data.download import Remote
from common.data.files import Files
from common.runs import seen
from common.system.progress import bar
from mnist.data import demo, framing, idx, own
from mnist.data.description import Description

FIELDS: dict[str, Field] = {"image": "image", "label": Tensor((), np.int32)}
VALIDATION_SHARE = 1 / 12  # 5,000 of MNIST's 60,000
# Sizes and checksums as TensorFlow Datasets lists them.
DOWNLOADS = {
    "train-images-idx3": (9912422, "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"),
    "train-labels-idx1": (28881, "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"),
    "t10k-images-idx3": (1648877, "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"),
    "t10k-labels-idx1": (4542, "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"),
}
MIRROR = "https://storage.googleapis.com/cvdf-datasets/mnist"


class Digits(NamedTuple):
    pictures: UInt8[np.ndarray, "*count height width"]
    labels: Shaped[np.ndarray, "*count"]  # whole numbers or words

    def take(self, rows: Int[np.ndarray, "*some"]) -> "Digits":
        return Digits(self.pictures[rows], self.labels[rows])

    def hashes(self) -> seen.Hashes:
        return np.array([seen.content_hash(picture.tobytes()) for picture in self.pictures])


def prepare(
    source: str,
    default_split: str = "",
    description: Description | None = None,
    columns: str = "",
    keep_photos: bool = False,
) -> Dataset:
    """Pictures with no split go into `default_split`, if it is set. A `description` says how to size them.

    With `keep_photos`, large pictures become canvases whatever their labels are.
    """
    if source == "demo":
        return dataset.prepare(
            "digits", ["demo", demo.VERSION, VALIDATION_SHARE], FIELDS, lambda: _examples(demo.parts())
        )

    with Files.remote(source, remotes()) if source == "mnist" else Files.local(source, columns) as files:
        if source == "mnist" or any("ubyte" in path.name for path in files.paths()):
            key = [files.signature, VALIDATION_SHARE]
            return dataset.prepare("digits", key, FIELDS, lambda: _examples(idx.read_parts(files)))
        conform = description.conform if description else framing.canvas if keep_photos else None
        read = partial(own.read, files, default_split, conform)
        kind = description and [description.shape, description.framed, description.dark]
        key = [files.signature, default_split, kind, keep_photos, framing.CANVAS]
        try:
            return dataset.prepare("digits", key, FIELDS, partial(read, as_text=False))
        except own.HasWords:
            return dataset.prepare("digits", key, FIELDS | {"label": "text"}, partial(read, as_text=True))


def remotes() -> list[Remote]:
    return [
        Remote(f"{MIRROR}/{name}-ubyte.gz", size, f"sha256:{checksum}")
        for name, (size, checksum) in DOWNLOADS.items()
    ]


def decode(split: Split) -> Digits:
    has_words = split.fields["label"] == "text"

    def convert(record: Record) -> Record:
        picture = images.load(record["image"]).image.convert("L")
        return {"pictures": np.asarray(picture), "labels": 0 if has_words else record["label"]}

    digits = Digits(**split.arrays("grey", convert))
    return digits._replace(labels=np.array(split.column("label"))) if has_words else digits


def validation_rows(labels: Int[np.ndarray, " count"]) -> Int[np.ndarray, " some"]:
    """An equal share of each class. It is the same for every seed, so that runs can be compared."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    count = max(round(len(labels) * VALIDATION_SHARE), 1)
    return by_class[((np.arange(count) + 0.5) * len(labels) / count).astype(int)]


def _examples(parts: dict[str, idx.Labelled]) -> Iterator[Example]:
    for part, (pictures, labels) in sorted(parts.items(), reverse=True):
        held_out = set(validation_rows(labels)) if part == "train" else set()
        for row in bar(range(len(labels)), f"Preparing {part}"):
            record = {"image": images.encode(pictures[row], compress_level=1), "label": labels[row]}
            yield Example("validation" if row in held_out else part, record)
