"""Which pictures a source has, and what it says of each. No picture is read yet."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, cast

from common.data import images
from common.data.archives import Reader
from common.data.dataset import Skipped, Watched
from common.data.files import Files
from common.data.own import parquet, tables, tfds_folder
from common.data.own.locating import Locator, is_table, shown
from common.data.own.split_names import (
    SPLIT_NAMES,
    named_split,
    split_of_folder,
    split_of_row,
    with_set_as_split,
)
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
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".token", ".token.txt", parquet.SUFFIX)
TFDS_INFO = "dataset_info.json"


@dataclass(frozen=True)
class Kind:
    """What a task wants of a source."""

    target: str  # the column that every picture needs
    columns: Columns
    expected: str  # the sources that the task takes, for the message that none was found
    has_class_folders: bool = False
    read_document: Callable[[bytes, str], list[Row] | None] = lambda *_: None  # the task's own formats


class Predictions(NotATable):
    """Leaving them out loses no split."""


class Listed(NamedTuple):
    name: str
    split: str  # empty if the source does not say
    rows: list[Row]  # each has the target
    read: Reader


Listing = Iterator[Listed | Skipped | Watched]


def list_pictures(files: Files, kind: Kind, is_strict: bool) -> Listing:
    """With `is_strict`, the columns that the user named must be there."""
    assert files.root is not None
    kind = replace(kind, columns=tables.named({**SHARED_COLUMNS, **kind.columns}, files.columns, is_strict))
    if is_table(files):
        path = PurePosixPath(files.root)
        return _from_tables({path: _rows([path], path.parent, files, kind, {})}, path.parent, files, kind)
    root, paths = PurePosixPath(files.root.parent if files.is_archive else files.root), files.paths()
    if prepared := [path.parent for path in paths if path.name == TFDS_INFO]:
        return _from_tfds(prepared, kind)
    found, faults, names = {}, [], dict[Any, Any]()
    possible = _possible_tables(paths, root, files)
    for path, shards in parquet.shards(list(possible)).items():
        try:
            found[path] = _rows(shards, root, files, kind, names)
        except NotATable as error:
            if possible[path] and not isinstance(error, Predictions):
                raise
            faults.append(str(error))
    if not found and kind.columns[kind.target].is_text and (texts := _texts_beside(paths)):
        return _from_texts(texts, root, files, kind)
    classes = _class_folders(paths, root) if kind.has_class_folders and not found else {}
    if not (found or any(classes.values())):
        raise UserError(" ".join([f"{files.label} has no {kind.expected}.", *faults[:1]]))
    for fault in faults:
        log.info("Left out: %s", fault)
    return (
        _from_tables(found, root, files, kind) if found else _from_class_folders(classes, root, files, kind)
    )


def _possible_tables(
    paths: Sequence[PurePosixPath], root: PurePosixPath, files: Files
) -> dict[PurePosixPath, bool]:
    """Each with whether a split would be lost if it were left out."""
    paths = [p for p in paths if p.name.lower().endswith(TABLE_SUFFIXES) or p.name.lower() == "captions.txt"]
    roles = {path: (path.name, named_split(path, root)) for path in paths}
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
        or (split_of_folder(path.parent.name) and described.isdisjoint(path.parents))
    }


def _rows(
    shards: list[PurePosixPath], root: PurePosixPath, files: Files, kind: Kind, names: dict[Any, Any]
) -> list[Row]:
    path, name = shards[0], str(shards[0].relative_to(root))
    if path.suffix == parquet.SUFFIX:
        return list(map(with_set_as_split, parquet.read(shards, root, kind.columns, names)))
    content = files.read(str(path))
    if not is_table(files) and path.stem.lower() != "metadata" and tables.is_predictions(content):
        raise Predictions(f"{name} is a model's predictions. To take them as labels, give that file's path.")
    rows = kind.read_document(content, name)
    return list(map(with_set_as_split, tables.read(content, name, kind.columns) if rows is None else rows))


def _from_tables(
    found: dict[PurePosixPath, list[Row]], root: PurePosixPath, files: Files, kind: Kind
) -> Listing:
    locator = Locator(files, {table.parent for table in found})
    pictures: dict[tuple[str, str], Listed] = {}  # by name and split
    missing = set()
    for table, table_split in _splits_of_tables(found, root).items():
        for row in bar(found[table], f"Reading {table.name}"):
            if absent := [column for column in ("image", kind.target) if column not in row.cells]:
                yield Skipped(f"{row.where} has no {absent[0]}")
                continue
            name = row.text("image")
            if not row.picture:
                if not (path := locator.find(name, table.parent, row.where)):
                    if name not in missing:
                        yield Skipped(f"{row.where}: there is no picture {shown(name)}")
                    missing.add(name)
                    continue
                name = os.path.relpath(path, root)
            if (key := (name, split_of_row(row) if table_split is None else table_split)) not in pictures:
                read = (
                    row.picture(row.where)
                    if row.picture
                    else partial(locator.read, cast(PurePosixPath, path))
                )
                pictures[key] = Listed(*key, [], read)
            pictures[key].rows.append(row)
    yield Watched(sorted(locator.watched))
    yield from _with_folder_splits(list(pictures.values()))


def _splits_of_tables(
    found: dict[PurePosixPath, list[Row]], root: PurePosixPath
) -> dict[PurePosixPath, str | None]:
    """None where the rows say. A split has one table, or a metadata file in each of its separate folders."""
    splits: dict[PurePosixPath, str | None] = {}
    claims: dict[tuple[str, PurePosixPath], PurePosixPath] = {}  # by split and folder
    reach = {table: table.parent if table.stem.lower() == "metadata" else root for table in found}
    for table in sorted(found, key=lambda table: len(reach[table].parts)):
        named = {row.text("split").lower() for row in found[table]} - {""}
        splits[table] = None if named else named_split(table, root) if len(found) > 1 else ""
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


def _class_folders(paths: Sequence[PurePosixPath], root: PurePosixPath) -> dict[PurePosixPath, str]:
    """Each picture's class, or nothing. Folders that all pictures share, and those of splits, are no class.

    If folders are numbered, those are the classes, at any depth. Otherwise the outermost ones are.
    """
    folders = {
        path: [name for name in path.relative_to(root).parts[:-1] if not split_of_folder(name)]
        for path in paths
        if path.suffix.lower() in images.SUFFIXES
    }
    numbers = {path: list(filter(str.isdecimal, names)) for path, names in folders.items()}
    levels = zip(*folders.values(), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    outermost = {path: "".join(names[shared : shared + 1]) for path, names in folders.items()}
    names = set(outermost.values()) - {""}
    words = {name for name in names if not name.isdecimal()}
    # Beside numbers, A/ and null/ are further classes, but unsorted/ is not.
    if words != names:
        are_classes = all(len(word) == 1 or word == "null" for word in words)
    else:
        are_classes = len({number for found in numbers.values() for number in found}) < 2
    if words and are_classes:
        return outermost
    for path, found in numbers.items():
        if len(found) > 1:
            name = path.relative_to(root)
            raise UserError(f"{name} could be in class {found[0]} or {found[1]}. Rename one of the folders.")
    return {path: "".join(found) for path, found in numbers.items()}


def _from_class_folders(
    classes: dict[PurePosixPath, str], root: PurePosixPath, files: Files, kind: Kind
) -> Listing:
    listed = []
    for path, label in classes.items():
        name = str(path.relative_to(root))
        if label:
            listed.append(Listed(name, "", [Row(name, {kind.target: [label]})], files.reader(str(path))))
        else:
            yield Skipped(f"{name} is not in a class's folder")
    yield from _with_folder_splits(listed)


def _texts_beside(paths: Sequence[PurePosixPath]) -> dict[PurePosixPath, PurePosixPath | None]:
    """For a.jpg, a.jpg.txt or else a.txt. Empty if no picture has one."""
    texts = {path.with_suffix(""): path for path in paths if path.suffix.lower() == ".txt"}
    pictures = (path for path in paths if path.suffix.lower() in images.SUFFIXES)
    found = {path: texts.get(path) or texts.get(path.with_suffix("")) for path in pictures}
    return found if any(found.values()) else {}


def _from_texts(
    texts: dict[PurePosixPath, PurePosixPath | None], root: PurePosixPath, files: Files, kind: Kind
) -> Listing:
    listed = []
    for path, text in texts.items():
        name = str(path.relative_to(root))
        content = tables.decode(files.read(str(text)), files.shown(text)) if text else ""
        if lines := list(filter(str.strip, content.splitlines())):
            listed.append(Listed(name, "", [Row(name, {kind.target: lines})], files.reader(str(path))))
        else:
            yield Skipped(f"{name} has no {kind.target} in a text file beside it")
    yield from _with_folder_splits(listed)


def _from_tfds(folders: Sequence[PurePosixPath], kind: Kind) -> Listing:
    if len(folders) > 1:
        raise UserError(f"There are several TFDS data sets: {some_of(list(map(str, folders)))}. Give one.")
    columns = {name: column for name, column in kind.columns.items() if name not in SHARED_COLUMNS}
    for name, records in tfds_folder.open_splits(Path(folders[0])).items():
        split = SPLIT_NAMES.get(name)
        if not split:
            log.info("Leaving out the split %r, which is not train, validation or test", name)
            continue
        for index in bar(range(len(records)), f"Reading {name}"):
            where = f"{name}/{index}"
            row = Row(where, tables.cells(records.fields(index), columns, where))
            if kind.target in row.cells:
                yield Listed(where, split, [row], partial(records.picture, index))
            else:
                yield Skipped(f"{where} has no {kind.target}")


def _with_folder_splits(listed: list[Listed]) -> list[Listed]:
    """Folders such as train/ and test/ are splits, if there are two or more of them."""
    splits = [
        next(filter(None, map(split_of_folder, picture.name.split("/")[:-1])), "") for picture in listed
    ]
    if any(picture.split for picture in listed) or len(set(splits) - {""}) < 2:
        return listed
    if "" in splits:
        raise UserError(
            f"{listed[splits.index('')].name} is outside the folders of the splits. Move it into one of them."
        )
    return [picture._replace(split=split) for picture, split in zip(listed, splits, strict=True)]
