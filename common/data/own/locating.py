"""From a path as someone typed it, perhaps on another computer, to the file that it means."""

import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath

from common.data import images
from common.data.files import Files, is_our_output, walk
from common.errors import UserError


class Locator:
    def __init__(self, files: Files, table: Path | None) -> None:
        """Searches `files`, or the folder of a `table` that was given on its own."""
        self._files, self._table = files, table
        self.watched: set[str] = set()  # what the answers depend on
        self.table_folders: set[PurePosixPath] = set()
        self._absolute_origins: dict[PurePosixPath, tuple[str, ...]] = {}

    def find(self, written: str, folder: PurePosixPath, where: str) -> PurePosixPath | None:
        """`folder` is the table's. None if there is no such picture."""
        for spelling in (written, written.replace("\\", "/")):
            path = os.path.normpath(folder / os.path.expanduser(spelling))  # noqa: PTH111
            self.watched.add(path)
            if os.path.isfile(path):  # noqa: PTH113 (unlike pathlib's, it takes any text)
                return PurePosixPath(path)
        typed = PureWindowsPath(written)  # takes both kinds of slash
        parts = _folded(typed.parts[bool(typed.anchor) :])
        named = self._index.get(parts[-1], []) if parts else []
        if typed.anchor:  # it lay elsewhere, with the same folders between it and the table
            depths = {p: len(p.relative_to(folder).parts) for p in named if p.is_relative_to(folder)}
            matches = [p for p, n in depths.items() if _folded(p.parts[-n:-1]) == parts[-n:-1]]
            matches = [p for p in matches if depths[p] == max(map(depths.__getitem__, matches))]
            if matches and self._absolute_origins.setdefault(matches[0], parts) != parts:
                raise UserError(f"{where}: {written} is not here, and an earlier row took {matches[0]}.")
        else:
            matches = [path for path in named if _folded(path.parts[-len(parts) : -1]) == parts[:-1]]
            beside = [path for path in matches if path.is_relative_to(folder)]
            # Pictures beside another table are that table's, even if they have the same name.
            matches = beside or [
                p for p in matches if self.table_folders.isdisjoint(set(p.parents) - set(folder.parents))
            ]
        if len(matches) > 1 and len(set(map(self.read, matches))) > 1:
            raise UserError(
                f"{where}: {written} could be {matches[0]} or {matches[1]}. Give more of its path."
            )
        self.watched.update(map(str, matches))
        return matches[0] if matches else None

    def read(self, path: PurePosixPath) -> bytes:
        try:
            return Path(path).read_bytes() if Path(path).is_file() else self._files.read(str(path))
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from error

    def _watch_or_skip(self, folder: Path) -> bool:
        """A folder's time changes when a missing picture is put into it."""
        if not (is_skipped := is_our_output(folder)):
            self.watched.add(str(folder))
        return is_skipped

    @cached_property
    def _index(self) -> dict[str, list[PurePosixPath]]:
        """Pictures by name, with their extension and without."""
        if self._table:
            folder = self._table.parent
            folder = folder.parent if folder.name == "annotations" else folder  # as COCO is laid out
            paths = list(map(PurePosixPath, walk(folder, skip=self._watch_or_skip)))
            self.watched.add(str(folder))
        else:
            paths = self._files.paths()
        index = defaultdict(list)
        for path in paths:
            if path.suffix.lower() in images.SUFFIXES:
                for name in _folded((path.name, path.stem)):
                    index[name].append(path)
        return index


def _folded(parts: tuple[str, ...]) -> tuple[str, ...]:
    """Windows ignores case, and macOS may store an accent apart from its letter."""
    return tuple(unicodedata.normalize("NFC", part).casefold() for part in parts)
