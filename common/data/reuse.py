"""A picture that an earlier data set holds is stored as a reference, so that editing labels costs no disk."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from common.system import cache

INDEX_FILE = "pictures.json"
MARK = b"same as "  # no picture starts so
SMALLEST_BYTES = 1000  # below that, a reference saves too little to be worth a second read


class Reuse:
    def __init__(self, parent: Path, name: str) -> None:
        self.holds: dict[str, cache.Hold] = {}  # on the folders that are referred to
        self._parent, self._index = parent, dict[str, str]()
        self._earlier: dict[str, tuple[str, str]] = {}
        for path in sorted(parent.glob(f"{name}-records-{'?' * 16}/{INDEX_FILE}")):
            with suppress(FileNotFoundError):  # pruned just now
                folder = path.parent.name
                self._earlier |= {key: (folder, place) for key, place in json.loads(path.read_text()).items()}

    def stored(self, picture: bytes, split: str, row: int) -> bytes:
        """What to write for the picture in that place."""
        if len(picture) < SMALLEST_BYTES:
            return picture
        key = hashlib.sha256(picture).hexdigest()[:32]
        if key in self._earlier:
            folder, place = self._earlier[key]
            hold = self.holds.get(folder) or cache.Hold(self._parent / folder)
            if hold.path.exists():
                self.holds[folder] = hold
                return MARK + f"{folder}/{place}".encode()
        self._index[key] = f"{split}/{row}"
        return picture

    def write_index(self, folder: Path) -> None:
        (folder / INDEX_FILE).write_text(json.dumps(self._index))


def target(stored: bytes) -> tuple[str, str, int] | None:
    """The folder, split and row that a reference names. None for a picture."""
    if not stored.startswith(MARK):
        return None
    folder, split, row = stored.removeprefix(MARK).decode().split("/")
    return folder, split, int(row)
