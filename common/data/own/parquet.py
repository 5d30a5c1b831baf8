"""Parquet tables, with their pictures inside as Hugging Face stores them, or beside them."""

import hashlib
import json
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from common.data.archives import Reader
from common.data.own import tables
from common.data.own.locating import shown
from common.data.own.tables import Columns, NotATable, Row
from common.errors import UserError
from common.system.progress import bar

SUFFIX = ".parquet"
SHARD_NUMBER = r"(^|[-_])\d+(-of-\d+(-\w+)?)?$"
BATCH_ROWS = 16
RECENT_PICTURES = 80  # more than `thread_map` works on at once

Record = tuple[Row, bytes | None]  # with its picture


def shards(paths: Sequence[PurePosixPath]) -> dict[PurePosixPath, list[PurePosixPath]]:
    """Each table's files, under the first of them. Those that differ only in a final number are one table."""
    found = defaultdict(list)
    for path in paths:
        found[(path.parent, re.sub(SHARD_NUMBER, "", path.stem)) if path.suffix == SUFFIX else path].append(
            path
        )
    return {group[0]: group for group in found.values()}


def read(
    paths: Sequence[PurePosixPath], root: PurePosixPath, columns: Columns, names: dict[Any, Any]
) -> list[Row]:
    """The rows hold no pictures. `names` is shared by a source's tables, so that a name means one picture."""

    def records() -> Iterator[Record]:
        for path in paths:
            yield from _records(Path(path), str(path.relative_to(root)), columns)

    rows, reader = [], _Pictures(records).reader
    for row, picture in bar(records(), f"Reading {paths[0].name}"):
        if picture is not None:
            key, name = hashlib.sha256(picture).digest()[:15], shown(row.text("image"))
            if not name or names.setdefault(name, key) != key:
                name = names.setdefault(key, row.where)
            row = Row(row.where, {**row.cells, "image": [name]}, reader)
        rows.append(row)
    return rows


class _Pictures:
    """Parquet can be read only in runs, and pictures are asked for nearly in order, so this streams them."""

    def __init__(self, records: Callable[[], Iterator[Record]]) -> None:
        self._records, self._lock = records, threading.Lock()
        self._wanted: set[str] = set()
        self._rest: Iterator[Record] = iter(())
        self._recent: dict[str, bytes] = {}

    def reader(self, where: str) -> Reader:
        self._wanted.add(where)
        return partial(self._read, where)

    def _read(self, where: str) -> bytes:
        with self._lock:
            for _ in range(2):  # on to the end, and then from the start
                while where not in self._recent and (found := next(self._rest, None)):
                    row, picture = found
                    if row.where in self._wanted:
                        self._recent[row.where] = picture or b""
                    if len(self._recent) > RECENT_PICTURES:
                        del self._recent[next(iter(self._recent))]
                if where in self._recent:
                    return self._recent[where]
                self._rest = self._records()
        raise UserError(f"{where} has vanished since the file was first read.")


def _records(path: Path, name: str, columns: Columns) -> Iterator[Record]:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise NotATable(
            f'{name} needs pyarrow. In optotype\'s checkout, run: pip install ".[parquet]"'
        ) from error
    if not path.is_file():
        raise NotATable(f"{name} is inside an archive. Unpack it.")
    try:
        # With these options a page is in memory at a time, and not a whole row group.
        with (
            path.open("rb") as raw,
            pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            schema = file.schema_arrow
            binary = [
                f.name for f in schema if re.match(r"(struct<.*\bbytes: )?(large_)?binary", str(f.type))
            ]
            optional = {"image": columns["image"]._replace(required=False)}
            pictures = tables.chosen(binary, optional, name) or binary
            if len(pictures) > 1:
                raise UserError(
                    f"{name} has pictures in {' and '.join(pictures)}. {tables.NAMING.format('image')}"
                )
            others = [title for title in schema.names if title not in pictures]
            titles = tables.chosen(others, {**columns, **optional} if pictures else columns, name)
            about = (
                json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
                .get("info", {})
                .get("features", {})
            )
            classes = {
                title: dict(enumerate(about[title]["names"]))
                for title in titles
                if "names" in about.get(title, ())
            }
            batches = file.iter_batches(BATCH_ROWS, columns=[*titles, *pictures], use_threads=False)
            for number, fields in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
                if number % 256 == 1:  # or its allocator would keep the pages that each thread has read
                    pyarrow.default_memory_pool().release_unused()
                picture = fields.pop(pictures[0]) if pictures else None
                fields |= {
                    title: known.get(fields[title]) for title, known in classes.items()
                }  # -1 is no label
                row = Row(where := f"{name}, row {number}", tables.cells(fields, columns, where))
                if isinstance(picture, dict) and picture.get("path"):
                    row = Row(where, {**row.cells, "image": [picture["path"]]})
                yield row, picture["bytes"] if isinstance(picture, dict) else picture
    except (pyarrow.ArrowException, OSError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise UserError(f"{name} is damaged, or not Parquet ({cause}). Copy or download it again.") from error
