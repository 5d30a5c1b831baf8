"""COCO 2014, split as in the report or as by Karpathy and Fei-Fei."""

import json
from collections.abc import Collection

from captioning.data.coco_json import AnnotatedImage, read_annotations
from captioning.data.photos import Photo
from common.data.download import Remote
from common.data.files import Files
from common.errors import UserError
from common.system import cache

# Sizes and checksums as TensorFlow Datasets publishes them.
ANNOTATIONS = Remote(
    "http://images.cocodataset.org/annotations/annotations_trainval2014.zip",
    252_872_794,
    "sha256:031296bbc80c45a1d1f76bf9a90ead27e94e99ec629208449507a4917a3bf009",
)
TRAIN_PHOTOS = Remote(
    "http://images.cocodataset.org/zips/train2014.zip",
    13_510_573_713,
    "sha256:ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775",
)
VAL_PHOTOS = Remote(
    "http://images.cocodataset.org/zips/val2014.zip",
    6_645_013_297,
    "sha256:fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0",
)
KARPATHY_SPLITS = Remote(
    "https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip",
    36_745_453,
    "sha256:4cfd70132527b80933105e5829dc9034eaab9573482e2e680abbab6130244817",
)
TRAIN_CAPTIONS, VAL_CAPTIONS = "captions_train2014.json", "captions_val2014.json"
KARPATHY_FILE = "dataset_coco.json"
KARPATHY_NAMES = {"train": "train", "restval": "train", "val": "validation", "test": "test"}
MOST_VALIDATION_PHOTOS = 2000


def remotes(karpathy: bool, splits: Collection[str]) -> list[Remote]:
    """Only the archives that hold `splits`."""
    if karpathy:
        return [KARPATHY_SPLITS, VAL_PHOTOS, *([TRAIN_PHOTOS] if "train" in splits else [])]
    photos = {VAL_PHOTOS if split == "test" else TRAIN_PHOTOS: None for split in sorted(splits)}
    return [ANNOTATIONS, *photos]


def read_report_splits(files: Files) -> list[Photo]:
    """val2014 is the test split. Validation is a tenth of train2014, up to 2,000 photos, chosen by id."""
    photos = []
    if TRAIN_CAPTIONS in files:
        training = read_annotations(files.read(TRAIN_CAPTIONS), TRAIN_CAPTIONS)
        count = min(max(len(training) // 10, 2), MOST_VALIDATION_PHOTOS)
        held_out = set(sorted((str(image.id) for image in training), key=cache.digest)[:count])
        photos += [_photo(files, "validation" if str(i.id) in held_out else "train", i) for i in training]
    if VAL_CAPTIONS in files:
        photos += [_photo(files, "test", i) for i in read_annotations(files.read(VAL_CAPTIONS), VAL_CAPTIONS)]
    return photos


def read_karpathy_splits(files: Files) -> list[Photo]:
    if KARPATHY_FILE not in files:
        raise UserError(
            f"Karpathy's splits need {KARPATHY_FILE} in {files.label}. It is in {KARPATHY_SPLITS.url}."
        )
    return [_photo(files, *entry) for entry in read_karpathy(files.read(KARPATHY_FILE), KARPATHY_FILE)]


def read_karpathy(content: bytes, name: str) -> list[tuple[str, AnnotatedImage]]:
    """Each image with its split."""
    try:
        return [
            (
                KARPATHY_NAMES[entry["split"]],
                AnnotatedImage(
                    entry.get("cocoid", entry["filename"]),
                    entry["filename"],
                    [sentence["raw"] for sentence in entry["sentences"]],
                ),
            )
            for entry in json.loads(content, object_hook=_without_tokens)["images"]
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{name} is not in Karpathy's format ({error!r}). Copy it again.") from error


def _without_tokens(entry: dict[str, object]) -> dict[str, object]:
    tokens = entry.pop("tokens", None)  # most of the file, and of the memory that parsing it would take
    if isinstance(tokens, list) and "raw" not in entry:
        entry["raw"] = " ".join(tokens)
    return entry


def _photo(files: Files, split: str, image: AnnotatedImage) -> Photo:
    name = image.file_name or f"The file of image {image.id}"
    return Photo(split, str(image.id), name, image.captions, files.reader(name), len(image.flagged))
