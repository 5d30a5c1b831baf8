import gzip
import struct

import numpy as np
import pytest

from common.data.files import Files
from mnist.data import idx

TYPE_CODES = {"uint8": 0x08, "int32": 0x0C, "float32": 0x0D}


@pytest.fixture(scope="session")
def idx_bytes():
    def encode(array):
        header = struct.pack(f">2xBB{array.ndim}I", TYPE_CODES[array.dtype.name], array.ndim, *array.shape)
        return header + array.astype(array.dtype.newbyteorder(">")).tobytes()

    return encode


@pytest.fixture(scope="session")
def write_idx(idx_bytes):
    """`write_idx(folder, train=(pictures, labels), t10k=...)`."""

    def write(folder, separator="-", suffix="", **parts):
        folder.mkdir(exist_ok=True)
        for part, arrays in parts.items():
            for kind, rank, array in zip(("images", "labels"), (3, 1), arrays, strict=True):
                content = gzip.compress(idx_bytes(array)) if suffix else idx_bytes(array)
                (folder / f"{part}-{kind}{separator}idx{rank}-ubyte{suffix}").write_bytes(content)
        return folder

    return write


@pytest.fixture(scope="session")
def real_mnist(real_data):
    with Files.local(real_data / "mnist") as files:
        return idx.read_parts(files)


@pytest.fixture(params=["plain", "low rank", "constant and repeated columns", "uneven scales"])
def random_problem(request):
    """`random_problem(seed, rows, width)` gives float32 features and labels of three classes."""

    def make(seed, rows, width):
        random = np.random.default_rng(seed)
        features = random.normal(size=(rows, width))
        if request.param == "low rank":
            features = features[:, : width // 3] @ random.normal(size=(width // 3, width)) / width**0.5
        if request.param == "constant and repeated columns":
            features[:, 0], features[:, 1], features[:, 2] = 0, 0.7, features[:, 3]
        if request.param == "uneven scales":
            features = (features + 2) * np.logspace(-2, 0.5, width)
        scores = (features - features.mean(0)) @ random.normal(size=(width, 3))
        labels = np.argmax(scores / scores.std(0) + random.normal(0, 0.5, (rows, 3)), axis=1)
        return features.astype(np.float32), labels

    return make
