"""A data source's files by name, whether they lie in a folder, in archives or on a server.

Archives are read in place and never unpacked, so no member's name can decide where anything is written.
"""

import gzip
import os
import shutil
import tarfile
import tempfile
import threading
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Self

from common.data import download
from common.errors import UserError
from common.system import cache
from common.system.progress import log

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")

RUN_LOCK = ".run.lock"  # every run folder has one

Reader = Callable[[], bytes]


def is_hidden(name: str) -> bool:
    """True for what operating systems leave beside people's files, such as `._a.jpg` and `.DS_Store`."""
    return name.startswith(".") or name == "__MACOSX"


def walk(
    folder: Path, skip: Callable[[Path], bool] = lambda _: False, _ancestors: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """The visible files below `folder`, in a fixed order. Links are followed, but not round a loop."""
    real = folder.resolve()
    if real in _ancestors:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_hidden(entry.name):
            continue
        if entry.is_dir() and not skip(folder / entry.name):
            yield from walk(folder / entry.name, skip, _ancestors | {real})
        elif entry.is_file():
            yield folder / entry.name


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
        self._locate = locate
        self._unopened: list[Path] = []
        self._open_archives = ExitStack()
        self._indexing = threading.Lock()

    @classmethod
    def local(cls, source: str | Path) -> Self:
        """A folder, which may hold archives, or one file."""
        path = Path(source).expanduser().absolute()
        if not path.exists():
            raise UserError(f"The data source {source} is neither a known name nor an existing path.")
        paths = list(walk(path, skip=is_our_output)) if path.is_dir() else [path]
        return cls(str(source), signature_of(map(str, paths)), lambda: paths, path)

    @classmethod
    def remote(cls, name: str, remotes: Sequence[download.Remote]) -> Self:
        signature = cache.digest([(remote.url, remote.checksum) for remote in remotes])
        return cls(name, signature, partial(download.fetch, remotes))

    @property
    def is_archive(self) -> bool:
        return (
            self.root is not None
            and self.root.is_file()
            and self.root.name.lower().endswith(ARCHIVE_SUFFIXES)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open_archives.close()

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def read(self, name: str) -> bytes:
        """The file whose path ends in `name`, such as `1.png` or `train/1.png`."""
        return self.reader(name)()

    def reader(self, name: str) -> Reader:
        """Looks now and reads later: a damaged archive is an error now, and one bad file only then."""
        return partial(self._read, name, self._matches(name))

    def _read(self, name: str, matches: list[tuple[str, Reader]]) -> bytes:
        if not matches:
            raise UserError(f"{name} is missing from {self.label}.")
        with _reading(name):
            contents = {read() for _, read in matches}
        if len(contents) > 1:
            raise UserError(
                f"{self.label} has different files called {name} ({matches[0][0]}, {matches[1][0]}). "
                "Point at a folder that holds only one."
            )
        return contents.pop()

    def paths(self) -> list[PurePosixPath]:
        """Every file. A member of an archive has the path that it would have if unpacked beside it."""
        with self._indexing:
            index = self._index
            while self._unopened:
                self._open_next_archive()
        return sorted({PurePosixPath(path) for entries in index.values() for path, _ in entries})

    @cached_property
    def _index(self) -> dict[str, list[tuple[str, Reader]]]:
        index = defaultdict(list)
        for path in self._locate():
            if path.name.lower().endswith(ARCHIVE_SUFFIXES):
                self._unopened.append(path)
            else:
                index[path.name].append((path.as_posix(), path.read_bytes))
        return index

    def _matches(self, name: str) -> list[tuple[str, Reader]]:
        ending = "/" + name.lstrip("/")
        with self._indexing:  # or a thread would miss a file in an archive that another is still opening
            while True:
                entries = self._index.get(ending.rsplit("/", 1)[1], [])
                matches = [(path, read) for path, read in entries if path.endswith(ending)]
                if matches or not self._unopened:
                    return matches
                self._open_next_archive()

    def _open_next_archive(self) -> None:
        archive = self._unopened.pop(0)
        members = _zip_members if archive.suffix.lower() == ".zip" else _tar_members
        with _reading(str(archive)):
            for name, read in members(archive, self._open_archives):
                member = PurePosixPath(name.replace("\\", "/").lstrip("/"))
                if not any(map(is_hidden, member.parts)):
                    self._index[member.name].append((f"{archive.parent.as_posix()}/{member}", read))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{name} is damaged or incomplete ({cause}). Copy or download it again.") from error
    except RuntimeError as error:  # a password, or a compression method that Python lacks
        raise UserError(f"{name} cannot be read from its archive ({error}). Unpack it first.") from error


def _zip_members(path: Path, stack: ExitStack) -> Iterator[tuple[str, Reader]]:
    archive = stack.enter_context(zipfile.ZipFile(path))
    for member in archive.infolist():
        if not member.is_dir():
            name = member.filename
            with suppress(UnicodeError):  # macOS writes UTF-8 names without saying so
                name = name.encode("cp437").decode()
            yield name, partial(archive.read, member)


def _tar_members(path: Path, stack: ExitStack) -> Iterator[tuple[str, Reader]]:
    file: BinaryIO = stack.enter_context(path.open("rb"))
    if path.suffix.lower() != ".tar":
        # Gzip cannot seek, so it is decompressed once into a file that has no name.
        log.info("Decompressing %s", path)
        cache.require_space(path.stat().st_size, f"Reading {path.name}")
        compressed, file = file, stack.enter_context(tempfile.TemporaryFile(dir=cache.root()))  # noqa: SIM115
        shutil.copyfileobj(gzip.GzipFile(fileobj=compressed), file, 1 << 20)
        file.seek(0)
    for member in stack.enter_context(tarfile.TarFile(fileobj=file)):
        if member.isfile():
            yield member.name, partial(os.pread, file.fileno(), member.size, member.offset_data)
