"""A data set that the user prepared with TFDS."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from common.data import images
from common.data.dataset import Record
from common.errors import UserError


class ForeignSplit:
    """A split that TFDS itself prepared, with features of any names."""

    def __init__(self, builder: Any, split: str, picture: str) -> None:
        self._features, self._picture = builder.info.features, picture
        is_encoded = isinstance(self._features[picture], tfds.features.Image)
        self._source = builder.as_data_source(
            split, decoders={picture: tfds.decode.SkipDecoding()} if is_encoded else None
        )

    def __len__(self) -> int:
        return len(self._source)

    def picture(self, index: int) -> bytes:
        stored = self._source[index][self._picture]
        return stored if isinstance(stored, bytes) else images.encode(images.load(stored).image)

    def fields(self, index: int) -> Record:
        """All but the picture, as JSON-like values. A class whose name is a number goes by that name."""

        def plain(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {name: plain(item) for name, item in value.items()}
            value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            if isinstance(value, list):
                return list(map(plain, value))
            return value.decode(errors="replace") if isinstance(value, bytes) else value

        record = {name: plain(value) for name, value in self._source[index].items() if name != self._picture}
        for name, value in record.items():
            if isinstance(feature := self._features[name], tfds.features.ClassLabel):
                label = feature.int2str(value) if value >= 0 else None  # -1 means unlabelled
                record[name] = value if label and not label.isdecimal() else label
        return record


def open_splits(folder: Path) -> dict[str, ForeignSplit]:
    remedy = "Prepare it with tfds build --file_format=array_record, and give its unpacked folder."
    try:
        builder = tfds.builder_from_directory(folder)
    except (OSError, ValueError, KeyError) as error:
        raise UserError(f"{folder} is not a whole TFDS data set ({error}). {remedy}") from error
    if builder.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
        raise UserError(f"{folder} is not in the ArrayRecord format. {remedy}")
    features = dict(builder.info.features.items())
    pictures = (
        ["image"]
        if "image" in features
        else [n for n, f in features.items() if isinstance(f, tfds.features.Image)]
    )
    if len(pictures) != 1:
        raise UserError(f"{folder} has no feature called image. It has: {', '.join(features)}.")
    return {split: ForeignSplit(builder, split, pictures[0]) for split in builder.info.splits}
