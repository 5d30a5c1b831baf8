"""What every reader yields, and the check that turns it into a stored example."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from common.data import images
from common.data.dataset import Counted, Example, Field, Item, Skipped
from common.errors import UserError
from common.runs.seen import content_hash
from common.system.parallel import attempt_each
from common.system.progress import bar

FIELDS: Mapping[str, Field] = {"image": "image", "id": "text", "content": "text", "captions": "texts"}
FLAGGED = "flagged_captions_left_out"


class Photo(NamedTuple):
    split: str
    id: str  # in COCO's results format
    name: str  # in messages
    captions: Sequence[str]
    read: Callable[[], bytes]
    flagged: int = 0  # captions that were left out
    is_checked: bool = False  # whether it is known to decode


def examples(photos: Sequence[Photo]) -> Iterator[Item]:
    yield from (Counted(photo.split, FLAGGED, photo.flagged) for photo in photos if photo.flagged)
    for outcome in bar(attempt_each(_example, photos), "Preparing", total=len(photos), unit="photo"):
        yield Skipped(str(outcome)) if isinstance(outcome, UserError) else outcome


def _example(photo: Photo) -> Example:
    whole = (text.encode(errors="ignore").decode() for text in photo.captions)  # JSON allows half an emoji
    captions = [" ".join(caption.split()) for caption in whole if any(map(str.isalnum, caption))]
    if not captions:
        raise UserError(f"{photo.name} has no caption{' that is not flagged' * bool(photo.flagged)}.")
    encoded = photo.read()
    if not photo.is_checked:  # a damaged file must fail now, not in training
        images.load(encoded, at_least=1, name=photo.name)
    content = f"{content_hash(encoded):016x}"
    return Example(photo.split, {"image": encoded, "id": photo.id, "content": content, "captions": captions})
