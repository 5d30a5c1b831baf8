"""People's own captioned photos: a table, or a file in COCO's or Karpathy's JSON format."""

from collections.abc import Sequence

from captioning.data import coco, coco_json, flickr8k
from captioning.data.photos import Photo
from common.data.dataset import Note, OwnData
from common.data.files import Files
from common.data.own import pictures
from common.data.own.listing import Kind
from common.data.own.tables import Column, Row


def read(files: Files, default_split: str) -> tuple[list[Photo], list[Note]]:
    kind = Kind(
        "caption",
        {
            "caption": Column(
                (r"(caption|sentence)s?\d*", "text|raw", "description|comment"), True, is_text=True
            )
        },
        f"captions: it needs a table of image and caption, {coco.TRAIN_CAPTIONS} or {flickr8k.CAPTIONS}",
        read_document=_read_document,
    )
    found, notes = pictures.read(files, kind, _id_and_captions, default_split)
    ids = [picture.label[0] for picture in found]
    ids = ids if "" not in ids and len(set(ids)) == len(ids) else [picture.name for picture in found]
    photos = [Photo(p.split, id_, p.name, p.label[1], p.read) for p, id_ in zip(found, ids, strict=True)]
    return photos, [OwnData(), *notes]


def _id_and_captions(rows: Sequence[Row]) -> tuple[str, list[str]]:
    return rows[0].text("id"), [caption for row in rows for caption in row.cells["caption"]]


def _read_document(content: bytes, name: str) -> list[Row] | None:
    """None for other JSON, which may still be a table."""
    if b'"images"' in content and b'"sentences"' in content:
        listed = coco.read_karpathy(content, name)
    elif b'"annotations"' in content and b'"caption"' in content:
        listed = [("", image) for image in coco_json.read_annotations(content, name)]
    else:
        return None
    rows = []
    for split, image in listed:
        cells = {
            "image": [image.file_name or ""],
            "id": [str(image.id)],
            "split": [split],
            "caption": image.captions,
        }
        rows.append(
            Row(f"{name}, image {image.id}", {key: texts for key, texts in cells.items() if any(texts)})
        )
    return rows
