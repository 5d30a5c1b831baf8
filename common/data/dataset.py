"""Prepared data sets: TFDS in ArrayRecord files."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow_datasets as tfds

from common.data import kinds, reuse
from common.data.files import signature_of
from common.data.kinds import Field as Field
from common.data.kinds import Tensor as Tensor
from common.errors import UserError
from common.system import cache
from common.system.parallel import chunks, thread_map
from common.system.progress import bar, log, some_of

EXAMPLES_PER_SHARD = 10_000
SPARE_BYTES = 1 << 20
# Raise it when the same files come to be read, split or decoded differently, so that nothing stale is used.
READING_VERSION = 2

Record = dict[str, Any]
Summary = dict[str, Any]  # of a prepared data set: its folder, its splits and what was skipped


class Example(NamedTuple):
    split: str
    record: Record


class Skipped(NamedTuple):
    """Something in the source that could not be used. The reason names it."""

    reason: str


class Watched(NamedTuple):
    """Files that the reading depends on, besides those that its key covers."""

    paths: Sequence[str]


class Counted(NamedTuple):
    """A count that every run on the data gives with its scores. Those of one split and name add up."""

    split: str
    name: str
    number: int = 1


class OwnData(NamedTuple):
    """Says that the source is people's own, and not laid out as a published data set."""


Note = Skipped | Watched | Counted | OwnData
Item = Example | Note


@dataclass(frozen=True)
class Split:
    """Random access to one split's records. Pictures stay encoded."""

    name: str
    size: int
    fingerprint: str  # of the records' content, wherever they came from
    folder: Path
    fields: Mapping[str, Field]
    rows: tuple[int, ...] | None = None  # of the stored records, if this is only a part of them
    holds: Sequence[cache.Hold] = attribute(default=(), compare=False, repr=False)
    _sources: dict[tuple[str, str], Any] = attribute(default_factory=dict, compare=False, repr=False)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Record:
        stored = self._source(self.folder.name, self.name)[
            int(index) if self.rows is None else self.rows[index]
        ]
        for name, kind in self.fields.items():
            if kind == "image" and (elsewhere := reuse.target(stored[name])):
                stored[name] = self._source(*elsewhere[:2])[elsewhere[2]][name]
        return {name: kinds.restore(stored[name], field) for name, field in self.fields.items()}

    def __iter__(self) -> Iterator[Record]:
        return (self[index] for index in range(self.size))

    def take(self, rows: Iterable[int]) -> "Split":
        stored = tuple(int(row) if self.rows is None else self.rows[row] for row in rows)
        return replace(
            self, size=len(stored), fingerprint=cache.digest(self.fingerprint, stored), rows=stored
        )

    def column(self, field: str) -> list[Any]:
        """One small field of every record. The first call copies all such fields out of the records."""

        def fill(folder: Path) -> None:
            columns: dict[str, list[str]] = {
                name: [] for name, kind in self.fields.items() if kinds.is_small(kind)
            }
            for record in bar(self, f"Indexing {self.name}"):
                for name, values in columns.items():
                    values.append(json.dumps(record[name], default=lambda array: array.tolist()))
            for name, values in columns.items():
                (folder / f"{name}.json").write_text(f"[{','.join(values)}]")

        folder = cache.build_once(self.folder / f"{self._stem}-columns", fill)
        return json.loads((folder / f"{field}.json").read_text())

    def arrays(self, key: Any, convert: Callable[[Record], Mapping[str, Any]]) -> dict[str, np.ndarray]:
        """`convert` of every record, stacked on disk once and mapped into memory.

        `key` is JSON-like and must cover everything that `convert` depends on.
        """

        def fill(folder: Path) -> None:
            stacks: dict[str, np.memmap] = {}
            converted = thread_map(lambda records: list(map(convert, records)), chunks(self, 64), ahead=8)
            rows = (row for chunk in converted for row in chunk)
            for index, row in enumerate(bar(rows, f"Decoding {self.name}", total=self.size)):
                if not stacks:
                    first = {name: np.asarray(value) for name, value in row.items()}
                    # Writing to a mapped file on a full disk is a crash, not an error.
                    cache.require_space(self.size * sum(a.nbytes for a in first.values()), "Decoding")
                    stacks = {
                        name: np.lib.format.open_memmap(
                            folder / f"{name}.npy", "w+", array.dtype, (self.size, *array.shape)
                        )
                        for name, array in first.items()
                    }
                for name, value in row.items():
                    stacks[name][index] = value
            for stack in stacks.values():
                stack.flush()

        digest = cache.digest(READING_VERSION, key)
        folder = cache.build_once(self.folder / f"{self._stem}-arrays-{digest}", fill)
        return {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.glob("*.npy")}

    @property
    def _stem(self) -> str:
        return self.name if self.rows is None else f"{self.name}-{self.fingerprint}"

    def _source(self, folder: str, split: str) -> Any:
        if (folder, split) not in self._sources:
            encoded = {
                name: tfds.decode.SkipDecoding() for name, kind in self.fields.items() if kind == "image"
            }
            builder = tfds.builder_from_directory(self.folder.with_name(folder))
            self._sources[folder, split] = builder.as_data_source(split, decoders=encoded)
        return self._sources[folder, split]


@dataclass(frozen=True)
class Dataset:
    splits: Mapping[str, Split]  # none is empty
    skipped: Sequence[str]
    counts: Mapping[str, Mapping[str, int]]  # by split and name
    is_own: bool = False  # see `OwnData`

    def __getitem__(self, split: str) -> Split:
        if split not in self.splits:
            raise UserError(f"The data has no {split!r} split. It has: {', '.join(self.splits)}.")
        return self.splits[split]

    def __contains__(self, split: str) -> bool:
        return split in self.splits

    @property
    def fingerprint(self) -> str:
        return cache.digest({name: split.fingerprint for name, split in self.splits.items()})


def prepare(name: str, key: Any, fields: Mapping[str, Field], read: Callable[[], Iterable[Item]]) -> Dataset:
    """Streams `read()` into the cache, unless that was done before under the same name and key.

    `key` is JSON-like and must cover everything that `read` depends on, such as `Files.signature`.
    """
    summary_path = (
        cache.root() / "datasets" / f"{name}-{cache.digest(READING_VERSION, key, str(fields))}.json"
    )
    with cache.exclusive(summary_path):
        holds = [cache.Hold(summary_path)]
        summary = json.loads(summary_path.read_text()) if summary_path.exists() else {}
        needed = [summary["folder"], *summary.get("needs", [])] if summary else []
        holds += [cache.Hold(summary_path.with_name(folder)) for folder in needed]
        if not (all(hold.path.exists() for hold in holds) and _is_fresh(summary)):
            summary, holds[1:] = _store(summary_path.with_suffix(cache.PARTIAL_SUFFIX), name, fields, read())
            cache.write_atomically(summary_path, json.dumps(summary, indent=1).encode())
    folder = summary_path.with_name(summary["folder"])
    splits = {
        split: Split(split, about["size"], about["fingerprint"], folder, fields, holds=holds)
        for split, about in summary["splits"].items()
    }
    log.info("Data: %s", ", ".join(f"{len(split):,} {split.name}" for split in splits.values()))
    if skipped := summary["skipped"]:
        log.warning("Skipped %d (all are in %s): %s", len(skipped), summary_path, some_of(skipped))
    for split, counts in summary["counts"].items():
        log.warning(
            "In %s: %s", split, ", ".join(f"{n:,} {what.replace('_', ' ')}" for what, n in counts.items())
        )
    return Dataset(splits, skipped, summary["counts"], summary["is_own"])


def _is_fresh(summary: Summary) -> bool:
    return all(signature_of(paths) == signature for signature, paths in summary["watched"].items())


def _store(
    partial: Path, name: str, fields: Mapping[str, Field], items: Iterable[Item]
) -> tuple[Summary, list[cache.Hold]]:
    """The records' folder is named by their content, so a source that was only moved costs no second copy."""
    unfinished, earlier = cache.Hold(partial), reuse.Reuse(partial.parent, name)
    with cache.scratch_folder(unfinished.path):
        summary = _write(partial, name, fields, items, earlier)
        for needs in ([], sorted(earlier.holds)):  # best is a folder that has all its pictures
            digest = cache.digest(summary["splits"], str(fields), *needs)
            if (hold := cache.Hold(partial.with_name(f"{name}-records-{digest}"))).path.exists():
                break
        with cache.exclusive(hold.path):
            if not hold.path.exists():
                earlier.write_index(partial)
                partial.rename(hold.path)
    return {"folder": hold.path.name, "needs": needs, **summary}, [
        hold,
        *map(earlier.holds.__getitem__, needs),
    ]


def _write(
    folder: Path, name: str, fields: Mapping[str, Field], items: Iterable[Item], earlier: reuse.Reuse
) -> Summary:
    identity = tfds.core.DatasetIdentity(
        name=name, version=tfds.core.Version("1.0.0"), data_dir=str(folder), module_name=name
    )
    features = tfds.features.FeaturesDict({field: kinds.feature(kind) for field, kind in fields.items()})
    info = tfds.core.DatasetInfo(builder=identity, features=features)
    writer = tfds.core.SequentialWriter(info, EXAMPLES_PER_SHARD, file_format="array_record")
    hashes: dict[str, Any] = defaultdict(hashlib.sha256)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    skipped, watched, is_own, rows = [], {}, False, Counter[str]()
    for chunk in chunks(items, 128):  # the writer rewrites its metadata at every call
        records, size = defaultdict(list), SPARE_BYTES
        for item in chunk:
            if isinstance(item, Skipped):
                skipped.append(_encodable(item.reason))
            elif isinstance(item, Watched):
                watched[signature_of(item.paths)] = item.paths
            elif isinstance(item, Counted):
                counts[item.split][item.name] += item.number
            elif isinstance(item, OwnData):
                is_own = True
            else:
                if item.split not in hashes:
                    writer.initialize_splits([item.split])
                record = {f: _encodable(v) if fields[f] == "text" else v for f, v in item.record.items()}
                for field, kind in fields.items():
                    content = kinds.content(record[field], kind)
                    hashes[item.split].update(len(content).to_bytes(8) + content)
                    if kind == "image":
                        content = record[field] = earlier.stored(content, item.split, rows[item.split])
                    size += len(content)
                rows[item.split] += 1
                records[item.split].append(record)
        cache.require_space(size, "Going on with preparing the data")
        writer.add_examples(records)
    if not hashes:
        raise UserError(f"The data source has no usable example. {some_of(skipped, 3)}".strip())
    writer.close_all()
    splits = {
        split: {"size": info.splits[split].num_examples, "fingerprint": content_hash.hexdigest()[:16]}
        for split, content_hash in hashes.items()
    }
    return {"splits": splits, "skipped": skipped, "watched": watched, "counts": counts, "is_own": is_own}


def _encodable(text: str) -> str:
    """A file's name need not be valid UTF-8."""
    return text.encode(errors="backslashreplace").decode()
