"""A data source's files by name, whether they lie in a folder, in archives or on a server."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Self

from common.config.shared import HUB_PREFIX
from common.data import archives, download
from common.data.archives import File, Reader
from common.errors import UserError
from common.system import cache
from common.system.progress import log

RUN_LOCK = ".run.lock"  # every run folder has one


def is_hidden(name: str) -> bool:
    """True for what operating systems leave beside people's files, such as `._a.jpg` and `.DS_Store`."""
    return name.startswith(".") or name == "__MACOSX"


def walk(
    folder: Path, skip: Callable[[Path], bool] = lambda _: False, _ancestors: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """The visible files below `folder`, in a fixed order. Links are followed, but not back up the tree."""
    real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in _ancestors):
        return
    entries = []
    with _leaving_out(folder):
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    for entry in entries:
        if not is_hidden(entry.name):
            with _leaving_out(path := folder / entry.name):
                if entry.is_dir() and not skip(path):
                    yield from walk(path, skip, _ancestors | {real})
                elif entry.is_file():
                    yield path


@contextmanager
def _leaving_out(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        log.warning("Left out %s: %s", path, error.strerror)


def is_our_output(folder: Path) -> bool:
    """Runs and the cache change all the time, and would make the data beside them look changed."""
    return folder == cache.root() or (folder / RUN_LOCK).exists()


def signature_of(paths: Iterable[str]) -> str:
    """Changes when one of the files does, appears or vanishes."""

    def state(path: str) -> tuple[int, ...]:
        try:
            status = Path(path).stat()
        except (OSError, ValueError):
            return ()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return cache.digest([(path, *state(path)) for path in paths])


class Files:
    """Use as a context manager. Nothing is downloaded or opened until a file is looked up."""

    def __init__(
        self, label: str, signature: str, locate: Callable[[], Sequence[Path]], root: Path | None = None
    ) -> None:
        self.label = label  # for messages
        self.signature = signature  # changes whenever a file does
        self.root = root  # of a local source
        self.columns = ""  # `config.data.columns`
        self._locate = locate
        self._indexes: dict[tuple[bool, int], dict[tuple[str, ...], list[File]]] = {}
        self._open_archives = ExitStack()
        self._indexing = threading.Lock()

    @classmethod
    def local(cls, source: str | Path, columns: str = "") -> Self:
        """A folder, which may hold archives, one file, or a copy of a data set on the hub."""
        is_on_hub = str(source).startswith(HUB_PREFIX)
        path = download.from_hub(str(source)) if is_on_hub else Path(source).expanduser().absolute()
        if not path.exists():
            raise UserError(
                f"The data source {source} is neither a known name, an existing path, nor Parquet files at "
                f"{HUB_PREFIX}datasets/OWNER/NAME."
            )
        paths = list(walk(path, skip=is_our_output)) if path.is_dir() else [path]
        files = cls(str(source), signature_of(map(str, paths)) + columns, lambda: paths, path)
        files.columns = columns
        return files

    @classmethod
    def remote(cls, name: str, remotes: Sequence[download.Remote]) -> Self:
        holds: list[cache.Hold] = []

        def locate() -> list[Path]:
            holds.extend(cache.Hold(remote.path.parent) for remote in remotes)
            return download.fetch(remotes)

        return cls(name, cache.digest([(remote.url, remote.checksum) for remote in remotes]), locate)

    @property
    def is_archive(self) -> bool:
        return self.root is not None and self.root.is_file() and archives.is_archive(self.root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open_archives.close()

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def read(self, name: str) -> bytes:
        """The file whose path is `name` or ends in it, such as `1.png` or `train/1.png`."""
        return self.reader(name)()

    def reader(self, name: str) -> Reader:
        """Looks now and reads later: a damaged archive is an error now, and one bad file only then."""
        return partial(self._read, name, self._matches(name))

    def paths(self) -> list[PurePosixPath]:
        """Every file. A member of an archive has the path that it would have if unpacked beside it."""
        with self._indexing:
            return sorted({file.path for file in self._on_disk + self._archived}, key=lambda path: path.parts)

    def shown(self, path: str | PurePosixPath) -> str:
        """For messages, which reach the report: without the folders above the source."""
        path = PurePosixPath(path)
        folder = self.root and (self.root if self.root.is_dir() else self.root.parent)
        if folder and path.is_relative_to(folder):
            return str(path.relative_to(folder))
        return path.name if path.is_absolute() else str(path)

    def _read(self, name: str, matches: list[File]) -> bytes:
        if not matches:
            raise UserError(f"{self.shown(name)} is missing from the source.")
        with archives.reading(self.shown(name)):
            contents = {file.read() for file in matches}
        if len(contents) > 1:
            first, second = (self.shown(file.path) for file in matches[:2])
            raise UserError(
                f"The source has different files called {self.shown(name)} ({first}, {second}). "
                "Point at a folder that holds only one."
            )
        return contents.pop()

    def _matches(self, name: str) -> list[File]:
        """Those on disk, or else those in archives."""
        ending = PurePosixPath(name).parts
        with self._indexing:  # or a thread would miss a file in an archive that another is still opening
            for is_archived in (False, True):
                if (key := (is_archived, len(ending))) not in self._indexes:
                    index = defaultdict(list)
                    for file in self._archived if is_archived else self._on_disk:
                        index[file.path.parts[-len(ending) :]].append(file)
                    self._indexes[key] = index
                if matches := self._indexes[key].get(ending):
                    return matches
        return []

    @cached_property
    def _located(self) -> Sequence[Path]:
        return self._locate()

    @cached_property
    def _on_disk(self) -> list[File]:
        loose = (path for path in self._located if not archives.is_archive(path))
        return [File(PurePosixPath(path), path.stat().st_size, path.read_bytes) for path in loose]

    @cached_property
    def _archived(self) -> list[File]:
        """An archive that was unpacked is left out whole, so that what was deleted or moved stays so."""
        found, unpacked, packed = [], archives.Album(), archives.Album()
        unpacked.add(self._on_disk)
        for archive in filter(archives.is_archive, self._located):
            with archives.reading(str(archive)):
                members = [
                    file
                    for file in archives.members(archive, self._open_archives)
                    if not any(map(is_hidden, file.path.parts[len(archive.parent.parts) :]))
                ]
                if unpacked.repeats(archive, members):
                    log.info("Left out %s, since it has been unpacked", archive)
                    continue
                if packed.repeats(archive, members):
                    raise UserError(f"{archive} has the pictures of another archive too. Keep one of them.")
            packed.add(members)
            found += members
        return found
