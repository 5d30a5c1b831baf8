import hashlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from common.errors import UserError
from mnist.data import demo, sources


def test_download_is_verified_and_every_picture_arrives_once(tmp_path, write_idx, server, monkeypatch):
    pictures, labels = demo.digits(24, seed=0)
    write_idx(tmp_path, suffix=".gz", train=(pictures, labels), t10k=(pictures[:5], labels[:5]))
    files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    listed = {n.removesuffix("-ubyte.gz"): (len(c), hashlib.sha256(c).hexdigest()) for n, c in files.items()}
    monkeypatch.setattr(sources, "MIRROR", server.url)
    monkeypatch.setattr(sources, "DOWNLOADS", listed)
    server.files.update({name: content[::-1] for name, content in files.items()})
    with pytest.raises(UserError, match="wrong checksum"):
        sources.prepare("mnist")

    server.files.update(files)
    data = sources.prepare("mnist")
    held_out = np.isin(np.arange(24), sources.validation_rows(labels))
    for split, rows in {"train": ~held_out, "validation": held_out, "test": slice(5)}.items():
        assert_array_equal(sources.decode(data[split]).pictures, pictures[rows])
        assert_array_equal(sources.decode(data[split]).labels, labels[rows])


def test_validation_takes_a_twelfth_of_each_class():
    labels = np.repeat([3, 0, 7], [120, 24, 600])
    rows = sources.validation_rows(labels)
    assert len(set(rows)) == len(rows)
    assert np.bincount(labels[rows])[[3, 0, 7]].tolist() == [10, 2, 50]


def test_checksums_are_those_of_the_real_files(real_data):
    for remote in sources.remotes():
        content = (real_data / "mnist" / remote.name).read_bytes()
        assert (len(content), f"sha256:{hashlib.sha256(content).hexdigest()}") == (
            remote.size,
            remote.checksum,
        )
