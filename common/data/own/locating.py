"""From a path as someone typed it, perhaps on another computer, to the file that it means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath

from common.data import archives, images
from common.data.files import Files, is_our_output, walk
from common.errors import UserError

Parts = tuple[str, ...]
Owner = PurePosixPath | None  # the nearest folder above a picture that has a table


class Locator:
    def __init__(self, files: Files, table_folders: Collection[PurePosixPath] = ()) -> None:
        """Searches `files`, or the folder of a table that was given on its own."""
        self._files, self._table_folders = files, set(table_folders)
        self.watched: set[str] = set()  # what the answers depend on
        self._absolute_origins: dict[PurePosixPath, Parts] = {}
        self._endings: dict[int, dict[tuple[Owner, Parts], list[PurePosixPath]]] = {}

    def find(self, written: str, folder: PurePosixPath, where: str) -> PurePosixPath | None:
        """`folder` is the table's. None if there is no such picture."""
        for spelling in (written, written.replace("\\", "/")):
            path = os.path.normpath(folder / os.path.expanduser(spelling))  # noqa: PTH111
            self.watched.add(path)
            if os.path.isfile(path) or path in self._files:  # noqa: PTH113 (pathlib's fails on odd text)
                return PurePosixPath(path)
        typed = PureWindowsPath(written)  # takes both kinds of slash
        parts = _folded(typed.parts[bool(typed.anchor) :])
        if typed.anchor:  # it lay elsewhere, with the same folders between it and the table
            matches = self._first((folder, _folded(folder.parts) + parts[n:]) for n in range(len(parts)))
            if matches and self._absolute_origins.setdefault(matches[0], parts) != parts:
                raise UserError(f"{where}: {written} is not here, and an earlier row took {matches[0]}.")
        else:  # pictures beside another table are that table's, even if they have the same name
            matches = self._first((owner, parts) for owner in (folder, *folder.parents, None) if parts)
        if len(matches) > 1 and len(set(map(self.read, matches))) > 1:
            raise UserError(
                f"{where}: {written} could be {matches[0]} or {matches[1]}. Give more of its path."
            )
        self.watched.update(map(str, matches))
        return matches[0] if matches else None

    def read(self, path: PurePosixPath) -> bytes:
        if str(path) in self._files:
            return self._files.read(str(path))
        with archives.reading(self._files.shown(path)):
            return Path(path).read_bytes()

    def _first(self, keys: Iterable[tuple[Owner, Parts]]) -> list[PurePosixPath]:
        """The pictures of the first owner and ending that has any. The extension may be left out."""
        for owner, ending in keys:
            if (length := len(ending)) not in self._endings:
                index = self._endings[length] = defaultdict(list)
                for path, its_owner, parts, stem in self._pictures:
                    if len(parts) >= length:
                        index[its_owner, parts[-length:]].append(path)
                        index[its_owner, (*parts[-length:-1], stem)].append(path)
            if matches := self._endings[length].get((owner, ending)):
                return matches
        return []

    def _watch_or_skip(self, folder: Path) -> bool:
        """A folder's time changes when a missing picture is put into it."""
        if not (is_skipped := is_our_output(folder)):
            self.watched.add(str(folder))
        return is_skipped

    @cached_property
    def _pictures(self) -> list[tuple[PurePosixPath, Owner, Parts, str]]:
        """Each with its owner, and with its parts and its stem folded."""
        if self._files.root and is_table(self._files):
            folder = self._files.root.parent
            folder = folder.parent if folder.name == "annotations" else folder  # as COCO is laid out
            paths = list(map(PurePosixPath, walk(folder, skip=self._watch_or_skip)))
            self.watched.add(str(folder))
        else:
            paths = self._files.paths()
        return [
            (path, owner, _folded(path.parts), _folded([path.stem])[0])
            for path in paths
            if path.suffix.lower() in images.SUFFIXES
            for owner in [next(filter(self._table_folders.__contains__, path.parents), None)]
        ]


def is_table(files: Files) -> bool:
    """Whether the source is one file that is not an archive."""
    return files.root is not None and files.root.is_file() and not files.is_archive


def shown(written: str) -> str:
    """For messages, which reach the report: a path that leads far from the source is cut to its name."""
    path = PureWindowsPath(written)
    return path.name if path.anchor or path.parts[:2] == ("..", "..") else written


def _folded(parts: Iterable[str]) -> Parts:
    """Windows ignores case, and macOS may store an accent apart from its letter."""
    return tuple(unicodedata.normalize("NFC", part).casefold() for part in parts)
