"""IDX files, the format of MNIST, Fashion-MNIST and their kin."""

import gzip
import math
import re
import struct
import zlib

import numpy as np
from jaxtyping import Int, UInt8

from common.data.files import Files
from common.errors import UserError
from common.system.progress import log

GZIP_MAGIC = b"\x1f\x8b"
DTYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
NAME = re.compile(r"(train|t10k|test)-(images|labels)[-.]idx\d-ubyte(\.gz)?$", re.IGNORECASE)

Labelled = tuple[UInt8[np.ndarray, "count height width"], Int[np.ndarray, " count"]]


def parse(content: bytes, name: str) -> np.ndarray:
    """The array in an IDX file. Its content says whether it is gzipped, as browsers unpack silently."""
    if content.startswith(GZIP_MAGIC):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise UserError(f"{name} is truncated or damaged ({error}). Download it again.") from error
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in DTYPES or not 1 <= content[3] <= 4:
        raise UserError(f"{name} does not start as an IDX file does. Download it again.")
    dtype, header = np.dtype(DTYPES[content[2]]), 4 + 4 * content[3]
    if len(content) < header:
        raise UserError(f"{name} is truncated within its header. Download it again.")
    shape = struct.unpack(f">{content[3]}I", content[4:header])
    expected = header + math.prod(shape) * dtype.itemsize
    if len(content) != expected:
        fault = "is truncated" if len(content) < expected else "is too long"
        raise UserError(
            f"{name} {fault}: its header promises {expected:,} bytes for the shape {shape}, "
            f"but it has {len(content):,}. Download it again."
        )
    if 0 in shape:
        raise UserError(f"{name} holds no data: its shape is {shape}. Give another source.")
    return np.frombuffer(content, dtype, offset=header).reshape(shape)


def read_parts(files: Files) -> dict[str, Labelled]:
    """The "train" and "test" parts, whichever of them the source has."""
    found: dict[tuple[str, str], tuple[str, np.ndarray]] = {}
    for path in map(str, files.paths()):
        if match := NAME.search(path):
            array = parse(files.read(path), path)
            role = ("train" if match[1].lower() == "train" else "test", match[2].lower())
            other, known = found.setdefault(role, (path, array))  # a file often lies beside its .gz
            if not np.array_equal(array, known):
                raise UserError(f"{other} and {path} differ. Point at a folder that holds one data set.")
        elif "ubyte" in path.rpartition("/")[2]:
            log.warning("Ignoring %s, which is not named like t10k-images-idx3-ubyte[.gz]", path)
    if not found:
        raise UserError(
            f"{files.label} has no IDX files. Give the folder that holds train-images-idx3-ubyte, "
            "train-labels-idx1-ubyte and their t10k- twins, gzipped or not."
        )
    for (part, kind), (path, _) in found.items():
        twin = "labels" if kind == "images" else "images"
        if (part, twin) not in found:
            raise UserError(f"{path} lacks its {twin} file. Give a folder that holds both.")
    parts = {part: _pair(*found[part, "images"], *found[part, "labels"]) for part, _ in found}
    if len({pictures.shape[1:] for pictures, _ in parts.values()}) > 1:
        first, second = (f"{found[part, 'images'][0]} {parts[part][0].shape[1:]}" for part in parts)
        raise UserError(f"The pictures differ in size: {first}, {second}. Use files of one data set.")
    return parts


def _pair(pictures_name: str, pictures: np.ndarray, labels_name: str, labels: np.ndarray) -> Labelled:
    def refuse(name: str, array: np.ndarray, wanted: str) -> UserError:
        holds = f"{array.dtype.name} of shape {array.shape}"
        return UserError(f"{name} holds {holds}, not {wanted}. Check that the files have their right names.")

    if pictures.ndim != 3 or pictures.dtype != np.uint8:
        raise refuse(pictures_name, pictures, "grey pictures in uint8")
    if labels.ndim != 1 or labels.dtype.kind == "f":
        raise refuse(labels_name, labels, "a list of whole numbers")
    if len(pictures) != len(labels):
        raise UserError(
            f"{pictures_name} has {len(pictures):,} pictures, but {labels_name} has {len(labels):,} labels. "
            "Use files of one data set."
        )
    return pictures, labels.astype(np.int32)
