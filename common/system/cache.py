"""The user's cache folder, and writes that appear whole or not at all."""

import fcntl
import hashlib
import json
import os
import shutil
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from common.errors import UserError
from common.system.progress import byte_size, log

PARTIAL_SUFFIX = ".partial"


def root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "optotype"


def digest(*parts: Any) -> str:
    """A short hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_leftovers(folder: Path, name: str = "*") -> None:
    """Removes what killed calls of `write_atomically` left. Hold the lock that guards those files."""
    for leftover in folder.glob(f".{name}.*{PARTIAL_SUFFIX}"):
        leftover.unlink()


def lock_for(path: Path) -> filelock.BaseFileLock:
    """The system releases the lock when its holder dies, so a killed process blocks nobody."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(path.with_name(f".{path.name}.lock"))


def use_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.use")


class Hold:
    """Marks an entry as used, and keeps it from being pruned while this object and its process live."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with suppress(OSError):  # a read-only cache is not pruned either
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(use_file(path), os.O_RDWR | os.O_CREAT, 0o666)
            weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            os.utime(descriptor)


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Waits until no other process is making `path`."""
    lock = lock_for(path)
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        log.info("Waiting for another process that is writing %s", path)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """An empty folder, which is removed afterwards unless it has been renamed."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def build_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Returns `folder`, after one process has filled it."""
    if not folder.exists():
        with exclusive(folder):
            if not folder.exists():
                with scratch_folder(folder.with_name(folder.name + PARTIAL_SUFFIX)) as partial:
                    fill(partial)
                    partial.rename(folder)
    return folder


def require_space(needed: int, purpose: str) -> None:
    root().mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(root()).free
    if needed > free:
        raise UserError(
            f"{purpose} needs {byte_size(needed)} in {root()}, which has {byte_size(free)} free. "
            "Free some space, or set XDG_CACHE_HOME to a larger disk."
        )
