"""People's own captioned photos: a table, text files, or COCO's, Karpathy's or Flickr30k's format."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from captioning.data import coco, coco_json, flickr8k
from captioning.data.photos import Photo
from common.data.dataset import Note
from common.data.files import Files
from common.data.own import pictures
from common.data.own.listing import Kind
from common.data.own.locating import shown
from common.data.own.tables import Column, Row


class _Label(NamedTuple):
    id: str
    captions: list[str]
    flagged: int


def read(files: Files, default_split: str) -> tuple[list[Photo], list[Note]]:
    kind = Kind(
        "caption",
        {
            "caption": Column(
                (r"(caption|sentence)s?\d*", "text|raw", "description|comment"), True, is_text=True
            ),
            **{flag: Column((flag.replace("_", ""),)) for flag in coco_json.FLAGS},
        },
        "captions: it needs a table of image and caption, a .txt beside each picture, "
        f"{coco.TRAIN_CAPTIONS} or {flickr8k.CAPTIONS}",
        read_document=_read_document,
    )
    found, notes = pictures.read(files, kind, _label, default_split)
    ids = [picture.label.id for picture in found]
    ids = ids if "" not in ids and len(set(ids)) == len(ids) else [picture.name for picture in found]
    return [
        Photo(p.split, id_, shown(p.name), p.label.captions, p.read, p.label.flagged, is_checked=True)
        for p, id_ in zip(found, ids, strict=True)
    ], notes


def _label(rows: Sequence[Row]) -> _Label:
    sound = [row for row in rows if not any(coco_json.is_set(row.text(flag)) for flag in coco_json.FLAGS)]
    captions = [caption for row in sound for caption in row.cells["caption"]]
    return _Label(
        rows[0].text("id"), captions, sum(len(row.cells["caption"]) for row in rows) - len(captions)
    )


def _read_document(content: bytes, name: str) -> list[Row] | None:
    """None for other files, which may still be tables."""
    if name.lower().endswith((".token", ".token.txt")):
        photos = flickr8k.read_tokens(content, name).items()
        return [Row(f"{name}, {p}", {"image": [p]} | ({"caption": c} if c else {})) for p, c in photos]
    is_json = name.lower().endswith(".json")
    text = content.decode(json.detect_encoding(content), errors="replace") if is_json else ""
    if '"images"' in text and '"sentences"' in text:
        listed = coco.read_karpathy(content, name)
    elif '"annotations"' in text and '"caption"' in text:
        listed = [("", image) for image in coco_json.read_annotations(content, name)]
    else:
        return None
    rows = []
    for split, image in listed:
        about = {"image": [image.file_name or ""], "id": [str(image.id)], "split": [split]}
        sound = [{**about, "caption": image.captions}] if image.captions or not image.flagged else []
        flagged = [
            {**about, "caption": [text], coco_json.FLAGS[0]: ["true"]} for text in image.flagged if text
        ]
        rows += [
            Row(f"{name}, image {image.id}", {key: texts for key, texts in cells.items() if any(texts)})
            for cells in sound + flagged
        ]
    return rows
