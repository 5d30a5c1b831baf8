"""`predict --format=coco`: a results file for COCO's server and `captioning.score`. This needs no JAX."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, TextIO

from captioning.data import coco_json
from captioning.data.coco_json import ImageId
from common.data.files import Files, walk
from common.data.own import tables
from common.data.own.listing import SHARED_COLUMNS, TABLE_SUFFIXES
from common.data.own.locating import Locator
from common.errors import UserError
from common.serving.predictor import Row, find_pictures
from common.serving.rows import Writer
from common.system.progress import log

COLUMNS = {"image": SHARED_COLUMNS["image"], "id": tables.Column(("imageid", "id"), required=True)}
COCO_NAME = re.compile(r"(?:COCO_\w+_)?([0-9]{12})")
NAME_THE_LIST = "Name an image_info_*.json, or a table with the columns image and id, beside the pictures."


def plan(paths: Sequence[Path]) -> tuple[list[Path], Writer]:
    """The pictures, and their writer. Lists of ids among `paths` also choose the pictures."""
    named = [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()]
    others = [path for path in paths if path not in named]
    folders = list(dict.fromkeys(_real(path if path.is_dir() else path.parent) for path in others))
    if named:
        ids = _listed(named, folders or list(map(_key, named)), strict=True)
    else:
        files = find_pictures(others)
        listed = _listed(_lists_near(folders, others), folders, strict=False)
        ids = {file: listed[_key(file)] if _key(file) in listed else _from_name(file) for file in files}
    owners: dict[str, Path] = {}
    for file, image_id in ids.items():
        if owners.setdefault(str(image_id), file) != file:
            raise UserError(f"{owners[str(image_id)]} and {file} both have the id {image_id}. Leave one out.")

    def write(rows: Iterable[Row], _: Any, output: TextIO) -> None:
        results = []
        for row in rows:
            if "error" in row:
                log.warning("Left out of the results: %s", row["error"])
            else:
                results.append({"image_id": ids[Path(row["file"])], "caption": row["caption"]})
        print(json.dumps(results), file=output)

    return list(ids), write


def _lists_near(folders: Sequence[Path], paths: Sequence[Path]) -> list[Path]:
    """Those within the folders, and beside them, as COCO's `annotations` is."""
    around = [near for folder in folders for near in (folder, folder.parent, folder.parent / "annotations")]
    files = [file for near in around for file in sorted(near.glob("*.*")) if file.is_file()]
    files += [file for path in paths if path.is_dir() for file in walk(_real(path))]
    return [
        file
        for file in dict.fromkeys(files)
        if file.match("image_info_*.json") or file.suffix.lower() in (".csv", ".tsv", ".jsonl")
    ]


def _listed(lists: Sequence[Path], places: Sequence[Path], strict: bool) -> dict[Path, ImageId]:
    """Unless `strict`, a list may be of other pictures, or no list of ids at all."""
    ids: dict[Path, ImageId] = {}
    locator = cache(lambda place: Locator(Files.local(place)))
    for listing in lists:
        folder, before = PurePosixPath(_real(listing.parent)), len(ids)
        with suppress(*[] if strict else [tables.NotATable, PermissionError]):
            for name, image_id in _entries(listing):
                found = next(
                    filter(None, (locator(at).find(name, folder, str(listing)) for at in places)), None
                )
                if strict and not found:
                    raise UserError(f"{listing} lists {name}, which is not here. Name its folder too.")
                if found and str(ids.setdefault(_key(Path(found)), image_id)) != str(image_id):
                    raise UserError(f"{listing} gives {found} a second id. Name one list, with one for each.")
        if len(ids) > before:
            log.info("Ids from %s", listing)
    if strict and not ids:
        raise UserError(f"{lists[0]} lists no pictures. {NAME_THE_LIST}")
    return ids


def _entries(listing: Path) -> Iterator[tuple[str, ImageId]]:
    content = listing.read_bytes()
    if listing.suffix.lower() == ".json" and b'"images"' in content.replace(b"\0", b""):  # UTF-16 too
        for image in coco_json.read_annotations(content, str(listing), images_only=True):
            yield image.file_name or "", image.id
        return
    for row in tables.read(content, str(listing), COLUMNS):
        if not row.text("id"):
            raise UserError(f"{row.where} has no id. Give each picture one.")
        yield row.text("image"), coco_json.typed_id(row.text("id"))


def _from_name(file: Path) -> int:
    if match := COCO_NAME.fullmatch(file.stem):
        return int(match[1])
    raise UserError(f"{file} has no id, and is not named as COCO's pictures are. {NAME_THE_LIST}")


def _real(folder: Path) -> Path:
    return folder.expanduser().resolve()


def _key(file: Path) -> Path:
    """Two links to one picture stay two pictures."""
    return _real(file.parent) / file.name
