"""Which pictures a source has, and what it says of each. No picture is read yet."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from common.data import images
from common.data.archives import Reader
from common.data.dataset import Skipped, Watched
from common.data.files import Files
from common.data.own import tables, tfds_folder
from common.data.own.locating import Locator, is_table, shown
from common.data.own.tables import Column, Columns, NotATable, Row
from common.errors import UserError
from common.system.progress import bar, log, some_of

PICTURE = "(image|img|photo|picture)"
SHARED_COLUMNS = {
    "image": Column(
        (f"file(name|path)?|{PICTURE}(name|path|file|filename)", PICTURE, "path", "imageid"), True
    ),
    "split": Column(("split",)),
    "set": Column(("set", "subset", "partition")),
}
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json")
TFDS_INFO = "dataset_info.json"


@dataclass(frozen=True)
class Kind:
    """What a task wants of a source."""

    target: str  # the column that every picture needs
    columns: Columns
    expected: str  # the sources that the task takes, for the message that none was found
    has_class_folders: bool = False
    read_document: Callable[[bytes, str], list[Row] | None] = lambda *_: None  # the task's own formats


class Listed(NamedTuple):
    name: str
    split: str  # empty if the source does not say
    rows: list[Row]  # each has the target
    read: Reader


Listing = Iterator[Listed | Skipped | Watched]


def list_pictures(files: Files, kind: Kind) -> Listing:
    assert files.root is not None
    if is_table(files):
        path = PurePosixPath(files.root)
        return _from_tables({path: _rows(files.read(str(path)), path.name, kind)}, path.parent, files, kind)
    root, paths = PurePosixPath(files.root.parent if files.is_archive else files.root), files.paths()
    if prepared := [path.parent for path in paths if path.name == TFDS_INFO]:
        return _from_tfds(prepared, kind)
    found, faults = {}, []
    for path, is_needed in _possible_tables(paths, root, files).items():
        content, name = files.read(str(path)), str(path.relative_to(root))
        if path.stem.lower() != "metadata" and tables.is_predictions(content):
            faults.append(f"{name} is a model's predictions. To take them as labels, give that file's path.")
            continue
        try:
            found[path] = _rows(content, name, kind)
        except NotATable as error:
            if is_needed:
                raise
            faults.append(str(error))
    has_classes = kind.has_class_folders and any(
        n.isdecimal() for p in paths for n in p.relative_to(root).parts
    )
    if not (found or has_classes):
        raise UserError(" ".join([f"{files.label} has no {kind.expected}.", *faults[:1]]))
    for fault in faults:
        log.info("Left out: %s", fault)
    return _from_tables(found, root, files, kind) if found else _from_class_folders(paths, root, files, kind)


def _possible_tables(
    paths: Sequence[PurePosixPath], root: PurePosixPath, files: Files
) -> dict[PurePosixPath, bool]:
    """Each with whether a split would be lost if it were left out."""
    paths = [p for p in paths if p.suffix.lower() in TABLE_SUFFIXES or p.name.lower() == "captions.txt"]
    roles = {path: (path.name, _named_split(path, root)) for path in paths}
    on_disk = {path for path in paths if not files.is_archive and Path(path).is_file()}
    unpacked = {roles[path] for path in on_disk}
    paths = [path for path in paths if path in on_disk or roles[path] not in unpacked]
    if not (described := {path.parent for path in paths if path.stem.lower() == "metadata"}):
        return dict.fromkeys(paths, False)
    # Beside metadata files, other tables count only in a split's folder that has none.
    return {
        path: path.suffix.lower() != ".json"
        for path in sorted(paths, key=lambda path: path.stem.lower() != "metadata")
        if path.stem.lower() == "metadata"
        or (_split_of_folder(path.parent.name) and described.isdisjoint(path.parents))
    }


def _rows(content: bytes, name: str, kind: Kind) -> list[Row]:
    rows = kind.read_document(content, name) if name.lower().endswith(".json") else None
    rows = tables.read(content, name, {**SHARED_COLUMNS, **kind.columns}) if rows is None else rows
    return [_with_set_as_split(row) for row in rows]


def _from_tables(
    found: dict[PurePosixPath, list[Row]], root: PurePosixPath, files: Files, kind: Kind
) -> Listing:
    locator = Locator(files, {table.parent for table in found})
    pictures: dict[tuple[PurePosixPath, str], list[Row]] = defaultdict(list)
    missing = set()
    for table, table_split in _splits_of_tables(found, root).items():
        for row in bar(found[table], f"Reading {table.name}"):
            if absent := [column for column in ("image", kind.target) if column not in row.cells]:
                yield Skipped(f"{row.where} has no {absent[0]}")
            elif path := locator.find(row.text("image"), table.parent, row.where):
                pictures[path, _split_of_row(row) if table_split is None else table_split].append(row)
            elif row.text("image") not in missing:
                missing.add(row.text("image"))
                yield Skipped(f"{row.where}: there is no picture {shown(row.text('image'))}")
    yield Watched(sorted(locator.watched))
    yield from _with_folder_splits(
        [
            Listed(os.path.relpath(path, root), split, rows, partial(locator.read, path))
            for (path, split), rows in pictures.items()
        ]
    )


def _splits_of_tables(
    found: dict[PurePosixPath, list[Row]], root: PurePosixPath
) -> dict[PurePosixPath, str | None]:
    """None where the rows say. A split has one table, or a metadata file in each of its separate folders."""
    splits: dict[PurePosixPath, str | None] = {}
    claims: dict[tuple[str, PurePosixPath], PurePosixPath] = {}  # by split and folder
    reach = {table: table.parent if table.stem.lower() == "metadata" else root for table in found}
    for table in sorted(found, key=lambda table: len(reach[table].parts)):
        named = {row.text("split").lower() for row in found[table]} - {""}
        splits[table] = None if named else _named_split(table, root) if len(found) > 1 else ""
        if len(found) > 1 and splits[table] == "" and table.stem.lower() != "metadata":
            names = some_of([str(path.relative_to(root)) for path in found])
            raise UserError(f"{root} has several tables: {names}. Give one's path, or name each for a split.")
        for split in {SPLIT_NAMES.get(name, name) for name in named} or {splits[table] or "train"}:
            for folder in (reach[table], *reach[table].parents):
                if rival := claims.get((split, folder)):
                    raise UserError(
                        f"{rival.relative_to(root)} and {table.relative_to(root)} both give the {split} "
                        f"split of {root}. Move one out, join them, or give the path of one."
                    )
            claims[split, reach[table]] = table
    return {table: splits[table] for table in found}


def _from_class_folders(
    paths: Sequence[PurePosixPath], root: PurePosixPath, files: Files, kind: Kind
) -> Listing:
    listed = []
    for path in paths:
        name = path.relative_to(root)
        if path.suffix.lower() not in images.SUFFIXES:
            continue
        labels = list(filter(str.isdecimal, name.parts[:-1]))
        if len(labels) > 1:
            raise UserError(
                f"{name} could be in class {labels[0]} or {labels[1]}. Rename one of the folders."
            )
        if labels:
            row = Row(str(name), {kind.target: labels})
            listed.append(Listed(str(name), "", [row], files.reader(str(path))))
        else:
            yield Skipped(f"{name} is not in a folder named by a number")
    yield from _with_folder_splits(listed)


def _from_tfds(folders: Sequence[PurePosixPath], kind: Kind) -> Listing:
    if len(folders) > 1:
        raise UserError(f"There are several TFDS data sets: {some_of(list(map(str, folders)))}. Give one.")
    for name, records in tfds_folder.open_splits(Path(folders[0])).items():
        split = SPLIT_NAMES.get(name)
        if not split:
            log.info("Leaving out the split %r, which is not train, validation or test", name)
            continue
        for index in bar(range(len(records)), f"Reading {name}"):
            where = f"{name}/{index}"
            row = Row(where, tables.cells(records.fields(index), kind.columns, where))
            if kind.target in row.cells:
                yield Listed(where, split, [row], partial(records.picture, index))
            else:
                yield Skipped(f"{where} has no {kind.target}")


def _with_set_as_split(row: Row) -> Row:
    """A column called `set` is the split only if it holds a split's name."""
    is_split = row.text("set").lower() in SPLIT_NAMES
    return Row(row.where, {"split": row.cells["set"], **row.cells}) if is_split else row


def _split_of_row(row: Row) -> str:
    if row.text("split").lower() not in SPLIT_NAMES:
        raise row.fault("split", "is unknown", "Write train, validation or test in every row")
    return SPLIT_NAMES[row.text("split").lower()]


def _named_split(table: PurePosixPath, root: PurePosixPath) -> str:
    words = re.findall("[a-z]+", str(table.relative_to(root)).lower())
    return next((SPLIT_NAMES[word] for word in reversed(words) if word in SPLIT_NAMES), "")


def _split_of_folder(name: str) -> str:
    """Also for such names as val2017 and test_set."""
    return SPLIT_NAMES.get(re.sub(r"[ _-]?(\d+|set|data|images)$", "", name.lower()), "")


def _with_folder_splits(listed: list[Listed]) -> list[Listed]:
    """Folders such as train/ and test/ are splits, if there are two or more of them."""
    splits = [
        next(filter(None, map(_split_of_folder, picture.name.split("/")[:-1])), "") for picture in listed
    ]
    if any(picture.split for picture in listed) or len(set(splits) - {""}) < 2:
        return listed
    if "" in splits:
        raise UserError(
            f"{listed[splits.index('')].name} is outside the folders of the splits. Move it into one of them."
        )
    return [picture._replace(split=split) for picture, split in zip(listed, splits, strict=True)]
