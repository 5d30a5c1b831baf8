"""What every reader yields, and the check that turns it into a stored example."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from common.data import images
from common.data.dataset import Example, Field, Skipped
from common.errors import UserError
from common.runs.seen import content_hash
from common.system.parallel import attempt_each
from common.system.progress import bar

FIELDS: Mapping[str, Field] = {"image": "image", "id": "text", "content": "text", "captions": "texts"}


class Photo(NamedTuple):
    split: str
    id: str  # in COCO's results format
    name: str  # in messages
    captions: Sequence[str]
    read: Callable[[], bytes]


def examples(photos: Sequence[Photo]) -> Iterator[Example | Skipped]:
    for outcome in bar(attempt_each(_example, photos), "Preparing", total=len(photos), unit="photo"):
        yield Skipped(str(outcome)) if isinstance(outcome, UserError) else outcome


def _example(photo: Photo) -> Example:
    whole = (text.encode(errors="ignore").decode() for text in photo.captions)  # JSON allows half an emoji
    captions = [" ".join(caption.split()) for caption in whole if any(map(str.isalnum, caption))]
    if not captions:
        raise UserError(f"{photo.name} has no caption.")
    encoded = photo.read()
    images.load(encoded, at_least=1, name=photo.name)  # a damaged file must fail now, not in training
    content = f"{content_hash(encoded):016x}"
    return Example(photo.split, {"image": encoded, "id": photo.id, "content": content, "captions": captions})
