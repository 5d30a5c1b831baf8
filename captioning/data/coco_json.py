"""COCO's two JSON formats: annotations (the reference captions) and results (one caption an image)."""

import json
from typing import Any, NamedTuple

from common.errors import UserError

ImageId = int | str

FLAGS = ("is_rejected", "is_precanned")  # as in VizWiz

_ANNOTATIONS_FORMAT = '{"annotations": [{"image_id": 1, "caption": "..."}, ...]}'
_RESULTS_FORMAT = '[{"image_id": 1, "caption": "..."}, ...]'


class AnnotatedImage(NamedTuple):
    id: ImageId  # as the file has it; compare ids by `str(id)`, since 42 and "42" are the same image
    file_name: str | None
    captions: list[str]
    flagged: tuple[str, ...] = ()  # captions that the file itself marks as spam or as a stock phrase


class Result(NamedTuple):
    id: ImageId
    caption: str


def read_annotations(content: bytes, name: str, images_only: bool = False) -> list[AnnotatedImage]:
    """Lists the file's `images` in order, captioned or not, then any that only its `annotations` mention.

    `name` stands for the file in error messages.
    """
    document = _parse(content, name)
    if images_only and isinstance(document, dict):
        document["annotations"] = []
    if not isinstance(document, dict) or not isinstance(document.get("annotations"), list):
        found = "a list, like a results file" if isinstance(document, list) else 'no "annotations" list'
        raise UserError(f"{name} holds {found}. Give reference captions as {_ANNOTATIONS_FORMAT}.")
    listed = document.get("images") or []
    if not isinstance(listed, list):
        raise UserError(f'{name}: "images" is not a list. Make it one, or leave it out.')

    images: dict[str, AnnotatedImage] = {}
    for number, entry in enumerate(listed, 1):
        where = f"{name}: image {number}"
        image_id = _image_id(entry, "id", where)
        file_name = None if entry.get("file_name") is None else _text(entry, "file_name", where)
        if images.setdefault(str(image_id), AnnotatedImage(image_id, file_name, [])).file_name != file_name:
            raise UserError(f"{where} has the id {image_id!r} of another file. Give each image its own id.")
    for number, entry in enumerate(document["annotations"], 1):
        where = f"{name}: annotation {number}"
        image_id = _image_id(entry, "image_id", where)
        image = images.setdefault(str(image_id), AnnotatedImage(image_id, None, []))
        caption = _text(entry, "caption", where)
        if any(is_set(entry[flag]) for flag in FLAGS if flag in entry):
            images[str(image_id)] = image._replace(flagged=(*image.flagged, caption))
        else:
            image.captions.append(caption)
    return list(images.values())


def is_set(flag: Any) -> bool:
    """Also as a spreadsheet or a data frame writes it."""
    return str(flag).lower() in ("true", "1", "1.0", "yes")


def read_results(content: bytes, name: str) -> list[Result]:
    """Lists the file's captions in order. `name` stands for the file in error messages."""
    document = _parse(content, name)
    if not isinstance(document, list):
        is_annotations = isinstance(document, dict) and "annotations" in document
        found = "annotations, like a references file" if is_annotations else "no list"
        raise UserError(f"{name} holds {found}. Give results as {_RESULTS_FORMAT}.")
    results: dict[str, Result] = {}
    for number, entry in enumerate(document, 1):
        where = f"{name}: result {number}"
        image_id = _image_id(entry, "image_id", where)
        if str(image_id) in results:
            raise UserError(f"{where} is a second caption for image {image_id!r}. Keep one for each image.")
        results[str(image_id)] = Result(image_id, _text(entry, "caption", where))
    return list(results.values())


def typed_id(text: str) -> ImageId:
    """A number where that loses nothing, since COCO's own tools tell 42 from "42"."""
    return int(text) if text.isdecimal() and text == str(int(text)) else text


def _parse(content: bytes, name: str) -> Any:
    try:
        return json.loads(content)
    except UnicodeDecodeError as error:
        raise UserError(f"{name} is not UTF-8 text (byte {error.start}). Save it as UTF-8 JSON.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not valid JSON ({error}). Give one complete JSON document.") from None


def _image_id(entry: Any, key: str, where: str) -> ImageId:
    value = entry.get(key) if isinstance(entry, dict) else None
    if isinstance(value, float) and value.is_integer():  # data frames write 42.0
        return int(value)
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise UserError(f'{where} has no usable "{key}". Give it a whole number or a string.')
    return value


def _text(entry: dict[str, Any], key: str, where: str) -> str:
    if not isinstance(entry.get(key), str):
        raise UserError(f'{where} has no usable "{key}". Give it one string.')
    return entry[key]
