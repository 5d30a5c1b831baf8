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
from common.data.dataset import Skipped, Watched
from common.data.files import Files, Reader
from common.data.own import tables, tfds_folder
from common.data.own.locating import Locator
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


def is_table(files: Files) -> bool:
    """Whether the source is one file that is not an archive."""
    return files.root is not None and files.root.is_file() and not files.is_archive


def list_pictures(files: Files, kind: Kind) -> Listing:
    assert files.root is not None
    if is_table(files):
        locator, path = Locator(files, files.root), PurePosixPath(files.root)
        return _from_tables({path: _read_table(locator, path, path.parent, kind)}, path.parent, locator, kind)
    root, paths = PurePosixPath(files.root.parent if files.is_archive else files.root), files.paths()
    if prepared := [path.parent for path in paths if path.name == TFDS_INFO]:
        return _from_tfds(prepared, kind)
    locator, found, faults = Locator(files, None), {}, []
    candidates = [p for p in paths if p.suffix.lower() in TABLE_SUFFIXES or p.name.lower() == "captions.txt"]
    chosen = [path for path in candidates if path.stem.lower() == "metadata"]
    # Beside metadata files, other tables count only in a split's folder that has none.
    bare = [
        p
        for p in candidates
        if _split_of_folder(p.parent.name) and all(m.parent not in p.parents for m in chosen)
    ]
    for path in chosen + bare if chosen else candidates:
        try:
            found[path] = _read_table(locator, path, root, kind)
        except NotATable as error:
            if path.suffix.lower() != ".json" and (path in chosen or path in bare):
                raise  # leaving it out would lose a split
            faults.append(str(error))
    if found:
        for fault in faults:
            log.info("Left out: %s", fault)
        locator.table_folders = {path.parent for path in found}
        return _from_tables(found, root, locator, kind)
    if kind.has_class_folders and any(
        map(str.isdecimal, {n for p in paths for n in p.relative_to(root).parts})
    ):
        return _from_class_folders(paths, root, locator, kind)
    raise UserError(" ".join([f"{files.label} has no {kind.expected}.", *faults[:1]]))


def _read_table(locator: Locator, path: PurePosixPath, root: PurePosixPath, kind: Kind) -> list[Row]:
    content, name = locator.read(path), str(path.relative_to(root))
    rows = kind.read_document(content, name) if path.suffix.lower() == ".json" else None
    return tables.read(content, name, {**SHARED_COLUMNS, **kind.columns}) if rows is None else rows


def _from_tables(
    found: dict[PurePosixPath, list[Row]], root: PurePosixPath, locator: Locator, kind: Kind
) -> Listing:
    pictures: dict[tuple[PurePosixPath, str], list[Row]] = defaultdict(list)
    missing = set()
    for table, rows in found.items():
        rows = [_with_set_as_split(row) for row in rows]
        has_splits = any("split" in row.cells for row in rows)
        table_split = _split_of_table(table, list(found), root) if len(found) > 1 and not has_splits else ""
        for row in bar(rows, f"Reading {table.name}"):
            if absent := [column for column in ("image", kind.target) if column not in row.cells]:
                yield Skipped(f"{row.where} has no {absent[0]}")
            elif path := locator.find(row.text("image"), table.parent, row.where):
                pictures[path, _split_of_row(row) if has_splits else table_split].append(row)
            elif row.text("image") not in missing:
                missing.add(row.text("image"))
                yield Skipped(f"{row.where}: there is no picture {row.text('image')}")
    yield Watched(sorted(locator.watched))
    yield from _with_folder_splits(
        [
            Listed(os.path.relpath(path, root), split, rows, partial(locator.read, path))
            for (path, split), rows in pictures.items()
        ]
    )


def _from_class_folders(
    paths: Sequence[PurePosixPath], root: PurePosixPath, locator: Locator, kind: Kind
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
            listed.append(Listed(str(name), "", [row], partial(locator.read, path)))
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


def _split_of_table(table: PurePosixPath, among: Sequence[PurePosixPath], root: PurePosixPath) -> str:
    words = re.findall("[a-z]+", str(table.relative_to(root)).lower())
    named = [SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES]
    if not named and table.stem.lower() != "metadata":
        names = some_of([str(path.relative_to(root)) for path in among])
        raise UserError(
            f"{root} has several tables: {names}. Give the path of one, or name each for a split."
        )
    return named[-1] if named else ""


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
