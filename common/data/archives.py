"""Zip and tar files, read in place. None is unpacked, so no member's name can decide where anything goes."""

import gzip
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

from common.data import images
from common.errors import UserError
from common.system import cache
from common.system.progress import log

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
COPIED_SHARE = 0.1  # fewer pictures in common can be previews, or duplicates in another split

Reader = Callable[[], bytes]


class File(NamedTuple):
    path: PurePosixPath  # for a member of an archive, the one that it would have if unpacked beside it
    size: int
    read: Reader


class Album:
    """Recognises pictures that it has, in their place or moved. Reads only those that could match."""

    def __init__(self) -> None:
        self._paths: set[PurePosixPath] = set()
        self._unread: dict[tuple[str, int], list[Reader]] = defaultdict(list)
        self._hashes: dict[tuple[str, int], set[bytes]] = defaultdict(set)

    def add(self, files: Sequence[File]) -> None:
        for file in _pictures(files):
            self._paths.add(file.path)
            self._unread[file.path.name, file.size].append(file.read)

    def repeats(self, archive: Path, members: Sequence[File]) -> bool:
        def has(file: File) -> bool:  # file managers unpack into a folder with the archive's name
            in_folder = PurePosixPath(folder, *file.path.parts[len(archive.parent.parts) :])
            return file.path in self._paths or in_folder in self._paths or self._has_content(file)

        pictures, folder = _pictures(members), archive.with_name(archive.stem.removesuffix(".tar"))
        enough = max(int(COPIED_SHARE * min(len(pictures), len(self._paths))), 1 + (len(pictures) > 1))
        return len(list(islice(filter(has, pictures), enough))) == enough

    def _has_content(self, file: File) -> bool:
        hashes = self._hashes[key := (file.path.name, file.size)]
        for read in self._unread.pop(key, []):
            with suppress(OSError):  # it is reported if it is needed
                hashes.add(sha256(read()).digest())
        return bool(hashes) and sha256(file.read()).digest() in hashes


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def members(archive: Path, stack: ExitStack) -> Iterator[File]:
    """They can be read until `stack` is closed."""
    for name, size, read in (_zip_members if archive.suffix.lower() == ".zip" else _tar_members)(
        archive, stack
    ):
        yield File(PurePosixPath(archive.parent, name.replace("\\", "/").lstrip("/")), size, read)


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{name} is damaged or incomplete ({cause}). Copy or download it again.") from error
    except RuntimeError as error:  # a password, or a compression method that Python lacks
        raise UserError(f"{name} cannot be read from its archive ({error}). Unpack it first.") from error
    except OSError as error:
        raise UserError(f"{name} cannot be read: {error.strerror or error}.") from error


def _pictures(files: Sequence[File]) -> list[File]:
    return [file for file in files if file.path.suffix.lower() in images.SUFFIXES]


def _zip_members(path: Path, stack: ExitStack) -> Iterator[tuple[str, int, Reader]]:
    archive = stack.enter_context(zipfile.ZipFile(path))
    for member in archive.infolist():
        if not member.is_dir():
            name = member.filename
            with suppress(UnicodeError):  # macOS writes UTF-8 names without saying so
                name = name.encode("cp437").decode()
            yield name, member.file_size, partial(archive.read, member)


def _tar_members(path: Path, stack: ExitStack) -> Iterator[tuple[str, int, Reader]]:
    file: BinaryIO = stack.enter_context(path.open("rb"))
    if path.suffix.lower() != ".tar":
        # Gzip cannot seek, so it is decompressed once into a file that has no name.
        log.info("Decompressing %s", path)
        size = path.stat().st_size
        stated = int.from_bytes(os.pread(file.fileno(), 4, max(size - 4, 0)), "little")  # modulo 4 GiB
        cache.require_space(max(size, stated), f"Reading {path.name}")
        compressed, file = file, stack.enter_context(tempfile.TemporaryFile(dir=cache.root()))  # noqa: SIM115
        shutil.copyfileobj(gzip.GzipFile(fileobj=compressed), file, 1 << 20)
        file.seek(0)
    for member in stack.enter_context(tarfile.TarFile(fileobj=file)):
        if member.isfile():
            yield member.name, member.size, partial(os.pread, file.fileno(), member.size, member.offset_data)
