"""An AVIF file's crop: the `clap` property of its primary item (ISO/IEC 23008-12)."""

import struct
from collections.abc import Iterator
from contextlib import suppress

Box = tuple[int, int, int, int]  # left, top, right and bottom


def crop_box(content: bytes, size: tuple[int, int]) -> Box | None:
    """In the picture as stored, before any turn. None if there is no crop, or none that fits."""
    with suppress(LookupError, struct.error, ZeroDivisionError):
        fractions = struct.unpack(">4IiIiI", _primary_properties(content)[b"clap"])
        width, height, across, down = (fractions[n] / fractions[n + 1] for n in range(0, 8, 2))
        left, top = int((size[0] - width) / 2 + across), int((size[1] - height) / 2 + down)
        right, bottom = left + round(width), top + round(height)
        if 0 <= left < right <= size[0] and 0 <= top < bottom <= size[1]:
            return left, top, right, bottom
    return None


def _primary_properties(content: bytes) -> dict[bytes, bytes]:
    meta = dict(_children(dict(_children(content))[b"meta"][4:]))
    tables = dict(_children(meta[b"iprp"]))
    properties, links = list(_children(tables[b"ipco"])), tables[b"ipma"]
    item_code, link_code, mask = "I" if links[0] else "H", *(("H", 0x7FFF) if links[3] & 1 else ("B", 0x7F))
    place = 8
    while True:  # until the item is found, or `struct` meets the end
        item, count = struct.unpack_from(f">{item_code}B", links, place)
        entry = struct.Struct(f">{item_code}B{count}{link_code}")
        if item == int.from_bytes(meta[b"pitm"][4:]):
            numbers = [link & mask for link in entry.unpack_from(links, place)[2:]]
            return dict(properties[number - 1] for number in numbers if number)
        place += entry.size


def _children(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The type and the body of each box in a row of them."""
    place = 0
    while place + 8 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, place)
        header = 16 if size == 1 else 8
        size = int.from_bytes(content[place + 8 : place + 16]) if size == 1 else size or len(content)
        yield kind, content[place + header : place + size]
        place += max(size, header)
