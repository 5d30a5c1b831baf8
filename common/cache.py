"""Lists what the cache holds, largest first. --prune removes what is old, unless a running job uses it."""

import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from common.errors import UserError
from common.system import cache
from common.system.commands import Parser, entry_point
from common.system.progress import byte_size


class Entry(NamedTuple):
    size: int
    last_use: float
    path: Path


def entries() -> list[Entry]:
    patterns = ("compiled", "datasets/[!.]*", "downloads/[!.]*", "features/[!.]*")
    paths = [path for pattern in patterns for path in cache.root().glob(pattern)]
    return sorted(map(_measure, paths), reverse=True)


def _measure(path: Path) -> Entry:
    found = []
    for file in [path, cache.use_file(path), *(Path(at, n) for at, _, names in os.walk(path) for n in names)]:
        with suppress(FileNotFoundError):  # a job may be renaming it
            found.append(file.lstat())
    return Entry(sum(s.st_size for s in found), max((s.st_mtime for s in found), default=0), path)


@contextmanager
def _if_unused(path: Path) -> Iterator[bool]:
    """Whether no job holds `path`. If so, none can until the block ends."""
    with cache.use_file(path).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True


def _state(path: Path, is_doomed: bool) -> str:
    if not (is_doomed or cache.use_file(path).exists()):  # making that file would count as a use
        return ""
    with _if_unused(path) as is_unused:
        if not (is_unused and is_doomed):
            return "" if is_unused else "in use"
        if path.is_dir() and not path.is_symlink():  # if this is interrupted, no job must find half of it
            shutil.rmtree(path.rename(path.with_name(uuid.uuid4().hex + cache.PARTIAL_SUFFIX)))
        else:
            path.unlink(missing_ok=True)
    return "removed"


@entry_point
def main(words: list[str] | None = None) -> None:
    parser = Parser(__doc__, prog="python -m common.cache")
    parser.add_argument("--prune", action="store_true")
    parser.add_argument("--days", type=float, help="old means unused for so long (default: 30; with NAME, 0)")
    parser.add_argument("names", nargs="*", metavar="NAME", help="only the entries that start so")
    arguments = parser.parse_intermixed_args(words)
    days = 30 * (not arguments.names) if arguments.days is None else arguments.days
    named = {str(entry.path.relative_to(cache.root())): entry for entry in entries()}
    if unknown := [start for start in arguments.names if not any(name.startswith(start) for name in named)]:
        raise UserError(f"{cache.root()} has no entry {unknown[0]}. Give the start of a name in the list.")
    kept = freed = 0
    print(f"{'size':>8}  {'last use':16}  {'':7}  name")
    for name, (size, last_use, path) in named.items():
        state = ""
        if name.startswith(tuple(arguments.names) or ""):
            state = _state(path, arguments.prune and time.time() - last_use >= days * 86400)
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(last_use))
            print(f"{byte_size(size):>8}  {when}  {state:7}  {name}")
        kept, freed = (kept, freed + size) if state == "removed" else (kept + size, freed)
    print(
        f"{byte_size(kept):>8}  in {cache.root()}" + f", after freeing {byte_size(freed)}" * arguments.prune
    )


if __name__ == "__main__":
    main()
